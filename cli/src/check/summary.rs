//! What all the runs of a check found, as text and as JUnit.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use urma::soft::check::{Class, Kind, Level};
use urma_conformance::junit::{Junit, TestCase, Verdict};

use super::cause::Cause;
use crate::run::{Finding, Report};

pub(super) struct Summary {
    level: Level,
    planned: u64,
    /// What follows the seed in the line that repeats a run.
    replay: Vec<OsString>,
    runs: Vec<Run>,
    findings: Vec<Seen>,
    /// The first seed with which the command failed and no mistake was named, and its freedoms.
    unexplained: Option<(u64, Vec<Kind>)>,
    cause: Option<Cause>,
}

struct Run {
    seed: u64,
    time: Duration,
    verdict: Verdict,
    reason: String,
}

/// A finding with its repeats, in whichever process and run.
struct Seen {
    first: Finding,
    count: u64,
    seeds: Vec<u64>,
}

impl Summary {
    pub(super) fn new(level: Level, planned: u64, replay: Vec<OsString>) -> Self {
        Self {
            level,
            planned,
            replay,
            runs: Vec::new(),
            findings: Vec::new(),
            unexplained: None,
            cause: None,
        }
    }

    /// Takes in a run, and gives the line that says how it went.
    pub(super) fn add(
        &mut self,
        seed: u64,
        report: &Report,
        time: Duration,
        is_stopped: bool,
    ) -> String {
        let mut reasons = Vec::new();
        for finding in &report.findings {
            self.note(seed, finding);
            let reason = format!("{} {}", finding.kind.class(), finding.kind);
            if finding.is_grave(self.level) && !reasons.contains(&reason) {
                reasons.push(reason);
            }
        }
        let is_cut_short = is_stopped && !report.status.success();
        if !is_cut_short {
            if !report.status.success() {
                reasons.push(format!("the command ended with {}", report.status));
                self.note_failure(seed, report);
            }
            reasons.extend(report.unused().map(str::to_owned));
        }

        let reason = reasons.join("; ");
        let (verdict, line) = match (reason.is_empty(), is_cut_short) {
            (false, _) => (Verdict::Failed, format!("seed {seed} FAILED: {reason}")),
            (true, true) => (Verdict::Skipped, format!("seed {seed} was interrupted")),
            (true, false) => (Verdict::Passed, format!("seed {seed} passed")),
        };
        self.runs.push(Run {
            seed,
            time,
            verdict,
            reason: line.clone(),
        });
        line
    }

    fn note(&mut self, seed: u64, finding: &Finding) {
        match (self.findings.iter_mut()).find(|seen| seen.first.repeats(finding)) {
            Some(seen) => {
                seen.count = seen.count.saturating_add(finding.count);
                seen.seeds.push(seed);
                seen.seeds.dedup();
            }
            None => self.findings.push(Seen {
                first: finding.clone(),
                count: finding.count,
                seeds: vec![seed],
            }),
        }
    }

    fn note_failure(&mut self, seed: u64, report: &Report) {
        let is_mistake = |finding: &Finding| finding.kind.class() == Class::Mistake;
        if !report.findings.iter().any(is_mistake) && report.unused().is_none() {
            (self.unexplained).get_or_insert_with(|| (seed, report.freedoms.clone()));
        }
    }

    pub(super) fn unexplained(&self) -> Option<(u64, &[Kind])> {
        let (seed, taken) = self.unexplained.as_ref()?;
        Some((*seed, taken))
    }

    pub(super) fn explain(&mut self, cause: Option<Cause>) {
        self.cause = cause;
    }

    pub(super) fn passed(&self) -> bool {
        self.count(Verdict::Passed) == self.planned
    }

    fn count(&self, verdict: Verdict) -> u64 {
        self.runs
            .iter()
            .filter(|run| run.verdict == verdict)
            .count() as u64
    }

    /// Bytes, since the command's arguments need not be UTF-8.
    pub(super) fn text(&self) -> Vec<u8> {
        let mut text = String::new();
        for seen in &self.findings {
            text += &format!("\n{}\n", self.describe(seen));
        }
        if let Some(cause) = &self.cause {
            text += &format!("\n{cause}\n");
        }
        if !text.is_empty() {
            text.push('\n');
        }

        let planned = counted(self.planned, "seed");
        let Some(failure) = self.runs.iter().find(|run| run.verdict == Verdict::Failed) else {
            let passed = self.count(Verdict::Passed);
            text += &format!("urma check: {passed} of {planned} passed");
            if !self.findings.is_empty() {
                let hazards = counted(self.findings.len() as u64, "hazard");
                text += &format!(", with {hazards}, which --pedantic would fail");
            }
            return (text + "\n").into_bytes();
        };
        let failed = self.count(Verdict::Failed);
        text += &format!("urma check: {failed} of {planned} FAILED");
        if let untried @ 1.. = self.planned - self.runs.len() as u64 {
            text += &format!(", with {untried} left untried");
        }
        text += ". To repeat the first failure:\n    ";
        [text.as_bytes(), &self.replay_line(failure.seed), b"\n"].concat()
    }

    fn describe(&self, seen: &Seen) -> String {
        let times = counted(seen.count, "time");
        let runs = counted(self.runs.len() as u64, "run");
        let (first, seeds) = (&seen.first, &seen.seeds);
        format!(
            "{first}\n  seen {times}, in {} of {runs}, first with seed {}",
            seeds.len(),
            seeds[0]
        )
    }

    fn replay_line(&self, seed: u64) -> Vec<u8> {
        let program = std::env::args_os().next().unwrap_or_else(|| "urma".into());
        let start = [
            program,
            "check".into(),
            "--seed".into(),
            seed.to_string().into(),
        ];
        let words = start.iter().chain(&self.replay).map(|word| word.as_bytes());
        // It refuses only a NUL, which no argument or variable can hold.
        shlex::bytes::try_join(words).unwrap_or_default()
    }

    pub(super) fn junit(&self) -> Junit {
        let runs = self.runs.iter().map(|run| TestCase {
            name: format!("seed {}", run.seed),
            class: "check.seeds".into(),
            time: run.time,
            verdict: run.verdict,
            message: run.reason.clone(),
            detail: self.detail(run.seed),
        });
        let findings = self.findings.iter().map(|seen| TestCase {
            name: match seen.first.place() {
                Some(place) => format!("{} in {place}", seen.first.kind),
                None => seen.first.kind.to_string(),
            },
            class: format!("check.{}", seen.first.kind.class()),
            time: Duration::ZERO,
            verdict: match seen.first.is_grave(self.level) {
                true => Verdict::Failed,
                false => Verdict::Skipped,
            },
            message: seen.first.headline(),
            detail: format!("{}\n{}", self.describe(seen), self.to_repeat(seen.seeds[0])),
        });
        Junit {
            name: "urma check".into(),
            time: self.runs.iter().map(|run| run.time).sum(),
            suites: vec![
                ("seeds".into(), runs.collect()),
                ("findings".into(), findings.collect()),
            ],
        }
    }

    fn detail(&self, seed: u64) -> String {
        match (&self.cause, &self.unexplained) {
            (Some(cause), Some((explained, _))) if *explained == seed => {
                format!("{cause}\n{}", self.to_repeat(seed))
            }
            _ => self.to_repeat(seed),
        }
    }

    fn to_repeat(&self, seed: u64) -> String {
        let line = self.replay_line(seed);
        format!("To repeat it: {}", String::from_utf8_lossy(&line))
    }
}

fn counted(count: u64, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}
