//! Lets any number of threads wait on one [`Flow`], with no thread of its own.
//!
//! One waiter sleeps on the JFCE, the TCP connection and a bell, and wakes the others when it wakes. Only it
//! takes events, so a record that another thread polls first still wakes it.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::flow::Flow;
use crate::handshake::SideChannel;
use crate::sys::{self, Bell};

/// Empty polls before a waiter goes to sleep: about one round trip on one host.
const POLLS_BEFORE_SLEEP: u32 = 24;

pub(crate) struct Pipe {
    state: Mutex<State>,
    woken: Condvar,
    channel: Arc<SideChannel>,
    linger: Duration,
}

struct State {
    flow: Flow,
    armed: bool,
    /// The bell of the waiter that sleeps, if one does.
    sleeper: Option<Arc<Bell>>,
    hung_up: bool,
}

impl Pipe {
    pub(crate) fn new(flow: Flow, channel: Arc<SideChannel>, linger: Duration) -> Self {
        let state = State {
            flow,
            armed: false,
            sleeper: None,
            hung_up: false,
        };
        Self {
            state: Mutex::new(state),
            woken: Condvar::new(),
            channel,
            linger,
        }
    }

    pub(super) fn read(&self, buffer: &mut [u8], timeout: Option<Duration>) -> io::Result<usize> {
        // Parsers read a few bytes at a time, and should not pay for a poll with each.
        let buffered = self.change(&mut self.state.lock(), |flow| flow.read(buffer));
        match buffered {
            Ok(Some(count)) => Ok(count),
            _ => self.wait_for(timeout, |flow| flow.read(buffer)),
        }
    }

    pub(super) fn write(&self, data: &[u8], timeout: Option<Duration>) -> io::Result<usize> {
        self.wait_for(timeout, |flow| flow.write(data))
    }

    pub(super) fn shutdown(&self, how: Shutdown) {
        let mut state = self.state.lock();
        self.change(&mut state, |flow| {
            if how != Shutdown::Read {
                flow.close_write(false);
            }
            if how != Shutdown::Write {
                flow.close_read();
            }
        });
        // The sleeper wakes the others.
        if let Some(bell) = &state.sleeper {
            bell.ring();
        }
    }

    /// Sends the end, and waits for all that was sent to arrive, since deleting the jetty would
    /// abandon it.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        state.flow.check_side_channel(&self.channel);
        self.change(&mut state, |flow| flow.close_write(true));
        drop(state);
        let delivered = |flow: &mut Flow| Ok(flow.is_delivered()?.then_some(()));
        if let Err(error) = self.wait_for(Some(self.linger), delivered) {
            tracing::debug!(%error, "a stream closed before its end arrived");
        }
        // Before the jetty goes, so that a peer that closes next finds out in time.
        self.channel.hang_up();
    }

    /// Gives back the blocks of completed sends, unless a caller is at work and will do so.
    pub(super) fn reclaim(&self) {
        if let Some(mut state) = self.state.try_lock() {
            self.change(&mut state, Flow::progress);
        }
    }

    /// Runs `action`. If the flow fails, hangs up, which tells the peer and wakes the sleeper.
    fn change<R>(&self, state: &mut State, action: impl FnOnce(&mut Flow) -> R) -> R {
        let result = action(&mut state.flow);
        if state.flow.has_failed() && !std::mem::replace(&mut state.hung_up, true) {
            self.channel.hang_up();
        }
        result
    }

    /// Repeats `attempt` until it has a result.
    fn wait_for<R>(
        &self,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut Flow) -> io::Result<Option<R>>,
    ) -> io::Result<R> {
        let deadline = sys::deadline(timeout.unwrap_or(Duration::MAX));
        let mut state = self.state.lock();
        let mut polls = 0;
        loop {
            let expired = Instant::now() >= deadline;
            if expired {
                // A caller whose timeouts are too short to sleep would never look otherwise.
                state.flow.check_side_channel(&self.channel);
            }
            let records = state.flow.records();
            let step = |flow: &mut Flow| {
                flow.progress();
                attempt(flow)
            };
            if let Some(result) = self.change(&mut state, step)? {
                return Ok(result);
            } else if expired {
                return Err(io::ErrorKind::TimedOut.into());
            } else if state.flow.records() != records {
                // A bonding device hands out the records of one port at a time.
                MutexGuard::bump(&mut state);
            } else if state.sleeper.is_some() {
                self.woken.wait_until(&mut state, deadline);
            } else if polls < POLLS_BEFORE_SLEEP {
                polls += 1;
                MutexGuard::bump(&mut state);
            } else if !state.armed {
                // Then poll once more, since an earlier record may raise no event (JFC-10).
                state.flow.jfc.arm(false).map_err(io::Error::other)?;
                state.armed = true;
            } else {
                self.sleep(&mut state, deadline)?;
            }
        }
    }

    fn sleep(&self, state: &mut MutexGuard<'_, State>, deadline: Instant) -> io::Result<()> {
        let spare = state.flow.pool.bells.lock().pop();
        let bell = spare.map_or_else(|| Bell::new().map(Arc::new), Ok)?;
        let jfce = state.flow.jfce.clone();
        let fds = [jfce.as_fd(), self.channel.socket.as_fd(), bell.as_fd()];
        state.sleeper = Some(bell.clone());
        let ready =
            MutexGuard::unlocked(state, || sys::wait_readable(fds, sys::time_left(deadline)));
        state.sleeper = None;
        self.woken.notify_all();

        // A ring that came too late to be seen costs the bell's next borrower one vain wake-up.
        let [event, tcp, rung] = ready?;
        if rung {
            bell.clear();
        }
        state.flow.pool.bells.lock().push(bell);
        if event {
            state.armed = false;
            (state.flow.jfce.wait(Duration::ZERO)).map_err(io::Error::other)?;
        }
        if tcp {
            state.flow.check_side_channel(&self.channel);
        }
        Ok(())
    }
}
