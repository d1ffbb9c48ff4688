//! A stream's messages and credits, in calls that never wait. `docs/connections.md` has the format.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use super::config::Config;
use super::header::{CONTROL_RECEIVES, CONTROL_SENDS, Format, Header, KNOWS_SHORT};
use super::pool::{Block, BlockPool};
use crate::handshake::{Error, ErrorKind, Offer, Result, Service, Side, SideChannel, Sizes};
use crate::{
    Buffers, Cr, CrOpcode, CrStatus, Jetty, Jfc, Jfce, Jfr, Payload, Request, TpType, TransMode,
};

/// Messages up to this long move into the block before them, and so give their credit back at once.
const MERGE_LIMIT: usize = 2048;

/// A send that has not completed, with what it occupies.
enum Sent {
    Data { block: Block, borrowed: bool },
    Credits,
    Probe,
    End { leaving: bool },
}

/// Received bytes that have not been read.
struct Unread {
    block: usize,
    start: usize,
    end: usize,
}

pub(crate) struct Flow {
    // The jetty owns the JFR, and comes first so that both are gone before the blocks are reused.
    jetty: Jetty,
    pub(crate) jfc: Jfc,
    pub(crate) jfce: Jfce,
    pub(super) pool: Arc<BlockPool>,
    window: u32,
    format: Format,
    records: u64,

    /// The stream's own block to send from, which lets it go on when the pool is empty.
    spare: Option<Block>,
    sent: VecDeque<Sent>,
    data_in_flight: u32,
    credits_in_flight: u32,
    max_message: usize,
    peer_window: u32,
    credits: u32,
    next_sent: u32,
    write_closed: bool,

    receives: Vec<Block>,
    unread: VecDeque<Unread>,
    /// Receives that are posted again, of which the peer has not been told.
    credits_owed: u32,
    next_received: u32,
    peer_finished: bool,
    peer_leaving: bool,
    read_closed: bool,

    failure: Option<(io::ErrorKind, String)>,
}

impl Side for Flow {
    const SERVICE: Service = Service::Stream;
    const MIN_RECEIVES: u32 = CONTROL_RECEIVES + 1;
    type Joined = Self;
    type Server = ();

    fn offer(&self) -> Offer {
        Offer {
            sizes: Sizes {
                send_depth: self.window,
                recv_depth: self.window + CONTROL_RECEIVES,
                block_size: self.max_message as u32,
            },
            jetty: self.jetty.descriptor(),
            private_data: vec![KNOWS_SHORT],
        }
    }

    fn join(mut self, peer: Offer) -> Result<Self> {
        if peer
            .private_data
            .first()
            .is_none_or(|known| known & KNOWS_SHORT == 0)
        {
            if self.jetty.context().is_bonding() {
                let message = "the peer's release needs immediate values of 64 bits, which a bonding device does not carry";
                return Err(Error::new(ErrorKind::Incompatible, message));
            }
            self.format = Format::WIDE;
        }
        peer.take_up(&self.jetty)?;
        // Only a bound jetty puts receives on the port of a bonding device that faces the peer.
        for (index, block) in self.receives.iter().enumerate() {
            self.jetty
                .post_recv(block.slice(block.size()), index as u64)?;
        }
        self.max_message = self.max_message.min(peer.sizes.block_size as usize);
        self.peer_window = peer.sizes.recv_depth - CONTROL_RECEIVES;
        self.credits = self.peer_window;
        Ok(self)
    }
}

impl Flow {
    /// Queues with no peer yet.
    pub(super) fn new(pool: &Arc<BlockPool>, config: &Config, tp_type: TpType) -> Result<Self> {
        let mut receives = pool.take(config.kept_blocks() as usize)?;
        let spare = receives.pop();
        let (sends, posted) = (config.window + CONTROL_SENDS, receives.len() as u32);
        let jfce = Jfce::new(pool.context())?;
        let jfc = Jfc::with_jfce(&jfce, sends + posted + 1)?;
        let jfr = Jfr::builder(&jfc, TransMode::Rc).depth(posted);
        let jfr = jfr.tp_type(tp_type).build()?;
        let jetty = Jetty::builder(&jfc, &jfr).depth(sends);
        let jetty = jetty.err_timeout(config.err_timeout).build()?;
        let longest = pool.context().max_send_len(tp_type);
        Ok(Self {
            jetty,
            jfc,
            jfce,
            pool: pool.clone(),
            window: config.window,
            format: Format::SHORT,
            records: 0,
            spare,
            sent: VecDeque::with_capacity(sends as usize),
            data_in_flight: 0,
            credits_in_flight: 0,
            max_message: longest.min(config.block_size.into()) as usize,
            peer_window: 0,
            credits: 0,
            next_sent: 0,
            write_closed: false,
            unread: VecDeque::with_capacity(receives.len()),
            receives,
            credits_owed: 0,
            next_received: 0,
            peer_finished: false,
            peer_leaving: false,
            read_closed: false,
            failure: None,
        })
    }

