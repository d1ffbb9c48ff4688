//! The text form of [`Faults`].

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use urma_provider_api::{Error, Result};

use super::units::{parse_duration, parse_percent, parse_rate, show_duration, show_rate};
use super::{FailedOp, Faults, OpKind, Partition, Period, failure_statuses};

const PERCENT: &str = "a percentage, with its % sign";
const TIME: &str = "a time in ns, us, ms, s or min";

/// Each key, what it takes, and an example.
const KEYS: [(&str, &str, &str); 13] = [
    ("loss", PERCENT, "loss=5%"),
    ("dup", PERCENT, "dup=1%"),
    ("reorder", PERCENT, "reorder=2%"),
    ("corrupt", PERCENT, "corrupt=0.1%"),
    ("delay", TIME, "delay=200us"),
    ("jitter", TIME, "jitter=1ms"),
    ("rate", "a speed in kbit, mbit or gbit", "rate=100mbit"),
    (
        "partition",
        "START[+LENGTH][@ADDRESS]",
        "partition=1s+500ms",
    ),
    ("fail", "KIND:N:STATUS", "fail=write:3:REM_ACCESS_ABORT_ERR"),
    ("rnr", "a number of messages", "rnr=3"),
    ("port_down", "START[+LENGTH]", "port_down=1s+500ms"),
    ("fatal", TIME, "fatal=2s"),
    ("seed", "a whole number", "seed=7"),
];
const REPEATABLE: [&str; 3] = ["partition", "fail", "port_down"];

const KINDS: [(&str, OpKind); 5] = [
    ("send", OpKind::Send),
    ("write", OpKind::Write),
    ("read", OpKind::Read),
    ("atomic", OpKind::Atomic),
    ("recv", OpKind::Recv),
];

pub(super) fn example(key: &str) -> Option<&'static str> {
    let (_, _, example) = KEYS.iter().find(|&&(known, ..)| known == key)?;
    Some(example)
}

impl FromStr for Faults {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut faults = Self::default();
        let mut seen = Vec::new();
        for item in text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            let lower = item.to_ascii_lowercase();
            let (key, value) = lower.split_once('=').unwrap_or((&lower, ""));
            let key = key.trim().replace('-', "_");
            let Some(&(key, takes, example)) = KEYS.iter().find(|&&(known, ..)| known == key)
            else {
                return Err(Error::invalid(format!(
                    "`{item}` is not a fault; there are {}; write them like `loss=5%,delay=200us`",
                    KEYS.map(|(key, ..)| key).join(", ")
                )));
            };
            if seen.contains(&key) {
                return Err(Error::invalid(format!(
                    "`{key}` is given twice; write it once, like `{example}`"
                )));
            }
            if !REPEATABLE.contains(&key) {
                seen.push(key);
            }
            without_spaces(value)
                .and_then(|value| faults.assign(key, &value))
                .ok_or_else(|| {
                    let choices = if key == "fail" { fail_choices() } else { String::new() };
                    Error::invalid(format!(
                        "`{item}` is wrong: `{key}` takes {takes}; write it like `{example}`{choices}"
                    ))
                })?;
        }
        faults.validate()?;
        Ok(faults)
    }
}

/// Refuses to join two numbers into one.
fn without_spaces(value: &str) -> Option<String> {
    let words: Vec<_> = value.split_whitespace().collect();
    let digit = |c: char| c.is_ascii_digit();
    let joins = |pair: &[&str]| pair[0].ends_with(digit) && pair[1].starts_with(digit);
    (!words.windows(2).any(joins)).then(|| words.concat())
}

fn fail_choices() -> String {
    let statuses: Vec<_> = failure_statuses()
        .map(|status| status.to_string())
        .collect();
    format!(
        "; the kinds are {}; the statuses are {}",
        KINDS.map(|(name, _)| name).join(", "),
        statuses.join(", ")
    )
}

impl Faults {
    fn assign(&mut self, key: &str, value: &str) -> Option<()> {
        match key {
            "loss" => self.loss = parse_percent(value)?,
            "dup" => self.dup = parse_percent(value)?,
            "reorder" => self.reorder = parse_percent(value)?,
            "corrupt" => self.corrupt = parse_percent(value)?,
            "delay" => self.delay = parse_duration(value)?,
            "jitter" => self.jitter = parse_duration(value)?,
            "rate" => self.rate = Some(parse_rate(value)?),
            "partition" => self.partitions.push(parse_partition(value)?),
            "fail" => self.fail.push(parse_failed_op(value)?),
            "rnr" => self.rnr = value.parse().ok()?,
            "port_down" => self.port_down.push(parse_period(value)?),
            "fatal" => self.fatal = Some(parse_duration(value)?),
            "seed" => self.seed = Some(value.parse().ok()?),
            _ => return None,
        }
        Some(())
    }
}

fn parse_period(text: &str) -> Option<Period> {
    Some(match text.split_once('+') {
        Some((start, length)) => Period::new(parse_duration(start)?, Some(parse_duration(length)?)),
        None => Period::new(parse_duration(text)?, None),
    })
}

fn parse_partition(text: &str) -> Option<Partition> {
    let (period, peer) = match text.split_once('@') {
        Some((period, peer)) => (period, Some(peer.parse::<IpAddr>().ok()?)),
        None => (text, None),
    };
    Some(Partition::new(parse_period(period)?, peer))
}

