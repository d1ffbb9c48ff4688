//! What a request must wait for before it starts: the fence (ORD-2) and STRONG (ORD-1).

use urma_provider_api::{JettyId, JfsFlags, PlaceOrder, WrFlags};

use super::wqe::Wqe;

/// The requests of one queue that have started and not ended.
#[derive(Default)]
pub(super) struct UnderWay {
    all: u32,
    /// READs and atomics.
    fetching: u32,
    /// Those that are RELAX or STRONG.
    ordered: u32,
    /// Their target, if they have all had the same since there were none.
    sole_target: Option<JettyId>,
}

impl UnderWay {
    pub(super) fn lets_start(&self, wqe: &Wqe, queue: JfsFlags) -> bool {
        if queue.contains(JfsFlags::OUTORDER_COMP) {
            return true; // ORD-6
        }
        if wqe.has(WrFlags::FENCE) && self.fetching > 0 {
            return false;
        }
        // A stream keeps its own order, so on the queue's only stream STRONG need not wait,
        // unless a failure before it must keep it from running (ST-7).
        wqe.place_order() != PlaceOrder::Strong
            || self.ordered == 0
            || (self.fetching == 0
                && !queue.contains(JfsFlags::ERROR_SUSPEND)
                && wqe
                    .work()
                    .is_some_and(|work| self.sole_target == Some(work.to)))
    }

    pub(super) fn add(&mut self, wqe: &Wqe) {
        let target = wqe.work().map(|work| work.to);
        if self.all == 0 {
            self.sole_target = target;
        } else if target.is_some() && target != self.sole_target {
            self.sole_target = None;
        }
        self.all += 1;
        self.fetching += u32::from(wqe.fetches());
        self.ordered += u32::from(wqe.place_order() != PlaceOrder::None);
    }

    pub(super) fn remove(&mut self, wqe: &Wqe) {
        self.all -= 1;
        self.fetching -= u32::from(wqe.fetches());
        self.ordered -= u32::from(wqe.place_order() != PlaceOrder::None);
    }
}
