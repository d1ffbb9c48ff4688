//! Remote queues and the transport paths to them.

use urma_provider_api::{
    ActiveTpCfg, Error, GroupPolicy, Mtu, NetAddr, RJetty, Result, TargetInfo, TargetType, TpAttr,
    TpCfg, TpQuery, TpType, TpTypes, TransMode,
};

use super::{
    known,
    queue::{order_type, token_policy, trans_mode},
};
use crate::*;

type ImportFlag = urma_import_jetty_flag_t;
type Mask = urma_tp_attr_mask_t;

flag_pairs!(TpTypes, urma_get_tp_cfg_flag_t: RTP = rtp, CTP = ctp, UTP = utp);

impl From<&RJetty> for urma_rjetty_t {
    fn from(remote: &RJetty) -> Self {
        Self {
            jetty_id: remote.id.into(),
            trans_mode: remote.trans_mode.raw(),
            policy: remote.policy.raw(),
            r#type: remote.target_type.raw(),
            flag: ImportFlag::default()
                .with(ImportFlag::token_policy, remote.token_policy.raw())
                .with(ImportFlag::order_type, remote.order_type.raw())
                .with(ImportFlag::share_tp, remote.share_tp),
            tp_type: remote.tp_type.raw(),
        }
    }
}

impl TryFrom<&urma_rjetty_t> for RJetty {
    type Error = Error;

    fn try_from(c: &urma_rjetty_t) -> Result<Self> {
        let target_type = known(TargetType::from_raw, c.r#type, "target type")?;
        let mut remote = Self::new(c.jetty_id.into(), target_type, trans_mode(c.trans_mode)?);
        remote.order_type = order_type(c.flag.get(ImportFlag::order_type))?;
        remote.token_policy = token_policy(c.flag.get(ImportFlag::token_policy))?;
        remote.share_tp = c.flag.has(ImportFlag::share_tp);
        remote.tp_type = known(TpType::from_raw, c.tp_type, "tp_type")?;
        remote.policy = match target_type {
            TargetType::JettyGroup => known(GroupPolicy::from_raw, c.policy, "group policy")?,
            // Nothing reads it then, so a client may have left it unset.
            _ => GroupPolicy::from_raw(c.policy).unwrap_or_default(),
        };
        Ok(remote)
    }
}

impl From<&RJetty> for urma_rjfr_t {
    fn from(remote: &RJetty) -> Self {
        let urma_rjetty_t {
            jetty_id,
            trans_mode,
            flag,
            tp_type,
            ..
        } = remote.into();
        Self {
            jfr_id: jetty_id,
            trans_mode,
            flag,
            tp_type,
        }
    }
}

impl TryFrom<&urma_rjfr_t> for RJetty {
    type Error = Error;

    fn try_from(c: &urma_rjfr_t) -> Result<Self> {
        let mut rjetty = urma_rjetty_t {
            jetty_id: c.jfr_id,
            r#type: URMA_JFR,
            ..Default::default()
        };
        copy!(c => rjetty: trans_mode, flag, tp_type);
        Self::try_from(&rjetty)
    }
}

impl From<&TargetInfo> for urma_target_jetty_t {
    fn from(info: &TargetInfo) -> Self {
        let remote = urma_rjetty_t::from(&info.remote);
        let mut c = Self {
            id: remote.jetty_id,
            tp: urma_tp_t { tpn: info.tpn },
            ..Self::default()
        };
        copy!(remote => c: trans_mode, r#type, flag, policy, tp_type);
        c
    }
}

impl From<&TpQuery> for urma_get_tp_cfg_t {
    fn from(query: &TpQuery) -> Self {
        let mut flag = urma_get_tp_cfg_flag_t::from(query.tp_types);
        flag.value |= query.other_flags;
        Self {
            flag,
            trans_mode: query.trans_mode.raw(),
            local_eid: query.local_eid.into(),
            peer_eid: query.peer_eid.into(),
        }
    }
}

impl TryFrom<&urma_get_tp_cfg_t> for TpQuery {
    type Error = Error;

