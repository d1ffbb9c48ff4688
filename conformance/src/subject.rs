//! The device under test.

use std::sync::Arc;

use urma_provider_api::*;

use crate::setup::Setup;
use crate::system::page_size;

/// What the user chose.
#[derive(Clone)]
pub(crate) struct Choice {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) device: Option<String>,
    pub(crate) eid_index: Option<u32>,
    pub(crate) tp_type: TpType,
    /// What the provider cannot say of itself.
    pub(crate) notes: Setup,
}

/// A started provider, one of its devices, and the way to use it.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) provider: Arc<dyn Provider>,
    pub(crate) device: Device,
    pub(crate) attr: Arc<DeviceAttr>,
    pub(crate) eid: EidInfo,
    /// For RM and RC.
    pub(crate) tp_type: TpType,
}

impl Subject {
    pub(crate) fn open(choice: &Choice) -> Result<Self> {
        let provider = Arc::clone(&choice.provider);
        start(&*provider)?;
        let devices = provider.devices()?;
        let wanted = |device: &&Device| choice.device.iter().all(|name| *name == device.name);
        let Some(device) = devices.iter().find(wanted).cloned() else {
            let name = choice.device.as_deref().unwrap_or_default();
            let names: Vec<_> = devices.iter().map(|device| &device.name).collect();
            let reason = format!("no device `{name}` among {names:?}");
            return Err(Error::new(Status::ENODEV, reason));
        };
        let wanted = |eid: &&EidInfo| choice.eid_index.is_none_or(|index| index == eid.index);
        let Some(&eid) = device.eids.iter().find(wanted) else {
            let indices: Vec<_> = device.eids.iter().map(|eid| eid.index).collect();
            let index = choice.eid_index.unwrap_or_default();
            let reason = format!("{} has no EID {index}, only {indices:?}", device.name);
            return Err(Error::new(Status::EIO, reason));
        };
        if choice.tp_type == TpType::Utp {
            return Err(Error::invalid("UTP is only for UM; choose RTP or CTP"));
        }
        Ok(Self {
            attr: Arc::new(provider.query_device(&device)?),
            provider,
            device,
            eid,
            tp_type: choice.tp_type,
        })
    }

    pub(crate) fn open_context(&self) -> Result<Arc<dyn Ops>> {
        self.provider.create_context(&self.device, self.eid.index)
    }

    pub(crate) fn is_bonding(&self) -> bool {
        self.device.is_bonding()
    }

    pub(crate) fn setup(&self, notes: &Setup) -> Setup {
        let mut setup = notes.clone();
        setup.set("provider", self.provider.name());
        setup.set("device", &self.device.name);
        setup.set("eid", self.eid.eid);
        setup.set("eid_index", self.eid.index);
        setup.set("tp_type", self.tp_type);
        setup.set("page_size", page_size());
        setup.set("architecture", std::env::consts::ARCH);
        setup.set("suite_version", env!("CARGO_PKG_VERSION"));
        setup.set_limits(&self.attr.cap);
        setup
    }
}

pub(crate) fn start(provider: &dyn Provider) -> Result<()> {
    match provider.init(&InitAttr::default()) {
        Err(error) if error.status() != Status::EEXIST => Err(error),
        _ => Ok(()),
    }
}
