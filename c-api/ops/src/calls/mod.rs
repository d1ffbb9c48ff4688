//! One function for each slot of `urma_provider_ops_t` and `urma_ops_t`.
//!
//! Each is named after the liburma function that has its signature, and is documented there.
#![allow(missing_docs)]

mod context;
mod control;
mod event;
mod life_cycle;
mod notifier;
mod poll;
mod post;
mod queue;
mod segment;
mod target;
mod transport_path;

pub use {
    context::*, control::*, event::*, life_cycle::*, notifier::*, poll::*, post::*, segment::*,
    target::*, transport_path::*,
};
