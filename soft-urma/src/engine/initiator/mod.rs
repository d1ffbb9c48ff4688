//! The initiator room: carries requests that have started to their targets, and returns their
//! outcomes. It reads send queues, and never changes one.

mod deadlines;
mod dialing;
mod flight;
mod lane;
mod reads;
mod stream;
mod streams;
mod unreliable;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use slotmap::SecondaryMap;
use urma_provider_api::TransMode;

use self::deadlines::Deadlines;
use self::dialing::Dialing;
use self::flight::Flight;
use self::lane::Lane;
use self::stream::{Ended, Reaction, Stream, Turn};
use self::streams::{Course, Entry, StreamKey, Streams};
use self::unreliable::Unreliable;
use super::agenda::Agenda;
use super::commons::Commons;
use super::failure::Failure;
use super::peers::{Backlog, ChannelKey, Draft, Event, Peers, Violation};
use super::send::{Outcome, SendQueues, SqKey, Work};
use crate::net::Link;
use crate::time::Instant;
use crate::wire::frame::{Answer, Body, Frame};
use crate::wire::{PortBase, is_other_uasid};

pub(super) struct Initiator {
    ports: PortBase,
    streams: Streams,
    lanes: SecondaryMap<ChannelKey, Lane>,
    dialing: Dialing,
    deadlines: Deadlines,
    /// When streams that found no receive try again.
    retries: Agenda<StreamKey>,
    unreliable: Unreliable,
    outcomes: VecDeque<Outcome>,
}

impl Initiator {
    pub(super) fn new(ports: PortBase) -> Self {
        Self {
            ports,
            streams: Streams::default(),
            lanes: SecondaryMap::new(),
            dialing: Dialing::default(),
            deadlines: Deadlines::new(),
            retries: Agenda::new(),
            unreliable: Unreliable::new(),
            outcomes: VecDeque::new(),
        }
    }

    #[inline]
    pub(super) fn next_outcome(&mut self) -> Option<Outcome> {
        (self.outcomes.pop_front()).or_else(|| self.unreliable.next_outcome())
    }

    pub(super) fn unreliable(&mut self) -> &mut Unreliable {
        &mut self.unreliable
    }

    /// Takes a request that its queue has handed out.
    #[inline]
    pub(super) fn start(
        &mut self,
        queue: SqKey,
        number: u64,
        send: &SendQueues,
        peers: &mut Peers,
        commons: &Commons,
    ) {
        let (cfg, wqe, now) = (send[queue].cfg(), send[queue].wqe(number), commons.now());
        let Some(Work { request, to }) = wqe.work() else {
            return self
                .outcomes
                .push_back(Outcome::of_one(queue, number, Ok(())));
        };
        let key = match self.streams.find(queue, to) {
            Some(key) => key,
            None => match (self.ports.address_of(to.eid, to.id), cfg.trans_mode) {
                (Some(port), TransMode::Um) => {
                    return self
                        .unreliable
                        .start((queue, number), port, send, peers, commons);
                }
                (None, mode) => {
                    let result = if mode == TransMode::Um {
                        Ok(())
                    } else {
                        Err(Failure::ImpossibleId)
                    };
                    return self
                        .outcomes
                        .push_back(Outcome::of_one(queue, number, result));
                }
                (Some(port), _) => {
                    let timeout = deadlines::timeout(cfg.err_timeout);
                    let course = Course::new(queue, *to, port, timeout, now);
                    self.deadlines.watch(&course);
                    let key = self.streams.insert(course);
                    self.connect(key, peers, now);
                    key
                }
            },
        };
        let Entry { course, stream } = &mut self.streams[key];
        stream.push(Flight::new(number, request, wqe.len()));
        if let Some(channel) = course.channel {
            if !course.is_listed {
                self.list(key);
            }
            peers.note_request(channel, if request.fetches() { 0 } else { wqe.len() }, now);
        }
    }

    /// Puts a stream on the channel to its target, or starts looking for one.
    #[inline]
    fn connect(&mut self, key: StreamKey, peers: &mut Peers, now: Instant) {
        let Course {
            target,
            port,
            timeout,
            ..
        } = self.streams[key].course;
        let is_owner = |&channel: &_| {
            (peers.peer(channel)).is_some_and(|(_, uasid)| !is_other_uasid(target.uasid, uasid))
        };
        match peers.route(port, now).filter(is_owner) {
            Some(channel) => self.attach(key, channel, peers, now),
            None => self.dialing.add(port, key, peers.dial(port, timeout, now)),
        }
    }

