//! Gives the library its soname, and the way to liburma. Every run unpacks it, so it is stripped.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!(
        "cargo::rustc-link-arg-cdylib=-Wl,-soname,liburma_ubagg.so.0,-rpath,$ORIGIN:$ORIGIN/..,-s"
    );
}
