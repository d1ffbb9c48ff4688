//! Keeps the library mapped: its exit hook outlives the `dlclose` in `urma_uninit`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
