//! The responder, with a real receive room and a channel whose peer is never heard.

use urma_provider_api::{CrStatus, TargetType};

use super::*;
use crate::engine::peers::tests::Pair;
use crate::engine::recv::tests::{Bench, message};

struct Rig {
    bench: Bench,
    peers: Peers,
    channel: ChannelKey,
    responder: Responder,
}

impl Rig {
    fn new() -> Self {
        let (peers, channel) = Pair::opened().into_first();
        Self {
            bench: Bench::new(),
            peers,
            channel,
            responder: Responder::new(0),
        }
    }

    fn take(&mut self, stream: u64, op: u32, body: Body) {
        let mut below = Below {
            recv: &mut self.bench.recv,
            peers: &mut self.peers,
            commons: &mut self.bench.commons,
        };
        (self
            .responder
            .on_frame(self.channel, &Frame { stream, op, body }, &[], &mut below))
        .unwrap();
    }

    fn send(&mut self, stream: u64, op: u32) {
        self.take(
            stream,
            op,
            Body::Request(0, Request::Send(message(7, TargetType::Jfr))),
        );
    }

    fn assert_answers(&mut self, expected: &[(u64, u32, Answer)]) {
        let mut draft = Draft::new(Vec::new(), 0, 1400, false);
        (self.responder).write_answers(self.channel, &mut draft, &mut self.bench.commons);
        let expected = (expected.iter()).map(|&(stream, op, answer)| {
            (
                Frame {
                    stream,
                    op,
                    body: Body::Answer(answer),
                },
                0,
            )
        });
        assert!(draft.frames().into_iter().eq(expected));
        self.responder.audit();
    }
}

#[test]
fn one_done_stands_for_a_run_and_tells_the_receives_left() {
    let mut rig = Rig::new();
    (0..5).for_each(|user_ctx| rig.bench.post(user_ctx));
    (0..3).for_each(|op| rig.send(1, op));
    rig.assert_answers(&[(1, 2, Answer::Done(2))]);
}

#[test]
fn a_stream_without_a_receive_is_dropped_until_it_resumes_and_others_go_on() {
    let mut rig = Rig::new();
    rig.send(1, 0);
    rig.bench.post(10);
    rig.bench.post(11);
    rig.responder.invite(rig.bench.queue, 2, &mut rig.peers);
    rig.send(1, 1);
    rig.send(2, 0);
    let timer = rig.bench.recv[rig.bench.queue].cfg().min_rnr_timer;
    rig.assert_answers(&[
        (1, 0, Answer::NotReady(timer)),
        (1, 0, Answer::Invite(2)),
        (2, 0, Answer::Done(1)),
    ]);

    rig.take(1, 0, Body::Resume);
    rig.send(1, 0);
    rig.assert_answers(&[(1, 0, Answer::Done(0))]);
    let records = rig.bench.commons.completions.poll_all(rig.bench.cq);
    assert_eq!(records, [(10, CrStatus::SUCCESS), (11, CrStatus::SUCCESS)]);
}
