//! Completion events, asynchronous events, notifiers and transport paths.

use std::thread;
use std::time::Duration;

use urma::provider::{ActiveTpCfg, Element, EventType, NetAddr, TpQuery, TpTypes};
use urma::{Buffers, Jetty, Jfc, Jfce, Notifier, Payload, Request, Status, TransMode};

use crate::support::{BRIEF, LONG, Side, bytes};

on_both_providers!(
    fn a_shared_channel_names_the_jfc_that_has_a_record(urma: &Urma) {
        let a = Side::new(urma, TransMode::Rm);
        let jfce = Jfce::new(&a.context).unwrap();
        let jfcs = [(); 2].map(|()| Jfc::with_jfce(&jfce, 8).unwrap());
        jfcs.iter().for_each(|jfc| jfc.arm(false).unwrap());
        assert_eq!(jfce.wait(BRIEF), Ok(None));

        let jetty = Jetty::builder(&jfcs[1], a.jetty.jfr()).build().unwrap();
        jetty.post(Request::nop().user_ctx(6)).unwrap();
        assert_eq!(jfce.wait(Duration::MAX), Ok(Some(jfcs[1].handle())));
        assert_eq!(jfcs[1].complete(Duration::ZERO).unwrap().user_ctx, 6);
    }

    fn a_receiver_may_ask_for_solicited_events_only(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let jfce = Jfce::new(&b.context).unwrap();
        let jfc = Jfc::with_jfce(&jfce, 8).unwrap();
        let jetty = Jetty::builder(&b.jfc, b.jetty.jfr())
            .recv_jfc(&jfc)
            .build()
            .unwrap();
        jetty.jfr().post_list(&[(Buffers::NONE, 0); 2]).unwrap();
        let peer = a.context.import(&jetty.descriptor()).unwrap();
        jfc.arm(true).unwrap();
        for (solicited, patience) in [(false, BRIEF), (true, LONG)] {
            a.perform(Request::send(Buffers::NONE).to(&peer).solicited(solicited));
            assert_eq!(jfce.wait(patience), Ok(solicited.then(|| jfc.handle())));
        }
    }

    fn moderation_takes_only_the_periods_of_the_device(urma: &Urma) {
        let jfc = Side::new(urma, TransMode::Rm).jfc;
        assert_eq!(jfc.set_moderation(8, 64), Ok(()));
        assert_eq!(
            jfc.set_moderation(64, 8).unwrap_err().status(),
            Status::EINVAL
        );
    }

    fn every_thread_that_waits_on_one_jfc_gets_a_record(urma: &Urma) {
        let a = Side::new(urma, TransMode::Rm);
        thread::scope(|scope| {
            let waiters = [(); 4].map(|()| scope.spawn(|| a.jfc.complete(LONG).unwrap().user_ctx));
            thread::sleep(BRIEF);
            a.jetty
                .post_list(&[0, 1, 2, 3].map(|n| Request::nop().user_ctx(n)))
                .unwrap();
            let mut seen = waiters.map(|waiter| waiter.join().unwrap());
            seen.sort_unstable();
            assert_eq!(seen, [0, 1, 2, 3]);
        });
    }

    fn a_jfr_that_runs_low_raises_an_event_and_can_still_be_dropped(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rm));
        let (peer, _) = a.reach(&b);
        b.jetty.jfr().post_list(&[(Buffers::NONE, 0); 64]).unwrap();
        b.jetty.jfr().set_rx_threshold(64).unwrap();
        assert_eq!(b.context.next_event(BRIEF), Ok(None));

        let (mut poll, mut ready) = (mio::Poll::new().unwrap(), mio::Events::with_capacity(1));
        let source = &mut mio::unix::SourceFd(&b.context.event_fd().unwrap());
        poll.registry()
            .register(source, mio::Token(0), mio::Interest::READABLE)
            .unwrap();
        a.perform(Request::send(Buffers::NONE).to(&peer));
        poll.poll(&mut ready, Some(LONG)).unwrap();
        assert!(!ready.is_empty());
        let event = b.context.next_event(Duration::ZERO).unwrap().unwrap();
        assert_eq!(event.event_type, EventType::JfrLimit);
        assert_eq!(event.element, Element::Jfr(b.jetty.jfr().handle()));
    }

    fn a_notifier_imports_and_binds_in_the_background(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rc));
        let mut notifier = Notifier::new(&a.context).unwrap();
        notifier.import(&b.jetty.descriptor(), 1, LONG).unwrap();
        let imported = notifier.wait(LONG).unwrap().unwrap();
        notifier
            .bind(&a.jetty, &imported.result.unwrap(), 2, LONG)
            .unwrap();
        let bound = notifier.wait(LONG).unwrap().unwrap();
        assert_eq!((imported.user_ctx, bound.user_ctx), (1, 2));
        assert_eq!(bound.result.unwrap().id(), b.jetty.id());

        a.perform(Request::write(
            Payload::inline(b"bound"),
            b.memory.descriptor().at(0),
        ));
        assert_eq!(bytes(&b.memory, 0, 5), b"bound");
        notifier.import(&b.jetty.descriptor(), 3, LONG).unwrap(); // Never collected, nor leaked.
    }

    fn a_chosen_transport_path_carries_requests(urma: &Urma) {
        let [a, b] = [(); 2].map(|()| Side::new(urma, TransMode::Rc));
        let eid = a
            .context
            .eid_of(&NetAddr::new(b.context.eid().ip()))
            .unwrap();
        assert_eq!(a.context.addr_of(eid).unwrap().ip, b.context.eid().ip());
        let query = TpQuery::new(TransMode::Rc, TpTypes::RTP, a.context.eid(), eid);
        let mut path = ActiveTpCfg::default();
        path.tp_handle = a.context.tp_list(&query, 1).unwrap()[0];

        let target = a.context.import_over(&b.jetty.descriptor(), &path).unwrap();
        a.jetty.bind_over(&target, &path).unwrap();
        a.perform(Request::write(
            Payload::inline(b"path"),
            b.memory.descriptor().at(0),
        ));
        assert_eq!(bytes(&b.memory, 0, 4), b"path");
    }
);
