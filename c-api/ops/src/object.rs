//! C's pointers to contexts and their objects, and the handles behind them.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use soft_urma::SoftProvider;
use soft_urma::bonding::Bond;
use urma_abi::*;
use urma_provider_api::{self as api, NotifierHandle, Ops};

use crate::boundary::{Failure, Ptr, Result};
use crate::pool::{Pool, Slot};

/// A deleted context keeps its memory while in quarantine, so that is short.
static CONTEXTS: Pool<urma_context_t, ContextState> = Pool::new(8);
const OBJECT_QUARANTINE: usize = 4096;

pub(crate) struct ContextState {
    pub(crate) provider: Arc<SoftProvider>,
    /// The name of its device.
    pub(crate) device: String,
    pub(crate) ops: Arc<dyn Ops>,
    /// Its bonding device's own interface, if it is on one.
    pub(crate) bond: Option<Arc<Bond>>,
    /// The address of each object, by kind and key, for records and events that name a handle.
    addresses: RwLock<BTreeMap<(u8, u64), usize>>,
    /// Asynchronous imports whose results have not been taken.
    pub(crate) pending: Mutex<Vec<(NotifierHandle, Object<Target>)>>,
}

/// A context that was open when it was looked up.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    slot: &'static Slot<urma_context_t, ContextState>,
    pub(crate) state: &'static ContextState,
}

impl Context {
    pub(crate) fn insert(
        provider: Arc<SoftProvider>,
        device: String,
        ops: Arc<dyn Ops>,
        c: urma_context_t,
    ) -> *mut urma_context_t {
        let slot = CONTEXTS.insert(ContextState {
            bond: provider.bond(&*ops),
            provider,
            device,
            ops,
            addresses: RwLock::default(),
            pending: Mutex::default(),
        });
        // SAFETY: the slot is new, so nothing else uses it.
        unsafe { slot.as_ptr().write(c) };
        slot.as_ptr()
    }

    pub(crate) fn get(pointer: Ptr<urma_context_t>) -> Result<Self> {
        Self::at(pointer.raw())
    }

    pub(crate) fn at(pointer: *const urma_context_t) -> Result<Self> {
        let (slot, state) = live(&CONTEXTS, pointer, "context")?;
        Ok(Self { slot, state })
    }

    pub(crate) fn release(self) {
        CONTEXTS.release(self.slot);
    }

    pub(crate) fn as_ptr(self) -> *mut urma_context_t {
        self.slot.as_ptr()
    }

    /// Calls the provider.
    #[inline]
    pub(crate) fn call<T>(self, call: impl FnOnce(&dyn Ops) -> api::Result<T>) -> Result<T> {
        call(&*self.state.ops).map_err(Failure::of_provider)
    }

    /// Calls the provider for as long as it takes, even if the context is deleted meanwhile.
    pub(crate) fn wait<T>(self, call: impl FnOnce(&dyn Ops) -> api::Result<T>) -> Result<T> {
        call(&*Arc::clone(&self.state.ops)).map_err(Failure::of_provider)
    }

    /// The pointer to an object of this context, or null.
    #[inline]
    pub(crate) fn pointer<K: Kind>(self, handle: impl Into<Option<K::Handle>>) -> *mut K::C {
        let find = |handle| self.state.addresses.read().get(&K::name(handle)).copied();
        std::ptr::with_exposed_provenance_mut(handle.into().and_then(find).unwrap_or(0))
    }
}

#[inline]
fn live<C, S>(
    pool: &'static Pool<C, S>,
    pointer: *const C,
    noun: &str,
) -> Result<(&'static Slot<C, S>, &'static S)> {
    let slot = pool.find(pointer);
    match slot
        .filter(|slot| slot.is_live())
        .and_then(|slot| Some((slot, slot.state()?)))
    {
        Some(found) => Ok(found),
        None => Err(not_live(noun, pointer.addr(), slot.is_some())),
    }
}

#[cold]
fn not_live(noun: &str, address: usize, once_ours: bool) -> Failure {
    Failure::invalid(match address {
        0 => format!("the {noun} is NULL"),
        _ if once_ours => {
            let reason = format!("the {noun} at {address:#x} has already been released");
            crate::check::note_released(&reason);
            reason
        }
        _ => format!("{address:#x} does not point to any {noun} of this library"),
    })
}

/// A kind of object that a context owns.
pub(crate) trait Kind: Sized + 'static {
    type C: 'static;
    type Handle: Copy + Default + Send + Sync + 'static;
    const NOUN: &str;

    fn pool() -> &'static Pool<Self::C, (Context, Self::Handle)>;
    /// Tells the object from all others of its context.
    fn name(handle: Self::Handle) -> (u8, u64);
    fn context_field(c: &mut Self::C) -> &mut *mut urma_context_t;
}

