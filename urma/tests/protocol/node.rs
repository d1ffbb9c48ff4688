//! A simulated host with one jetty and one segment.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use urma::soft::sim::Network;
use urma::soft::{Config, SoftProvider};
use urma::{
    Access, Context, Cr, CrStatus, Jetty, JettyBuilder, Jfc, Jfr, RemoteSegment, Request, Segment,
    Target, TransMode, Urma,
};

pub(crate) const MIB: usize = 1 << 20;
pub(crate) const DEPTH: u32 = 1024;
/// 2 µs × 2^12 between RNR retries (RNR-4).
pub(crate) const RNR_DELAY: Duration = Duration::from_micros(8192);

pub(crate) struct Node {
    pub(crate) ip: IpAddr,
    pub(crate) provider: Arc<SoftProvider>,
    pub(crate) context: Context,
    pub(crate) jfc: Jfc,
    pub(crate) jetty: Jetty,
    pub(crate) memory: Segment,
}

impl Node {
    pub(crate) fn new(network: &Network, ip: &str) -> Self {
        Self::with(network, ip, |jetty| jetty)
    }

    pub(crate) fn with(
        network: &Network,
        ip: &str,
        configure: impl FnOnce(JettyBuilder<'_>) -> JettyBuilder<'_>,
    ) -> Self {
        Self::on(
            Arc::new(network.node(ip.parse::<IpAddr>().unwrap())),
            configure,
        )
    }

    pub(crate) fn on(
        provider: Arc<SoftProvider>,
        configure: impl FnOnce(JettyBuilder<'_>) -> JettyBuilder<'_>,
    ) -> Self {
        let context = Urma::with_provider(provider.clone())
            .unwrap()
            .open()
            .unwrap();
        let jfc = Jfc::new(&context, 4 * DEPTH).unwrap();
        let jfr = Jfr::builder(&jfc, TransMode::Rm)
            .depth(DEPTH)
            .min_rnr_timer(12)
            .build()
            .unwrap();
        let jetty = configure(Jetty::builder(&jfc, &jfr).depth(DEPTH))
            .build()
            .unwrap();
        let memory = Segment::builder(&context, MIB)
            .access(Access::READ | Access::WRITE | Access::ATOMIC)
            .build()
            .unwrap();
        Self {
            ip: context.eid().ip(),
            provider,
            context,
            jfc,
            jetty,
            memory,
        }
    }

    pub(crate) fn reach(&self, peer: &Self) -> (Target, RemoteSegment) {
        let target = self.context.import(&peer.jetty.descriptor()).unwrap();
        (
            target,
            self.context
                .import_segment(&peer.memory.descriptor())
                .unwrap(),
        )
    }

    pub(crate) fn set_faults(&self, faults: &str) {
        self.provider.set_faults(faults.parse().unwrap()).unwrap();
    }

    pub(crate) fn count(&self, counter: &str) -> u64 {
        self.context.counters().get(counter).unwrap()
    }

    #[track_caller]
    pub(crate) fn next_record(&self) -> Cr {
        let mut crs = [Cr::default()];
        assert_eq!(self.jfc.wait(&mut crs, Duration::from_secs(600)), Ok(1));
        crs[0]
    }

    #[track_caller]
    pub(crate) fn attempt(&self, request: Request<'_>) -> CrStatus {
        self.jetty.post(request).unwrap();
        self.next_record().status
    }

    /// Posts a request `count` times, and then awaits each success.
    #[track_caller]
    pub(crate) fn perform(&self, request: Request<'_>, count: u32) {
        (0..count).for_each(|_| self.jetty.post(request).unwrap());
        (0..count).for_each(|_| assert_eq!(self.next_record().status, CrStatus::SUCCESS));
    }

    pub(crate) fn fill(&self, seed: u8) {
        let period: Vec<_> = (0..251)
            .map(|at: u8| at.wrapping_mul(seed).wrapping_add(seed))
            .collect();
        self.memory
            .write(0, &period.repeat(MIB.div_ceil(251))[..MIB]);
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; MIB];
        self.memory.read(0, &mut bytes);
        bytes
    }
}

/// A provider on UDP, at a loopback address that no other test uses.
pub(crate) fn real_node(test: u8) -> Node {
    let [_, _, high, low] = std::process::id().to_be_bytes();
    let mut config = Config::default();
    config.addrs = vec![Ipv4Addr::new(127, 100 + test, high, low).into()];
    Node::on(Arc::new(SoftProvider::new(config)), |jetty| {
        jetty.err_timeout(23)
    })
}
