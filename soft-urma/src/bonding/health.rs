//! Finds out when a path that has failed works again, by a WRITE of one byte at intervals.
//!
//! Upstream has a thread for this. Here posts and polls do it, so that it runs on a simulated clock.
#![allow(unsafe_code)] // Lends the device a page that lives for ever.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use urma_provider_api::{
    Access, Cr, CrStatus, Error, JettyCfg, JettyHandle, JfcCfg, JfcHandle, JfrCfg, JfsCfg, Op, Ops,
    Result, Seg, SegCfg, SegInfo, SendWr, Sge, TransMode,
};

use super::listing::HEALTH_SEG_LEN;
use super::spread::{Lane, Spread};
use super::target::Target;
use crate::sync::global::AtomicU64;

const PROBE_DEPTH: u32 = 64;

/// What probes write from and to. Nobody reads it, so all contexts share it.
#[repr(align(4096))]
struct Page([AtomicU64; HEALTH_SEG_LEN as usize / 8]);
static PAGE: Page = Page([const { AtomicU64::new(0) }; _]);

/// One member's means of probing and being probed. They go with its context.
#[derive(Clone, Copy)]
struct Prober {
    jfc: JfcHandle,
    jetty: JettyHandle,
    page: SegInfo,
}

/// A member on which a target cannot be reached.
struct Outage {
    target: Weak<Target>,
    member: u8,
    next_probe: Instant,
    /// The `user_ctx` of the probe that is under way.
    probe: Option<u64>,
}

pub(super) struct Health {
    probers: Spread<Prober>,
    interval: Duration,
    outages: Vec<Outage>,
    probes_sent: u64,
}

impl Health {
    /// It checks the paths of these members, which may be none.
    pub(super) fn new(lanes: &[Arc<Lane>], interval: Duration) -> Result<Self> {
        Ok(Self {
            probers: Spread::create(lanes, |lane| Prober::new(&*lane.ops), |_, _| Ok(()))?,
            interval,
            outages: Vec::new(),
            probes_sent: 0,
        })
    }

    pub(super) fn seg_on(&self, member: u8) -> Option<Seg> {
        self.probers.find(member).map(|(_, prober)| prober.page.seg)
    }

    pub(super) fn is_down(&self, target: &Arc<Target>, member: u8) -> bool {
        let is_it = |outage: &Outage| {
            outage.member == member && outage.target.as_ptr() == Arc::as_ptr(target)
        };
        self.outages.iter().any(is_it)
    }

    /// Closes the path until a probe gets through. One that cannot be probed stays open.
    pub(super) fn mark_down(&mut self, target: &Arc<Target>, member: u8) {
        if let Some((lane, _)) = self.probers.find(member)
            && target.probed_byte(member).is_some()
            && !self.is_down(target, member)
        {
            self.outages.push(Outage {
                target: Arc::downgrade(target),
                member,
                next_probe: lane.ops.now() + self.interval,
                probe: None,
            });
        }
    }

    /// Takes the answers that have come, and sends the probes that are due. Returns whether one is
    /// under way.
    #[inline]
    pub(super) fn check(&mut self) -> bool {
        !self.outages.is_empty() && self.check_outages()
    }

    fn check_outages(&mut self) -> bool {
        self.outages
            .retain(|outage| outage.target.strong_count() > 0);
        for (lane, prober) in self.probers.clone().iter() {
            self.take_answers(lane, prober);
            let now = lane.ops.now();
            for outage in &mut self.outages {
                if outage.member == lane.index()
                    && outage.probe.is_none()
                    && outage.next_probe <= now
                    && let Some(target) = outage.target.upgrade()
                {
                    self.probes_sent += 1;
                    let sent = prober.send(lane, &target, self.probes_sent);
                    outage.probe = sent.ok().map(|()| self.probes_sent);
                    outage.next_probe = now + self.interval;
                }
            }
        }
        self.outages.iter().any(|outage| outage.probe.is_some())
    }

    fn take_answers(&mut self, lane: &Lane, prober: Prober) {
        let is_awaited = |outage: &Outage| outage.member == lane.index() && outage.probe.is_some();
        let mut record = [Cr::default()];
        while self.outages.iter().any(is_awaited)
            && lane.ops.poll_jfc(prober.jfc, &mut record) == Ok(1)
        {
            let [
                Cr {
                    status, user_ctx, ..
                },
            ] = record;
            let probed = self
                .outages
                .iter()
                .position(|outage| outage.probe == Some(user_ctx));
            match probed {
                Some(index) if status == CrStatus::SUCCESS => drop(self.outages.swap_remove(index)),
                Some(index) => self.outages[index].probe = None,
                None => {}
            }
        }
    }
}

impl Prober {
    fn new(ops: &dyn Ops) -> Result<Self> {
        let jfc = ops.create_jfc(&JfcCfg::new(2 * PROBE_DEPTH))?.handle;
        let jfr = ops.create_jfr(&JfrCfg::new(jfc, TransMode::Rm, 1))?.handle;
        let mut jfs = JfsCfg::new(jfc, TransMode::Rm, PROBE_DEPTH);
        jfs.err_timeout = 0;
        let jetty = ops.create_jetty(&JettyCfg::new(jfs, jfr))?.handle;
        let va = PAGE.0.as_ptr().expose_provenance() as u64;
        let cfg = SegCfg::new(va, HEALTH_SEG_LEN, Access::READ | Access::WRITE);
        // SAFETY: the page is made of atomics, and is never freed.
        let page = unsafe { ops.register_seg(&cfg) }?;
        Ok(Self { jfc, jetty, page })
    }

    fn send(self, lane: &Lane, target: &Target, user_ctx: u64) -> Result<()> {
        let src = [Sge::new(self.page.seg.va, 1, Some(self.page.handle))];
        let dst = target
            .probed_byte(lane.index())
            .ok_or(Error::invalid("the peer takes no probes"))?;
        let write = SendWr::new(
            Op::Write { src: &src, dst },
            Some(target.on(lane.index())?),
            user_ctx,
        );
        // SAFETY: as for its registration.
        Ok(unsafe { lane.ops.post_jetty_send_wr(self.jetty, &[write]) }?)
    }
}
