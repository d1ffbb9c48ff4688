//! Keeps what may wait off the runtime's threads.

use std::net::SocketAddr;
use std::ops::{Deref, DerefMut};
use std::pin::pin;
use std::task::Poll;

use tokio::net::ToSocketAddrs;
use tokio::runtime::Handle;
use tokio::task::AbortHandle;

use crate::Context;
use crate::handshake::{self, Error, ErrorKind, Result};

/// Where control calls run. On hardware an import talks to the peer, and a deletion drains its queue.
#[derive(Clone)]
pub(super) enum Workers {
    Blocking(Handle),
    /// On a simulated network nothing waits in real time, and a second thread would spoil the replay.
    Inline,
}

impl Workers {
    pub(super) fn of(context: Option<&Context>) -> Self {
        let soft = context.and_then(|context| context.urma().soft());
        match soft.is_some_and(|soft| soft.is_simulated()) {
            true => Self::Inline,
            false => Self::Blocking(Handle::current()),
        }
    }

    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self::Blocking(runtime) = self else {
            return job();
        };
        match runtime.spawn_blocking(job).await {
            Ok(result) => result,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            Err(_) => Err(Error::new(ErrorKind::Io, "the runtime is shutting down")),
        }
    }

    /// A runtime that is shutting down drops `job` instead.
    pub(super) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        match self {
            Self::Blocking(runtime) => drop(runtime.spawn_blocking(job)),
            Self::Inline => job(),
        }
    }

    pub(super) fn keep<T: Send + 'static>(&self, value: T) -> Kept<T> {
        Kept {
            value: Some(value),
            workers: self.clone(),
        }
    }
}

/// A value that the workers will drop.
pub(super) struct Kept<T: Send + 'static> {
    value: Option<T>,
    workers: Workers,
}

impl<T: Send + 'static> Kept<T> {
    pub(super) fn workers(&self) -> &Workers {
        &self.workers
    }

    pub(super) fn into_inner(mut self) -> T {
        self.value.take().expect("it is there until it is dropped")
    }
}

impl<T: Send + 'static> Deref for Kept<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value
            .as_ref()
            .expect("it is there until it is dropped")
    }
}

impl<T: Send + 'static> DerefMut for Kept<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        self.value
            .as_mut()
            .expect("it is there until it is dropped")
    }
}

impl<T: Send + 'static> Drop for Kept<T> {
    fn drop(&mut self) {
        if let Some(value) = self.value.take() {
            self.workers.spawn(move || drop(value));
        }
    }
}

/// A task that ends when this is dropped.
pub(super) struct Task(AbortHandle);

impl Task {
    pub(super) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The result of whichever future ends first.
pub(super) async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    let (mut first, mut second) = (pin!(first), pin!(second));
    std::future::poll_fn(|cx| match first.as_mut().poll(cx) {
        Poll::Pending => second.as_mut().poll(cx),
        ready => ready,
    })
    .await
}

/// The addresses of a name; at least one.
pub(super) async fn resolve(addr: impl ToSocketAddrs) -> Result<Vec<SocketAddr>> {
    handshake::check_resolved(tokio::net::lookup_host(addr).await)
}
