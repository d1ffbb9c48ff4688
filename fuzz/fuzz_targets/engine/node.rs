//! A context, and the calls that the fuzzer makes on it. Calls may fail, but never panic.

use std::sync::Arc;

use arbitrary::Arbitrary;
use soft_urma::SoftProvider;
use soft_urma::sim::Network;
use urma_provider_api::*;

use crate::memory::{AREA_LEN, Area, Memory, SECRET};

const MODES: [TransMode; 3] = [TransMode::Rm, TransMode::Rc, TransMode::Um];
const DEPTH: u32 = 8;
const SHARED_TOKEN: Token = Token(7);

#[derive(Arbitrary, Debug)]
pub enum Call {
    Post {
        jetty: u8,
        verb: Verb,
        area: u8,
        offset: u16,
        len: u16,
        flags: u8,
    },
    Receive {
        jetty: u8,
        len: u16,
    },
    Poll,
    ModifyJetty {
        jetty: u8,
        state: u8,
    },
    ModifyJfr {
        jetty: u8,
        state: u8,
    },
    Delete {
        jetty: u8,
    },
    Unregister {
        area: u8,
    },
    Stop,
}

#[derive(Arbitrary, Debug)]
pub enum Verb {
    Send,
    SendImm,
    SendInvalidate,
    Write,
    WriteImm,
    WriteNotify,
    Read,
    Cas,
    Add,
}

struct Queues {
    jetty: JettyInfo,
    jfr: JfrHandle,
}

pub struct Node {
    /// Stops before the memory is dropped, as it is declared first.
    provider: SoftProvider,
    context: Arc<dyn Ops>,
    jfc: JfcHandle,
    queues: [Queues; 3],
    segments: [SegInfo; 4],
    targets: Vec<TargetHandle>,
    imports: Vec<TargetSegHandle>,
    memory: Memory,
}

fn pick<T>(items: &[T], index: u8) -> &T {
    &items[usize::from(index) % items.len()]
}

impl Node {
    pub fn pair(network: &Network) -> [Self; 2] {
        let [mut first, mut second] = [1, 2].map(|host| Self::new(network, host).unwrap());
        first.import(&second).unwrap();
        second.import(&first).unwrap();
        [first, second]
    }

    fn new(network: &Network, host: u8) -> Result<Self> {
        let (memory, provider) = (Memory::new(), network.node([127, 0, 0, host]));
        provider.init(&Default::default())?;
        let context = provider.create_context(&provider.devices()?[0], 0)?;
        let jfc = context.create_jfc(&JfcCfg::new(64))?.handle;
        let queues = MODES.map(|mode| {
            let mut jfr = JfrCfg::new(jfc, mode, DEPTH);
            (jfr.max_sge, jfr.min_rnr_timer) = (2, 10);
            let jfr = context.create_jfr(&jfr).unwrap().handle;
            let mut jfs = JfsCfg::new(jfc, mode, DEPTH);
            (jfs.max_sge, jfs.rnr_retry) = (2, 2);
            jfs.flags
                .set(JfsFlags::ERROR_SUSPEND, mode == TransMode::Rc);
            let jetty = context.create_jetty(&JettyCfg::new(jfs, jfr)).unwrap();
            Queues { jetty, jfr }
        });
        let segments = Area::ALL.map(|area| {
            let all = Access::READ | Access::WRITE | Access::ATOMIC;
            let (access, token) = match area {
                Area::Open => (all, SHARED_TOKEN),
                Area::ReadOnly => (Access::READ, SHARED_TOKEN),
                Area::Locked => (all, Token(u32::from_ne_bytes([SECRET; 4]))),
                Area::Local => (Access::LOCAL_ONLY, SHARED_TOKEN),
            };
            let start = area.range().start as u64;
            let mut cfg = SegCfg::new(memory.address + start, AREA_LEN as u64, access);
            (cfg.token_policy, cfg.token) = (TokenPolicy::PlainText, token);
            // Peers use offsets, so that an input means the same in every process.
            (cfg.flags, cfg.iova) = (SegFlags::USER_IOVA, start);
            // SAFETY: The memory outlives the provider, and the simulation runs only inside calls.
            unsafe { context.register_seg(&cfg) }.unwrap()
        });
        Ok(Self {
            provider,
            context,
            jfc,
            queues,
            segments,
            targets: Vec::new(),
            imports: Vec::new(),
            memory,
        })
    }

