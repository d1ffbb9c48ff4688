//! Devices and the life of contexts.
#![allow(unsafe_code)]

use std::{
    fmt,
    path::Path,
    slice,
    sync::{Arc, Weak},
};

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use urma_abi::{convert::name_from_c, *};
use urma_provider_api::{
    Device, DeviceAttr, EidInfo, Error, InitAttr, Ops, Result, Status, TransportType, prelude::*,
};

use crate::{
    context::Context,
    library::{Library, Started},
};

/// The provider over a real liburma.
///
/// Several may use one library: the first `init` starts it, and the last `uninit` stops it.
pub struct HwProvider {
    library: Arc<Library>,
    session: Mutex<Option<Session>>,
}

/// The time from `init` to `uninit`.
struct Session {
    started: Started,
    contexts: Vec<Weak<Context>>,
}

impl HwProvider {
    /// Loads `library`, or else `liburma.so.0` or `liburma.so` from the loader's search path.
    ///
    /// Finding out the ABI takes a device, so this starts the library for a moment.
    ///
    /// # Errors
    /// ENODEV if the library or any device is missing; EINVAL if a function is missing or the ABI is
    /// unknown; the library's own status if it does not start. The reason says what was tried.
    pub fn load(library: Option<&Path>) -> Result<Self> {
        Ok(Self {
            library: Arc::new(Library::load(library)?),
            session: Mutex::new(None),
        })
    }

    /// The layout that the library was found to have.
    pub fn abi(&self) -> Abi {
        self.library.abi
    }

    /// The path or name under which the library was loaded.
    pub fn library(&self) -> &Path {
        &self.library.path
    }

    fn session(&self) -> Result<MappedMutexGuard<'_, Session>> {
        MutexGuard::try_map(self.session.lock(), Option::as_mut)
            .map_err(|_| Error::new(Status::ENODEV, "the provider is not initialised"))
    }

    fn find(&self, _: &Session, device: &Device) -> Result<*mut urma_device_t> {
        // SAFETY: devices live as long as the session.
        let named = |&raw: &*mut urma_device_t| name_from_c(unsafe { &(*raw).name }) == device.name;
        self.library
            .devices()?
            .into_iter()
            .find(named)
            .ok_or_else(|| {
                let (path, name) = (self.library().display(), &device.name);
                Error::new(
                    Status::ENODEV,
                    format!("{path} has no device named {name:?}"),
                )
            })
    }

    /// `None` for a kind of device that has no name here.
    fn describe(&self, _: &Session, raw: *mut urma_device_t) -> Option<Device> {
        // SAFETY: devices live as long as the session.
        let (name, kind) = unsafe { (name_from_c(&(*raw).name), (*raw).r#type) };
        let kind = TransportType::from_raw(kind.try_into().ok()?)?;
        let (mut count, mut eids) = (0, Vec::new());
        // SAFETY: as above. It fails if the device has no EID (INIT-3).
        let list =
            function!(self.library, urma_get_eid_list).pointer(|f| unsafe { f(raw, &mut count) });
        if let Ok(list) = list {
            // SAFETY: the list has `count` entries.
            let entries = unsafe { slice::from_raw_parts(list, count as usize) };
            eids.extend(entries.iter().copied().map(EidInfo::from));
            let free = function!(self.library, urma_free_eid_list);
            // SAFETY: the list is ours to free, and is not used again.
            free.call(|f| unsafe { f(list) }).ok()?;
        }
        Some(Device::new(name, kind, eids))
    }
}

impl fmt::Debug for HwProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HwProvider")
            .field("library", &self.library())
            .field("abi", &self.abi())
            .finish()
    }
}

impl Provider for HwProvider {
    fn name(&self) -> &str {
        "hw"
    }

    fn init(&self, attr: &InitAttr) -> Result<()> {
        let mut session = self.session.lock();
        if session.is_some() {
            return Err(Error::new(
                Status::EEXIST,
                "the provider is already initialised",
            ));
        }
        *session = Some(Session {
            started: self.library.start(attr)?,
            contexts: Vec::new(),
        });
        Ok(())
    }

    fn uninit(&self) -> Result<()> {
        let Some(session) = self.session.lock().take() else {
            return Ok(());
        };
        // `urma_uninit` would leave their memory registered with the device.
        let open = session.contexts.iter().filter_map(Weak::upgrade);
        open.map(|context| context.tear_down())
            .fold(Ok(()), Result::and)
    }

    fn devices(&self) -> Result<Vec<Device>> {
        let session = self.session()?;
        let listed = self.library.devices()?.into_iter();
        let mut devices: Vec<_> = listed
            .filter_map(|raw| self.describe(&session, raw))
            .collect();
        if devices.is_empty() {
            let reason = format!(
                "{} lists no device of a known kind",
                self.library().display()
            );
            return Err(Error::new(Status::ENODEV, reason));
        }
        // liburma's order is that of a directory, which differs between hosts and boots.
        devices.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(devices)
    }

    fn query_device(&self, device: &Device) -> Result<DeviceAttr> {
        let session = self.session()?;
        let raw = self.find(&session, device)?;
        let mut attr = InAbi::new(self.abi(), urma_device_attr_t::default());
        let query = function!(self.library, urma_query_device);
        // SAFETY: the device is live, and `attr` has the library's layout.
        query.status(|f| unsafe { f(raw, attr.as_mut_ptr()) })?;
        Ok((&attr.get()).into())
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        let mut session = self.session()?;
        let found = self.find(&session, device)?;
        let create = function!(self.library, urma_create_context);
        // SAFETY: the device is live.
        let raw = create.pointer(|f| unsafe { f(found, eid_index) })?;
        // SAFETY: the library has just made it.
        let context = Arc::new(unsafe {
            Context::new(self.library.clone(), session.started.clone(), raw, device)
        });
        session
            .contexts
            .retain(|context| context.strong_count() > 0);
        session.contexts.push(Arc::downgrade(&context));
        Ok(context)
    }

    fn delete_context(&self, context: &dyn Ops) -> Result<()> {
        let tag = context.info().tag;
        let contexts = self
            .session
            .lock()
            .as_ref()
            .map(|session| session.contexts.clone());
        let mut ours = contexts.iter().flatten().filter_map(Weak::upgrade);
        let context = ours.find(|context| context.info().tag == tag);
        context
            .ok_or_else(|| Error::invalid("the context is not open on this provider"))?
            .delete()
    }

    fn get_uasid(&self) -> Result<u32> {
        let (_session, mut uasid) = (self.session()?, 0);
        // SAFETY: the library is started, and `uasid` is writable.
        function!(self.library, urma_get_uasid).status(|f| unsafe { f(&mut uasid) })?;
        Ok(uasid)
    }
}
