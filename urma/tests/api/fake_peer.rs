//! A peer that writes handshake messages by hand, from `docs/connections.md`.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};

use urma::QueueDescriptor;

use crate::support::{ANY_PORT, LONG};

pub(crate) const HELLO: u8 = 1;
pub(crate) const REPLY: u8 = 2;
pub(crate) const ACK: u8 = 3;

pub(crate) const JETTY: u8 = 1;
pub(crate) const STREAM: u8 = 2;

pub(crate) const URMA: u8 = 1;
pub(crate) const TCP: u8 = 2;
pub(crate) const REFUSE: u8 = 4;

pub(crate) fn message(step: u8, service: u8, verdict: u8, body: &[u8]) -> Vec<u8> {
    let len = (12 + body.len() as u16).to_be_bytes();
    [b"URMA", &len[..], &[0, 1, step, service, verdict, 0], body].concat()
}

/// An offer of 16 sends, 19 receives and blocks of 4 KiB.
pub(crate) fn offer(step: u8, service: u8, jetty: &QueueDescriptor) -> Vec<u8> {
    let sizes = [16_u32, 19, 4096].map(u32::to_be_bytes).concat();
    message(
        step,
        service,
        URMA,
        &[&sizes[..], &jetty.to_bytes()].concat(),
    )
}

pub(crate) struct FakePeer(pub(crate) TcpStream);

impl FakePeer {
    pub(crate) fn connect(addr: SocketAddr) -> Self {
        Self::on(TcpStream::connect(addr).unwrap())
    }

    /// Lets `client` connect to a fake server, which runs `script` once it has read the hello.
    pub(crate) fn serve<R: Send>(
        client: impl FnOnce(SocketAddr) -> R + Send,
        script: impl FnOnce(&mut Self, &[u8]),
    ) -> (R, Self) {
        let listener = TcpListener::bind(ANY_PORT).unwrap();
        let addr = listener.local_addr().unwrap();
        std::thread::scope(|scope| {
            let client = scope.spawn(move || client(addr));
            let mut server = Self::on(listener.accept().unwrap().0);
            let hello = server.receive();
            script(&mut server, &hello);
            (client.join().unwrap(), server)
        })
    }

    fn on(socket: TcpStream) -> Self {
        socket.set_read_timeout(Some(LONG)).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(socket)
    }

    /// Sends bytes, unless the other side has given up already.
    pub(crate) fn send(&mut self, bytes: &[u8]) {
        drop(self.0.write_all(bytes));
    }

    pub(crate) fn close(&mut self) {
        drop(self.0.shutdown(Shutdown::Write));
    }

    pub(crate) fn receive(&mut self) -> Vec<u8> {
        let mut message = vec![0; 12];
        self.0.read_exact(&mut message).unwrap();
        message.resize(u16::from_be_bytes([message[4], message[5]]).into(), 0);
        self.0.read_exact(&mut message[12..]).unwrap();
        message
    }

    /// The step and the verdict of the next message.
    pub(crate) fn receive_verdict(&mut self) -> (u8, u8) {
        let message = self.receive();
        (message[8], message[10])
    }

    pub(crate) fn has_input(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let peeked = self.0.peek(&mut [0]);
        self.0.set_nonblocking(false).unwrap();
        !peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    /// Skips what has come, and says whether the other side has closed its socket.
    pub(crate) fn is_dropped(&mut self) -> bool {
        while self.has_input() {
            if !matches!(self.0.read(&mut [0; 512]), Ok(1..)) {
                return true;
            }
        }
        false
    }

    #[track_caller]
    pub(crate) fn expect_dropped(&mut self) {
        if let Err(error) = self.0.read_to_end(&mut Vec::new()) {
            assert_eq!(
                error.kind(),
                ErrorKind::ConnectionReset,
                "the socket was left open"
            );
        }
    }
}
