//! A real context and its real background thread, on loom's kernel.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use urma_provider_api::prelude::*;
use urma_provider_api::{
    Cr, JfcCfg, JfcHandle, JfceHandle, JfrCfg, JfrInfo, JfsCfg, JfsHandle, Op, RJetty, RecvWr,
    SendWr, TargetHandle, TargetType, TransMode, WrFlags,
};

use crate::clock::Clock;
use crate::context::Context;
use crate::counters::Tally;
use crate::engine::Setup;
use crate::limits::{Limits, Profile};
use crate::net::udp::Background;
use crate::net::{Arrival, Datagram, Fabric, Link, MAX_DATAGRAM, Scheduler};
use crate::observe::DeferredLog;
use crate::sync::{kernel, thread};
use crate::sys::UninheritedSocket;
use crate::wire::datagram::{self, Body, Envelope};
use crate::wire::frame::Message;

const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// Loom's one socket. What is sent on it comes back to it.
struct Socket;

impl Link for Socket {
    fn bind(&mut self, _: u16) -> io::Result<()> {
        Ok(())
    }

    fn unbind(&mut self, _: u16) {}

    fn buffer_size(&self) -> usize {
        1 << 20
    }

    fn max_datagram(&mut self, _: IpAddr) -> io::Result<usize> {
        Ok(MAX_DATAGRAM)
    }

    fn send(&mut self, _: u16, _: SocketAddr, datagrams: &[Datagram<'_>]) {
        for datagram in datagrams {
            kernel::call(|state| state.deliver(datagram.to_vec()));
        }
    }

    fn receive(&mut self, port: u16, buffer: &mut [u8]) -> Option<Arrival> {
        let datagram = kernel::call(|state| state.socket.pop_front())?;
        let (from, len) = (SocketAddr::new(IP, port), datagram.len());
        buffer[..len].copy_from_slice(&datagram);
        Some(Arrival {
            from,
            len,
            stride: len,
        })
    }
}

struct LoomFabric(Clock);

impl Fabric for LoomFabric {
    fn clock(&self) -> &Clock {
        &self.0
    }

    fn is_real(&self) -> bool {
        false
    }

    fn random(&self) -> [u8; 32] {
        [0; 32]
    }

    fn open(
        &self,
        _: IpAddr,
        _: &Arc<DeferredLog>,
    ) -> io::Result<(Box<dyn Link>, Arc<dyn Scheduler>)> {
        /// Only lends its descriptor's number.
        static SOCKET: LazyLock<Arc<UninheritedSocket>> =
            LazyLock::new(|| Arc::new(UninheritedSocket::bind((IP, 0).into()).unwrap()));
        let background = Arc::new(Background::new(self.0.clone())?);
        background.watch(0, &SOCKET)?;
        Ok((Box::new(Socket), background))
    }
}

pub(super) struct Rig {
    pub(super) context: Context,
    pub(super) jfce: JfceHandle,
    pub(super) jfc: JfcHandle,
    /// Two UM JFRs and an RM one. Each has two receives, with `user_ctx` 0 and 1, and so on.
    pub(super) jfrs: [JfrInfo; 3],
    /// An RM JFS, and its import of the RM JFR.
    reliable: (JfsHandle, TargetHandle),
}

#[allow(unsafe_code)] // No request or receive names any memory.
impl Rig {
    fn new() -> Self {
        let setup = Setup {
            eid: IP.into(),
            eid_index: 0,
            uasid: 1,
            port_base: 1024,
            mtu: None,
            limits: Limits::of(Profile::Full),
            op_counts: Default::default(),
            seed: [0; 32],
        };
        let context = Context::open(&LoomFabric(Clock::real()), &setup, None).unwrap();
        let jfce = context.create_jfce().unwrap().handle;
        let mut cfg = JfcCfg::new(8);
        cfg.jfce = Some(jfce);
        let jfc = context.create_jfc(&cfg).unwrap().handle;
        let jfrs =
            [(TransMode::Um, 0), (TransMode::Um, 2), (TransMode::Rm, 4)].map(|(mode, first)| {
                let jfr = context.create_jfr(&JfrCfg::new(jfc, mode, 2)).unwrap();
                let receives = [0, 1].map(|n| RecvWr::new(&[], first + n));
                // SAFETY: see above.
                unsafe { context.post_jfr_wr(jfr.handle, &receives) }.unwrap();
                jfr
            });
        let jfs = context
            .create_jfs(&JfsCfg::new(jfc, TransMode::Rm, 2))
            .unwrap();
        let remote = RJetty::new(jfrs[2].id, TargetType::Jfr, TransMode::Rm);
        let reliable = (
            jfs.handle,
            context.import_jfr(&remote, None).unwrap().handle,
        );
        Self {
            context,
            jfce,
            jfc,
            jfrs,
            reliable,
        }
    }

    /// Posts a reliable SEND to the context's own RM JFR.
    pub(super) fn send(&self, user_ctx: u64) {
        let mut wr = SendWr::new(Op::Send { src: &[] }, Some(self.reliable.1), user_ctx);
        wr.flags = WrFlags::SIGNALLED;
        // SAFETY: see above.
        unsafe { self.context.post_jfs_wr(self.reliable.0, &[wr]) }.unwrap();
    }

    /// A message for one of the UM JFRs arrives.
    pub(super) fn deliver(&self, jfr: usize) {
        let message = Message {
            target_id: self.jfrs[jfr].id.id.into(),
            trans_mode: TransMode::Um.raw() as u8,
            ..Message::default()
        };
        let mut bytes = Vec::new();
        datagram::emit(0, &Body::Um(Envelope::default(), message, &[]), &mut bytes);
        kernel::call(|state| state.deliver(bytes));
    }

    /// The `user_ctx` of each record that one poll finds.
    pub(super) fn poll(&self) -> Vec<u64> {
        let mut crs = [Cr::default(); 4];
        let count = self.context.poll_jfc(self.jfc, &mut crs).unwrap();
        crs[..count].iter().map(|cr| cr.user_ctx).collect()
    }

    /// Waits, without calling the library, until all that has arrived is served, and the background
    /// thread sleeps on the socket with no timeout.
    pub(super) fn settle(&self) {
        kernel::sleep_until(|state| {
            let is_served = state.socket.is_empty() && !state.has_event();
            is_served && state.is_idle && state.socket_is_watched
        });
    }

    pub(super) fn close(&self) -> Tally {
        self.context.wind_up();
        self.context.close()
    }

    pub(super) fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> thread::JoinHandle<T> {
        let rig = self.clone();
        thread::Builder::new().spawn(move || work(&rig)).unwrap()
    }
}

/// Runs `prepare` on one schedule, and then `race` on all that have at most so many preemptions, or
/// `LOOM_MAX_PREEMPTIONS`.
pub(super) fn explore(preemptions: usize, prepare: fn(&Rig), race: fn(&Arc<Rig>)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.max_branches = 10_000;
    builder.expect_explicit_explore = true;
    let schedules = Arc::new(AtomicU64::new(0));
    let count = schedules.clone();
    builder.check(move || {
        count.fetch_add(1, Relaxed);
        let run = move || {
            let rig = Arc::new(Rig::new());
            rig.settle();
            prepare(&rig);
            loom::explore();
            race(&rig);
            loom::stop_exploring();
            rig.close();
        };
        thread::Builder::new().spawn(run).unwrap().join().unwrap();
    });
    let schedules = schedules.load(Relaxed);
    println!("{schedules} schedules");
    assert!(schedules > 1, "nothing raced");
}
