//! The longest datagram that reaches a peer. A path may drop long ones without a word.

use std::net::IpAddr;
use std::time::Duration;

use crate::net::udp_payload;
use crate::time::Instant;

/// The MTUs that are tried.
const COMMON_MTUS: [usize; 10] = [16_384, 9000, 4096, 2048, 1500, 1450, 1400, 1280, 1006, 0];
/// The first missing packet is suspect once it has been lost this often.
const SUSPECT_LOSSES: u8 = 3;
/// Once it has been lost this often, datagrams go singly for a while. A firewall sees a batch as one
/// long datagram, and may drop it although each of its parts would pass.
const BATCH_LOSSES: u8 = 6;
const UNBATCHED: Duration = Duration::from_secs(1);
/// A suspect length is given up after so many rounds of trials, which plain loss hardly ever spoils.
const ROUNDS: u8 = 5;
/// When longer datagrams are first tried again, and how rare that gets.
const FIRST_RETRIAL: Duration = Duration::from_secs(1);
const RAREST_RETRIAL: Duration = Duration::from_secs(600);
/// How long a context answers no SIZE after its buffer has overflowed.
const OVERLOADED: Duration = Duration::from_millis(50);

/// A buffer that is nearly full drops long datagrams and takes short ones, as a narrow path does.
/// Only its owner can tell the two apart.
pub(super) struct Overload {
    overflows: u64,
    until: Instant,
}

impl Overload {
    pub(super) const NONE: Self = Self {
        overflows: 0,
        until: Instant::START,
    };

    /// Whether a SIZE must go unanswered, given how many datagrams have overflowed so far.
    pub(super) fn spoils_trial(&mut self, overflows: u64, now: Instant) -> bool {
        if std::mem::replace(&mut self.overflows, overflows) != overflows {
            self.until = now + OVERLOADED;
        }
        now < self.until
    }
}

struct Suspicion {
    packet: u64,
    len: usize,
    rounds: u8,
    longest_seen: usize,
}

/// What to do about a packet that is being repeated.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Nothing,
    /// Send a SIZE of each of these lengths.
    Try(Vec<usize>),
    /// The limit has just fallen.
    Shrunk,
}

pub(super) struct Path {
    to: IpAddr,
    /// What this host's route allows.
    local: usize,
    limit: usize,
    suspicion: Option<Suspicion>,
    /// While the limit is lowered: when to try for more, and the pause before that.
    retrial: Option<(Instant, Duration)>,
    unbatched_until: Instant,
}

impl Path {
    pub(super) fn new(to: IpAddr, local: usize) -> Self {
        Self {
            to,
            local,
            limit: local,
            suspicion: None,
            retrial: None,
            unbatched_until: Instant::START,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn takes_batches(&self, now: Instant) -> bool {
        now >= self.unbatched_until
    }

    /// `longest`, and the common lengths between it and `above`. The longest goes first, while a
    /// peer's buffer that is nearly full still has room for it.
    fn lengths(&self, above: usize, longest: usize) -> Vec<usize> {
        let common = COMMON_MTUS.into_iter().map(|mtu| udp_payload(mtu, self.to));
        let between = common.filter(|&len| above < len && len < longest);
        [longest].into_iter().chain(between).collect()
    }

    /// The first missing packet has been lost `losses` times, while later datagrams arrived.
    pub(super) fn note_repeat(
        &mut self,
        packet: u64,
        len: usize,
        losses: u8,
        now: Instant,
    ) -> Verdict {
        if losses >= BATCH_LOSSES {
            self.unbatched_until = now + UNBATCHED;
        }
        if losses < SUSPECT_LOSSES || len > self.limit || len <= udp_payload(0, self.to) {
            return Verdict::Nothing;
        }
        self.suspicion
            .take_if(|suspicion| (suspicion.packet, suspicion.len) != (packet, len));
        let suspicion = self.suspicion.get_or_insert(Suspicion {
            packet,
            len,
            rounds: 0,
            longest_seen: 0,
        });
        let longest_seen = suspicion.longest_seen;
        if suspicion.rounds < ROUNDS || longest_seen == 0 {
            suspicion.rounds = suspicion.rounds.saturating_add(1);
            return Verdict::Try(self.lengths(longest_seen, len));
        }
        self.suspicion = None;
        self.limit = longest_seen;
        self.retrial = Some((now + FIRST_RETRIAL, FIRST_RETRIAL));
        Verdict::Shrunk
    }

    /// The lengths to try beside traffic, in case the path has got better.
    pub(super) fn retrial(&mut self, now: Instant) -> Option<Vec<usize>> {
        let (_, pause) = self.retrial.filter(|&(at, _)| at <= now)?;
        let pause = RAREST_RETRIAL.min(2 * pause);
        self.retrial = Some((now + pause, pause));
        Some(self.lengths(self.limit, self.local))
    }

    /// The peer has seen a datagram of this length.
    pub(super) fn note_seen(&mut self, len: usize) {
        self.limit = len.clamp(self.limit, self.local);
        self.retrial.take_if(|_| self.limit == self.local);
        self.suspicion.take_if(|suspicion| len >= suspicion.len);
        if let Some(suspicion) = &mut self.suspicion {
            suspicion.longest_seen = suspicion.longest_seen.max(len).max(udp_payload(0, self.to));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Repeats a packet of 8000 bytes on a path that passes `passing`, and gives the limit after it.
    fn limit_after_losses(path: &mut Path, passing: usize) -> usize {
        for losses in 1..20 {
            if let Verdict::Try(lengths) = path.note_repeat(1, 8000, losses, Instant::START) {
                lengths
                    .into_iter()
                    .filter(|&len| len <= passing)
                    .for_each(|len| path.note_seen(len));
            }
        }
        path.limit()
    }

    #[test]
    fn trials_go_unanswered_until_the_buffer_has_stopped_overflowing() {
        let mut overload = Overload::NONE;
        let mut spoils = |overflows, at| overload.spoils_trial(overflows, Instant::START + at);
        assert!(!spoils(0, Duration::ZERO));
        assert!(spoils(3, OVERLOADED) && spoils(3, OVERLOADED * 3 / 2));
        assert!(spoils(4, 2 * OVERLOADED));
        assert!(!spoils(4, 3 * OVERLOADED));
    }

    #[test]
    fn only_a_length_that_never_passes_is_given_up_and_only_for_a_while() {
        let mut path = Path::new([10, 0, 0, 2].into(), 8972);
        assert_eq!(limit_after_losses(&mut path, 8972), 8972);
        assert_eq!(limit_after_losses(&mut path, 0), 8972);
        assert_eq!(limit_after_losses(&mut path, 1500), 1472);

        assert_eq!(path.retrial(Instant::START), None);
        assert_eq!(
            path.retrial(Instant::START + FIRST_RETRIAL),
            Some(vec![8972, 4068, 2020])
        );
        path.note_seen(8972);
        assert_eq!((path.limit(), path.retrial(Instant::NEVER)), (8972, None));
    }
}