fn parse_failed_op(text: &str) -> Option<FailedOp> {
    let (kind, rest) = text.split_once(':')?;
    let (nth, status) = rest.split_once(':')?;
    let &(_, kind) = KINDS.iter().find(|&&(name, _)| name == kind)?;
    // C programs know the statuses by their longer names.
    let name = status.strip_prefix("urma_cr_").unwrap_or(status);
    let status = failure_statuses().find(|known| known.to_string().eq_ignore_ascii_case(name))?;
    Some(FailedOp::new(kind, nth.parse().ok()?, status))
}

fn show_period(period: Period) -> String {
    match period.length {
        Some(length) => format!("{}+{}", show_duration(period.start), show_duration(length)),
        None => show_duration(period.start),
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut items = Vec::new();
        for (key, percent) in self.percentages() {
            items.extend((percent != 0.0).then(|| format!("{key}={percent}%")));
        }
        for (key, delay) in [("delay", self.delay), ("jitter", self.jitter)] {
            items.extend((!delay.is_zero()).then(|| format!("{key}={}", show_duration(delay))));
        }
        items.extend(self.rate.map(|rate| format!("rate={}", show_rate(rate))));
        for partition in &self.partitions {
            let peer = partition
                .peer
                .map(|peer| format!("@{peer}"))
                .unwrap_or_default();
            items.push(format!("partition={}{peer}", show_period(partition.period)));
        }
        for op in &self.fail {
            let kind = KINDS.iter().find(|&&(_, kind)| kind == op.kind);
            items.extend(kind.map(|(kind, _)| format!("fail={kind}:{}:{}", op.nth, op.status)));
        }
        items.extend((self.rnr != 0).then(|| format!("rnr={}", self.rnr)));
        for &period in &self.port_down {
            items.push(format!("port_down={}", show_period(period)));
        }
        items.extend(self.fatal.map(|at| format!("fatal={}", show_duration(at))));
        items.extend(self.seed.map(|seed| format!("seed={seed}")));
        f.pad(&items.join(","))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use urma_provider_api::CrStatus;

    use super::*;

    #[test]
    fn every_key_reaches_its_field() {
        let ms = Duration::from_millis;
        let text = "LOSS = 0.5 %, dup=1%, reorder=2%, corrupt=3%, delay=1.5ms, jitter=200µs, \
            rate=2.5 Gbit/s, partition=1s+500ms@FD00::2, partition=2min, \
            fail=Read:2:URMA_CR_ACK_TIMEOUT_ERR, rnr=3, port-down=0+1s, fatal=9s, seed=7,";
        let expected = Faults {
            loss: 0.5,
            dup: 1.0,
            reorder: 2.0,
            corrupt: 3.0,
            delay: Duration::from_micros(1500),
            jitter: Duration::from_micros(200),
            rate: Some(2_500_000_000),
            partitions: vec![
                Partition::new(Period::new(ms(1000), Some(ms(500))), "fd00::2".parse().ok()),
                Partition::new(Period::new(ms(120_000), None), None),
            ],
            fail: vec![FailedOp::new(OpKind::Read, 2, CrStatus::ACK_TIMEOUT_ERR)],
            rnr: 3,
            port_down: vec![Period::new(ms(0), Some(ms(1000)))],
            fatal: Some(ms(9000)),
            seed: Some(7),
        };
        assert_eq!(text.parse().as_ref(), Ok(&expected));
        assert_eq!(expected.to_string().parse(), Ok(expected));
    }

    #[test]
    fn each_example_prints_as_it_is_written() {
        for (.., example) in KEYS {
            assert_eq!(example.parse::<Faults>().unwrap().to_string(), example);
        }
    }

    #[test]
    fn zero_needs_no_unit() {
        assert_eq!("loss=0,delay=0".parse(), Ok(Faults::default()));
    }

    #[test]
    fn a_wrong_or_ambiguous_value_shows_a_right_one() {
        let wrong = "loss=5 loss=0.05 loss=101% loss=-1% loss=nan% loss loss= dup=1%,dup=2% \
            delay=5 delay=5m delay=61s jitter=1e3ms rate=10mb/s rate=0 partition=1s+0s \
            partition=1s@host partition=99999999999999999999999min fail=write:0:LOC_LEN_ERR \
            fail=write:1:SUCCESS fail=write:1:WR_SUSPEND_DONE fail=poke:1:LOC_LEN_ERR fail=write \
            fail=send:1:LOC_LEN_ERR,fail=send:1:WR_FLUSH_ERR rnr=5% port_down=1 fatal=soon seed=-1";
        for text in wrong.split(' ').chain(["loss=1 5%", "loss=5% dup=1%"]) {
            let error = text.parse::<Faults>().expect_err(text);
            let key = text.split('=').next().unwrap();
            assert!(
                error.reason().contains(example(key).unwrap()),
                "{text}: {error}"
            );
        }
    }

    #[test]
    fn an_unknown_key_lists_the_known_ones() {
        let error = "drop=5%".parse::<Faults>().unwrap_err();
        assert!(
            error
                .reason()
                .contains("`drop=5%` is not a fault; there are loss, dup")
        );
    }

    proptest! {
        #[test]
        fn numbers_survive_printing(
            loss in 0.0..=100.0f64,
            nanos in 0..2_000_000_000_000_000u64,
            rate in 1000..=u64::MAX,
            seed: u64,
        ) {
            let faults = Faults {
                loss,
                fatal: Some(Duration::from_nanos(nanos)),
                rate: Some(rate),
                seed: Some(seed),
                ..Faults::default()
            };
            prop_assert_eq!(faults.to_string().parse(), Ok(faults));
        }
    }
}
