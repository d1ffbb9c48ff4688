//! A started provider.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use soft_urma::SoftProvider;
use urma_provider_api::{InitAttr, Provider};

use crate::{Context, Device, DeviceAttr, Error, Result, Status};

/// The providers that this crate has started, once for each user. `init` does not nest (INIT-1).
static STARTED: Mutex<Vec<Arc<dyn Provider>>> = Mutex::new(Vec::new());

/// A started provider, which stops when this and all its contexts have gone.
///
/// Any number may exist in a process, on the same provider or on different ones.
#[derive(Clone)]
pub struct Urma(Arc<Session>);

struct Session {
    provider: Arc<dyn Provider>,
    reason: String,
}

impl Urma {
    /// Uses a provider of your own, or a node of soft-urma's simulated network.
    ///
    /// Starts it, unless it runs already. One that other code started is left running.
    ///
    /// ```
    /// use std::{sync::Arc, time::Duration};
    /// use urma::{Urma, provider::EventType, soft::sim::Network};
    ///
    /// let network = Network::new(7);
    /// let urma = Urma::with_provider(Arc::new(network.node([10, 0, 0, 1])))?;
    /// let context = urma.open()?;
    /// urma.soft().unwrap().set_faults("port_down=1min".parse()?)?;
    ///
    /// let event = context.next_event(Duration::from_secs(3600))?.unwrap();
    /// assert_eq!(event.event_type, EventType::PortDown);
    /// assert_eq!(network.elapsed(), Duration::from_secs(60));
    /// # Ok::<(), urma::Error>(())
    /// ```
    pub fn with_provider(provider: Arc<dyn Provider>) -> Result<Self> {
        Self::start(provider, "the program supplied it".into())
    }

    pub(crate) fn start(provider: Arc<dyn Provider>, reason: String) -> Result<Self> {
        let mut started = STARTED.lock();
        if started.iter().any(|other| Arc::ptr_eq(other, &provider)) {
            started.push(provider.clone());
        } else {
            match provider.init(&InitAttr::default()) {
                Ok(()) => started.push(provider.clone()),
                Err(error) if error.status() == Status::EEXIST => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self(Arc::new(Session { provider, reason })))
    }

    /// The provider itself, started. Its `name` is `soft` or `hw` for the built-in ones.
    pub fn provider(&self) -> &Arc<dyn Provider> {
        &self.0.provider
    }

    /// The software provider, if that is what runs: to change its faults, or read its counters.
    pub fn soft(&self) -> Option<&SoftProvider> {
        (&*self.0.provider as &dyn Any).downcast_ref()
    }

    /// Why this provider was taken, as a phrase for people.
    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    /// The provider's devices. None is ENODEV (INIT-2).
    pub fn devices(&self) -> Result<Vec<Device>> {
        self.provider().devices()
    }

    /// A device's limits and ports.
    pub fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        self.provider().query_device(device)
    }

    /// Opens the first device that has an EID, on its first EID.
    pub fn open(&self) -> Result<Context> {
        let devices = self.devices()?;
        let (device, eid) = devices
            .iter()
            .find_map(|device| Some((device, device.eids.first()?)))
            .ok_or_else(|| Error::new(Status::ENODEV, "no URMA device has an EID"))?;
        self.open_device(device, eid.index)
    }

    /// Opens a device on one of its EIDs.
    pub fn open_device(&self, device: &Device, eid_index: u32) -> Result<Context> {
        Context::open(self, device, eid_index)
    }
}

debug_as!(Urma, |urma| urma.provider().name());

impl Drop for Session {
    fn drop(&mut self) {
        let mut started = STARTED.lock();
        let is_ours = |other: &Arc<dyn Provider>| Arc::ptr_eq(other, &self.provider);
        let Some(index) = started.iter().position(is_ours) else {
            return;
        };
        started.swap_remove(index);
        if !started.iter().any(is_ours) {
            leak_on_error!(self.provider.uninit(), "a provider", self.provider);
        }
    }
}
