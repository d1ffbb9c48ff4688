//! The values of `urma_set_*_opt` and `urma_get_*_opt`.
//!
//! C passes up to 8 bytes, which stand here as the low bytes of a `u64`.

use urma_provider_api::{Error, Opt, OptValue, Result};

use super::queue::{jfr_flag, jfs_flag, order_type, token_policy};
use crate::*;

/// The length of an option's value. EINVAL for an unknown one, or a dump of a device's context.
pub fn opt_len(opt: Opt) -> Result<usize> {
    Ok(match opt.raw() {
        URMA_JFS_PRIORITY | URMA_JFS_MAX_SGE | URMA_JFS_MAX_RSGE | URMA_JFS_RNR_RETRY => 1,
        URMA_JFS_ERR_TIMEOUT | URMA_JFR_MAX_SGE | URMA_JFR_MIN_RNR_TIMER => 1,
        URMA_JFS_DB_STATUS | URMA_JFR_DB_STATUS | URMA_JFC_DB_STATUS => 1,
        URMA_JFS_PI..=URMA_JFS_CI | URMA_JFR_PI..=URMA_JFR_CI | URMA_JFC_PI..=URMA_JFC_CI => 2,
        URMA_JFS_DEPTH | URMA_JFS_FLAG | URMA_JFS_TRANS_MODE | URMA_JFS_MAX_INLINE_DATA => 4,
        URMA_JFR_DEPTH | URMA_JFR_FLAG | URMA_JFR_TRANS_MODE | URMA_JFR_TOKEN_VALUE => 4,
        URMA_JFC_DEPTH | URMA_JFC_CEQN | URMA_JFC_FLAG | URMA_JETTY_FLAG => 4,
        URMA_JFS_ID | URMA_JFR_ID | URMA_JFC_ID | URMA_JETTY_ID => 4,
        URMA_JFS_BIND_JFC | URMA_JFS_USER_CTX | URMA_JFS_SQE_BASE_ADDR | URMA_JFS_DB_ADDR => 8,
        URMA_JFR_BIND_JFC | URMA_JFR_USER_CTX | URMA_JFR_RQE_BASE_ADDR | URMA_JFR_DB_ADDR => 8,
        URMA_JFC_BIND_JFCE | URMA_JFC_USER_CTX | URMA_JFC_CQE_BASE_ADDR | URMA_JFC_DB_ADDR => 8,
        URMA_JETTY_BIND_JFR..=URMA_JETTY_USER_CTX => 8,
        other => return Err(Error::invalid(format!("{other:#x} is not a known option"))),
    })
}

/// Reads an option's value. One that is an object comes back as its variant, holding `None`.
pub fn opt_from_c(abi: Abi, opt: Opt, word: u64) -> Result<OptValue> {
    let value = word as u32;
    Ok(match opt {
        Opt::JFC_FLAG => OptValue::JfcFlag(urma_jfc_flag_t { value }.into()),
        Opt::JFS_FLAG => {
            let flag = urma_jfs_flag_t { value };
            OptValue::JfsFlag(
                flag.into(),
                order_type(flag.get(urma_jfs_flag_t::order_type))?,
            )
        }
        Opt::JFR_FLAG => {
            let flag = urma_jfr_flag_t { value }.translate(abi, Abi::Current);
            let order = order_type(flag.get(urma_jfr_flag_t::order_type))?;
            let policy = token_policy(flag.get(urma_jfr_flag_t::token_policy))?;
            OptValue::JfrFlag(flag.into(), order, policy)
        }
        Opt::JETTY_FLAG => OptValue::JettyFlag(urma_jetty_flag_t { value }.into()),
        Opt::JFS_BIND_JFC | Opt::JFR_BIND_JFC | Opt::JETTY_BIND_RX_JFC => OptValue::Jfc(None),
        Opt::JFC_BIND_JFCE => OptValue::Jfce(None),
        Opt::JETTY_BIND_JFR => OptValue::Jfr(None),
        Opt::JETTY_BIND_JTG => OptValue::JettyGrp(None),
        _ => OptValue::Int(word),
    })
}

/// An option's value for C; 0 for an object. A jetty's flags get `share_jfr`, as UB needs (NEW-8).
///
/// EINVAL if the value is of the wrong kind, or too large (OPT-2).
pub fn opt_to_c(abi: Abi, opt: Opt, value: OptValue) -> Result<u64> {
    let len = opt_len(opt)?;
    let word = match value {
        OptValue::Int(word) => word,
        OptValue::JfcFlag(flags) => urma_jfc_flag_t::from(flags).value.into(),
        OptValue::JfsFlag(flags, order) => jfs_flag(flags, order).value.into(),
        OptValue::JfrFlag(flags, order, policy) => jfr_flag(flags, order, policy)
            .translate(Abi::Current, abi)
            .value
            .into(),
        OptValue::JettyFlag(flags) => urma_jetty_flag_t::from(flags)
            .with(urma_jetty_flag_t::share_jfr, true)
            .value
            .into(),
        _ => 0,
    };
    let kind = std::mem::discriminant::<OptValue>;
    if kind(&value) != kind(&opt_from_c(abi, opt, 0)?) || u128::from(word) >> (8 * len) != 0 {
        return Err(Error::invalid(format!("{opt} cannot be {value:?}")));
    }
    Ok(word)
}
