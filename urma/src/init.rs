//! A started provider.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;
use soft_urma::SoftProvider;
use urma_provider_api::{EidInfo, InitAttr, Provider};

use crate::device::{self, DeviceChoice};
use crate::{Device, DeviceAttr, Result, Status};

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
    choice: DeviceChoice,
}

impl Urma {
    /// Uses a provider of your own, or a node of soft-urma's simulated network.
    ///
    /// Starts it, unless it runs already. One that other code started is left running.
    ///
    /// The provider is trusted as a device is. If it reports a request as ended and goes on using its
    /// memory, this crate cannot keep that memory safe.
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
        let reason = "the program supplied it".into();
        Self::start(provider, reason, DeviceChoice::default())
    }

    pub(crate) fn start(
        provider: Arc<dyn Provider>,
        reason: String,
        choice: DeviceChoice,
    ) -> Result<Self> {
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
        Ok(Self(Arc::new(Session {
            provider,
            reason,
            choice,
        })))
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

    /// The provider's devices, sorted by name, `udma2` before `udma10`. None is ENODEV (INIT-2).
    pub fn devices(&self) -> Result<Vec<Device>> {
        let mut devices = self.provider().devices()?;
        device::sort(&mut devices);
        Ok(devices)
    }

    /// A device's limits and ports.
    pub fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        self.provider().query_device(device)
    }

    /// The device and the EID that `choice` comes to. If there is none, the ENODEV lists what there
    /// is.
    pub fn find_device(&self, choice: &DeviceChoice) -> Result<(Device, EidInfo)> {
        choice.find(self.devices()?, |device| self.query_device(device))
    }

    /// The choice that it was started with, which [`open`](Self::open) follows.
    pub fn device_choice(&self) -> &DeviceChoice {
        &self.0.choice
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
