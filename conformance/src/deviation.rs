//! Known deviations: one table per provider.

use urma_provider_api::{Error, Result};

use crate::filter::glob;
use crate::{Case, cases};

const NO_RESUMING: &str = "udma cannot resume a SUSPENDED queue (ST-3)";
const NO_NOP: &str = "a bonding device has no NOP (BOND-6)";
const NO_FLUSH: &str = "a bonding device has no flush_jfs (BOND-6)";
const NO_BATCHES: &str = "a bonding device has no batch deletes (BOND-6)";
const NEEDS_SGES: &str = "a bonding device needs an SGE on each side of a READ or WRITE (BOND-6)";
const ASKS_OWNER: &str =
    "a bonding device asks the owner at an import, and refuses what is not there (BOND-5)";
const MANY_MARKERS: &str = "each member of a bonding device yields a marker (BOND-6)";
const MANY_EVENTS: &str =
    "each member of a bonding device raises JFR_LIMIT for its own receives (BOND-6)";
const OWN_BIND_STATUS: &str =
    "a bonding device refuses any second bind, with a status of its own (BOND-6)";

/// Cases that a provider is known to fail, and why. They still run, and passing is an error.
/// So is a panic, a crash, or a call that never returns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deviation {
    pub(crate) cases: &'static str,
    pub(crate) reason: &'static str,
}

impl Deviation {
    /// What openEuler's udma driver does differently, going by its source. The `udma` profile of
    /// soft-urma does the same. soft-urma's full profile has no deviation.
    pub const UDMA: &[Self] = &[
        Self::new("notifier::*", "udma has no notifiers (INIT-6)"),
        Self::new(
            "delete::jfc_batch_goes_whole",
            "udma has no delete_jfc_batch (INIT-6)",
        ),
        Self::new(
            "create::*_takes_zeros_as_the_maximum",
            "udma has no default sizes (NEW-5)",
        ),
        Self::new("states::*_suspended_to_ready", NO_RESUMING),
        Self::new("states::resumed_*", NO_RESUMING),
        Self::new(
            "flush::*_yields_suspend_done",
            "udma calls every marker FLUSH_ERR_DONE (ST-14)",
        ),
        Self::new("segments::user_iova_*", "udma has no user_iova (SEG-9)"),
        Self::new(
            "segments::unaligned_segment_*",
            "udma registers only from the start of a page (SEG-14)",
        ),
        Self::new("groups::round_robin_*", "udma's groups only hash (GRP-3)"),
        Self::new(
            "import::plain_import_may_share_its_path",
            "udma shares a path only through the _ex calls (IMP-11)",
        ),
    ];

    /// What a bonding device lacks or does differently, beyond [`UDMA`](Self::UDMA), which holds for
    /// its members. These are the cases that UMDK's own bonding provider fails over soft-urma's
    /// devices, through the hardware provider.
    pub const BONDING: &[Self] = &[
        Self::new(
            "options::*",
            "a bonding device has no alloc or option calls (BOND-6)",
        ),
        Self::new(
            "create::*_queues_start_ready_as_configured",
            "a bonding device has no query of a JFS or jetty (BOND-6)",
        ),
        Self::new(
            "import::*_talks_over_a_listed_path",
            "a bonding device has no TP lists (BOND-6)",
        ),
        Self::new(
            "init::eid_and_ip_address_*",
            "a bonding device has no address look-ups (BOND-6)",
        ),
        Self::new("delete::*_batch_goes_whole", NO_BATCHES),
        Self::new("delete::refused_batch_*", NO_BATCHES),
        Self::new("*_jfs::flushed", NO_FLUSH),
        Self::new("flush::jfs_*", NO_FLUSH),
        Self::new("flush::rm_jfs_marker_*", NO_FLUSH),
        Self::new("flush::suspended_jfs_*", NO_FLUSH),
        Self::new("states::jfs_made_ready_*", NO_FLUSH),
        Self::new("states::*_jfs_works_again_*", NO_FLUSH),
        Self::new("states::suspending_jfs_*", NO_FLUSH),
        Self::new("teardown::rm_jfs_flushed_*", NO_FLUSH),
        Self::new("operations::*_nop_needs_no_target", NO_NOP),
        Self::new("delete::*_takes_only_its_own_records_along", NO_NOP),
        Self::new("jfc::serves_many_queues_*", NO_NOP),
        Self::new("limits::deepest_send_queues_*", NO_NOP),
        Self::new("write*::empty", NEEDS_SGES),
        Self::new("read::*::empty", NEEDS_SGES),
        Self::new("operations::empty_*_still_needs_the_token", NEEDS_SGES),
        Self::new("*::wrong_token_id*", ASKS_OWNER),
        Self::new("import::*_import_of_a_missing_queue_succeeds", ASKS_OWNER),
        Self::new("segments::import_needs_no_living_owner", ASKS_OWNER),
        Self::new(
            "segments::*_writes_and_reads_without_an_import",
            "only an import tells a bonding device the members' token ids (BOND-5)",
        ),
        Self::new("flush::idle_*_yields_one_marker", MANY_MARKERS),
        Self::new("flush::busy_*_yields_a_marker_of_its_own", MANY_MARKERS),
        Self::new("async_events::blocking_fetch_*", MANY_EVENTS),
        Self::new("async_events::*_falling_below_*", MANY_EVENTS),
        Self::new("async_events::threshold_fires_once_*", MANY_EVENTS),
        Self::new(
            "async_events::threshold_zero_is_off",
            "a bonding device does not tell a JFR's threshold (BOND-6)",
        ),
        Self::new("bind::same_pair_again_succeeds", OWN_BIND_STATUS),
        Self::new("bind::second_target_is_refused", OWN_BIND_STATUS),
        Self::new("bind::target_bound_elsewhere_is_refused", OWN_BIND_STATUS),
        Self::new(
            "operations::*_keeps_all_64_bits",
            "a bonding device keeps 20 bits of an immediate value (BOND-6)",
        ),
        Self::new(
            "tokens::*_send_invalidate_revokes_the_segment",
            "a bonding device revokes nothing (BOND-6)",
        ),
        Self::new(
            "tokens::segment_takes_the_token_id_it_is_given",
            "a bonding device's token ids are dummies (BOND-1)",
        ),
        Self::new(
            "ids::freed_ordinary_id_can_be_requested",
            "a bonding device grants no id above 1023 (BOND-1)",
        ),
        Self::new(
            "limits::device_reports_what_clients_read",
            "a bonding device reports no port (BOND-1)",
        ),
    ];

