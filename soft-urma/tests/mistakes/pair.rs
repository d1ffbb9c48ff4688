//! Two checked hosts on the simulated network, each with pages that a test may take away.

#![allow(unsafe_code)] // Maps memory, and lends it to the providers.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use soft_urma::check::{Kind, Level};
use soft_urma::sim::Network;
use soft_urma::{Config, SoftProvider};
use urma_provider_api::*;

pub(crate) const PAGE: usize = 4096;
pub(crate) const SIZE: usize = 64 * PAGE;
pub(crate) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;

pub(crate) struct Pages(pub(crate) usize);

impl Pages {
    pub(crate) fn new() -> Self {
        Self(Self::map(0, SIZE, 0))
    }

    fn map(at: usize, len: usize, flags: i32) -> usize {
        let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a fixed address lies in pages of this type's.
        let start = unsafe { libc::mmap(at as *mut _, len, READ_WRITE, flags, -1, 0) };
        assert_ne!(start, libc::MAP_FAILED);
        start as usize
    }

    pub(crate) fn remap(&self, offsets: Range<usize>) {
        Self::map(self.0 + offsets.start, offsets.len(), libc::MAP_FIXED);
    }

    /// Unmapping would let another test's thread have the addresses.
    pub(crate) fn protect(&self, offsets: Range<usize>, rights: i32) {
        // SAFETY: the pages are this value's, and no reference to them lives.
        let result =
            unsafe { libc::mprotect((self.0 + offsets.start) as *mut _, offsets.len(), rights) };
        assert_eq!(result, 0);
    }

    fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the pages are mapped, and the simulation has no other thread.
        unsafe { std::slice::from_raw_parts(self.0 as *const _, SIZE) }
    }

    pub(crate) fn fill(&self, offsets: Range<usize>, value: u8) {
        self.bytes()[offsets]
            .iter()
            .for_each(|byte| byte.store(value, Relaxed));
    }

    pub(crate) fn holds(&self, offsets: Range<usize>, value: u8) -> bool {
        self.bytes()[offsets]
            .iter()
            .all(|byte| byte.load(Relaxed) == value)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the provider that had them has gone.
        unsafe { libc::munmap(self.0 as *mut _, SIZE) };
    }
}

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) seed: u64,
    pub(crate) level: Level,
    pub(crate) allow: Vec<Kind>,
    pub(crate) mode: TransMode,
    pub(crate) flags: JfsFlags,
    pub(crate) tp_type: TpType,
}

impl Plan {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            seed,
            level: Level::On,
            allow: Vec::new(),
            mode: TransMode::Rm,
            flags: JfsFlags::empty(),
            tp_type: TpType::Rtp,
        }
    }

    pub(crate) fn start(&self) -> Pair {
        let _quiet = tracing::subscriber::set_default(tracing_subscriber::registry());
        let network = Network::new(self.seed);
        let [a, b] = [1, 2].map(|host| Host::new(&network, host, self));
        let mut pair = Pair {
            target: a.import(&b, self),
            remote: a
                .ops
                .import_seg(&b.seg.seg, None, &ImportSegCfg::default())
                .unwrap()
                .handle,
            back: TargetHandle::default(),
            network,
            a,
            b,
            _quiet,
        };
        pair.back = pair.b.import(&pair.a, self);
        pair
    }
}

pub(crate) struct Host {
    pub(crate) provider: SoftProvider,
    pub(crate) ops: std::sync::Arc<dyn Ops>,
    pub(crate) jfce: JfceHandle,
    pub(crate) jfc: JfcHandle,
    pub(crate) jetty: JettyInfo,
    pub(crate) seg: SegInfo,
    /// After the provider, so that they outlive it.
    pub(crate) memory: Pages,
}

