//! A context with one jetty and one segment, and a passive one in another process.

use std::env;
use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context as _, Result};
use urma::{
    Access, Context, Jetty, Jfc, Jfr, QueueDescriptor, RemoteSegment, Request, Segment,
    SegmentDescriptor, Target, TransMode, Urma,
};

pub(crate) const MEMORY: usize = 1 << 20;
pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct Node {
    pub context: Context,
    pub jfc: Jfc,
    pub jetty: Jetty,
    pub memory: Segment,
}

impl Node {
    /// One that polls for its records.
    pub(crate) fn new() -> Result<Self> {
        Self::with(Jfc::polled)
    }

    /// One that sleeps until its records come.
    pub(crate) fn sleeping() -> Result<Self> {
        Self::with(Jfc::new)
    }

    fn with(new_jfc: fn(&Context, u32) -> urma::Result<Jfc>) -> Result<Self> {
        let context = Urma::init()?.open()?;
        let jfc = new_jfc(&context, 128)?;
        let jetty = Jetty::builder(&jfc, &Jfr::builder(&jfc, TransMode::Rm).build()?).build()?;
        let memory = Segment::builder(&context, MEMORY)
            .access(Access::READ | Access::WRITE)
            .build()?;
        Ok(Self {
            context,
            jfc,
            jetty,
            memory,
        })
    }

    pub(crate) fn describe_to(&self, pipe: &mut impl Write) -> Result<()> {
        pipe.write_all(&self.jetty.descriptor().to_bytes())?;
        pipe.write_all(&self.memory.descriptor().to_bytes())?;
        Ok(pipe.flush()?)
    }

    /// Imports what another has [described](Self::describe_to).
    pub(crate) fn import(&self, descriptors: &[u8]) -> Result<(Target, RemoteSegment)> {
        let (jetty, memory) = descriptors.split_at(QueueDescriptor::LEN);
        let target = self.context.import(&QueueDescriptor::from_bytes(jetty)?)?;
        Ok((
            target,
            self.context
                .import_segment(&SegmentDescriptor::from_bytes(memory)?)?,
        ))
    }

    pub(crate) fn write(
        &self,
        (target, memory): &(Target, RemoteSegment),
        len: usize,
    ) -> Result<()> {
        Ok(self
            .jetty
            .post(Request::write(self.memory.slice(..len), memory.at(0)).to(target))?)
    }

    pub(crate) fn complete(&self) -> Result<()> {
        Ok(self.jfc.complete(PATIENCE).map(drop)?)
    }
}

/// A passive target in another process, which ends when its standard input closes.
pub(crate) struct Peer {
    process: Child,
    descriptors: [u8; QueueDescriptor::LEN + SegmentDescriptor::LEN],
}

impl Peer {
    pub(crate) fn start() -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        let mut process = command
            .arg("target")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut descriptors = [0; _];
        (process.stdout.take().context("no pipe")?).read_exact(&mut descriptors)?;
        Ok(Self {
            process,
            descriptors,
        })
    }

    pub(crate) fn descriptors(&self) -> &[u8] {
        &self.descriptors
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.process.wait();
    }
}

/// The other end of a [`Peer`].
pub(crate) fn serve() -> Result<()> {
    let node = Node::new()?;
    node.describe_to(&mut io::stdout())?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