    /// Ends both directions. Bytes that have arrived can still be read. The first cause stands.
    pub(crate) fn fail(&mut self, kind: io::ErrorKind, cause: impl ToString) {
        self.failure
            .get_or_insert_with(|| (kind, cause.to_string()));
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Fails it if the TCP connection has ended, or carries anything.
    pub(crate) fn check_side_channel(&mut self, channel: &SideChannel) {
        match channel.ending() {
            Ok(None) => {}
            Ok(Some(cause)) => self.fail(io::ErrorKind::ConnectionReset, cause),
            Err(stray) => self.fail(io::ErrorKind::InvalidData, stray),
        }
    }

    /// How many records it has handled. There may be more until a `progress` leaves this unchanged.
    pub(crate) fn records(&self) -> u64 {
        self.records
    }

    fn check(&self) -> io::Result<()> {
        match &self.failure {
            Some((kind, cause)) => Err(io::Error::new(*kind, cause.clone())),
            None => Ok(()),
        }
    }

    /// Handles records.
    pub(crate) fn progress(&mut self) {
        let mut crs = [Cr::default(); 16];
        loop {
            let count = self.jfc.poll(&mut crs).unwrap_or_else(|error| {
                self.fail(io::ErrorKind::Other, error);
                0
            });
            self.records += count as u64;
            crs[..count].iter().for_each(|cr| self.on_record(cr));
            if count < crs.len() {
                return self.return_credits();
            }
        }
    }

    /// Handles every record that is there.
    #[cfg(feature = "tokio")]
    pub(crate) fn drain(&mut self) {
        let mut seen = None;
        while seen.replace(self.records) != Some(self.records) {
            self.progress();
        }
    }

    #[cfg(feature = "tokio")]
    pub(crate) fn unread_len(&self) -> usize {
        self.unread
            .iter()
            .map(|unread| unread.end - unread.start)
            .sum()
    }

    fn on_record(&mut self, cr: &Cr) {
        if cr.status != CrStatus::SUCCESS {
            let cause = format!("the connection broke: a message ended with {}", cr.status);
            self.fail(io::ErrorKind::ConnectionReset, cause);
        } else if cr.is_recv() {
            if let Err(fault) = self.on_message(cr) {
                self.fail(io::ErrorKind::InvalidData, format!("the peer sent {fault}"));
            }
        } else {
            match self.sent.pop_front() {
                Some(Sent::Data { block, borrowed }) => {
                    self.data_in_flight -= 1;
                    if !borrowed {
                        self.spare = Some(block);
                    }
                }
                Some(Sent::Credits) => self.credits_in_flight -= 1,
                Some(Sent::Probe | Sent::End { .. }) | None => {}
            }
        }
    }

    fn on_message(&mut self, cr: &Cr) -> Result<(), &'static str> {
        let (block, len) = (cr.user_ctx as usize, cr.completion_len as usize);
        let fits = self
            .receives
            .get(block)
            .is_some_and(|block| len <= block.size());
        if !fits || cr.opcode != Some(CrOpcode::SendWithImm) {
            return Err("something other than a stream's message");
        }
        let header = self.format.decode(cr.imm_data);
        if header.number != self.format.wrap(self.next_received) {
            return Err("a message out of order");
        }
        if len > 0 && self.peer_finished {
            return Err("data after the end");
        }
        let credits = header
            .credits
            .saturating_mul(self.format.credit_unit(self.peer_window));
        if credits > self.peer_window - self.credits {
            return Err("more credits than it has receives");
        }
        self.next_received = self.next_received.wrapping_add(1);
        self.credits += credits;
        self.peer_finished |= header.end;
        self.peer_leaving |= header.end && header.leaving;
        if len == 0 {
            self.repost(block);
        } else if self.read_closed || self.merge(block, len) {
            self.consume(block);
        } else {
            self.unread.push_back(Unread {
                block,
                start: 0,
                end: len,
            });
        }
        Ok(())
    }

    /// Appends a short message to the unread one before it, if it fits. Without this, a window of
    /// tiny writes would stall two peers that both write before they read.
    fn merge(&mut self, block: usize, len: usize) -> bool {
        let Some(last) = self.unread.back_mut().filter(|_| len <= MERGE_LIMIT) else {
            return false;
        };
        if len > self.receives[last.block].size() - last.end {
            return false;
        }
        let bytes = &mut [0; MERGE_LIMIT][..len];
        self.receives[block].read(0, bytes);
        self.receives[last.block].write(last.end, bytes);
        last.end += len;
        true
    }

    fn repost(&mut self, index: usize) {
        let block = &self.receives[index];
        if let Err(error) = self
            .jetty
            .post_recv(block.slice(block.size()), index as u64)
        {
            self.fail(io::ErrorKind::Other, error);
        }
    }

