//! Sorts what arrives. Nothing here trusts a datagram, and what fits nowhere is counted and dropped.

use std::net::SocketAddr;

use super::ChannelKey;
use super::responder::Violation;
use crate::channel::{Accepted, Receiver};
use crate::engine::{Engine, Topic};
use crate::net::Link;
use crate::time::Instant;
use crate::wire::datagram::{self, Body, Feedback, Numbers, Range, Unusable, VERSION};
use crate::wire::frame::{self, Frame};

/// Most bytes of early packets that a context holds, over all its channels.
pub(super) const MAX_HELD_BYTES: usize = 64 << 20;

impl Engine {
    /// Takes a datagram that came to one of our ports.
    pub(crate) fn handle_datagram(
        &mut self,
        port: u16,
        from: SocketAddr,
        bytes: &[u8],
        link: &mut dyn Link,
    ) {
        if self.is_offline() {
            return;
        }
        self.report.tally.datagrams_received += 1;
        self.report.tally.bytes_received += bytes.len() as u64;
        let needs_checksum = !(from.ip().is_loopback() && self.info.eid.ip().is_loopback());
        let (incarnation, body) = match datagram::parse(bytes, needs_checksum) {
            Ok(parsed) => parsed,
            Err(unusable) => return self.on_unusable(port, from, unusable),
        };
        let transport = &mut self.transport;
        let known = transport
            .by_incarnation
            .get(&incarnation)
            .copied()
            .filter(|&key| transport.channels[key].peer.address == from);
        match (body, known) {
            (Body::Hello | Body::Welcome(_) | Body::Um(..) | Body::Open(_), _)
                if transport.stopped => {}
            (Body::Hello, _) => self.on_hello(port, from, incarnation),
            (Body::Welcome(greeting), _) => self.on_welcome(from, incarnation, &greeting, link),
            (Body::Um(uasid, message, payload), _) => {
                self.on_unreliable(from, uasid.get(), &message, payload)
            }
            (Body::Open(greeting), None) => self.on_open(from, incarnation, &greeting, link),
            (Body::Close, Some(key)) => self.close_channel(key),
            (Body::Data(..) | Body::Ping(_), None) => {
                self.report.tally.stray_datagrams += 1;
                transport.send_control(Some(port), from, incarnation ^ 1, &Body::Close);
            }
            // The two ends' last words often cross.
            (Body::Close | Body::Ack(..), None) => self.report.tally.duplicate_datagrams += 1,
            (Body::Version, _) => self.report.tally.stray_datagrams += 1,
            (body, Some(key)) => self.on_channel_datagram(key, &body),
        }
    }

    /// Whether the last of our requests to a peer that takes turns at WRITEs has just ended without
    /// the peer's next. The caller will then likely stop polling, and watch its memory.
    pub(crate) fn take_expects_write(&mut self) -> bool {
        std::mem::take(&mut self.transport.expects_write)
    }

    #[cold]
    fn on_unusable(&mut self, port: u16, from: SocketAddr, unusable: Unusable) {
        match unusable {
            Unusable::Stray => self.report.tally.stray_datagrams += 1,
            Unusable::Corrupt => self.report.tally.corrupt_datagrams += 1,
            Unusable::OtherVersion {
                version,
                incarnation,
                is_hello,
            } => {
                self.report.tally.stray_datagrams += 1;
                self.report.log(
                    Topic::Network,
                    format_args!(
                        "UDP {from} speaks wire version {version}, and this side {VERSION}"
                    ),
                );
                match is_hello {
                    true => self.transport.send_control(
                        Some(port),
                        from,
                        incarnation ^ 1,
                        &Body::Version,
                    ),
                    false => self.on_other_version(from, incarnation, version),
                }
            }
        }
    }

