//! The tasks that poll an async jetty's JFCs, and what they share with its users.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use super::events::{cannot_wait, drive, register};
use super::tasks::{Kept, Task, Workers, race};
use crate::jfc::Driven;
use crate::ledger::{self, Harvest};
use crate::{Completion, Cr, Error, Jetty, Jfc, Jfce, Pool, Result, Status};

/// How many records one poll takes.
const BATCH: usize = 64;

pub(super) struct Queues {
    held: Kept<(Jetty, Vec<Driven>)>,
    depths: Depths,
    /// The send queue's free slots. It is fair, so no request waits for ever beside a busy task.
    room: Semaphore,
    /// Locked from a poll until its messages are filed, so that none is behind the end.
    inbox: Mutex<Inbox>,
    inbox_changed: Notify,
}

/// How many requests and receives may be posted at once. A JFC that overflowed would lose records
/// that futures wait for, so a short one lowers these (JFC-6).
struct Depths {
    sends: u32,
    receives: u32,
}

impl Depths {
    fn of(jetty: &Jetty) -> Self {
        let [send_jfc, recv_jfc] = jetty.jfcs();
        let records = send_jfc.depth().saturating_sub(1); // One slot is the marker's.
        let mut sends = jetty.cfg().depth.min(records);
        let mut receives = jetty.jfr().cfg().depth.min(recv_jfc.depth());
        if send_jfc.handle() == recv_jfc.handle() {
            receives = receives.min((records - sends).max(records / 2));
            sends = sends.min(records - receives);
        }
        Self {
            sends: sends.max(1),
            receives: receives.max(1),
        }
    }
}

#[derive(Default)]
struct Inbox {
    messages: VecDeque<Completion>,
    posted: usize,
    /// Why no more messages will come.
    ended: Option<Error>,
}

/// The room for one poll's results, which is reused so that polling allocates nothing.
struct Scratch {
    crs: [Cr; BATCH],
    harvest: Harvest,
}

impl Scratch {
    fn new() -> Box<Self> {
        Box::new(Self {
            crs: [Cr::default(); BATCH],
            harvest: Harvest::collecting(Vec::new()),
        })
    }
}

impl Queues {
    pub(super) fn start(jetty: Jetty) -> Result<(Arc<Self>, Vec<Task>)> {
        let mut jfcs = jetty.jfcs().to_vec();
        jfcs.dedup_by_key(|jfc| jfc.handle());
        let (driven, jfces): (Vec<_>, Vec<_>) =
            jfcs.into_iter().map(Driven::new).collect::<Result<_>>()?;
        jetty.ledger().lock().claims().resume();
        let depths = Depths::of(&jetty);
        let queues = Arc::new(Self {
            room: Semaphore::new(depths.sends as usize),
            depths,
            held: Workers::of(Some(jetty.context())).keep((jetty, driven)),
            inbox: Mutex::default(),
            inbox_changed: Notify::new(),
        });
        let spawn = |(index, jfce)| {
            let jfce = register(jfce).map_err(cannot_wait)?;
            let queues = queues.clone();
            Ok(Task::spawn(
                Reaper {
                    jfce,
                    queues,
                    index,
                }
                .run(),
            ))
        };
        let reapers = jfces
            .into_iter()
            .enumerate()
            .map(spawn)
            .collect::<Result<_>>()?;
        Ok((queues, reapers))
    }

    #[inline]
    pub(super) fn jetty(&self) -> &Jetty {
        &self.held.0
    }

    /// The most slots that can be reserved.
    #[inline]
    pub(super) fn send_depth(&self) -> usize {
        self.depths.sends as usize
    }

