//! One side of a session: its memory, and the posting and polling that both sides do.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow, ensure};
use urma::{
    Access, Buffers, Context, Cr, CrStatus, Jetty, Jfc, Jfr, Payload, RemoteSegment, Request,
    Segment, SegmentDescriptor, TransMode, cm,
};

use super::Plan;

/// The offset of a word that the client sets when all went well.
const DONE: usize = 0;
/// The offset of a word that tells a mirror how much to WRITE back.
const MIRRORED: usize = 8;
/// The offset of the word for atomics.
pub(crate) const COUNTER: usize = 16;
/// The offset of a word from which the server sends its answer.
pub(super) const ANSWER: usize = 24;
/// The offset of the data.
pub(crate) const DATA: usize = 4096;

pub(super) const MAX_INLINE: usize = 64;
const BATCH: usize = 64;
/// How many requests one record vouches for, when nobody waits for them.
const SIGNAL_EVERY: u64 = 32;
/// A wait this long starts to check on the peer, and to let other threads run.
const SLOW: Duration = Duration::from_millis(1);

/// What a side makes before it connects.
pub(super) struct Resources {
    memory: Segment,
    _idle: Vec<Jetty>,
}

impl Resources {
    pub(super) fn new(context: &Context, plan: Plan) -> Result<Self> {
        let most = context.attr().cap.max_jetty;
        ensure!(
            (1..=most).contains(&plan.jetties),
            "--jetties must be from 1 to {most} on this device"
        );
        let len = DATA + plan.largest.next_multiple_of(DATA);
        let access = Access::READ | Access::WRITE | Access::ATOMIC;
        Ok(Self {
            memory: Segment::builder(context, len).access(access).build()?,
            _idle: idle_jetties(context, plan.jetties - 1).context("cannot open the jetties")?,
        })
    }

    pub(super) fn descriptor(&self) -> SegmentDescriptor {
        self.memory.descriptor()
    }
}

fn idle_jetties(context: &Context, count: u32) -> Result<Vec<Jetty>> {
    const PER_JFC: u32 = 1000;
    let mut jetties = Vec::new();
    for first in (0..count).step_by(PER_JFC as usize) {
        let jfc = Jfc::polled(context, 2 * (PER_JFC + 1))?;
        let jfr = Jfr::builder(&jfc, TransMode::Rm).depth(1).build()?;
        for _ in 0..PER_JFC.min(count - first) {
            jetties.push(Jetty::builder(&jfc, &jfr).depth(1).build()?);
        }
    }
    Ok(jetties)
}

/// A connection, and a segment on each side of it with the same layout.
pub(crate) struct Endpoint {
    pub(super) connection: cm::Connection,
    resources: Resources,
    pub remote: RemoteSegment,
    /// Requests are numbered from 1, in their `user_ctx`.
    posted: Cell<u64>,
    completed: Cell<u64>,
    send_crs: RefCell<[Cr; BATCH]>,
    recv_crs: RefCell<[Cr; BATCH]>,
}

impl Endpoint {
    pub(super) fn new(
        connection: cm::Connection,
        resources: Resources,
        remote: &SegmentDescriptor,
    ) -> Result<Self> {
        Ok(Self {
            remote: connection.jetty().context().import_segment(remote)?,
            connection,
            resources,
            posted: Cell::new(0),
            completed: Cell::new(0),
            send_crs: RefCell::new([Cr::default(); BATCH]),
            recv_crs: RefCell::new([Cr::default(); BATCH]),
        })
    }

    pub(crate) fn context(&self) -> &Context {
        self.connection.jetty().context()
    }

    /// The segment that the peer can reach, and that messages arrive in, at [`DATA`].
    pub(crate) fn memory(&self) -> &Segment {
        &self.resources.memory
    }

    pub(crate) fn send_depth(&self) -> u64 {
        self.connection.jetty().cfg().depth.into()
    }

    pub(crate) fn retransmissions(&self) -> Option<u64> {
        self.context().counters().get("retransmissions")
    }

