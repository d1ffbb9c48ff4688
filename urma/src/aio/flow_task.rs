//! The task that moves an async stream's messages, and closes it once it is dropped.

use std::io;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;
use tokio::task::coop;

use super::events::{drive, register, when_ready};
use super::tasks::{Kept, Workers, race};
use crate::handshake::SideChannel;
use crate::stream::{Endpoint, Flow, Pipe};
use crate::{Jfc, Jfce};

#[derive(Clone, Copy)]
pub(super) enum Direction {
    Read,
    Write,
}

/// A flow that has a task. Dropping this closes it, in the background.
pub(super) struct SharedFlow {
    shared: Arc<Shared>,
    _open: oneshot::Sender<()>,
}

impl SharedFlow {
    pub(super) fn start(
        endpoint: &Endpoint,
        flow: Flow,
        channel: Arc<SideChannel>,
    ) -> io::Result<Self> {
        let workers = Workers::of(endpoint.context());
        let jfce = register(flow.jfce.clone())?;
        let socket = register(channel.clone())?;
        let jfc = flow.jfc.clone();
        let linger = endpoint.config().timeout;
        let closer = Closer {
            flow: Some(flow),
            channel,
            // A wait in real time would see nothing happen on a simulated network.
            linger: if matches!(workers, Workers::Inline) {
                Duration::ZERO
            } else {
                linger
            },
        };
        let shared = Arc::new(Shared(Mutex::new(State {
            closer: workers.keep(closer),
            wakers: [None, None],
            has_hung_up: false,
            is_orphaned: false,
        })));
        let (_open, dropped) = oneshot::channel();
        let task = FlowTask {
            jfce,
            socket,
            jfc,
            shared: shared.clone(),
        };
        tokio::spawn(task.run(dropped, linger));
        Ok(Self { shared, _open })
    }

    /// Makes `attempt`, and if that has no result, wakes the task when it may have one.
    pub(super) fn poll<R>(
        &self,
        direction: Direction,
        cx: &mut TaskContext<'_>,
        attempt: impl FnOnce(&mut Flow) -> io::Result<Option<R>>,
    ) -> Poll<io::Result<R>> {
        // As with tokio's own sockets, a task that never has to wait still yields now and then.
        let budget = ready!(coop::poll_proceed(cx));
        let result = ready!(self.shared.poll(direction, cx, attempt));
        budget.made_progress();
        Poll::Ready(result)
    }
}

struct Shared(Mutex<State>);

struct State {
    closer: Kept<Closer>,
    /// By direction.
    wakers: [Option<Waker>; 2],
    has_hung_up: bool,
    /// Its task has gone, so nothing would wake a waiter.
    is_orphaned: bool,
}

impl State {
    fn flow(&mut self) -> &mut Flow {
        self.closer
            .flow
            .as_mut()
            .expect("it is there until it is dropped")
    }
}

impl Shared {
    /// Runs `action`, and wakes the waiters if it handled a record or the flow failed.
    fn change<R>(&self, action: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.0.lock();
        let records = state.flow().records();
        let result = action(&mut state);
        let has_just_failed = state.flow().has_failed() && !state.has_hung_up;
        if has_just_failed {
            state.has_hung_up = true;
            state.closer.channel.hang_up();
        }
        if has_just_failed || state.flow().records() != records {
            let wakers = std::mem::take(&mut state.wakers);
            drop(state);
            wakers.into_iter().flatten().for_each(Waker::wake);
        }
        result
    }

    fn poll<R>(
        &self,
        direction: Direction,
        cx: &mut TaskContext<'_>,
        attempt: impl FnOnce(&mut Flow) -> io::Result<Option<R>>,
    ) -> Poll<io::Result<R>> {
        self.change(|state| match attempt(state.flow()).transpose() {
            Some(result) => Poll::Ready(result),
            None if state.is_orphaned => {
                Poll::Ready(Err(io::Error::other("the stream's runtime has shut down")))
            }
            None => {
                state.wakers[direction as usize] = Some(cx.waker().clone());
                Poll::Pending
            }
        })
    }

    /// Fails the flow, after the messages that have come.
    fn fail(&self, cause: impl FnOnce(&mut Flow)) {
        self.change(|state| {
            cause(state.flow());
            state.flow().drain();
        });
    }
}

/// Closes a flow by blocking calls, which have nothing to wait for unless its task was cut short.
struct Closer {
    flow: Option<Flow>,
    channel: Arc<SideChannel>,
    linger: Duration,
}

impl Drop for Closer {
    fn drop(&mut self) {
        if let Some(flow) = self.flow.take() {
            Pipe::new(flow, self.channel.clone(), self.linger).close();
        }
    }
}

struct FlowTask {
    // These go first, so that the flow is the last to hold the context.
    jfce: AsyncFd<Jfce>,
    socket: AsyncFd<Arc<SideChannel>>,
    jfc: Jfc,
    shared: Arc<Shared>,
}

impl FlowTask {
    async fn run(self, dropped: oneshot::Receiver<()>, linger: Duration) {
        let close = async {
            drop(dropped.await);
            self.shared.change(|state| state.flow().close_write(true));
            let delivered = |flow: &mut Flow| Ok(flow.is_delivered()?.then_some(()));
            let delivered =
                std::future::poll_fn(|cx| self.shared.poll(Direction::Write, cx, delivered));
            drop(tokio::time::timeout(linger, delivered).await);
        };
        race(close, race(self.reap(), self.watch())).await;
        self.shared.0.lock().closer.linger = Duration::ZERO;
    }

    /// Ends only if the device does.
    async fn reap(&self) {
        let mut seen = 0;
        let reap = || {
            let records = self.shared.change(|state| {
                state.flow().progress();
                state.flow().records()
            });
            Ok(std::mem::replace(&mut seen, records) != records)
        };
        let Err(error) = drive(&self.jfc, &self.jfce, reap).await;
        self.shared
            .fail(|flow| flow.fail(io::ErrorKind::Other, error));
    }

    /// Ends when the TCP connection does.
    async fn watch(&self) {
        let channel = self.socket.get_ref();
        let has_ended = || Ok((!matches!(channel.ending(), Ok(None))).then_some(()));
        match when_ready(&self.socket, |error| error, has_ended).await {
            Ok(()) => self.shared.fail(|flow| flow.check_side_channel(channel)),
            Err(error) => self.shared.fail(|flow| flow.fail(error.kind(), error)),
        }
    }
}

impl Drop for FlowTask {
    fn drop(&mut self) {
        let mut state = self.shared.0.lock();
        state.is_orphaned = true;
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}