    fn consume(&mut self, block: usize) {
        self.repost(block);
        self.credits_owed = self.credits_owed.saturating_add(1);
    }

    fn credits_are_due(&self) -> bool {
        !self.peer_finished && self.credits_owed >= self.window.div_ceil(2)
    }

    /// Only straight after a poll, which may show that the peer no longer wants them.
    fn return_credits(&mut self) {
        if self.credits_are_due() && self.credits_in_flight < 2 {
            self.credits_in_flight += 1;
            self.send(Sent::Credits, 0);
        }
    }

    /// Posts a message, which takes along the credits that are owed.
    fn send(&mut self, sent: Sent, len: usize) {
        if self.has_failed() || self.peer_leaving {
            return;
        }
        let unit = self.format.credit_unit(self.window);
        let owed = self.credits_owed.min(self.window);
        self.credits_owed = owed % unit;
        let imm = self.format.encode(Header {
            number: self.next_sent,
            end: matches!(sent, Sent::End { .. }),
            leaving: matches!(sent, Sent::End { leaving: true }),
            credits: owed / unit,
        });
        self.next_sent = self.next_sent.wrapping_add(1);
        let payload: Payload<'_> = match &sent {
            Sent::Data { block, .. } => block.slice(len).into(),
            Sent::Credits | Sent::Probe | Sent::End { .. } => Buffers::NONE.into(),
        };
        // RC runs messages in order, and only this flag keeps their records so (ORD-4).
        let request = Request::send_imm(payload, imm).comp_order(true);
        match self.jetty.post(request) {
            Ok(()) => self.sent.push_back(sent),
            Err(error) => self.fail(io::ErrorKind::Other, error),
        }
    }

    /// Sends an empty message, whose completion shows that the peer's device can be reached.
    pub(crate) fn start_probe(&mut self) {
        self.send(Sent::Probe, 0);
    }

    /// Whether the probe has arrived. If not, the JFCE gets an event when there is news.
    pub(crate) fn check_probe(&mut self, is_late: bool) -> Result<bool> {
        self.jfc.arm(false)?;
        self.progress();
        let cause = match self.is_delivered() {
            Ok(false) if is_late => "it did not answer in time".into(),
            Ok(is_delivered) => return Ok(is_delivered),
            Err(error) => error.to_string(),
        };
        let message = format!("the server's device cannot be reached: {cause}");
        Err(Error::new(ErrorKind::Incompatible, message))
    }

    /// Whether everything sent has arrived, or is no longer wanted.
    pub(crate) fn is_delivered(&self) -> io::Result<bool> {
        self.check()
            .map(|()| self.sent.is_empty() || self.peer_leaving)
    }

    /// Reads what is there. `None` means that the caller must wait.
    pub(crate) fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let mut filled = 0;
        while filled < buffer.len()
            && let Some(unread) = self.unread.front_mut()
        {
            let len = (unread.end - unread.start).min(buffer.len() - filled);
            self.receives[unread.block].read(unread.start, &mut buffer[filled..][..len]);
            filled += len;
            unread.start += len;
            if unread.start == unread.end {
                let block = unread.block;
                self.unread.pop_front();
                self.consume(block);
            }
        }
        if filled > 0 && self.credits_are_due() {
            self.progress();
        }
        if filled > 0 || buffer.is_empty() || self.peer_finished || self.read_closed {
            return Ok(Some(filled));
        }
        self.check().map(|()| None)
    }

    /// Sends as much as the credits and the pool allow. `None` means that the caller must wait.
    pub(crate) fn write(&mut self, data: &[u8]) -> io::Result<Option<usize>> {
        if self.write_closed {
            let cause = "the stream is shut down for writing";
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, cause));
        }
        if self.peer_leaving {
            let cause = "the peer has closed the stream";
            return Err(io::Error::new(io::ErrorKind::BrokenPipe, cause));
        }
        self.check()?;
        let mut written = 0;
        for chunk in data.chunks(self.max_message) {
            if self.credits == 0 || self.data_in_flight == self.window {
                break;
            }
            let borrowed = self.spare.is_none();
            let Some(block) = self.spare.take().or_else(|| self.pool.borrow()) else {
                break;
            };
            block.write(0, chunk);
            self.credits -= 1;
            self.data_in_flight += 1;
            self.send(Sent::Data { block, borrowed }, chunk.len());
            self.check()?;
            written += chunk.len();
        }
        Ok((written > 0 || data.is_empty()).then_some(written))
    }

    pub(crate) fn close_write(&mut self, leaving: bool) {
        if !std::mem::replace(&mut self.write_closed, true) {
            self.progress();
            self.send(Sent::End { leaving }, 0);
        }
    }

    /// Discards what has come and what will come.
    pub(super) fn close_read(&mut self) {
        if std::mem::replace(&mut self.read_closed, true) {
            return;
        }
        while let Some(unread) = self.unread.pop_front() {
            self.consume(unread.block);
        }
        self.progress();
    }
}
