//! Every kind of request and queue, through the safe types.

use std::net::{Ipv4Addr, UdpSocket};
use std::sync::atomic::Ordering;
use std::time::Instant;

use urma::provider::{Opt, OptValue, QueueHandle, TokenIdFlags};
use urma::{
    Access, AtomicOp, Buffers, Cr, CrOpcode, CrStatus, GroupPolicy, Jetty, JettyGroup, JettyState,
    Jfc, Jfr, Jfs, Payload, PlaceOrder, Request, Segment, Status, Token, TokenId, TransMode,
};

use crate::support::{BRIEF, LONG, Side, bytes, next_record, pattern, run, soft_with};

on_both_providers!(
    fn writes_and_reads_gather_and_scatter_in_both_reliable_modes(urma: &Urma) {
        for mode in [TransMode::Rm, TransMode::Rc] {
            let [a, b] = [(); 2].map(|()| Side::new(urma, mode));
            let ((peer, remote), _back) = (a.reach(&b), b.reach(&a));
            let data = pattern(300, 1);
            a.memory.write(3, &data);

            let pieces = [a.memory.slice(203..303), a.memory.slice(3..203)];
            a.perform(Request::write(&pieces, remote.at(1001)).to(&peer));
            assert_eq!(
                bytes(&b.memory, 1000, 302),
                [&[0], &data[200..], &data[..200], &[0]].concat()
            );

            let pieces = [a.memory.slice(4200..4300), a.memory.slice(4000..4200)];
            a.perform(Request::read(&pieces, remote.at(1001)).to(&peer));
            assert_eq!(bytes(&a.memory, 4000, 300), data);
        }
    }

    fn a_descriptor_alone_serves_a_write(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, _) = a.reach(&b);
        a.perform(
            Request::write(Payload::inline(b"direct"), b.memory.descriptor().at(5)).to(&peer),
        );
        assert_eq!(bytes(&b.memory, 5, 6), b"direct");
    }

    fn immediates_and_notifications_reach_the_target(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        b.jetty
            .post_recv(&[b.memory.slice(0..2), b.memory.slice(10..20)], 1)
            .unwrap();
        b.jetty.post_recv(Buffers::NONE, 2).unwrap();

        a.perform(Request::send_imm(Payload::inline(b"hello"), 11).to(&peer));
        let cr = b.jfc.complete(LONG).unwrap();
        assert_eq!((cr.user_ctx, cr.imm_data, cr.completion_len), (1, 11, 5));
        assert_eq!(cr.queue, Some(QueueHandle::Jetty(b.jetty.handle())));
        assert_eq!(bytes(&b.memory, 0, 13), b"he\0\0\0\0\0\0\0\0llo");

        a.perform(Request::write_imm(Payload::inline(b"w"), remote.at(50), 22).to(&peer));
        let cr = b.jfc.complete(LONG).unwrap();
        assert_eq!(
            (cr.user_ctx, cr.imm_data, cr.opcode),
            (2, 22, Some(CrOpcode::WriteWithImm))
        );

        a.perform(
            Request::write_notify(Payload::inline(b"n"), remote.at(51), remote.at(64), 33)
                .to(&peer),
        );
        assert_eq!(b.memory.words()[8].load(Ordering::Acquire), 33);
        assert_eq!(bytes(&b.memory, 50, 2), b"wn");
    }

    fn atomics_return_the_old_word(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let (old, word) = (a.memory.slice(0..8), remote.at(16));
        let words = || {
            [&a.memory.words()[0], &b.memory.words()[2]].map(|word| word.load(Ordering::Acquire))
        };
        a.perform(Request::cas(old, word, 0, 40).to(&peer));
        assert_eq!(words(), [0, 40]);
        a.perform(
            Request::atomic(AtomicOp::Fadd, old, word, 2)
                .to(&peer)
                .fence(true),
        );
        assert_eq!(words(), [40, 42]);
        a.perform(Request::cas(old, word, 7, 8).to(&peer));
        assert_eq!(words(), [42, 42]);
    }

    fn the_length_of_the_old_word_sets_an_atomics_width(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        b.memory.write(0, &[0xff; 32]);
        a.perform(Request::atomic(AtomicOp::Fadd, a.memory.slice(..4), remote.at(4), 1).to(&peer));
        a.perform(
            Request::cas(a.memory.slice(16..32), remote.at(16), u128::MAX, 7 << 64).to(&peer),
        );
        let expected = [
            &[0xff; 4][..],
            &[0; 4],
            &[0xff; 8],
            &(7_u128 << 64).to_ne_bytes(),
        ]
        .concat();
        assert_eq!(bytes(&b.memory, 0, 32), expected);
        assert_eq!(
            bytes(&a.memory, 0, 32),
            [&[0xff; 4][..], &[0; 12], &[0xff; 16]].concat()
        );
    }

    fn memory_is_private_and_guarded_unless_asked(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let private = Segment::new(&b.context, 64).unwrap().descriptor();
        let private_too = Segment::new(&b.context, 64).unwrap();
        let mut forged = b.memory.descriptor();
        forged.token.0 ^= 1;
        for place in [
            private.at(0),
            private_too.descriptor().at(0),
            forged.at(0),
            remote.at(8190),
        ] {
            let status = a.attempt(Request::write(Payload::inline(b"evil"), place).to(&peer));
            assert_eq!(status, CrStatus::REM_ACCESS_ABORT_ERR);
        }
        assert_eq!(bytes(&b.memory, 0, 8192), [0; 8192]);

        a.jetty
            .post(
                Request::read(a.memory.slice(..1), forged.at(0))
                    .to(&peer)
                    .user_ctx(9),
            )
            .unwrap();
        let error = a.jfc.complete(LONG).unwrap_err();
        assert_eq!(error.reason(), "request 9 ended with REM_ACCESS_ABORT_ERR");
        assert_eq!(
            a.jfc.complete(BRIEF).unwrap_err().status(),
            Status::ETIMEOUT
        );
    }

    fn an_invalidation_revokes_every_segment_of_a_token_id(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, _) = a.reach(&b);
        let id = TokenId::new(&b.context, TokenIdFlags::MULTI_SEG).unwrap();
        let segment = Segment::builder(&b.context, 64)
            .access(Access::READ)
            .token(Some(Token(5)));
        let segments = [(); 2].map(|()| segment.clone().token_id(&id).build().unwrap());
        let remotes = segments
            .each_ref()
            .map(|own| a.context.import_segment(&own.descriptor()).unwrap());
        let read = Request::read(a.memory.slice(..8), remotes[1].at(0)).to(&peer);
        a.perform(read);

        b.jetty.post_recv(Buffers::NONE, 0).unwrap();
        a.perform(Request::send_invalidate(Buffers::NONE, &remotes[0]).to(&peer));
        assert_eq!(b.jfc.complete(LONG).unwrap().invalid_token_id, id.id());
        assert_eq!(a.attempt(read), CrStatus::REM_ACCESS_ABORT_ERR);
    }

    fn a_jfs_sends_to_a_jfr_reliably_or_not(urma: &Urma) {
        for mode in [TransMode::Rm, TransMode::Um] {
            let [a, b] = [(); 2].map(|()| Side::new(urma, mode));
            let jfs = Jfs::builder(&a.jfc, mode).build().unwrap();
            let peer = a.context.import(&b.jetty.jfr().descriptor()).unwrap();
            b.jetty.jfr().post(&b.memory, 4).unwrap();
            jfs.post(Request::send(Payload::inline(b"hi")).to(&peer).user_ctx(3))
                .unwrap();
            assert_eq!(a.jfc.complete(LONG).unwrap().user_ctx, 3);
            let cr = b.jfc.complete(LONG).unwrap();
            assert_eq!((cr.user_ctx, cr.remote_id.id), (4, jfs.id().id));
            assert_eq!(bytes(&b.memory, 0, 2), b"hi");
        }
    }

    fn a_group_reports_each_members_receives_to_its_own_jfc(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let group = JettyGroup::builder(&b.context, GroupPolicy::HashHint)
            .name("pair")
            .build()
            .unwrap();
        let jfr = Jfr::builder(&b.jfc, TransMode::Rm)
            .token(group.token())
            .build()
            .unwrap();
        let jfcs = [(); 2].map(|()| Jfc::polled(&b.context, 8).unwrap());
        let _members = jfcs.each_ref().map(|jfc| {
            Jetty::builder(&b.jfc, &jfr)
                .group(&group)
                .recv_jfc(jfc)
                .build()
                .unwrap()
        });
        let mut forged = group.descriptor();
        forged.token.0 ^= 1;
        let [peer, forged] =
            [group.descriptor(), forged].map(|group| a.context.import(&group).unwrap());
        assert_eq!(
            a.attempt(Request::send(Buffers::NONE).to(&forged)),
            CrStatus::REM_ACCESS_ABORT_ERR
        );
        jfr.post_list(&[(Buffers::NONE, 70), (Buffers::NONE, 71)])
            .unwrap();
        for (hint, user_ctx) in [(1, 70), (0, 71)] {
            a.perform(Request::send(Buffers::NONE).to(&peer).target_hint(hint));
            assert_eq!(
                jfcs[usize::from(hint)].complete(LONG).unwrap().user_ctx,
                user_ctx
            );
        }
    }

    fn a_long_list_stops_at_its_first_bad_request(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let too_many = [a.memory.slice(..1); 300];
        let refusals = [
            (Request::write(b.memory.slice(..1), remote.at(0)), 40),
            (Request::write(&too_many, remote.at(0)), 70),
            (Request::write(Payload::inline(&[0; 5000]), remote.at(0)), 0),
        ];
        for (bad, index) in refusals {
            let good = |n| Request::write(a.memory.slice(..1), remote.at(0)).user_ctx(n);
            let mut list: Vec<_> = (0..100).map(|n| good(n).to(&peer)).collect();
            list[index] = bad.to(&peer);
            let refused = a.jetty.post_list(&list).unwrap_err();
            assert_eq!(
                (refused.index, refused.error.status()),
                (index, Status::EINVAL)
            );
            for n in 0..index as u64 {
                assert_eq!(a.jfc.complete(LONG).unwrap().user_ctx, n);
            }
            a.perform(Request::nop());
        }
    }

    fn a_full_queue_takes_requests_again_once_polled(urma: &Urma) {
        let a = Side::with(urma, TransMode::Rm, |jetty| jetty.depth(4));
        let posted = (0..)
            .take_while(|&n| a.jetty.post(Request::nop().user_ctx(n)).is_ok())
            .count();
        assert!(posted >= 4);
        assert_eq!(
            a.jetty.post(Request::nop()).unwrap_err().status(),
            Status::ENOMEM
        );
        for n in 0..posted as u64 {
            assert_eq!(a.jfc.complete(LONG).unwrap().user_ctx, n);
        }
        a.perform(Request::nop().place_order(PlaceOrder::Strong));
    }

    fn an_unbound_rc_jetty_refuses_to_post(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rc));
        let (peer, remote) = a.reach(&b);
        let read = Request::read(a.memory.slice(..8), remote.at(0));
        a.perform(read);
        a.jetty.unbind().unwrap();
        assert_eq!(
            a.jetty.post(read.to(&peer)).unwrap_err().status(),
            Status::EINVAL
        );
    }

    fn a_flushed_queue_returns_each_request_once_and_recovers(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let unreceived = |n| Request::send(a.memory.slice(..8)).to(&peer).user_ctx(n);
        a.jetty.post_list(&[0, 1, 2].map(unreceived)).unwrap();
        a.jetty.set_state(JettyState::Error).unwrap();
        a.jetty.post_list(&[3, 4].map(unreceived)).unwrap();
        assert_eq!(a.jetty.state(), Ok(JettyState::Error));

        let polled = std::iter::repeat_with(|| next_record(&a.jfc));
        let mut returned: Vec<Cr> = polled.take_while(|cr| !cr.status.is_marker()).collect();
        let mut crs = [Cr::default(); 1000];
        let flushed = a.jetty.flush(&mut crs).unwrap();
        returned.extend(&crs[..flushed]);
        assert_eq!(
            returned.iter().map(|cr| cr.user_ctx).collect::<Vec<_>>(),
            [0, 1, 2, 3, 4]
        );

        a.jetty.set_state(JettyState::Reset).unwrap();
        a.jetty.set_state(JettyState::Ready).unwrap();
        a.perform(Request::read(a.memory.slice(..8), remote.at(0)).to(&peer));
    }

    fn a_failure_suspends_a_jfs_that_asks_for_it(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let jfs = Jfs::builder(&a.jfc, TransMode::Rm)
            .error_suspend(true)
            .build()
            .unwrap();
        let peer = a.context.import(&b.jetty.jfr().descriptor()).unwrap();
        let outside = b.memory.descriptor().at(8192);
        jfs.post(Request::read(a.memory.slice(..8), outside).to(&peer))
            .unwrap();
        let statuses = [(); 2].map(|()| next_record(&a.jfc).status);
        assert_eq!(
            statuses,
            [CrStatus::REM_ACCESS_ABORT_ERR, CrStatus::WR_SUSPEND_DONE]
        );
        assert_eq!(jfs.state(), Ok(JettyState::Suspended));

        jfs.post(Request::nop().user_ctx(4)).unwrap();
        let mut crs = [Cr::default(); 2];
        assert_eq!(jfs.flush(&mut crs), Ok(1));
        assert_eq!(
            (crs[0].user_ctx, crs[0].status),
            (4, CrStatus::WR_UNHANDLED)
        );
    }

    fn out_of_order_records_need_signalled_requests(urma: &Urma) {
        let a = Side::with(urma, TransMode::Rm, |jetty| jetty.outorder_comp(true));
        let error = a.jetty.post(Request::nop().signalled(false)).unwrap_err();
        assert!(error.reason().contains("outorder_comp"), "{error}");
        a.perform(Request::nop());
    }

    fn a_segment_of_two_gib_is_aligned_zeroed_and_untouched(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, _) = a.reach(&b);
        let len = 2 << 30;
        let huge = Segment::builder(&b.context, len)
            .access(Access::READ | Access::WRITE)
            .build()
            .unwrap();
        assert_eq!(huge.descriptor().seg.va % 4096, 0);
        a.perform(Request::write(Payload::inline(b"end"), huge.descriptor().at(len - 3)).to(&peer));
        assert_eq!(bytes(&huge, len - 5, 5), b"\0\0end");

        let status = std::fs::read_to_string("/proc/self/statm").unwrap();
        let resident_pages: usize = status.split(' ').nth(1).unwrap().parse().unwrap();
        assert!(resident_pages * 4096 < len);
    }

    fn builders_set_what_options_read_back(urma: &Urma) {
        let a = Side::with(urma, TransMode::Rm, |jetty| jetty.rnr_retry(3));
        let jfs = Jfs::builder(&a.jfc, TransMode::Rm)
            .err_timeout(9)
            .build()
            .unwrap();
        let jfr = Jfr::builder(&a.jfc, TransMode::Rm)
            .min_rnr_timer(5)
            .build()
            .unwrap();
        assert_eq!(a.jetty.opt(Opt::JFS_RNR_RETRY), Ok(OptValue::Int(3)));
        assert_eq!(jfs.opt(Opt::JFS_ERR_TIMEOUT), Ok(OptValue::Int(9)));
        assert_eq!(jfr.opt(Opt::JFR_MIN_RNR_TIMER), Ok(OptValue::Int(5)));
        assert_eq!(a.jfc.opt(Opt::JFC_DEPTH), Ok(OptValue::Int(1024)));
    }

    fn a_jfs_takes_the_id_that_it_asks_for_unless_that_is_taken(urma: &Urma) {
        let a = Side::new(urma, TransMode::Rm);
        let builder = || Jfs::builder(&a.jfc, TransMode::Rm);
        let free = builder().build().unwrap().id().id;
        let jfs = builder().id(free).build().unwrap();
        assert_eq!(jfs.id().id, free);
        assert!(builder().id(free).build().is_err());
        jfs.post(Request::nop()).unwrap();
        a.jfc.complete(LONG).unwrap();
    }

    fn impossible_sizes_are_errors(urma: &Urma) {
        let a = Side::new(urma, TransMode::Rm);
        assert_eq!(
            Segment::new(&a.context, 0).unwrap_err().status(),
            Status::EINVAL
        );
        assert_eq!(
            Segment::new(&a.context, usize::MAX).unwrap_err().status(),
            Status::ENOMEM
        );
        assert!(Jfc::new(&a.context, u32::MAX).is_err());
        assert!(
            Jfr::builder(&a.jfc, TransMode::Rm)
                .depth(u32::MAX)
                .build()
                .is_err()
        );
        assert!(
            Jetty::builder(&a.jfc, a.jetty.jfr())
                .depth(u32::MAX)
                .build()
                .is_err()
        );
    }
);

#[test]
fn stray_datagrams_are_counted_and_disturb_nothing() {
    // Only this run uses this loopback address, so nothing else can stray to it.
    let ip = Ipv4Addr::from(127 << 24 | 2 << 22 | std::process::id());
    run(&soft_with("SOFT_URMA_ADDR", &ip.to_string()), |urma| {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, remote) = a.reach(&b);
        let port = 22528 + 1024 + (b.jetty.id().id - 1024) / 64;
        let stranger = UdpSocket::bind((ip, 0)).unwrap();
        for len in [1, 100, 1400] {
            stranger
                .send_to(&pattern(len, 0), (ip, port as u16))
                .unwrap();
        }
        let start = Instant::now();
        loop {
            a.perform(Request::read(&a.memory, remote.at(0)).to(&peer));
            if b.context.counters().get("stray_datagrams") == Some(3) {
                break;
            }
            assert!(start.elapsed() < LONG, "{:?}", b.context.counters());
        }
    });
}
