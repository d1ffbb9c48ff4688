//! Known deviations: one table per provider.

use crate::Case;
use crate::filter::glob;

const NO_RESUMING: &str = "udma cannot resume a SUSPENDED queue (ST-3)";

/// Cases that a provider is known to fail, and why. They still run, and passing is an error.
/// So is a panic, or a call that never returns.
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

    /// What is lost when a provider is reached through liburma's C interface.
    pub const LIBURMA: &[Self] = &[Self::new(
        "*_names_the_field",
        "a C call returns a status, and no reason",
    )];

    /// `cases` is a whole name, in which `*` stands for any text.
    pub const fn new(cases: &'static str, reason: &'static str) -> Self {
        Self { cases, reason }
    }

    pub(crate) fn covers(&self, case: &Case) -> bool {
        glob(self.cases, case.name())
    }
}
