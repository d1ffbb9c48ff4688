//! Choosing a device, one of its EIDs, and a transport type.

use std::fmt;

use urma_provider_api::{DeviceCap, EidInfo, PortState, TpTypes};

use crate::{Device, DeviceAttr, Eid, Error, Result, Status, TpType};

const DEVICE: &str = "URMA_DEVICE";
const EID: &str = "URMA_EID";
const TP_TYPE: &str = "URMA_TP_TYPE";
pub(crate) const VARIABLES: [&str; 3] = [DEVICE, EID, TP_TYPE];

/// What to open. Whatever is `None` gets a default that suits the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceChoice {
    /// The device: `URMA_DEVICE`. The default is a bonding device if there is one, or else the
    /// first that has the EID and an active port.
    pub name: Option<String>,
    /// Its EID: `URMA_EID`. The default is its first.
    pub eid: Option<EidChoice>,
    /// RTP or CTP: `URMA_TP_TYPE`. The default is RTP, but CTP on a device that offers nothing else
    /// or that stands beside a bonding device, since a member's primary EID does only CTP.
    pub tp_type: Option<TpType>,
}

/// Names one of a device's EIDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EidChoice {
    /// By its index on the device.
    Index(u32),
    /// By the EID itself.
    Address(Eid),
}

impl EidChoice {
    fn matches(self, info: &EidInfo) -> bool {
        match self {
            Self::Index(index) => info.index == index,
            Self::Address(eid) => info.eid == eid,
        }
    }
}

impl fmt::Display for EidChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Address(eid) => eid.fmt(f),
        }
    }
}

impl DeviceChoice {
    pub(crate) fn from_env() -> Result<Self> {
        let mut choice = Self::default();
        for variable in VARIABLES {
            let value = std::env::var_os(variable).unwrap_or_default();
            choice.set(variable, &value.to_string_lossy())?;
        }
        Ok(choice)
    }

    /// Sets one of the `VARIABLES`.
    pub(crate) fn set(&mut self, variable: &str, value: &str) -> Result<()> {
        let value = Some(value.trim()).filter(|value| !value.is_empty());
        match variable {
            DEVICE => self.name = value.map(str::to_owned),
            EID => self.eid = value.map(parse_eid).transpose()?,
            _ => self.tp_type = value.map(parse_tp_type).transpose()?.flatten(),
        }
        Ok(())
    }

    /// The best of the sorted `devices` that it allows.
    pub(crate) fn find(
        &self,
        devices: Vec<Device>,
        query: impl Fn(&Device) -> Result<DeviceAttr>,
    ) -> Result<(Device, EidInfo)> {
        let is_active = |device| {
            let ports = query(device).map_or(Vec::new(), |attr| attr.ports);
            ports.iter().any(|port| port.state == PortState::Active)
        };
        let allowed = devices
            .iter()
            .filter_map(|device| Some((device, self.eid_on(device)?)));
        let allowed: Vec<_> = allowed.collect();
        let best = match allowed[..] {
            [only] => Some(only),
            _ => allowed
                .into_iter()
                .min_by_key(|&(device, _)| (!device.is_bonding(), !is_active(device))),
        };
        match best {
            Some((device, eid)) => Ok((device.clone(), eid)),
            None => Err(Error::new(Status::ENODEV, self.no_match(&devices))),
        }
    }

    fn eid_on(&self, device: &Device) -> Option<EidInfo> {
        if (self.name.as_ref()).is_some_and(|name| !name.eq_ignore_ascii_case(&device.name)) {
            return None;
        }
        let mut eids = device.eids.iter().copied();
        eids.find(|info| self.eid.is_none_or(|eid| eid.matches(info)))
    }

    fn no_match(&self, devices: &[Device]) -> String {
        let wanted = match (&self.name, self.eid) {
            (None, None) => return "no URMA device has an EID".into(),
            (Some(name), None) => format!("{DEVICE}: there is no device `{name}` with an EID"),
            (None, Some(eid)) => format!("{EID}: no device has EID {eid}"),
            (Some(name), Some(eid)) => {
                format!("{DEVICE}, {EID}: there is no device `{name}` with EID {eid}")
            }
        };
        let describe = |device: &Device| {
            let eids = device
                .eids
                .iter()
                .map(|info| format!("{}: {}", info.index, info.eid));
            format!("{} ({})", device.name, eids.collect::<Vec<_>>().join(", "))
        };
        let known: Vec<_> = devices.iter().map(describe).collect();
        format!(
            "{wanted}; the devices and their EIDs are {}",
            known.join(", ")
        )
    }
}

