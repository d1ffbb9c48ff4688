//! Checking: names the bugs that hardware would punish, and takes the freedoms that a device has.
//!
//! Set [`Config::check`](crate::Config::check), or `SOFT_URMA_CHECK`. [`Kind`] lists all that can be
//! found or taken, and [`SoftProvider::findings`](crate::SoftProvider::findings) has what was.

// Each group depends only on those below it.
mod checker;
mod context;
mod memory;

mod holds;

mod fork;
mod freedoms;
mod request;

mod journal;

mod budget;
mod finding;
mod level;
#[doc(hidden)] // For the C libraries.
pub mod sanitizers;
mod stack;
mod table;

pub(crate) use checker::Checker;
pub use finding::{Call, Finding, Frame};
pub(crate) use freedoms::Freedoms;
pub(crate) use holds::{Holds, Ties, Turn};
pub(crate) use journal::Journal;
#[doc(hidden)]
pub use journal::is_summed_up_by_run;
pub use level::Level;
pub(crate) use memory::{check_registrable, watcher_of_registration};
pub(crate) use table::parse_kinds;
pub use table::{Class, Kind};
