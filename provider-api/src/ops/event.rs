use std::os::fd::RawFd;
use std::time::Duration;

use crate::{
    AsyncEvent, JfcHandle, JfceHandle, JfceInfo, NotifierHandle, NotifierInfo, Notify, Result,
};

/// Completion events, asynchronous events and notifiers. A timeout of `None` waits for ever.
pub trait EventOps {
    optional! {
        /// Creates a channel for the events of any number of JFCs (JFC-3).
        fn create_jfce(&self) -> Result<JfceInfo>;

        /// Deletes a channel. FAIL while a JFC uses it (DEL-2).
        fn delete_jfce(&self, jfce: JfceHandle) -> Result<()>;

        /// Asks for one event for a later record (JFC-8); with `solicited_only`, for a solicited
        /// or failed one (JFC-11). Portable code polls again after arming (JFC-10).
        fn rearm_jfc(&self, jfc: JfcHandle, solicited_only: bool) -> Result<()>;

        /// Waits for events, writes one JFC per event, and returns how many: 0 on a timeout or a
        /// signal (JFC-12, JFC-13). An empty `jfcs` is EINVAL.
        fn wait_jfc(
            &self,
            jfce: JfceHandle,
            jfcs: &mut [JfcHandle],
            timeout: Option<Duration>,
        ) -> Result<usize>;

        /// Acknowledges this many events of each JFC. Every event that `wait_jfc` returned needs it
        /// before its JFC can go (JFC-14).
        fn ack_jfc(&self, events: &[(JfcHandle, u32)]) -> Result<()>;

        /// The descriptor that is readable while an asynchronous event waits: `ctx->async_fd`.
        /// Open until the context is deleted.
        fn async_fd(&self) -> Result<RawFd>;

        /// Takes the next event. With none, it blocks, or gives FAIL if `async_fd` is set
        /// non-blocking (EVT-1).
        fn get_async_event(&self) -> Result<AsyncEvent>;

        /// Takes the next event, or gives `None` after `timeout` or on a signal. Not part of URMA:
        /// it is for a provider with a clock of its own. On others, poll `async_fd`.
        fn wait_async_event(&self, timeout: Option<Duration>) -> Result<Option<AsyncEvent>>;

        /// Acknowledges an event. One about an object needs it before that object can go (EVT-2).
        fn ack_async_event(&self, event: &AsyncEvent) -> Result<()>;

        /// Creates a channel for asynchronous imports and binds.
        fn create_notifier(&self) -> Result<NotifierInfo>;

        /// Deletes a notifier, and releases the imports whose results were never taken (IMP-20).
        fn delete_notifier(&self, notifier: NotifierHandle) -> Result<()>;

        /// Waits for up to `max` results; none on a timeout. A failed import is released (IMP-20).
        fn wait_notify(
            &self,
            notifier: NotifierHandle,
            max: usize,
            timeout: Option<Duration>,
        ) -> Result<Vec<Notify>>;

        /// Acknowledges results. Nothing depends on it (IMP-20).
        fn ack_notify(&self, notifies: &[Notify]) -> Result<()>;
    }
}
