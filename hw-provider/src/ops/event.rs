//! Completion events, asynchronous events and notifiers.
#![allow(unsafe_code)]

use std::{
    os::fd::{BorrowedFd, RawFd},
    ptr,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use rustix::event::{PollFd, PollFlags, Timespec};
use urma_abi::*;
use urma_provider_api::*;

use crate::{
    context::{Context, Departure, HeldEvent},
    objects::{Handle, Objects, State},
};

/// The most events that the kernel returns at once (JFC-12).
const BATCH: usize = 16;

/// Closing a descriptor does not wake its waiters, so they look at their object this often.
const RECHECK: Duration = Duration::from_millis(100);

/// What a look for events found.
enum Look<T> {
    Found(T),
    /// Nothing yet; this descriptor will say when.
    Watch(RawFd),
}

/// Looks until something is found, sleeping in between with no lock held. `None` on a timeout.
fn wait<T>(
    timeout: Option<Duration>,
    mut look: impl FnMut() -> Result<Look<T>>,
) -> Result<Option<T>> {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    loop {
        let fd = match look()? {
            Look::Found(found) => return Ok(Some(found)),
            Look::Watch(fd) => fd,
        };
        let left = deadline.map_or(RECHECK, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        });
        if left.is_zero() {
            return Ok(None);
        }
        is_readable(fd, left.min(RECHECK));
    }
}

fn is_readable(fd: RawFd, timeout: Duration) -> bool {
    // SAFETY: it is only watched. If another thread has closed it, the next look finds that out.
    let fd = (fd >= 0).then(|| unsafe { BorrowedFd::borrow_raw(fd) });
    let mut entry = fd.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
    let timeout = Timespec::try_from(timeout).unwrap_or_default();
    rustix::event::poll(entry.as_mut_slice(), Some(&timeout)).is_ok_and(|ready| ready > 0)
}

fn is_blocking(fd: RawFd) -> bool {
    // SAFETY: this only reads flags. On failure every bit is set.
    unsafe { libc::fcntl(fd, libc::F_GETFL) & libc::O_NONBLOCK == 0 }
}

/// What an event is about, and that object's address if it is one.
fn element(raw: &urma_async_event_t, objects: &Objects) -> Option<(Element, Option<usize>)> {
    fn object<H: Handle>(
        objects: &Objects,
        pointer: *mut H::C,
        element: fn(H) -> Element,
    ) -> Option<(Element, Option<usize>)> {
        Some((element(objects.handle(pointer)?), Some(pointer.addr())))
    }
    // SAFETY: the event's type says which member is in use.
    unsafe {
        match raw.event_type {
            URMA_EVENT_JFC_ERR => object(objects, raw.element.jfc, Element::Jfc),
            URMA_EVENT_JFS_ERR => object(objects, raw.element.jfs, Element::Jfs),
            URMA_EVENT_JFR_ERR | URMA_EVENT_JFR_LIMIT => {
                object(objects, raw.element.jfr, Element::Jfr)
            }
            URMA_EVENT_JETTY_ERR | URMA_EVENT_JETTY_LIMIT => {
                object(objects, raw.element.jetty, Element::Jetty)
            }
            URMA_EVENT_JETTY_GRP_ERR => object(objects, raw.element.jetty_grp, Element::JettyGrp),
            URMA_EVENT_PORT_ACTIVE | URMA_EVENT_PORT_DOWN => {
                Some((Element::Port(raw.element.port_id), None))
            }
            URMA_EVENT_EID_CHANGE => Some((Element::Eid(raw.element.eid_idx), None)),
            _ => Some((Element::Device, None)),
        }
    }
}

impl Context {
    /// # Safety
    /// The JFC must be live, and have handed out this many events that are not yet acknowledged.
    unsafe fn ack_completion_events(&self, mut jfc: *mut urma_jfc_t, mut count: u32) -> Result<()> {
        // SAFETY: the caller's promise.
        function!(self.library, urma_ack_jfc).call(|f| unsafe { f(&mut jfc, &mut count, 1) })
    }

