//! Starting the library, and finding and opening its devices.

use std::ffi::{c_char, c_int};

use soft_urma::ForkSafeMutex as Mutex;
use urma_abi::convert::name_to_c;
use urma_abi::*;
use urma_c_ops::allocation::allocate;
use urma_c_ops::boundary::{Entry, Failure, Ptr, Result};
use urma_c_ops::{calls, library, table};
use urma_provider_api::{Device, Eid, Error, NetAddr, Status};

use crate::descriptor::free;
use crate::foreign_abi;

pub(crate) fn urma_init(attr: Ptr<urma_init_attr_t>) -> Result<()> {
    let abi = library::chosen_abi()?;
    library::start(abi, attr)?;
    if let Some(sign) = foreign_abi::sign(abi) {
        library::note_foreign_abi(&sign);
    }
    Ok(())
}

/// C's struct for a device, which outlives every list and `urma_uninit`.
struct Listed {
    name: String,
    c: *mut urma_device_t,
}

// SAFETY: nothing here writes to the struct after making it.
unsafe impl Send for Listed {}

static LISTED: Mutex<Vec<Listed>> = Mutex::new(Vec::new());

fn listed(device: &Device) -> Result<*mut urma_device_t> {
    let mut all = LISTED.lock();
    if let Some(known) = all.iter().find(|known| known.name == device.name) {
        return Ok(known.c);
    }
    let driver = sysfs::driver_of(&device.name);
    let c = Box::into_raw(Box::new(urma_device_t {
        name: name_to_c(&device.name)?,
        path: name_to_c(&format!("/dev/uburma/{}", device.name))?,
        r#type: device.transport_type.raw() as urma_transport_type_t,
        ops: table::provider_ops(driver, Entry::to(urma_init)),
        sysfs_dev: std::ptr::null_mut(),
    }));
    all.push(Listed {
        name: device.name.clone(),
        c,
    });
    Ok(c)
}

fn check_device(dev: Ptr<urma_device_t>) -> Result<()> {
    if LISTED.lock().iter().any(|known| known.c == dev.raw()) {
        return Ok(());
    }
    Err(Failure::invalid(format!(
        "{:p} is not a device of this library",
        dev.raw()
    )))
}

pub(crate) fn urma_get_device_list(count: Ptr<c_int>) -> Result<*mut *mut urma_device_t> {
    count.write(0)?;
    let devices = library::devices()?;
    let mut list = devices.iter().map(listed).collect::<Result<Vec<_>>>()?;
    list.push(std::ptr::null_mut());
    let list = allocate(&list)?;
    count.write(devices.len() as c_int)?;
    Ok(list)
}

pub(crate) fn urma_free_device_list(list: Ptr<*mut urma_device_t>) -> Result<()> {
    free(list)
}

pub(crate) fn urma_get_device_by_name(name: Ptr<c_char>) -> Result<*mut urma_device_t> {
    let name = name.text()?;
    name_to_c::<URMA_MAX_NAME>(&name)?;
    listed(&library::device(&name)?)
}

pub(crate) fn urma_get_device_by_eid(
    eid: urma_eid_t,
    transport: urma_transport_type_t,
) -> Result<*mut urma_device_t> {
    let eid = Eid::from(eid);
    let matches = |device: &Device| {
        device.transport_type.raw() as urma_transport_type_t == transport
            && device.eids.iter().any(|info| info.eid == eid)
    };
    let Some(device) = library::devices()?.into_iter().find(matches) else {
        let reason = format!(
            "no device of type {transport} has the EID {eid}; ours are of type UB, and take their \
             EIDs from SOFT_URMA_ADDR"
        );
        return Err(Error::new(Status::ENODEV, reason).into());
    };
    listed(&device)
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
    let eids: Vec<_> = calls::device_of(dev)?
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

/// Each EID is an IP address.
pub(crate) fn urma_get_net_addr_list(
    ctx: Ptr<urma_context_t>,
    count: Ptr<u32>,
) -> Result<*mut urma_net_addr_info_t> {
    let eids = calls::device_of_context(ctx)?.eids.into_iter();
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
