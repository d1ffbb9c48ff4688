//! Conversions between the C types and those of `urma-provider-api`, in both directions.
//!
//! Records convert with [`From`], or with [`TryFrom`] where C may hold a number that means nothing,
//! which is EINVAL. Small ones convert by value and the rest by reference:
//!
//! | Rust | C |
//! |---|---|
//! | `Eid`, `EidInfo`, `JettyId`, `Token`, `InitAttr`, `TokenIdFlags` | `urma_eid_t` and so on |
//! | `&DeviceAttr`, `&NetAddr`, `&Seg`, `&SegCfg`, `&Cr` | `&urma_device_attr_t` and so on |
//! | `&JfcCfg`, `&JfsCfg`, `&JfrCfg`, `&JettyCfg`, `&JettyGrpCfg`, and each `&*Attr` | `&urma_jfc_cfg_t` and so on |
//! | `&RJetty` | `&urma_rjetty_t`, `&urma_rjfr_t` |
//! | `&TargetInfo`, to C only | `urma_target_jetty_t` |
//! | `&TpQuery`, `&ActiveTpCfg`, `&TpCfg` | `&urma_get_tp_cfg_t`, `&urma_active_tp_cfg_t`, `&urma_tp_cfg_t` |
//!
//! Only plain values are converted. Object pointers come out null, handles `None` and `user_data` 0,
//! for the caller to fill in. The C side has the current layout: [`Layout`](crate::Layout) reaches
//! the others. Enums convert with their own `raw` and `from_raw`.
//!
//! ```
//! use urma_abi::*;
//! use urma_provider_api::{JettyId, RJetty, TargetType, TransMode};
//!
//! let remote = RJetty::new(JettyId::default(), TargetType::Jetty, TransMode::Um);
//! let for_c = InAbi::new(Abi::B081, urma_rjetty_t::from(&remote));
//! assert_eq!(for_c.get().tp_type, URMA_UTP);
//! assert_eq!(RJetty::try_from(&for_c.get()), Ok(remote));
//! ```

/// Copies the fields that have one name and type on both sides.
macro_rules! copy {
    ($from:ident => $to:ident: $($field:ident),+ $(,)?) => { $($to.$field = $from.$field;)+ };
}

/// Converts between a set of flags and the one-bit fields of a C flag word.
macro_rules! flag_pairs {
    ($flags:ident, $c:ident: $($flag:ident = $bit:ident),+) => {
        impl From<$flags> for $c {
            fn from(flags: $flags) -> Self {
                Self::default()$(.with(Self::$bit, flags.contains($flags::$flag)))+
            }
        }

        impl From<$c> for $flags {
            fn from(c: $c) -> Self {
                let mut flags = Self::empty();
                $(flags.set(Self::$flag, c.has($c::$bit));)+
                flags
            }
        }
    };
}

mod address;
mod device;
mod option;
mod queue;
mod segment;
mod target;
#[cfg(test)]
mod tests;
mod work;

use std::{ffi::c_int, time::Duration};

use urma_provider_api::{Error, Result};

pub use address::{name_from_c, name_to_c};
pub use option::{opt_from_c, opt_len, opt_to_c};
pub use segment::{import_seg_from_c, import_seg_to_c, user_tseg_from_c, user_tseg_to_c};
pub use target::{tp_attr_from_c, tp_attr_to_c};
pub use work::{wr_flag_from_c, wr_flag_to_c};

/// A timeout from milliseconds, where a negative number means for ever.
pub fn timeout_from_c(milliseconds: c_int) -> Option<Duration> {
    u64::try_from(milliseconds).ok().map(Duration::from_millis)
}

/// A timeout in milliseconds, rounded up so that a short wait does not become none.
pub fn timeout_to_c(timeout: Option<Duration>) -> c_int {
    let milliseconds = |timeout: Duration| timeout.as_nanos().div_ceil(1_000_000);
    timeout.map_or(-1, |timeout| {
        milliseconds(timeout).try_into().unwrap_or(c_int::MAX)
    })
}

/// The variant that `raw` stands for, or an error that names the C field.
fn known<T>(from_raw: fn(u32) -> Option<T>, raw: u32, field: &str) -> Result<T> {
    from_raw(raw).ok_or_else(|| Error::invalid(format!("{raw} is not a valid {field}")))
}
