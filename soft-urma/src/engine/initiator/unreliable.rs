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
use crate::wire::frame::{Message, Request};
use crate::wire::widen;

/// One long message, or a few short ones, since a whole crowd may start at once.
const FIRST_WINDOW: u64 = 4 << 10;
/// A window that has not been used for this long may have been given to others.
const WINDOW_LIFE: Duration = Duration::from_millis(100);
/// A receipt that takes longer than this may be lost, and is asked for again.
const FIRST_REMINDER: Duration = Duration::from_millis(15);
/// A target that gives no receipt for this long may not exist, and is not waited for until it
/// gives one or is imported again.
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
    sent_at: Instant,
    /// Since when messages have waited for a receipt.
    held_since: Option<Instant>,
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

    /// The mark that asks for a receipt for all that has been sent.
    fn ask(&mut self) -> u32 {
        self.sent += u64::from(self.sent as u32 == 0);
        self.asked = self.sent;
        self.sent as u32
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
        self.sent_at = commons.now();
        let asks = self.sent - self.asked >= self.window() / 4;
        let envelope = Envelope {
            sender_uasid: commons.info.uasid.into(),
            target_uasid: target.uasid.into(),
            mark: if asks { self.ask() } else { 0 }.into(),
        };
        let bytes = peers.send_unreliable(None, to, &Body::Um(envelope, message, &[]));
        wqe.buffers()
            .gather(0, wqe.len(), u32::MAX, &commons.segments, bytes);
        Ok(())
    }
}

pub(in crate::engine) struct Unreliable {
    flows: FxHashMap<SocketAddr, Flow>,
    /// The flows that have messages waiting, by when to ask again or give up.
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
        let flow = self.flows.entry(to).or_default();
        if commons.now().since(flow.sent_at) >= WINDOW_LIFE {
            flow.window = None;
        }
        flow.waiting.push_back((queue, number));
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
            self.outcomes
                .push_back(Outcome::of_one(queue, number, result));
        }
        if flow.waiting.is_empty() {
            flow.held_since = None;
            return self.held.cancel(to);
        }
        let now = commons.now();
        let since = *flow.held_since.get_or_insert(now);
        let reminder = now + now.since(since).max(FIRST_REMINDER);
        self.held.bring_forward(to, reminder.min(since + PATIENCE));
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
            // It grows only by what was read, since the target has yet to hear of a crowd's others.
            let grown = flow.window() + (mark - flow.read);
            flow.window = Some(grown.min(receipt.window.get().into()));
            flow.read = mark;
            flow.held_since = None;
            flow.is_deaf = false;
            self.held.cancel(from);
            self.release(from, send, peers, commons);
        }
    }

    /// The port may have a new owner, who is worth waiting for.
    pub(in crate::engine) fn note_import(&mut self, port: SocketAddr) {
        if self.flows.get(&port).is_some_and(|flow| flow.is_deaf) {
            self.flows.remove(&port);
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
                    self.outcomes
                        .push_back(Outcome::of_one(queue, number, Err(Failure::Flushed)));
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
            let flow = self.flows.entry(port).or_default();
            match flow.held_since {
                Some(since) if commons.now().since(since) >= PATIENCE => flow.is_deaf = true,
                _ => {
                    let envelope = Envelope {
                        mark: flow.ask().into(),
                        ..Envelope::default()
                    };
                    peers.send_unreliable(None, port, &Body::Um(envelope, Message::default(), &[]));
                }
            }
            self.release(port, send, peers, commons);
        }
    }
}
