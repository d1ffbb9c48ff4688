//! What keeps what alive, and for how long.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use urma::{
    Access, Cr, CrStatus, Jetty, Jfc, Jfr, JfrState, Jfs, Payload, Request, Segment,
    SegmentDescriptor, Status, TransMode, Urma,
};

use crate::support::{BRIEF, LONG, PROCESS, Side, bytes, hw, pattern, soft};

/// Whether a segment is still registered, as its peer finds out.
fn is_readable(reader: &Side, owner: &Side, segment: &SegmentDescriptor) -> bool {
    let (peer, _) = reader.reach(owner);
    let read = Request::read(reader.memory.slice(..1), segment.at(0));
    reader.attempt(read.to(&peer)) == CrStatus::SUCCESS
}

fn readable_segment(side: &Side) -> (Segment, SegmentDescriptor) {
    let segment = Segment::builder(&side.context, 4096).access(Access::READ);
    let segment = segment.build().unwrap();
    let descriptor = segment.descriptor();
    (segment, descriptor)
}

on_both_providers!(
    fn a_dropped_segment_lives_until_a_later_record_is_polled(urma: &Urma) {
        let [a, b, spy] = [(); 3].map(|()| Side::new(urma, TransMode::Rm));
        let (segment, descriptor) = readable_segment(&a);
        segment.write(0, &pattern(4096, 7));
        let (peer, _) = a.reach(&b);
        a.jetty
            .post(Request::send(&segment).to(&peer).signalled(false))
            .unwrap();
        drop((segment, peer));

        b.jetty.post_recv(&b.memory, 0).unwrap();
        b.jfc.complete(LONG).unwrap();
        assert_eq!(bytes(&b.memory, 0, 4096), pattern(4096, 7));
        assert!(is_readable(&spy, &a, &descriptor));
        a.perform(Request::nop());
        assert!(!is_readable(&spy, &a, &descriptor));
    }

    fn a_dropped_segment_lives_until_its_receive_is_polled(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (segment, descriptor) = readable_segment(&b);
        b.jetty.post_recv(&segment, 8).unwrap();
        drop(segment);

        a.perform(Request::send(Payload::inline(b"x")).to(&a.reach(&b).0));
        assert!(is_readable(&a, &b, &descriptor));
        assert_eq!(bytes(&a.memory, 0, 1), b"x");
        assert_eq!(b.jfc.complete(LONG).unwrap().user_ctx, 8);
        assert!(!is_readable(&a, &b, &descriptor));
    }

    fn a_jfr_that_is_made_ready_anew_lets_go_of_its_receives(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (segment, descriptor) = readable_segment(&b);
        b.jetty.post_recv(&segment, 8).unwrap();
        drop(segment);
        for state in [JfrState::Error, JfrState::Reset, JfrState::Ready] {
            assert!(is_readable(&a, &b, &descriptor));
            b.jetty.jfr().set_state(state).unwrap();
        }
        assert!(!is_readable(&a, &b, &descriptor));

        // The record of the old receive may still be there, and must not pass for the new one's.
        b.jetty.post_recv(&b.memory, 9).unwrap();
        let mut crs = [Cr::default(); 4];
        let count = b.jfc.poll(&mut crs).unwrap();
        assert!(crs[..count].iter().all(|cr| cr.user_ctx == 8));
        a.perform(Request::send(Payload::inline(b"x")).to(&a.reach(&b).0));
        assert_eq!(b.jfc.complete(LONG).unwrap().user_ctx, 9);
    }

    fn objects_with_requests_in_flight_go_in_any_order(urma: &Urma) {
        for seed in 0..20 {
            let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rc));
            let ((peer, remote), back) = (a.reach(&b), b.reach(&a));
            b.jetty.post_recv(&b.memory, 0).unwrap();
            let requests = [
                Request::read(&a.memory, remote.at(0)),
                Request::send(&a.memory),
            ];
            a.jetty.post_list(&requests.repeat(4)).unwrap();

            let mut objects: Vec<Box<dyn Any>> =
                vec![Box::new(peer), Box::new(remote), Box::new(back)];
            for side in [a, b] {
                let Side {
                    context,
                    jfc,
                    jetty,
                    memory,
                } = side;
                objects.extend([
                    Box::new(context) as _,
                    Box::new(jfc) as _,
                    Box::new(jetty) as _,
                    Box::new(memory) as _,
                ]);
            }
            println!("seed {seed}");
            objects.shuffle(&mut SmallRng::seed_from_u64(seed));
        }
    }

    fn a_batch_deletes_the_queues_that_nothing_else_holds(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rc));
        let jfcs = [(); 2].map(|()| Jfc::polled(&a.context, 256).unwrap());
        let jfrs = jfcs
            .each_ref()
            .map(|jfc| Jfr::builder(jfc, TransMode::Rc).build().unwrap());
        let jfss = jfcs
            .each_ref()
            .map(|jfc| Jfs::builder(jfc, TransMode::Rm).build().unwrap());
        let jetties = jfrs
            .each_ref()
            .map(|jfr| Jetty::builder(&jfcs[0], jfr).build().unwrap());
        jetties[0]
            .bind(&a.context.import(&b.jetty.descriptor()).unwrap())
            .unwrap();
        jetties[0].post(Request::send(&a.memory)).unwrap();
        let (freed, kept) = (jetties[0].id().id, jetties[1].clone());

        assert_eq!(Jetty::delete_batch(jetties), Ok(()));
        assert_eq!(Jfs::delete_batch(jfss), Ok(()));
        assert_eq!(Jfr::delete_batch(jfrs), Ok(()));
        assert_eq!(Jfc::delete_batch(jfcs), Ok(()));
        assert_eq!(Jfc::delete_batch([]), Ok(()));
        assert!(kept.state().is_ok() && kept.jfr().state().is_ok());
        Jetty::builder(&a.jfc, kept.jfr())
            .id(freed)
            .build()
            .unwrap();

        let mixed = Jetty::delete_batch([kept, b.jetty]).unwrap_err();
        assert_eq!(mixed.reason(), "a batch must belong to one context");
    }

    fn threads_that_share_a_jetty_get_each_user_ctx_back_once(urma: &Urma) {
        const EACH: u64 = 500;
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let seen: Vec<_> = (0..3 * EACH).map(|_| AtomicU64::new(0)).collect();
        let total = AtomicU64::new(0);
        let collect = || {
            let mut crs = [Cr::default(); 3];
            let count = a.jfc.wait(&mut crs, BRIEF).unwrap();
            for cr in &crs[..count] {
                assert_eq!(cr.status, CrStatus::SUCCESS);
                seen[cr.user_ctx as usize].fetch_add(1, Ordering::Relaxed);
            }
            total.fetch_add(count as u64, Ordering::Relaxed);
        };
        let start = std::time::Instant::now();
        let work = |first: u64| {
            for n in first..first + EACH {
                let write = Request::write(a.memory.slice(..8), remote.at(0))
                    .to(&peer)
                    .user_ctx(n);
                while let Err(error) = a.jetty.post(write) {
                    assert_eq!(
                        (error.status(), start.elapsed() < LONG),
                        (Status::ENOMEM, true)
                    );
                    collect();
                }
            }
            while total.load(Ordering::Relaxed) < 3 * EACH && start.elapsed() < LONG {
                collect();
            }
        };
        thread::scope(|scope| {
            for first in [0, EACH, 2 * EACH] {
                scope.spawn(move || work(first));
            }
        });
        assert!(seen.iter().all(|count| count.load(Ordering::Relaxed) == 1));
    }
);

