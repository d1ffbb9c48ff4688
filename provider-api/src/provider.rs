//! The provider: devices and the life of contexts.

use std::any::Any;
use std::sync::Arc;

use crate::{ContextTag, Device, DeviceAttr, Eid, Error, Ops, Result};

/// What `init` takes. UB devices ignore it (INIT-5).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitAttr {
    /// A security token.
    pub token: u64,
    /// The uasid to use, or 0 for any.
    pub uasid: u32,
}

record! {
    /// Who a context is.
    #[derive(Copy)]
    pub struct ContextInfo {
        /// The tag in all its handles.
        pub tag: ContextTag,
        /// Its EID.
        pub eid: Eid,
        /// That EID's index on the device.
        pub eid_index: u32,
        /// Its uasid; 0 on hardware (INIT-5).
        pub uasid: u32,
    }
}

/// A snapshot of a provider's counters, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters(Vec<(&'static str, u64)>);

impl Counters {
    /// One counter, or `None` if the provider does not keep it.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.iter()
            .find(|&(known, _)| known == name)
            .map(|(_, value)| value)
    }

    /// All names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.0.iter().copied()
    }
}

impl FromIterator<(&'static str, u64)> for Counters {
    fn from_iter<I: IntoIterator<Item = (&'static str, u64)>>(counters: I) -> Self {
        Self(counters.into_iter().collect())
    }
}

/// A source of URMA devices: `urma_provider_ops_t`.
pub trait Provider: Any + Send + Sync {
    /// Its name, such as `soft` or `hw`.
    fn name(&self) -> &str;

    /// Starts it. Starting it twice is EEXIST; starting it again after `uninit` works (INIT-1).
    fn init(&self, attr: &InitAttr) -> Result<()>;

    /// Stops it, and with it any context that is still open. Succeeds without `init` (INIT-1).
    fn uninit(&self) -> Result<()>;

    /// Its devices. None, or no `init`, is ENODEV and never an empty list (INIT-2).
    fn devices(&self) -> Result<Vec<Device>>;

    /// A device's limits and ports. An unknown device is ENODEV.
    fn query_device(&self, device: &Device) -> Result<DeviceAttr>;

    /// Opens a device on one of its EIDs. An index that it lacks is EIO (INIT-3).
    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>>;

    /// Closes the context with the tag of `context`; later calls on it fail.
    ///
    /// EAGAIN while it owns any queue, JFCE, segment, token id, import, group or notifier (DEL-1).
    fn delete_context(&self, context: &dyn Ops) -> Result<()>;

    /// The uasid of the process.
    fn get_uasid(&self) -> Result<u32> {
        Err(Error::unsupported("get_uasid"))
    }
}