    /// Gives `use_it` a range of a segment as a payload: inline if it is small.
    #[inline]
    pub(crate) fn with_payload<T>(
        &self,
        segment: &Segment,
        range: Range<usize>,
        use_it: impl FnOnce(Payload<'_>) -> T,
    ) -> T {
        let limit = self.connection.jetty().cfg().max_inline_data as usize;
        if range.len() > limit.min(MAX_INLINE) {
            return use_it(segment.slice(range).into());
        }
        let bytes = &mut [0; MAX_INLINE][..range.len()];
        segment.read(range.start, bytes);
        use_it(Payload::inline(bytes))
    }

    #[inline]
    pub(crate) fn post(&self, request: Request<'_>) -> Result<()> {
        let number = self.posted.get() + 1;
        self.connection.post(request.user_ctx(number))?;
        self.posted.set(number);
        Ok(())
    }

    /// Posts a request whose completion is of no interest, unless it fails.
    #[inline]
    pub(crate) fn post_and_forget(&self, request: Request<'_>) -> Result<()> {
        self.post(request.signalled(self.posted.get().is_multiple_of(SIGNAL_EVERY)))?;
        self.wait_for_outstanding(4 * SIGNAL_EVERY)
    }

    /// Posts a request, and waits until it has completed.
    #[inline]
    pub(crate) fn execute(&self, request: Request<'_>) -> Result<()> {
        self.post(request)?;
        self.wait_for_outstanding(0)
    }

    /// Polls until at most `most` requests are outstanding.
    #[inline]
    pub(crate) fn wait_for_outstanding(&self, most: u64) -> Result<()> {
        self.spin(|| {
            if self.outstanding() > most {
                self.poll_requests()?;
            }
            Ok((self.outstanding() <= most).then_some(()))
        })
    }

    fn outstanding(&self) -> u64 {
        self.posted.get() - self.completed.get()
    }

    pub(crate) fn poll_requests(&self) -> Result<()> {
        let crs = &mut *self.send_crs.borrow_mut();
        let count = self.connection.send_jfc().poll(crs)?;
        for cr in &crs[..count] {
            self.check(cr)?;
            self.completed.set(cr.user_ctx);
        }
        Ok(())
    }

    /// Posts `count` receives, all into the same memory.
    pub(super) fn post_receives(&self, count: usize) -> Result<()> {
        let receive = (Buffers::from(self.memory().slice(DATA..)), 0);
        // A bonding device puts those of a JFR all on its first port, whichever the peer is on.
        let jetty = self.connection.jetty();
        match count {
            1 => jetty.post_recv(receive.0, 0)?,
            _ => {
                for first in (0..count).step_by(BATCH) {
                    jetty.post_recv_list(&[receive; BATCH][..BATCH.min(count - first)])?;
                }
            }
        }
        Ok(())
    }

    /// Waits for messages, hands each to `take`, and gives their number.
    #[inline]
    pub(super) fn receive(&self, mut take: impl FnMut(&Cr) -> Result<()>) -> Result<usize> {
        let crs = &mut *self.recv_crs.borrow_mut();
        let jfc = self.connection.recv_jfc();
        let count = self.spin(|| Ok(Some(jfc.poll(crs)?).filter(|&count| count > 0)))?;
        for cr in &crs[..count] {
            self.check(cr)?;
            take(cr)?;
        }
        Ok(count)
    }

    /// Where a mirrored WRITE of `size` bytes goes. All sizes end on the segment's last byte.
    pub(crate) fn mirrored(&self, size: usize) -> Range<usize> {
        self.memory().len() - size..self.memory().len()
    }

    /// Tells a mirror the size of the WRITEs to come.
    pub(crate) fn set_mirrored_size(&self, size: usize) -> Result<()> {
        self.write_word(MIRRORED, size as u64)
    }

    pub(super) fn mirrored_size(&self) -> Result<usize> {
        let size = usize::try_from(self.word(MIRRORED))?;
        ensure!(
            size <= self.memory().len() - DATA,
            "the client's size exceeds its plan"
        );
        Ok(size)
    }

    #[inline]
    pub(crate) fn last_byte(&self) -> u8 {
        self.word(self.memory().len() - 8).to_ne_bytes()[7]
    }

    /// Spins on memory, without calling the library, until the last byte is no longer `old`.
    #[inline]
    pub(crate) fn wait_for_new_last_byte(&self, old: u8) -> Result<u8> {
        self.spin(|| Ok(Some(self.last_byte()).filter(|&byte| byte != old)))
    }

    pub(super) fn set_done(&self) -> Result<()> {
        self.write_word(DONE, 1)
    }

    pub(super) fn is_done(&self) -> bool {
        self.word(DONE) != 0
    }

    /// The local word at `offset`.
    #[inline]
    pub(crate) fn word(&self, offset: usize) -> u64 {
        self.memory().words()[offset / 8].load(Ordering::Acquire)
    }

    fn write_word(&self, offset: usize, value: u64) -> Result<()> {
        self.memory().write(offset, &value.to_ne_bytes());
        self.execute(Request::write(
            self.memory().slice(offset..offset + 8),
            self.remote.at(offset),
        ))
    }

    /// Repeats `attempt` until it gives something, a request fails, or the peer goes.
    #[inline]
    fn spin<T>(&self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        let (mut start, mut attempts) = (None, 64);
        loop {
            for _ in 0..attempts {
                if let Some(value) = attempt()? {
                    return Ok(value);
                }
                std::hint::spin_loop();
            }
            if start.get_or_insert_with(Instant::now).elapsed() > SLOW {
                attempts = 8;
                self.check_on_peer()?;
            }
        }
    }

    #[cold]
    fn check_on_peer(&self) -> Result<()> {
        if self.outstanding() > 0 {
            self.poll_requests()?;
        }
        ensure!(
            !self.connection.wait_disconnect(Duration::ZERO)?,
            self.peer_gone()
        );
        std::thread::yield_now();
        Ok(())
    }

    pub(super) fn peer_gone(&self) -> String {
        let peer = self.connection.peer_addr();
        format!("the peer at {peer} left before the end; its own output says why")
    }

    #[inline]
    fn check(&self, cr: &Cr) -> Result<()> {
        match cr.status {
            CrStatus::SUCCESS => Ok(()),
            _ => Err(self.failure(cr)),
        }
    }

    #[cold]
    fn failure(&self, cr: &Cr) -> anyhow::Error {
        let faults = std::env::var("SOFT_URMA_FAULTS").unwrap_or_default();
        let peer = self.connection.target().id().eid;
        let advice = if !faults.trim().is_empty() {
            format!("faults are injected ({faults}), so try without them")
        } else if self
            .connection
            .wait_disconnect(Duration::ZERO)
            .unwrap_or(false)
        {
            self.peer_gone()
        } else if cr.status == CrStatus::ACK_TIMEOUT_ERR {
            format!(
                "{peer} did not answer; check that it is running, that it and {} can reach each \
                 other (--addr), and that firewalls pass the 2,032 UDP ports from --port-base",
                self.context().eid()
            )
        } else {
            "run both sides with `--log warn` to see the cause".to_owned()
        };
        let kind = if cr.is_recv() { "receive" } else { "request" };
        anyhow!("a {kind} ended with {}: {advice}", cr.status)
    }
}
