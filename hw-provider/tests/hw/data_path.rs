//! What the library sees of a post, and what comes back from a poll.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

use urma_provider_api::*;

use crate::fake::{Bench, assert_fails, send};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only counts, and leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

const USER_SEG: RemoteSeg = RemoteSeg::User {
    token_id: 6,
    token_policy: TokenPolicy::None,
    token: Token(0),
};

fn imported(bench: &Bench) -> RemoteSeg {
    let mut seg = Seg::default();
    seg.token_id = 7;
    bench
        .context
        .import_seg(&seg, None, &ImportSegCfg::default())
        .unwrap()
        .handle
        .into()
}

#[test]
fn each_operand_reaches_its_c_field() {
    let bench = Bench::new();
    let ((jetty, target), seg) = (bench.pair(TransMode::Rm, 4), imported(&bench));
    let local = [Sge::new(1, 16, None), Sge::new(2, 16, None)];
    let remote = RemoteSge::new(4, 16, seg);
    let ops = [
        Op::WriteNotify {
            src: &local,
            dst: RemoteSge::new(3, 0, USER_SEG),
            notify: remote,
            value: 5,
        },
        Op::Read {
            src: remote,
            dst: &local,
        },
        Op::Cas {
            remote,
            local: local[1],
            compare: 8 << 64,
            swap: 9 << 64,
        },
    ];
    bench
        .post(jetty, &ops.map(|op| SendWr::new(op, Some(target), 0)))
        .unwrap();
    let expected = [
        "write 1,2 to 3 of 6, 5 to 4 of 7",
        "read 4 of 7 to 1",
        "cas 4 to 2, high halves 8 9",
    ];
    assert_eq!(bench.fake.notes(), expected);
}

#[test]
fn atomics_that_a_driver_would_misread_are_refused() {
    let bench = Bench::new();
    let ((jetty, target), seg) = (bench.pair(TransMode::Rm, 4), imported(&bench));
    let add = |seg, remote_len, local_len| {
        let (remote, local) = (
            RemoteSge::new(8, remote_len, seg),
            Sge::new(8, local_len, None),
        );
        let op = Op::Atomic {
            op: AtomicOp::Fadd,
            remote,
            local,
            operand: 1,
        };
        bench.post(jetty, &[SendWr::new(op, Some(target), 0)])
    };
    assert_fails(add(USER_SEG, 8, 8), Status::EINVAL, "imported segment");
    assert_fails(add(seg, 16, 8), Status::EINVAL, "not 16 and 8");
    assert_fails(add(seg, 16, 16), Status::EINVAL, "at most 8");
    add(seg, 8, 8).unwrap();
}

#[test]
fn list_stops_at_its_first_bad_request_whoever_refuses_it() {
    let bench = Bench::new();
    let (jetty, target) = bench.pair(TransMode::Rm, 2);
    let (good, bad) = (send(Some(target), 1), send(None, 2));
    assert_fails(
        bench.post(jetty, &[good, bad, good]),
        Status::EINVAL,
        "element 1: the request names no target",
    );
    assert_fails(
        bench.post(jetty, &[good, good, bad]),
        Status::ENOMEM,
        "element 1",
    );
    assert_eq!(
        bench.context.poll_jfc(bench.jfc, &mut [Cr::default(); 4]),
        Ok(2)
    );
}

#[test]
fn warm_posts_and_polls_allocate_nothing_even_on_a_full_queue() {
    let bench = Bench::new();
    let (jetty, target) = bench.pair(TransMode::Rm, 40);
    let wrs: Vec<_> = (0..41).map(|i| send(Some(target), i)).collect();
    let mut crs = [Cr::default(); 64];
    let mut round = || {
        let before = ALLOCATIONS.get();
        assert_eq!(bench.post(jetty, &wrs).unwrap_err().index, 40);
        assert_eq!(bench.context.poll_jfc(bench.jfc, &mut crs), Ok(40));
        ALLOCATIONS.get() - before
    };
    assert!(round() > 0);
    assert_eq!(round(), 0);
    assert_eq!(
        (crs[39].user_ctx, crs[39].queue),
        (39, Some(QueueHandle::Jetty(jetty)))
    );
}
