//! A program on the simulated network, whose warnings and counters a test can read.

#![allow(unsafe_code)] // Lends memory to the provider.

use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use soft_urma::sim::Network;
use soft_urma::{Config, Profile, SoftProvider};
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use urma_provider_api::*;

const MEMORY: usize = 128 << 10;

/// The `udma` profile registers only what starts on a page.
#[derive(Clone)]
#[repr(align(4096))]
struct Page(#[expect(dead_code)] [u8; 4096]);

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct Program {
    pub(crate) provider: SoftProvider,
    pub(crate) ops: Arc<dyn Ops>,
    /// After the provider, so that it outlives it.
    memory: Vec<Page>,
    log: Log,
    /// The simulation has no threads, so this thread's subscriber sees every line.
    _subscribed: DefaultGuard,
}

/// A jetty that targets itself, with one JFC and a segment.
pub(crate) struct Loop {
    pub(crate) jfc: JfcHandle,
    pub(crate) jfr: JfrHandle,
    pub(crate) jetty: JettyHandle,
    pub(crate) target: TargetInfo,
    pub(crate) seg: SegInfo,
}

impl Program {
    pub(crate) fn start(profile: Profile) -> Self {
        let log = Log::default();
        let writer = log.clone();
        let lines = tracing_subscriber::fmt::layer().with_writer(move || writer.clone());
        let subscriber = tracing_subscriber::registry()
            .with(LevelFilter::WARN)
            .with(lines);
        let _subscribed = tracing::subscriber::set_default(subscriber);

        let mut config = Config::default();
        config.profile = profile;
        let provider = Network::new(1).node_with(config);
        provider.init(&InitAttr::default()).unwrap();
        let ops = provider
            .create_context(&provider.devices().unwrap()[0], 0)
            .unwrap();
        let memory = vec![Page([0; 4096]); MEMORY / 4096];
        Self {
            provider,
            ops,
            memory,
            log,
            _subscribed,
        }
    }

    /// The lines of the log at `warn` and above.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let log = self.log.0.lock().unwrap();
        String::from_utf8_lossy(&log)
            .lines()
            .map(str::to_owned)
            .collect()
    }

    pub(crate) fn register(&mut self, adjust: impl FnOnce(&mut SegCfg)) -> Result<SegInfo> {
        let access = Access::READ | Access::WRITE | Access::ATOMIC;
        let mut cfg = SegCfg::new(self.memory.as_mut_ptr() as u64, MEMORY as u64, access);
        adjust(&mut cfg);
        // SAFETY: the memory outlives the provider, and is never read here.
        unsafe { self.ops.register_seg(&cfg) }
    }

    /// Both queues are RM and 4 deep, unless `adjust` says otherwise.
    pub(crate) fn make_loop(
        &mut self,
        jfc: JfcCfg,
        adjust: impl FnOnce(&mut JfsCfg, &mut JfrCfg),
    ) -> Result<Loop> {
        let jfc = self.ops.create_jfc(&jfc)?.handle;
        let mut jfs = JfsCfg::new(jfc, TransMode::Rm, 4);
        let mut jfr = JfrCfg::new(jfc, TransMode::Rm, 4);
        adjust(&mut jfs, &mut jfr);
        let jfr = self.ops.create_jfr(&jfr)?.handle;
        let jetty = self.ops.create_jetty(&JettyCfg::new(jfs, jfr))?;
        let remote = RJetty::new(jetty.id, TargetType::Jetty, jfs.trans_mode);
        let target = self.ops.import_jetty(&remote, None)?;
        let seg = self.register(|_| {})?;
        Ok(Loop {
            jfc,
            jfr,
            jetty: jetty.handle,
            target,
            seg,
        })
    }

    pub(crate) fn post(&self, on: &Loop, op: Op<'_>, flags: WrFlags) -> Result<()> {
        let mut wr = SendWr::new(op, Some(on.target.handle), 0xabc);
        wr.flags = flags;
        // SAFETY: tests take their SGEs from `Loop::sge`, which stays within `memory`.
        Ok(unsafe { self.ops.post_jetty_send_wr(on.jetty, &[wr]) }?)
    }

    pub(crate) fn post_receive(&self, on: &Loop) {
        let dst = &[on.sge(MEMORY as u32)];
        // SAFETY: as in `post`.
        unsafe {
            self.ops
                .post_jetty_recv_wr(on.jetty, &[RecvWr::new(dst, 0xdef)])
        }
        .unwrap();
    }

    pub(crate) fn enter(&self, on: &Loop, state: JettyState) -> Result<()> {
        let attr = JettyAttr::new(Some(state), None);
        self.ops.modify_jetty(on.jetty, &attr)
    }

    /// The next record, within a simulated second.
    pub(crate) fn next(&self, on: &Loop) -> Cr {
        let mut crs = [Cr::default()];
        assert!(
            (0..1000).any(|_| self.ops.poll_jfc(on.jfc, &mut crs).unwrap() == 1),
            "no record"
        );
        crs[0]
    }
}

impl Loop {
    pub(crate) fn sge(&self, len: u32) -> Sge {
        assert!(len as usize <= MEMORY);
        Sge::new(self.seg.seg.va, len, Some(self.seg.handle))
    }
}
