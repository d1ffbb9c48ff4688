//! A host with one jetty and some memory, and a pair of them that know each other.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use soft_urma::check::Kind;
use soft_urma::sim::Network;
use soft_urma::{Config, SoftProvider};
use urma_provider_api::prelude::*;
use urma_provider_api::*;

pub(crate) const BOND: &str = "bonding_dev_0";
pub(crate) const STANDALONE: [u32; 2] = [0, 1];
pub(crate) const ACTIVE_BACKUP: [u32; 2] = [1, 1];
pub(crate) const BALANCE: [u32; 2] = [2, 1];
pub(crate) const DEPTH: u32 = 64;

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[repr(align(4096))]
struct Memory([AtomicU64; 512]);

/// A started provider on 10.0.0.`host`, and a context of it that owns nothing.
pub(crate) struct Node {
    pub(crate) provider: SoftProvider,
    pub(crate) ops: Arc<dyn Ops>,
    pub(crate) network: Network,
}

impl Node {
    /// `settings` are variables and their values.
    pub(crate) fn new(
        network: &Network,
        host: u8,
        device: &str,
        settings: &[(&str, &str)],
    ) -> Self {
        let mut config = Config::default();
        config.set("SOFT_URMA_MACHINE", "bonding").unwrap();
        for (variable, value) in settings {
            config.set(variable, value).unwrap();
        }
        Self::with(network, host, device, config)
    }

    pub(crate) fn with(network: &Network, host: u8, device: &str, mut config: Config) -> Self {
        config.addrs = vec![[10, 0, 0, host].into()];
        let provider = network.node_with(config);
        provider.init(&InitAttr::default()).unwrap();
        let ops = provider
            .create_context(&find(&provider, device), 0)
            .unwrap();
        let network = network.clone();
        Self {
            provider,
            ops,
            network,
        }
    }

    /// Takes a context on another EID in place of its own.
    pub(crate) fn on_eid(mut self, device: &str, index: u32) -> Self {
        let device = find(&self.provider, device);
        self.ops = self.provider.create_context(&device, index).unwrap();
        self
    }

    pub(crate) fn control(&self, opcode: u32, words: &[u32]) -> Result<()> {
        let input: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        // SAFETY: these opcodes take no address.
        unsafe { self.ops.user_ctl(opcode, &input, &mut []) }
    }

    pub(crate) fn in_mode(self, mode_and_level: [u32; 2]) -> Self {
        self.control(7, &mode_and_level).unwrap();
        self
    }

    pub(crate) fn end(self) -> End {
        self.end_with(|_| {})
    }

    pub(crate) fn end_with(self, shape: impl Fn(&mut JettyCfg)) -> End {
        let ops = &self.ops;
        let jfce = ops.create_jfce().unwrap().handle;
        let mut cfg = JfcCfg::new(1024);
        cfg.jfce = Some(jfce);
        let jfc = ops.create_jfc(&cfg).unwrap().handle;
        let mut cfg = JettyCfg::new(JfsCfg::new(jfc, TransMode::Rm, DEPTH), JfrHandle::default());
        cfg.jfs.err_timeout = 0;
        cfg.jfs.max_inline_data = 8;
        shape(&mut cfg);
        let mut jfr = JfrCfg::new(jfc, cfg.jfs.trans_mode, DEPTH);
        jfr.ports = cfg.ports;
        let jfr = ops.create_jfr(&jfr).unwrap();
        cfg.jfr = Some(jfr.handle);
        let jetty = ops.create_jetty(&cfg).unwrap();
        let memory = Box::new(Memory([const { AtomicU64::new(0) }; _]));
        let access = Access::READ | Access::WRITE | Access::ATOMIC;
        let cfg = SegCfg::new(memory.0.as_ptr().expose_provenance() as u64, 4096, access);
        // SAFETY: the memory is made of atomics, and is dropped after the provider.
        let seg = unsafe { ops.register_seg(&cfg) }.unwrap();
        End {
            node: self,
            jfce,
            jfc,
            jfr,
            jetty,
            seg,
            peer: None,
            memory,
        }
    }

    pub(crate) fn set_faults(&self, faults: &str) {
        self.provider.set_faults(faults.parse().unwrap()).unwrap();
    }

    pub(crate) fn count(&self, counter: &str) -> u64 {
        self.provider.counters().get(counter).unwrap()
    }

    /// The requests that each of the four ports has carried.
    pub(crate) fn by_port(&self) -> [u64; 4] {
        ["die0_port0", "die0_port1", "die1_port0", "die1_port1"]
            .map(|port| self.count(&format!("bond_{port}_requests")))
    }

    pub(crate) fn found(&self) -> Vec<Kind> {
        self.provider
            .findings()
            .iter()
            .map(|finding| finding.kind)
            .collect()
    }

    pub(crate) fn events(&self) -> Vec<(EventType, Element)> {
        let next = || self.ops.wait_async_event(Some(ms(10))).unwrap();
        let events =
            std::iter::from_fn(next).inspect(|event| self.ops.ack_async_event(event).unwrap());
        events
            .map(|event| (event.event_type, event.element))
            .collect()
    }
}

pub(crate) fn find(provider: &SoftProvider, name: &str) -> Device {
    let mut devices = provider.devices().unwrap().into_iter();
    devices.find(|device| device.name == name).unwrap()
}

