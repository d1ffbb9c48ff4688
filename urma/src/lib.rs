//! URMA for Rust applications: a safe API that runs unchanged on UB hardware and in software.
//!
//! [`Urma::init`] selects a provider, and a [`Context`] is one of its devices, opened. Everything
//! else is created from a context or from one of its children. A child keeps its parents alive and
//! a posted request keeps its memory alive, so objects may be dropped in any order, on any thread.
//! Clones share one object.
//!
//! | URMA's | Here | In verbs |
//! |---|---|---|
//! | completion queue, and its channel of events | [`Jfc`], [`Jfce`] | CQ, completion channel |
//! | send queue, receive queue, and both under one address | [`Jfs`], [`Jfr`], [`Jetty`] | SQ, SRQ, QP |
//! | registered memory | [`Segment`]; with one owner, [`Buffer`] | MR |
//! | a peer's queue and memory, once imported | [`Target`], [`RemoteSegment`] | AH, address and rkey |
//! | work request, and its completion record | [`Request`], [`Cr`] | WR, WC |
//!
//! [`cm`] connects jetties between processes, and [`stream`] is a byte stream on top of URMA.
//! With the `tokio` feature, `aio` has all of it as futures. The `serde` feature serialises descriptors.
//! [`soft`] injects faults and simulates networks, for tests.
//!
//! A call that is refused gives an [`Error`], with URMA's [`Status`] and a reason. A request that
//! fails later says so in its record. Labels such as POST-5 name the rules of `docs/rules.md`.
//!
//! # Example
//!
#![doc = concat!("```\n", include_str!("../examples/hello.rs"), "```")]

#[macro_use]
mod macros;

#[cfg(feature = "tokio")]
pub mod aio;
pub mod cm;
pub mod stream;

mod buffer;
mod context;
mod descriptor;
mod device;
mod failure;
mod group;
mod handshake;
mod import;
mod init;
mod jetty;
mod jfc;
mod jfce;
mod jfr;
mod jfs;
mod ledger;
mod memory;
#[cfg(doctest)]
mod misuse;
mod notifier;
mod payload;
mod post;
mod request;
mod segment;
mod select;
mod sys;
mod token;

pub use buffer::{Buffer, Carried, Completion, Pool};
pub use context::Context;
pub use descriptor::{QueueDescriptor, SegmentDescriptor};
pub use device::{DeviceChoice, EidChoice};
pub use failure::Failure;
pub use group::{JettyGroup, JettyGroupBuilder};
pub use import::{RemoteAddr, RemoteSegment, Target};
pub use init::Urma;
pub use jetty::{Jetty, JettyBuilder};
pub use jfc::Jfc;
pub use jfce::Jfce;
pub use jfr::{Jfr, JfrBuilder};
pub use jfs::{Jfs, JfsBuilder};
pub use memory::Memory;
pub use notifier::{Notice, Notifier};
pub use payload::{Buffers, Payload};
pub use request::Request;
pub use segment::{OwnSegmentBuilder, Segment, SegmentBuilder, Slice};
pub use select::{Options, ProviderChoice};
pub use token::TokenId;

/// The software provider: its settings, its faults and its simulated network.
pub use soft_urma as soft;
/// The provider traits and the whole URMA model, of which this crate re-exports the common part.
pub use urma_provider_api as provider;
pub use urma_provider_api::{
    Access, AtomicOp, Counters, Cr, CrOpcode, CrStatus, Device, DeviceAttr, Eid, Error,
    GroupPolicy, JettyId, JettyState, JfrState, ListError, PlaceOrder, Result, Status, Token,
    TpType, TransMode,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
struct TestingGuide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/async.md")]
struct AsyncGuide;
