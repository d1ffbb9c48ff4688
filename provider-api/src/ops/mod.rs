//! The operations of a context: one method per slot of `urma_ops_t`, in traits by topic.

/// Declares methods that a provider may leave out; they then give EINVAL (INIT-6).
macro_rules! optional {
    ($(
        $(#[$meta:meta])*
        fn $slot:ident(&self $(, $argument:ident: $ty:ty)* $(,)?) -> $result:ty;
    )*) => {$(
        $(#[$meta])*
        fn $slot(&self $(, $argument: $ty)*) -> $result {
            $(let _ = $argument;)*
            Err(crate::Error::unsupported(stringify!($slot)))
        }
    )*};
}

mod context;
mod data_path;
mod event;
mod jetty;
mod jfc;
mod jfr;
mod jfs;
mod segment;
mod transport_path;

pub use context::ContextOps;
pub use data_path::DataPathOps;
pub use event::EventOps;
pub use jetty::JettyOps;
pub use jfc::JfcOps;
pub use jfr::JfrOps;
pub use jfs::JfsOps;
pub use segment::SegmentOps;
pub use transport_path::TpOps;

/// Told how an asynchronous advise ended. UB devices never call it (IMP-18).
pub type AdviseCallback = Box<dyn FnOnce(crate::Status) + Send>;

/// An open context: `urma_ops_t`. Anything that implements the topic traits implements this.
///
/// Every method may be called from many threads. A handle that is stale, or belongs to another
/// context, is EINVAL. Methods with a default are optional, and give EINVAL when left out.
pub trait Ops:
    ContextOps + JfcOps + JfsOps + JfrOps + JettyOps + SegmentOps + TpOps + EventOps + DataPathOps
{
}

impl<T> Ops for T where
    T: ContextOps
        + JfcOps
        + JfsOps
        + JfrOps
        + JettyOps
        + SegmentOps
        + TpOps
        + EventOps
        + DataPathOps
{
}
