//! Memory that a device could not pin is refused, and memory that goes later costs only a finding.

#![allow(unsafe_code)] // Registers memory.

use soft_urma::Profile;
use soft_urma::check::{Kind, Level};
use urma_provider_api::*;

use crate::pair::*;
use crate::program::Program;

const WRITABLE: Access = Access::READ.union(Access::WRITE);

fn register(ops: &dyn Ops, va: usize, len: usize, access: Access) -> Result<()> {
    // SAFETY: it is unregistered at once.
    let seg = unsafe { ops.register_seg(&SegCfg::new(va as u64, len as u64, access)) }?;
    ops.unregister_seg(seg.handle)
}

#[test]
fn registration_needs_every_page_with_the_rights_that_it_grants() {
    let (pair, pages) = (
        Plan {
            level: Level::Off,
            ..Plan::new(0)
        }
        .start(),
        Pages::new(),
    );
    let refusal = |va, len, access| {
        register(&*pair.a.ops, va, len, access)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(PAGE, PAGE, Access::READ).contains("0x1000 is not mapped [SEG-15]"));

    pages.protect(9 * PAGE..10 * PAGE, libc::PROT_READ);
    let culprit = format!("{:#x} is read-only", pages.0 + 9 * PAGE);
    assert!(refusal(pages.0, SIZE, WRITABLE).contains(&culprit));
    register(&*pair.a.ops, pages.0, SIZE, Access::READ).unwrap();
    register(&*pair.a.ops, pages.0, 9 * PAGE, WRITABLE).unwrap();

    pages.protect(9 * PAGE..10 * PAGE, libc::PROT_NONE);
    assert!(refusal(pages.0, 9 * PAGE + 1, Access::LOCAL_ONLY).contains("protected"));
}

#[test]
fn registration_touches_no_page() {
    let (pair, pages) = (Plan::new(0).start(), Pages::new());
    register(&*pair.a.ops, pages.0, SIZE, WRITABLE).unwrap();
    let mut resident = [0_u8; SIZE / PAGE];
    // SAFETY: there is a byte for each page.
    let result = unsafe { libc::mincore(pages.0 as *mut _, SIZE, resident.as_mut_ptr()) };
    assert_eq!(result, 0);
    assert_eq!(resident, [0; SIZE / PAGE]);
}

#[test]
fn only_udma_needs_a_base_on_a_page() {
    let pages = Pages::new();
    register(
        &*Program::start(Profile::Full).ops,
        pages.0 + 16,
        100,
        WRITABLE,
    )
    .unwrap();
    let udma = Program::start(Profile::Udma);
    register(&*udma.ops, pages.0, 100, WRITABLE).unwrap();
    let refusal = register(&*udma.ops, pages.0 + 16, PAGE, WRITABLE).unwrap_err();
    assert!(refusal.reason().contains("SEG-14"), "{refusal}");
}

#[test]
fn every_operation_survives_memory_that_has_gone_on_either_side() {
    let operations: [fn(&Pair, usize); 4] = [
        |pair, len| pair.write(0..len, 0, PLAIN),
        |pair, len| pair.read(0..len, 0, PLAIN),
        |pair, _| pair.add(0, 0),
        |pair, len| {
            pair.b.receive(0..len, 0);
            pair.send(0..len, PLAIN);
        },
    ];
    for (operation, len) in operations
        .into_iter()
        .flat_map(|operation| [(operation, 8), (operation, SIZE)])
    {
        for side in 0..2 {
            let pair = Plan::new(0).start();
            let host = [&pair.a, &pair.b][side];
            host.memory.protect(0..PAGE, libc::PROT_NONE);
            operation(&pair, len);
            pair.a.next();
            assert_eq!(host.found(), [Kind::MemoryGone], "{len} bytes, side {side}");
        }
    }
}

#[test]
fn read_only_memory_serves_reads_and_not_writes() {
    let pair = Plan::new(0).start();
    pair.b.memory.protect(0..SIZE, libc::PROT_READ);
    pair.read(0..8, 0, PLAIN);
    pair.a.take(1);
    assert_eq!(pair.found(), []);
    pair.write(0..8, 0, PLAIN);
    pair.a.next();
    assert!(
        pair.b.provider.findings()[0]
            .message
            .contains("is read-only")
    );
}

#[test]
fn a_store_that_fails_is_blamed_on_the_request_that_makes_it() {
    let pair = Plan::new(0).start();
    pair.read(0..SIZE, 0, PLAIN);
    pair.write(0..SIZE, 0, FENCED);
    pair.a.memory.protect(0..SIZE, libc::PROT_READ);
    pair.a.next();
    let findings = pair.a.provider.findings();
    let gone = findings.iter().find(|found| found.kind == Kind::MemoryGone);
    assert!(gone.unwrap().message.starts_with("a READ of"), "{gone:?}");
}

/// Sandboxes and kernels without NUMA lack the calls that tell one mapping from the next.
fn can_tell_mappings_apart() -> bool {
    // SAFETY: all pointers are null.
    unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            0_usize,
            0_usize,
            0_usize,
            0_usize,
            0_usize,
        ) == 0
    }
}

#[test]
fn memory_that_is_mapped_anew_is_a_mistake_if_used_and_else_a_hazard() {
    for (is_used, kind) in [
        (true, Kind::MemoryRemapped),
        (false, Kind::FreedBeforeUnregister),
    ] {
        let expected = Vec::from_iter(can_tell_mappings_apart().then_some(kind));
        for remapped in [0..SIZE, 3 * PAGE..4 * PAGE] {
            finds(&expected, |pair| {
                pair.b.memory.remap(remapped.clone());
                if is_used {
                    pair.write(0..6 * PAGE, PAGE, PLAIN);
                    pair.a.next();
                }
                pair.b.ops.unregister_seg(pair.b.seg.handle).unwrap();
            });
        }
    }
}

#[test]
fn shared_memory_is_not_remapped_when_another_user_resets_its_policy() {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: the mapping is new, and stays.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), PAGE, READ_WRITE, flags, -1, 0) };
    finds(&[], |pair| {
        let cfg = SegCfg::new(start as u64, PAGE as u64, WRITABLE);
        // SAFETY: as above. Setting the default policy changes no page.
        let seg = unsafe {
            let seg = pair.b.ops.register_seg(&cfg).unwrap();
            libc::syscall(
                libc::SYS_mbind,
                start,
                PAGE,
                0_usize,
                0_usize,
                0_usize,
                0_usize,
            );
            seg
        };
        pair.b.ops.unregister_seg(seg.handle).unwrap();
    });
}

#[test]
fn a_segment_outlives_another_on_the_same_pages() {
    finds(&[], |pair| {
        register(&*pair.b.ops, pair.b.memory.0 + 8, 2 * PAGE, WRITABLE).unwrap();
        pair.write(0..SIZE, 0, PLAIN);
        pair.a.take(1);
        pair.b.ops.unregister_seg(pair.b.seg.handle).unwrap();
    });
}
