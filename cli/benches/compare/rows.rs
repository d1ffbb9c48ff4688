//! The targets: what is compared with what, and the ratio that it should reach.

use clap::builder::PossibleValuesParser;

use crate::network::Link;
use crate::probe::{Perf, Probe};
use crate::rust_api::Way;

const MIB: u64 = 1 << 20;

/// One reading of one probe.
#[derive(Clone, Copy)]
pub(crate) struct Figure {
    pub label: &'static str,
    pub probe: Probe,
    pub key: &'static str,
}

#[derive(Clone, Copy)]
pub(crate) enum Goal {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

impl Goal {
    pub(crate) fn is_met_by(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::Below(limit) => value < limit,
            Self::AtLeast(limit) => value >= limit,
        }
    }
}

/// A goal for the ratio of our figure to a baseline, or without one, for the figure itself.
pub(crate) struct Target {
    pub baseline: Option<Figure>,
    pub goal: Goal,
}

pub(crate) struct Row {
    /// Selects it on the command line; related rows share a name.
    pub name: &'static str,
    pub work: String,
    pub unit: &'static str,
    pub ours: Figure,
    pub targets: Vec<Target>,
}

impl Row {
    fn new(name: &'static str, work: &str, probe: impl Into<Probe>, key: &'static str) -> Self {
        let unit = match key {
            "median_us" | "mean_us" => "us",
            "mb_per_s" => "MB/s",
            "msgs_per_s" => "msg/s",
            "peak_mib" => "MiB",
            "bytes_each" => "B",
            "init_ms" => "ms",
            _ => "",
        };
        let (label, probe) = ("soft-urma", probe.into());
        Self {
            name,
            work: work.to_owned(),
            unit,
            ours: Figure { label, probe, key },
            targets: Vec::new(),
        }
    }

    /// Adds a goal against the same reading of another probe.
    fn against(mut self, label: &'static str, probe: impl Into<Probe>, goal: Goal) -> Self {
        let (probe, key) = (probe.into(), self.ours.key);
        let baseline = Some(Figure { label, probe, key });
        self.targets.push(Target { baseline, goal });
        self
    }

    fn absolute(mut self, goal: Goal) -> Self {
        self.targets.push(Target {
            baseline: None,
            goal,
        });
        self
    }

    pub(crate) fn figures(&self) -> impl Iterator<Item = Figure> {
        let baselines = self.targets.iter().filter_map(|target| target.baseline);
        [self.ours].into_iter().chain(baselines)
    }
}

pub(crate) fn names() -> PossibleValuesParser {
    let mut names: Vec<_> = all().iter().map(|row| row.name).collect();
    names.dedup();
    PossibleValuesParser::new(names)
}