    /// Waits for `count` free slots of the send queue.
    pub(super) async fn reserve(&self, count: u32) -> Result<SemaphorePermit<'_>> {
        match self.room.try_acquire_many(count) {
            Ok(room) => Ok(room),
            Err(_) => self
                .room
                .acquire_many(count)
                .await
                .map_err(|_| self.why_ended()),
        }
    }

    fn why_ended(&self) -> Error {
        self.inbox
            .lock()
            .ended
            .clone()
            .unwrap_or_else(ledger::disconnected)
    }

    pub(super) async fn next_message(&self, pool: &Pool) -> Result<Completion> {
        loop {
            let changed = self.inbox_changed.notified();
            let is_starved = {
                let mut inbox = self.inbox.lock();
                let message = inbox.messages.pop_front();
                let stocked = self.post_receives(&mut inbox, pool);
                match (message, &inbox.ended) {
                    (Some(message), _) => return Ok(message),
                    (None, Some(error)) => return Err(error.clone()),
                    // Messages that came before a disconnect may be yet to be reaped.
                    (None, None) if inbox.posted > 0 => false,
                    (None, None) => stocked.map(|()| true)?,
                }
            };
            match is_starved {
                true => race(changed, async { drop(pool.get().await) }).await,
                false => changed.await,
            }
        }
    }

    /// Unread messages count against the JFR's depth, so that a slow reader holds its peers back.
    fn post_receives(&self, inbox: &mut Inbox, pool: &Pool) -> Result<()> {
        let depth = self.depths.receives as usize;
        while inbox.ended.is_none()
            && inbox.posted + inbox.messages.len() < depth
            && let Some(buffer) = pool.try_get()
        {
            self.jetty().post_recv_owned(buffer, 0)?;
            inbox.posted += 1;
        }
        Ok(())
    }

    /// Polls a JFC once, and says whether it had records.
    fn reap(&self, jfc: &Jfc, scratch: &mut Scratch) -> Result<bool> {
        let mut inbox = self.inbox.lock();
        let found = jfc.poll_once(&mut scratch.crs, &mut scratch.harvest)?.all > 0;
        let unread = inbox.messages.len();
        for completion in scratch
            .harvest
            .completions
            .iter_mut()
            .flat_map(|all| all.drain(..))
        {
            if completion.cr.is_recv() && completion.buffer.is_some() {
                inbox.posted = inbox.posted.saturating_sub(1);
                inbox.messages.push_back(completion);
            }
        }
        let has_news = inbox.messages.len() > unread;
        drop(inbox);
        if has_news {
            self.inbox_changed.notify_waiters();
        }
        if std::mem::take(&mut scratch.harvest.stopped) {
            self.end();
            // Requests that the queue never took up get no record unless they are asked for (ST-10).
            while self
                .jetty()
                .flush_into(&mut scratch.crs, &mut scratch.harvest)?
                .all
                > 0
            {}
        }
        self.room
            .add_permits(std::mem::take(&mut scratch.harvest.awaited));
        scratch.harvest.wake();
        Ok(found)
    }

    /// Refuses later posts, and ends the messages after those that have come. Requests in flight
    /// still get their records.
    pub(super) fn end(&self) {
        self.jetty().ledger().set_closed(true);
        let ([_, recv_jfc], mut scratch) = (self.jetty().jfcs(), Scratch::new());
        while self.reap(recv_jfc, &mut scratch) == Ok(true) {}
        self.refuse_waiters(ledger::disconnected());
    }

    fn refuse_waiters(&self, error: Error) {
        self.inbox.lock().ended.get_or_insert(error);
        self.inbox_changed.notify_waiters();
        self.room.close();
    }

    /// Fails all that waits, because a JFC is no longer polled.
    fn stop(&self, error: Error) {
        let mut harvest = Harvest::default();
        self.jetty()
            .ledger()
            .lock()
            .claims()
            .stop(error.clone(), &mut harvest);
        self.refuse_waiters(error);
    }
}

struct Reaper {
    // It goes first, so that the queues are the last to hold the context.
    jfce: AsyncFd<Jfce>,
    queues: Arc<Queues>,
    index: usize,
}

impl Reaper {
    async fn run(self) {
        let (jfc, mut scratch) = (&self.queues.held.1[self.index].0, Scratch::new());
        let Err(error) = drive(jfc, &self.jfce, || self.queues.reap(jfc, &mut scratch)).await;
        self.queues.stop(error);
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        self.queues.stop(Error::new(
            Status::FAIL,
            "the runtime that polled the jetty has shut down",
        ));
    }
}
