//! What differs between the real network and the simulated one.

use std::io;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use super::link::Link;
use crate::clock::Clock;
use crate::observe::DeferredLog;
use crate::sync::Doorbell;
use crate::time::Instant;

/// The network that contexts run on, with its clock and its randomness.
pub(crate) trait Fabric: Send + Sync {
    fn clock(&self) -> &Clock;

    /// Whether it is the real one, whose addresses can be checked and whose runs cannot be replayed.
    fn is_real(&self) -> bool;

    /// Whether it is known to carry nothing between these two, in one direction or both.
    fn is_cut(&self, _: IpAddr, _: IpAddr) -> bool {
        false
    }

    fn random(&self) -> [u8; 32];

    /// What a new context on this address runs on.
    fn open(
        &self,
        ip: IpAddr,
        log: &Arc<DeferredLog>,
    ) -> io::Result<(Box<dyn Link>, Arc<dyn Scheduler>)>;
}

/// A context, as its scheduler sees it.
pub(crate) trait Served: Send + Sync {
    /// Serves the sockets and timers, or has whoever holds the engine do it. Never blocks. Says
    /// whether it took requests or answers itself.
    fn serve(&self) -> bool;

    /// Does one pass if the engine is free, and says whether a datagram came.
    fn try_serve(&self) -> bool;

    /// Whether a caller is inside the engine.
    fn is_busy(&self) -> bool;

    /// The log lines that serving has left, which the scheduler must see written.
    fn log(&self) -> &Arc<DeferredLog>;

    /// Panics if the engine's state is over its limits, or miscounted.
    #[cfg(fuzzing)]
    fn audit(&self);
}

/// Calls [`Served::serve`] when a datagram comes or a timer is due, unless pollers see to that.
pub(crate) trait Scheduler: Send + Sync {
    fn start(self: Arc<Self>, context: Weak<dyn Served>) -> io::Result<()>;

    fn stop(&self);

    /// A port, other than the first, at which something has arrived.
    fn ready_port(&self) -> Option<u16>;

    /// When the next timer is due. Called with the engine held.
    fn serve_at(&self, at: Instant, now: Instant);

    fn serve_soon(&self);

    /// A caller has polled the network, and found records or none.
    fn note_poll(&self, found: bool);

    /// A caller has posted.
    fn note_post(&self);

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
