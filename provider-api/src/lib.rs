//! The URMA model in Rust: its types, its errors, and the traits that a provider implements.
//!
//! [`Provider`] mirrors liburma's `urma_provider_ops_t`, and [`Ops`], one per context, mirrors
//! `urma_ops_t` slot by slot. This crate does no I/O. Applications usually want the safe API of the
//! `urma` crate instead; this one is for writing a provider or code that works on any of them.
//!
//! Labels such as POST-2 name the rules of `docs/rules.md`.
//!
//! ```
//! use urma_provider_api::prelude::*;
//! use urma_provider_api::{JfcCfg, Result};
//!
//! /// Creates a completion queue as deep as the first device allows, and deletes it again.
//! fn probe(provider: &dyn Provider) -> Result<u32> {
//!     let device = provider.devices()?.remove(0);
//!     let depth = provider.query_device(&device)?.cap.max_jfc_depth;
//!     let context = provider.create_context(&device, 0)?;
//!     let jfc = context.create_jfc(&JfcCfg::new(depth))?;
//!     context.delete_jfc(jfc.handle)?;
//!     provider.delete_context(&*context)?;
//!     Ok(jfc.cfg.depth)
//! }
//! ```

#[macro_use]
mod macros;

mod address;
mod bonding;
mod completion;
mod device;
mod error;
mod event;
mod handle;
mod ops;
mod option;
mod provider;
mod queue;
mod request;
mod segment;
mod target;
mod transport_path;
pub mod wrap;

pub use address::{Eid, JettyId, NetAddr};
#[doc(hidden)]
pub use bonding::PortList;
pub use completion::{Cr, CrFlags, CrOpcode, CrStatus};
pub use device::{
    AtomicFeatures, Device, DeviceAttr, DeviceCap, DeviceFeatures, EidInfo, Mtu, OrderTypes,
    PortAttr, PortState, PriorityInfo, TpTypes, TransModes, TransportType,
};
pub use error::{Error, ListError, Result, Status};
pub use event::{AsyncEvent, Element, EventType, JfceInfo, NotifierInfo, Notify, NotifySubject};
pub use handle::{
    ContextTag, JettyGrpHandle, JettyHandle, JfcHandle, JfceHandle, JfrHandle, JfsHandle,
    NotifierHandle, QueueHandle, SegHandle, TargetHandle, TargetSegHandle, TokenIdHandle,
};
pub use ops::{
    AdviseCallback, ContextOps, DataPathOps, EventOps, JettyOps, JfcOps, JfrOps, JfsOps, Ops,
    SegmentOps, TpOps,
};
pub use option::{Opt, OptValue};
pub use provider::{ContextInfo, Counters, InitAttr, Provider};
pub use queue::{
    GroupPolicy, JettyAttr, JettyCfg, JettyFlags, JettyGrpCfg, JettyGrpInfo, JettyInfo, JettyState,
    JfcAttr, JfcCfg, JfcFlags, JfcInfo, JfrAttr, JfrCfg, JfrFlags, JfrInfo, JfrState, JfsAttr,
    JfsCfg, JfsFlags, JfsInfo, OrderType, TransMode,
};
pub use request::{AtomicOp, Op, PlaceOrder, RecvWr, RemoteSeg, RemoteSge, SendWr, Sge, WrFlags};
pub use segment::{
    Access, ImportSegCfg, Seg, SegCfg, SegFlags, SegInfo, TargetSegInfo, Token, TokenIdFlags,
    TokenIdInfo, TokenPolicy,
};
pub use target::{RJetty, TargetInfo, TargetType, TpType};
pub use transport_path::{ActiveTpCfg, TpAttr, TpAttrValue, TpCfg, TpQuery};

/// Every trait, for `use urma_provider_api::prelude::*`.
pub mod prelude {
    pub use crate::{
        ContextOps, DataPathOps, EventOps, JettyOps, JfcOps, JfrOps, JfsOps, Ops, Provider,
        SegmentOps, TpOps,
    };
}
