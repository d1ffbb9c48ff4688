//! Completion events, asynchronous events and notifiers.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use urma_provider_api::{
    AsyncEvent, Error, EventOps, JfcHandle, JfceHandle, JfceInfo, NotifierHandle, NotifierInfo,
    Notify, Result, Status,
};

use super::Context;
use crate::engine::Bell;
use crate::engine::control::{Control, events, notifier};

impl EventOps for Context {
    fn create_jfce(&self) -> Result<JfceInfo> {
        let create = |control: &mut Control<'_>| {
            events::create_jfce(control).map(|jfce| (jfce, Bell::Jfce(jfce)))
        };
        self.runner
            .call("create_jfce", |pump| pump.add_doorbell(create))
            .map(|(jfce, fd)| JfceInfo::new(jfce, fd))
    }

    fn delete_jfce(&self, jfce: JfceHandle) -> Result<()> {
        self.runner.call("delete_jfce", |pump| {
            events::delete_jfce(&mut pump.control(), jfce)
                .map(|()| pump.remove_doorbell(Bell::Jfce(jfce)))
        })
    }

    fn rearm_jfc(&self, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
        self.runner.note_waiting();
        self.runner.call("rearm_jfc", |pump| {
            pump.engine().stop_gathering();
            events::rearm(&mut pump.control(), jfc, solicited_only)
        })
    }

    fn wait_jfc(
        &self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        let take = |control: &mut Control<'_>| {
            Ok(Some(events::take_jfc_events(control, jfce, jfcs)?).filter(|&count| count > 0))
        };
        self.runner
            .wait("wait_jfc", Bell::Jfce(jfce), timeout, take)
            .map(Option::unwrap_or_default)
    }

    fn ack_jfc(&self, events: &[(JfcHandle, u32)]) -> Result<()> {
        // One stale handle must not leave the other JFCs undeletable.
        self.runner.call("ack_jfc", |pump| {
            let mut first_error = None;
            for &(jfc, count) in events {
                first_error =
                    first_error.or(events::ack_jfc_events(&mut pump.control(), jfc, count).err());
            }
            first_error.map_or(Ok(()), Err)
        })
    }

    fn async_fd(&self) -> Result<RawFd> {
        self.runner.call("async_fd", |pump| {
            Ok(pump.doorbell(Bell::AsyncEvents)?.as_raw_fd())
        })
    }

    fn get_async_event(&self) -> Result<AsyncEvent> {
        const NAME: &str = "get_async_event";
        let is_non_blocking = self
            .runner
            .call(NAME, |pump| pump.doorbell(Bell::AsyncEvents))?
            .is_non_blocking();
        let event = self.runner.wait(
            NAME,
            Bell::AsyncEvents,
            is_non_blocking.then_some(Duration::ZERO),
            |control| Ok(events::take_async_event(control)),
        )?;
        let why = if is_non_blocking {
            "no event waits, and async_fd is non-blocking [EVT-1]"
        } else {
            "a signal ended the wait"
        };
        event.ok_or(Error::new(Status::FAIL, why))
    }

    fn wait_async_event(&self, timeout: Option<Duration>) -> Result<Option<AsyncEvent>> {
        let take = |control: &mut Control<'_>| Ok(events::take_async_event(control));
        self.runner
            .wait("wait_async_event", Bell::AsyncEvents, timeout, take)
    }

    fn ack_async_event(&self, event: &AsyncEvent) -> Result<()> {
        self.runner.call("ack_async_event", |pump| {
            events::ack_async_event(&mut pump.control(), event)
        })
    }

    fn create_notifier(&self) -> Result<NotifierInfo> {
        let create = |control: &mut Control<'_>| {
            notifier::create(control).map(|notifier| (notifier, Bell::Notifier(notifier)))
        };
        self.runner
            .call("create_notifier", |pump| pump.add_doorbell(create))
            .map(|(notifier, fd)| NotifierInfo::new(notifier, fd))
    }

    fn delete_notifier(&self, notifier: NotifierHandle) -> Result<()> {
        self.runner.call("delete_notifier", |pump| {
            notifier::delete(&mut pump.control(), notifier)
                .map(|()| pump.remove_doorbell(Bell::Notifier(notifier)))
        })
    }

    fn wait_notify(
        &self,
        notifier: NotifierHandle,
        max: usize,
        timeout: Option<Duration>,
    ) -> Result<Vec<Notify>> {
        let take = |control: &mut Control<'_>| {
            Ok(Some(notifier::take(control, notifier, max)?).filter(|results| !results.is_empty()))
        };
        self.runner
            .wait("wait_notify", Bell::Notifier(notifier), timeout, take)
            .map(Option::unwrap_or_default)
    }

    fn ack_notify(&self, _: &[Notify]) -> Result<()> {
        self.runner.call("ack_notify", |_| Ok(()))
    }
}
