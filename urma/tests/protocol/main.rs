//! The software provider's transport on the simulated network, where counts and times are exact.

mod efficiency;
mod log;
mod node;
mod reliability;
mod wire;