impl Host {
    pub(crate) fn new(network: &Network, host: u8, plan: &Plan) -> Self {
        let mut config = Config::default();
        config.addrs = vec![[10, 0, 0, host].into()];
        config.check = plan.level;
        config.allow = [&plan.allow[..], &[Kind::AliveAtUninit]].concat();
        let provider = network.node_with(config);
        provider.init(&InitAttr::default()).unwrap();
        let device = &provider.devices().unwrap()[0];
        let ops = provider.create_context(device, 0).unwrap();

        let jfce = ops.create_jfce().unwrap().handle;
        let mut jfc = JfcCfg::new(256);
        jfc.jfce = Some(jfce);
        let jfc = ops.create_jfc(&jfc).unwrap().handle;
        let jfr = ops.create_jfr(&JfrCfg::new(jfc, plan.mode, 64)).unwrap();
        let mut jfs = JfsCfg::new(jfc, plan.mode, 64);
        jfs.flags = plan.flags;
        jfs.max_inline_data = 64;
        let priorities = provider.query_device(device).unwrap().cap.priority_info;
        let served = if plan.tp_type == TpType::Ctp {
            TpTypes::CTP
        } else {
            TpTypes::RTP
        };
        jfs.priority = priorities
            .iter()
            .position(|info| info.tp_types == served)
            .unwrap() as u8;
        let jetty = ops.create_jetty(&JettyCfg::new(jfs, jfr.handle)).unwrap();
        let memory = Pages::new();
        let cfg = SegCfg::new(
            memory.0 as u64,
            SIZE as u64,
            Access::READ | Access::WRITE | Access::ATOMIC,
        );
        // SAFETY: the pages outlive the provider, and are only touched atomically.
        let seg = unsafe { ops.register_seg(&cfg) }.unwrap();
        Self {
            provider,
            ops,
            jfce,
            jfc,
            jetty,
            seg,
            memory,
        }
    }

    pub(crate) fn import(&self, peer: &Self, plan: &Plan) -> TargetHandle {
        let mut remote = RJetty::new(peer.jetty.id, TargetType::Jetty, plan.mode);
        if plan.mode != TransMode::Um {
            remote.tp_type = plan.tp_type;
        }
        let target = self.ops.import_jetty(&remote, None).unwrap().handle;
        if plan.mode == TransMode::Rc {
            self.ops.bind_jetty(self.jetty.handle, target).unwrap();
        }
        target
    }

    pub(crate) fn sge(&self, offsets: &Range<usize>) -> Sge {
        assert!(offsets.end <= SIZE);
        Sge::new(
            (self.memory.0 + offsets.start) as u64,
            offsets.len() as u32,
            Some(self.seg.handle),
        )
    }

    pub(crate) fn post(&self, op: Op<'_>, target: TargetHandle, how: How) -> Result<(), ListError> {
        let mut wr = SendWr::new(op, Some(target), how.user_ctx);
        wr.flags = how.flags;
        wr.place_order = how.order;
        // SAFETY: tests take their SGEs from `sge`.
        unsafe { self.ops.post_jetty_send_wr(self.jetty.handle, &[wr]) }
    }

    pub(crate) fn receive(&self, offsets: Range<usize>, user_ctx: u64) {
        let dst = [self.sge(&offsets)];
        // SAFETY: as in `post`.
        unsafe {
            self.ops
                .post_jetty_recv_wr(self.jetty.handle, &[RecvWr::new(&dst, user_ctx)])
        }
        .unwrap();
    }

    pub(crate) fn next(&self) -> Cr {
        let mut crs = [Cr::default()];
        assert!(
            (0..100_000).any(|_| self.ops.poll_jfc(self.jfc, &mut crs).unwrap() == 1),
            "no record"
        );
        crs[0]
    }

    /// The next records, which must be successes.
    pub(crate) fn take(&self, count: usize) -> Vec<Cr> {
        let crs: Vec<_> = (0..count).map(|_| self.next()).collect();
        assert!(
            crs.iter().all(|cr| cr.status == CrStatus::SUCCESS),
            "{crs:?}"
        );
        crs
    }

    pub(crate) fn found(&self) -> Vec<Kind> {
        self.provider
            .findings()
            .iter()
            .map(|finding| finding.kind)
            .collect()
    }
}

