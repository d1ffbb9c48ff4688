//! Configurations and attributes of queues.

use urma_provider_api::{
    Error, GroupPolicy, JettyAttr, JettyCfg, JettyFlags, JettyGrpCfg, JettyState, JfcAttr, JfcCfg,
    JfcFlags, JfrAttr, JfrCfg, JfrFlags, JfrState, JfsAttr, JfsCfg, JfsFlags, OrderType, Result,
    TokenPolicy, TransMode,
};

use super::{known, name_from_c, name_to_c};
use crate::*;

flag_pairs!(JfcFlags, urma_jfc_flag_t:
    LOCK_FREE = lock_free, JFC_INLINE = jfc_inline, NON_BLOCKING = non_blocking);
flag_pairs!(JfsFlags, urma_jfs_flag_t:
    LOCK_FREE = lock_free, ERROR_SUSPEND = error_suspend, OUTORDER_COMP = outorder_comp,
    NON_BLOCKING = non_blocking, MULTI_PATH = multi_path, CTP_RC_MULTI_PATH = ctp_rc_mul_path_mode);
flag_pairs!(JfrFlags, urma_jfr_flag_t:
    LOCK_FREE = lock_free, TAG_MATCHING = tag_matching, NON_BLOCKING = non_blocking);
flag_pairs!(JettyFlags, urma_jetty_flag_t: NON_BLOCKING = non_blocking);

pub(super) fn trans_mode(raw: u32) -> Result<TransMode> {
    known(TransMode::from_raw, raw, "trans_mode")
}

pub(super) fn order_type(raw: u32) -> Result<OrderType> {
    known(OrderType::from_raw, raw, "order_type")
}

pub(super) fn token_policy(raw: u32) -> Result<TokenPolicy> {
    known(TokenPolicy::from_raw, raw, "token_policy")
}

pub(super) fn jfs_flag(flags: JfsFlags, order: OrderType) -> urma_jfs_flag_t {
    urma_jfs_flag_t::from(flags).with(urma_jfs_flag_t::order_type, order.raw())
}

pub(super) fn jfr_flag(flags: JfrFlags, order: OrderType, policy: TokenPolicy) -> urma_jfr_flag_t {
    urma_jfr_flag_t::from(flags)
        .with(urma_jfr_flag_t::order_type, order.raw())
        .with(urma_jfr_flag_t::token_policy, policy.raw())
}

impl From<&JfcCfg> for urma_jfc_cfg_t {
    fn from(cfg: &JfcCfg) -> Self {
        let mut c = Self {
            flag: cfg.flags.into(),
            ..Self::default()
        };
        copy!(cfg => c: depth, ceqn, user_ctx);
        c
    }
}

impl From<&urma_jfc_cfg_t> for JfcCfg {
    fn from(c: &urma_jfc_cfg_t) -> Self {
        let mut cfg = Self::new(c.depth);
        cfg.flags = c.flag.into();
        copy!(c => cfg: ceqn, user_ctx);
        cfg
    }
}

impl From<&JfsCfg> for urma_jfs_cfg_t {
    fn from(cfg: &JfsCfg) -> Self {
        let mut c = Self {
            flag: jfs_flag(cfg.flags, cfg.order_type),
            trans_mode: cfg.trans_mode.raw(),
            ..Self::default()
        };
        copy!(cfg => c: depth, priority, max_sge, max_rsge, max_inline_data, rnr_retry, err_timeout, user_ctx);
        c
    }
}

impl TryFrom<&urma_jfs_cfg_t> for JfsCfg {
    type Error = Error;

    fn try_from(c: &urma_jfs_cfg_t) -> Result<Self> {
        let mut cfg = Self::new(Default::default(), trans_mode(c.trans_mode)?, c.depth);
        cfg.jfc = None;
        cfg.flags = c.flag.into();
        cfg.order_type = order_type(c.flag.get(urma_jfs_flag_t::order_type))?;
        copy!(c => cfg: priority, max_sge, max_rsge, max_inline_data, rnr_retry, err_timeout, user_ctx);
        Ok(cfg)
    }
}

impl From<&JfrCfg> for urma_jfr_cfg_t {
    fn from(cfg: &JfrCfg) -> Self {
        let mut c = Self {
            flag: jfr_flag(cfg.flags, cfg.order_type, cfg.token_policy),
            trans_mode: cfg.trans_mode.raw(),
            token_value: cfg.token.into(),
            ..Self::default()
        };
        copy!(cfg => c: id, depth, max_sge, min_rnr_timer, user_ctx);
        c
    }
}

impl TryFrom<&urma_jfr_cfg_t> for JfrCfg {
    type Error = Error;

    fn try_from(c: &urma_jfr_cfg_t) -> Result<Self> {
        let mut cfg = Self::new(Default::default(), trans_mode(c.trans_mode)?, c.depth);
        cfg.jfc = None;
        cfg.flags = c.flag.into();
        cfg.order_type = order_type(c.flag.get(urma_jfr_flag_t::order_type))?;
        cfg.token_policy = token_policy(c.flag.get(urma_jfr_flag_t::token_policy))?;
        cfg.token = c.token_value.into();
        copy!(c => cfg: id, max_sge, min_rnr_timer, user_ctx);
        Ok(cfg)
    }
}

