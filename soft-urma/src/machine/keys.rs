//! The keys under which a device's numbers and sets stand in a file, for reading and writing alike.

use bitflags::Flags;
use miniserde::json::{Number, Value};
use urma_provider_api::{DeviceCap, Result};

use super::json::Node;

/// One field of [`DeviceCap`], by its name in `urma_device_cap_t`.
pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) write: fn(&DeviceCap) -> Value,
    pub(super) read: fn(&mut DeviceCap, &Node<'_>) -> Result<()>,
}

macro_rules! numbers {
    ($($field:ident),* $(,)?) => {
        &[$(Key {
            name: stringify!($field),
            write: |cap| write_number(cap.$field),
            read: |cap, node| node.number().map(|number| cap.$field = number),
        }),*]
    };
}

macro_rules! sets {
    ($($name:literal: $field:ident),* $(,)?) => {
        &[$(Key {
            name: $name,
            write: |cap| write_set(&cap.$field),
            read: |cap, node| read_set(node).map(|set| cap.$field = set),
        }),*]
    };
}

/// The limits that are enforced, and so cannot exceed the engine's own.
pub(super) const ENFORCED: &[Key] = numbers![
    max_jfc,
    max_jfs,
    max_jfr,
    max_jetty,
    max_jetty_grp,
    max_jetty_in_jetty_grp,
    max_jfc_depth,
    max_jfs_depth,
    max_jfr_depth,
    max_jfs_inline_len,
    max_jfs_sge,
    max_jfs_rsge,
    max_jfr_sge,
    max_msg_size,
    max_read_size,
    max_write_size,
    max_cas_size,
    max_swap_size,
    max_fetch_and_add_size,
    max_fetch_and_sub_size,
    max_fetch_and_and_size,
    max_fetch_and_or_size,
    max_fetch_and_xor_size,
];

/// The numbers that cost the engine nothing, however large.
pub(super) const UNBOUNDED: &[Key] = numbers![
    ceq_cnt,
    congestion_ctrl_alg,
    max_eid_cnt,
    max_netaddr_cnt,
    max_oor_cnt,
    max_tp_in_tpg,
    mn,
    page_size_cap,
    tp_feature,
];

pub(super) const SETS: &[Key] = sets![
    "modes": trans_modes,
    "atomics": atomics,
    "features": features,
    "rm_order_cap": rm_order_cap,
    "rc_order_cap": rc_order_cap,
    "rm_tp_cap": rm_tp_cap,
    "rc_tp_cap": rc_tp_cap,
    "um_tp_cap": um_tp_cap,
];

pub(super) fn write_number(number: impl Into<u64>) -> Value {
    Value::Number(Number::U64(number.into()))
}

pub(super) fn write_text(text: impl ToString) -> Value {
    Value::String(text.to_string())
}

pub(super) fn write_list(items: impl IntoIterator<Item = Value>) -> Value {
    Value::Array(items.into_iter().collect())
}

pub(super) fn write_set(set: &impl Flags) -> Value {
    write_list(set.iter_names().map(|(name, _)| write_text(name)))
}

pub(super) fn read_set<F: Flags>(node: &Node<'_>) -> Result<F> {
    let mut set = F::empty();
    for item in node.list(64)? {
        let choices = F::FLAGS.iter();
        let bits =
            item.one_of(choices.map(|flag| (flag.name().to_owned(), flag.value().bits())))?;
        set.insert(F::from_bits_retain(bits));
    }
    Ok(set)
}
