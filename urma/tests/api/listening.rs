//! Blocking listeners among slow clients and other threads, and posts after a disconnect.

use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use urma::cm::{self, Answer, ErrorKind};
use urma::{Buffer, Buffers, Request, Status, TransMode};

use crate::fake_peer::{ACK, FakePeer, HELLO, JETTY, URMA, message, offer};
use crate::support::{ANY_PORT, BRIEF, LONG, Side, cm_config};

fn becomes_readable(source: impl AsFd, timeout: Duration) -> bool {
    let fds = &mut [PollFd::new(&source, PollFlags::IN)];
    rustix::event::poll(fds, Some(&timeout.try_into().unwrap())).unwrap() == 1
}

on_both_providers!(
    fn a_sleeping_accept_gets_what_a_thread_in_request_finished(urma: &Urma) {
        let side = Side::new(urma, TransMode::Rc);
        let listener = cm::Listener::bind(&side.context, ANY_PORT, &cm_config()).unwrap();
        for _ in 0..10 {
            let mut client = FakePeer::connect(listener.local_addr());
            client.send(&offer(HELLO, JETTY, &side.jetty.descriptor()));
            thread::scope(|scope| {
                let accept = scope.spawn(|| listener.accept(b"", Duration::MAX).unwrap());
                client.receive();
                thread::sleep(BRIEF);
                client.send(&message(ACK, JETTY, URMA, b""));
                // This thread is awake, so it usually gets to the acknowledgement first.
                assert!(listener.request(BRIEF).is_err());
                accept.join().unwrap();
            });
        }
    }

    fn a_silent_client_gives_way_to_those_that_wait(urma: &Urma) {
        let (side, mut config) = (Side::new(urma, TransMode::Rc), cm_config());
        config.timeout = Duration::from_secs(10);
        let listener = cm::Listener::bind(&side.context, ANY_PORT, &config).unwrap();
        let mut silent = FakePeer::connect(listener.local_addr());
        silent.send(&offer(HELLO, JETTY, &side.jetty.descriptor()));
        let request = listener.request(LONG).unwrap();
        thread::scope(|scope| {
            let client = scope
                .spawn(|| cm::connect(&side.context, listener.local_addr(), &cm_config(), b""));
            let error = request.accept(b"").unwrap_err();
            assert_eq!(error.kind(), ErrorKind::TimedOut);
            assert!(
                error.to_string().contains("while other clients waited"),
                "{error}"
            );
            listener.request(LONG).unwrap().accept(b"").unwrap();
            client.join().unwrap().unwrap();
        });
    }

    fn accept_with_answers_each_client_and_waits_for_none(urma: &Urma) {
        let side = Side::new(urma, TransMode::Rc);
        let listener = cm::Listener::bind(&side.context, ANY_PORT, &cm_config()).unwrap();
        assert!(!becomes_readable(&listener, BRIEF));
        let mut silent = FakePeer::connect(listener.local_addr());
        silent.send(&offer(HELLO, JETTY, &side.jetty.descriptor()));
        assert!(becomes_readable(&listener, LONG));
        let connect =
            |data: &[u8]| cm::connect(&side.context, listener.local_addr(), &cm_config(), data);
        thread::scope(|scope| {
            let clients = scope.spawn(|| (connect(b"old").unwrap_err(), connect(b"new").unwrap()));
            let accepted = listener.accept_with(LONG, |request| match request.private_data() {
                b"old" => Answer::Reject(b"upgrade".into()),
                data => Answer::Accept(data.into()),
            });
            let (error, client) = clients.join().unwrap();
            assert_eq!(
                (error.private_data(), client.private_data()),
                (&b"upgrade"[..], &b"new"[..])
            );
            assert_eq!(accepted.unwrap().peer_addr(), client.local_addr());
        });
        assert!(!silent.is_dropped());
    }

    fn a_post_on_a_disconnected_connection_fails(urma: &Urma) {
        let context = urma.open().unwrap();
        let listener = cm::Listener::bind(&context, ANY_PORT, &cm_config()).unwrap();
        let (client, server) = thread::scope(|scope| {
            let server = scope.spawn(|| listener.accept(b"", LONG).unwrap());
            let client = cm::connect(&context, listener.local_addr(), &cm_config(), b"");
            (client.unwrap(), server.join().unwrap())
        });
        assert!(!becomes_readable(&server, BRIEF));
        client.disconnect().unwrap();
        assert!(becomes_readable(&server, LONG) && server.wait_disconnect(Duration::ZERO).unwrap());

        let send = Request::send(Buffers::NONE);
        let owned = server
            .post_owned(Buffer::new(&context, 8).unwrap().send())
            .unwrap_err();
        assert!(owned.returned.is_some());
        let errors = [
            client.post(send).unwrap_err(),
            client.jetty().post(send).unwrap_err(),
            client.jetty().post_list(&[send]).unwrap_err().error,
            client.jetty().post_recv(Buffers::NONE, 0).unwrap_err(),
            server.post(send).unwrap_err(),
            owned.error,
        ];
        assert_eq!(errors.map(|error| error.status()), [Status::ENOPERM; 6]);
    }
);
