//! What differs between the real network and the simulated one.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use super::{Clock, Driver};
use crate::link::Link;
use crate::sync::Doorbell;
use crate::time::Instant;

/// A place where contexts run.
pub(crate) trait Host: Send + Sync {
    fn clock(&self) -> &Clock;

    /// Whether it is this machine, whose addresses can be checked and whose runs cannot be replayed.
    fn is_real(&self) -> bool;

    fn random(&self) -> [u8; 32];

    /// What a new context on this address runs on.
    fn open(&self, ip: IpAddr) -> io::Result<(Box<dyn Link>, Arc<dyn Runtime>)>;
}

/// Calls [`Driver::serve`] when a datagram comes or a timer is due, unless pollers see to that.
pub(crate) trait Runtime: Send + Sync {
    fn start(self: Arc<Self>, driver: Weak<Driver>) -> io::Result<()>;

    fn stop(&self);

    /// A port, other than the first, at which something has arrived.
    fn ready_port(&self) -> Option<u16>;

    /// When the next timer is due. Called with the engine held.
    fn serve_at(&self, at: Instant, now: Instant);

    fn serve_soon(&self);

    /// A caller has polled the network, and found records or none.
    fn note_poll(&self, found: bool);

    /// A caller has taken records that were ready, without polling the network.
    fn note_records_taken(&self);

    /// A caller has stopped polling.
    fn note_waiting(&self);

    fn wait(&self, doorbell: Option<&Doorbell>, deadline: Instant) -> Waited;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Waited {
    Rung,
    /// The deadline or a signal came first.
    InVain,
}
