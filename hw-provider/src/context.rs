//! An open context, and the locks that keep the library's objects alive while they are in use.
//!
//! - A control call holds the [`Control`] lock throughout. Only control calls free objects, so a
//!   pointer looked up under it stays valid.
//! - A data-path call holds only the table's read lock, and never blocks. Before an object is
//!   freed it is marked as leaving, under the write lock.
//! - A wait holds neither: it sleeps on the descriptor, and asks the library without a timeout.
#![allow(unsafe_code)]

use std::{
    ffi::c_int,
    os::fd::RawFd,
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard, RwLock};
use urma_abi::*;
use urma_provider_api::{
    AsyncEvent, ContextInfo, ContextTag, Device, Error, ListError, Result, Status,
};

use crate::{
    function::Function,
    library::{Library, Started},
    objects::{Handle, Kind, Objects, State},
};

/// How long a deletion waits for another thread to acknowledge events. The library waits for ever.
const ACK_PATIENCE: Duration = Duration::from_secs(5);

/// Acknowledgements signal without the lock, so a waiter looks again this often.
const ACK_RECHECK: Duration = Duration::from_millis(10);

pub(crate) struct Context {
    pub library: Arc<Library>,
    pub info: ContextInfo,
    pub is_bonding: bool,
    pub objects: RwLock<Objects>,
    /// `None` once the context is closed.
    pub open: Mutex<Option<Open>>,
    /// The asynchronous events that were handed out and need an acknowledgement.
    pub events: Mutex<Vec<HeldEvent>>,
    pub acked: Condvar,
}

pub(crate) struct Open {
    pub raw: *mut urma_context_t,
    pub async_fd: RawFd,
    /// Whether the size of `urma_rjetty_t` is known to be right.
    pub rjetty_confirmed: bool,
    pub started: Started,
}

// SAFETY: a context may be used from any thread (THR-1).
unsafe impl Send for Open {}

pub(crate) struct HeldEvent {
    pub event: AsyncEvent,
    /// The address of the object that it is about.
    pub address: usize,
    /// The library wants its own record back, private field and all.
    pub raw: urma_async_event_t,
}

// SAFETY: an event may be acknowledged from any thread.
unsafe impl Send for HeldEvent {}

/// Proof that the context is open, and that no other control call runs.
pub(crate) type Control<'a> = MappedMutexGuard<'a, Open>;

/// A function that takes just one object.
pub(crate) type Unary<H> = Function<unsafe extern "C" fn(*mut <H as Handle>::C) -> c_int>;
type Batch<C> = Function<unsafe extern "C" fn(*mut *mut C, c_int, *mut *mut C) -> c_int>;

/// The ways in which an object goes.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Departure {
    Delete,
    Deactivate,
    Free,
}

impl Context {
    /// # Safety
    /// `raw` must be a new context of `library`, on `device`.
    pub(crate) unsafe fn new(
        library: Arc<Library>,
        started: Started,
        raw: *mut urma_context_t,
        device: &Device,
    ) -> Self {
        // SAFETY: the caller's promise.
        let c = unsafe { raw.read() };
        let tag = ContextTag::unique();
        let rjetty_confirmed = library.abi != Abi::Current;
        Self {
            library,
            info: ContextInfo::new(tag, c.eid.into(), c.eid_index, c.uasid),
            is_bonding: device.is_bonding(),
            objects: RwLock::new(Objects::new(tag)),
            open: Mutex::new(Some(Open {
                raw,
                async_fd: c.async_fd,
                rjetty_confirmed,
                started,
            })),
            events: Mutex::default(),
            acked: Condvar::new(),
        }
    }

