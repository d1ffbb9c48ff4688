//! A kernel for loom: a clock, one socket, an edge-triggered epoll, a timerfd and eventfds.
//!
//! A thread that waits for what never comes is a deadlock, which fails the model.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::AcqRel;
use std::time::Duration;

use loom::sync::atomic::AtomicU32;
use loom::thread::{self, Thread};
use mio::unix::SourceFd;
use mio::{Interest, Token};
use parking_lot::Mutex;

const EPOLL: RawFd = RawFd::MAX;
const ALARM: RawFd = EPOLL - 1;
/// Each reading of the clock takes this long, so that spinning ends after a look or two.
const TICK_NANOS: u64 = 20_000;

#[derive(Default)]
pub(crate) struct State {
    pub(crate) socket: VecDeque<Vec<u8>>,
    pub(crate) socket_is_watched: bool,
    socket_edge: bool,
    /// Of the waker or the alarm.
    other_edge: bool,
    /// A thread sleeps in epoll with nothing to wake it but another thread.
    pub(crate) is_idle: bool,
    alarm_at: Option<u64>,
    /// By descriptor.
    doorbells: Vec<bool>,
}

impl State {
    pub(crate) fn deliver(&mut self, datagram: Vec<u8>) {
        self.socket.push_back(datagram);
        self.socket_edge = true;
    }

    pub(crate) fn has_event(&self) -> bool {
        self.other_edge || (self.socket_edge && self.socket_is_watched && !self.socket.is_empty())
    }

    fn is_readable(&self, fd: Option<RawFd>) -> bool {
        fd.is_some_and(|fd| match fd {
            EPOLL => self.has_event(),
            doorbell => self.doorbells[doorbell as usize],
        })
    }
}

type Sleeper = (Thread, Box<dyn Fn(&State) -> bool>);

#[derive(Default)]
struct Kernel {
    turn: AtomicU32,
    state: Mutex<State>,
    sleepers: Mutex<Vec<Sleeper>>,
    nanos: Cell<u64>,
}

loom::lazy_static! {
    static ref KERNEL: Kernel = Kernel::default();
}

/// One system call: atomic, and a point at which loom may switch threads.
pub(crate) fn call<T>(work: impl FnOnce(&mut State) -> T) -> T {
    KERNEL.turn.fetch_add(1, AcqRel);
    let mut state = KERNEL.state.lock();
    let result = work(&mut state);
    let mut sleepers = KERNEL.sleepers.lock();
    (sleepers.extract_if(.., |(_, holds)| holds(&state))).for_each(|(thread, _)| thread.unpark());
    result
}

pub(crate) fn sleep_until(holds: impl Fn(&State) -> bool + Copy + 'static) {
    while !call(|state| holds(state)) {
        (KERNEL.sleepers.lock()).push((thread::current(), Box::new(holds)));
        thread::park();
    }
}

pub(crate) fn monotonic_nanos() -> u64 {
    KERNEL.nanos.replace(KERNEL.nanos.get() + TICK_NANOS)
}

fn after(time: Duration) -> u64 {
    KERNEL.nanos.get() + time.as_nanos() as u64
}

/// Before time jumps to a timeout or the alarm, the other threads get a turn.
pub(crate) fn wait_readable(fd: Option<RawFd>, timeout: Option<Duration>) -> bool {
    let deadline = timeout.map(after);
    let alarm = move |state: &State| state.alarm_at.filter(|_| fd == Some(EPOLL));
    if deadline.is_none() {
        if fd == Some(EPOLL) {
            call(|state| state.is_idle = state.alarm_at.is_none());
        }
        sleep_until(move |state| state.is_readable(fd) || alarm(state).is_some());
    }
    if timeout != Some(Duration::ZERO) && !call(|state| state.is_readable(fd)) {
        thread::yield_now();
    }
    call(|state| {
        state.is_idle &= fd != Some(EPOLL);
        let end = deadline.into_iter().chain(alarm(state)).min();
        if let Some(end) = end.filter(|_| !state.is_readable(fd)) {
            KERNEL.nanos.set(KERNEL.nanos.get().max(end));
            state.other_edge |= state.alarm_at.take_if(|at| *at <= end).is_some();
        }
        state.is_readable(fd)
    })
}

pub(crate) struct Doorbell(usize);

impl Doorbell {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(call(|state| {
            state.doorbells.push(false);
            Self(state.doorbells.len() - 1)
        }))
    }

    pub(crate) fn ring(&self) {
        call(|state| state.doorbells[self.0] = true);
    }

    pub(crate) fn clear(&self) {
        call(|state| state.doorbells[self.0] = false);
    }

    pub(crate) fn is_rung(&self) -> bool {
        call(|state| state.doorbells[self.0])
    }

    pub(crate) fn is_non_blocking(&self) -> bool {
        false
    }
}

impl AsRawFd for Doorbell {
    fn as_raw_fd(&self) -> RawFd {
        self.0 as RawFd
    }
}

pub(crate) struct Alarm;

impl Alarm {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn set(&self, time: Duration) {
        call(|state| state.alarm_at = Some(after(time)));
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        ALARM
    }
}

pub(crate) struct Waker;

impl Waker {
    pub(crate) fn new(_: &Registry, _: Token) -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn wake(&self) -> io::Result<()> {
        call(|state| state.other_edge = true);
        Ok(())
    }
}

pub(crate) struct Registry;

impl Registry {
    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Ok(Self)
    }

    /// What already waits in the socket is an edge.
    pub(crate) fn register(&self, fd: &mut SourceFd<'_>, _: Token, _: Interest) -> io::Result<()> {
        if *fd.0 != ALARM {
            call(|state| (state.socket_is_watched, state.socket_edge) = (true, true));
        }
        Ok(())
    }

    pub(crate) fn deregister(&self, _: &mut SourceFd<'_>) -> io::Result<()> {
        call(|state| state.socket_is_watched = false);
        Ok(())
    }
}

/// Everything here has the one token that is no port.
pub(crate) struct Event;

impl Event {
    pub(crate) fn token(&self) -> Token {
        Token(usize::MAX)
    }
}

pub(crate) type Events = Vec<Event>;

pub(crate) struct Poll;

impl Poll {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub(crate) fn registry(&self) -> &Registry {
        &Registry
    }

    pub(crate) fn poll(&mut self, events: &mut Events, wait: Option<Duration>) -> io::Result<()> {
        events.clear();
        // No other thread runs between the end of the wait and this.
        if wait_readable(Some(EPOLL), wait) {
            let mut state = KERNEL.state.lock();
            (state.socket_edge, state.other_edge) = (false, false);
            events.push(Event);
        }
        Ok(())
    }
}

impl AsRawFd for Poll {
    fn as_raw_fd(&self) -> RawFd {
        EPOLL
    }
}