    fn take_completion_events(
        &self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
    ) -> Result<Look<usize>> {
        let objects = self.objects.read();
        let jfce: *mut urma_jfce_t = objects.get(jfce)?.pointer();
        let (mut raw, room) = ([ptr::null_mut(); BATCH], jfcs.len().min(BATCH));
        let wait = function!(self.library, urma_wait_jfc);
        // SAFETY: the channel is live while the table is locked, and `raw` has this much room.
        let count = match wait.count(|f| unsafe { f(jfce, room as u32, 0, raw.as_mut_ptr()) }) {
            Err(error) if matches!(error.status().raw(), libc::EINTR | libc::EAGAIN) => 0, // JFC-13
            other => other?.min(room),
        };
        let mut taken = 0;
        for &jfc in &raw[..count] {
            let Some(handle) = objects.handle::<JfcHandle>(jfc) else {
                continue;
            };
            if let Ok(object) = objects.active(handle) {
                object.unacked.fetch_add(1, Relaxed);
                jfcs[taken] = handle;
                taken += 1;
            } else {
                // SAFETY: it is being deleted, and the library waits for this very event first.
                unsafe { self.ack_completion_events(jfc, 1) }?;
            }
        }
        if taken > 0 {
            return Ok(Look::Found(taken));
        }
        // SAFETY: the channel is still live.
        Ok(Look::Watch(unsafe { (*jfce).fd }))
    }

    fn take_async_event(&self) -> Result<Look<AsyncEvent>> {
        let control = self.control()?;
        if !is_readable(control.async_fd, Duration::ZERO) {
            if is_blocking(control.async_fd) {
                return Ok(Look::Watch(control.async_fd));
            }
            // With no event waiting, a bonding device follows a pointer that it never set.
            if self.is_bonding {
                return Err(Error::new(Status::FAIL, "no event waits"));
            }
        }
        let mut raw = urma_async_event_t::default();
        let get = function!(self.library, urma_get_async_event);
        // SAFETY: the context is live.
        get.status(|f| unsafe { f(control.raw, &mut raw) })?;
        let element = element(&raw, &self.objects.read());
        let event_type = EventType::from_raw(raw.event_type);
        let event = event_type
            .zip(element)
            .map(|(kind, (element, _))| AsyncEvent::new(kind, element));
        if let (Some(event), Some((_, Some(address)))) = (event, element) {
            self.events.lock().push(HeldEvent {
                event,
                address,
                raw,
            });
        } else {
            // The caller need not acknowledge this one (EVT-2), so it is not kept.
            // SAFETY: the event has just been handed out.
            function!(self.library, urma_ack_async_event).call(|f| unsafe { f(&mut raw) })?;
        }
        let unknown = || {
            Error::new(
                Status::FAIL,
                format!(
                    "liburma reported an unknown event, of type {}",
                    raw.event_type
                ),
            )
        };
        event.map(Look::Found).ok_or_else(unknown)
    }

    fn take_notifications(
        &self,
        notifier: NotifierHandle,
        max: usize,
    ) -> Result<Look<Vec<Notify>>> {
        let control = self.control()?;
        let notifier = self.find(&control, notifier)?;
        let (mut raw, room) = ([urma_notify_t::default(); BATCH], max.min(BATCH));
        // The call frees failed imports, so posts must keep out.
        let mut objects = self.objects.write();
        let wait = function!(self.library, urma_wait_notify);
        // SAFETY: the notifier is live, and `raw` has this much room.
        let count = wait.count(|f| unsafe { f(notifier, room as u32, raw.as_mut_ptr(), 0) })?;
        let mut found = Vec::new();
        for notify in &raw[..count.min(room)] {
            // SAFETY: both members are pointers.
            let (target, jetty) = unsafe { (notify.subject.tjetty, notify.subject.jetty) };
            let subject = match notify.r#type {
                URMA_IMPORT_JETTY_NOTIFY => objects.handle(target).map(NotifySubject::Import),
                _ => objects.handle(jetty).map(NotifySubject::Bind),
            };
            match (subject, notify.status) {
                (Some(NotifySubject::Import(target)), URMA_SUCCESS) => {
                    objects.update(target, |it| it.pending_on = None)
                }
                (Some(NotifySubject::Import(target)), _) => objects.remove(target),
                _ => {}
            }
            found.extend(
                subject.map(|it| Notify::new(it, Status::from_raw(notify.status), notify.user_ctx)),
            );
        }
        drop(objects);
        for notify in &found {
            if let NotifySubject::Bind(jetty) = notify.subject {
                self.reread(&control, jetty)?;
            }
        }
        if !found.is_empty() || max == 0 {
            return Ok(Look::Found(found));
        }
        // SAFETY: the notifier is still live.
        Ok(Look::Watch(unsafe { (*notifier).fd }))
    }
}

impl EventOps for Context {
    fn create_jfce(&self) -> Result<JfceInfo> {
        let control = self.control()?;
        // SAFETY: the context is live.
        let jfce =
            function!(self.library, urma_create_jfce).pointer(|f| unsafe { f(control.raw) })?;
        let handle = self.objects.write().insert(jfce, State::Active);
        // SAFETY: the library has just made it.
        Ok(JfceInfo::new(handle, unsafe { (*jfce).fd }))
    }