#[test]
fn a_forgotten_jetty_keeps_its_memory_and_its_provider() {
    let _shared = PROCESS.read();
    let urma = Urma::with_options(&soft()).unwrap();
    let [a, b] = [(); 2].map(|()| Side::new(&urma, TransMode::Rm));
    let (peer, remote) = a.reach(&b);
    b.jetty.post_recv(&b.memory, 0).unwrap();
    std::mem::forget(b.jetty.clone());
    drop((b, urma));

    a.perform(Request::send(Payload::inline(b"still there")).to(&peer));
    a.perform(Request::read(a.memory.slice(..11), remote.at(0)).to(&peer));
    assert_eq!(bytes(&a.memory, 0, 11), b"still there");
}

#[test]
fn stopping_the_provider_under_live_objects_only_makes_their_calls_fail() {
    let _shared = PROCESS.read();
    for options in [soft(), hw()] {
        let urma = Urma::with_options(&options).unwrap();
        let side = Side::new(&urma, TransMode::Rm);
        side.memory.write(0, b"kept");
        side.jetty.post_recv(&side.memory, 0).unwrap();
        urma.provider().uninit().unwrap();

        assert!(side.jetty.post(Request::nop()).is_err());
        assert!(side.jfc.wait(&mut [Cr::default()], LONG).is_err());
        assert!(Segment::new(&side.context, 8).is_err());
        assert_eq!(bytes(&side.memory, 0, 4), b"kept");
    }
}

#[test]
fn everything_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync>() {}
    shareable::<(
        Urma,
        Side,
        urma::Jfs,
        urma::Jfce,
        urma::JettyGroup,
        urma::Notifier,
    )>();
    shareable::<(
        urma::Target,
        urma::RemoteSegment,
        urma::TokenId,
        Request<'_>,
    )>();
    shareable::<(urma::cm::Listener, urma::cm::EventChannel, urma::cm::Event)>();
    shareable::<(urma::stream::Listener, urma::stream::Stream)>();
}
