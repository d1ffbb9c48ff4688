//! What is compared with what.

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

pub(crate) struct Row {
    /// Selects it on the command line; related rows share a name.
    pub name: &'static str,
    pub work: String,
    pub unit: &'static str,
    pub ours: Figure,
    pub baselines: Vec<Figure>,
}

impl Row {
    fn new(name: &'static str, work: &str, probe: impl Into<Probe>, key: &'static str) -> Self {
        let unit = match key {
            _ if key.ends_with("_us") => "us",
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
            baselines: Vec::new(),
        }
    }

    /// Compares it with the same reading of another probe.
    fn against(mut self, label: &'static str, probe: impl Into<Probe>) -> Self {
        let (probe, key) = (probe.into(), self.ours.key);
        self.baselines.push(Figure { label, probe, key });
        self
    }

    /// Compares a run of the command with the same run of another build.
    pub(crate) fn add_other_build(&mut self) {
        if let Probe::Perf(perf) = self.ours.probe {
            let probe = Probe::Perf(Perf {
                is_other_build: true,
                ..perf
            });
            self.baselines.push(Figure {
                label: "the other build",
                probe,
                ..self.ours
            });
        }
    }

    pub(crate) fn is_higher_better(&self) -> bool {
        self.unit.ends_with("/s")
    }

