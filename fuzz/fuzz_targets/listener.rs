//! `urma conformance --listen` admits nobody without the secret, and answers whatever a client with
//! it sends, touching only the memory that it lends.

#![no_main]

use std::sync::Arc;

use soft_urma::sim::Network;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    urma_conformance::fuzz_listener(|| Arc::new(Network::new(1).node([10, 0, 0, 1])), input);
});
