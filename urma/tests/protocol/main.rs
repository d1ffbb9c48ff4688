//! The software provider's transport on the simulated network, where counts and times are exact.

mod causes;
mod efficiency;
mod faults;
mod log;
mod node;
mod reliability;
mod wire;
