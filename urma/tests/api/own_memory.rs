//! Memory that the program brings, buffers that move through requests, and the raw operations.

#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Duration;

use urma::provider::SegCfg;
use urma::soft::sim::Network;
use urma::{
    Access, AtomicOp, Buffer, Completion, CrStatus, Jfc, Memory, Payload, Pool, QueueDescriptor,
    Request, Segment, SegmentDescriptor, Status, Token, TransMode,
};

use crate::support::{
    ALL_ACCESS, LONG, PROCESS, Side, bytes, next_record, pattern, run, soft, soft_with,
};

fn next_completion(jfc: &Jfc) -> Completion {
    let mut completions = Vec::new();
    assert_eq!(jfc.wait_owned(&mut completions, LONG), Ok(1));
    completions.remove(0)
}

on_both_providers!(
    fn a_vec_a_box_and_a_mapping_work_locally_and_remotely_and_come_back(urma: &Urma) {
        fn check<M: AsMut<[u8]> + Send + 'static>(a: &Side, b: &Side, mut memory: M) {
            memory.as_mut().copy_from_slice(&pattern(5000, 1));
            let start = memory.as_mut().as_ptr();
            let own = Segment::builder_with(&b.context, memory)
                .access(ALL_ACCESS)
                .build()
                .unwrap();
            assert_eq!(own.descriptor().seg.va, start as u64, "it was copied");

            let (peer, _) = a.reach(b);
            let remote = a.context.import_segment(&own.descriptor()).unwrap();
            a.perform(Request::write(Payload::inline(b"remote"), remote.at(3)).to(&peer));
            let (peer, remote) = b.reach(a);
            b.perform(Request::write(&own, remote.at(0)).to(&peer));

            let mut expected = pattern(5000, 1);
            expected[3..9].copy_from_slice(b"remote");
            assert_eq!(bytes(&a.memory, 0, 5000), expected);
            let wrong_type = own.into_memory().unwrap().downcast::<String>();
            let mut memory: M = wrong_type.unwrap_err().downcast().unwrap();
            assert_eq!(memory.as_mut().as_ptr(), start);
            assert_eq!(memory.as_mut(), expected);
        }
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        check(&a, &b, vec![0_u8; 5000]);
        check(&a, &b, vec![0_u8; 5000].into_boxed_slice());
        check(&a, &b, memmap2::MmapMut::map_anon(5000).unwrap());
    }

    fn memory_stays_with_the_device_until_its_last_receive_is_polled(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (mut storage, alive) = (vec![0_u8; 64], Arc::new(()));
        let start = NonNull::new(storage.as_mut_ptr()).unwrap();
        // SAFETY: The owner has the vector, whose bytes do not move with it.
        let memory = unsafe { Memory::from_raw(start, 64, (storage, alive.clone())) };
        let own = Segment::builder_with(&b.context, memory).build().unwrap();
        b.jetty.post_recv(&own, 0).unwrap();

        let refused = own.into_memory().unwrap_err();
        assert_eq!(refused.error.status(), Status::EAGAIN);
        drop(refused.returned.unwrap());
        a.perform(Request::send(Payload::inline(b"late")).to(&a.reach(&b).0));
        assert_eq!(Arc::strong_count(&alive), 2);
        next_record(&b.jfc);
        assert_eq!(Arc::strong_count(&alive), 1);
    }

    fn buffers_come_back_with_their_records(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let pool = Pool::new(&a.context, 1, 100).unwrap();
        let perform = |request: Request<'_, Buffer>| {
            a.jetty
                .post_owned(request.to(&peer).user_ctx(7).signalled(false))
                .unwrap();
            assert!(pool.try_get().is_none());
            let completion = next_completion(&a.jfc);
            assert_eq!(completion.cr.user_ctx, 7);
            (completion.cr.status, completion.buffer.unwrap())
        };
        let mut buffer = pool.try_get().unwrap();
        buffer.copy_from_slice(&pattern(100, 2));
        let (_, buffer) = perform(buffer.write_to(remote.at(0)));
        let (_, buffer) = perform(buffer.with_len(10).read_from(remote.at(50)));
        assert_eq!(buffer[..], pattern(100, 2)[50..60]);
        let (_, buffer) = perform(buffer.with_len(8).atomic(AtomicOp::Fadd, remote.at(8), 1));
        assert_eq!(buffer[..], pattern(100, 2)[8..16]);

        let inbox = Buffer::with_memory(&b.context, vec![0_u8; 64]).unwrap();
        b.jetty.post_recv_owned(inbox.with_len(1), 9).unwrap();
        let (_, buffer) = perform(buffer.send());
        let received = next_completion(&b.jfc).buffer.unwrap();
        assert_eq!(received[..], buffer[..]);
        let inbox: Vec<u8> = received.into_memory().unwrap().downcast().unwrap();
        assert_eq!(inbox[..8], buffer[..]);

        let (status, buffer) = perform(buffer.read_from(remote.at(1 << 20)));
        assert_eq!(status, CrStatus::REM_ACCESS_ABORT_ERR);
        let refused = a.jetty.post_owned(buffer.send()).unwrap_err();
        assert_eq!(refused.returned.map(|buffer| buffer.len()), Some(8));
        assert_eq!(pool.available(), 1);
    }

    fn a_buffer_goes_back_to_its_pool_on_a_plain_poll_or_with_its_queue(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let pool = Pool::new(&a.context, 3, 8).unwrap();
        let get = || pool.try_get().unwrap();
        a.jetty
            .post_owned(get().write_to(remote.at(0)).to(&peer))
            .unwrap();
        a.jetty.post_owned(get().send().to(&peer)).unwrap(); // It finds no receive.
        a.jetty.post_recv_owned(get(), 0).unwrap();
        next_record(&a.jfc);
        assert_eq!(pool.available(), 1);
        let pool = pool.into_memory().unwrap_err().returned.unwrap();
        drop(a);
        assert_eq!(pool.available(), 3);
        assert_eq!(pool.into_memory().unwrap().len(), 48);
    }

    fn a_raw_segment_is_reached_through_a_safe_jetty(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let mut memory = Memory::zeroed(64).unwrap();
        let cfg = SegCfg::new(
            memory.bytes_mut().as_mut_ptr() as u64,
            64,
            Access::READ | Access::WRITE,
        );
        // SAFETY: Only a segment of our own is made.
        let ops = unsafe { b.context.raw_ops() };
        // SAFETY: The memory is left alone until it is unregistered.
        let raw = unsafe { ops.register_seg(&cfg) }.unwrap();
        let to = SegmentDescriptor::new(raw.seg, Token(0)).at(0);
        a.perform(Request::write(Payload::inline(b"raw"), to).to(&a.reach(&b).0));
        ops.unregister_seg(raw.handle).unwrap();
        assert_eq!(&memory.bytes_mut()[..3], b"raw");
    }

    fn the_error_of_a_failed_request_has_its_record(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let read = Request::read(&a.memory, remote.at(1)).to(&peer);
        a.jetty.post(read.user_ctx(5)).unwrap();
        let cr = *a.jfc.complete(LONG).unwrap_err().record().unwrap();
        assert_eq!(
            (cr.status, cr.user_ctx),
            (CrStatus::REM_ACCESS_ABORT_ERR, 5)
        );
        assert_eq!(a.jfc.complete(Duration::ZERO).unwrap_err().record(), None);
    }
);

