//! What URMA promises, as checks of records and memory against the ledger. It knows nothing of how
//! the engine works.

use std::time::Duration;

use urma_provider_api::{Cr, CrOpcode, CrStatus, PlaceOrder, TransMode};

use crate::ledger::{Ledger, Outcome, Request, STILL};
use crate::memory::{BLANK, pattern};
use crate::scenario::Verb;

/// The nth atomic on a counter adds this. Each has two bits, so that running twice shows.
pub(crate) fn addend(nth: usize) -> u64 {
    1 << (2 * nth)
}
pub(crate) const ADDS_PER_COUNTER: usize = 32;

/// No datagram is on its way for longer, in any weather.
const LONGEST_TRAVEL: Duration = Duration::from_millis(10);
/// What an RNR wait and the last datagrams may add to an `err_timeout`.
const TIMEOUT_SLACK: Duration = Duration::from_millis(50);

/// The time of the `err_timeout` codes that scenarios use (TMO-2).
fn timeout(code: u8) -> Duration {
    match code {
        0 => Duration::from_millis(128),
        17 => Duration::from_secs(8),
        _ => Duration::from_nanos(4096 << code),
    }
}

fn word(bytes: &[u8]) -> u64 {
    u64::from_ne_bytes(bytes.try_into().unwrap())
}

impl Ledger {
    /// Records come once each, in posting order, and vouch for the unsignalled requests before.
    pub(crate) fn on_send_record(&mut self, queue: usize, cr: &Cr) {
        let number = cr.user_ctx as usize;
        assert!(
            self.queues[queue].pending.contains(&number),
            "request {number} has a record too many"
        );
        while self.queues[queue].pending[0] != number {
            self.end_silently(queue);
        }
        let request = &self.requests[number];
        if cr.status == CrStatus::SUCCESS {
            assert!(
                request.signalled,
                "unsignalled request {number} has a record"
            );
            assert_eq!(
                cr.completion_len as usize, request.len,
                "the length of request {number}"
            );
        }
        self.end_oldest(queue, cr.status);
    }

    /// After its marker and its flush, a queue owes no record.
    pub(crate) fn on_flushed(&mut self, queue: usize) {
        while !self.queues[queue].pending.is_empty() {
            self.end_silently(queue);
        }
    }

    fn end_silently(&mut self, queue: usize) {
        let number = self.queues[queue].pending[0];
        assert!(
            !self.requests[number].signalled,
            "the record of request {number} is missing or late"
        );
        self.end_oldest(queue, CrStatus::SUCCESS);
    }

    fn end_oldest(&mut self, queue: usize, status: CrStatus) {
        let number = self.queues[queue].pending.pop_front().unwrap();
        self.requests[number].outcome = Outcome::Ended(status);
        self.requests[number].ended_before = self.requests.len();
        self.requests[number].local.release();
        self.queues[queue].waiting_since = self.now;
        let request = &self.requests[number];
        if !request.succeeded() {
            self.failing.push_back((self.now, number));
            let verb = request.verb;
            return assert!(
                self.may_fail(request, status),
                "request {number}, a {verb:?}, has no reason for {status}"
            );
        }
        assert!(
            !request.wrong_token,
            "request {number} succeeded with a wrong token"
        );
        assert!(
            !request.overtaken,
            "a STRONG or fenced request overtook request {number}"
        );
        for &cell in &request.cells {
            match request.verb {
                Verb::Add => self.check_counter(cell, word(request.local.bytes()), Some(number)),
                Verb::Read => assert!(
                    self.explains(cell, request.local.bytes(), number, number),
                    "READ {number} fetched wrong bytes"
                ),
                _ => assert!(
                    self.has_landed(cell, number),
                    "WRITE {number} succeeded without its bytes"
                ),
            }
        }
        if request.verb == Verb::Add {
            self.note_passed_over(number);
        }
    }

    /// A failed atomic that had not run before a later one of its route must never run (TMO-8).
    fn note_passed_over(&mut self, number: usize) {
        let request = &self.requests[number];
        let (cell, seen) = (
            &mut self.cells[request.cells[0]],
            word(request.local.bytes()),
        );
        for (nth, &earlier) in cell.users.iter().enumerate() {
            if earlier < number
                && self.requests[earlier].route() == request.route()
                && (seen / addend(nth)).is_multiple_of(4)
            {
                cell.passed_over.push(earlier);
            }
        }
    }

