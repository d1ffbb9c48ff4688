//! The program's memory: which of it is lent to requests, and how to touch it if it may be gone.

mod contents;
mod loan;
mod loans;
mod mappings;
mod pages;
mod ranges;
mod tags;
mod watch;

pub(super) use loan::Overlap;
pub(super) use loans::{LoanId, Loans};
pub(crate) use mappings::check_registrable;
pub(super) use pages::read;
pub(super) use ranges::common;
pub(crate) use watch::watcher_of_registration;
pub(super) use watch::{Memory, Watch};
