//! Gives the library liburma's soname, and keeps it mapped: its threads and exit hook outlive `dlclose`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,liburma.so.0,-z,nodelete");
}
