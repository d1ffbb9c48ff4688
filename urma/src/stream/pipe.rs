//! Lets any number of threads wait on one [`Flow`], with no thread of its own.
//!
//! One waiter sleeps on the JFCE and the TCP connection, and wakes the others when it wakes. Only it
//! takes events, so a record that another thread polls first still wakes it.

use std::io;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::flow::Flow;
use crate::cm::link::{self, Link};
use crate::sys;

/// Empty polls before a waiter goes to sleep: about one round trip on one host.
const POLLS_BEFORE_SLEEP: u32 = 24;

pub(super) struct Pipe {
    state: Mutex<State>,
    woken: Condvar,
    link: Arc<Link>,
    linger: Duration,
}

struct State {
    flow: Flow,
    armed: bool,
    sleeping: bool,
    hung_up: bool,
}

impl Pipe {
    pub(super) fn new(flow: Flow, link: Arc<Link>, linger: Duration) -> Self {
        let state = State {
            flow,
            armed: false,
            sleeping: false,
            hung_up: false,
        };
        Self {
            state: Mutex::new(state),
            woken: Condvar::new(),
            link,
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
        let sleeping = state.sleeping;
        self.change(&mut state, |flow| {
            if how != Shutdown::Read {
                flow.close_write(false);
            }
            if how != Shutdown::Write {
                flow.close_read(sleeping);
            }
        });
        self.woken.notify_all();
    }

    /// Sends the end, and waits for all that was sent to arrive, since deleting the jetty would
    /// abandon it.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        self.check_link(&mut state.flow);
        self.change(&mut state, |flow| flow.close_write(true));
        drop(state);
        let delivered = |flow: &mut Flow| Ok(flow.is_delivered()?.then_some(()));
        if let Err(error) = self.wait_for(Some(self.linger), delivered) {
            tracing::debug!(%error, "a stream closed before its end arrived");
        }
        // Before the jetty goes, so that a peer that closes next finds out in time.
        drop(self.link.socket.shutdown(Shutdown::Both));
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
            drop(self.link.socket.shutdown(Shutdown::Both));
        }
        result
    }

    /// Repeats `attempt` until it has a result.
    fn wait_for<R>(
        &self,
        timeout: Option<Duration>,
        mut attempt: impl FnMut(&mut Flow) -> io::Result<Option<R>>,
    ) -> io::Result<R> {
        let deadline = link::deadline(timeout.unwrap_or(Duration::MAX));
        let mut state = self.state.lock();
        let mut polls = 0;
        loop {
            let expired = Instant::now() >= deadline;
            if expired {
                // A caller whose timeouts are too short to sleep would never look otherwise.
                self.check_link(&mut state.flow);
            }
            let step = |flow: &mut Flow| {
                flow.progress();
                attempt(flow)
            };
            if let Some(result) = self.change(&mut state, step)? {
                return Ok(result);
            } else if expired {
                return Err(io::ErrorKind::TimedOut.into());
            } else if state.sleeping {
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
        let jfce = state.flow.jfce.clone();
        let fds = [jfce.as_fd(), self.link.socket.as_fd()];
        state.sleeping = true;
        let ready =
            MutexGuard::unlocked(state, || sys::wait_readable(fds, link::time_left(deadline)));
        state.sleeping = false;
        self.woken.notify_all();

        let [event, tcp] = ready?;
        if event {
            state.armed = false;
            (state.flow.jfce.wait(Duration::ZERO)).map_err(io::Error::other)?;
        }
        if tcp {
            self.check_link(&mut state.flow);
        }
        Ok(())
    }

    /// Fails the flow if the TCP connection has ended, or carries anything.
    fn check_link(&self, flow: &mut Flow) {
        match self.link.ending() {
            Ok(None) => {}
            Ok(Some(cause)) => flow.fail(io::ErrorKind::ConnectionReset, cause),
            Err(stray) => flow.fail(io::ErrorKind::InvalidData, stray),
        }
    }
}