    #[inline]
    fn attach(&mut self, key: StreamKey, channel: ChannelKey, peers: &mut Peers, now: Instant) {
        let course = &mut self.streams[key].course;
        course.channel = Some(channel);
        peers.add_stream(channel, course.timeout, now);
        if let Some(lane) = self.lanes.entry(channel) {
            course.place = lane.or_default().add_stream(key);
        }
    }

    /// Gives a stream a turn on its channel, if it has anything to send. Says whether that is new.
    #[inline]
    fn list(&mut self, key: StreamKey) -> bool {
        let Entry { course, stream } = &mut self.streams[key];
        let channel = course
            .channel
            .filter(|_| !course.is_listed && stream.has_frames());
        if let Some(channel) = channel {
            course.is_listed = true;
            self.lanes[channel].list(key);
        }
        channel.is_some()
    }

    /// Lets a stream that was held up send at once.
    fn wake(&mut self, key: StreamKey, peers: &mut Peers) {
        if let Some(channel) = self.streams.get(key).and_then(|entry| entry.course.channel)
            && self.list(key)
        {
            peers.send_now(channel);
        }
    }

    pub(super) fn on_event(&mut self, event: Event, peers: &mut Peers, now: Instant) {
        match event {
            Event::Reached { port, channel } => self.on_reached(port, channel, peers, now),
            Event::OtherVersion { port, version } => {
                for key in self.dialing.take(port).into_keys() {
                    self.abort(
                        key,
                        Failure::OtherVersion {
                            peer: port,
                            version,
                        },
                        peers,
                    );
                }
            }
            Event::Closed {
                channel,
                peer,
                had_opened,
            } => {
                for key in self.streams_on(channel) {
                    let course = &mut self.streams[key].course;
                    course.channel = None;
                    course.is_listed = false;
                    match had_opened {
                        true => self.abort(key, Failure::PeerGone { peer }, peers),
                        false => self.connect(key, peers, now),
                    }
                    self.wake(key, peers);
                }
                self.lanes.remove(channel);
            }
        }
    }

    fn on_reached(
        &mut self,
        port: SocketAddr,
        channel: ChannelKey,
        peers: &mut Peers,
        now: Instant,
    ) {
        let waiters = self.dialing.take(port);
        for (key, trusts_answer) in waiters {
            let course = &mut self.streams[key].course;
            if !std::mem::replace(&mut course.was_welcomed, true) {
                course.waiting_since = now;
            }
            let imported = course.target.uasid;
            match peers.peer(channel).filter(|_| trusts_answer) {
                Some((_, found)) if is_other_uasid(imported, found) => {
                    self.abort(key, Failure::OtherUasid { imported, found }, peers)
                }
                Some(_) => self.attach(key, channel, peers, now),
                None => self.connect(key, peers, now),
            }
            self.wake(key, peers);
        }
    }

    fn streams_on(&self, channel: ChannelKey) -> Vec<StreamKey> {
        (self.lanes.get(channel)).map_or(Vec::new(), |lane| lane.streams().to_vec())
    }

    /// Every change to a stream's requests goes through here. One that ends leaves the packets that
    /// hold it before it has its outcome, and the stream goes with its last one.
    #[inline(always)]
    fn change<T>(
        &mut self,
        key: StreamKey,
        peers: &mut Peers,
        change: impl FnOnce(&mut Stream, &mut dyn FnMut(Ended)) -> T,
    ) -> T {
        let Entry { course, stream } = &mut self.streams[key];
        let (queue, channel, before) = (course.queue, course.channel, stream.load());
        let returned = change(stream, &mut |ended: Ended| {
            if let Some(channel) = channel {
                peers.withdraw(channel, key.to_wire(), ended.ops(), ended.packets_end);
            }
            let Ended {
                numbers, result, ..
            } = ended;
            self.outcomes.push_back(Outcome {
                queue,
                numbers,
                result,
            });
        });
        if let Some(channel) = channel
            && self.lanes[channel].rebook(before, stream.load())
        {
            peers.send_now(channel);
        }
        if stream.is_empty() {
            self.remove(key, peers);
        }
        returned
    }

