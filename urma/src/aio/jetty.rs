//! Requests and receives as futures.

use std::pin::Pin;
use std::slice::from_mut;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll, ready};

use smallvec::SmallVec;
use tokio::sync::SemaphorePermit;
use tokio::task::coop::consume_budget;

use super::reaper::Queues;
use super::tasks::Task;
use crate::ledger::{ClaimKey, Claimant, Ledger};
use crate::request::Parcel;
use crate::{Buffer, Carried, Completion, CrStatus, Error, Failure, Pool, Request, Result};

/// How many requests of a batch are posted in one call.
const BATCH: usize = 32;

/// A [`Jetty`](crate::Jetty) whose requests and receives are awaited. Clones share it, and any
/// number of tasks may use it at once.
///
/// Dropping the last clone deletes the jetty in the background.
#[derive(Clone)]
pub struct Jetty(Arc<Inner>);

struct Inner {
    queues: Arc<Queues>,
    _reapers: Vec<Task>,
}

impl Jetty {
    /// Takes over `jetty`, which must have nothing posted. Its JFCs must come from
    /// [`Jfc::new`](crate::Jfc::new) and serve no other queue, because a task now polls them. For
    /// [`recv`](Self::recv), its JFR must be its own too. It never posts more than the JFCs have room for.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn new(jetty: crate::Jetty) -> Result<Self> {
        let (queues, _reapers) = Queues::start(jetty)?;
        Ok(Self(Arc::new(Inner { queues, _reapers })))
    }

    /// The jetty itself: to describe it, bind it or change its state. SUSPENDED and ERROR end the
    /// async jetty for good, so with `error_suspend` its first failure does. Post nothing through it:
    /// that takes room that futures count on, and its record is discarded.
    pub fn get_ref(&self) -> &crate::Jetty {
        self.0.queues.jetty()
    }

    pub(super) fn queues(&self) -> &Arc<Queues> {
        &self.0.queues
    }

    /// Posts a request, as soon as the queue has room, and waits for its record. One that does not
    /// end with SUCCESS is an error that has the [record](Error::record).
    ///
    /// If the future is dropped, a request that was posted goes on. Its [`Buffer`] stays out of reach
    /// until the device is done, and is then dropped. A [`Segment`](crate::Segment) stays registered,
    /// but nothing says when its bytes are free again, so give a buffer to whatever may be given up.
    pub fn perform<B: Carried>(
        &self,
        request: Request<'_, B>,
    ) -> impl Future<Output = Result<Completion<B>, Failure<B>>> + Send {
        // Made here, or the future would hold both the request and the parcel.
        let mut parcel = Parcel::new(request);
        async move {
            let room = self.0.queues.reserve(1).await;
            let posted = room.and_then(|room| self.post_now(room, from_mut(&mut parcel)));
            match posted {
                Ok(()) => conclude(self.record_of(&parcel).expect("it was posted").await),
                Err(error) => refuse(Failure::new(error, B::restore(parcel.buffer.take()))).await,
            }
        }
    }

    /// Posts requests in order, in lists, and waits for all their records. There may be more than
    /// the queue holds. The completions are in the order of the requests.
    ///
    /// The error is that of the first request that failed or was refused, and none is posted after a
    /// refusal. It comes with all the buffers, once the others have ended.
    pub fn perform_all<'a, B: Carried>(
        &self,
        requests: impl IntoIterator<Item = Request<'a, B>>,
    ) -> impl Future<Output = Result<Vec<Completion<B>>, Failure<Vec<B>>>> + Send {
        // Collected here, since a future that holds an iterator of closures is seldom `Send`.
        self.perform_parcels(requests.into_iter().map(Parcel::new).collect())
    }

    async fn perform_parcels<B: Carried>(
        &self,
        mut parcels: Vec<Parcel<'_>>,
    ) -> Result<Vec<Completion<B>>, Failure<Vec<B>>> {
        let mut records = SmallVec::<[Record<'_>; BATCH]>::with_capacity(parcels.len());
        let posted = self.post(&mut parcels, |posted| records.push(posted)).await;

        // The last one usually ends last, so starting there takes one wake-up for all.
        let count = records.len();
        let mut completions = Vec::with_capacity(count);
        let mut failures = Vec::new();
        while let Some(record) = records.pop() {
            match conclude(record.await) {
                Ok(completion) => completions.push(completion),
                Err(failure) => failures.push((records.len(), failure)),
            }
        }
        completions.reverse();
        let first_failure = failures.last().map(|(_, failure)| failure.error.clone());
        let Some(error) = first_failure.or(posted.err()) else {
            return Ok(completions);
        };
        let mut returned: Vec<_> = completions
            .into_iter()
            .map(|completion| Some(completion.buffer))
            .collect();
        for (index, failure) in failures.into_iter().rev() {
            returned.insert(index, failure.returned);
        }
        returned.extend(
            parcels
                .drain(count..)
                .map(|parcel| B::restore(parcel.buffer)),
        );
        let returned: Option<Vec<B>> = returned.into_iter().collect();
        refuse(Failure::new(error, returned)).await
    }

    /// Waits for the next message, which arrives in a buffer of `pool`. A dropped call loses none.
    ///
    /// Each call posts as many of the pool's buffers as the JFR has room for, and they stay posted.
    /// So give each jetty's receives a pool of their own. Messages come in the order of their records,
    /// which is that of sending if the sender sets [`comp_order`](Request::comp_order).
    pub async fn recv(&self, pool: &Pool) -> Result<Completion<Buffer>> {
        consume_budget().await;
        Ok(conclude(self.0.queues.next_message(pool).await)?)
    }

    /// Posts parcels as room comes free, up to the first that is refused.
    async fn post<'j>(
        &'j self,
        parcels: &mut [Parcel<'_>],
        mut posted: impl FnMut(Record<'j>),
    ) -> Result<()> {
        for batch in parcels.chunks_mut(BATCH.min(self.0.queues.send_depth())) {
            let room = self.0.queues.reserve(batch.len() as u32).await?;
            let result = self.post_now(room, batch);
            (batch.iter().filter_map(|parcel| self.record_of(parcel))).for_each(&mut posted);
            result?;
        }
        Ok(())
    }

    #[inline]
    fn post_now(&self, mut room: SemaphorePermit<'_>, parcels: &mut [Parcel<'_>]) -> Result<()> {
        let result = self
            .get_ref()
            .sender()
            .post_parcels(parcels, Claimant::Future);
        let refused = result.as_ref().err().map(|refused| refused.index);
        // The reaper gives these back as the records come.
        if let Some(taken) = room.split(refused.unwrap_or(parcels.len())) {
            taken.forget();
        }
        result.map_err(|refused| refused.error)
    }

    /// `None` unless the parcel was posted.
    #[inline]
    fn record_of(&self, parcel: &Parcel<'_>) -> Option<Record<'_>> {
        parcel.request.claim.map(|key| Record {
            ledger: self.get_ref().ledger(),
            key: Some(key),
        })
    }
}

debug_as!(Jetty, |jetty| jetty.get_ref().id());

/// A refusal takes no waiting, so a task that retries at once would otherwise never yield.
async fn refuse<T, E>(failure: E) -> Result<T, E> {
    consume_budget().await;
    Err(failure)
}

fn conclude<B: Carried>(ended: Result<Completion>) -> Result<Completion<B>, Failure<B>> {
    let Completion { cr, buffer } = ended.map_err(|error| Failure::new(error, None))?;
    match B::restore(buffer) {
        Some(buffer) if cr.status == CrStatus::SUCCESS => Ok(Completion { cr, buffer }),
        returned => Err(Failure::new(Error::failed(cr), returned)),
    }
}

/// The record of a posted request, once it comes.
struct Record<'a> {
    ledger: &'a Ledger,
    /// Gone once the result has been taken.
    key: Option<ClaimKey>,
}

impl Future for Record<'_> {
    type Output = Result<Completion>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut TaskContext<'_>) -> Poll<Self::Output> {
        let key = self.key.expect("it is not polled after it has ended");
        let result = ready!(self.ledger.lock().claims().poll(key, cx.waker()));
        self.key = None;
        Poll::Ready(result)
    }
}

impl Drop for Record<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(key) = self.key {
            let buffer = self.ledger.lock().claims().abandon(key);
            drop(buffer); // With the lock released.
        }
    }
}
