//! Gives the library its soname. Every run unpacks it, so it is stripped.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,liburma_common.so.0,-s");
}