    fn delete_jfce(&self, jfce: JfceHandle) -> Result<()> {
        self.remove(
            jfce,
            Departure::Delete,
            function!(self.library, urma_delete_jfce),
        )
    }

    fn rearm_jfc(&self, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
        let objects = self.objects.read();
        let jfc = objects.active(jfc)?.pointer();
        // SAFETY: the JFC is live while the table is locked.
        function!(self.library, urma_rearm_jfc).status(|f| unsafe { f(jfc, solicited_only) })
    }

    fn wait_jfc(
        &self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        if jfcs.is_empty() {
            return Err(Error::invalid("a wait needs room for at least one event"));
        }
        Ok(wait(timeout, || self.take_completion_events(jfce, jfcs))?.unwrap_or(0))
    }

    fn ack_jfc(&self, events: &[(JfcHandle, u32)]) -> Result<()> {
        let objects = self.objects.read();
        for &(jfc, count) in events {
            let object = objects.active(jfc)?;
            // One too many, and deleting the JFC would never return (JFC-14).
            object
                .unacked
                .fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(count))
                .map_err(|owed| {
                    Error::invalid(format!(
                        "cannot acknowledge {count} event(s) of a JFC that has {owed} outstanding"
                    ))
                })?;
            if count > 0 {
                // SAFETY: the JFC is live while the table is locked, and is owed this many.
                unsafe { self.ack_completion_events(object.pointer(), count) }?;
                self.acked.notify_all();
            }
        }
        Ok(())
    }

    fn async_fd(&self) -> Result<RawFd> {
        Ok(self.control()?.async_fd)
    }

    fn get_async_event(&self) -> Result<AsyncEvent> {
        loop {
            if let Some(event) = wait(None, || self.take_async_event())? {
                return Ok(event);
            }
        }
    }

    fn ack_async_event(&self, event: &AsyncEvent) -> Result<()> {
        if matches!(
            event.element,
            Element::Port(_) | Element::Eid(_) | Element::Device
        ) {
            return Ok(());
        }
        let mut events = self.events.lock();
        let Some(index) = events.iter().position(|held| held.event == *event) else {
            return Err(Error::invalid(
                "the event was not handed out, or is already acknowledged",
            ));
        };
        let mut raw = events.swap_remove(index).raw;
        // SAFETY: a deletion looks at the locked list first, so the event's object is live.
        function!(self.library, urma_ack_async_event).call(|f| unsafe { f(&mut raw) })?;
        self.acked.notify_all();
        Ok(())
    }

    fn create_notifier(&self) -> Result<NotifierInfo> {
        let control = self.control()?;
        // SAFETY: the context is live.
        let notifier =
            function!(self.library, urma_create_notifier).pointer(|f| unsafe { f(control.raw) })?;
        let handle = self.objects.write().insert(notifier, State::Active);
        // SAFETY: the library has just made it.
        Ok(NotifierInfo::new(handle, unsafe { (*notifier).fd }))
    }

    fn delete_notifier(&self, notifier: NotifierHandle) -> Result<()> {
        let control = self.control()?;
        let raw = self.find(&control, notifier)?;
        // The call frees pending imports (IMP-20), so posts must keep out.
        let mut objects = self.objects.write();
        // SAFETY: the notifier is live.
        function!(self.library, urma_delete_notifier).status(|f| unsafe { f(raw) })?;
        let pending = objects
            .iter()
            .filter(|object| object.pending_on == Some(notifier));
        let pending: Vec<TargetHandle> = pending
            .filter_map(|it| objects.handle(it.pointer()))
            .collect();
        pending
            .into_iter()
            .for_each(|target| objects.remove(target));
        objects.remove(notifier);
        Ok(())
    }

    fn wait_notify(
        &self,
        notifier: NotifierHandle,
        max: usize,
        timeout: Option<Duration>,
    ) -> Result<Vec<Notify>> {
        Ok(wait(timeout, || self.take_notifications(notifier, max))?.unwrap_or_default())
    }

    fn ack_notify(&self, _: &[Notify]) -> Result<()> {
        // The library acknowledged them as it handed them out, and now only looks for the slot.
        let (control, ack) = (self.control()?, function!(self.library, urma_ack_notify));
        // SAFETY: the context is live, and the list is empty.
        ack.status(|f| unsafe { f(control.raw, 0, &mut urma_notify_t::default()) })
    }
}
