//! What shows that a peer is still there, and how often a silent one is asked.

use std::time::Duration;

use crate::time::Instant;

/// New streams take a channel unasked only if it has been heard from this recently.
const FRESH: Duration = Duration::from_secs(15);
/// How long a peer that hears us, but takes no packet and answers nothing, counts as merely busy.
const LONGEST_BUSY: Duration = Duration::from_secs(60);
/// Without requests of our own, we stop asking after this. A peer that waits asks for itself.
const FORSAKEN: Duration = Duration::from_secs(10);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1);
/// Pauses grow quickly up to this, and then slowly, so that the end of a partition is soon noticed.
const QUICK_BACKOFF: Duration = Duration::from_millis(8);

fn slowed(silence: Duration) -> Duration {
    (silence / 2).min(QUICK_BACKOFF).max(silence / 8)
}

/// The time to the next attempt, after `silence` without an answer.
///
/// Attempts slow down quickly, or those of many senders would swamp a peer that is merely slow. In
/// the second half of a `timeout` they are frequent again, so that loss alone does not use it up.
/// A peer that is waited for beyond that needs the core more than it needs attempts.
pub(super) fn backoff(least: Duration, silence: Duration, timeout: Option<Duration>) -> Duration {
    let delay = slowed(silence).max(least).min(LONGEST_BACKOFF);
    match timeout.filter(|&timeout| silence < timeout) {
        Some(timeout) if silence >= timeout / 2 => delay.min(timeout / 32),
        Some(timeout) => delay
            .min(timeout / 4)
            .min(timeout / 2 - silence + timeout / 32),
        None => delay,
    }
}

pub(super) struct Liveness {
    /// When any datagram last came.
    heard_at: Instant,
    /// When the peer last showed that it hears us.
    alive_at: Instant,
    /// When it last took a packet, answered a request, or told us to wait our turn.
    progress_at: Instant,
    /// The peer had lately heard us when it sent its last feedback. Older acknowledgements and
    /// answers, whose first copy was lost, do not show that it still does.
    has_fresh_news: bool,
    /// Since when we have been asking in vain for what we wait for.
    waiting_since: Instant,
    /// The shortest `err_timeout` of our streams since there were none, and since when that is.
    timeout: Option<(Duration, Instant)>,
}

impl Liveness {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            heard_at: now,
            alive_at: Instant::START,
            progress_at: Instant::START,
            has_fresh_news: false,
            waiting_since: now,
            timeout: None,
        }
    }

    pub(super) fn silence(&self, now: Instant) -> Duration {
        now.since(self.heard_at)
    }

    pub(super) fn is_fresh(&self, now: Instant) -> bool {
        self.silence(now) < FRESH
    }

    pub(super) fn has_streams(&self) -> bool {
        self.timeout.is_some()
    }

    /// Since when a request that has waited from `since` counts as unheard. The peer's own requests
    /// and probes prove nothing: it may be unable to hear us.
    pub(super) fn unheard_since(&self, since: Instant) -> Instant {
        let stalled_since = since.max(self.progress_at);
        stalled_since.max(self.alive_at.min(stalled_since + LONGEST_BUSY))
    }

    pub(super) fn note_heard(&mut self, now: Instant) {
        self.heard_at = now;
    }

    /// Takes feedback that left `delay` microseconds after the peer last heard us. The largest value
    /// stands for any longer time, so such feedback proves nothing.
    pub(super) fn note_feedback(
        &mut self,
        delay: u16,
        echoed: bool,
        is_progress: bool,
        now: Instant,
    ) {
        self.has_fresh_news = delay < u16::MAX;
        if self.has_fresh_news && echoed {
            self.alive_at = now;
        }
        if self.has_fresh_news && is_progress {
            self.progress_at = now;
        }
    }

    /// Takes an answer, which is as fresh as the last feedback.
    pub(super) fn note_answer(&mut self, now: Instant) {
        if self.has_fresh_news {
            self.progress_at = now;
        }
    }

    pub(super) fn note_progress(&mut self, now: Instant) {
        self.progress_at = now;
    }

    /// Makes probes frequent again.
    pub(super) fn restart_wait(&mut self, now: Instant) {
        self.waiting_since = now;
    }

    pub(super) fn add_stream(&mut self, timeout: Duration, now: Instant) {
        let (shortest, _) = self.timeout.get_or_insert((timeout, now));
        *shortest = timeout.min(*shortest);
    }

    pub(super) fn drop_streams(&mut self) {
        self.timeout = None;
    }

    /// Whether half the shortest `err_timeout` has passed unheard.
    pub(super) fn is_late(&self, now: Instant) -> bool {
        (self.timeout)
            .is_some_and(|(timeout, since)| now.since(self.unheard_since(since)) >= timeout / 2)
    }

    pub(super) fn waited(&self, now: Instant) -> Duration {
        now.since(self.waiting_since)
    }

    /// When to probe next, at the soonest after `least`. `None` once the peer is given up.
    pub(super) fn next_probe(&self, least: Duration, now: Instant) -> Option<Instant> {
        let waited = self.waited(now);
        let Some((timeout, since)) = self.timeout else {
            let delay = least.max(waited / 2).min(LONGEST_BACKOFF);
            return (self.silence(now) < FORSAKEN).then(|| now + delay);
        };
        let latest = backoff(
            LONGEST_BACKOFF,
            now.since(self.unheard_since(since)),
            Some(timeout),
        );
        Some(now + least.max(slowed(waited)).min(latest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn at(seconds: u64) -> Instant {
        Instant::START + Duration::from_secs(seconds)
    }

    #[test]
    fn a_timeout_holds_few_early_attempts_and_many_late_ones() {
        let timeout = 128 * MS;
        let next = |&silence: &Duration| Some(silence + backoff(MS, silence, Some(timeout)));
        let attempts =
            std::iter::successors(Some(Duration::ZERO), next).take_while(|&time| time < timeout);
        let (early, late): (Vec<_>, Vec<_>) = attempts.partition(|&time| time < timeout / 2);
        assert_eq!((early.len(), late.len()), (14, 15));
    }

    #[test]
    fn a_peer_that_only_echoes_is_waited_for_a_minute() {
        let mut liveness = Liveness::new(at(0));
        liveness.note_heard(at(5));
        assert_eq!(liveness.unheard_since(at(1)), at(1));
        liveness.note_feedback(0, true, false, at(7));
        assert_eq!(liveness.unheard_since(at(1)), at(7));
        liveness.note_feedback(0, true, false, at(100));
        assert_eq!(liveness.unheard_since(at(1)), at(61));
    }

    #[test]
    fn stale_feedback_and_the_answers_that_come_with_it_are_no_progress() {
        let mut liveness = Liveness::new(at(0));
        liveness.note_feedback(u16::MAX - 1, false, true, at(2));
        assert_eq!(liveness.unheard_since(at(1)), at(2));
        liveness.note_answer(at(3));
        assert_eq!(liveness.unheard_since(at(1)), at(3));

        liveness.note_feedback(u16::MAX, true, true, at(4));
        liveness.note_answer(at(5));
        assert_eq!(liveness.unheard_since(at(1)), at(3));
    }
}
