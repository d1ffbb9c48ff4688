//! The bonding device: one context over several contexts of plain devices, its members.
//!
//! It does what UMDK's bonding provider does, restrictions included, and knows the members only by
//! their [`Ops`](urma_provider_api::Ops). `docs/machines.md` says what an application sees.

// Each group depends only on those below it.
mod ops;

mod create;

mod bond;

mod completions;
mod queues;

mod jetty;
mod recv_queue;
mod send_queue;

mod failover;

mod request;
mod shared;

mod health;
mod lanes;
mod route;
mod target;

mod segments;

mod directory;
mod immediate;
mod listing;
mod mode;
mod numbering;
mod paths;
mod primary;
mod report;
mod spread;
mod table;
mod topology;

pub use bond::Bond;
pub(crate) use bond::Parts;
pub(crate) use lanes::MemberContexts;
pub use listing::{MemberQueue, QueueListing, SegListing};
pub(crate) use primary::as_primary;
pub use topology::{Member, Topology};