    fn remove(&mut self, key: StreamKey, peers: &mut Peers) {
        let Entry { course, stream } = &self.streams[key];
        if stream.is_stalled() {
            self.retries.cancel(key);
        }
        let place = course.place;
        match course.channel {
            Some(channel) => match self.lanes[channel].remove_stream(place) {
                Some(moved) => self.streams[moved].course.place = place,
                None if place == 0 => peers.drop_streams(channel),
                None => {}
            },
            None if self.dialing.remove(course.port, key) => peers.give_up_dial(course.port),
            None => {}
        }
        self.streams.remove(key);
    }

    fn notify(&mut self, channel: ChannelKey, stream: u64, body: Body, peers: &mut Peers) {
        if let Some(lane) = self.lanes.entry(channel) {
            lane.or_default().notify(stream, body);
            peers.send_now(channel);
        }
    }

    /// Ends all of a stream's requests, without waiting for its target.
    fn abort(&mut self, key: StreamKey, failure: Failure, peers: &mut Peers) {
        let Entry { course, stream } = &self.streams[key];
        if let Some(channel) = course.channel.filter(|_| stream.has_reached_target()) {
            self.notify(channel, key.to_wire(), Body::Resume, peers);
        }
        self.change(key, peers, |stream, ended| stream.abort(failure, ended));
    }

    /// Flushes all the requests of a queue.
    pub(super) fn flush(&mut self, queue: SqKey, peers: &mut Peers) {
        self.unreliable.abort(|other| other == queue);
        for key in self.streams.of_queue(queue) {
            self.abort(key, Failure::Flushed, peers);
        }
    }

    /// Flushes the streams of a queue that wait for a receive.
    pub(super) fn flush_stalled(&mut self, queue: SqKey, peers: &mut Peers) {
        if self.retries.next() == Instant::NEVER {
            return;
        }
        for key in self.streams.of_queue(queue) {
            if self.streams[key].stream.is_stalled() {
                self.abort(key, Failure::Flushed, peers);
            }
        }
    }

    /// Ends every reliable request of the context.
    pub(super) fn abort_all(&mut self, failure: Failure, peers: &mut Peers) {
        let keys: Vec<_> = self.streams.iter().map(|(key, _)| key).collect();
        keys.into_iter()
            .for_each(|key| self.abort(key, failure, peers));
    }

    /// Forgets every request, with no outcome.
    pub(super) fn stop(&mut self, peers: &mut Peers) {
        self.unreliable = Unreliable::new();
        self.abort_all(Failure::Flushed, peers);
        self.outcomes.clear();
    }

    #[inline]
    pub(super) fn backlog(&self, channel: ChannelKey) -> Backlog {
        self.lanes
            .get(channel)
            .map(Lane::backlog)
            .unwrap_or_default()
    }

    pub(super) fn awaits_answers(&self, channel: ChannelKey) -> bool {
        (self.lanes.get(channel)).is_some_and(|lane| lane.load().unanswered > 0)
    }

    /// Adds to a packet the channel's notices, and then the frames of its streams.
    #[inline]
    pub(super) fn write_requests(
        &mut self,
        channel: ChannelKey,
        draft: &mut Draft,
        send: &SendQueues,
        peers: &mut Peers,
        commons: &Commons,
    ) {
        while draft.has_room()
            && let Some(lane) = self.lanes.get_mut(channel)
        {
            if let Some(notice) = lane.next_notice() {
                draft.begin(&notice, 0);
                continue;
            }
            let Some(key) = lane.current() else {
                return;
            };
            let Some(entry) = self.streams.get(key) else {
                lane.unlist_current();
                continue;
            };
            let (queue, room) = (&send[entry.course.queue], lane.room());
            let turn = self.change(key, peers, |stream, ended| {
                stream.write_frames(key.to_wire(), queue, room, draft, &commons.segments, ended)
            });
            let lane = &mut self.lanes[channel];
            match (turn, self.streams.get_mut(key)) {
                (Turn::Dropped { had_begun: true }, _) => lane.notify(key.to_wire(), Body::Cancel),
                (Turn::Dropped { .. }, _) | (_, None) => {}
                (Turn::Throttled, _) => lane.throttle_current(),
                (Turn::Wrote, Some(entry)) if entry.stream.has_frames() => {
                    if !draft.has_room() {
                        lane.pass_turn();
                    }
                }
                (Turn::Wrote | Turn::Idle, Some(entry)) => {
                    entry.course.is_listed = false;
                    lane.unlist_current();
                }
            }
        }
    }

