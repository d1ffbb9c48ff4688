//! The thread that serves a context whose owner is not polling. It never wakes when idle.

use std::io;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Token};

use super::parking::Parking;
use super::spinning::Spinning;
use crate::check::sanitizers::Hidden;
use crate::clock::Clock;
use crate::net::fabric::{Scheduler, Served, Waited};
use crate::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use crate::sync::thread::{self, JoinHandle};
use crate::sync::{
    Alarm, Doorbell, Events, Mutex, Poll, Registry, RwLock, SegQueue, Waker, wait_readable,
};
use crate::sys::{self, UninheritedSocket};
use crate::time::Instant;

/// The token of the first socket, the alarm and the waker. Other sockets have their port.
const SERVE: Token = Token(1 << 16);
/// A parked thread looks after this long, and then ever more rarely. A caller that stops polling
/// without a wait leaves its peers unserved for up to two such periods.
const FIRST_LOOK: Duration = Duration::from_micros(100);
const RAREST_LOOK: Duration = Duration::from_millis(1);
/// After this many vain polls in a row, the one awaited may need this core.
const POLLS_BEFORE_YIELDING: u32 = 64;

enum Stage {
    /// With the first socket, once that is bound.
    New(Poll, Option<Arc<UninheritedSocket>>),
    Running(JoinHandle<()>),
    Stopped,
}

/// The ways to wake the thread.
struct Descriptors {
    registry: Registry,
    waker: Waker,
    alarm: Alarm,
}

pub(crate) struct Background {
    clock: Clock,
    /// Closed when the thread has ended, since a handle may outlive its context.
    descriptors: RwLock<Option<Descriptors>>,
    /// When the alarm rings, in nanoseconds. Changed only with the engine held.
    alarm_at: AtomicU64,
    parking: Parking,
    vain_polls: AtomicU32,
    /// A caller has polled or waited since the thread last woke.
    saw_caller: AtomicBool,
    ready_ports: SegQueue<u16>,
    stopping: AtomicBool,
    stage: Mutex<Stage>,
}

impl Background {
    pub(crate) fn new(clock: Clock) -> io::Result<Self> {
        let (poll, alarm) = (Poll::new()?, Alarm::new()?);
        let registry = poll.registry().try_clone()?;
        registry.register(&mut SourceFd(&alarm.as_raw_fd()), SERVE, Interest::READABLE)?;
        let descriptors = Descriptors {
            waker: Waker::new(&registry, SERVE)?,
            registry,
            alarm,
        };
        Ok(Self {
            clock,
            descriptors: RwLock::new(Some(descriptors)),
            alarm_at: AtomicU64::new(Instant::NEVER.nanos()),
            parking: Parking::default(),
            vain_polls: AtomicU32::new(0),
            saw_caller: AtomicBool::new(true),
            ready_ports: SegQueue::new(),
            stopping: AtomicBool::new(false),
            stage: Mutex::new(Stage::New(poll, None)),
        })
    }

    pub(crate) fn watch(&self, port: u16, socket: &Arc<UninheritedSocket>) -> io::Result<()> {
        match &mut *self.stage.lock() {
            Stage::New(_, first @ None) => self.register(first.insert(socket.clone()), SERVE),
            _ => self.register(socket, Token(port.into())),
        }
    }

    fn register(&self, socket: &UdpSocket, token: Token) -> io::Result<()> {
        let source = &mut SourceFd(&socket.as_raw_fd());
        self.while_open(|open| open.registry.register(source, token, Interest::READABLE))
            .unwrap_or(Ok(()))
    }

    pub(super) fn unwatch(&self, socket: &UdpSocket) {
        self.while_open(|open| open.registry.deregister(&mut SourceFd(&socket.as_raw_fd())));
    }

    fn while_open<T>(&self, call: impl FnOnce(&Descriptors) -> T) -> Option<T> {
        self.descriptors.read().as_ref().map(call)
    }

    fn run(&self, mut poll: Poll, first: &UdpSocket, context: &Weak<dyn Served>) {
        sys::sharpen_timers();
        let mut events = Events::with_capacity(64);
        // While parked: the present period, and its end.
        let mut look: Option<(Duration, Instant)> = None;
        let mut spinning = Spinning::default();
        while !self.stopping.load(SeqCst) {
            let polled = match look {
                None => poll.poll(&mut events, spinning.goes_on().then_some(Duration::ZERO)),
                // epoll's own timeouts are whole milliseconds.
                Some((_, at))
                    if wait_readable(Some(poll.as_raw_fd()), Some(at.since(self.clock.now()))) =>
                {
                    poll.poll(&mut events, Some(Duration::ZERO))
                }
                Some(_) => {
                    events.clear();
                    Ok(())
                }
            };
            if let Some(error) = polled
                .err()
                .filter(|error| error.kind() != io::ErrorKind::Interrupted)
            {
                return tracing::error!(target: "soft_urma", "the context is served only while it is polled: {error}");
            }
            let Some(context) = context.upgrade() else {
                return;
            };
            events
                .iter()
                .filter_map(|event| u16::try_from(event.token().0).ok())
                .for_each(|port| self.ready_ports.push(port));
            let was_parked = look.is_some();
            look = self.next_look(look, first, &*context);
            let is_due = !events.is_empty() || (was_parked && look.is_none());
            let had_packets = is_due && context.serve();
            // A caller that is about needs the core more.
            if look.is_some() || self.saw_caller.swap(false, Relaxed) {
                spinning.stop();
            } else if had_packets || spinning.goes_on() {
                spinning.spin(|| self.clock.now(), || context.try_serve());
            }
            context.log().write_aside();
        }
    }