macro_rules! kinds {
    ($($kind:ident($c:ty, $handle:ident, $noun:literal),)*) => {
        enum Number { $($kind),* }
        $(
            pub(crate) enum $kind {}

            impl Kind for $kind {
                type C = $c;
                type Handle = api::$handle;
                const NOUN: &str = $noun;

                #[inline]
                fn pool() -> &'static Pool<$c, (Context, api::$handle)> {
                    static POOL: Pool<$c, (Context, api::$handle)> = Pool::new(OBJECT_QUARANTINE);
                    &POOL
                }

                #[inline]
                fn name(handle: api::$handle) -> (u8, u64) {
                    (Number::$kind as u8, handle.key())
                }

                fn context_field(c: &mut $c) -> &mut *mut urma_context_t {
                    &mut c.urma_ctx
                }
            }
        )*
    };
}

kinds! {
    Jfc(urma_jfc_t, JfcHandle, "JFC"),
    Jfce(urma_jfce_t, JfceHandle, "JFCE"),
    Jfs(urma_jfs_t, JfsHandle, "JFS"),
    Jfr(urma_jfr_t, JfrHandle, "JFR"),
    Jetty(urma_jetty_t, JettyHandle, "jetty"),
    Group(urma_jetty_grp_t, JettyGrpHandle, "jetty group"),
    Target(urma_target_jetty_t, TargetHandle, "imported queue"),
    LocalSeg(urma_target_seg_t, SegHandle, "registered segment"),
    ImportedSeg(urma_target_seg_t, TargetSegHandle, "imported segment"),
    TokenId(urma_token_id_t, TokenIdHandle, "token id"),
    Notifier(urma_notifier_t, NotifierHandle, "notifier"),
}

/// An object that was live when it was looked up.
pub(crate) struct Object<K: Kind> {
    slot: &'static Slot<K::C, (Context, K::Handle)>,
    pub(crate) context: Context,
    pub(crate) handle: K::Handle,
}

impl<K: Kind> Clone for Object<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K: Kind> Copy for Object<K> {}

impl<K: Kind> Object<K> {
    /// Makes the C struct for a new handle: all zeros, but for its context.
    pub(crate) fn insert(context: Context, handle: K::Handle) -> Self {
        let slot = K::pool().insert((context, handle));
        let object = Self {
            slot,
            context,
            handle,
        };
        object.update(|c| *K::context_field(c) = context.as_ptr());
        let address = slot.as_ptr().expose_provenance();
        let mut addresses = context.state.addresses.write();
        addresses.insert(K::name(handle), address);
        object
    }

    #[inline]
    pub(crate) fn get(pointer: Ptr<K::C>) -> Result<Self> {
        Self::at(pointer.raw())
    }

    #[inline]
    pub(crate) fn at(pointer: *const K::C) -> Result<Self> {
        let (slot, &(context, handle)) = live(K::pool(), pointer, K::NOUN)?;
        Ok(Self {
            slot,
            context,
            handle,
        })
    }

    /// The handle behind a pointer that may be null.
    pub(crate) fn optional(pointer: *const K::C) -> Result<Option<K::Handle>> {
        let object = (!pointer.is_null()).then(|| Self::at(pointer));
        Ok(object.transpose()?.map(|object| object.handle))
    }

    /// The handle behind a pointer in a request. Whether a stale one fails the post or the request
    /// is for the provider to say, so it is passed on; one that was never ours names nothing.
    #[inline]
    pub(crate) fn named(pointer: *const K::C) -> K::Handle {
        let state = K::pool().find(pointer).and_then(Slot::state);
        state.map(|&(_, handle)| handle).unwrap_or_default()
    }

    pub(crate) fn as_ptr(self) -> *mut K::C {
        self.slot.as_ptr()
    }

    /// Reads from the C struct.
    #[inline]
    pub(crate) fn read<T>(self, read: impl FnOnce(&K::C) -> T) -> T {
        // SAFETY: the storage is permanent, and any bytes are a valid C struct.
        read(unsafe { &*self.as_ptr() })
    }

    /// Changes the C struct, and returns the pointer to it.
    pub(crate) fn update(self, change: impl FnOnce(&mut K::C)) -> *mut K::C {
        // SAFETY: as in `read`; C may not use an object while a call changes it (THR-1).
        change(unsafe { &mut *self.as_ptr() });
        self.as_ptr()
    }

    /// Calls the provider about this object.
    #[inline]
    pub(crate) fn call<T>(
        self,
        call: impl FnOnce(&dyn Ops, K::Handle) -> api::Result<T>,
    ) -> Result<T> {
        self.context.call(|ops| call(ops, self.handle))
    }

    /// Asks the provider to destroy this object, and releases it if that succeeds.
    pub(crate) fn destroy(
        self,
        destroy: impl FnOnce(&dyn Ops, K::Handle) -> api::Result<()>,
    ) -> Result<()> {
        self.call(destroy)?;
        self.release();
        Ok(())
    }

    /// Makes C's pointer stale.
    pub(crate) fn release(self) {
        let mut addresses = self.context.state.addresses.write();
        if addresses.remove(&K::name(self.handle)).is_some() {
            K::pool().release(self.slot);
        }
    }
}

impl Object<Target> {
    /// Replaces the C struct, whose layout depends on the ABI.
    pub(crate) fn store(self, abi: Abi, mut c: urma_target_jetty_t) {
        c.urma_ctx = self.context.as_ptr();
        // SAFETY: a slot has room for every layout, and C has not seen this one yet.
        unsafe { c.store(abi, self.as_ptr()) };
    }
}
