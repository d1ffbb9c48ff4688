//! Starting the library, and finding and opening its device.

use std::env;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use urma_abi::convert::name_to_c;
use urma_abi::*;
use urma_c_ops::boundary::{Entry, Failure, Ptr, Result};
use urma_c_ops::{calls, library, table};
use urma_provider_api::{Eid, Error, NetAddr, Status};

use crate::descriptor::{allocate, free};
use crate::foreign_abi;

pub(crate) fn urma_init(attr: Ptr<urma_init_attr_t>) -> Result<()> {
    let name = env::var_os("SOFT_URMA_ABI").unwrap_or_default();
    let abi = match name.to_string_lossy().trim() {
        "" => Abi::default(),
        name => name
            .parse()
            .map_err(|error| Error::invalid(format!("SOFT_URMA_ABI: {error}")))?,
    };
    library::start(abi, attr)?;
    if let Some(sign) = foreign_abi::sign(abi) {
        library::note_foreign_abi(&sign);
    }
    Ok(())
}

/// The one device, which outlives every list and `urma_uninit`.
struct Device(*mut urma_device_t);

// SAFETY: nothing here writes to it after making it.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

static DEVICE: OnceLock<Device> = OnceLock::new();

fn device() -> Result<*mut urma_device_t> {
    let device = library::device()?;
    let name = name_to_c(&device.name)?;
    let path = name_to_c(&format!("/dev/uburma/{}", device.name))?;
    let made = DEVICE.get_or_init(|| {
        Device(Box::into_raw(Box::new(urma_device_t {
            name,
            path,
            r#type: device.transport_type.raw() as urma_transport_type_t,
            ops: table::provider_ops(Entry::to(urma_init)),
            sysfs_dev: std::ptr::null_mut(),
        })))
    });
    Ok(made.0)
}

fn check_device(dev: Ptr<urma_device_t>) -> Result<()> {
    match DEVICE.get() {
        Some(device) if device.0 == dev.raw() => Ok(()),
        _ => Err(Failure::invalid(format!(
            "{:p} is not a device of this library",
            dev.raw()
        ))),
    }
}

pub(crate) fn urma_get_device_list(count: Ptr<c_int>) -> Result<*mut *mut urma_device_t> {
    count.write(0)?;
    let list = allocate(&[device()?, std::ptr::null_mut()])?;
    count.write(1)?;
    Ok(list)
}

pub(crate) fn urma_free_device_list(list: Ptr<*mut urma_device_t>) -> Result<()> {
    free(list)
}

pub(crate) fn urma_get_device_by_name(name: Ptr<c_char>) -> Result<*mut urma_device_t> {
    let name = name.text()?;
    name_to_c::<URMA_MAX_NAME>(&name)?;
    let known = library::device()?.name;
    if name != known {
        let reason = format!("there is no device {name:?}; the only one is {known:?}");
        return Err(Error::new(Status::ENODEV, reason).into());
    }
    device()
}

pub(crate) fn urma_get_device_by_eid(
    eid: urma_eid_t,
    transport: urma_transport_type_t,
) -> Result<*mut urma_device_t> {
    let (eid, known) = (Eid::from(eid), library::device()?);
    if transport != URMA_TRANSPORT_UB || known.eids.iter().all(|info| info.eid != eid) {
        let reason = format!(
            "no device of type {transport} has the EID {eid}; {} is of type UB, and takes its EIDs \
             from SOFT_URMA_ADDR",
            known.name
        );
        return Err(Error::new(Status::ENODEV, reason).into());
    }
    device()
}

pub(crate) fn urma_query_device(
    dev: Ptr<urma_device_t>,
    attr: Ptr<urma_device_attr_t>,
) -> Result<()> {
    check_device(dev)?;
    calls::urma_query_device(dev, attr)
}

pub(crate) fn urma_get_eid_list(
    dev: Ptr<urma_device_t>,
    count: Ptr<u32>,
) -> Result<*mut urma_eid_info_t> {
    check_device(dev)?;
    let eids: Vec<_> = library::device()?
        .eids
        .into_iter()
        .map(Into::into)
        .collect();
    count.write(eids.len() as u32)?;
    allocate(&eids)
}

pub(crate) fn urma_free_eid_list(list: Ptr<urma_eid_info_t>) -> Result<()> {
    free(list)
}

pub(crate) fn urma_create_context(
    dev: Ptr<urma_device_t>,
    eid_index: u32,
) -> Result<*mut urma_context_t> {
    check_device(dev)?;
    calls::create_context(dev, eid_index, -1)
}

pub(crate) fn urma_set_context_opt(
    ctx: Ptr<urma_context_t>,
    _name: urma_opt_name_t,
    _value: Ptr<c_void>,
    _len: usize,
) -> Result<()> {
    calls::check_context(ctx)?;
    Err(Failure::invalid(
        "only bonding devices have context options",
    ))
}

/// Each EID is an IP address.
pub(crate) fn urma_get_net_addr_list(
    ctx: Ptr<urma_context_t>,
    count: Ptr<u32>,
) -> Result<*mut urma_net_addr_info_t> {
    calls::check_context(ctx)?;
    let eids = library::device()?.eids.into_iter();
    let addrs = eids.map(|info| urma_net_addr_info_t {
        netaddr: (&NetAddr::new(info.eid.ip())).into(),
        index: info.index,
    });
    let addrs: Vec<_> = addrs.collect();
    count.write(addrs.len() as u32)?;
    allocate(&addrs)
}

pub(crate) fn urma_free_net_addr_list(list: Ptr<urma_net_addr_info_t>) -> Result<()> {
    free(list)
}

pub(crate) fn urma_ack_notify(
    ctx: Ptr<urma_context_t>,
    count: u32,
    results: Ptr<urma_notify_t>,
) -> Result<()> {
    calls::check_context(ctx)?;
    calls::ack_notify(count, results)
}
