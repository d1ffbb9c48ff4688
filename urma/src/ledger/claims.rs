//! Requests that own a buffer, or that a future waits for.
//!
//! A buffer stays here from the post until the record, whatever becomes of the future. So nothing
//! that its owner does can get it reused under the device.

// Without futures, only claims for pollers are made.
#![cfg_attr(not(feature = "tokio"), allow(dead_code))]

use std::task::{Poll, Waker};

use slotmap::SlotMap;

use crate::{Buffer, Completion, Cr, CrOpcode, CrStatus, Error, Result};

slotmap::new_key_type! {
    pub(crate) struct ClaimKey;
}

/// Who gets a request's record and buffer.
#[derive(Clone, Copy)]
pub(crate) enum Claimant {
    /// Whoever polls the JFC.
    Poller,
    Future,
}

enum State {
    ForPoller,
    Awaited(Option<Waker>),
    Done(Cr),
    Abandoned,
}

struct Claim {
    state: State,
    buffer: Option<Buffer>,
}

/// What a poll gives besides its records. Dropping it wakes the futures.
#[derive(Default)]
pub(crate) struct Harvest {
    /// If present, it gets each record that the poller may see, with its buffer.
    pub(crate) completions: Option<Vec<Completion>>,
    /// How many requests of futures have ended.
    pub(crate) awaited: usize,
    /// Whether a marker came, so that a send queue has stopped. udma does not say in which state (ST-14).
    pub(crate) stopped: bool,
    wakers: Vec<Waker>,
}

impl Harvest {
    pub(crate) fn collecting(completions: Vec<Completion>) -> Self {
        let mut harvest = Self::default();
        harvest.completions = Some(completions);
        harvest
    }

    #[inline]
    pub(crate) fn report(&mut self, cr: &Cr, buffer: Option<Buffer>) {
        if let Some(completions) = &mut self.completions {
            completions.push(Completion { cr: *cr, buffer });
        }
    }

    /// Call it with no lock held, since a waker may run any code.
    #[inline]
    pub(crate) fn wake(&mut self) {
        if !self.wakers.is_empty() {
            self.wakers.drain(..).for_each(Waker::wake);
        }
    }
}

impl Drop for Harvest {
    #[inline]
    fn drop(&mut self) {
        self.wake();
    }
}

#[derive(Default)]
pub(crate) struct Claims {
    claims: SlotMap<ClaimKey, Claim>,
    /// Why no more records will come.
    stopped: Option<Error>,
}

impl Claims {
    #[inline]
    pub(crate) fn open(&mut self, claimant: Claimant) -> ClaimKey {
        let state = match claimant {
            Claimant::Poller => State::ForPoller,
            Claimant::Future => State::Awaited(None),
        };
        self.claims.insert(Claim {
            state,
            buffer: None,
        })
    }

    /// Keeps the buffer of a request that was posted.
    #[inline]
    pub(crate) fn stow(&mut self, key: ClaimKey, buffer: Option<Buffer>) {
        self.claims[key].buffer = buffer;
    }

    /// Forgets a request that the device does not have.
    pub(crate) fn withdraw(&mut self, key: ClaimKey) {
        self.claims.remove(key);
    }

    /// Hands a record to its claimant, and says whether that is the poller.
    #[inline]
    pub(super) fn deliver(&mut self, key: ClaimKey, cr: &Cr, harvest: &mut Harvest) -> bool {
        let claim = &mut self.claims[key];
        match std::mem::replace(&mut claim.state, State::Done(*cr)) {
            State::ForPoller => {
                let buffer = self.claims.remove(key).and_then(|claim| claim.buffer);
                harvest.report(cr, buffer.map(|buffer| trim(buffer, cr)));
                return true;
            }
            State::Awaited(waker) => harvest.wakers.extend(waker),
            State::Abandoned | State::Done(_) => self.withdraw(key),
        }
        harvest.awaited += 1;
        false
    }

    /// Ends a request whose record was lost, as it is when its queue is reset or its JFC overflows.
    #[cold]
    pub(super) fn pass_over(&mut self, key: ClaimKey, user_ctx: u64, harvest: &mut Harvest) {
        if matches!(self.claims[key].state, State::ForPoller) {
            return self.withdraw(key);
        }
        let mut cr = Cr::default();
        cr.status = CrStatus::WR_FLUSH_ERR;
        cr.user_ctx = user_ctx;
        self.deliver(key, &cr, harvest);
    }

    /// Takes a future's result, which ends its claim.
    #[inline]
    pub(crate) fn poll(&mut self, key: ClaimKey, waker: &Waker) -> Poll<Result<Completion>> {
        let claim = &mut self.claims[key];
        match (&mut claim.state, &self.stopped) {
            (&mut State::Done(cr), _) => {
                let buffer = self.claims.remove(key).and_then(|claim| claim.buffer);
                return Poll::Ready(Ok(Completion { cr, buffer }));
            }
            (state, Some(error)) => {
                *state = State::Abandoned;
                return Poll::Ready(Err(error.clone()));
            }
            (State::Awaited(Some(known)), None) => known.clone_from(waker),
            (state, None) => *state = State::Awaited(Some(waker.clone())),
        }
        Poll::Pending
    }

    /// Notes that a future has gone. Gives its buffer, if the device is done with that.
    pub(crate) fn abandon(&mut self, key: ClaimKey) -> Option<Buffer> {
        match std::mem::replace(&mut self.claims[key].state, State::Abandoned) {
            State::Done(_) => self.claims.remove(key)?.buffer,
            _ => None,
        }
    }

    /// Fails the futures that wait, and later ones, because nobody polls for them.
    pub(crate) fn stop(&mut self, error: Error, harvest: &mut Harvest) {
        self.stopped.get_or_insert(error);
        for claim in self.claims.values_mut() {
            if let State::Awaited(waker) = &mut claim.state {
                harvest.wakers.extend(waker.take());
            }
        }
    }

    /// Undoes `stop`.
    pub(crate) fn resume(&mut self) {
        self.stopped = None;
    }
}

/// Cuts a receive's buffer to the bytes that landed in it.
fn trim(buffer: Buffer, cr: &Cr) -> Buffer {
    let has_message = cr.status == CrStatus::SUCCESS && cr.opcode != Some(CrOpcode::WriteWithImm);
    let len = match (cr.is_recv(), has_message) {
        (false, _) => buffer.len(),
        (true, true) => buffer.capacity().min(cr.completion_len as usize),
        (true, false) => 0,
    };
    buffer.with_len(len)
}
