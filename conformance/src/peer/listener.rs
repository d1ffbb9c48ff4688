//! The listener: admits the connections of one run, and starts a host process for each.
//!
//! A run's first connection stays idle, and the run ends with it.

use std::io::{self, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use socket2::SockRef;
use urma_provider_api::{Error, Result, Status};

use super::handshake::{self, RunId, Verdict};
use super::remote::keep_alive;
use crate::helper::{self, Role};
use crate::system::lock;

/// The most connections that have yet to prove the secret. More wait in the kernel's queue.
const MAX_STRANGERS: usize = 16;
/// The time that a connection has for that.
const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// Makes guessing slow.
const REFUSAL_DELAY: Duration = Duration::from_millis(500);
const MAX_HOSTS: usize = 64;
const TICK: Duration = Duration::from_millis(5);

/// Lends a device, and some memory, to one run of [`Suite::peer`](crate::Suite::peer).
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    gate: Arc<Gate>,
}

/// What the threads that admit connections share.
struct Gate {
    secret: String,
    run: Mutex<Option<RunId>>,
    strangers: AtomicUsize,
    hosts: AtomicUsize,
}

enum Arrival {
    Connection(TcpStream),
    End,
}

impl Listener {
    pub(crate) fn bind(address: SocketAddr, secret: &str) -> Result<Self> {
        let bind = || {
            let socket = TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            Ok(Self {
                address: socket.local_addr()?,
                socket,
                gate: Arc::new(Gate {
                    secret: secret.to_owned(),
                    run: Mutex::default(),
                    strangers: AtomicUsize::new(0),
                    hosts: AtomicUsize::new(0),
                }),
            })
        };
        bind().map_err(|error: io::Error| {
            Error::new(Status::FAIL, format!("cannot listen on {address}: {error}"))
        })
    }

    /// Where it listens.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Serves one run, and returns when that ends. It tells of clients and crashes on stderr.
    ///
    /// It starts this program anew for each connection. `adjust` may add to that command, and is
    /// given the local address that the client has reached.
    pub fn serve(self, adjust: impl Fn(&mut Command, IpAddr)) {
        let (sender, arrivals) = mpsc::channel();
        let mut hosts = Vec::new();
        loop {
            self.accept(&sender);
            match arrivals.recv_timeout(TICK) {
                Ok(Arrival::End) => break,
                Ok(Arrival::Connection(stream)) => match start_host(stream, &adjust) {
                    Ok(host) => hosts.push(host),
                    Err(error) => {
                        self.gate.hosts.fetch_sub(1, Ordering::Relaxed);
                        note(format_args!("cannot start a process: {error}"));
                    }
                },
                Err(_) => {}
            }
            let before = hosts.len();
            hosts.retain_mut(is_running);
            (self.gate.hosts).fetch_sub(before - hosts.len(), Ordering::Relaxed);
        }
        let deadline = Instant::now() + helper::EXIT_TIME;
        for mut host in hosts {
            helper::reap(&mut host, deadline);
        }
    }

    fn accept(&self, arrivals: &mpsc::Sender<Arrival>) {
        while self.gate.strangers.load(Ordering::Relaxed) < MAX_STRANGERS
            && let Ok((stream, client)) = self.socket.accept()
        {
            let (gate, arrivals) = (Arc::clone(&self.gate), arrivals.clone());
            gate.strangers.fetch_add(1, Ordering::Relaxed);
            let receive = move || gate.receive(stream, client, &arrivals);
            if thread::Builder::new().spawn(receive).is_err() {
                self.gate.strangers.fetch_sub(1, Ordering::Relaxed);
            }
        }
    }
}

impl Gate {
    fn receive(&self, mut stream: TcpStream, client: SocketAddr, arrivals: &mpsc::Sender<Arrival>) {
        let mut is_first = false;
        let hurried = Hurried {
            stream: &stream,
            deadline: Instant::now() + HANDSHAKE_TIME,
        };
        let verdict = handshake::admit(hurried, &self.secret, |run| self.judge(run, &mut is_first));
        self.strangers.fetch_sub(1, Ordering::Relaxed);
        let why = match verdict {
            Ok(Verdict::Welcome) => {
                let _ = stream.set_read_timeout(None);
                let _ = keep_alive(&SockRef::from(&stream));
                let _ = arrivals.send(if is_first {
                    note(format_args!("serving {}", client.ip()));
                    let _ = stream.read(&mut [0]);
                    Arrival::End
                } else {
                    Arrival::Connection(stream)
                });
                return;
            }
            Ok(Verdict::WrongSecret) => "its secret is wrong",
            Ok(Verdict::AnotherRun) => "another run is being served",
            Ok(Verdict::Full) => "it has too many connections",
            Err(_) => "it did not answer as a client does",
        };
        note(format_args!("refused {client}: {why}"));
    }

    fn judge(&self, run: Option<RunId>, is_first: &mut bool) -> Verdict {
        let Some(run) = run else {
            thread::sleep(REFUSAL_DELAY);
            return Verdict::WrongSecret;
        };
        let mut served = lock(&self.run);
        *is_first = served.is_none();
        if *served.get_or_insert(run) != run {
            return Verdict::AnotherRun;
        }
        if self.hosts.load(Ordering::Relaxed) >= MAX_HOSTS {
            return Verdict::Full;
        }
        (self.hosts).fetch_add((!*is_first).into(), Ordering::Relaxed);
        Verdict::Welcome
    }
}

/// A stream with one deadline for all reads, so that a trickle of bytes buys no time.
struct Hurried<'a> {
    stream: &'a TcpStream,
    deadline: Instant,
}

impl Read for Hurried<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A timeout of zero is an error.
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.stream.set_read_timeout(Some(left))?;
        self.stream.read(buffer)
    }
}

impl Write for Hurried<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn start_host(stream: TcpStream, adjust: &impl Fn(&mut Command, IpAddr)) -> io::Result<Child> {
    let local = stream.local_addr()?.ip().to_canonical();
    let mut command = helper::command(Role::Host, stream.into())?;
    adjust(&mut command, local);
    command.spawn()
}

fn is_running(host: &mut Child) -> bool {
    use std::os::unix::process::ExitStatusExt;
    let Ok(Some(status)) = host.try_wait() else {
        return true;
    };
    // Some cases ask for SIGKILL.
    if !status.success() && status.signal() != Some(libc::SIGKILL) {
        note(format_args!("process {} ended with {status}", host.id()));
    }
    false
}

fn note(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(io::stderr(), "{line}");
}
