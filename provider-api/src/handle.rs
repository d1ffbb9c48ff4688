//! Typed names for the objects of a context.
//!
//! A handle holds its context's tag and a key that the provider never reuses, so a stale or foreign
//! handle is an error and never another object. The default handle names nothing.

use std::sync::atomic::{AtomicU32, Ordering};

/// Tells the contexts of a process apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ContextTag(u32);

impl ContextTag {
    /// A tag that no other context of this process has.
    pub fn unique() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

macro_rules! handles {
    ($($(#[$meta:meta])* $name:ident,)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name {
            context: ContextTag,
            key: u64,
        }

        impl $name {
            /// For providers: the handle with this key, which should hold a generation.
            pub const fn new(context: ContextTag, key: u64) -> Self {
                Self { context, key }
            }

            /// The context that owns the object.
            pub const fn context(self) -> ContextTag {
                self.context
            }

            /// The provider's own key.
            pub const fn key(self) -> u64 {
                self.key
            }
        }
    )*};
}

handles! {
    /// A completion queue.
    JfcHandle,
    /// A channel of completion events.
    JfceHandle,
    /// A standalone send queue.
    JfsHandle,
    /// A receive queue.
    JfrHandle,
    /// A send queue paired with a JFR.
    JettyHandle,
    /// A group of jetties under one id.
    JettyGrpHandle,
    /// An imported JFR, jetty or jetty group.
    TargetHandle,
    /// A registered segment.
    SegHandle,
    /// An imported segment.
    TargetSegHandle,
    /// An allocated token id.
    TokenIdHandle,
    /// A channel for the results of asynchronous imports and binds.
    NotifierHandle,
}

/// The queue that a completion record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum QueueHandle {
    /// A standalone send queue.
    Jfs(JfsHandle),
    /// A receive queue, addressed by its own id.
    Jfr(JfrHandle),
    /// A jetty, in either direction (CR-2).
    Jetty(JettyHandle),
}
