//! Which outages strike a device, and when they cut one of its contexts off.

use std::time::Duration;

use super::kinds::{Outage, Period};

/// The outages of one device's ports, by port number.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PortOutages(Vec<Vec<Period>>);

impl PortOutages {
    /// `names` are the device's own, and those of the bonding devices over it.
    pub(crate) fn new(
        everywhere: &[Period],
        outages: &[Outage],
        names: &[&str],
        port_count: usize,
    ) -> Self {
        let is_here = |outage: &&Outage| {
            names
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&outage.device))
        };
        let of_port = |port| {
            let outages = outages.iter().filter(is_here);
            let outages = outages.filter(|outage| outage.port.is_none_or(|only| only == port));
            outages
                .map(|outage| outage.period)
                .chain(everywhere.iter().copied())
                .collect()
        };
        Self((0..port_count as u32).map(of_port).collect())
    }

    /// For a port that the machine's description has down.
    pub(crate) fn keep_down(&mut self, port: usize) {
        self.0[port].push(Period::new(Duration::ZERO, None));
    }

    pub(crate) fn is_down(&self, port: usize, now: Duration) -> bool {
        self.0[port].iter().any(|period| period.contains(now))
    }

    /// One outage for each period of each port.
    pub(crate) fn by_port(&self, device: &str) -> Vec<Outage> {
        let ports = (0..).zip(&self.0);
        let outages = ports.flat_map(|(port, periods)| {
            periods
                .iter()
                .map(move |&period| Outage::new(period, device, Some(port)))
        });
        outages.collect()
    }

    /// When an EID reaches nobody: one that is tied to a port while that is down, and any other
    /// while all are.
    pub(crate) fn offline(&self, port: Option<u32>) -> Vec<Period> {
        if let Some(port) = port {
            return self.0[port as usize].clone();
        }
        let all_down = |now| (0..self.0.len()).all(|port| self.is_down(port, now));
        let mut periods: Vec<Period> = Vec::new();
        for (at, is_down) in changes(self.0.iter().flatten(), all_down) {
            match periods.last_mut() {
                Some(last) if !is_down => last.length = Some(at - last.start),
                _ => periods.push(Period::new(at, None)),
            }
        }
        periods
    }
}

/// The edges of `periods` at which `holds` changes, from false at first, each with its new value.
pub(super) fn changes<'a>(
    periods: impl Iterator<Item = &'a Period>,
    holds: impl Fn(Duration) -> bool,
) -> Vec<(Duration, bool)> {
    let edges = periods.flat_map(|period| [Some(period.start), period.end()]);
    let mut edges: Vec<_> = edges.flatten().collect();
    edges.sort_unstable();
    let mut last = false;
    let values = edges.into_iter().map(|at| (at, holds(at)));
    values
        .filter(|&(_, value)| std::mem::replace(&mut last, value) != value)
        .collect()
}
