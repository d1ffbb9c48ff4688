//! Decides the fate of each outgoing datagram.

use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::Faults;

/// Long enough to be overtaken on loopback, and far below any request's timeout.
const REORDER_DELAY: RangeInclusive<Duration> =
    Duration::from_micros(20)..=Duration::from_micros(300);
/// How long a datagram may wait for a rate-limited link.
const MAX_QUEUEING: Duration = Duration::from_millis(50);

/// What happens to one datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    /// The delay of each copy to deliver. With none, the datagram is dropped.
    pub delays: [Option<Duration>; 2],
    /// The index of a byte to change, and a non-zero mask to XOR it with.
    pub corrupt: Option<(usize, u8)>,
}

impl Verdict {
    const DROPPED: Self = Self {
        delays: [None; 2],
        corrupt: None,
    };
}

/// The link faults of one sender.
#[derive(Debug)]
pub(crate) struct Injector {
    faults: Faults,
    rng: SmallRng,
    /// When the rate-limited link will have sent all that is queued.
    busy_until: Duration,
}

impl Injector {
    pub(crate) fn new(faults: &Faults, seed: u64) -> Self {
        Self {
            faults: faults.clone(),
            rng: SmallRng::seed_from_u64(seed),
            busy_until: Duration::ZERO,
        }
    }

    pub(crate) fn judge(&mut self, now: Duration, to: IpAddr, len: usize) -> Verdict {
        if self.is_cut_off(now, to) {
            return Verdict::DROPPED;
        }
        // A datagram that is lost on the way has still taken its turn on the link.
        let Some(queueing) = self.enqueue(now, len) else {
            return Verdict::DROPPED;
        };
        if self.happens(self.faults.loss) {
            return Verdict::DROPPED;
        }
        let original = queueing + self.travel_time();
        let duplicate = self
            .happens(self.faults.dup)
            .then(|| queueing + self.travel_time());
        let corrupt = (len > 0 && self.happens(self.faults.corrupt)).then(|| {
            (
                self.rng.random_range(0..len),
                self.rng.random_range(1..=u8::MAX),
            )
        });
        Verdict {
            delays: [Some(original), duplicate],
            corrupt,
        }
    }

    fn is_cut_off(&self, now: Duration, to: IpAddr) -> bool {
        self.faults.port_is_down(now)
            || self.faults.partitions.iter().any(|cut| cut.covers(to, now))
    }

    /// How long until the datagram's last bit has left, or `None` if the queue is full.
    fn enqueue(&mut self, now: Duration, len: usize) -> Option<Duration> {
        let Some(rate) = self.faults.rate else {
            return Some(Duration::ZERO);
        };
        let backlog = self.busy_until.saturating_sub(now);
        if backlog > MAX_QUEUEING {
            return None;
        }
        let nanos = (len as u64).saturating_mul(8_000_000_000) / rate.max(1);
        let wait = backlog + Duration::from_nanos(nanos);
        self.busy_until = now + wait;
        Some(wait)
    }

    fn travel_time(&mut self) -> Duration {
        let mut time = self.faults.delay;
        if !self.faults.jitter.is_zero() {
            time += self.rng.random_range(Duration::ZERO..=self.faults.jitter);
        }
        if self.happens(self.faults.reorder) {
            time += self.rng.random_range(REORDER_DELAY);
        }
        time
    }