    /// Every record that there was at `since` has been polled. Requests that failed long enough
    /// before must take no more effect (TMO-8), and none may outlast its `err_timeout` in a partition.
    pub(crate) fn on_polled(&mut self, since: Duration) {
        while let Some(&(failed_at, number)) = self.failing.front()
            && failed_at + LONGEST_TRAVEL <= since
        {
            self.failing.pop_front();
            self.requests[number].is_final = true;
            for cell in self.requests[number].cells.clone() {
                self.rest_if_over(cell);
            }
        }
        for queue in self
            .queues
            .iter()
            .filter(|queue| queue.mode != TransMode::Um)
        {
            if let Some(&number) = queue.pending.front()
                && self.requests[number].signalled
                && let Some(cut_at) =
                    self.cuts[queue.host][self.queues[self.requests[number].target].host].since
            {
                let waited = since.saturating_sub(cut_at.max(queue.waiting_since));
                assert!(
                    waited <= timeout(queue.setup.err_timeout) + TIMEOUT_SLACK,
                    "request {number} has waited {waited:?} in a partition"
                );
            }
        }
    }

    fn rest_if_over(&mut self, cell: usize) {
        let cell = &mut self.cells[cell];
        let mut users = cell.users.iter().map(|&number| &self.requests[number]);
        if cell.at_rest.is_none()
            && users.all(|request| {
                request.verb == Verb::Read || request.succeeded() || request.is_final
            })
        {
            cell.at_rest = Some(cell.buffer.bytes().to_vec());
        }
    }

    /// Ends a cell's rest, in which nothing may have changed it.
    pub(crate) fn check_rested(&mut self, cell: usize) {
        let cell = &mut self.cells[cell];
        let is_same = (cell.at_rest.take()).is_none_or(|bytes| bytes == cell.buffer.bytes());
        assert!(
            is_same,
            "one of the requests {:?} took effect long after its record",
            cell.users
        );
    }

    /// Loss, repeats, reordering and delay are no reason to fail.
    fn may_fail(&self, request: &Request, status: CrStatus) -> bool {
        let (queue, target) = (&self.queues[request.queue], &self.queues[request.target]);
        let (since, since_time) = request.exposed_since;
        let is_gone = target.deleted_at.is_some();
        match status {
            CrStatus::WR_FLUSH_ERR | CrStatus::WR_UNHANDLED => {
                // What suspended the queue may have its record later, so the end looks again.
                queue.halted_until >= since || queue.setup.error_suspend
            }
            CrStatus::LOC_ACCESS_ERR => request.lost_local_memory,
            _ if queue.mode == TransMode::Um => false,
            CrStatus::ACK_TIMEOUT_ERR => {
                // A short partition is no reason either.
                let cut_for = self.cuts[queue.host][target.host].between(since_time, self.now);
                is_gone
                    || cut_for >= timeout(queue.setup.err_timeout) / 2
                    || (queue.setup.err_timeout == 0 && self.stormy_until >= since)
            }
            CrStatus::RNR_RETRY_CNT_EXC_ERR => request.takes_receive() && queue.setup.rnr_retry < 7,
            CrStatus::REM_UNSUPPORTED_REQ_ERR => {
                request.takes_receive() && (is_gone || target.shortest_receive < request.len)
            }
            CrStatus::REM_ACCESS_ABORT_ERR => {
                let cannot_receive = target.deaf_until.max(target.jfr_failed_until) >= since
                    || target.lost_receive_memory
                    || target.bound_to.is_some_and(|peer| peer != request.queue);
                is_gone
                    || request.wrong_token
                    || (request.takes_receive() && cannot_receive)
                    || request
                        .cells
                        .iter()
                        .any(|&cell| self.cells[cell].buffer.is_released())
            }
            _ => false,
        }
    }

    /// Whether a cell may hold `bytes` once the requests before `after` have run, and perhaps
    /// those before `before`. A WRITE that failed may have stored any part of its bytes, but not
    /// after a later one (TMO-8).
    fn explains(&self, cell: usize, bytes: &[u8], after: usize, before: usize) -> bool {
        let cell = &self.cells[cell];
        let (mut certain, mut possible) = (cell.initial.unwrap(), Vec::new());
        for &number in cell.users.iter().filter(|&&number| number < before) {
            match &self.requests[number] {
                request if !request.writes() || !request.may_take_effect() => {}
                request if request.succeeded() && number < after => {
                    certain = pattern(number, bytes.len());
                    possible.clear();
                }
                _ => possible.push(pattern(number, bytes.len())),
            }
        }
        possible.push(certain);
        is_mix_of(bytes, &possible)
    }

