//! The real network: UDP sockets, and one background thread for each context.

mod link;
#[cfg(all(test, loom))]
mod models;
mod parking;
mod released;
mod spinning;
mod thread;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use self::link::UdpLink;
use self::thread::Background;
use crate::driver::{Clock, Host, Runtime};
use crate::link::Link;

pub(crate) struct UdpHost(Clock);

impl UdpHost {
    pub(crate) fn new() -> Self {
        Self(Clock::real())
    }
}

impl Host for UdpHost {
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

    fn open(&self, ip: IpAddr) -> io::Result<(Box<dyn Link>, Arc<dyn Runtime>)> {
        let background = Arc::new(Background::new(self.0.clone())?);
        Ok((Box::new(UdpLink::new(ip, background.clone())), background))
    }
}
