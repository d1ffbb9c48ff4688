//! Checking: names the bugs that hardware would punish, and takes the freedoms that a device has.
//!
//! Set [`Config::check`](crate::Config::check), or `SOFT_URMA_CHECK`. [`Kind`] lists all that can be
//! found or taken, and [`SoftProvider::findings`](crate::SoftProvider::findings) has what was.

mod finding;
mod journal;
mod level;
mod stack;
mod table;

pub use finding::{Call, Finding, Frame};
pub(crate) use journal::Journal;
pub use level::Level;
pub(crate) use table::parse_kinds;
pub use table::{Class, Kind};
