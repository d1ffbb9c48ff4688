//! Posting and polling allocate nothing once warm, on the caller's thread or on any other.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use urma::{AtomicOp, Buffers, CrStatus, Payload, Pool, Request, Segment, TransMode, Urma};

use crate::async_requests::Pair;
use crate::support::{ALL_ACCESS, PROCESS, Side, block_on, hw, next_record, soft};

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);

struct Counting;

// SAFETY: Every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Relaxed);
        // SAFETY: The caller's contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: The caller's contract is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Of `hw` this counts the provider only, since the drop-in has an allocator of its own.
#[test]
fn warm_posts_and_polls_allocate_nothing() {
    let _alone = PROCESS.write();
    for options in [soft(), hw()] {
        let urma = Urma::with_options(&options).unwrap();
        let [a, b] = [(); 2].map(|()| Side::new(&urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let [near, far] = [&a, &b].map(|side| {
            let large = Segment::builder(&side.context, 150_000).access(ALL_ACCESS);
            large.build().unwrap()
        });
        let pieces = [a.memory.slice(0..8), a.memory.slice(16..24)];
        let list = [
            Request::write(&pieces, remote.at(64)).signalled(false),
            Request::send(Payload::inline(b"inline")),
            Request::write_imm(&near, far.descriptor().at(0), 1),
            Request::read(&near, far.descriptor().at(0)),
            Request::cas(pieces[0], remote.at(128), 0, 1),
        ];
        let list = list.map(|request| request.to(&peer));
        let add = Request::atomic(AtomicOp::Fadd, pieces[1], remote.at(136), 1).to(&peer);

        // 800 posts, which go twice round the send queue.
        let allocations_of_a_run = || {
            let before = ALLOCATIONS.load(Relaxed);
            for _ in 0..100 {
                b.jetty.post_recv(b.memory.slice(..64), 0).unwrap();
                b.jetty.post_recv(Buffers::NONE, 0).unwrap();
                a.jetty.post_list(&list).unwrap();
                a.jetty.post(add).unwrap();
                for jfc in [&b.jfc; 2].into_iter().chain([&a.jfc; 5]) {
                    assert_eq!(next_record(jfc).status, CrStatus::SUCCESS);
                }
            }
            ALLOCATIONS.load(Relaxed) - before
        };
        assert!(allocations_of_a_run() > 0, "the first run must be counted");
        // When the pools reach their full size depends on scheduling.
        let mut counts = [0; 20];
        let warm = counts.iter_mut().any(|count| {
            *count = allocations_of_a_run();
            *count == 0
        });
        assert!(warm, "{urma:?} goes on allocating: {counts:?}");
    }
}

#[test]
fn warm_futures_allocate_nothing() {
    let _alone = PROCESS.write();
    let urma = Urma::with_options(&soft()).unwrap();
    block_on(async {
        let pair = Pair::new(&urma, &urma, 8).await;
        let [outbox, inbox] = [&pair.client, &pair.server]
            .map(|end| Pool::new(end.jetty().get_ref().context(), 2, 64).unwrap());
        let mut counts = [0; 20];
        for count in &mut counts {
            let before = ALLOCATIONS.load(Relaxed);
            for _ in 0..100 {
                let send = pair.client.perform(outbox.get().await.send());
                let (received, sent) = tokio::join!(pair.server.recv(&inbox), send);
                assert!(received.is_ok() && sent.is_ok());
            }
            *count = ALLOCATIONS.load(Relaxed) - before;
            if *count == 0 {
                return;
            }
        }
        panic!("it goes on allocating: {counts:?}");
    });
}
