//! The software provider's transport on the simulated network, where counts and times are exact.

mod causes;
mod crowds;
mod efficiency;
mod faults;
mod finality;
mod log;
mod node;
mod paths;
mod pauses;
mod reliability;
mod stuck_log;
mod wire;