    fn on_channel_datagram(&mut self, key: ChannelKey, body: &Body<'_>) {
        let now = self.now;
        let channel = self.transport.touch(key);
        channel.heard_at = now;
        if channel.opening.take().is_some() {
            channel.note_progress(now);
        }
        let handled = match body {
            Body::Data(feedback, numbers, frames) => self
                .on_feedback(key, feedback, &[])
                .and_then(|()| self.on_packet(key, numbers, frames)),
            Body::Ack(feedback, ranges) => self.on_feedback(key, feedback, ranges),
            probe => {
                if let Body::Ping(stamp) = probe {
                    channel.receiver.note_stamp(stamp.get(), now);
                }
                channel.receiver.ack_now();
                let (share, channels) = (&mut self.transport.share, &mut self.transport.channels);
                share.note_sender(&mut channels[key].active_period, now);
                Ok(())
            }
        };
        if let Err(Violation(what)) = handled {
            let peer = self.transport.channels[key].peer.address;
            self.report.tally.datagrams_over_limit += 1;
            self.report.log(
                Topic::Network,
                format_args!("closed the channel to UDP {peer}: {what}"),
            );
            self.hang_up(key);
        }
    }

    fn on_feedback(
        &mut self,
        key: ChannelKey,
        feedback: &Feedback,
        ranges: &[Range],
    ) -> Result<(), Violation> {
        let channel = &mut self.transport.channels[key];
        let delivered =
            channel
                .sender
                .on_feedback(feedback, ranges, self.now, &mut self.transport.packet_pool);
        if delivered.ok_or(Violation("it acknowledged what was never sent"))? {
            channel.note_progress(self.now);
            (channel.waiting_since, channel.probe_at) = (self.now, Instant::NEVER);
        }
        Ok(())
    }

    fn on_packet(
        &mut self,
        key: ChannelKey,
        numbers: &Numbers,
        frames: &[u8],
    ) -> Result<(), Violation> {
        let (transport, now) = (&mut self.transport, self.now);
        let channel = &mut transport.channels[key];
        transport.share.note_sender(&mut channel.active_period, now);
        let may_hold = transport.held_bytes < MAX_HELD_BYTES;
        let was_held = channel.receiver.held_bytes();
        match channel
            .receiver
            .accept(numbers, frames, may_hold, now, &mut transport.packet_pool)
        {
            Accepted::InOrder => channel.note_progress(now),
            Accepted::Early => {
                transport.held_bytes += channel.receiver.held_bytes() - was_held;
                return Ok(());
            }
            Accepted::Duplicate => {
                self.report.tally.duplicate_datagrams += 1;
                return Ok(());
            }
            Accepted::NoRoom => {
                self.report.tally.datagrams_over_limit += 1;
                return Ok(());
            }
        }
        let mut had_requests = self.on_frames(key, frames)?;
        while let Some(held) = self.pop_held(key) {
            had_requests |= self.on_frames(key, &held)?;
            Receiver::recycle(held, &mut self.transport.packet_pool);
        }
        let channel = &mut self.transport.channels[key];
        channel.schedule_after_packet(had_requests, numbers.more != 0, now);
        if !had_requests && channel.unanswered == 0 {
            self.transport.expects_write |= std::mem::take(&mut channel.peer_wrote);
        }
        Ok(())
    }

    fn pop_held(&mut self, key: ChannelKey) -> Option<Vec<u8>> {
        let receiver = &mut self.transport.channels[key].receiver;
        let was_held = receiver.held_bytes();
        let frames = receiver.pop_held()?;
        self.transport.held_bytes -= was_held - receiver.held_bytes();
        Some(frames)
    }

    /// Returns whether any of the frames was part of a request.
    fn on_frames(&mut self, key: ChannelKey, mut frames: &[u8]) -> Result<bool, Violation> {
        let mut had_requests = false;
        while !frames.is_empty() && !self.transport.stopped {
            let (frame, payload) =
                Frame::parse(&mut frames).ok_or(Violation("it sent a malformed frame"))?;
            let stream = (key, frame.stream);
            had_requests |= matches!(frame.body, frame::Body::Request(..) | frame::Body::More);
            match &frame.body {
                frame::Body::Request(len, request) => {
                    self.transport.channels[key].peer_wrote |=
                        matches!(request, frame::Request::Write(_));
                    self.on_request(stream, frame.op, *len, request, payload)?
                }
                frame::Body::More => self.on_more(stream, payload)?,
                frame::Body::Cancel => self.on_cancel(stream),
                frame::Body::Resume => self.forget_inbound(stream),
                frame::Body::Answer(answer) => self.on_answer(key, &frame, *answer, payload),
            }
        }
        match self.transport.channels[key].is_overrun() {
            true => Err(Violation("it left too many answers untaken")),
            false => Ok(had_requests),
        }
    }
}
