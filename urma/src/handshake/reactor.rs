//! Waits for the next message of many handshakes at once, on its callers' threads.
//!
//! It knows nothing of what messages mean. Each job carries a tag, which comes back with its result.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use parking_lot::Mutex;
use soft_urma::Alarm;

use super::error::{Error, ErrorKind, Result};
use super::side_channel::SideChannel;
use crate::sys;

/// Clients of one listener that may be yet to finish their hello. One more drops the oldest.
const MAX_ARRIVALS: usize = 512;
/// Sockets that a listener accepts before other jobs get their turn.
const ACCEPT_BATCH: usize = 64;
/// The pause after a failed `accept`, which is usually for lack of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const TIMER: Token = Token(0);

/// Names a job. Never used twice.
pub(crate) type Key = usize;

/// A finished job.
pub(crate) struct Done<T> {
    /// The job's key; for a new client, its listener's.
    pub(crate) key: Key,
    pub(crate) tag: T,
    pub(crate) outcome: Outcome,
}

pub(crate) enum Outcome {
    /// A whole message.
    Message(SideChannel, Vec<u8>),
    /// A watched channel was closed.
    Ended,
    Failed(Error),
}

enum Job<T> {
    Listen(Listening<T>),
    Dial(Dialling, T),
    Receive(Receiving, T),
    Watch(Arc<SideChannel>, T),
}

struct Listening<T> {
    socket: TcpListener,
    timeout: Duration,
    arrivals: BTreeSet<Key>,
    tag: Box<dyn Fn() -> T + Send>,
}

struct Dialling {
    socket: TcpStream,
    addr: SocketAddr,
    untried: VecDeque<SocketAddr>,
    hello: Vec<u8>,
    deadline: Instant,
}

struct Receiving {
    channel: SideChannel,
    bytes: Vec<u8>,
    listener: Option<Key>,
}

pub(crate) struct Reactor<T> {
    fd: RawFd,
    state: Mutex<State<T>>,
}

struct State<T> {
    poll: Poll,
    timer: Alarm,
    jobs: HashMap<Key, (Job<T>, Option<Instant>)>,
    deadlines: BTreeSet<(Instant, Key)>,
    done: VecDeque<Done<T>>,
    last_key: Key,
}

impl<T> Reactor<T> {
    pub(crate) fn new() -> Result<Self> {
        let poll = Poll::new().map_err(Error::waiting)?;
        let timer = Alarm::new().map_err(Error::waiting)?;
        let source = &mut SourceFd(&timer.as_raw_fd());
        (poll.registry().register(source, TIMER, Interest::READABLE)).map_err(Error::waiting)?;
        Ok(Self {
            fd: poll.as_raw_fd(),
            state: Mutex::new(State {
                poll,
                timer,
                jobs: HashMap::new(),
                deadlines: BTreeSet::new(),
                done: VecDeque::new(),
                last_key: TIMER.0,
            }),
        })
    }

    /// Accepts clients until cancelled, and gives each `timeout` for its first message.
    pub(crate) fn listen(
        &self,
        socket: TcpListener,
        timeout: Duration,
        tag: impl Fn() -> T + Send + 'static,
    ) -> Result<Key> {
        self.start(socket.as_raw_fd(), None, {
            Job::Listen(Listening {
                socket,
                timeout,
                arrivals: BTreeSet::new(),
                tag: Box::new(tag),
            })
        })
    }

    /// Connects to the first of `addrs` that answers, sends `hello`, and receives one message.
    pub(crate) fn dial(
        &self,
        addrs: Vec<SocketAddr>,
        hello: Vec<u8>,
        deadline: Instant,
        tag: T,
    ) -> Key {
        let mut state = self.state.lock();
        let key = state.new_key();
        let no_address = Error::new(ErrorKind::Unreachable, "there is no address to connect to");
        state.dial_next(key, addrs.into(), hello, deadline, tag, no_address);
        state.set_timer();
        key
    }

    /// Receives one message.
    pub(crate) fn receive(&self, channel: SideChannel, deadline: Instant, tag: T) -> Result<Key> {
        let fd = channel.socket.as_raw_fd();
        self.start(
            fd,
            Some(deadline),
            Job::Receive(Receiving::new(channel, None), tag),
        )
    }

    /// Waits for an established channel to end.
    pub(crate) fn watch(&self, channel: Arc<SideChannel>, tag: T) -> Result<Key> {
        self.start(channel.socket.as_raw_fd(), None, Job::Watch(channel, tag))
    }

    fn start(&self, fd: RawFd, deadline: Option<Instant>, job: Job<T>) -> Result<Key> {
        let mut state = self.state.lock();
        let key = state.new_key();
        state
            .register(fd, key, Interest::READABLE)
            .map_err(Error::waiting)?;
        state.insert(key, job, deadline);
        state.set_timer();
        Ok(key)
    }

