//! Imports and binds that finish in the background.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use urma_provider_api::{NotifierInfo, TargetInfo};

use crate::{Context, Error, Jetty, QueueDescriptor, Result, Status, Target};

/// Starts imports and binds without waiting for them, and reports how they end (IMP-20).
///
/// Its descriptor is readable while a result waits. Dropping it releases unreported imports.
#[derive(Debug)]
pub struct Notifier {
    info: NotifierInfo,
    /// The caller's `user_ctx` and the subject of each call, by the number that the provider got.
    pending: HashMap<u64, (u64, Pending)>,
    calls: u64,
    context: Context,
}

#[derive(Debug)]
enum Pending {
    Import(TargetInfo),
    Bind(Jetty, Target),
}

/// How a call to a [`Notifier`] ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Notice {
    /// The call's.
    pub user_ctx: u64,
    /// The target that was imported or bound to.
    pub result: Result<Target>,
}

impl Notifier {
    /// Creates a notifier. The udma driver has none, and gives EINVAL.
    pub fn new(context: &Context) -> Result<Self> {
        Ok(Self {
            info: context.ops().create_notifier()?,
            pending: HashMap::new(),
            calls: 0,
            context: context.clone(),
        })
    }

    /// Starts to import a jetty or a group, allowing it `timeout`.
    pub fn import(
        &mut self,
        peer: &QueueDescriptor,
        user_ctx: u64,
        timeout: Duration,
    ) -> Result<()> {
        let (ops, notifier) = (self.context.ops(), self.info.handle);
        let info =
            ops.import_jetty_async(notifier, &peer.queue, peer.token, self.calls, Some(timeout))?;
        self.started(user_ctx, Pending::Import(info));
        Ok(())
    }

    /// Starts to bind an RC jetty, allowing it `timeout`.
    pub fn bind(
        &mut self,
        jetty: &Jetty,
        target: &Target,
        user_ctx: u64,
        timeout: Duration,
    ) -> Result<()> {
        let (notifier, call) = (self.info.handle, self.calls);
        jetty.bind_by(target, true, |ops| {
            ops.bind_jetty_async(
                notifier,
                jetty.handle(),
                target.handle(),
                call,
                Some(timeout),
            )
        })?;
        self.started(user_ctx, Pending::Bind(jetty.clone(), target.clone()));
        Ok(())
    }

    fn started(&mut self, user_ctx: u64, subject: Pending) {
        self.pending.insert(self.calls, (user_ctx, subject));
        self.calls += 1;
    }

    /// Takes the next result, or gives `None` after `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Notice>> {
        let ops = self.context.ops();
        let Some(notify) = ops.wait_notify(self.info.handle, 1, Some(timeout))?.pop() else {
            return Ok(None);
        };
        ops.ack_notify(&[notify])?;
        let (user_ctx, subject) = self.pending.remove(&notify.user_ctx).ok_or_else(|| {
            Error::new(
                Status::FAIL,
                "the provider reported a call that was not made",
            )
        })?;
        let result = match (subject, notify.status) {
            (Pending::Import(info), Status::SUCCESS) => Ok(Target::new(&self.context, info, true)),
            (Pending::Bind(_, target), Status::SUCCESS) => Ok(target),
            (Pending::Import(info), status) => {
                let reason = format!("could not import jetty {}", info.remote.id);
                Err(Error::new(status, reason))
            }
            (Pending::Bind(jetty, target), status) => {
                jetty.bind_failed();
                let reason = format!("could not bind to jetty {}", target.id());
                Err(Error::new(status, reason))
            }
        };
        Ok(Some(Notice { user_ctx, result }))
    }
}

impl AsFd for Notifier {
    #[allow(unsafe_code)]
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: The provider keeps it open until the notifier is deleted.
        unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) }
    }
}

impl AsRawFd for Notifier {
    fn as_raw_fd(&self) -> RawFd {
        self.info.fd
    }
}

impl Drop for Notifier {
    fn drop(&mut self) {
        let deleted = self.context.ops().delete_notifier(self.info.handle);
        leak_on_error!(deleted, "a notifier", self.context);
    }
}