    fn happens(&mut self, percent: f64) -> bool {
        percent > 0.0 && self.rng.random::<f64>() * 100.0 < percent
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const PEER: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2));
    const OTHER: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 3));
    const MS: Duration = Duration::from_millis(1);

    fn injector(faults: &str, seed: u64) -> Injector {
        Injector::new(&faults.parse().unwrap(), seed)
    }

    fn verdicts(faults: &str, seed: u64) -> Vec<Verdict> {
        let mut injector = injector(faults, seed);
        (0..20_000)
            .map(|_| injector.judge(Duration::ZERO, PEER, 125))
            .collect()
    }

    #[test]
    fn without_faults_all_arrives_once_and_at_once() {
        let clean = Verdict {
            delays: [Some(Duration::ZERO), None],
            corrupt: None,
        };
        assert!(verdicts("", 1).iter().all(|&verdict| verdict == clean));
    }

    #[test]
    fn each_fault_strikes_at_its_percentage() {
        let check = |faults: &str, struck: fn(&Verdict) -> bool| {
            let count = verdicts(faults, 1).into_iter().filter(struck).count();
            assert!(
                (420..580).contains(&count),
                "{faults} with seed 1: {count} of 20000"
            );
        };
        check("loss=2.5%", |verdict| *verdict == Verdict::DROPPED);
        check("dup=2.5%", |verdict| verdict.delays[1].is_some());
        check("reorder=2.5%", |verdict| {
            verdict.delays[0] > Some(Duration::ZERO)
        });
        check("corrupt=2.5%", |verdict| verdict.corrupt.is_some());
    }

    #[test]
    fn a_seed_replays() {
        let faults = "loss=10%,dup=10%,jitter=1ms,corrupt=5%";
        assert_eq!(verdicts(faults, 7), verdicts(faults, 7));
        assert_ne!(verdicts(faults, 7), verdicts(faults, 8));
    }

    #[test]
    fn corruption_changes_a_byte_of_the_datagram() {
        for verdict in verdicts("corrupt=100%", 1) {
            assert!(matches!(verdict.corrupt, Some((..125, 1..))));
        }
        assert_eq!(injector("corrupt=100%", 1).judge(MS, PEER, 0).corrupt, None);
    }

    #[test]
    fn jitter_adds_to_the_delay() {
        let verdicts = verdicts("delay=2ms,jitter=1ms", 1);
        let delays = || verdicts.iter().map(|verdict| verdict.delays[0].unwrap());
        assert!((2 * MS..2 * MS + MS / 10).contains(&delays().min().unwrap()));
        assert!((3 * MS - MS / 10..=3 * MS).contains(&delays().max().unwrap()));
    }

    #[test]
    fn a_slow_link_delays_then_drops_then_recovers() {
        let mut link = injector("rate=1mbit", 1);
        for sent in 1..=51 {
            assert_eq!(
                link.judge(Duration::ZERO, PEER, 125).delays[0],
                Some(sent * MS)
            );
        }
        assert_eq!(link.judge(Duration::ZERO, PEER, 125), Verdict::DROPPED);
        assert_eq!(link.judge(100 * MS, PEER, 125).delays[0], Some(MS));
    }

    #[test]
    fn partitions_and_a_dead_port_drop_only_while_they_last() {
        let mut link = injector(
            "partition=10ms+5ms@10.0.0.2,port_down=20ms+1ms,partition=30ms",
            1,
        );
        let mut dropped = |to| -> Vec<u32> {
            (0..32)
                .filter(|&ms| link.judge(ms * MS, to, 1) == Verdict::DROPPED)
                .collect()
        };
        assert_eq!(dropped(PEER), [10, 11, 12, 13, 14, 20, 30, 31]);
        assert_eq!(dropped(OTHER), [20, 30, 31]);
    }

    #[test]
    fn only_some_faults_need_the_injector_or_a_seed() {
        for (text, touches, random) in [
            (
                "seed=1,rnr=1,fatal=1s,fail=send:1:LOC_LEN_ERR",
                false,
                false,
            ),
            ("delay=1ms", true, false),
            ("rate=1gbit", true, false),
            ("partition=1s", true, false),
            ("port_down=1s", true, false),
            ("jitter=1ms", true, true),
            ("corrupt=1%", true, true),
        ] {
            let faults: Faults = text.parse().unwrap();
            assert_eq!(
                (faults.touches_datagrams(), faults.is_random()),
                (touches, random)
            );
            assert_eq!(faults.corrupts(), text.starts_with("corrupt"));
        }
    }
}
