//! Known deviations: one table per provider.

use crate::Case;
use crate::filter::glob;

/// Cases that a provider is known to fail, and why. They still run, and passing is an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deviation {
    pub(crate) cases: &'static str,
    pub(crate) reason: &'static str,
}

impl Deviation {
    /// What openEuler's udma driver does differently, going by its source. The `udma` profile of
    /// soft-urma does the same. soft-urma's full profile has no deviation.
    pub const UDMA: &[Self] = &[Self::new("notifier::*", "udma has no notifiers (INIT-6)")];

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
