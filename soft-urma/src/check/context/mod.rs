//! A context under checking: sees each call before the engine does, and each record after it.

mod calls;
mod conflicts;
mod objects;
mod pace;
mod queue;
mod staging;
mod tracker;

pub(super) use calls::{Checked, Setup};
