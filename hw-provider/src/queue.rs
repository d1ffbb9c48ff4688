//! What JFCs, JFSs, JFRs and jetties have in common: their life cycle, options and attributes.
#![allow(unsafe_code)]

use std::{
    ffi::{c_int, c_void},
    ptr,
};

use urma_abi::{convert::*, *};
use urma_provider_api::*;

use crate::{
    context::{Context, Control, Unary},
    function::Function,
    objects::{Facts, Handle, Objects, State},
};

/// The handle of a queue, and how its configuration crosses to C and back.
pub(crate) trait Queue: Handle {
    type Cfg;
    type CCfg: Layout;

    fn to_c(cfg: &Self::Cfg, objects: &Objects, abi: Abi) -> Result<Self::CCfg>;

    fn from_c(c: &Self::CCfg, objects: &Objects) -> Result<Self::Cfg>;

    /// Reads field by field, since older ABIs have shorter structs.
    ///
    /// # Safety
    /// `queue` must be live.
    unsafe fn read(queue: *mut Self::C, abi: Abi) -> (urma_jetty_id_t, Self::CCfg, Facts);
}

/// The order type to pass to the library.
///
/// Older ones never replace the default (NEW-11), and compare order types as numbers (IMP-12). So
/// for them a mode's own order is always spelled as the default.
pub(crate) fn order_for(abi: Abi, order: OrderType, mode: TransMode) -> OrderType {
    let is_default = order == OrderType::Default.resolve(mode);
    if is_default && abi != Abi::Current {
        OrderType::Default
    } else {
        order
    }
}

type Create<Cfg, C> = Function<unsafe extern "C" fn(*mut urma_context_t, *mut Cfg) -> *mut C>;
type Alloc<Cfg, C> =
    Function<unsafe extern "C" fn(*mut urma_context_t, *mut Cfg, *mut *mut C) -> c_int>;
type Access<C> = Function<unsafe extern "C" fn(*mut C, u64, *mut c_void, u32) -> c_int>;
type Modify<C, Attr> = Function<unsafe extern "C" fn(*mut C, *mut Attr) -> c_int>;
type Query<C, Cfg, Attr> = Function<unsafe extern "C" fn(*mut C, *mut Cfg, *mut Attr) -> c_int>;
type Flush<C> = Function<unsafe extern "C" fn(*mut C, c_int, *mut urma_cr_t) -> c_int>;

/// A queue's handle, id and granted configuration.
type Granted<Q> = (Q, JettyId, <Q as Queue>::Cfg);

impl Context {
    pub(crate) fn create<Q: Queue>(
        &self,
        cfg: &Q::Cfg,
        function: Create<Q::CCfg, Q::C>,
    ) -> Result<Granted<Q>> {
        let control = self.control()?;
        let mut cfg = self.configuration::<Q>(&control, cfg)?;
        // SAFETY: the context and the objects in `cfg` are live.
        let queue = function.pointer(|f| unsafe { f(control.raw, cfg.as_mut_ptr()) })?;
        let handle = self.objects.write().insert(queue, State::Active);
        self.granted(&control, handle)
    }

    pub(crate) fn alloc<Q: Queue>(
        &self,
        cfg: &Q::Cfg,
        function: Alloc<Q::CCfg, Q::C>,
    ) -> Result<Q> {
        let control = self.control()?;
        let (mut cfg, mut queue) = (self.configuration::<Q>(&control, cfg)?, ptr::null_mut());
        // SAFETY: the context and the objects in `cfg` are live.
        function.status(|f| unsafe { f(control.raw, cfg.as_mut_ptr(), &mut queue) })?;
        let handle = self
            .objects
            .write()
            .insert(function.pointer(|_| queue)?, State::Inactive);
        self.reread(&control, handle)?;
        Ok(handle)
    }

    pub(crate) fn activate<Q: Queue>(&self, handle: Q, function: Unary<Q>) -> Result<Granted<Q>> {
        let control = self.control()?;
        let queue = self.objects.read().get(handle)?.pointer();
        // SAFETY: the queue is live.
        function.status(|f| unsafe { f(queue) })?;
        self.objects
            .write()
            .update(handle, |object| object.state = State::Active);
        self.granted(&control, handle)
    }

    pub(crate) fn set_opt<Q: Queue>(
        &self,
        handle: Q,
        opt: Opt,
        value: OptValue,
        function: Access<Q::C>,
    ) -> Result<()> {
        let control = self.control()?;
        let objects = self.objects.read();
        let queue = objects.get(handle)?.pointer();
        let plain = opt_to_c(self.library.abi, opt, with_locks(value))?;
        let mut word = match value {
            OptValue::Jfc(jfc) => objects.pointer(jfc)?.expose_provenance() as u64,
            OptValue::Jfce(jfce) => objects.pointer(jfce)?.expose_provenance() as u64,
            OptValue::Jfr(jfr) => objects.pointer(jfr)?.expose_provenance() as u64,
            OptValue::JettyGrp(group) => objects.pointer(group)?.expose_provenance() as u64,
            _ => plain,
        };
        drop(objects);
        if opt_is_ring_address(opt) {
            return Err(Error::invalid(format!(
                "{opt} would have the device write to any address"
            )));
        }
        let len = opt_len(opt)? as u32;
        // SAFETY: the queue and any object in `word` are live, and `len` is at most 8.
        let result =
            function.status(|f| unsafe { f(queue, opt.raw(), (&raw mut word).cast(), len) });
        // The library may have stored the value before it failed.
        self.reread(&control, handle)?;
        result
    }

