//! A real context and its real background thread, on loom's kernel.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use urma_provider_api::prelude::*;
use urma_provider_api::{Cr, JfcCfg, JfcHandle, JfceHandle, JfrCfg, JfrInfo, RecvWr, TransMode};

use super::super::thread::Background;
use crate::config::Profile;
use crate::context::Context;
use crate::engine::Setup;
use crate::limits::Limits;
use crate::net::{Arrival, Datagram, Link, MAX_DATAGRAM};
use crate::runner::{Clock, Pump, Runner, Shaper};
use crate::sync::{kernel, thread};
use crate::wire::datagram::{self, Body};
use crate::wire::frame::Message;

const IP: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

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

    fn send(&mut self, _: u16, _: SocketAddr, _: &[Datagram<'_>]) {}

    fn receive(&mut self, _: u16, buffer: &mut [u8]) -> Option<Arrival> {
        let datagram = kernel::call(|state| state.socket.pop_front())?;
        let (from, len) = (SocketAddr::new(IP, 1), datagram.len());
        buffer[..len].copy_from_slice(&datagram);
        Some(Arrival {
            from,
            len,
            stride: len,
        })
    }
}

pub(super) struct Rig {
    pub(super) context: Context,
    pub(super) jfce: JfceHandle,
    pub(super) jfc: JfcHandle,
    /// Each has two receives, with `user_ctx` 0 and 1, and 2 and 3.
    pub(super) jfrs: [JfrInfo; 2],
}

impl Rig {
    fn new() -> Self {
        /// Only lends its descriptor's number.
        static SOCKET: LazyLock<Arc<UdpSocket>> =
            LazyLock::new(|| Arc::new(UdpSocket::bind((IP, 0)).unwrap()));
        let clock = Clock::real();
        let background = Arc::new(Background::new(clock.clone()).unwrap());
        background.watch(0, &SOCKET).unwrap();
        let setup = Setup {
            eid: IP.into(),
            eid_index: 0,
            uasid: 1,
            port_base: 1024,
            limits: Limits::of(Profile::Full),
            seed: [0; 32],
        };
        let link = Shaper::new(Box::new(Socket), IP, None);
        let pump = Pump::new(&setup, clock.now(), link).unwrap();
        let context = Context {
            info: pump.engine().info(),
            runner: Runner::start(pump, clock, background).unwrap(),
        };

        let jfce = context.create_jfce().unwrap().handle;
        let mut cfg = JfcCfg::new(4);
        cfg.jfce = Some(jfce);
        let jfc = context.create_jfc(&cfg).unwrap().handle;
        let jfrs = [0, 2].map(|first| {
            let jfr = context.create_jfr(&JfrCfg::new(jfc, TransMode::Um, 2));
            let (jfr, receives) = (jfr.unwrap(), [0, 1].map(|n| RecvWr::new(&[], first + n)));
            let post = |pump: &mut Pump| pump.engine().post_jfr(jfr.handle, &receives);
            context.runner.with(post).unwrap().unwrap();
            jfr
        });
        Self {
            context,
            jfce,
            jfc,
            jfrs,
        }
    }

    /// A message for one of the JFRs arrives.
    pub(super) fn deliver(&self, jfr: usize) {
        let message = Message {
            target_id: self.jfrs[jfr].id.id.into(),
            trans_mode: TransMode::Um.raw() as u8,
            ..Message::default()
        };
        let mut bytes = Vec::new();
        datagram::emit(0, &Body::Um(0.into(), message, &[]), &mut bytes);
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
    (builder.max_branches, builder.expect_explicit_explore) = (10_000, true);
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
            rig.context.runner.close();
        };
        thread::Builder::new().spawn(run).unwrap().join().unwrap();
    });
    let schedules = schedules.load(Relaxed);
    println!("{schedules} schedules");
    assert!(schedules > 1, "nothing raced");
}
