//! The side that chooses the work, and checks it.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::{Deref, Range};

use anyhow::{Context as _, Result, anyhow, ensure};
use urma::{AtomicOp, Buffers, Context, Request, Segment, SegmentDescriptor, cm};

use super::child::Child;
use super::endpoint::Resources;
use super::{
    COUNTER, DATA, Endpoint, Peer, Plan, connection_config, hello, open, pattern, resolve,
    source_for,
};

pub(crate) struct Client {
    /// First, so that after a failure it goes before it can complain that we went.
    child: Option<Child>,
    endpoint: Endpoint,
    /// What is sent while [`Endpoint::memory`] takes the reply.
    pub source: Segment,
}

impl Deref for Client {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Client {
    /// Opens a device, asks `plan` what to do with it, and connects.
    pub(crate) fn connect(
        peer: &Peer,
        plan: impl FnOnce(&Context) -> Result<Plan>,
    ) -> Result<Self> {
        let server = peer.server.as_deref().map(resolve).transpose()?;
        let context = open(server.map_or(Ok(Ipv4Addr::LOCALHOST.into()), source_for)?)?;
        let plan = plan(&context)?;
        let resources = Resources::new(&context, plan)?;
        let (child, server) = match server {
            Some(addr) => (None, addr),
            None => Child::start().map(|(child, addr)| (Some(child), addr))?,
        };
        let hello = hello::encode(plan, &hello::fabric(&context)?, &resources.descriptor());
        let connection = cm::connect(&context, server, &connection_config(&context), &hello)
            .map_err(|error| explain(server, &error))?;
        let remote = SegmentDescriptor::from_bytes(connection.private_data())
            .with_context(|| format!("{server} is not `urma ping --listen`"))?;
        let endpoint = Endpoint::new(connection, resources, &remote)?;
        Ok(Self {
            child,
            endpoint,
            source: Segment::new(&context, plan.largest)?,
        })
    }

    /// Who talks to whom, and through what.
    pub(crate) fn describe(&self) -> String {
        let (context, connection) = (self.context(), &self.connection);
        let place = match &self.child {
            Some(child) => format!("process {}", child.id()),
            None => connection.peer_addr().to_string(),
        };
        format!(
            "provider {} ({})\n{}: jetty {} to jetty {} ({place})",
            context.urma().provider().name(),
            context.urma().reason(),
            context.device().name,
            connection.jetty().id(),
            connection.target().id(),
        )
    }

    /// Sends the start of `source` to an echo, and waits until it is back.
    #[inline]
    pub(crate) fn echo(&self, size: usize) -> Result<()> {
        self.post_receives(1)?;
        self.with_payload(&self.source, 0..size, |payload| {
            self.post_and_forget(Request::send(payload))
        })?;
        self.receive(|cr| {
            let len = cr.completion_len;
            ensure!(
                len as usize == size,
                "{size} bytes were sent, and {len} came back"
            );
            Ok(())
        })
        .map(drop)
    }

    /// Asks the one question that the server's [`Role`](super::Role) answers.
    pub(crate) fn ask(&self) -> Result<u64> {
        let mut answer = 0;
        self.post_receives(1)?;
        // Its record must not overtake those of the messages that it asks about.
        self.execute(Request::send_imm(Buffers::NONE, 0).comp_order(true))?;
        self.receive(|cr| {
            answer = match cr.completion_len {
                0 => cr.imm_data,
                _ => self.word(DATA),
            };
            Ok(())
        })?;
        Ok(answer)
    }

    /// Where data of this size goes, on both sides.
    pub(crate) fn data(&self, size: usize) -> Range<usize> {
        DATA..DATA + size
    }

    pub(crate) fn write_request(&self, size: usize) -> Request<'_> {
        Request::write(self.memory().slice(self.data(size)), self.remote.at(DATA))
    }

    pub(crate) fn read_request(&self, size: usize) -> Request<'_> {
        Request::read(self.memory().slice(self.data(size)), self.remote.at(DATA))
    }

    /// Adds to the server's counter. The old value arrives in the local one.
    pub(crate) fn add_request(&self, operand: u64) -> Request<'_> {
        let old = self.memory().slice(COUNTER..COUNTER + 8);
        Request::atomic(AtomicOp::Fadd, old, self.remote.at(COUNTER), operand)
    }

    /// READs the server's counter into the local one.
    pub(crate) fn fetch_counter(&self) -> Result<u64> {
        let local = self.memory().slice(COUNTER..COUNTER + 8);
        self.execute(Request::read(local, self.remote.at(COUNTER)))?;
        Ok(self.word(COUNTER))
    }

    /// Fails unless the last atomic or READ of the counter found `expected`.
    #[inline]
    pub(crate) fn check_counter(&self, expected: u64) -> Result<()> {
        let found = self.word(COUNTER);
        ensure!(
            found == expected,
            "wrong data: the word for atomics held {found}, not {expected}"
        );
        Ok(())
    }

    /// Puts a pattern in the server's memory, and its opposite in ours.
    pub(crate) fn offer_pattern(&self, size: usize, seed: u64) -> Result<()> {
        pattern::fill(self.memory(), self.data(size), seed);
        self.execute(self.write_request(size))?;
        pattern::spoil(self.memory(), self.data(size), seed);
        Ok(())
    }

    /// Fails unless the server's memory holds a pattern.
    pub(crate) fn check_remote_pattern(&self, size: usize, seed: u64) -> Result<()> {
        pattern::spoil(self.memory(), self.data(size), seed);
        self.execute(self.read_request(size))?;
        pattern::check(self.memory(), self.data(size), seed)
    }

    /// Tells the server that all went well, and lets it go.
    pub(crate) fn finish(self) -> Result<()> {
        self.set_done()?;
        self.connection.disconnect()?;
        self.child.map_or(Ok(()), Child::finish)
    }
}

fn explain(server: SocketAddr, error: &cm::Error) -> anyhow::Error {
    match error.kind() {
        cm::ErrorKind::Rejected => {
            let reason =
                String::from_utf8_lossy(error.private_data()).replace(char::is_control, " ");
            anyhow!("{server} refused: {reason}")
        }
        cm::ErrorKind::Unreachable => anyhow!(
            "{error}; start `urma ping --listen {server}` there first, and let its TCP port \
             through the firewall"
        ),
        _ => anyhow!("cannot connect to {server}: {error}"),
    }
}