pub(crate) struct End {
    pub(crate) node: Node,
    pub(crate) jfce: JfceHandle,
    pub(crate) jfc: JfcHandle,
    pub(crate) jfr: JfrInfo,
    pub(crate) jetty: JettyInfo,
    pub(crate) seg: SegInfo,
    /// Its jetty, its segment, and where that starts.
    peer: Option<(TargetHandle, TargetSegHandle, u64)>,
    memory: Box<Memory>,
}

impl std::ops::Deref for End {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.node
    }
}

/// Two hosts with bonding devices in one mode, of which the first has imported the second.
pub(crate) fn pair(mode_and_level: [u32; 2]) -> (End, End) {
    let network = Network::new(1);
    let [mut a, b] = [1, 2].map(|host| {
        Node::new(&network, host, BOND, &[])
            .in_mode(mode_and_level)
            .end()
    });
    a.connect(&b);
    (a, b)
}

impl End {
    /// Its memory stays registered, and so is never freed.
    pub(crate) fn into_node(self) -> Node {
        Box::leak(self.memory);
        self.node
    }

    pub(crate) fn descriptor(&self) -> RJetty {
        RJetty::new(
            self.jetty.id,
            TargetType::Jetty,
            self.jetty.cfg.jfs.trans_mode,
        )
    }

    pub(crate) fn connect(&mut self, peer: &Self) {
        let target = self
            .ops
            .import_jetty(&peer.descriptor(), None)
            .unwrap()
            .handle;
        let seg = self
            .ops
            .import_seg(&peer.seg.seg, None, &Default::default());
        self.peer = Some((target, seg.unwrap().handle, peer.seg.seg.va));
    }

    pub(crate) fn target(&self) -> TargetHandle {
        self.peer.unwrap().0
    }

    pub(crate) fn remote_seg(&self) -> TargetSegHandle {
        self.peer.unwrap().1
    }

    pub(crate) fn word(&self, index: u64) -> u64 {
        self.memory.0[index as usize].load(Relaxed)
    }

    pub(crate) fn local(&self, index: u64) -> Sge {
        Sge::new(self.seg.seg.va + 8 * index, 8, Some(self.seg.handle))
    }

    /// The word at `index`, now holding `value`.
    pub(crate) fn holding(&self, index: u64, value: u64) -> [Sge; 1] {
        self.memory.0[index as usize].store(value, Relaxed);
        [self.local(index)]
    }

    pub(crate) fn remote(&self, index: u64) -> RemoteSge {
        RemoteSge::new(
            self.peer.unwrap().2 + 8 * index,
            8,
            self.remote_seg().into(),
        )
    }

    pub(crate) fn wr<'a>(&self, op: Op<'a>, user_ctx: u64) -> SendWr<'a> {
        SendWr::new(op, Some(self.target()), user_ctx)
    }

    pub(crate) fn post(&self, wrs: &[SendWr<'_>]) -> Result<()> {
        // SAFETY: requests name the segment, or inline data that is on the caller's stack.
        Ok(unsafe { self.ops.post_jetty_send_wr(self.jetty.handle, wrs) }?)
    }

    /// Writes `n` from word `n` to the peer's, modulo the memory's size.
    pub(crate) fn write(&self, n: u64) -> Result<()> {
        let src = &self.holding(n % 512, n);
        self.post(&[self.wr(
            Op::Write {
                src,
                dst: self.remote(n % 512),
            },
            n,
        )])
    }

    pub(crate) fn send(&self, n: u64) -> Result<()> {
        self.post(&[self.wr(
            Op::Send {
                src: &self.holding(n % 512, n),
            },
            n,
        )])
    }

    /// Posts a receive for each of these words, with its index as the `user_ctx`.
    pub(crate) fn receive(&self, words: std::ops::Range<u64>) {
        for index in words {
            // SAFETY: the word lies in the segment.
            unsafe {
                self.ops.post_jetty_recv_wr(
                    self.jetty.handle,
                    &[RecvWr::new(&[self.local(index)], index)],
                )
            }
            .unwrap();
        }
    }

    /// All records that come within `time`.
    pub(crate) fn records_within(&self, time: Duration) -> Vec<Cr> {
        let end = self.network.elapsed() + time;
        let mut records = Vec::new();
        while self.network.elapsed() < end {
            records.extend(self.poll());
        }
        records
    }

    pub(crate) fn poll(&self) -> Option<Cr> {
        let mut records = [Cr::default()];
        (self.ops.poll_jfc(self.jfc, &mut records).unwrap() == 1).then_some(records[0])
    }

    #[track_caller]
    pub(crate) fn record(&self) -> Cr {
        let end = self.network.elapsed() + ms(5000);
        while self.network.elapsed() < end {
            if let Some(record) = self.poll() {
                return record;
            }
        }
        panic!("no record came");
    }

    /// Waits for the records of these requests, which must succeed in this order.
    #[track_caller]
    pub(crate) fn succeed(&self, user_ctxs: impl IntoIterator<Item = u64>) {
        for user_ctx in user_ctxs {
            let record = self.record();
            assert_eq!(
                (record.status, record.user_ctx),
                (CrStatus::SUCCESS, user_ctx)
            );
        }
    }
}

#[track_caller]
pub(crate) fn assert_refused<T: std::fmt::Debug>(result: Result<T>, status: Status, words: &str) {
    let error = result.unwrap_err();
    assert!(
        error.status() == status && error.reason().contains(words),
        "{error}"
    );
}
