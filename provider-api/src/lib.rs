//! The URMA model in Rust.
