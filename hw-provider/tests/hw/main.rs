//! The provider over a fake liburma. The conformance suite covers its behaviour over real ones.
#![allow(unsafe_code)]

mod bonding;
mod data_path;
mod fake;
mod guards;
mod loading;
