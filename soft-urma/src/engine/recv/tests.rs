//! The receive room alone. The tests play the responder's part.

use urma_provider_api::{CrStatus, JfcHandle, JfrCfg, JfrHandle, TransMode};

use super::*;

pub(in crate::engine) const ORIGIN: Origin = Origin {
    address: SocketAddr::new(std::net::IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 1),
    uasid: 0,
};

/// One RM JFR, with the id 7.
pub(in crate::engine) struct Bench {
    pub(in crate::engine) commons: Commons,
    pub(in crate::engine) recv: RecvQueues,
    pub(in crate::engine) queue: RqKey,
    pub(in crate::engine) cq: CqKey,
}

impl Bench {
    pub(in crate::engine) fn new() -> Self {
        let mut commons = Commons::for_test();
        let mut recv = RecvQueues::new(commons.info.tag);
        let cq = commons.completions.add_test_cq(64, None);
        let cfg = JfrCfg::new(JfcHandle::default(), TransMode::Rm, 16);
        let queue = recv.add(
            RecvQueue::new(JfrHandle::default(), 7, cfg, cq),
            &mut commons,
        );
        Self {
            commons,
            recv,
            queue,
            cq,
        }
    }

    /// Posts a receive that holds no bytes.
    pub(in crate::engine) fn post(&mut self, user_ctx: u64) {
        let wrs = [RecvWr::new(&[], user_ctx)];
        self.recv.post(self.queue, &wrs, &mut self.commons).unwrap();
    }

    fn claim(&mut self, message: Message, len: u32) -> Result<Claim, Unclaimed> {
        self.recv.claim(&message, len, ORIGIN, &mut self.commons)
    }
}

pub(in crate::engine) fn message(id: u32, target_type: TargetType) -> Message {
    Message {
        target_id: id.into(),
        target_type: target_type.raw() as u8,
        trans_mode: TransMode::Rm.raw() as u8,
        ..Message::default()
    }
}

#[test]
fn a_receive_that_is_given_back_is_the_next_to_be_taken() {
    let mut bench = Bench::new();
    let to_jfr = message(7, TargetType::Jfr);
    assert_eq!(
        bench.claim(to_jfr, 0).err(),
        Some(Unclaimed::NotReady(bench.queue))
    );
    (1..=2).for_each(|user_ctx| bench.post(user_ctx));
    let claim = bench.claim(to_jfr, 0).unwrap();
    assert!(bench.recv[bench.queue].has_half_filled());
    bench.recv.give_back(claim);

    let claim = bench.claim(to_jfr, 0).unwrap();
    bench.recv.complete(claim, Ok(()), &mut bench.commons);
    assert_eq!(
        bench.commons.completions.poll_all(bench.cq),
        [(1, CrStatus::SUCCESS)]
    );
    assert!(!bench.recv[bench.queue].has_half_filled());
}

#[test]
fn a_short_receive_is_used_up() {
    let mut bench = Bench::new();
    bench.post(1);
    let refused = bench.claim(message(7, TargetType::Jfr), 1).err();
    assert_eq!(refused, Some(Refusal::ReceiveTooShort.into()));
    assert_eq!(
        bench.commons.completions.poll_all(bench.cq),
        [(1, CrStatus::LOC_LEN_ERR)]
    );
}

#[test]
fn a_stopped_jetty_refuses_while_its_jfr_goes_on() {
    let mut bench = Bench::new();
    bench.post(1);
    let links = JettyLinks {
        handle: JettyHandle::default(),
        id: 8,
        rq: bench.queue,
        cq: bench.cq,
        group: None,
    };
    let jetty = bench.recv.add_jetty(links, &mut bench.commons);
    bench.recv.set_stopped(jetty, true);
    let refused = bench.claim(message(8, TargetType::Jetty), 0).err();
    assert_eq!(refused, Some(Refusal::QueueStopped.into()));
    assert!(bench.claim(message(7, TargetType::Jfr), 0).is_ok());
}
