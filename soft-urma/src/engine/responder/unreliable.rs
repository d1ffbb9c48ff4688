//! The target's side of UM: a message is one datagram, with no channel and no answer.

use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashSet;
use urma_provider_api::TransMode;

use crate::engine::commons::Commons;
use crate::engine::recv::{Origin, RecvQueues, Unclaimed};
use crate::engine::report::Topic;
use crate::time::Instant;
use crate::wire::datagram::{Envelope, Receipt};
use crate::wire::frame::Message;
use crate::wire::is_other_uasid;

pub(in crate::engine) fn deliver(
    from: SocketAddr,
    envelope: &Envelope,
    message: &Message,
    payload: &[u8],
    recv: &mut RecvQueues,
    commons: &mut Commons,
) {
    // This one only asks for a receipt.
    if message.trans_mode == 0 && envelope.mark != 0 {
        return;
    }
    if message.is_write_imm() || u32::from(message.trans_mode) != TransMode::Um.raw() {
        commons.report.tally.stray_datagrams += 1;
        return;
    }
    let origin = Origin {
        address: from,
        uasid: envelope.sender_uasid.get(),
    };
    let cause = match is_other_uasid(envelope.target_uasid.get(), commons.info.uasid) {
        true => "it was imported with the uasid of another context",
        false => match recv.deliver_whole(message, payload, origin, commons) {
            Ok(_) => return,
            Err(Unclaimed::Refused(refusal)) => refusal.text(),
            Err(Unclaimed::NotReady(_)) => "no receive is posted [RNR-6]",
        },
    };
    commons.report.tally.um_dropped += 1;
    let line = format_args!(
        "dropped a UM message from UDP {from} to queue {}: {cause}",
        message.target_id
    );
    commons.report.log(Topic::Access, line);
}

/// Divides the socket's buffer among those who send bursts of UM messages.
pub(in crate::engine) struct Receipts {
    budget: usize,
    /// Who has asked for a receipt in this second, and how many did in the last.
    askers: FxHashSet<SocketAddr>,
    earlier_askers: usize,
    second_began: Instant,
}

impl Receipts {
    const MAX_ASKERS: usize = 1024;

    pub(in crate::engine) fn new(socket_buffer: usize) -> Self {
        // The kernel rounds a datagram's buffer up to a power of two, and others need room too.
        Self {
            budget: socket_buffer / 3,
            askers: FxHashSet::default(),
            earlier_askers: 0,
            second_began: Instant::START,
        }
    }

    /// The receipt for a message, if it asks for one.
    pub(in crate::engine) fn make(
        &mut self,
        from: SocketAddr,
        envelope: &Envelope,
        now: Instant,
    ) -> Option<Receipt> {
        if envelope.mark == 0 {
            return None;
        }
        if now.since(self.second_began) >= Duration::from_secs(1) {
            self.earlier_askers = self.askers.drain().count();
            self.second_began = now;
        }
        if self.askers.len() < Self::MAX_ASKERS {
            self.askers.insert(from);
        }
        let window = self.budget / self.askers.len().max(self.earlier_askers);
        Some(Receipt {
            mark: envelope.mark,
            window: u32::try_from(window).unwrap_or(u32::MAX).into(),
        })
    }
}
