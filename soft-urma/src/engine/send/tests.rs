//! The send room alone. The tests play the initiator's part.

use urma_provider_api::{
    CrStatus, JettyId, JfcHandle, JfsCfg, JfsHandle, Op, PlaceOrder, QueueHandle, RJetty,
    RemoteSge, Sge, TargetType, Token, TransMode, WrFlags,
};

use super::*;
use crate::engine::completions::CqKey;

/// One RM queue, with imports of the queues 1 and 2 of another host.
pub(in crate::engine) struct Bench {
    pub(in crate::engine) commons: Commons,
    pub(in crate::engine) send: SendQueues,
    pub(in crate::engine) queue: SqKey,
    cq: CqKey,
    targets: [TargetHandle; 2],
    remote: RemoteSge,
    posted: u64,
}

impl Bench {
    pub(in crate::engine) fn new() -> Self {
        let mut commons = Commons::for_test();
        let mut send = SendQueues::new(commons.info.tag);
        let cq = commons.completions.add_test_cq(64, None);
        let mut cfg = JfsCfg::new(JfcHandle::default(), TransMode::Rm, 16);
        cfg.max_sge = 1;
        cfg.max_inline_data = 1024;
        cfg.rnr_retry = 7;
        let queue = SendQueue::new(QueueHandle::Jfs(JfsHandle::default()), 9, cfg, cq);
        let queue = send.add(queue, &mut commons);
        let targets = [1, 2].map(|id| {
            let id = JettyId::new(std::net::IpAddr::from([127, 0, 0, 2]).into(), 0, id);
            let remote = RJetty::new(id, TargetType::Jfr, TransMode::Rm);
            send.imports.add_target(remote, Token(0)).unwrap()
        });
        let remote = RemoteSge::new(0, 0, send.imports.add_seg(1, Token(0)).unwrap().into());
        Self {
            commons,
            send,
            queue,
            cq,
            targets,
            remote,
            posted: 0,
        }
    }

    #[allow(unsafe_code)]
    fn post(&mut self, op: Op<'_>, target: usize, flags: WrFlags, order: PlaceOrder) {
        let mut wr = SendWr::new(op, Some(self.targets[target]), self.posted);
        wr.flags = flags | WrFlags::SIGNALLED;
        wr.place_order = order;
        // SAFETY: the only inline data is that of `post_message`, which outlives the post.
        let inline = unsafe { InlineSource::new() };
        self.send
            .post(self.queue, &[wr], &inline, &mut self.commons)
            .unwrap();
        self.posted += 1;
    }

    pub(in crate::engine) fn post_message(&mut self, bytes: &[u8]) {
        let addr = bytes.as_ptr().expose_provenance() as u64;
        let src = &[Sge::new(addr, bytes.len() as u32, None)];
        self.post(Op::Send { src }, 0, WrFlags::INLINE, PlaceOrder::None);
    }

    pub(in crate::engine) fn start_all(&mut self) -> Vec<u64> {
        std::iter::from_fn(|| {
            self.send
                .next_to_start(self.queue, &mut self.commons.report)
        })
        .collect()
    }

    fn finish(&mut self, number: u64, result: Result<(), Failure>) -> Vec<(u64, CrStatus)> {
        let outcome = Outcome::of_one(self.queue, number, result);
        self.send.finish(outcome, &mut self.commons.report);
        self.send.make_records(self.queue, &mut self.commons);
        self.commons.completions.poll_all(self.cq)
    }
}

const SEND: Op<'_> = Op::Send { src: &[] };
const PLAIN: WrFlags = WrFlags::empty();

#[test]
fn records_come_in_posting_order_whichever_request_ends_first() {
    let mut bench = Bench::new();
    (0..2).for_each(|target| bench.post(SEND, target, PLAIN, PlaceOrder::None));
    assert_eq!(bench.start_all(), [0, 1]);
    assert_eq!(bench.finish(1, Ok(())), []);
    let records = [(0, CrStatus::REM_RESP_LEN_ERR), (1, CrStatus::SUCCESS)];
    assert_eq!(bench.finish(0, Err(Failure::BadAnswer)), records);
}

#[test]
fn strong_waits_for_an_ordered_request_only_on_another_target() {
    let mut bench = Bench::new();
    bench.post(SEND, 0, PLAIN, PlaceOrder::Relax);
    bench.post(SEND, 0, PLAIN, PlaceOrder::Strong);
    bench.post(SEND, 1, PLAIN, PlaceOrder::Strong);
    assert_eq!(bench.start_all(), [0, 1]);
    bench.finish(0, Ok(()));
    assert!(bench.start_all().is_empty());
    bench.finish(1, Ok(()));
    assert_eq!(bench.start_all(), [2]);
}

#[test]
fn a_fence_waits_for_a_read() {
    let mut bench = Bench::new();
    bench.post(
        Op::Read {
            src: bench.remote,
            dst: &[],
        },
        0,
        PLAIN,
        PlaceOrder::None,
    );
    bench.post(SEND, 0, WrFlags::FENCE, PlaceOrder::None);
    assert_eq!(bench.start_all(), [0]);
    bench.finish(0, Ok(()));
    assert_eq!(bench.start_all(), [1]);
}

#[test]
fn the_marker_follows_what_had_started_and_the_rest_is_flushed_by_hand() {
    let mut bench = Bench::new();
    bench.post(SEND, 0, PLAIN, PlaceOrder::None);
    bench.start_all();
    bench.post(SEND, 0, PLAIN, PlaceOrder::None);
    bench.send.enter(bench.queue, JettyState::Error);
    assert!(bench.start_all().is_empty());
    let records = [
        (0, CrStatus::WR_FLUSH_ERR),
        (0, CrStatus::WR_FLUSH_ERR_DONE),
    ];
    assert_eq!(bench.finish(0, Err(Failure::Flushed)), records);

    let mut crs = [Cr::default(); 2];
    assert_eq!(
        bench.send.flush(bench.queue, &mut crs, &mut bench.commons),
        1
    );
    assert_eq!(
        (crs[0].user_ctx, crs[0].status),
        (1, CrStatus::WR_UNHANDLED)
    );
}
