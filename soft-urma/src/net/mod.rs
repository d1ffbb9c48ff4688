//! What contexts run on: the [`Link`] that carries their datagrams, its wrappers for faults and
//! capture, and the two [`Fabric`]s, UDP and the simulated network.

mod captured;
mod fabric;
mod faulty;
mod link;
pub mod sim;
pub(crate) mod udp;

pub(crate) use captured::Captured;
pub(crate) use fabric::{Fabric, Scheduler, Served, Waited};
pub(crate) use faulty::Faulty;
pub(crate) use link::{Arrival, Datagram, Link, MAX_BATCH, MAX_DATAGRAM, headers, udp_payload};