impl From<&JettyCfg> for urma_jetty_cfg_t {
    /// Sets `share_jfr` if the configuration names a JFR.
    fn from(cfg: &JettyCfg) -> Self {
        let flag = urma_jetty_flag_t::from(cfg.flags);
        Self {
            id: cfg.id,
            flag: flag.with(urma_jetty_flag_t::share_jfr, cfg.jfr.is_some()),
            jfs_cfg: (&cfg.jfs).into(),
            user_ctx: cfg.user_ctx,
            ..Self::default()
        }
    }
}

impl TryFrom<&urma_jetty_cfg_t> for JettyCfg {
    type Error = Error;

    fn try_from(c: &urma_jetty_cfg_t) -> Result<Self> {
        let mut cfg = Self::new((&c.jfs_cfg).try_into()?, Default::default());
        cfg.jfr = None;
        cfg.flags = c.flag.into();
        copy!(c => cfg: id, user_ctx);
        Ok(cfg)
    }
}

impl TryFrom<&JettyGrpCfg> for urma_jetty_grp_cfg_t {
    type Error = Error;

    fn try_from(cfg: &JettyGrpCfg) -> Result<Self> {
        type Flag = urma_jetty_grp_flag_t;
        Ok(Self {
            name: name_to_c(&cfg.name)?,
            flag: Flag::default().with(Flag::token_policy, cfg.token_policy.raw()),
            token_value: cfg.token.into(),
            id: cfg.id,
            policy: cfg.policy.raw(),
            user_ctx: cfg.user_ctx,
        })
    }
}

impl TryFrom<&urma_jetty_grp_cfg_t> for JettyGrpCfg {
    type Error = Error;

    fn try_from(c: &urma_jetty_grp_cfg_t) -> Result<Self> {
        let policy = known(GroupPolicy::from_raw, c.policy, "group policy")?;
        let mut cfg = Self::new(name_from_c(&c.name), policy);
        cfg.token_policy = token_policy(c.flag.get(urma_jetty_grp_flag_t::token_policy))?;
        cfg.token = c.token_value.into();
        copy!(c => cfg: id, user_ctx);
        Ok(cfg)
    }
}

/// `bit` if the attribute is given.
fn mask_if<T>(attribute: Option<T>, bit: u32) -> u32 {
    attribute.map_or(0, |_| bit)
}

/// The attribute if `mask` has its bit.
fn masked<T>(mask: u32, bit: u32, attribute: T) -> Option<T> {
    (mask & bit != 0).then_some(attribute)
}

fn state<T>(from_raw: fn(u32) -> Option<T>, raw: Option<u32>) -> Result<Option<T>> {
    raw.map(|raw| known(from_raw, raw, "state")).transpose()
}

impl From<&JfcAttr> for urma_jfc_attr_t {
    fn from(attr: &JfcAttr) -> Self {
        Self {
            mask: mask_if(attr.moderate_count, JFC_MODERATE_COUNT)
                | mask_if(attr.moderate_period, JFC_MODERATE_PERIOD),
            moderate_count: attr.moderate_count.unwrap_or(0),
            moderate_period: attr.moderate_period.unwrap_or(0),
        }
    }
}

impl From<&urma_jfc_attr_t> for JfcAttr {
    fn from(c: &urma_jfc_attr_t) -> Self {
        Self::new(
            masked(c.mask, JFC_MODERATE_COUNT, c.moderate_count),
            masked(c.mask, JFC_MODERATE_PERIOD, c.moderate_period),
        )
    }
}

impl From<&JfsAttr> for urma_jfs_attr_t {
    fn from(attr: &JfsAttr) -> Self {
        Self {
            mask: mask_if(attr.state, JFS_STATE),
            state: attr.state.map_or(0, JettyState::raw),
        }
    }
}

impl TryFrom<&urma_jfs_attr_t> for JfsAttr {
    type Error = Error;

    fn try_from(c: &urma_jfs_attr_t) -> Result<Self> {
        state(JettyState::from_raw, masked(c.mask, JFS_STATE, c.state)).map(Self::new)
    }
}

impl From<&JfrAttr> for urma_jfr_attr_t {
    fn from(attr: &JfrAttr) -> Self {
        Self {
            mask: mask_if(attr.state, JFR_STATE) | mask_if(attr.rx_threshold, JFR_RX_THRESHOLD),
            rx_threshold: attr.rx_threshold.unwrap_or(0),
            state: attr.state.map_or(0, JfrState::raw),
        }
    }
}

impl TryFrom<&urma_jfr_attr_t> for JfrAttr {
    type Error = Error;

    fn try_from(c: &urma_jfr_attr_t) -> Result<Self> {
        Ok(Self::new(
            state(JfrState::from_raw, masked(c.mask, JFR_STATE, c.state))?,
            masked(c.mask, JFR_RX_THRESHOLD, c.rx_threshold),
        ))
    }
}

impl From<&JettyAttr> for urma_jetty_attr_t {
    fn from(attr: &JettyAttr) -> Self {
        Self {
            mask: mask_if(attr.state, JETTY_STATE) | mask_if(attr.rx_threshold, JETTY_RX_THRESHOLD),
            rx_threshold: attr.rx_threshold.unwrap_or(0),
            state: attr.state.map_or(0, JettyState::raw),
        }
    }
}

impl TryFrom<&urma_jetty_attr_t> for JettyAttr {
    type Error = Error;

    fn try_from(c: &urma_jetty_attr_t) -> Result<Self> {
        Ok(Self::new(
            state(JettyState::from_raw, masked(c.mask, JETTY_STATE, c.state))?,
            masked(c.mask, JETTY_RX_THRESHOLD, c.rx_threshold),
        ))
    }
}