    fn try_from(c: &urma_get_tp_cfg_t) -> Result<Self> {
        let mode = trans_mode(c.trans_mode)?;
        let mut query = Self::new(mode, c.flag.into(), c.local_eid.into(), c.peer_eid.into());
        query.other_flags = c.flag.value & !urma_get_tp_cfg_flag_t::from(TpTypes::all()).value;
        Ok(query)
    }
}

impl From<&ActiveTpCfg> for urma_active_tp_cfg_t {
    fn from(cfg: &ActiveTpCfg) -> Self {
        let tp_attr = urma_active_tp_attr_t {
            tx_psn: cfg.tx_psn,
            rx_psn: cfg.rx_psn,
            reserved: 0,
        };
        let mut c = Self {
            tp_attr,
            ..Self::default()
        };
        copy!(cfg => c: tp_handle, peer_tp_handle, tag);
        c
    }
}

impl From<&urma_active_tp_cfg_t> for ActiveTpCfg {
    fn from(c: &urma_active_tp_cfg_t) -> Self {
        let (mut cfg, attr) = (Self::default(), c.tp_attr);
        copy!(c => cfg: tp_handle, peer_tp_handle, tag);
        copy!(attr => cfg: tx_psn, rx_psn);
        cfg
    }
}

impl From<&TpCfg> for urma_tp_cfg_t {
    fn from(cfg: &TpCfg) -> Self {
        let mut c = Self {
            trans_mode: cfg.trans_mode.map_or(0, TransMode::raw),
            ..Self::default()
        };
        c.flag.value = cfg.flag;
        copy!(cfg => c: retry_num, retry_factor, ack_timeout, dscp, oor_cnt);
        c
    }
}

impl From<&urma_tp_cfg_t> for TpCfg {
    fn from(c: &urma_tp_cfg_t) -> Self {
        let mut cfg = Self::default();
        cfg.flag = c.flag.value;
        cfg.trans_mode = TransMode::from_raw(c.trans_mode);
        copy!(c => cfg: retry_num, retry_factor, ack_timeout, dscp, oor_cnt);
        cfg
    }
}

/// Calls `$each!` with the attributes that are plain integers on both sides.
macro_rules! integer_attributes {
    ($each:ident) => {
        $each!(peer_tpn state tx_psn rx_psn cc_pattern_idx oos_cnt local_net_addr_idx data_udp_start
               ack_udp_start udp_range hop_limit flow_label port_id mn peer_trans_type)
    };
}

/// The last two arguments of `urma_modify_tp`.
pub fn tp_attr_to_c(attr: &TpAttr) -> (urma_tp_attr_t, urma_tp_attr_mask_t) {
    let mut c = urma_tp_attr_t {
        flag: urma_tp_mod_flag_t {
            value: attr.flag.unwrap_or(0),
        },
        mtu: attr.mtu.map_or(0, Mtu::raw),
        peer_net_addr: attr
            .peer_net_addr
            .as_ref()
            .map(Into::into)
            .unwrap_or_default(),
        ..Default::default()
    };
    let mut mask = Mask::default()
        .with(Mask::flag, attr.flag.is_some())
        .with(Mask::mtu, attr.mtu.is_some())
        .with(Mask::peer_net_addr, attr.peer_net_addr.is_some());
    macro_rules! set {
        ($($field:ident)+) => {$(
            c.$field = attr.$field.unwrap_or(0);
            mask = mask.with(Mask::$field, attr.$field.is_some());
        )+};
    }
    integer_attributes!(set);
    (c, mask)
}

/// Reads the last two arguments of `urma_modify_tp`.
pub fn tp_attr_from_c(c: &urma_tp_attr_t, mask: urma_tp_attr_mask_t) -> Result<TpAttr> {
    let mut attr = TpAttr::default();
    attr.flag = mask.has(Mask::flag).then_some(c.flag.value);
    if mask.has(Mask::mtu) {
        attr.mtu = Some(known(Mtu::from_raw, c.mtu, "mtu")?);
    }
    if mask.has(Mask::peer_net_addr) {
        attr.peer_net_addr = Some(NetAddr::try_from(&c.peer_net_addr)?);
    }
    macro_rules! get {
        ($($field:ident)+) => { $(attr.$field = mask.has(Mask::$field).then_some(c.$field);)+ };
    }
    integer_attributes!(get);
    Ok(attr)
}
