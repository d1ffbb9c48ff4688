//! Loads liburma, finds out its ABI, and shares its one initialisation.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    ffi::{CStr, OsStr, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    ptr, slice,
};

use libloading::os::unix::{Library as Handle, RTLD_LAZY, RTLD_LOCAL, RTLD_NOW};
use parking_lot::Mutex;
use urma_abi::*;
use urma_provider_api::{Error, InitAttr, Result, Status};

const SONAMES: [&str; 2] = ["liburma.so.0", "liburma.so"];

/// Only one ABI has it, and nothing here calls it.
const OPTIONAL_FUNCTION: &str = "urma_config_perf_attr";

/// A loaded liburma. It is never unloaded, since it may have started threads.
pub(crate) struct Library {
    pub path: PathBuf,
    pub abi: Abi,
    /// Only the functions of `abi`, even if the library exports more.
    pub api: Api,
}

impl Library {
    pub(crate) fn load(path: Option<&Path>) -> Result<Self> {
        let (path, handle) = open(path)?;
        let handle: &Handle = Box::leak(Box::new(handle));
        let find = |name: &str| {
            // SAFETY: only the symbol's address is taken.
            let symbol = unsafe { handle.get::<*mut c_void>(name.as_bytes()) };
            symbol.map_or(ptr::null_mut(), |symbol| *symbol)
        };
        let as_abi = |abi: Abi| -> Result<Self, &str> {
            let mut needed = abi.functions().filter(|&name| name != OPTIONAL_FUNCTION);
            if let Some(missing) = needed.find(|name| find(name).is_null()) {
                return Err(missing);
            }
            let find = |name: &str| match abi.functions().any(|known| known == name) {
                true => find(name),
                false => ptr::null_mut(),
            };
            // SAFETY: no function has changed its signature in any release.
            let api = unsafe { Api::resolve(find) };
            Ok(Self {
                path: path.clone(),
                abi,
                api,
            })
        };

        if is_borrowed(find("urma_init"), &path) {
            let reason = format!("{} looks like {PLUG_IN}", path.display());
            return Err(Error::invalid(reason));
        }
        // The oldest ABI's functions are common to all, and are enough to measure.
        let shown = path.display();
        let probe = as_abi(Abi::V25_12).map_err(|missing| {
            let mut reason =
                format!("{shown} is not a usable liburma: it does not export {missing}");
            if find("urma_init").is_null() {
                reason += &format!(". It may be {PLUG_IN}");
            }
            Error::invalid(reason)
        })?;
        let size = probe.measure_device_attr()?;
        let unknown = |why| {
            unknown_abi(
                &path,
                &format!("its urma_device_attr_t has {size} bytes{why}"),
            )
        };
        let mut known = Abi::ALL.iter().copied();
        let abi = known.find(|&abi| urma_device_attr_t::size_in(abi) == size);
        let abi = abi.ok_or_else(|| unknown(String::new()))?;
        as_abi(abi)
            .map_err(|missing| unknown(format!(" as in {abi}, but it does not export {missing}")))
    }

    /// How many bytes `urma_query_device` writes, which differs in every ABI.
    fn measure_device_attr(&self) -> Result<usize> {
        const UNTOUCHED: u64 = 0xa5a5_a5a5_a5a5_a5a5;
        let _started = self.start(&InitAttr::default())?;
        let mut refusal = None;
        for device in self.devices()? {
            let mut words = vec![UNTOUCHED; 4096];
            let query = function!(self, urma_query_device);
            // SAFETY: the device is the library's, and the buffer is far larger than any layout.
            match query.status(|f| unsafe { f(device, words.as_mut_ptr().cast()) }) {
                Ok(()) => {
                    let last = words.iter().rposition(|&word| word != UNTOUCHED);
                    return Ok(last.map_or(0, |last| (last + 1) * size_of::<u64>()));
                }
                Err(error) => refusal = Some(error.status()),
            }
        }
        let reason = format!(
            "urma_query_device fails on every device of {}",
            self.path.display()
        );
        Err(Error::new(refusal.unwrap_or(Status::ENODEV), reason))
    }

    /// The library's devices, which live until it is stopped. The caller must hold a [`Started`].
    pub(crate) fn devices(&self) -> Result<Vec<*mut urma_device_t>> {
        let mut count = 0;
        // SAFETY: the library has been started, and `count` is writable.
        let list = function!(self, urma_get_device_list).pointer(|f| unsafe { f(&mut count) });
        let mut devices = Vec::new();
        if let Ok(list) = list {
            // SAFETY: the list has `count` entries.
            devices.extend(unsafe { slice::from_raw_parts(list, count.try_into().unwrap_or(0)) });
            // SAFETY: the list is ours to free, and is not used again.
            function!(self, urma_free_device_list).call(|f| unsafe { f(list) })?;
        }
        if devices.is_empty() {
            let path = self.path.display();
            let reason =
                format!("{path} lists no device; is the UB driver loaded (/sys/class/ubcore)?");
            return Err(Error::new(Status::ENODEV, reason));
        }
        Ok(devices)
    }