    pub(crate) fn control(&self) -> Result<Control<'_>> {
        still_open(self.open.lock())
    }

    /// The pointer to an active object, which is valid while `Control` is held.
    pub(crate) fn find<H: Handle>(&self, _: &Control<'_>, handle: H) -> Result<*mut H::C> {
        Ok(self.objects.read().active(handle)?.pointer())
    }

    /// Deletes, deactivates or frees an object.
    pub(crate) fn remove<H: Handle>(
        &self,
        handle: H,
        how: Departure,
        function: Unary<H>,
    ) -> Result<()> {
        let (_control, pointers, refusal) = self.begin_departure(&[handle], how)?;
        refusal?;
        // A bonding device refuses to delete a queue whose record another thread is polling, and
        // reads a JFC after it has acknowledged its event. So there the data path keeps out.
        let alone = self.is_bonding.then(|| self.objects.write());
        // SAFETY: the object is live, and nothing else uses it any more.
        let result = function.status(|f| unsafe { f(pointers[0]) });
        drop(alone);
        self.end_departure(handle, how, result.is_ok());
        result
    }

    /// Deletes objects up to the first that cannot go.
    pub(crate) fn remove_batch<H: Handle>(
        &self,
        handles: &[H],
        function: Batch<H::C>,
    ) -> Result<(), ListError> {
        let Ok(1..) = c_int::try_from(handles.len()) else {
            return Err(
                Error::invalid(format!("a batch cannot hold {} objects", handles.len())).at(0),
            );
        };
        let how = Departure::Delete;
        let (_control, pointers, refusal) = self
            .begin_departure(handles, how)
            .map_err(|error| error.at(0))?;
        let mut result = refusal.map_err(|error| error.at(pointers.len()));
        let (mut list, mut bad) = (pointers.clone(), std::ptr::null_mut());
        if !list.is_empty()
            // SAFETY: the objects are live and distinct, and nothing else uses them any more.
            && let Err(error) = function.status(|f| unsafe { f(list.as_mut_ptr(), list.len() as c_int, &mut bad) })
        {
            result = Err(error.at(pointers
                .iter()
                .position(|&pointer| pointer == bad)
                .unwrap_or(0)));
        }
        let gone = result
            .as_ref()
            .map_or_else(|error| error.index, |()| pointers.len());
        for (index, &handle) in handles[..pointers.len()].iter().enumerate() {
            self.end_departure(handle, how, index < gone);
        }
        result
    }

    /// Marks objects as leaving, up to the first that cannot, and says why that one cannot.
    ///
    /// It waits here for acknowledgements (JFC-14, EVT-2), where other control calls can go on.
    fn begin_departure<H: Handle>(
        &self,
        handles: &[H],
        how: Departure,
    ) -> Result<Leaving<'_, H::C>> {
        let mut open = self.open.lock();
        let deadline = Instant::now() + ACK_PATIENCE;
        let mut objects = loop {
            let objects = self.objects.write();
            let waits = |&handle: &H| {
                objects
                    .get(handle)
                    .is_ok_and(|object| !object.facts.non_blocking)
                    && self.awaits_acks(&objects, handle)
            };
            let may_go = |handle: &&H| check_departure(&objects, **handle, how).is_ok();
            if Instant::now() >= deadline || !handles.iter().take_while(may_go).any(waits) {
                break objects;
            }
            drop(objects);
            self.acked.wait_for(&mut open, ACK_RECHECK);
        };
        let control = still_open(open)?;
        let mut pointers = Vec::new();
        let refusal = handles.iter().try_for_each(|&handle| {
            check_departure(&objects, handle, how)?;
            if self.awaits_acks(&objects, handle) {
                // The library would hang, or fail after destroying half of it (DEL-7).
                let reason = format!("the {} has unacknowledged events", H::NOUN);
                return Err(Error::new(Status::EAGAIN, reason));
            }
            pointers.push(objects.get(handle)?.pointer());
            objects.update(handle, |object| object.state = State::Leaving);
            Ok(())
        });
        Ok((control, pointers, refusal))
    }

    fn awaits_acks<H: Handle>(&self, objects: &Objects, handle: H) -> bool {
        objects.get(handle).is_ok_and(|object| {
            object.unacked.load(Ordering::Relaxed) > 0
                || self
                    .events
                    .lock()
                    .iter()
                    .any(|held| held.address == object.address)
        })
    }

    fn end_departure<H: Handle>(&self, handle: H, how: Departure, succeeded: bool) {
        let state = match (how, succeeded) {
            (Departure::Delete | Departure::Free, true) => {
                return self.objects.write().remove(handle);
            }
            (Departure::Deactivate, true) | (Departure::Free, false) => State::Inactive,
            (Departure::Delete | Departure::Deactivate, false) => State::Active,
        };
        self.objects
            .write()
            .update(handle, |object| object.state = state);
    }
}

type Leaving<'a, C> = (Control<'a>, Vec<*mut C>, Result<()>);

fn still_open(open: MutexGuard<'_, Option<Open>>) -> Result<Control<'_>> {
    MutexGuard::try_map(open, Option::as_mut).map_err(|_| Error::invalid("the context is closed"))
}

/// Refuses what would leave the library with a dangling pointer (DEL-2 to DEL-4, GRP-2, SEG-5).
fn check_departure<H: Handle>(objects: &Objects, handle: H, how: Departure) -> Result<()> {
    let noun = H::NOUN;
    let object = if how == Departure::Free {
        objects.get(handle)
    } else {
        objects.active(handle)
    }?;
    if how == Departure::Free && object.state == State::Active {
        return Err(Error::invalid(format!(
            "the {noun} is active: deactivate or delete it"
        )));
    }
    if object.pending_on.is_some() {
        return Err(Error::new(
            Status::EAGAIN,
            "the import's notification has not been taken",
        ));
    }
    // An inactive object stays in memory, so only active users mind.
    let used = match how {
        Departure::Deactivate => objects
            .iter()
            .any(|user| user.state == State::Active && user.facts.uses.contains(&object.address)),
        _ => object.users > 0,
    };
    let (status, user) = match H::KIND {
        _ if !used => return Ok(()),
        Kind::JettyGrp => (Status::ENOPERM, "a member"),
        Kind::TokenId => (Status::EINVAL, "a segment"),
        Kind::Target => (Status::FAIL, "a bound jetty"),
        _ => (Status::FAIL, "a queue"),
    };
    Err(Error::new(
        status,
        format!("the {noun} is still used by {user}"),
    ))
}
