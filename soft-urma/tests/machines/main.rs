//! Machines, the bonding device and the faults of both, on the simulated network.
#![allow(unsafe_code)] // These tests make the provider's own calls, as a C program's would.

mod bonding;
mod failover;
mod faults;
mod limits;
mod rig;
