//! What the device tells a program that goes wrong: in errors, the log and the counters.

mod named;
mod page;
mod profile;
mod program;
mod refusals;
