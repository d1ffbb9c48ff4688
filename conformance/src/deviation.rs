//! Known deviations: one table per provider.

use urma_provider_api::{Error, Result};

use crate::filter::glob;
use crate::{Case, cases};

const NO_RESUMING: &str = "udma cannot resume a SUSPENDED queue (ST-3)";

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
        Self::new("groups::round_robin_*", "udma's groups only hash (GRP-3)"),
        Self::new(
            "import::plain_import_may_share_its_path",
            "udma shares a path only through the _ex calls (IMP-11)",
        ),
    ];

    /// What a bonding device lacks or does differently, beyond [`UDMA`](Self::UDMA), which holds for
    /// its members.
    pub const BONDING: &[Self] = &[];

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

    /// People also put quotes round the two parts, and a sign between them.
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
