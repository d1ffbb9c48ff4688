//! Completion events and asynchronous events, from whichever member has one.

use std::os::fd::RawFd;
use std::time::Duration;

use urma_provider_api::{
    AsyncEvent, Element, Error, EventOps, JfcHandle, JfceHandle, JfceInfo, QueueHandle, Result,
    Status,
};

use crate::bonding::bond::{Bond, State};
use crate::sys;

const NO_WAIT: Option<Duration> = Some(Duration::ZERO);

impl Bond {
    /// Calls `take` until it gives something. `None` after the timeout or a signal.
    fn wait<T>(
        &self,
        name: &str,
        fd: RawFd,
        timeout: Option<Duration>,
        mut take: impl FnMut(&mut State) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let clock = self.directory.ops();
        let start = clock.now();
        loop {
            if let Some(taken) = self.call(name, &mut take)? {
                return Ok(Some(taken));
            }
            let waited = clock.now() - start;
            let left = timeout.map(|timeout| timeout.saturating_sub(waited));
            if left == NO_WAIT || self.is_real && !sys::wait_readable(Some(fd), left) {
                return Ok(None);
            }
            if !self.is_real {
                // Virtual time passes in `take` too. This only makes long waits quick.
                self.directory
                    .sleep((waited / 64).min(left.unwrap_or(Duration::MAX)));
            }
        }
    }
}

impl EventOps for Bond {
    fn create_jfce(&self) -> Result<JfceInfo> {
        self.call("create_jfce", |state| {
            state.completions.create_jfce(state.lanes.all())
        })
    }

    fn delete_jfce(&self, jfce: JfceHandle) -> Result<()> {
        self.call("delete_jfce", |state| state.completions.delete_jfce(jfce))
    }

    fn rearm_jfc(&self, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
        self.call("rearm_jfc", |state| {
            state.completions.rearm(jfc, solicited_only)
        })
    }

    /// Takes one event from each member that has any, and acknowledges it there.
    fn wait_jfc(
        &self,
        jfce: JfceHandle,
        jfcs: &mut [JfcHandle],
        timeout: Option<Duration>,
    ) -> Result<usize> {
        let jfce = self.call("wait_jfc", |state| match jfcs.len() {
            0 => Err(Error::invalid("there is no room for an event [JFC-13]")),
            _ => state.completions.jfce(jfce).cloned(),
        })?;
        let take = |state: &mut State| {
            let mut count = 0;
            for (lane, part) in jfce.members.iter() {
                let mut rung = [JfcHandle::default()];
                if count < jfcs.len() && lane.ops.wait_jfc(part.handle, &mut rung, NO_WAIT)? > 0 {
                    lane.ops.ack_jfc(&[(rung[0], 1)])?;
                    jfcs[count] = state.completions.owner(rung[0]).unwrap_or_default();
                    count += 1;
                }
            }
            Ok(Some(count).filter(|&count| count > 0))
        };
        let count = self.wait("wait_jfc", jfce.gathered.fd(), timeout, take)?;
        Ok(count.unwrap_or_default())
    }

    fn ack_jfc(&self, _: &[(JfcHandle, u32)]) -> Result<()> {
        Ok(())
    }

    fn async_fd(&self) -> Result<RawFd> {
        Ok(self.async_events.fd())
    }

    fn get_async_event(&self) -> Result<AsyncEvent> {
        let why = "no event waits, and a bonding device never blocks for one [BOND-6]";
        self.wait_async_event(NO_WAIT)?
            .ok_or(Error::new(Status::FAIL, why))
    }

    fn wait_async_event(&self, timeout: Option<Duration>) -> Result<Option<AsyncEvent>> {
        self.wait(
            "get_async_event",
            self.async_events.fd(),
            timeout,
            take_async_event,
        )
    }

    fn ack_async_event(&self, event: &AsyncEvent) -> Result<()> {
        self.call("ack_async_event", |state| {
            let Some(position) = state
                .unacknowledged
                .iter()
                .position(|(ours, ..)| ours == event)
            else {
                return Ok(());
            };
            let (_, lane, theirs) = state.unacknowledged.remove(position);
            lane.ops.ack_async_event(&theirs)
        })
    }
}

fn take_async_event(state: &mut State) -> Result<Option<AsyncEvent>> {
    for lane in state.lanes.all() {
        let Some(theirs) = lane.ops.wait_async_event(NO_WAIT)? else {
            continue;
        };
        let element = match theirs.element {
            Element::Jfc(jfc) => state.completions.owner(jfc).map(Element::Jfc),
            Element::Jfs(jfs) => state
                .queues
                .owner(QueueHandle::Jfs(jfs))
                .and_then(element_of),
            Element::Jfr(jfr) => state
                .queues
                .owner(QueueHandle::Jfr(jfr))
                .and_then(element_of),
            Element::Jetty(jetty) => state
                .queues
                .owner(QueueHandle::Jetty(jetty))
                .and_then(element_of),
            Element::Eid(_) => {
                return Ok(Some(AsyncEvent::new(theirs.event_type, Element::Eid(0))));
            }
            _ => return Ok(Some(theirs)),
        };
        // An object of the device's own, which the application does not know, may fail too.
        let Some(element) = element else {
            lane.ops.ack_async_event(&theirs)?;
            continue;
        };
        let ours = AsyncEvent::new(theirs.event_type, element);
        state.unacknowledged.push((ours, lane.clone(), theirs));
        return Ok(Some(ours));
    }
    Ok(None)
}

fn element_of(queue: QueueHandle) -> Option<Element> {
    match queue {
        QueueHandle::Jfs(jfs) => Some(Element::Jfs(jfs)),
        QueueHandle::Jfr(jfr) => Some(Element::Jfr(jfr)),
        QueueHandle::Jetty(jetty) => Some(Element::Jetty(jetty)),
        _ => None,
    }
}
