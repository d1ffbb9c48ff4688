//! Completion events, asynchronous events and notifiers.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Duration;

use urma_provider_api::{
    AsyncEvent, Error, EventOps, JfcHandle, JfceHandle, JfceInfo, NotifierHandle, NotifierInfo,
    Notify, Result, Status,
};

use super::Context;
use crate::engine::{Bell, Engine};

impl EventOps for Context {
    fn create_jfce(&self) -> Result<JfceInfo> {
        let create =
            |engine: &mut Engine| engine.create_jfce().map(|jfce| (jfce, Bell::Jfce(jfce)));
        self.runner
            .call("create_jfce", |pump| pump.add_doorbell(create))
            .map(|(jfce, fd)| JfceInfo::new(jfce, fd))
    }

    fn delete_jfce(&self, jfce: JfceHandle) -> Result<()> {
        self.runner.call("delete_jfce", |pump| {
            pump.engine()
                .delete_jfce(jfce)
                .map(|()| pump.remove_doorbell(Bell::Jfce(jfce)))
        })
    }

    fn rearm_jfc(&self, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
        self.runner.note_waiting();
        self.runner.call("rearm_jfc", |pump| {
            pump.engine().stop_gathering();
            pump.engine().rearm(jfc, solicited_only)
        })
    }

    fn wait_jfc(
        &self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        let take = |engine: &mut Engine| {
            Ok(Some(engine.take_jfc_events(jfce, jfcs)?).filter(|&count| count > 0))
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
                first_error = first_error.or(pump.engine().ack_jfc_events(jfc, count).err());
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
            |engine| Ok(engine.take_async_event()),
        )?;
        let why = if is_non_blocking {
            "no event waits, and async_fd is non-blocking [EVT-1]"
        } else {
            "a signal ended the wait"
        };
        event.ok_or(Error::new(Status::FAIL, why))
    }

    fn wait_async_event(&self, timeout: Option<Duration>) -> Result<Option<AsyncEvent>> {
        let take = |engine: &mut Engine| Ok(engine.take_async_event());
        self.runner
            .wait("wait_async_event", Bell::AsyncEvents, timeout, take)
    }

    fn ack_async_event(&self, event: &AsyncEvent) -> Result<()> {
        self.runner.call("ack_async_event", |pump| {
            pump.engine().ack_async_event(event)
        })
    }

    fn create_notifier(&self) -> Result<NotifierInfo> {
        let create = |engine: &mut Engine| {
            engine
                .create_notifier()
                .map(|notifier| (notifier, Bell::Notifier(notifier)))
        };
        self.runner
            .call("create_notifier", |pump| pump.add_doorbell(create))
            .map(|(notifier, fd)| NotifierInfo::new(notifier, fd))
    }

    fn delete_notifier(&self, notifier: NotifierHandle) -> Result<()> {
        self.runner.call("delete_notifier", |pump| {
            pump.engine()
                .delete_notifier(notifier)
                .map(|()| pump.remove_doorbell(Bell::Notifier(notifier)))
        })
    }

    fn wait_notify(
        &self,
        notifier: NotifierHandle,
        max: usize,
        timeout: Option<Duration>,
    ) -> Result<Vec<Notify>> {
        let take = |engine: &mut Engine| {
            Ok(Some(engine.take_notifies(notifier, max)?).filter(|results| !results.is_empty()))
        };
        self.runner
            .wait("wait_notify", Bell::Notifier(notifier), timeout, take)
            .map(Option::unwrap_or_default)
    }

    fn ack_notify(&self, _: &[Notify]) -> Result<()> {
        self.runner.call("ack_notify", |_| Ok(()))
    }
}