    pub(crate) fn figures(&self) -> impl Iterator<Item = Figure> {
        [self.ours]
            .into_iter()
            .chain(self.baselines.iter().copied())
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
        load(),
        scale(),
        objects(),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn small_messages() -> Vec<Row> {
    let small = |test| Perf::new(test, 8);
    let rxd = Probe::Rxd(8, Link::Loopback);
    vec![
        Row::new(
            "send",
            "8 B SEND, half round trip",
            small("send_lat"),
            "median_us",
        )
        .against("raw UDP", Probe::Udp)
        .against("UCX", Probe::Ucx("tag_lat")),
        // fi_pingpong reports only the mean.
        Row::new(
            "send",
            "8 B SEND, mean half round trip",
            small("send_lat"),
            "mean_us",
        )
        .against("rxd", rxd),
        Row::new(
            "write",
            "8 B WRITE ping-pong, half round trip",
            small("write_lat"),
            "median_us",
        )
        .against("raw UDP", Probe::Udp),
        Row::new(
            "passive",
            "8 B READ of a passive target",
            small("read_lat"),
            "median_us",
        )
        .against("UCX", Probe::Ucx("ucp_get")),
        Row::new(
            "passive",
            "FADD on a passive target",
            small("atomic_lat"),
            "median_us",
        )
        .against("UCX", Probe::Ucx("ucp_fadd")),
        Row::new(
            "rate",
            "8 B SENDs, posted one at a time",
            small("send_bw"),
            "msgs_per_s",
        )
        .against("UCX", Probe::Ucx("tag_bw"))
        .against("raw UDP half round trips", Probe::Udp),
    ]
}

fn bulk() -> Vec<Row> {
    let tests = [
        ("WRITE", Perf::new("write_bw", MIB)),
        ("READ", Perf::new("read_bw", MIB)),
    ];
    let loopback = tests.map(|(op, perf)| {
        Row::new("bulk", &format!("1 MiB {op}"), perf, "mb_per_s")
            .against("raw UDP", Probe::Udp)
            .against("rxd", Probe::Rxd(MIB, Link::Loopback))
    });
    let veth = tests.map(|(op, perf)| {
        let work = format!("1 MiB {op} over veth, MTU 1500");
        Row::new("veth", &work, perf.over(Link::Veth), "mb_per_s").against("on loopback", perf)
    });
    loopback.into_iter().chain(veth).collect()
}

fn lossy() -> Vec<Row> {
    let (write, send) = (Perf::new("write_bw", MIB), Perf::new("send_lat", 8));
    let bulk = [1, 5].map(|percent| {
        let work = format!("1 MiB WRITE at {percent}% loss");
        Row::new("loss", &work, write.over(Link::Lossy(percent)), "mb_per_s")
            .against("without loss", write)
    });
    let small = [1, 5].map(|percent| {
        let (work, link) = (
            format!("8 B SEND at {percent}% loss, mean"),
            Link::Lossy(percent),
        );
        Row::new("loss", &work, send.over(link), "mean_us").against("rxd", Probe::Rxd(8, link))
    });
    bulk.into_iter().chain(small).collect()
}

fn drop_in() -> Vec<Row> {
    [
        ("send_lat", 8, "8 B", "median_us"),
        ("write_lat", 8, "8 B", "median_us"),
        ("read_lat", 8, "8 B", "median_us"),
        ("write_bw", MIB, "1 MiB", "mb_per_s"),
    ]
    .map(|(test, size, shown, key)| {
        let work = format!("urma_perftest {test} on the drop-in, {shown}");
        Row::new("perftest", &work, Probe::Perftest(test, size), key)
            .against("urma perf", Perf::new(test, size))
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
        ),
        (
            "8 B WRITEs awaited in 4 batches of 16",
            Way::Batches,
            8,
            "msgs_per_s",
        ),
        (
            "64 KiB WRITEs awaited by 64 tasks",
            Way::Tasks,
            BLOCK,
            "mb_per_s",
        ),
    ];
    let awaited = awaited.map(|(work, way, size, key)| {
        let blocking = Probe::RustApi(Way::Blocking, size);
        Row::new("async", work, Probe::RustApi(way, size), key).against("blocking", blocking)
    });
    // A stream copies each byte into a block and out of one, on top of the kernel's two copies.
    let stream = Row::new(
        "stream",
        "64 KiB writes to a stream",
        Probe::RustApi(Way::Stream, BLOCK),
        "mb_per_s",
    )
    .against("TCP", Probe::RustApi(Way::Tcp, BLOCK));
    awaited.into_iter().chain([stream]).collect()
}

fn load() -> Vec<Row> {
    let delayed = Perf {
        faults: "delay=5ms",
        ..Perf::new("write_bw", MIB)
    };
    vec![
        Row::new("delay", "1 MiB WRITE with delay=5ms", delayed, "mb_per_s"),
        Row::new(
            "crowd",
            "CPU for a 64 KiB WRITE, 200 clients",
            Probe::Part("crowd 200"),
            "cpu_us",
        )
        .against("20 clients", Probe::Part("crowd 20")),
        Row::new(
            "rnr",
            "Bytes sent for each one delivered to a slow receiver",
            Probe::Part("slow-receiver"),
            "bytes_sent",
        ),
        Row::new(
            "threads",
            "8 B WRITEs from four threads",
            Probe::Part("threads 4"),
            "msgs_per_s",
        )
        .against("one thread", Probe::Part("threads 1")),
    ]
}

fn objects() -> Vec<Row> {
    let row = |(key, call)| {
        let work = format!("{call}, among 10,000 of each object");
        Row::new("objects", &work, Probe::Part("objects 10000"), key)
            .against("1,000", Probe::Part("objects 1000"))
    };
    crate::objects::CALLS.map(row).into()
}

fn scale() -> Vec<Row> {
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
        .against("one jetty", one),
        Row::new(
            "jetties",
            "Memory per jetty of depth 1",
            Probe::Part("jetties 10000"),
            "bytes_each",
        ),
        Row::new("size", "1 GiB WRITE", large, "mb_per_s").against("100 MiB", small),
        Row::new("size", "1 GiB WRITE, peak memory", large, "peak_mib").against("100 MiB", small),
        Row::new(
            "peers",
            "WRITEs to 40 peers",
            Probe::Part("peers 40"),
            "mb_per_s",
        )
        .against("4 peers", Probe::Part("peers 4")),
        Row::new(
            "peers",
            "WRITEs to 40 peers, peak memory",
            Probe::Part("peers 40"),
            "peak_mib",
        )
        .against("4 peers", Probe::Part("peers 4")),
        Row::new(
            "idle",
            "Init to first completion",
            Probe::Part("start"),
            "init_ms",
        ),
        Row::new(
            "idle",
            "Wake-ups in an idle second",
            Probe::Part("start"),
            "wakeups",
        ),
    ]
}
