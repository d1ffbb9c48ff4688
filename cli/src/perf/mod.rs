//! `urma perf`: the latency or bandwidth of one kind of operation.

mod bandwidth;
mod budget;
mod latency;
mod report;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use clap::ValueEnum;
use urma::Context;

use crate::session::{Client, Peer, Plan, Role};
use crate::size::{self, Sweep};
use budget::{Budget, Limit};
use report::Outcome;

const WARM_UP: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[group(id = "perf")]
pub(crate) struct Args {
    /// What to measure
    #[arg(required_unless_present = "listen", ignore_case = true)]
    test: Option<Test>,
    #[command(flatten)]
    peer: Peer,
    /// Bytes per operation, or a sweep such as 8,4K or 8..1M [default: 8, or 64K for bandwidth]
    #[arg(long, value_name = "N", value_parser = size::parse_sweep)]
    size: Option<Sweep>,
    /// Operations per size, instead of a duration
    #[arg(long, value_name = "N", conflicts_with = "duration")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    iters: Option<u64>,
    /// Seconds per size
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = parse_seconds)]
    duration: Duration,
    /// Jetties to open on each side, of which one is busy
    #[arg(long, value_name = "N", default_value_t = 1)]
    jetties: u32,
    /// Print one line of JSON for each size
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Test {
    /// Half the round trip of a SEND and its echo
    SendLat,
    /// Half the round trip of two WRITEs, each side spinning on its memory
    WriteLat,
    /// The round trip of a READ
    ReadLat,
    /// The round trip of a FADD
    AtomicLat,
    /// A stream of SENDs
    SendBw,
    /// A stream of WRITEs
    WriteBw,
    /// A stream of READs
    ReadBw,
    /// A stream of FADDs
    AtomicBw,
}

impl Test {
    fn name(self) -> String {
        let value = self.to_possible_value();
        value
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default()
    }

    fn role(self) -> Role {
        match self {
            Self::SendLat => Role::Echo,
            Self::WriteLat => Role::Mirror,
            Self::SendBw => Role::Sink,
            _ => Role::Passive,
        }
    }

    fn default_size(self, context: &Context) -> usize {
        match self {
            Self::SendBw => context.max_send_len(context.tp_type()).min(64 << 10) as usize,
            Self::WriteBw | Self::ReadBw => 64 << 10,
            _ => 8,
        }
    }

    fn check_size(self, size: usize, context: &Context) -> Result<()> {
        let cap = &context.attr().cap;
        let one_sided = cap.max_write_size.min(cap.max_read_size).into();
        let limit = match self {
            Self::AtomicLat | Self::AtomicBw => {
                ensure!(
                    size == 8,
                    "atomics are measured on 8 bytes; leave out --size"
                );
                return Ok(());
            }
            Self::SendLat | Self::SendBw => context.max_send_len(context.tp_type()),
            Self::WriteLat | Self::WriteBw | Self::ReadLat | Self::ReadBw => one_sided,
        };
        ensure!(
            size as u64 <= limit,
            "--size: this device takes at most {limit} bytes for {}",
            self.name()
        );
        Ok(())
    }

    /// Runs it on data made from `seed`, and checks that data.
    fn run(self, client: &Client, size: usize, seed: u64, budget: Budget) -> Result<Outcome> {
        let test = match self {
            Self::SendLat => latency::send,
            Self::WriteLat => latency::write,
            Self::ReadLat => latency::read,
            Self::AtomicLat => latency::atomic,
            Self::SendBw => bandwidth::send,
            Self::WriteBw => bandwidth::write,
            Self::ReadBw => bandwidth::read,
            Self::AtomicBw => bandwidth::atomic,
        };
        test(client, size, seed, budget)
            .with_context(|| format!("{} at {}", self.name(), size::show(size)))
    }
}

fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|seconds| !seconds.is_zero())
        .context("write seconds above zero, like 5 or 0.5")
}

pub(crate) fn run(args: &Args) -> Result<ExitCode> {
    args.peer
        .serve_or(|| measure(args, args.test.context("name a test")?))
}

fn measure(args: &Args, test: Test) -> Result<()> {
    let mut sizes = Vec::new();
    let client = Client::connect(&args.peer, |context| {
        sizes = (args.size.clone()).map_or_else(|| vec![test.default_size(context)], |it| it.0);
        sizes
            .iter()
            .try_for_each(|&size| test.check_size(size, context))?;
        let largest = sizes.iter().copied().fold(1, usize::max);
        Ok(Plan {
            role: test.role(),
            largest,
            jetties: args.jetties,
        })
    })?;
    let provider = client.context().urma().provider().name();
    if !args.json {
        say!("{}\n", client.describe());
    }
    let limit = args
        .iters
        .map_or(Limit::Time(args.duration), Limit::Operations);
    for (index, &size) in (0..).zip(&sizes) {
        test.run(&client, size, 2 * index, Budget::new(Limit::Time(WARM_UP)))?;
        let budget = Budget::new(limit).with_progress(size::show(size));
        let outcome = test.run(&client, size, 2 * index + 1, budget)?;
        if args.json {
            say!("{}", outcome.to_json(&test.name(), provider, size));
            continue;
        }
        if index == 0 {
            say!("{}", outcome.heading());
        }
        say!("{}", outcome.line(size));
    }
    client.finish()
}