/// Bytes that start one past an aligned address.
struct Unaligned(Vec<u8>);

impl AsMut<[u8]> for Unaligned {
    fn as_mut(&mut self) -> &mut [u8] {
        let skip = self.0.as_ptr().align_offset(16) + 1;
        &mut self.0[skip..][..100]
    }
}

#[test]
fn a_pool_aligns_its_buffers_and_refuses_what_holds_none() {
    run(&soft(), |urma| {
        let context = urma.open().unwrap();
        let pool = Pool::with_memory(&context, Unaligned(vec![0; 120]), 20).unwrap();
        let buffers: Vec<_> = std::iter::from_fn(|| pool.try_get()).collect();
        assert_eq!((buffers.len(), pool.count()), (3, 3));
        assert!(
            buffers
                .iter()
                .all(|buffer| buffer.as_ptr().addr() % 16 == 0 && buffer.len() == 20)
        );

        for capacity in [0, 90, usize::MAX] {
            let refused =
                Pool::with_memory(&context, Unaligned(vec![0; 120]), capacity).unwrap_err();
            assert!(refused.returned.unwrap().downcast::<Unaligned>().is_ok());
        }
        for (count, capacity) in [(0, 8), (8, 0), (usize::MAX, 8), (1, usize::MAX)] {
            assert_eq!(
                Pool::new(&context, count, capacity).unwrap_err().status(),
                Status::EINVAL
            );
        }
        assert!(Buffer::with_memory(&context, Vec::<u8>::new()).is_err());
    });
}

#[test]
fn descriptors_go_through_serde_as_their_bytes() {
    run(&soft(), |urma| {
        let side = Side::new(urma, TransMode::Rm);
        let (queue, segment) = (side.jetty.descriptor(), side.memory.descriptor());
        let text = serde_json::to_string(&(queue, segment)).unwrap();
        let as_bytes = (queue.to_bytes().to_vec(), segment.to_bytes().to_vec());
        assert_eq!(text, serde_json::to_string(&as_bytes).unwrap());
        assert_eq!(
            serde_json::from_str::<(QueueDescriptor, SegmentDescriptor)>(&text).unwrap(),
            (queue, segment)
        );
        let error = serde_json::from_str::<QueueDescriptor>("[81]").unwrap_err();
        assert!(error.to_string().contains("36 bytes, not 1"), "{error}");
    });
}
#[test]
fn an_alignment_that_udma_refuses_is_named_and_the_memory_comes_back() {
    run(&soft_with("SOFT_URMA_PROFILE", "udma"), |urma| {
        let context = urma.open().unwrap();
        let refused = Segment::builder_with(&context, Unaligned(vec![7; 120]))
            .build()
            .unwrap_err();
        assert!(
            refused.to_string().contains("past a 4 KiB boundary"),
            "{refused}"
        );
        assert_eq!(refused.returned.unwrap().bytes_mut(), [7; 100]);
    });
}

#[test]
fn the_log_shows_the_callers_own_user_ctx() {
    let _shared = PROCESS.read();
    let file = tempfile::NamedTempFile::new().unwrap();
    let log = tracing_subscriber::fmt().with_writer(Arc::new(file.reopen().unwrap()));
    // A simulated network logs on this thread.
    tracing::subscriber::with_default(log.finish(), || {
        let urma =
            urma::Urma::with_provider(Arc::new(Network::new(1).node([10, 0, 0, 1]))).unwrap();
        let [a, b] = [(); 2].map(|()| Side::new(&urma, TransMode::Rm));
        b.jetty.post_recv(b.memory.slice(..1), 0x78).unwrap();
        let (peer, _) = a.reach(&b);
        a.jetty
            .post(Request::send(&a.memory).to(&peer).user_ctx(0x77))
            .unwrap();
        next_record(&a.jfc);
    });
    let log = std::fs::read_to_string(file.path()).unwrap();
    assert!(
        log.contains("user_ctx 0x77") && log.contains("user_ctx 0x78"),
        "{log}"
    );
}
