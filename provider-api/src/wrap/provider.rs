use std::any::Any;
use std::sync::Arc;

use super::Wrapped;
use crate::{Device, DeviceAttr, InitAttr, Ops, Provider, Result};

macro_rules! calls {
    ($($call:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        /// A provider that leaves to [`inner`](Self::inner) each call that it does not override.
        ///
        /// To wrap its contexts, override `create_context`. `delete_context` goes by a context's
        /// tag, so it takes a wrapped one as it is.
        pub trait WrapProvider: Any + Send + Sync {
            /// The provider that this one wraps.
            fn inner(&self) -> &dyn Provider;

            $(
                #[doc = concat!("[`Provider::", stringify!($call), "`].")]
                fn $call(&self, $($argument: $ty),*) -> $result {
                    self.inner().$call($($argument),*)
                }
            )*
        }

        impl<W: WrapProvider> Provider for Wrapped<W> {$(
            fn $call(&self, $($argument: $ty),*) -> $result {
                self.0.$call($($argument),*)
            }
        )*}
    };
}

calls! {
    name() -> &str;
    init(attr: &InitAttr) -> Result<()>;
    uninit() -> Result<()>;
    devices() -> Result<Vec<Device>>;
    query_device(device: &Device) -> Result<DeviceAttr>;
    create_context(device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>>;
    delete_context(context: &dyn Ops) -> Result<()>;
    get_uasid() -> Result<u32>;
}