pub(crate) fn all() -> Vec<Row> {
    [
        small_messages(),
        bulk(),
        lossy(),
        drop_in(),
        rust_api(),
        scale(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn small_messages() -> Vec<Row> {
    use Goal::{AtLeast, AtMost, Below};
    let small = |test| Perf::new(test, 8);
    let rxd = Probe::Rxd(8, Link::Loopback);
    vec![
        Row::new(
            "send",
            "8 B SEND, half round trip",
            small("send_lat"),
            "median_us",
        )
        .against("raw UDP", Probe::Udp, AtMost(1.25))
        .against("UCX", Probe::Ucx("tag_lat"), Below(1.0)),
        // fi_pingpong reports only the mean.
        Row::new(
            "send",
            "8 B SEND, mean half round trip",
            small("send_lat"),
            "mean_us",
        )
        .against("rxd", rxd, Below(1.0)),
        Row::new(
            "write",
            "8 B WRITE ping-pong, half round trip",
            small("write_lat"),
            "median_us",
        )
        .against("raw UDP", Probe::Udp, AtMost(1.5)),
        Row::new(
            "passive",
            "8 B READ of a passive target",
            small("read_lat"),
            "median_us",
        )
        .against("UCX", Probe::Ucx("ucp_get"), Below(1.0)),
        Row::new(
            "passive",
            "FADD on a passive target",
            small("atomic_lat"),
            "median_us",
        )
        .against("UCX", Probe::Ucx("ucp_fadd"), Below(1.0)),
        Row::new(
            "rate",
            "8 B SENDs, posted one at a time",
            small("send_bw"),
            "msgs_per_s",
        )
        .against("UCX", Probe::Ucx("tag_bw"), AtLeast(10.0))
        .against("raw UDP half round trips", Probe::Udp, AtLeast(10.0)),
    ]
}

fn bulk() -> Vec<Row> {
    let tests = [
        ("WRITE", Perf::new("write_bw", MIB)),
        ("READ", Perf::new("read_bw", MIB)),
    ];
    let loopback = tests.map(|(op, perf)| {
        Row::new("bulk", &format!("1 MiB {op}"), perf, "mb_per_s")
            .against("raw UDP", Probe::Udp, Goal::AtLeast(0.85))
            .against("rxd", Probe::Rxd(MIB, Link::Loopback), Goal::AtLeast(10.0))
    });
    let veth = tests.map(|(op, perf)| {
        let work = format!("1 MiB {op} over veth, MTU 1500");
        Row::new("veth", &work, perf.over(Link::Veth), "mb_per_s").against(
            "on loopback",
            perf,
            Goal::AtLeast(0.5),
        )
    });
    loopback.into_iter().chain(veth).collect()
}

fn lossy() -> Vec<Row> {
    let (write, send) = (Perf::new("write_bw", MIB), Perf::new("send_lat", 8));
    let bulk = [(1, 0.8), (5, 0.5)].map(|(percent, share)| {
        let work = format!("1 MiB WRITE at {percent}% loss");
        Row::new("loss", &work, write.over(Link::Lossy(percent)), "mb_per_s").against(
            "without loss",
            write,
            Goal::AtLeast(share),
        )
    });
    let small = [1, 5].map(|percent| {
        let (work, link) = (
            format!("8 B SEND at {percent}% loss, mean"),
            Link::Lossy(percent),
        );
        Row::new("loss", &work, send.over(link), "mean_us").against(
            "rxd",
            Probe::Rxd(8, link),
            Goal::Below(1.0),
        )
    });
    bulk.into_iter().chain(small).collect()
}

fn drop_in() -> Vec<Row> {
    [
        ("send_lat", 8, "8 B", "median_us", Goal::AtMost(1.15)),
        ("write_lat", 8, "8 B", "median_us", Goal::AtMost(1.15)),
        ("read_lat", 8, "8 B", "median_us", Goal::AtMost(1.15)),
        ("write_bw", MIB, "1 MiB", "mb_per_s", Goal::AtLeast(0.85)),
    ]
    .map(|(test, size, shown, key, goal)| {
        let work = format!("urma_perftest {test} on the drop-in, {shown}");
        Row::new("perftest", &work, Probe::Perftest(test, size), key).against(
            "urma perf",
            Perf::new(test, size),
            goal,
        )
    })
    .into()
}

fn rust_api() -> Vec<Row> {
    const BLOCK: u64 = 64 << 10;
    let awaited = [
        (
            "8 B WRITEs awaited by 64 tasks",
            Way::Tasks,
            8,
            "msgs_per_s",
            0.8,
        ),
        (
            "8 B WRITEs awaited in 4 batches of 16",
            Way::Batches,
            8,
            "msgs_per_s",
            0.8,
        ),
        (
            "64 KiB WRITEs awaited by 64 tasks",
            Way::Tasks,
            BLOCK,
            "mb_per_s",
            0.95,
        ),
    ];
    let awaited = awaited.map(|(work, way, size, key, share)| {
        let blocking = Probe::RustApi(Way::Blocking, size);
        Row::new("async", work, Probe::RustApi(way, size), key).against(
            "blocking",
            blocking,
            Goal::AtLeast(share),
        )
    });
    // A stream copies each byte into a block and out of one, on top of the kernel's two copies.
    let stream = Row::new(
        "stream",
        "64 KiB writes to a stream",
        Probe::RustApi(Way::Stream, BLOCK),
        "mb_per_s",
    )
    .against("TCP", Probe::RustApi(Way::Tcp, BLOCK), Goal::AtLeast(0.5));
    awaited.into_iter().chain([stream]).collect()
}

fn scale() -> Vec<Row> {
    use Goal::{AtLeast, AtMost, Below};
    // Linear time is a constant rate, give or take the 10% that two equal runs differ by.
    const SAME_RATE: Goal = AtLeast(0.9);
    let one = Perf::new("send_lat", 8);
    let many = Perf {
        jetties: 10_000,
        ..one
    };
    let [small, large] = [100 * MIB, 1024 * MIB].map(|size| Perf::new("write_bw", size));
    vec![
        Row::new(
            "jetties",
            "8 B SEND with 10,000 jetties open",
            many,
            "median_us",
        )
        .against("one jetty", one, AtMost(1.1)),
        Row::new(
            "jetties",
            "Memory per jetty of depth 1",
            Probe::Jetties(10_000),
            "bytes_each",
        )
        .absolute(Below(2048.0)),
        Row::new("size", "1 GiB WRITE", large, "mb_per_s").against("100 MiB", small, SAME_RATE),
        Row::new("size", "1 GiB WRITE, peak memory", large, "peak_mib").against(
            "100 MiB",
            small,
            AtMost(10.24),
        ),
        Row::new("peers", "WRITEs to 40 peers", Probe::Peers(40), "mb_per_s").against(
            "4 peers",
            Probe::Peers(4),
            SAME_RATE,
        ),
        Row::new(
            "peers",
            "WRITEs to 40 peers, peak memory",
            Probe::Peers(40),
            "peak_mib",
        )
        .against("4 peers", Probe::Peers(4), AtMost(10.0)),
        Row::new("idle", "Init to first completion", Probe::Start, "init_ms").absolute(Below(5.0)),
        Row::new(
            "idle",
            "Wake-ups in an idle second",
            Probe::Start,
            "wakeups",
        )
        .absolute(AtMost(0.0)),
    ]
}
