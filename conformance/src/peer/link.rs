//! The client's end of a connection to a host process.
//!
//! A request is a number, a call's name and its arguments. Its answer has the same number, and then
//! the result or what was wrong with the request. Many threads may have a call under way.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;

use socket2::Socket;

use crate::codec::{Decoded, Decoder, Encoder, Violation, read_frame, receive, write_frame};
use crate::setup::Setup;
use crate::system::lock;

pub(crate) struct Link {
    /// Locked for writing a frame.
    socket: Mutex<Socket>,
    calls: Arc<Mutex<Calls>>,
    setup: Setup,
}

#[derive(Default)]
struct Calls {
    last: u32,
    waiting: HashMap<u32, mpsc::Sender<Vec<u8>>>,
    /// Why the link is of no more use.
    broken: Option<String>,
}

impl Calls {
    fn break_off(&mut self, why: String) {
        self.broken.get_or_insert(why);
        self.waiting.clear();
    }
}

impl Link {
    /// Waits for the host's greeting, for as long as the socket's timeout allows.
    pub(crate) fn open(socket: Socket) -> io::Result<Self> {
        let setup = receive::<Result<Setup, String>>(&socket)?.map_err(io::Error::other)?;
        socket.set_read_timeout(None)?;
        let calls = Arc::<Mutex<Calls>>::default();
        let (answers, waiters) = (socket.try_clone()?, Arc::clone(&calls));
        thread::Builder::new().spawn(move || {
            let error = loop {
                if let Err(error) = deliver(&answers, &waiters) {
                    break error;
                }
            };
            lock(&waiters).break_off(match error.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                    "the peer's process ended".into()
                }
                _ => format!("the connection to the peer failed: {error}"),
            });
        })?;
        Ok(Self {
            socket: Mutex::new(socket),
            calls,
            setup,
        })
    }

    /// What the host runs on.
    pub(crate) fn setup(&self) -> &Setup {
        &self.setup
    }

    pub(crate) fn broken(&self) -> Option<String> {
        lock(&self.calls).broken.clone()
    }

    /// Makes a call. `None` means that the link is broken.
    pub(super) fn call<T>(
        &self,
        name: &str,
        arguments: impl FnOnce(&mut Encoder),
        result: impl FnOnce(&mut Decoder<'_>) -> Decoded<T>,
    ) -> Option<T> {
        let (sender, answer) = mpsc::channel();
        let mut request = Encoder::default();
        {
            let mut calls = lock(&self.calls);
            if calls.broken.is_some() {
                return None;
            }
            calls.last = calls.last.wrapping_add(1);
            let number = calls.last;
            calls.waiting.insert(number, sender);
            request.put(&number).put(name);
        }
        arguments(&mut request);
        // If this fails, so does the reader, which then wakes every caller.
        let _ = write_frame(&*lock(&self.socket), &request.finish());
        let answer = answer.recv().ok()?;
        let decoded = decode(&answer, result).map_err(|Violation(what)| {
            lock(&self.calls).break_off(format!("{name} went wrong at the peer: {what}"));
        });
        decoded.ok()
    }

    /// Has the host let go of a case's memory. False if it cannot serve another case.
    pub(crate) fn reset(&self) -> bool {
        self.call("reset", |_| {}, |_| Ok(())).is_some()
    }

    /// Has the host kill itself with SIGKILL, and waits until it is gone.
    pub(crate) fn kill(&self) {
        self.call("kill", |_| {}, |_| Ok(()));
    }

    /// Has the host stop, as by SIGSTOP, for a moment. Returns as it goes on.
    pub(crate) fn freeze(&self) {
        self.call("freeze", |_| {}, |_| Ok(()));
    }
}

fn decode<T>(answer: &[u8], result: impl FnOnce(&mut Decoder<'_>) -> Decoded<T>) -> Decoded<T> {
    let mut decoder = Decoder::new(answer);
    let (_number, verdict): (u32, Result<(), String>) = decoder.take()?;
    verdict.map_err(Violation)?;
    result(&mut Decoder::new(decoder.take_bytes()?))
}

fn deliver(socket: &Socket, calls: &Mutex<Calls>) -> io::Result<()> {
    let answer = read_frame(socket)?;
    let number = Decoder::new(&answer).take()?;
    if let Some(caller) = lock(calls).waiting.remove(&number) {
        let _ = caller.send(answer);
    }
    Ok(())
}

impl Drop for Link {
    fn drop(&mut self) {
        // This ends the reader and the host.
        let _ = lock(&self.socket).shutdown(Shutdown::Both);
    }
}