    #[inline]
    pub(super) fn on_answer(
        &mut self,
        channel: ChannelKey,
        (frame, answer): (&Frame, Answer),
        payload: &[u8],
        send: &SendQueues,
        peers: &mut Peers,
        commons: &mut Commons,
    ) -> Result<(), Violation> {
        let (key, now) = (StreamKey::from_wire(frame.stream), commons.now());
        let reaction =
            match (self.streams.get(key)).filter(|entry| entry.course.channel == Some(channel)) {
                Some(entry) => {
                    let queue = &send[entry.course.queue];
                    // A target that cannot hear us sends these two as well.
                    if !matches!(answer, Answer::Invite(_) | Answer::Again) {
                        peers.note_answer(channel, now);
                    }
                    self.change(key, peers, |stream, ended| {
                        stream.on_answer(frame.op, answer, payload, queue, commons, ended)
                    })
                }
                None if matches!(answer, Answer::NotReady(_) | Answer::Again) => {
                    self.notify(channel, frame.stream, Body::Resume, peers);
                    Reaction::Nothing
                }
                None => return Ok(()),
            };
        match reaction {
            Reaction::Nothing => self.wake(key, peers),
            Reaction::Resume => self.resume(channel, key, peers, now),
            Reaction::ResumeAfter(delay) => {
                let since = &mut self.streams[key].course.waiting_since;
                *since = peers.unheard_since(channel, *since) + delay;
                self.retries.set(key, now + delay);
            }
        }
        match self.lanes.get(channel).is_some_and(Lane::is_overrun) {
            true => Err(Violation("it left too many notices untaken")),
            false => Ok(()),
        }
    }

    /// Has the target take a rewound stream's frames again.
    fn resume(&mut self, channel: ChannelKey, key: StreamKey, peers: &mut Peers, now: Instant) {
        self.notify(channel, key.to_wire(), Body::Resume, peers);
        self.retries.cancel(key);
        if let Some(Entry { course, stream }) = self.streams.get_mut(key) {
            stream.resume();
            course.waiting_since.bring_forward(now);
            self.deadlines.watch(course);
            self.wake(key, peers);
        }
    }

    #[inline]
    pub(super) fn next_timer(&self) -> Instant {
        let reliable = match self.streams.len() {
            0 => Instant::NEVER,
            _ => self.deadlines.next().min(self.retries.next()),
        };
        reliable.min(self.unreliable.next_timer())
    }

    /// Puts deadlines off by a time in which this process could not run.
    pub(super) fn forgive(&mut self, pause: Duration, peers: &Peers) {
        self.deadlines.forgive(pause, &mut self.streams, peers);
    }

    /// `drained` says that no datagram waits in the socket.
    pub(super) fn run_timers(
        &mut self,
        drained: bool,
        link: &dyn Link,
        send: &SendQueues,
        peers: &mut Peers,
        commons: &Commons,
    ) {
        let now = commons.now();
        self.unreliable.run_timers(send, peers, commons);
        while let Some(key) = self.retries.pop_due(now) {
            if let Some(channel) = self.streams[key].course.channel {
                self.resume(channel, key, peers, now);
            }
        }
        for key in (self.deadlines).expired(&mut self.streams, peers, link, drained, now) {
            let course = self.streams[key].course;
            let (peer, after) = (course.peer(peers), course.timeout);
            peers.forget_route(course.port);
            self.abort(key, Failure::TimedOut { peer, after }, peers);
        }
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn audit(&self) {
        for (channel, lane) in &self.lanes {
            let streams =
                (self.streams.iter()).filter(|(_, entry)| entry.course.channel == Some(channel));
            let loads: Vec<_> = streams.map(|(_, entry)| entry.stream.load()).collect();
            assert_eq!(lane.streams().len(), loads.len());
            for (place, &key) in lane.streams().iter().enumerate() {
                assert_eq!(self.streams[key].course.place, place);
            }
            assert_eq!(
                lane.load().unanswered,
                loads.iter().map(|load| load.unanswered).sum::<u32>()
            );
            assert_eq!(
                lane.load().unfetched,
                loads.iter().map(|load| load.unfetched).sum::<u64>()
            );
            assert!(!lane.is_overrun());
        }
    }
}