    fn has_landed(&self, cell: usize, number: usize) -> bool {
        let (bytes, users) = (self.cells[cell].buffer.bytes(), &self.cells[cell].users);
        let covers = |&&other: &&usize| {
            let request = &self.requests[other];
            request.writes() && request.may_take_effect() && other >= number
        };
        let possible: Vec<_> = users
            .iter()
            .filter(covers)
            .map(|&other| pattern(other, bytes.len()))
            .collect();
        is_mix_of(bytes, &possible)
    }

    /// Checks a counter's value: the one that the atomic `seen_by` fetched, or else its last.
    fn check_counter(&self, cell: usize, value: u64, seen_by: Option<usize>) {
        let (users, mut rest) = (&self.cells[cell].users, value);
        for (nth, &number) in users.iter().enumerate() {
            let (request, runs) = (&self.requests[number], value / addend(nth) % 4);
            rest -= runs * addend(nth);
            let allowed = match seen_by {
                _ if !request.may_take_effect()
                    || self.cells[cell].passed_over.contains(&number) =>
                {
                    0..=0
                }
                Some(seer) if self.requests[seer].route() != request.route() => {
                    u64::from(request.succeeded() && request.ended_before <= seer)..=1
                }
                Some(seer) if number >= seer => 0..=0,
                _ => u64::from(request.succeeded())..=1,
            };
            assert!(
                allowed.contains(&runs),
                "atomic {number} ran {runs} times, as seen by {seen_by:?}"
            );
        }
        assert_eq!(rest, 0, "a counter holds what nobody added");
    }

    pub(crate) fn on_receive_record(&mut self, cr: &Cr) {
        let index = cr.user_ctx as usize;
        let receive = &mut self.receives[index];
        let queue = &mut self.queues[receive.queue];
        let place = queue.posted.iter().position(|&posted| posted == index);
        queue
            .posted
            .remove(place.unwrap_or_else(|| panic!("receive {index} has a record too many")));
        receive.buffer.release();
        let has_reason = match cr.status {
            CrStatus::SUCCESS => return self.on_arrival(index, cr),
            CrStatus::WR_FLUSH_ERR => {
                queue.deaf_until.max(queue.jfr_failed_until) >= receive.posted_at.max(1)
            }
            CrStatus::LOC_ACCESS_ERR => queue.lost_receive_memory,
            CrStatus::LOC_LEN_ERR => {
                let (len, queue) = (receive.buffer.bytes().len(), receive.queue);
                self.messages_to(queue).any(|request| request.len > len)
            }
            _ => false,
        };
        assert!(
            has_reason,
            "receive {index} has no reason for {}",
            cr.status
        );
    }

    fn on_arrival(&mut self, index: usize, cr: &Cr) {
        let (receive, len) = (&self.receives[index], cr.completion_len as usize);
        let (verb, stored) = match cr.opcode {
            Some(CrOpcode::WriteWithImm) => (Verb::WriteImm, 0),
            Some(CrOpcode::SendWithImm) => (Verb::SendImm, len),
            _ => (Verb::Send, len),
        };
        assert!(
            receive.buffer.is_blank_from(stored) || self.may_be_reused(receive.queue),
            "receive {index} holds more than its message"
        );
        let is_it = |&number: &usize| {
            let request = &self.requests[number];
            (request.verb, request.len) == (verb, len)
                && (verb == Verb::Send || cr.imm_data == number as u64)
                && receive.buffer.bytes()[..stored] == *pattern(number, stored)
        };
        let number = (0..self.requests.len()).find(is_it);
        let number = number.unwrap_or_else(|| panic!("receive {index} holds what nobody sent"));
        let request = &self.requests[number];
        let (sender, target) = (&self.queues[request.queue], &self.queues[request.target]);
        let receiver = self.queues[receive.queue].id;
        assert_eq!(cr.remote_id, sender.id, "the sender of request {number}");
        assert_eq!(
            (target.id.eid, target.id.id),
            (receiver.eid, receiver.id),
            "the receiver of request {number}"
        );
        if sender.mode == TransMode::Um {
            return;
        }
        assert!(request.arrival.is_none(), "request {number} arrived twice");
        assert!(
            !request.is_final,
            "request {number} arrived long after its record"
        );
        assert!(
            request
                .cells
                .iter()
                .all(|&cell| self.has_landed(cell, number)),
            "WRITE_IMM {number} came before its bytes"
        );
        self.note_overtaken(number);
        self.requests[number].arrival = Some(self.arrivals);
        self.arrivals += 1;
    }

    /// A receive goes back to its queue, half filled, if its message is given up.
    fn may_be_reused(&self, queue: usize) -> bool {
        self.messages_to(queue).any(|request| !request.succeeded())
    }

