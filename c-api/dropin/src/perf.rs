//! `urma_perf.h`: how long the data-path calls take.

use std::ffi::{c_char, c_int};
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use hdrhistogram::Histogram;
use soft_urma::ForkSafeMutex as Mutex;
use urma_abi::*;
use urma_c_ops::boundary::{Count, Failure, Ptr, Result};
use urma_c_ops::calls;
use urma_c_ops::waiting::{Step, Waiting};
use urma_provider_api::{Error, Status};

static RUNNING: AtomicBool = AtomicBool::new(false);

/// The latencies of one kind of call, in nanoseconds.
struct Record {
    name: &'static str,
    latencies: Mutex<Option<Histogram<u64>>>,
}

macro_rules! timed {
    ($($record:ident: $name:ident($($argument:ident: $ty:ty),*) -> $result:ty;)*) => {
        #[allow(non_camel_case_types)]
        enum Kind { $($record,)* UB_WAIT_JFC }

        static RECORDS: [Record; Kind::UB_WAIT_JFC as usize + 1] =
            [$(Record::new(stringify!($record)),)* Record::new("UB_WAIT_JFC")];

        $(
            #[inline]
            pub(crate) fn $name($($argument: $ty),*) -> Result<$result> {
                let start = RUNNING.load(Ordering::Relaxed).then(Instant::now);
                let result = calls::$name($($argument),*);
                if let Some(start) = start {
                    RECORDS[Kind::$record as usize].add(start);
                }
                result
            }
        )*
    };
}

timed! {
    UB_JETTY_POST_SEND: urma_post_jetty_send_wr(
        jetty: Ptr<urma_jetty_t>, wr: Ptr<urma_jfs_wr_t>, bad: Ptr<*mut urma_jfs_wr_t>) -> ();
    UB_JFS_POST_SEND: urma_post_jfs_wr(
        jfs: Ptr<urma_jfs_t>, wr: Ptr<urma_jfs_wr_t>, bad: Ptr<*mut urma_jfs_wr_t>) -> ();
    UB_JETTY_POST_RECV: urma_post_jetty_recv_wr(
        jetty: Ptr<urma_jetty_t>, wr: Ptr<urma_jfr_wr_t>, bad: Ptr<*mut urma_jfr_wr_t>) -> ();
    UB_POST_JFR_RECV: urma_post_jfr_wr(
        jfr: Ptr<urma_jfr_t>, wr: Ptr<urma_jfr_wr_t>, bad: Ptr<*mut urma_jfr_wr_t>) -> ();
    UB_POLL_JFC: urma_poll_jfc(jfc: Ptr<urma_jfc_t>, capacity: c_int, out: Ptr<urma_cr_t>) -> Count;
    UB_ACK_JFC: urma_ack_jfc(jfcs: Ptr<*mut urma_jfc_t>, events: Ptr<u32>, count: u32) -> ();
    UB_REARM_JFC: urma_rearm_jfc(jfc: Ptr<urma_jfc_t>, solicited_only: bool) -> ();
}

pub(crate) fn urma_wait_jfc(
    jfce: Ptr<urma_jfce_t>,
    capacity: u32,
    timeout: c_int,
    out: Ptr<*mut urma_jfc_t>,
) -> Result<Waiting<Count, impl Step<Count>>> {
    let start = RUNNING.load(Ordering::Relaxed).then(Instant::now);
    let waiting = calls::urma_wait_jfc(jfce, capacity, timeout, out)?;
    Ok(waiting.inspect(move || {
        if let Some(start) = start {
            RECORDS[Kind::UB_WAIT_JFC as usize].add(start);
        }
    }))
}

impl Record {
    const fn new(name: &'static str) -> Self {
        Self {
            name,
            latencies: Mutex::new(None),
        }
    }

    #[inline(never)]
    fn add(&self, start: Instant) {
        let nanoseconds = start.elapsed().as_nanos() as u64;
        if let Some(latencies) = &mut *self.latencies.lock() {
            latencies.saturating_record(nanoseconds);
        }
    }
}

fn reset() {
    const AN_HOUR: u64 = 3_600_000_000_000;
    for record in &RECORDS {
        *record.latencies.lock() = Histogram::new_with_max(AN_HOUR, 2).ok();
    }
}

pub(crate) fn urma_start_perf() -> Result<()> {
    reset();
    RUNNING.store(true, Ordering::Relaxed);
    Ok(())
}

pub(crate) fn urma_stop_perf() -> Result<()> {
    RUNNING.store(false, Ordering::Relaxed);
    Ok(())
}

/// Starts the records afresh. The thresholds go unused, since every latency is kept to within 1%.
pub(crate) fn urma_config_perf_attr(attr: Ptr<urma_perf_attr_t>) -> Result<()> {
    if !RUNNING.load(Ordering::Relaxed) {
        return Err(Error::new(Status::ENOPERM, "urma_start_perf has not been called").into());
    }
    // Only one ABI has this struct, but the count comes first in it.
    if attr.cast::<u32>().read()? > URMA_PERF_BUCKET_MAX_NUM {
        return Err(Failure::invalid(
            "thresh_num exceeds URMA_PERF_BUCKET_MAX_NUM",
        ));
    }
    reset();
    Ok(())
}

pub(crate) fn urma_get_perf_info(out: Ptr<c_char>, len: Ptr<u32>) -> Result<()> {
    let (out, room, text) = (out.required()?, len.read()? as usize, report() + "\0");
    if room < text.len() {
        let reason = format!("the report needs {} bytes, not {room}", text.len());
        return Err(Failure::invalid(reason));
    }
    let mut bytes = out.cast::<u8>().elements(room)?.zip(text.bytes());
    bytes.try_for_each(|(to, byte)| to.write(byte))?;
    len.write(text.len() as u32)
}

/// A table with liburma's columns, and a row for each kind of call that was made.
fn report() -> String {
    let mut table = String::new();
    let mut row = |name: &str, cells: [String; 7]| {
        let cells = cells.map(|cell| format!("{cell:<9}")).join(" | ");
        let _ = writeln!(table, "  {name:<20} | {}", cells.trim_end());
    };
    let heads = [
        "samples",
        "avg[ns]",
        "min[ns]",
        "max[ns]",
        "p90[ns]",
        "p99[ns]",
        "p9999[ns]",
    ];
    row("Type", heads.map(String::from));
    for record in &RECORDS {
        if let Some(all) = record
            .latencies
            .lock()
            .as_ref()
            .filter(|all| !all.is_empty())
        {
            let [p90, p99, p9999] = [0.9, 0.99, 0.9999].map(|share| all.value_at_quantile(share));
            let cells = [
                all.len(),
                all.mean() as u64,
                all.min(),
                all.max(),
                p90,
                p99,
                p9999,
            ];
            row(record.name, cells.map(|cell| cell.to_string()));
        }
    }
    table
}
