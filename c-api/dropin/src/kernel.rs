//! What tools such as `urma_admin` ask of the kernel, through liburma or through sysfs.

use std::ffi::{c_char, c_int, c_void};
use std::fs;
use std::time::Duration;

use soft_urma::ForkSafeMutex as Mutex;
use urma_abi::*;
use urma_c_ops::boundary::{Count, Failure, OrNegated, Ptr, Result};
use urma_c_ops::library;
use urma_provider_api::{Device, DeviceAttr, Error, Status};

/// The shim calls this before it shows the process a path in sysfs. The process's settings and
/// faults are its own, so it gets its own view.
pub(crate) fn soft_urma_refresh_sysfs() -> Result<()> {
    type Shown = (u32, Abi, Vec<(Device, DeviceAttr)>);
    static SHOWN: Mutex<Option<Shown>> = Mutex::new(None);
    // A log callback may come here again under the lock. Wrong settings are for `urma_init` to report.
    let (Some(mut shown), Ok(devices)) = (
        SHOWN.try_lock_for(Duration::from_secs(1)),
        library::adopt_abi().and_then(|()| library::machine()),
    ) else {
        return Ok(());
    };
    let now = (std::process::id(), library::abi(), devices);
    if shown.as_ref() != Some(&now) {
        library::publish(&now.2)?;
        *shown = Some(now);
    }
    Ok(())
}

pub(crate) fn urma_open_cdev(path: Ptr<c_char>) -> Result<Count> {
    // SAFETY: the caller lends a C string.
    let fd = unsafe { libc::open(path.required()?.raw(), libc::O_RDWR) };
    usize::try_from(fd).map(Count).map_err(|_| {
        let (cause, path) = (
            std::io::Error::last_os_error(),
            path.text().unwrap_or_default(),
        );
        Error::new(Status::ENODEV, format!("cannot open {path}: {cause}")).into()
    })
}

pub(crate) fn urma_cmd_get_eid_list(
    fd: c_int,
    capacity: u32,
    out: Ptr<urma_eid_info_t>,
    count: Ptr<u32>,
) -> Result<OrNegated> {
    let node = fs::read_link(format!("/proc/self/fd/{fd}")).unwrap_or_default();
    let mut devices = library::machine()?.into_iter();
    let Some((device, _)) =
        devices.find(|(device, _)| node.ends_with(format!("uburma/{}", device.name)))
    else {
        return Err(Failure::invalid(format!(
            "descriptor {fd} is not a device's node"
        )));
    };
    count.write(capacity.min(device.eids.len() as u32))?;
    for (out, info) in out.elements(capacity as usize)?.zip(device.eids) {
        out.write(info.into())?;
    }
    Ok(OrNegated(0))
}

/// liburma leaves out a device whose driver does not count its interrupts, and ours has none.
pub(crate) fn urma_get_jfce_cnt_info(out: Ptr<c_void>, count: Ptr<u32>) -> Result<()> {
    out.required()?;
    count.write(0)
}
