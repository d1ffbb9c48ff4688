//! The wire decoder takes any bytes, and what it accepts can be encoded again.

#![no_main]

use soft_urma::sim::fuzzing::decode;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    decode(bytes);
    // The same with a header's magic and version, and no checksum, so that no run is spent on those.
    if let Some((&kind, rest)) = bytes.split_first() {
        decode(&[b"sURM\x01", &[kind][..], &[0; 6], rest].concat());
    }
});