fn parse_eid(text: &str) -> Result<EidChoice> {
    let index = text.parse().map(EidChoice::Index);
    index.or_else(|_| text.parse().map(EidChoice::Address)).map_err(|_: Error| {
        Error::invalid(format!(
            "{EID}: `{text}` is not an EID; write an index like 0, or an address like 10.0.0.5 or fd00::5"
        ))
    })
}

fn parse_tp_type(text: &str) -> Result<Option<TpType>> {
    match text.to_ascii_lowercase().as_str() {
        "auto" => Ok(None),
        "rtp" => Ok(Some(TpType::Rtp)),
        "ctp" => Ok(Some(TpType::Ctp)),
        _ => Err(Error::invalid(format!(
            "{TP_TYPE}: `{text}` is not a transport type for RM and RC; write `rtp`, `ctp` or `auto`"
        ))),
    }
}

/// liburma lists devices in the order of a directory, which differs between hosts and boots.
pub(crate) fn sort(devices: &mut [Device]) {
    devices.sort_by_cached_key(|device| {
        let stem = device
            .name
            .trim_end_matches(|last: char| last.is_ascii_digit());
        (stem.to_owned(), device.name.len(), device.name.clone())
    });
}

pub(crate) fn check_tp_type(tp_type: TpType) -> Result<TpType> {
    match tp_type {
        TpType::Rtp | TpType::Ctp => Ok(tp_type),
        _ => Err(Error::invalid(format!(
            "RM and RC run over RTP or CTP, and not over {tp_type}"
        ))),
    }
}

pub(crate) fn default_tp_type(device: &Device, cap: &DeviceCap, all: &[Device]) -> TpType {
    let offers = |wanted| {
        cap.priority_info
            .iter()
            .any(|level| level.tp_types.contains(wanted))
    };
    // Nothing tells a member's primary EID from its port EIDs, and CTP works on both.
    let is_member = !device.is_bonding() && all.iter().any(Device::is_bonding);
    match is_member || (offers(TpTypes::CTP) && !offers(TpTypes::RTP)) {
        true => TpType::Ctp,
        false => TpType::Rtp,
    }
}

#[cfg(test)]
mod tests {
    use urma_provider_api::{Mtu, PortAttr, TransportType};

    use super::*;

    fn devices(names: &[&str]) -> Vec<Device> {
        let eids = vec![EidInfo::new(Eid::default(), 0)];
        let device = |name: &&str| Device::new(name.to_string(), TransportType::Ub, eids.clone());
        let mut devices: Vec<_> = names.iter().map(device).collect();
        sort(&mut devices);
        devices
    }

    /// The port of `udma1` is down, and a bonding device has none.
    fn default_of(names: &[&str]) -> String {
        let query = |device: &Device| {
            let mut attr = DeviceAttr::default();
            let state = match &*device.name {
                "bonding_dev_0" => return Ok(attr),
                "udma1" => PortState::Down,
                _ => PortState::Active,
            };
            attr.ports
                .push(PortAttr::new(state, Mtu::Mtu4096, Mtu::Mtu4096, 1, 1));
            Ok(attr)
        };
        let found = DeviceChoice::default().find(devices(names), query);
        found.unwrap().0.name
    }

    #[test]
    fn the_default_device_does_not_depend_on_the_order_of_the_list() {
        assert_eq!(default_of(&["udma10", "udma2", "udma3"]), "udma2");
        assert_eq!(default_of(&["udma1", "udma3", "udma2"]), "udma2");
        assert_eq!(default_of(&["udma1"]), "udma1");
        assert_eq!(
            default_of(&["a0", "udma2", "bonding_dev_0"]),
            "bonding_dev_0"
        );
    }

    #[test]
    fn a_member_of_a_bonding_device_defaults_to_ctp() {
        let (all, mut cap) = (devices(&["udma0", "bonding_dev_0"]), DeviceCap::default());
        assert_eq!(default_tp_type(&all[0], &cap, &all), TpType::Rtp);
        assert_eq!(default_tp_type(&all[1], &cap, &all), TpType::Ctp);
        assert_eq!(default_tp_type(&all[1], &cap, &all[1..]), TpType::Rtp);
        cap.priority_info[3].tp_types = TpTypes::CTP;
        assert_eq!(default_tp_type(&all[1], &cap, &all[1..]), TpType::Ctp);
    }
}
