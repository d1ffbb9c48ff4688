//! The process's one provider.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use soft_urma::ForkSafeMutex as Mutex;
use soft_urma::{Config, SoftProvider};
use urma_abi::{Abi, sysfs, urma_init_attr_t};
use urma_provider_api::{Device, DeviceAttr, Error, Provider, Status};

use crate::boundary::{Failure, Ptr, Result};
pub use crate::layout::abi;
use crate::layout::set_abi;
use crate::log;

static PROVIDER: Mutex<Option<Arc<SoftProvider>>> = Mutex::new(None);

/// The ABI that the environment names.
pub fn chosen_abi() -> Result<Abi> {
    let name = std::env::var_os("SOFT_URMA_ABI").unwrap_or_default();
    match name.to_string_lossy().trim() {
        "" => Ok(Abi::default()),
        name => name
            .parse()
            .map_err(|error| Failure::invalid(format!("SOFT_URMA_ABI: {error}"))),
    }
}

/// Takes up [`chosen_abi`] unless a provider is running, for the calls that need none.
pub fn adopt_abi() -> Result<()> {
    let running = PROVIDER.lock();
    if running.is_none() {
        set_abi(chosen_abi()?);
    }
    Ok(())
}

/// Starts a provider with the environment's settings. EEXIST if one is running (INIT-1).
pub fn start(abi: Abi, attr: Ptr<urma_init_attr_t>) -> Result<()> {
    // A refusal is logged, and the callback may call the library. So `PROVIDER` stays unlocked.
    static STARTING: Mutex<()> = Mutex::new(());
    log::install();
    let _starting = STARTING.lock();
    if PROVIDER.lock().is_some() {
        // Clients that cannot know who came first rely on this, so it is not worth a warning.
        let error = Error::new(Status::EEXIST, "the library is already initialised");
        return Err(Failure::of_provider(error));
    }
    let config = Config::from_env()?;
    log::set_filter(config.log_filter()?);
    let provider = SoftProvider::new(config);
    let attr = attr.optional().unwrap_or_default().into();
    provider.init(&attr).map_err(Failure::of_provider)?;
    let mut running = PROVIDER.lock();
    set_abi(abi);
    *running = Some(Arc::new(provider));
    Ok(())
}

/// Stops the provider, if any. Contexts that are still open stay valid pointers, and refuse calls.
pub(crate) fn stop() -> Result<()> {
    let running = PROVIDER.lock().take();
    running.map_or(Ok(()), |provider| {
        provider.uninit().map_err(Failure::of_provider)
    })
}

/// The provider. ENODEV unless it is running (INIT-2).
pub fn provider() -> Result<Arc<SoftProvider>> {
    let stopped = || Error::new(Status::ENODEV, "urma_init has not been called").into();
    PROVIDER.lock().clone().ok_or_else(stopped)
}

/// The running provider's devices. ENODEV without one (INIT-2).
pub fn devices() -> Result<Vec<Device>> {
    provider()?.devices().map_err(Failure::of_provider)
}

/// The device with this name.
pub fn device(name: &str) -> Result<Device> {
    let mut devices = devices()?;
    if let Some(index) = devices.iter().position(|device| device.name == name) {
        return Ok(devices.swap_remove(index));
    }
    let names: Vec<_> = devices.into_iter().map(|device| device.name).collect();
    let reason = format!(
        "there is no device {name:?}; this machine has {}, and --machine chooses another",
        names.join(", ")
    );
    Err(Error::new(Status::ENODEV, reason).into())
}

/// A device's limits and ports.
pub(crate) fn device_attr(device: &Device) -> Result<DeviceAttr> {
    provider()?
        .query_device(device)
        .map_err(Failure::of_provider)
}

/// Every device, as the running provider has it or as one would start with it.
pub fn machine() -> Result<Vec<(Device, DeviceAttr)>> {
    if provider().is_err() {
        return Ok(Config::from_env()?.devices()?);
    }
    let described = |device| device_attr(&device).map(|attr| (device, attr));
    devices()?.into_iter().map(described).collect()
}

/// Makes these devices what the shim shows to this process, if it is part of a run.
pub fn publish(devices: &[(Device, DeviceAttr)]) -> Result<()> {
    let Some(run) = run_dir() else { return Ok(()) };
    let process = std::process::id().to_string();
    sysfs::publish(&run, &process, abi(), devices).map_err(|error| {
        let reason = format!("cannot describe the devices in {}: {error}", run.display());
        Error::new(Status::EIO, reason).into()
    })
}

/// Logs and counts a sign that the program was built for another ABI than [`abi`].
pub fn note_foreign_abi(sign: &str) {
    if let Ok(provider) = provider() {
        let abi = abi();
        provider.note_foreign_abi(&format!(
            "{sign}; the library is using the `{abi}` ABI, so set --abi or SOFT_URMA_ABI to that of \
             the program's headers"
        ));
    }
}

/// The private folder of the `urma run` that started this process, if one did.
pub fn run_dir() -> Option<PathBuf> {
    std::env::var_os("SOFT_URMA_RUN_DIR").map(PathBuf::from)
}

/// Tells `urma run` at once, since a process that is killed never writes its counters.
pub(crate) fn report_opened() {
    let Some(dir) = run_dir() else { return };
    let file = OpenOptions::new()
        .create(true)
        .append(true)
        .open(dir.join("opened"));
    let line = format!("{}\n", std::process::id());
    // The run may be over, and its folder gone.
    let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
}
