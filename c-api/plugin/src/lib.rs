//! soft-urma as a provider plug-in for UMDK's own liburma.
//!
//! This crate is internal to soft-urma, and works only with the `urma` command of its own release.
//!
//! liburma loads every `urma/liburma*` file beside itself, and each registers its operations as it
//! is loaded. With `urma-shim` standing in for the kernel, the unmodified library then lists
//! the machine's devices, without root:
//!
//! ```sh
//! urma run --via-liburma /usr/lib64/liburma.so.0 -- urma devices --provider hw
//! ```
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use urma_abi::{Abi, sysfs, urma_init_attr_t, urma_provider_ops_t};
use urma_c_ops::boundary::{Entry, Failure, Ptr, Result, guard};
use urma_c_ops::{calls, library, table};

/// The layout of the liburma that loaded this.
static ABI: OnceLock<Abi> = OnceLock::new();
/// liburma keeps pointers to the tables as well, but a leak checker may not see those.
static OPS: [AtomicPtr<urma_provider_ops_t>; 2] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; 2];

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    guard("loading the plug-in", register)
}

fn register() -> Result<()> {
    // liburma may have been loaded privately, so it is found by name and not linked. The handle is
    // kept: this library is never loaded anew, so it could not register with a reloaded liburma.
    // SAFETY: this loads nothing.
    let liburma =
        unsafe { libc::dlopen(c"liburma.so.0".as_ptr(), libc::RTLD_NOW | libc::RTLD_NOLOAD) };
    if liburma.is_null() {
        return Err(Failure::invalid("liburma.so.0 is not loaded"));
    }
    let find = |name: &str| {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the handle is open, and the name a C string.
        unsafe { libc::dlsym(liburma, name.as_ptr()) }
    };
    // Newest first, since the oldest ABI's functions are in all of them.
    let mut abis = Abi::ALL.iter().copied();
    let abi = abis.find(|abi| abi.functions().all(|name| !find(name).is_null()));
    let abi = abi.ok_or_else(|| Failure::invalid("this liburma has none of the known ABIs"))?;
    ABI.get_or_init(|| abi);

    type Register = Option<unsafe extern "C" fn(*mut urma_provider_ops_t) -> c_int>;
    // liburma starts each driver, and one provider serves both.
    let tables = [
        table::provider_ops(sysfs::DRIVER, Entry::to(init)),
        table::provider_ops(
            sysfs::BONDING_DRIVER,
            Entry::to(|_: Ptr<urma_init_attr_t>| Ok(())),
        ),
    ];
    // A run that has UMDK's own bonding provider leaves that driver to it.
    let has_ubagg = library::run_dir().is_some_and(|run| run.join("ubagg").exists());
    let drivers = tables.into_iter().take(if has_ubagg { 1 } else { 2 });
    for (kept, ops) in OPS.iter().zip(drivers) {
        kept.store(ops, Ordering::Relaxed);
        // SAFETY: that is the function's signature, and the table is never freed.
        let status = unsafe {
            let register =
                std::mem::transmute::<*mut c_void, Register>(find("urma_register_provider_ops"));
            register.map(|register| register(ops))
        };
        if status != Some(0) {
            return Err(Failure::invalid("this liburma does not take providers"));
        }
    }
    Ok(())
}

/// liburma looks for devices straight after this.
fn init(attr: Ptr<urma_init_attr_t>) -> Result<()> {
    let outside = || Failure::invalid("the plug-in works only under `urma run --via-liburma`");
    library::run_dir().ok_or_else(outside)?;
    library::start(ABI.get().copied().unwrap_or_default(), attr)?;
    library::publish(&library::machine()?).or_else(|failure| calls::urma_uninit().and(Err(failure)))
}
