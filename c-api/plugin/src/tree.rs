//! The files by which liburma knows a device, as the kernel would show them.

use std::path::Path;
use std::{fs, io};

use urma_abi::{Abi, Layout, urma_device_attr_t};
use urma_c_ops::table::DRIVER_NAME;
use urma_provider_api::{Device, DeviceAttr};

/// Describes the device under `root`, where the shim sends liburma.
pub(crate) fn write(root: &Path, abi: Abi, device: &Device, attr: &DeviceAttr) -> io::Result<()> {
    // An earlier `urma_init`, or process with this id, may have had other EIDs.
    if root.exists() {
        fs::remove_dir_all(root)?;
    }
    let class = root.join("sys/class/ubcore").join(&device.name);
    fs::create_dir_all(class.join("eids"))?;
    let line =
        |file: &str, text: &dyn std::fmt::Display| fs::write(class.join(file), format!("{text}\n"));
    line("ubdev", &device.name)?;
    line("driver_name", &DRIVER_NAME.to_string_lossy())?;
    line("transport_type", &device.transport_type.raw())?;
    for info in &device.eids {
        line(&format!("eids/eid{}", info.index), &info.eid)?;
    }
    // Only v25.12.0 reads these, and it prefers them to the answer below.
    for (index, port) in attr.ports.iter().enumerate() {
        fs::create_dir(class.join(format!("port{index}")))?;
        for (file, value) in [
            ("state", port.state.raw()),
            ("max_mtu", port.max_mtu.raw()),
            ("active_mtu", port.active_mtu.raw()),
            ("active_width", port.active_width),
            ("active_speed", port.active_speed),
        ] {
            line(&format!("port{index}/{file}"), &value)?;
        }
    }

    // The shim answers liburma's query of the attributes from the contents of the device node.
    let mut bytes = vec![0_u8; urma_device_attr_t::size_in(abi)];
    // SAFETY: the vector has the size of this layout.
    unsafe { urma_device_attr_t::from(attr).store(abi, bytes.as_mut_ptr().cast()) };
    let nodes = root.join("dev/uburma");
    fs::create_dir_all(&nodes)?;
    fs::write(nodes.join(&device.name), bytes)
}
