//! Where a client gets its host processes: from a listener, or by starting them itself.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::process::Child;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use socket2::{Socket, TcpKeepalive};
use urma_provider_api::{Error, Result, Status};

use super::handshake::{self, RunId};
use super::link::Link;
use crate::helper::{self, Role};
use crate::system::lock;

const CONNECT_TIME: Duration = Duration::from_secs(10);

/// A listener.
#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) secret: String,
}

impl Peer {
    /// The first connection of a run must stay open until its end, and carries nothing.
    pub(crate) fn connect(&self, run: RunId) -> Result<Socket> {
        let connect = || {
            let socket = Socket::from(TcpStream::connect_timeout(&self.address, CONNECT_TIME)?);
            keep_alive(&socket)?;
            socket.set_read_timeout(Some(CONNECT_TIME))?;
            handshake::join(&socket, &self.secret, run)?;
            Ok(socket)
        };
        connect().map_err(|error| self.unusable(&error))
    }

    fn unusable(&self, error: &io::Error) -> Error {
        let why = helper::explain(error);
        let reason = format!("cannot use the peer at {}: {why}", self.address);
        Error::new(Status::FAIL, reason)
    }
}

/// Has small frames leave at once, and a host that vanishes be noticed within half a minute.
pub(super) fn keep_alive(socket: &Socket) -> io::Result<()> {
    let period = Duration::from_secs(5);
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_user_timeout(Some(6 * period))?;
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(period).with_interval(period))
}

/// The host processes of one process of a run.
pub(crate) struct Remotes {
    peer: Option<(Peer, RunId)>,
    /// Links whose last case ended cleanly.
    idle: Mutex<Vec<Arc<Link>>>,
    children: Mutex<Vec<Child>>,
}

impl Remotes {
    pub(crate) fn new(peer: Option<(Peer, RunId)>) -> Self {
        Self {
            peer,
            idle: Mutex::default(),
            children: Mutex::default(),
        }
    }

    /// With this host for every second context.
    #[cfg(any(fuzzing, test))]
    pub(super) fn only(link: Link) -> Self {
        let nowhere = Peer {
            address: ([127, 0, 0, 1], 0).into(),
            secret: String::new(),
        };
        let remotes = Self::new(Some((nowhere, RunId::default())));
        lock(&remotes.idle).push(Arc::new(link));
        remotes
    }

    /// Whether they are a listener's, so that every case should use them.
    pub(crate) fn has_peer(&self) -> bool {
        self.peer.is_some()
    }

    /// A host that may have served other cases.
    pub(crate) fn lease(&self) -> Result<Arc<Link>> {
        let idle = lock(&self.idle).pop();
        idle.map_or_else(|| self.start(), Ok)
    }

    pub(crate) fn give_back(&self, link: Arc<Link>) {
        if link.reset() {
            lock(&self.idle).push(link);
        }
    }

    /// A new host.
    pub(crate) fn start(&self) -> Result<Arc<Link>> {
        let link = match &self.peer {
            Some((peer, run)) => {
                greeted(peer.connect(*run)?).map_err(|error| peer.unusable(&error))?
            }
            None => self.start_here().map_err(|error| {
                let why = helper::explain(&error);
                Error::new(
                    Status::FAIL,
                    format!("cannot start a second process: {why}"),
                )
            })?,
        };
        Ok(Arc::new(link))
    }

    fn start_here(&self) -> io::Result<Link> {
        let (child, socket) = helper::start(Role::Host)?;
        let mut children = lock(&self.children);
        children.retain_mut(|child| !matches!(child.try_wait(), Ok(Some(_))));
        children.push(child);
        drop(children);
        greeted(socket)
    }
}

fn greeted(socket: Socket) -> io::Result<Link> {
    socket.set_read_timeout(Some(helper::START_TIME))?;
    Link::open(socket)
}

impl Drop for Remotes {
    fn drop(&mut self) {
        let deadline = Instant::now() + helper::EXIT_TIME;
        for child in lock(&self.children).iter_mut() {
            helper::reap(child, deadline);
        }
    }
}