    /// Drops a job, with its unreported results and, for a listener, its new clients.
    pub(crate) fn cancel(&self, key: Key) {
        let mut state = self.state.lock();
        if let Some((Job::Listen(listening), _)) = state.take(key) {
            for arrival in listening.arrivals {
                state.take(arrival);
            }
        }
        state.done.retain(|done| done.key != key);
        state.set_timer();
    }

    /// Does the work that is due, and returns the next finished job.
    pub(crate) fn try_next(&self) -> Result<Option<Done<T>>> {
        self.state.lock().next().map_err(Error::waiting)
    }
}

impl<T> AsFd for Reactor<T> {
    #[allow(unsafe_code)]
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: It is that of the `Poll` under the lock, which is never replaced.
        unsafe { BorrowedFd::borrow_raw(self.fd) }
    }
}

impl Receiving {
    fn new(channel: SideChannel, listener: Option<Key>) -> Self {
        let bytes = Vec::new();
        Self {
            channel,
            bytes,
            listener,
        }
    }
}

impl<T> State<T> {
    fn new_key(&mut self) -> Key {
        self.last_key += 1;
        self.last_key
    }

    /// Registers a descriptor, anew if need be. If it is ready already, that counts as an edge.
    fn register(&self, fd: RawFd, key: Key, interest: Interest) -> io::Result<()> {
        let (registry, source) = (self.poll.registry(), &mut SourceFd(&fd));
        match registry.register(source, Token(key), interest) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                registry.reregister(source, Token(key), interest)
            }
            registered => registered,
        }
    }

    fn insert(&mut self, key: Key, job: Job<T>, deadline: Option<Instant>) {
        self.deadlines.extend(deadline.map(|at| (at, key)));
        self.jobs.insert(key, (job, deadline));
    }

    fn take(&mut self, key: Key) -> Option<(Job<T>, Option<Instant>)> {
        let (job, deadline) = self.jobs.remove(&key)?;
        deadline.map(|at| self.deadlines.remove(&(at, key)));
        Some((job, deadline))
    }

    fn report(&mut self, key: Key, tag: T, outcome: Outcome) {
        self.done.push_back(Done { key, tag, outcome });
    }

    /// Keeps the descriptor readable while a result waits, and makes it so at the next deadline.
    fn set_timer(&self) {
        self.timer.set(match self.done.is_empty() {
            true => (self.deadlines.first()).map_or(Duration::MAX, |&(at, _)| sys::time_left(at)),
            false => Duration::ZERO,
        });
    }

    fn next(&mut self) -> io::Result<Option<Done<T>>> {
        // New work is taken on only when all results have been collected, which bounds them.
        let mut events = Events::with_capacity(256);
        while self.done.is_empty() {
            self.timer.set(Duration::MAX);
            match self.poll.poll(&mut events, Some(Duration::ZERO)) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                polled => polled?,
            }
            for event in &events {
                self.advance(event.token().0, false);
            }
            let now = Instant::now();
            while let Some(&(_, key)) = self.deadlines.first().filter(|&&(at, _)| at <= now) {
                self.advance(key, true);
            }
            if events.is_empty() {
                break;
            }
        }
        let done = self.done.pop_front();
        self.set_timer();
        Ok(done)
    }

    /// Takes a job as far as it can go. An `expired` one gets this last chance, since its message
    /// may have waited for the caller, and not the caller for its message.
    fn advance(&mut self, key: Key, expired: bool) {
        let Some((job, deadline)) = self.take(key) else {
            return;
        };
        match job {
            Job::Listen(listening) => self.accept(key, listening),
            Job::Dial(dialling, tag) => match dialling.connected(expired) {
                Ok(false) => self.insert(key, Job::Dial(dialling, tag), deadline),
                Ok(true) => self.greet(key, dialling, tag),
                Err(error) => {
                    let error = unreachable(dialling.addr, &error);
                    let Dialling {
                        untried,
                        hello,
                        deadline,
                        ..
                    } = dialling;
                    self.dial_next(key, untried, hello, deadline, tag, error);
                }
            },
            Job::Receive(mut receiving, tag) => {
                let listener = receiving.listener;
                let outcome = match receiving.channel.receive(&mut receiving.bytes) {
                    Ok(false) if !expired => {
                        return self.insert(key, Job::Receive(receiving, tag), deadline);
                    }
                    Ok(false) => {
                        let peer = receiving.channel.peer;
                        let message = format!("{peer} did not finish the handshake in time");
                        Outcome::Failed(Error::new(ErrorKind::TimedOut, message))
                    }
                    Ok(true) => {
                        // The channel may go on to another reactor, or to none.
                        let source = &mut SourceFd(&receiving.channel.socket.as_raw_fd());
                        drop(self.poll.registry().deregister(source));
                        Outcome::Message(receiving.channel, receiving.bytes)
                    }
                    Err(error) => Outcome::Failed(error),
                };
                if let Some(listening) = listener.and_then(|key| self.listening(key)) {
                    listening.arrivals.remove(&key);
                }
                self.report(listener.unwrap_or(key), tag, outcome);
            }
            Job::Watch(channel, tag) => match channel.has_ended() {
                Ok(false) => self.insert(key, Job::Watch(channel, tag), None),
                Ok(true) => self.report(key, tag, Outcome::Ended),
                Err(error) => self.report(key, tag, Outcome::Failed(error)),
            },
        }
    }

    fn listening(&mut self, key: Key) -> Option<&mut Listening<T>> {
        match self.jobs.get_mut(&key) {
            Some((Job::Listen(listening), _)) => Some(listening),
            _ => None,
        }
    }

    fn accept(&mut self, key: Key, mut listening: Listening<T>) {
        let mut resume = Some(sys::deadline(Duration::from_micros(1)));
        for _ in 0..ACCEPT_BATCH {
            match self.accept_one(key, &mut listening) {
                Ok(()) => continue,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => resume = None,
                Err(error) => {
                    let error = Error::from_io(ErrorKind::Io, "accept a client", &error);
                    self.report(key, (listening.tag)(), Outcome::Failed(error));
                    resume = Some(sys::deadline(ACCEPT_PAUSE));
                }
            }
            break;
        }
        while listening.arrivals.len() > MAX_ARRIVALS
            && let Some(oldest) = listening.arrivals.pop_first()
        {
            self.advance(oldest, true);
        }
        self.insert(key, Job::Listen(listening), resume);
    }

    fn accept_one(&mut self, listener: Key, listening: &mut Listening<T>) -> io::Result<()> {
        let (socket, peer) = listening.socket.accept()?;
        socket.set_nonblocking(true)?;
        let channel = SideChannel::new(socket, peer)?;
        let key = self.new_key();
        self.register(channel.socket.as_raw_fd(), key, Interest::READABLE)?;
        let job = Job::Receive(Receiving::new(channel, Some(listener)), (listening.tag)());
        self.insert(key, job, Some(sys::deadline(listening.timeout)));
        listening.arrivals.insert(key);
        Ok(())
    }

    /// Tries the next address, with its share of the time, or reports the `last_error`.
    fn dial_next(
        &mut self,
        key: Key,
        mut untried: VecDeque<SocketAddr>,
        hello: Vec<u8>,
        deadline: Instant,
        tag: T,
        mut last_error: Error,
    ) {
        while let Some(addr) = untried.pop_front() {
            let started = mio::net::TcpStream::connect(addr).and_then(|socket| {
                self.register(socket.as_raw_fd(), key, Interest::WRITABLE)?;
                Ok(TcpStream::from(socket))
            });
            match started {
                Ok(socket) => {
                    let share = sys::time_left(deadline) / (untried.len() as u32 + 1);
                    let dialling = Dialling {
                        socket,
                        addr,
                        untried,
                        hello,
                        deadline,
                    };
                    return self.insert(key, Job::Dial(dialling, tag), Some(sys::deadline(share)));
                }
                Err(error) => last_error = unreachable(addr, &error),
            }
        }
        self.report(key, tag, Outcome::Failed(last_error));
    }

    fn greet(&mut self, key: Key, dialling: Dialling, tag: T) {
        let greeted = SideChannel::new(dialling.socket, dialling.addr)
            .map_err(Error::waiting)
            .and_then(|channel| {
                channel.send_bytes(&dialling.hello)?;
                (self.register(channel.socket.as_raw_fd(), key, Interest::READABLE))
                    .map_err(Error::waiting)?;
                Ok(Receiving::new(channel, None))
            });
        match greeted {
            Ok(receiving) => {
                self.insert(key, Job::Receive(receiving, tag), Some(dialling.deadline))
            }
            Err(error) => self.report(key, tag, Outcome::Failed(error)),
        }
    }
}

impl Dialling {
    fn connected(&self, expired: bool) -> io::Result<bool> {
        match self.socket.take_error()? {
            // It was connected; sending the hello will report that the peer has closed.
            Some(error) if is_reset(&error) => Ok(true),
            Some(error) => Err(error),
            None if self.socket.peer_addr().is_ok() => Ok(true),
            None if expired => Err(io::ErrorKind::TimedOut.into()),
            None => Ok(false),
        }
    }
}

fn is_reset(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset};
    matches!(error.kind(), BrokenPipe | ConnectionReset)
}

fn unreachable(addr: SocketAddr, error: &io::Error) -> Error {
    Error::from_io(ErrorKind::Unreachable, &format!("connect to {addr}"), error)
}