    /// Calls `urma_init`, unless the process already has (INIT-1).
    pub(crate) fn start(&self, attr: &InitAttr) -> Result<Started> {
        let key = self.api.urma_init.map_or(0, |init| init as usize);
        let mut all = INITIALISED.lock();
        if let Some(users) = all.get_mut(&key) {
            users.count += 1;
            return Ok(Started(key));
        }
        let mut attr = urma_init_attr_t::from(*attr);
        // SAFETY: the lock keeps other initialisations out (THR-1).
        let uninit = match function!(self, urma_init).status(|f| unsafe { f(&mut attr) }) {
            Ok(()) => self.api.urma_uninit,
            // Other code in the process started it, and will stop it.
            Err(error) if error.status() == Status::EEXIST => None,
            Err(error) => {
                let path = self.path.display();
                let reason = format!(
                    "urma_init failed in {path}; is a provider library in the urma/ folder beside it?"
                );
                return Err(Error::new(error.status(), reason));
            }
        };
        all.insert(key, Users { count: 1, uninit });
        Ok(Started(key))
    }
}

pub(crate) fn unknown_abi(path: &Path, why: &str) -> Error {
    let known: Vec<_> = Abi::ALL.iter().map(|abi| abi.name()).collect();
    let (path, known) = (path.display(), known.join(", "));
    Error::invalid(format!(
        "{path} has an unknown ABI: {why}; the known ones are {known}"
    ))
}

const PLUG_IN: &str = "a provider plug-in, which liburma loads itself; put it in the folder \
    urma/ beside a liburma.so.0, and name that library";

/// Whether the function is not in the file at `path`, but in a library that it is linked to.
fn is_borrowed(function: *mut c_void, path: &Path) -> bool {
    // SAFETY: all zeros are a valid `Dl_info`, and a success leaves a C string in it.
    let holder = unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(function, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))
    };
    let holder = holder.map(|name| Path::new(OsStr::from_bytes(name.to_bytes())));
    // A bare name is one that the loader has searched for.
    let named = Some(path).filter(|path| path.components().count() > 1);
    match [holder, named].map(|file| file?.canonicalize().ok()) {
        [Some(holder), Some(named)] => holder != named,
        _ => false,
    }
}

fn open(path: Option<&Path>) -> Result<(PathBuf, Handle)> {
    let candidates = path.map_or(SONAMES.map(Path::new).to_vec(), |path| vec![path]);
    let mut failures = Vec::new();
    for candidate in candidates {
        let name = candidate.display().to_string();
        // SAFETY: running this library's code is what the caller asked for.
        let load = |binding| unsafe { Handle::open(Some(candidate), binding | RTLD_LOCAL) };
        // A plug-in registers as it loads. If it were bound lazily, the loader would end the process.
        let loaded = match load(RTLD_NOW) {
            Err(error) if path.is_some() && needs_liburma(&name, &error.to_string()) => {
                return Err(Error::invalid(format!("{name} looks like {PLUG_IN}")));
            }
            loaded => loaded.or_else(|_| load(RTLD_LAZY)),
        };
        match loaded.map_err(|error| error.to_string()) {
            Ok(handle) => return Ok((candidate.to_owned(), handle)),
            // The loader names the file that it missed, which may be a dependency.
            Err(error) if error.starts_with(&name) => failures.push(error),
            Err(error) => failures.push(format!("{name}: {error}")),
        }
    }
    Err(Error::new(
        Status::ENODEV,
        format!("cannot load liburma: {}", failures.join("; ")),
    ))
}

/// Whether the loader's complaint about the library `name` is that liburma is missing.
fn needs_liburma(name: &str, complaint: &str) -> bool {
    let misses = |soname: &&str| name != *soname && complaint.starts_with(&format!("{soname}:"));
    complaint.contains("undefined symbol: urma_") || SONAMES.iter().any(misses)
}

/// The started libraries, by the address of their `urma_init`, which is the same under any path.
static INITIALISED: Mutex<BTreeMap<usize, Users>> = Mutex::new(BTreeMap::new());

struct Users {
    count: usize,
    uninit: Option<signature::urma_uninit>,
}

/// Keeps a library initialised. The last one calls `urma_uninit`.
pub(crate) struct Started(usize);

impl Clone for Started {
    fn clone(&self) -> Self {
        INITIALISED
            .lock()
            .entry(self.0)
            .and_modify(|users| users.count += 1);
        Self(self.0)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let mut all = INITIALISED.lock();
        let Some(users) = all.get_mut(&self.0) else {
            return;
        };
        users.count -= 1;
        if users.count == 0
            && let Some(uninit) = all.remove(&self.0).and_then(|users| users.uninit)
        {
            // SAFETY: every context holds a `Started`, so none is open. The library is stopped
            // whatever this returns.
            unsafe { uninit() };
        }
    }
}