    /// The requests that take a receive at this queue's EID and id.
    fn messages_to(&self, queue: usize) -> impl Iterator<Item = &Request> {
        let id = self.queues[queue].id;
        self.requests.iter().filter(move |request| {
            let target = self.queues[request.target].id;
            (target.eid, target.id) == (id.eid, id.id) && request.takes_receive()
        })
    }

    /// STRONG waits for ordered WRITEs (ORD-1), and a fence for READs and atomics (ORD-2).
    fn note_overtaken(&mut self, arrived: usize) {
        let Request {
            queue,
            order,
            fence,
            ..
        } = self.requests[arrived];
        let pending = self.queues[queue].pending.clone();
        for number in pending.into_iter().filter(|&number| number < arrived) {
            let earlier = &self.requests[number];
            let is_unwritten = order == PlaceOrder::Strong
                && earlier.writes()
                && earlier.order != PlaceOrder::None
                && !self.has_landed(earlier.cells[0], number);
            let is_unfetched =
                fence && earlier.fetches() && earlier.local.bytes().last() == Some(&BLANK);
            self.requests[number].overtaken |= is_unwritten || is_unfetched;
        }
    }

    /// Its requests and receives will have no records, and their memory is free.
    pub(crate) fn on_deleted(&mut self, queue: usize) {
        let queue = &mut self.queues[queue];
        queue.deleted_at = Some(self.tick);
        queue.deaf_until = STILL;
        for number in queue.pending.drain(..) {
            self.requests[number].outcome = Outcome::Abandoned;
            self.failing.push_back((self.now, number));
            self.requests[number].local.release();
        }
        for &index in &queue.posted {
            self.receives[index].buffer.release();
        }
    }

    /// What can be judged only when all has ended.
    pub(crate) fn check_end(&mut self) {
        (0..self.cells.len()).for_each(|cell| self.check_rested(cell));
        for (index, cell) in self.cells.iter().enumerate() {
            cell.buffer.check_untouched();
            match cell.initial {
                Some(_) => assert!(
                    self.explains(index, cell.buffer.bytes(), usize::MAX, usize::MAX),
                    "the memory of requests {:?} holds wrong bytes",
                    cell.users
                ),
                None => self.check_counter(index, word(cell.buffer.bytes()), None),
            }
        }
        self.receives
            .iter()
            .for_each(|receive| receive.buffer.check_untouched());
        for (number, request) in self.requests.iter().enumerate() {
            request.local.check_untouched();
            assert!(
                request.outcome != Outcome::Pending,
                "request {number} never ended"
            );
            assert!(
                request.may_take_effect() || request.arrival.is_none(),
                "request {number} was refused, yet arrived"
            );
            assert!(
                !request.was_flushed() || self.had_cause_to_halt(request),
                "request {number} was flushed, though nothing stopped its queue"
            );
            if request.succeeded()
                && request.takes_receive()
                && self.queues[request.queue].mode != TransMode::Um
            {
                self.check_arrival(number, request);
            }
        }
    }

    fn had_cause_to_halt(&self, flushed: &Request) -> bool {
        let has_failed = |other: &Request| {
            other.queue == flushed.queue && !other.succeeded() && !other.was_flushed()
        };
        self.queues[flushed.queue].halted_until >= flushed.exposed_since.0
            || self.requests.iter().any(has_failed)
    }

    fn check_arrival(&self, number: usize, request: &Request) {
        let Some(arrival) = request.arrival else {
            let to = self.queues[request.target].id;
            let went_unpolled = self.queues.iter().any(|queue| {
                (queue.id.eid, queue.id.id) == (to.eid, to.id)
                    && queue.deleted_at >= Some(request.posted_at)
                    && !queue.posted.is_empty()
            });
            return assert!(
                went_unpolled,
                "request {number} succeeded, but never arrived"
            );
        };
        let is_later = |earlier: &Request| {
            earlier.route() == request.route() && earlier.arrival > Some(arrival)
        };
        assert!(
            !self.requests[..number].iter().any(is_later),
            "request {number} arrived out of order"
        );
    }
}

/// Whether each byte is what one of `sources` has in its place.
fn is_mix_of(bytes: &[u8], sources: &[&[u8]]) -> bool {
    const BLOCK: usize = 256;
    sources.contains(&bytes)
        || (0..)
            .step_by(BLOCK)
            .zip(bytes.chunks(BLOCK))
            .all(|(start, block)| {
                sources
                    .iter()
                    .any(|source| source[start..].starts_with(block))
                    || (start..)
                        .zip(block)
                        .all(|(at, &byte)| sources.iter().any(|source| source[at] == byte))
            })
}
