//! The process's one provider, and the ABI in which it speaks to C.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use soft_urma::{Config, SoftProvider};
use urma_abi::{Abi, urma_init_attr_t};
use urma_provider_api::{Device, DeviceAttr, Error, Provider, Status};

use crate::boundary::{Failure, Ptr, Result};
use crate::log;

static PROVIDER: Mutex<Option<Arc<SoftProvider>>> = Mutex::new(None);
/// An index into [`Abi::ALL`].
static ABI: AtomicUsize = AtomicUsize::new(0);

/// The layout of C's structs.
pub fn abi() -> Abi {
    Abi::ALL[ABI.load(Ordering::Relaxed)]
}

/// Starts a provider with the environment's settings. EEXIST if one is running (INIT-1).
pub fn start(abi: Abi, attr: Ptr<urma_init_attr_t>) -> Result<()> {
    log::install();
    let mut running = PROVIDER.lock();
    if running.is_some() {
        // Clients that cannot know who came first rely on this, so it is not worth a warning.
        let error = Error::new(Status::EEXIST, "the library is already initialised");
        return Err(Failure::of_provider(error));
    }
    let config = Config::from_env()?;
    log::set_filter(config.log_filter()?);
    let provider = SoftProvider::new(config);
    let attr = attr.optional().unwrap_or_default().into();
    provider.init(&attr).map_err(Failure::of_provider)?;
    ABI.store(abi as usize, Ordering::Relaxed);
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

/// The one device. ENODEV unless the provider is running (INIT-2).
pub fn device() -> Result<Device> {
    let mut devices = provider()?.devices().map_err(Failure::of_provider)?;
    Ok(devices.swap_remove(0))
}

/// The device's limits and ports.
pub fn device_attr() -> Result<DeviceAttr> {
    provider()?
        .query_device(&device()?)
        .map_err(Failure::of_provider)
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
