//! What the device tells a program that goes wrong: in errors, the log and the counters.

mod buffers;
mod freedoms;
mod memory;
mod named;
mod objects;
mod page;
mod pair;
mod profile;
mod program;
mod refusals;
