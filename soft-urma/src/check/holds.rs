//! Holds a send queue's requests back for a while, and says which later ones may overtake them.

use urma_provider_api::{JettyId, JfsCfg, PlaceOrder, TransMode, WrFlags};

use super::freedoms::Freedoms;
use super::request::honours_order_flags;
use super::table::Kind;
use crate::time::Instant;

const MAX_HELD: usize = 16;
/// Each of these needs a request to be held back.
const REASONS_TO_HOLD: [Kind; 4] = [
    Kind::LateStart,
    Kind::RequestOrder,
    Kind::OrderAcrossTargets,
    Kind::FenceSkipsWrites,
];

/// What orders a request against others.
#[derive(Clone, Copy)]
pub(crate) struct Ties {
    pub(crate) flags: WrFlags,
    pub(crate) place_order: PlaceOrder,
    pub(crate) target: Option<JettyId>,
    pub(crate) fetches: bool,
    pub(crate) takes_receive: bool,
}

/// What becomes of the next request of a queue.
pub(crate) enum Turn {
    Starts,
    IsHeld,
    /// It stays the next one, until a held request has started.
    Waits,
}

struct Held {
    number: u64,
    until: Instant,
    ties: Ties,
}

#[derive(Default)]
pub(crate) struct Holds {
    held: Vec<Held>,
    /// When one last started. What waited for it mostly goes with it, and so arrives with it.
    released: Option<Instant>,
}

impl Holds {
    pub(crate) fn decide(
        &mut self,
        number: u64,
        ties: Ties,
        queue: &JfsCfg,
        freedoms: &mut Freedoms,
        now: Instant,
    ) -> Turn {
        let needed = || {
            self.held
                .iter()
                .map(|held| freedom_to_overtake(&held.ties, &ties, queue))
        };
        if !needed().all(|freedom| freedom.is_some_and(|freedom| freedoms.has(freedom))) {
            return Turn::Waits;
        }
        needed()
            .flatten()
            .for_each(|freedom| _ = freedoms.take(freedom, 8));
        // A bug shows when one request is late and the next is not.
        let eighths = match self.held.len() {
            _ if self.released == Some(now) => 1,
            0 => 7,
            1..MAX_HELD => 2,
            _ => 0,
        };
        let reason = REASONS_TO_HOLD
            .into_iter()
            .find(|&freedom| freedoms.has(freedom));
        let Some(delay) = reason.and_then(|freedom| freedoms.delay(freedom, eighths, now)) else {
            return Turn::Starts;
        };
        self.held.push(Held {
            number,
            until: now + delay,
            ties,
        });
        Turn::IsHeld
    }

    /// The number of a request that has been held for long enough.
    pub(crate) fn release(&mut self, now: Instant) -> Option<u64> {
        let index = self.held.iter().position(|held| held.until <= now)?;
        self.released = Some(now);
        Some(self.held.remove(index).number)
    }

    pub(crate) fn next_release(&self) -> Option<Instant> {
        self.held.iter().map(|held| held.until).min()
    }
}

/// The freedom by which `later` may start before `earlier`, if there is one.
fn freedom_to_overtake(earlier: &Ties, later: &Ties, queue: &JfsCfg) -> Option<Kind> {
    if queue.trans_mode == TransMode::Rc {
        return None;
    }
    if !honours_order_flags(queue) {
        return Some(Kind::RequestOrder);
    }
    let either = earlier.flags | later.flags;
    if earlier.takes_receive && later.takes_receive && either.contains(WrFlags::COMP_ORDER) {
        return None;
    }
    // No document says that later requests wait behind a fence or a STRONG one. A queue that stalls
    // there is so natural that they wait all the same.
    let orders = [earlier.place_order, later.place_order];
    let is_fenced = later.flags.contains(WrFlags::FENCE);
    let is_tied = earlier.flags.contains(WrFlags::FENCE)
        || is_fenced && earlier.fetches
        || orders.contains(&PlaceOrder::Strong) && !orders.contains(&PlaceOrder::None);
    match earlier.target.zip(later.target) {
        Some((first, second)) if is_tied && first != second => Some(Kind::OrderAcrossTargets),
        _ if is_tied => None,
        _ if is_fenced => Some(Kind::FenceSkipsWrites),
        _ => Some(Kind::RequestOrder),
    }
}
