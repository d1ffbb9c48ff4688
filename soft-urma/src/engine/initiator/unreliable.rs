//! The sender's side of UM: a message is one datagram, and succeeds once it is on its way (CR-13).
//!
//! A NIC takes a burst as fast as it comes, but a socket overflows. So a burst asks for receipts, and
//! runs only a window ahead of them. Nothing is ever sent again.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::engine::agenda::Agenda;
use crate::engine::commons::Commons;
use crate::engine::failure::Failure;
use crate::engine::peers::{Peers, cost};
use crate::engine::send::{Outcome, SendQueues, SqKey, Work, Wqe};
use crate::time::Instant;
use crate::wire::datagram::{Body, Envelope, Receipt};
use crate::wire::frame::Request;
use crate::wire::widen;

const FIRST_WINDOW: u64 = 24 << 10;
/// A target that gives no receipt for this long may not exist, and is not waited for again.
const PATIENCE: Duration = Duration::from_millis(250);
/// Beyond this many, idle flows are forgotten.
const MAX_FLOWS: usize = 16_384;

/// The messages to one port. Its numbers are costs, as for a channel's window.
#[derive(Default)]
struct Flow {
    sent: u64,
    /// Up to where a receipt has been asked for, and up to where one has come.
    asked: u64,
    read: u64,
    window: Option<u64>,
    is_deaf: bool,
    waiting: VecDeque<(SqKey, u64)>,
}

impl Flow {
    fn window(&self) -> u64 {
        self.window.unwrap_or(FIRST_WINDOW)
    }

    fn has_room(&self) -> bool {
        self.is_deaf || self.asked <= self.read || self.sent - self.read < self.window()
    }

    fn send(
        &mut self,
        wqe: &Wqe,
        to: SocketAddr,
        peers: &mut Peers,
        commons: &Commons,
    ) -> Result<(), Failure> {
        let Some(&Work {
            request: Request::Send(message),
            to: target,
        }) = wqe.work()
        else {
            return Err(Failure::OneSidedOnUm);
        };
        if !wqe.buffers().is_registered(&commons.segments) {
            return Err(Failure::Unregistered);
        }
        self.sent += cost(wqe.len() as usize) as u64;
        let asks = self.sent - self.asked >= self.window() / 4 && self.sent as u32 != 0;
        if asks {
            self.asked = self.sent;
        }
        let envelope = Envelope {
            sender_uasid: commons.info.uasid.into(),
            target_uasid: target.uasid.into(),
            mark: if asks { self.sent as u32 } else { 0 }.into(),
        };
        let bytes = peers.send_unreliable(None, to, &Body::Um(envelope, message, &[]));
        wqe.buffers()
            .gather(0, wqe.len(), u32::MAX, &commons.segments, bytes);
        Ok(())
    }
}

pub(in crate::engine) struct Unreliable {
    flows: FxHashMap<SocketAddr, Flow>,
    /// The flows that have messages waiting, by when their patience ends.
    held: Agenda<SocketAddr>,
    outcomes: VecDeque<Outcome>,
}

impl Unreliable {
    pub(super) fn new() -> Self {
        Self {
            flows: FxHashMap::default(),
            held: Agenda::new(),
            outcomes: VecDeque::new(),
        }
    }

    pub(super) fn next_outcome(&mut self) -> Option<Outcome> {
        self.outcomes.pop_front()
    }

    pub(super) fn start(
        &mut self,
        (queue, number): (SqKey, u64),
        to: SocketAddr,
        send: &SendQueues,
        peers: &mut Peers,
        commons: &Commons,
    ) {
        if self.flows.len() >= MAX_FLOWS && self.held.next() == Instant::NEVER {
            self.flows.clear();
        }
        self.flows
            .entry(to)
            .or_default()
            .waiting
            .push_back((queue, number));
        self.release(to, send, peers, commons);
    }

    fn release(&mut self, to: SocketAddr, send: &SendQueues, peers: &mut Peers, commons: &Commons) {
        let Some(flow) = self.flows.get_mut(&to) else {
            return;
        };
        while flow.has_room()
            && let Some((queue, number)) = flow.waiting.pop_front()
        {
            let result = flow.send(send[queue].wqe(number), to, peers, commons);
            self.outcomes.push_back(Outcome {
                queue,
                number,
                result,
            });
        }
        match flow.waiting.is_empty() {
            true => self.held.cancel(to),
            false => self.held.bring_forward(to, commons.now() + PATIENCE),
        }
    }

    pub(in crate::engine) fn on_receipt(
        &mut self,
        from: SocketAddr,
        receipt: &Receipt,
        send: &SendQueues,
        peers: &mut Peers,
        commons: &Commons,
    ) {
        let Some(flow) = self.flows.get_mut(&from) else {
            return;
        };
        let mark = widen(receipt.mark.get(), flow.sent);
        if flow.read < mark && mark <= flow.sent {
            flow.read = mark;
            flow.window = Some(receipt.window.get().into());
            flow.is_deaf = false;
            self.held.cancel(from);
            self.release(from, send, peers, commons);
        }
    }

    /// Flushes the waiting messages of the queues that `wanted` picks.
    pub(super) fn abort(&mut self, wanted: impl Fn(SqKey) -> bool) {
        for port in self.held.keys() {
            let Some(flow) = self.flows.get_mut(&port) else {
                continue;
            };
            flow.waiting.retain(|&(queue, number)| {
                if wanted(queue) {
                    self.outcomes.push_back(Outcome {
                        queue,
                        number,
                        result: Err(Failure::Flushed),
                    });
                }
                !wanted(queue)
            });
        }
    }

    pub(super) fn next_timer(&self) -> Instant {
        self.held.next()
    }

    pub(super) fn run_timers(&mut self, send: &SendQueues, peers: &mut Peers, commons: &Commons) {
        while let Some(port) = self.held.pop_due(commons.now()) {
            self.flows.entry(port).or_default().is_deaf = true;
            self.release(port, send, peers, commons);
        }
    }
}