    pub(crate) fn get_opt<Q: Queue>(
        &self,
        handle: Q,
        opt: Opt,
        function: Access<Q::C>,
    ) -> Result<OptValue> {
        let _control = self.control()?;
        let queue = self.objects.read().get(handle)?.pointer();
        let (mut word, len) = (0_u64, opt_len(opt)? as u32);
        // SAFETY: the queue is live, and `len` is at most 8.
        function.status(|f| unsafe { f(queue, opt.raw(), (&raw mut word).cast(), len) })?;
        let (objects, address) = (
            self.objects.read(),
            ptr::without_provenance_mut::<()>(word as usize),
        );
        Ok(match opt_from_c(self.library.abi, opt, word)? {
            OptValue::Jfc(_) => OptValue::Jfc(objects.handle(address.cast())),
            OptValue::Jfce(_) => OptValue::Jfce(objects.handle(address.cast())),
            OptValue::Jfr(_) => OptValue::Jfr(objects.handle(address.cast())),
            OptValue::JettyGrp(_) => OptValue::JettyGrp(objects.handle(address.cast())),
            plain => plain,
        })
    }

    pub(crate) fn modify<Q: Queue, A>(
        &self,
        handle: Q,
        mut attr: A,
        function: Modify<Q::C, A>,
    ) -> Result<()> {
        let control = self.control()?;
        let queue = self.find(&control, handle)?;
        // SAFETY: the queue is live and active.
        function.status(|f| unsafe { f(queue, &mut attr) })
    }

    /// The attributes come back without a mask, which the library leaves clear.
    pub(crate) fn query<Q: Queue, A>(
        &self,
        handle: Q,
        mut attr: A,
        function: Query<Q::C, Q::CCfg, A>,
    ) -> Result<(Q::Cfg, A)> {
        let control = self.control()?;
        let queue = self.find(&control, handle)?;
        let mut cfg = InAbi::new(self.library.abi, self.reread(&control, handle)?.1);
        // SAFETY: the queue is live and active, and `cfg` has the library's layout.
        function.status(|f| unsafe { f(queue, cfg.as_mut_ptr(), &mut attr) })?;
        Ok((Q::from_c(&cfg.get(), &self.objects.read())?, attr))
    }

    pub(crate) fn flush<Q: Queue>(
        &self,
        handle: Q,
        crs: &mut [Cr],
        function: Flush<Q::C>,
    ) -> Result<usize> {
        let control = self.control()?;
        let queue = self.find(&control, handle)?;
        let mut raw = vec![urma_cr_t::default(); crs.len()];
        let room = raw.len().try_into().unwrap_or(c_int::MAX);
        // SAFETY: the queue is live and active, and `raw` has this much room.
        let count = function.count(|f| unsafe { f(queue, room, raw.as_mut_ptr()) })?;
        raw.truncate(count);
        for (cr, raw) in crs.iter_mut().zip(&raw) {
            *cr = raw.into();
            // The library leaves `user_data` 0 here (CR-12).
            cr.queue = self.objects.read().queue(queue.addr());
        }
        Ok(raw.len())
    }

    /// Reads a queue's id and configuration, and brings the table up to date with them.
    pub(crate) fn reread<Q: Queue>(
        &self,
        _: &Control<'_>,
        handle: Q,
    ) -> Result<(urma_jetty_id_t, Q::CCfg)> {
        let mut objects = self.objects.write();
        // SAFETY: the queue is in the table, so it is live.
        let (id, cfg, facts) = unsafe { Q::read(objects.get(handle)?.pointer(), self.library.abi) };
        objects.set_facts(handle, facts);
        Ok((id, cfg))
    }

    fn granted<Q: Queue>(&self, control: &Control<'_>, handle: Q) -> Result<Granted<Q>> {
        let (id, cfg) = self.reread(control, handle)?;
        self.objects.write().set_id(handle, Some(id.id));
        Ok((handle, id.into(), Q::from_c(&cfg, &self.objects.read())?))
    }

    fn configuration<Q: Queue>(&self, _: &Control<'_>, cfg: &Q::Cfg) -> Result<InAbi<Q::CCfg>> {
        let abi = self.library.abi;
        Ok(InAbi::new(abi, Q::to_c(cfg, &self.objects.read(), abi)?))
    }
}

/// Every method may be called from many threads, so the driver must keep its locks (THR-2).
fn with_locks(value: OptValue) -> OptValue {
    match value {
        OptValue::JfcFlag(flags) => OptValue::JfcFlag(flags - JfcFlags::LOCK_FREE),
        OptValue::JfsFlag(flags, order) => OptValue::JfsFlag(flags - JfsFlags::LOCK_FREE, order),
        OptValue::JfrFlag(flags, order, policy) => {
            OptValue::JfrFlag(flags - JfrFlags::LOCK_FREE, order, policy)
        }
        other => other,
    }
}

/// Setting these lends memory, which a safe method cannot do.
fn opt_is_ring_address(opt: Opt) -> bool {
    let rings = [
        URMA_JFS_SQE_BASE_ADDR,
        URMA_JFR_RQE_BASE_ADDR,
        URMA_JFC_CQE_BASE_ADDR,
    ];
    let doorbells = [URMA_JFS_DB_ADDR, URMA_JFR_DB_ADDR, URMA_JFC_DB_ADDR];
    rings.contains(&opt.raw()) || doorbells.contains(&opt.raw())
}
