//! The safe API, the connection manager and the stream, as their users see them.
//!
//! Most situations run on both providers: soft-urma, and hw-provider over the drop-in liburma.

#[macro_use]
mod support;

mod allocation;
mod async_endings;
mod async_requests;
mod async_streams;
mod connecting;
mod events;
mod fake_peer;
mod handshake;
mod listening;
mod operations;
mod own_memory;
mod ownership;
mod portable;
mod rpc;
mod selection;
mod simulated;
mod streams;

/// The crate's documentation runs the same file.
#[test]
fn the_readme_shows_the_hello_example() {
    let readme = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../README.md"));
    let (_heading, program) = include_str!("../../examples/hello.rs")
        .split_once("\n\n")
        .unwrap();
    assert!(readme.unwrap().contains(program));
}