    /// Leaves the first socket to pollers, or takes it back.
    fn next_look(
        &self,
        look: Option<(Duration, Instant)>,
        first: &UdpSocket,
        context: &dyn Served,
    ) -> Option<(Duration, Instant)> {
        let now = self.clock.now();
        let Some((period, at)) = look else {
            return self.parking.is_parked().then(|| {
                self.unwatch(first);
                self.parking.saw_polls();
                self.parking.saw_burst();
                (FIRST_LOOK, now + FIRST_LOOK)
            });
        };
        if now >= at {
            match (self.parking.saw_polls(), self.parking.saw_burst()) {
                (true, _) => {}
                // Many posts, or one long call, are no sign that polling has ended.
                (false, saw_burst) if saw_burst || context.is_busy() => _ = context.serve(),
                (false, _) => _ = self.parking.unpark(),
            }
        }
        if !self.parking.is_parked() && self.register(first, SERVE).is_ok() {
            return None;
        }
        let longer = RAREST_LOOK.min(2 * period);
        Some(if now >= at {
            (longer, now + longer)
        } else {
            (period, at)
        })
    }
}

impl Scheduler for Background {
    fn start(self: Arc<Self>, context: Weak<dyn Served>) -> io::Result<()> {
        let mut stage = self.stage.lock();
        let Stage::New(poll, Some(first)) = std::mem::replace(&mut *stage, Stage::Stopped) else {
            return Err(io::ErrorKind::NotConnected.into());
        };
        let (this, builder) = (
            self.clone(),
            thread::Builder::new().name("soft-urma".into()),
        );
        *stage = Stage::Running(sys::with_signals_blocked(|| {
            builder.spawn(move || {
                let _hidden = Hidden::enter();
                // Moved in here, they are dropped while the thread is still hidden.
                let (this, first, context) = (this, first, context);
                this.run(poll, &first, &context);
            })
        })?);
        Ok(())
    }

    fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.serve_soon();
        let stage = std::mem::replace(&mut *self.stage.lock(), Stage::Stopped);
        if let Stage::Running(thread) = stage {
            _ = thread.join();
        }
        *self.descriptors.write() = None;
    }

    fn ready_port(&self) -> Option<u16> {
        (!self.ready_ports.is_empty())
            .then(|| self.ready_ports.pop())
            .flatten()
    }

    fn serve_at(&self, at: Instant, now: Instant) {
        // Pollers run the timers. An alarm that comes too early only sets the next.
        if at == Instant::NEVER || self.parking.is_parked() {
            return;
        }
        let alarm_at = Instant::from_nanos(self.alarm_at.load(Relaxed));
        if at < alarm_at || alarm_at <= now {
            self.alarm_at.store(at.nanos(), Relaxed);
            self.while_open(|open| open.alarm.set(at.since(self.clock.now())));
        }
    }

    fn serve_soon(&self) {
        self.while_open(|open| open.waker.wake());
    }

    fn note_poll(&self, found: bool) {
        self.saw_caller.store(true, Relaxed);
        if self.parking.note_poll() {
            self.serve_soon();
        }
        let vain_polls = if found {
            0
        } else {
            self.vain_polls.load(Relaxed).saturating_add(1)
        };
        self.vain_polls.store(vain_polls, Relaxed);
        if vain_polls >= POLLS_BEFORE_YIELDING {
            thread::yield_now();
        }
    }

    fn note_post(&self) {
        if self.parking.note_post() {
            self.serve_soon();
        }
    }

    fn note_records_taken(&self) {
        self.vain_polls.store(0, Relaxed);
    }

    fn note_waiting(&self) {
        self.saw_caller.store(true, Relaxed);
        self.vain_polls.store(0, Relaxed);
        if self.parking.unpark() {
            self.serve_soon();
        }
    }

    fn wait(&self, doorbell: Option<&Doorbell>, deadline: Instant) -> Waited {
        let timeout = (deadline != Instant::NEVER).then(|| deadline.since(self.clock.now()));
        if wait_readable(doorbell.map(AsRawFd::as_raw_fd), timeout) {
            Waited::Rung
        } else {
            Waited::InVain
        }
    }
}