    /// What is lost when a provider is reached through liburma's C interface.
    pub const LIBURMA: &[Self] = &[Self::new(
        "*_names_the_field",
        "a C call returns a status, and no reason",
    )];

    /// `cases` is a whole name, in which `*` stands for any text.
    pub const fn new(cases: &'static str, reason: &'static str) -> Self {
        Self { cases, reason }
    }

    /// Reads a table. Each line has a name as for [`new`](Self::new), a space and the reason. Blank
    /// lines, and those that start with `#`, are skipped.
    ///
    /// A deviation borrows its text for good, so the memory for it is never freed.
    ///
    /// ```
    /// let table = urma_conformance::Deviation::parse("notifier::*  no asynchronous imports yet")?;
    /// assert_eq!(table.len(), 1);
    /// # Ok::<(), urma_provider_api::Error>(())
    /// ```
    pub fn parse(text: &str) -> Result<Vec<Self>> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
        let is_entry = |(_, line): &(_, &str)| !line.is_empty() && !line.starts_with('#');
        let parse = |(number, line)| {
            let deviation = Self::parse_line(line);
            deviation.map_err(|error| Error::invalid(format!("line {number}: {}", error.reason())))
        };
        lines.filter(is_entry).map(parse).collect()
    }

    /// Also takes quotes round the two parts, and punctuation between them.
    fn parse_line(line: &str) -> Result<Self> {
        let is_gap = |c: char| c.is_whitespace() || ",;|=#".contains(c);
        let is_quote = |c: char| "\"'`\u{2018}\u{2019}\u{201c}\u{201d}".contains(c);
        let (name, reason) = line.split_once(is_gap).unwrap_or((line, ""));
        let name = name.trim_matches(|c| is_quote(c) || c == ':');
        let reason = reason.trim_start_matches(|c| is_gap(c) || ":-".contains(c));
        let unquoted = reason.strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        let reason = unquoted.unwrap_or(reason).to_owned();
        let deviation = Self::new(name.to_lowercase().leak(), reason.leak());
        deviation.check()?;
        match deviation.reason.is_empty() {
            true => Err(Error::invalid(format!("`{name}` needs a reason after it"))),
            false => Ok(deviation),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        if cases().iter().any(|case| self.covers(case)) {
            return Ok(());
        }
        let pattern = self.cases;
        let is_start = |case: &Case| case.name().starts_with(&format!("{pattern}::"));
        let hint = match cases().iter().any(is_start) {
            true => format!("; `{pattern}::*` would"),
            false => String::new(),
        };
        let reason = format!("the deviation `{pattern}` names no case{hint}");
        Err(Error::invalid(reason))
    }

    pub(crate) fn covers(&self, case: &Case) -> bool {
        glob(self.cases, case.name())
    }
}
