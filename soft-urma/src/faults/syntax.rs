//! The text form of [`Faults`].

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use urma_provider_api::{Error, Result};

use super::Faults;
use super::kinds::{
    FailedCall, FailedOp, FailedQueue, OpKind, Outage, Partition, Period, Quota, Resource,
    call_statuses, failable_calls, failure_statuses, queue_events,
};
use super::units::{
    parse_duration, parse_percent, parse_rate, parse_size, show_duration, show_rate, show_size,
};

const PERCENT: &str = "a percentage, with its % sign";
const TIME: &str = "a time in ns, us, ms, s or min";

/// Each key, what it takes, and an example.
pub(super) const KEYS: [(&str, &str, &str); 15] = [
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
    ("quota", "RESOURCE:AMOUNT", "quota=registered:64M"),
    ("rnr", "a number of messages", "rnr=3"),
    (
        "port_down",
        "START[+LENGTH][@DEVICE[:PORT]]",
        "port_down=1s+500ms",
    ),
    ("fatal", TIME, "fatal=2s"),
    ("eid_change", TIME, "eid_change=500ms"),
    ("seed", "a whole number", "seed=7"),
];
const REPEATABLE: [&str; 4] = ["partition", "fail", "quota", "port_down"];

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
                    let choices = choices(key, value);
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

/// The words that a wrong `value` may have been meant to use.
fn choices(key: &str, value: &str) -> String {
    fn list(words: impl IntoIterator<Item: ToString>) -> String {
        Vec::from_iter(words.into_iter().map(|word| word.to_string())).join(", ")
    }
    let subject = value.split(':').next().unwrap_or_default().trim();
    match key {
        "quota" => format!(
            "; the resources are {}",
            list(Resource::NAMES.map(|(name, _)| name))
        ),
        "fail" if parse_call(subject).is_some() => {
            format!("; the statuses of a call are {}", list(call_statuses()))
        }
        "fail" if subject.contains('_') => format!("; the calls are {}", list(failable_calls())),
        "fail" => format!(
            "; the kinds are {}, and control calls such as import_seg; the statuses are {}, and \
             JETTY_ERR, JFS_ERR or, for recv, JFR_ERR",
            list(KINDS.map(|(name, _)| name)),
            list(failure_statuses())
        ),
        _ => String::new(),
    }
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
            "fail" => self.add_failure(value)?,
            "quota" => self.quotas.push(parse_quota(value)?),
            "rnr" => self.rnr = value.parse().ok()?,
            "port_down" if value.contains('@') => self.outages.push(parse_outage(value)?),
            "port_down" => self.port_down.push(parse_period(value)?),
            "eid_change" => self.eid_change = Some(parse_duration(value)?),
            "fatal" => self.fatal = Some(parse_duration(value)?),
            "seed" => self.seed = Some(value.parse().ok()?),
            _ => return None,
        }
        Some(())
    }

    fn add_failure(&mut self, text: &str) -> Option<()> {
        let (subject, rest) = text.split_once(':')?;
        let (nth, outcome) = rest.split_once(':')?;
        let nth = nth.parse().ok()?;
        // C programs know all of these by their longer names.
        let is = |prefix: &str, known: &dyn ToString| {
            known
                .to_string()
                .eq_ignore_ascii_case(outcome.strip_prefix(prefix).unwrap_or(outcome))
        };
        if let Some(call) = parse_call(subject) {
            let status = call_statuses().find(|status| is("urma_", status))?;
            self.fail_calls.push(FailedCall::new(call, nth, status));
            return Some(());
        }
        let &(_, kind) = KINDS.iter().find(|&&(name, _)| name == subject)?;
        match queue_events(kind)
            .iter()
            .find(|event| is("urma_event_", event))
        {
            Some(&event) => self.fail_queues.push(FailedQueue::new(kind, nth, event)),
            None => {
                let status = failure_statuses().find(|status| is("urma_cr_", status))?;
                self.fail.push(FailedOp::new(kind, nth, status));
            }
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

fn parse_call(text: &str) -> Option<&'static str> {
    let name = text.strip_prefix("urma_").unwrap_or(text);
    failable_calls().find(|&call| call == name)
}

fn parse_quota(text: &str) -> Option<Quota> {
    let (name, amount) = text.split_once(':')?;
    let resource = Resource::named(&name.replace('-', "_"))?;
    let limit = match resource {
        Resource::Registered => parse_size(amount)?,
        _ => amount.parse().ok()?,
    };
    Some(Quota::new(resource, limit))
}

fn parse_outage(text: &str) -> Option<Outage> {
    let (period, place) = text.split_once('@')?;
    let (device, port) = match place.split_once(':') {
        Some((device, port)) => (device, Some(port.parse().ok()?)),
        None => (place, None),
    };
    (!device.is_empty()).then_some(Outage::new(parse_period(period)?, device, port))
}

fn kind_name(kind: OpKind) -> &'static str {
    KINDS
        .iter()
        .find(|&&(_, known)| known == kind)
        .map_or("", |&(name, _)| name)
}

impl fmt::Display for FailedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "fail={}:{}:{}", self.call, self.nth, self.status)
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = Resource::NAMES.iter();
        let name = names
            .find(|&&(_, known)| known == self.resource)
            .map_or("", |&(name, _)| name);
        match self.resource {
            Resource::Registered => write!(f, "quota={name}:{}", show_size(self.limit)),
            _ => write!(f, "quota={name}:{}", self.limit),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "port_down={}@{}", show_period(self.period), self.device)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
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
            items.push(format!(
                "fail={}:{}:{}",
                kind_name(op.kind),
                op.nth,
                op.status
            ));
        }
        for queue in &self.fail_queues {
            items.push(format!(
                "fail={}:{}:{}",
                kind_name(queue.kind),
                queue.nth,
                queue.event
            ));
        }
        items.extend(self.fail_calls.iter().map(FailedCall::to_string));
        items.extend(self.quotas.iter().map(Quota::to_string));
        items.extend((self.rnr != 0).then(|| format!("rnr={}", self.rnr)));
        for &period in &self.port_down {
            items.push(format!("port_down={}", show_period(period)));
        }
        items.extend(self.outages.iter().map(Outage::to_string));
        for (key, moment) in [("fatal", self.fatal), ("eid_change", self.eid_change)] {
            items.extend(moment.map(|at| format!("{key}={}", show_duration(at))));
        }
        items.extend(self.seed.map(|seed| format!("seed={seed}")));
        f.pad(&items.join(","))
    }
}
