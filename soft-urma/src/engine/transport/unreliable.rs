//! UM: a message is one datagram to the target's port, with no channel and no answer.

use std::net::SocketAddr;

use super::responder::is_write_imm;
use crate::engine::failure::Failure;
use crate::engine::queues::{SqKey, Unclaimed};
use crate::engine::{Engine, Topic};
use crate::limits::MAX_UM_MESSAGE;
use crate::wire::datagram::{self, Body};
use crate::wire::frame::{Message, Request};

impl Engine {
    /// Succeeds once the message is on its way (CR-13).
    pub(in crate::engine) fn send_unreliable(
        &mut self,
        sq: SqKey,
        number: u64,
    ) -> Result<(), Failure> {
        let wqe = self.send_queues[sq].wqe(number);
        let Some((Request::Send(message), eid, id)) = wqe.work else {
            return Err(Failure::OneSidedOnUm);
        };
        let Some(to) = self.ids.address_of(eid, id) else {
            return Ok(());
        };
        let mut bytes = self
            .transport
            .datagram_pool
            .take(MAX_UM_MESSAGE.max as usize + 64);
        datagram::emit(
            0,
            &Body::Um(self.info.uasid.into(), message, &[]),
            &mut bytes,
        );
        wqe.buffers
            .gather(0, wqe.len, u32::MAX, &self.segments, &mut bytes);
        self.transport.outbox.push_back((None, to, bytes));
        Ok(())
    }

    pub(super) fn on_unreliable(
        &mut self,
        from: SocketAddr,
        uasid: u32,
        message: &Message,
        payload: &[u8],
    ) {
        if is_write_imm(message)
            || u32::from(message.trans_mode) != urma_provider_api::TransMode::Um.raw()
        {
            self.report.tally.stray_datagrams += 1;
            return;
        }
        let cause = match self.deliver_whole(message, payload, from, uasid) {
            Ok(_) => return,
            Err(Unclaimed::Refused(refusal)) => refusal.text(),
            Err(Unclaimed::NotReady(_)) => "no receive is posted [RNR-6]",
        };
        self.report.tally.um_dropped += 1;
        self.report.log(
            Topic::Access,
            format_args!(
                "dropped a UM message from UDP {from} to queue {}: {cause}",
                message.target_id
            ),
        );
    }
}