/// A request's flags.
#[derive(Clone, Copy)]
pub(crate) struct How {
    pub(crate) flags: WrFlags,
    pub(crate) order: PlaceOrder,
    pub(crate) user_ctx: u64,
}

pub(crate) const PLAIN: How = How {
    flags: WrFlags::SIGNALLED,
    order: PlaceOrder::None,
    user_ctx: 0xabc,
};
pub(crate) const UNSIGNALLED: How = How {
    flags: WrFlags::empty(),
    ..PLAIN
};
pub(crate) const RELAX: How = How {
    order: PlaceOrder::Relax,
    ..PLAIN
};
pub(crate) const STRONG: How = How {
    order: PlaceOrder::Strong,
    ..PLAIN
};
pub(crate) const FENCED: How = PLAIN.with(WrFlags::FENCE);

impl How {
    pub(crate) const fn with(self, flags: WrFlags) -> Self {
        Self {
            flags: self.flags.union(flags),
            ..self
        }
    }

    pub(crate) const fn numbered(self, user_ctx: u64) -> Self {
        Self { user_ctx, ..self }
    }
}

/// Requests go from `a` to `b`.
pub(crate) struct Pair {
    pub(crate) network: Network,
    pub(crate) a: Host,
    pub(crate) b: Host,
    pub(crate) target: TargetHandle,
    pub(crate) remote: TargetSegHandle,
    /// `b`'s import of `a`.
    pub(crate) back: TargetHandle,
    /// With no subscriber, findings would go to stderr.
    _quiet: tracing::subscriber::DefaultGuard,
}

impl Pair {
    pub(crate) fn at(&self, offset: usize) -> RemoteSge {
        RemoteSge::new(self.b.seg.seg.va + offset as u64, 8, self.remote.into())
    }

    pub(crate) fn write(&self, from: Range<usize>, to: usize, how: How) {
        let op = Op::Write {
            src: &[self.a.sge(&from)],
            dst: self.at(to),
        };
        self.a.post(op, self.target, how).unwrap();
    }

    pub(crate) fn read(&self, into: Range<usize>, from: usize, how: How) {
        let op = Op::Read {
            src: self.at(from),
            dst: &[self.a.sge(&into)],
        };
        self.a.post(op, self.target, how).unwrap();
    }

    pub(crate) fn add(&self, into: usize, at: usize) {
        let local = self.a.sge(&(into..into + 8));
        let op = Op::Atomic {
            op: AtomicOp::Fadd,
            remote: self.at(at),
            local,
            operand: 1,
        };
        self.a.post(op, self.target, PLAIN).unwrap();
    }

    /// Its immediate value is its `user_ctx`.
    pub(crate) fn send(&self, from: Range<usize>, how: How) {
        let op = Op::SendImm {
            src: &[self.a.sge(&from)],
            imm: how.user_ctx,
        };
        self.a.post(op, self.target, how).unwrap();
    }

    /// Spins on memory, as a program that never polls does.
    pub(crate) fn wait_until(&self, is_done: impl Fn() -> bool) {
        let step = || self.network.advance(Duration::from_micros(10));
        assert!(
            (0..10_000).any(|_| is_done() || {
                step();
                false
            }),
            "it was held for too long"
        );
    }

    pub(crate) fn found(&self) -> Vec<Kind> {
        [self.a.found(), self.b.found()].concat()
    }
}

/// Each of five seeds finds just this.
#[track_caller]
pub(crate) fn finds(expected: &[Kind], program: impl Fn(&Pair)) {
    finds_with(Plan::new(0), expected, program);
}

#[track_caller]
pub(crate) fn finds_with(plan: Plan, expected: &[Kind], program: impl Fn(&Pair)) {
    for seed in 0..5 {
        let pair = Plan {
            seed,
            ..plan.clone()
        }
        .start();
        program(&pair);
        assert_eq!(
            pair.found(),
            expected,
            "seed {seed}: {:#?}",
            pair.a.provider.findings()
        );
    }
}
