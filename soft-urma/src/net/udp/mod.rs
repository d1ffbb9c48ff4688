//! The real network: UDP sockets, and one background thread for each context.

mod parking;
mod released;
mod routes;
mod sockets;
mod spinning;
mod thread;
mod unread;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

#[cfg(all(test, loom))]
pub(crate) use self::parking::POLLS_THAT_PARK;
use self::sockets::Sockets;
pub(crate) use self::thread::Background;
use super::fabric::{Fabric, Scheduler};
use super::link::Link;
use crate::clock::Clock;
use crate::observe::DeferredLog;

pub(crate) struct UdpFabric(Clock);

impl UdpFabric {
    pub(crate) fn new() -> Self {
        Self(Clock::real())
    }
}

impl Fabric for UdpFabric {
    fn clock(&self) -> &Clock {
        &self.0
    }

    fn is_real(&self) -> bool {
        true
    }

    fn random(&self) -> [u8; 32] {
        // Not the thread's generator, which a forked child would share with its parent.
        let mut seed = [0; 32];
        rand::TryRngCore::try_fill_bytes(&mut rand::rngs::OsRng, &mut seed)
            .map_or_else(|_| rand::random(), |()| seed)
    }

    fn open(
        &self,
        ip: IpAddr,
        log: &Arc<DeferredLog>,
    ) -> io::Result<(Box<dyn Link>, Arc<dyn Scheduler>)> {
        let background = Arc::new(Background::new(self.0.clone())?);
        Ok((
            Box::new(Sockets::new(ip, background.clone(), log.clone())),
            background,
        ))
    }
}
