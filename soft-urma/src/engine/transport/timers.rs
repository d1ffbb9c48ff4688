//! Probes, held frames, RNR retries and `err_timeout`.

use std::cmp::Reverse;
use std::time::Duration;

use super::{ChannelKey, Transport};
use crate::engine::Engine;
use crate::engine::failure::Failure;
use crate::time::Instant;

/// Deadlines are looked at no more often than this, as each look visits every stream.
const DEADLINE_GRAIN: Duration = Duration::from_millis(1);
/// What a stream is given when its deadline passed while this process could not run.
const REPRIEVE: Duration = Duration::from_millis(64);

impl Transport {
    pub(in crate::engine) fn next_timer(&self) -> Instant {
        if self.streams.is_empty() {
            return self.channel_timer;
        }
        let rnr_timer = self
            .rnr_timers
            .peek()
            .map_or(Instant::NEVER, |Reverse((at, _))| *at);
        self.channel_timer.min(self.stream_timer).min(rnr_timer)
    }
}

impl Engine {
    /// `on_time` says that this process has been listening, so silence is the peer's.
    pub(in crate::engine) fn run_transport_timers(&mut self, on_time: bool) {
        self.run_rnr_timers();
        if self.transport.stream_timer <= self.now {
            self.run_deadlines(on_time);
        }
        if self.transport.channel_timer <= self.now {
            self.transport.channel_timer = Instant::NEVER;
            self.run_dial_timers();
            let mut due = std::mem::take(&mut self.transport.due);
            for (key, channel) in &self.transport.channels {
                match channel.next_timer(Instant::START) {
                    at if at <= self.now => due.push(key),
                    at => self.transport.channel_timer.bring_forward(at),
                }
            }
            due.drain(..).for_each(|key| self.run_channel_timer(key));
            self.transport.due = due;
        }
    }

    fn run_channel_timer(&mut self, key: ChannelKey) {
        let channel = self.transport.touch(key);
        if channel.is_forgotten(self.now) {
            self.close_channel(key);
        } else if channel.probe_at <= self.now {
            self.probe(key);
        }
    }

    fn run_rnr_timers(&mut self) {
        while let Some(&Reverse((at, key))) = self
            .transport
            .rnr_timers
            .peek()
            .filter(|Reverse((at, _))| *at <= self.now)
        {
            self.transport.rnr_timers.pop();
            let stalled = self
                .transport
                .streams
                .get(key)
                .filter(|stream| stream.rnr_until == Some(at));
            if let Some(channel) = stalled.and_then(|stream| stream.channel) {
                self.resume_stream(channel, key);
            }
        }
    }

    fn run_deadlines(&mut self, on_time: bool) {
        let (transport, now) = (&mut self.transport, self.now);
        let (mut next, mut expired) = (Instant::NEVER, Vec::new());
        for (key, stream) in &mut transport.streams {
            let channel = stream.channel.map(|channel| &transport.channels[channel]);
            let mut deadline = stream
                .waiting_since
                .max(channel.map_or(Instant::START, |channel| channel.progress_at))
                + stream.timeout;
            if deadline <= now && !on_time && !std::mem::replace(&mut stream.reprieved, true) {
                deadline = now + REPRIEVE;
                stream.waiting_since =
                    Instant::START + deadline.since(Instant::START + stream.timeout);
            }
            if deadline > now {
                next.bring_forward(deadline);
                continue;
            }
            transport.routes.remove(&stream.address);
            let peer = channel.map_or(stream.address, |channel| channel.peer.address);
            expired.push((
                key,
                Failure::TimedOut {
                    peer,
                    after: stream.timeout,
                },
            ));
        }
        transport.stream_timer = next.max(now + DEADLINE_GRAIN);
        expired
            .into_iter()
            .for_each(|(key, failure)| self.fail_stream(key, failure));
    }
}
