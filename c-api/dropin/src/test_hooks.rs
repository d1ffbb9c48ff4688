//! `soft_urma.h`: setting faults and reading counters from a test.

use std::ffi::c_char;

use urma_c_ops::boundary::{Failure, Ptr, Result};
use urma_c_ops::library;

pub(crate) fn soft_urma_set_faults(list: Ptr<c_char>) -> Result<()> {
    Ok(library::provider()?.set_faults(list.text()?.parse()?)?)
}

pub(crate) fn soft_urma_get_counter(name: Ptr<c_char>, value: Ptr<u64>) -> Result<()> {
    let name = name.text()?;
    let unknown = || Failure::invalid(format!("there is no counter {name:?}"));
    value.write(
        library::provider()?
            .counters()
            .get(&name)
            .ok_or_else(unknown)?,
    )
}