    fn import(&mut self, peer: &Self) -> Result<()> {
        for ((ours, theirs), mode) in self.queues.iter().zip(&peer.queues).zip(MODES) {
            let remote = RJetty::new(theirs.jetty.id, TargetType::Jetty, mode);
            let target = self.context.import_jetty(&remote, None)?.handle;
            if mode == TransMode::Rc {
                self.context.bind_jetty(ours.jetty.handle, target)?;
            }
            self.targets.push(target);
        }
        for SegInfo { seg, .. } in &peer.segments {
            let import = self
                .context
                .import_seg(seg, Some(SHARED_TOKEN), &Default::default())?;
            self.imports.push(import.handle);
        }
        Ok(())
    }

    /// Local memory in two pieces, the second of which ends at a guard.
    fn local(&self, len: u32) -> [Sge; 2] {
        let (range, seg) = (
            Area::Local.range(),
            Some(self.segments[Area::Local as usize].handle),
        );
        let (first, second) = (len / 16, len - len / 16);
        [
            Sge::new(self.memory.address + range.start as u64, first, seg),
            Sge::new(
                self.memory.address + range.end as u64 - u64::from(second),
                second,
                seg,
            ),
        ]
    }

    pub fn call(&mut self, call: &Call) {
        let (context, queues) = (&self.context, |index| pick(&self.queues, index));
        let length = |len: u16| u32::from(len) % (AREA_LEN as u32 + 2);
        match *call {
            Call::Post {
                jetty,
                ref verb,
                area,
                offset,
                len,
                flags,
            } => {
                let (seg, start) = (
                    *pick(&self.imports, area),
                    pick(&Area::ALL, area).range().start,
                );
                let at =
                    |len| RemoteSge::new(start as u64 + u64::from(length(offset)), len, seg.into());
                let (src, dst, width) = (&self.local(length(len)), at(0), 4 << (len % 3));
                let (remote, local) = (at(width), Sge::new(src[0].addr, width, src[0].seg));
                let op = match verb {
                    Verb::Send => Op::Send { src },
                    Verb::SendImm => Op::SendImm { src, imm: 1 },
                    Verb::SendInvalidate => Op::SendInvalidate { src, seg },
                    Verb::Write => Op::Write { src, dst },
                    Verb::WriteImm => Op::WriteImm { src, dst, imm: 1 },
                    Verb::WriteNotify => Op::WriteNotify {
                        src,
                        dst,
                        notify: at(8),
                        value: 1,
                    },
                    Verb::Read => Op::Read { src: dst, dst: src },
                    Verb::Cas => Op::Cas {
                        remote,
                        local,
                        compare: 0,
                        swap: 1,
                    },
                    Verb::Add => Op::Atomic {
                        op: AtomicOp::Fadd,
                        remote,
                        local,
                        operand: 1,
                    },
                };
                let mut wr = SendWr::new(op, Some(*pick(&self.targets, jetty)), 0);
                wr.flags = WrFlags::from_bits_truncate(flags.into()) - WrFlags::INLINE;
                wr.place_order = PlaceOrder::from_raw((flags % 4).into()).unwrap_or_default();
                // SAFETY: As for registering. Nothing is inline.
                _ = unsafe { context.post_jetty_send_wr(queues(jetty).jetty.handle, &[wr]) };
            }
            Call::Receive { jetty, len } => {
                let dst = self.local(length(len));
                // SAFETY: As for registering.
                _ = unsafe { context.post_jfr_wr(queues(jetty).jfr, &[RecvWr::new(&dst, 0)]) };
            }
            Call::Poll => _ = context.poll_jfc(self.jfc, &mut [Cr::default(); 16]),
            Call::ModifyJetty { jetty, state } => {
                let attr = JettyAttr::new(JettyState::from_raw((state % 4).into()), None);
                _ = context.modify_jetty(queues(jetty).jetty.handle, &attr);
                _ = context.flush_jetty(queues(jetty).jetty.handle, &mut [Cr::default(); 2]);
            }
            Call::ModifyJfr { jetty, state } => {
                let attr = JfrAttr::new(JfrState::from_raw((state % 3).into()), None);
                _ = context.modify_jfr(queues(jetty).jfr, &attr);
            }
            Call::Delete { jetty } => {
                let Queues { jetty, jfr } = queues(jetty);
                _ = context.unbind_jetty(jetty.handle);
                if context.delete_jetty(jetty.handle).is_err() {
                    _ = context.delete_jfr(*jfr);
                }
            }
            Call::Unregister { area } => {
                if context
                    .unregister_seg(pick(&self.segments, area).handle)
                    .is_ok()
                {
                    self.memory.withdraw(*pick(&Area::ALL, area));
                }
            }
            Call::Stop => {
                self.provider.uninit().unwrap();
                self.memory.check();
                Area::ALL
                    .into_iter()
                    .for_each(|area| self.memory.withdraw(area));
            }
        }
    }

    pub fn check_memory(&self) {
        self.memory.check();
    }
}
