//! Waiting on descriptors: for records, asynchronous events and handshakes.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use urma_provider_api::AsyncEvent;

use super::tasks::Workers;
use crate::handshake::{self, Handshakes, Side, Turn};
use crate::{Context, Error, Jfc, Jfce, Result, sys};

/// How long a JFC is polled in vain: a few round trips, and more than it costs to
/// fall asleep and wake.
const SPIN: Duration = Duration::from_micros(200);

/// Waits for the context's next asynchronous event, and acknowledges it. A dropped call loses none.
pub async fn next_event(context: &Context) -> Result<AsyncEvent> {
    // A descriptor can be registered only once, and other tasks may be waiting too.
    let fd = context.as_event_fd()?.try_clone_to_owned();
    let fd = fd.and_then(register).map_err(cannot_wait)?;
    when_ready(&fd, cannot_wait, || context.next_event(Duration::ZERO)).await
}

#[allow(unsafe_code)]
pub(super) fn register<T: AsRawFd + 'static>(source: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: Every source in this module owns one descriptor for life, or shares its owner.
    Ok(unsafe { AsyncFd::register_with_interest(source, Interest::READABLE) }?)
}

pub(super) fn cannot_wait(error: io::Error) -> Error {
    sys::failure("wait for an event", &error)
}

/// Makes `attempt` whenever `fd` is readable, until it has a result.
pub(super) async fn when_ready<T, E>(
    fd: &AsyncFd<impl AsRawFd>,
    convert: fn(io::Error) -> E,
    mut attempt: impl FnMut() -> Result<Option<T>, E>,
) -> Result<T, E> {
    loop {
        let mut ready = fd.readable().await.map_err(convert)?;
        match attempt()? {
            Some(result) => return Ok(result),
            None => ready.clear_ready(),
        }
    }
}

pub(super) async fn next_turn<S: Side>(
    handshakes: &AsyncFd<Arc<Handshakes<S>>>,
) -> handshake::Result<Turn<S>> {
    when_ready(handshakes, handshake::Error::waiting, || {
        handshakes.get_ref().try_next()
    })
    .await
}

/// The next turn of a listener at `addr`. Clients that have gone are logged and skipped.
pub(super) async fn next_client_turn<S: Side>(
    handshakes: &AsyncFd<Arc<Handshakes<S>>>,
    workers: &Workers,
    addr: SocketAddr,
) -> handshake::Result<Turn<S>> {
    loop {
        let turn = next_turn(handshakes).await?;
        if !turn.has_failed() {
            return Ok(turn);
        }
        workers.spawn(move || {
            if let Err(error) = turn.take() {
                error.log_skipped(addr);
            }
        });
    }
}

/// Waits for a completion event, and takes it.
pub(super) async fn next_completion_event(jfce: &AsyncFd<Jfce>) -> Result<()> {
    when_ready(jfce, cannot_wait, || jfce.get_ref().wait(Duration::ZERO)).await?;
    Ok(())
}

/// Calls `reap`, which says whether it found any, whenever `jfc` may have records.
pub(super) async fn drive(
    jfc: &Jfc,
    jfce: &AsyncFd<Jfce>,
    mut reap: impl FnMut() -> Result<bool>,
) -> Result<Infallible> {
    let ops = jfc.context().ops();
    loop {
        jfc.arm(false)?;
        // A record that came before the arming may raise no event (JFC-10).
        if reap()? {
            // Taking an event even then keeps those of unneeded armings from piling up.
            jfce.get_ref().wait(Duration::ZERO)?;
            tokio::task::yield_now().await;
        } else {
            next_completion_event(jfce).await?;
        }
        // The time that woken tasks take is not idle, so it counts from the first empty poll.
        let mut idle_since = None;
        loop {
            if reap()? {
                idle_since = None;
                // The tasks that were woken run first, so the next poll finds a whole batch.
                requeue().await;
                continue;
            }
            let now = ops.now();
            if now.duration_since(*idle_since.get_or_insert(now)) >= SPIN {
                break;
            }
            tokio::task::yield_now().await;
        }
    }
}

/// Goes to the back of the runtime's queue. `yield_now` also costs a system call each time.
async fn requeue() {
    let mut has_yielded = false;
    std::future::poll_fn(|cx| match std::mem::replace(&mut has_yielded, true) {
        true => Poll::Ready(()),
        false => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
