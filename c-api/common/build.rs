//! Gives the library its soname. Every run unpacks it, so it is stripped.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Cargo would pass `rustc-link-arg-cdylib` on to the drop-in, which depends on this crate.
    println!("cargo::rustc-link-arg=-Wl,-soname,liburma_common.so.0,-s");
}
