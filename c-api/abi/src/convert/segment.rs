//! Segments and token ids.

use urma_provider_api::{
    Access, Error, ImportSegCfg, RemoteSeg, Result, Seg, SegCfg, SegFlags, Token, TokenIdFlags,
    TokenPolicy,
};

use super::queue::token_policy;
use crate::*;

type RegFlag = urma_reg_seg_flag_t;
type Attr = urma_seg_attr_t;
type ImportFlag = urma_import_seg_flag_t;

flag_pairs!(SegFlags, urma_reg_seg_flag_t:
    CACHEABLE = cacheable, DSVA = dsva, NON_PIN = non_pin, USER_IOVA = user_iova);
flag_pairs!(SegFlags, urma_seg_attr_t:
    CACHEABLE = cacheable, DSVA = dsva, NON_PIN = non_pin, USER_IOVA = user_iova);
flag_pairs!(TokenIdFlags, urma_token_id_flag_t: MULTI_SEG = multi_seg);

impl From<&SegCfg> for urma_seg_cfg_t {
    /// Sets `token_id_valid` if the configuration names a token id.
    fn from(cfg: &SegCfg) -> Self {
        let flag = RegFlag::from(cfg.flags)
            .with(RegFlag::access, cfg.access.bits())
            .with(RegFlag::token_policy, cfg.token_policy.raw())
            .with(RegFlag::token_id_valid, cfg.token_id.is_some());
        let mut c = Self {
            flag,
            token_value: cfg.token.into(),
            ..Self::default()
        };
        copy!(cfg => c: va, len, user_ctx, iova);
        c
    }
}

impl TryFrom<&urma_seg_cfg_t> for SegCfg {
    type Error = Error;

    fn try_from(c: &urma_seg_cfg_t) -> Result<Self> {
        let mut cfg = Self::new(
            c.va,
            c.len,
            Access::from_bits_retain(c.flag.get(RegFlag::access)),
        );
        cfg.token_policy = token_policy(c.flag.get(RegFlag::token_policy))?;
        cfg.token = c.token_value.into();
        cfg.flags = c.flag.into();
        copy!(c => cfg: user_ctx, iova);
        Ok(cfg)
    }
}

impl From<&Seg> for urma_seg_t {
    /// Leaves `user_token_id` clear, since only the owner knows it.
    fn from(seg: &Seg) -> Self {
        Self {
            ubva: urma_ubva_t {
                eid: seg.eid.into(),
                uasid: seg.uasid,
                va: seg.va,
            },
            len: seg.len,
            attr: Attr::from(seg.flags)
                .with(Attr::access, seg.access.bits())
                .with(Attr::token_policy, seg.token_policy.raw()),
            token_id: seg.token_id,
        }
    }
}

impl TryFrom<&urma_seg_t> for Seg {
    type Error = Error;

    fn try_from(c: &urma_seg_t) -> Result<Self> {
        let (mut seg, ubva) = (Self::default(), c.ubva);
        seg.eid = ubva.eid.into();
        seg.access = Access::from_bits_retain(c.attr.get(Attr::access));
        seg.token_policy = token_policy(c.attr.get(Attr::token_policy))?;
        seg.flags = c.attr.into();
        copy!(ubva => seg: uasid, va);
        copy!(c => seg: len, token_id);
        Ok(seg)
    }
}

/// The last two arguments of `urma_import_seg`.
pub fn import_seg_to_c(cfg: &ImportSegCfg) -> (u64, urma_import_seg_flag_t) {
    let flag = ImportFlag::default()
        .with(ImportFlag::access, cfg.access.bits())
        .with(ImportFlag::cacheable, cfg.cacheable)
        .with(ImportFlag::mapping, cfg.mapped);
    (cfg.addr, flag)
}

/// Reads the last two arguments of `urma_import_seg`.
pub fn import_seg_from_c(addr: u64, flag: urma_import_seg_flag_t) -> ImportSegCfg {
    let mut cfg = ImportSegCfg::default();
    cfg.access = Access::from_bits_retain(flag.get(ImportFlag::access));
    cfg.cacheable = flag.has(ImportFlag::cacheable);
    cfg.mapped = flag.has(ImportFlag::mapping);
    cfg.addr = addr;
    cfg
}

/// The `user_tseg` for the fields of a [`RemoteSeg::User`].
pub fn user_tseg_to_c(token_id: u32, policy: TokenPolicy, token: Token) -> urma_user_tseg_t {
    let attr = Attr::default().with(Attr::token_policy, policy.raw());
    urma_user_tseg_t {
        attr,
        token_id,
        token_value: token.into(),
    }
}

/// Reads a `user_tseg`.
pub fn user_tseg_from_c(c: &urma_user_tseg_t) -> Result<RemoteSeg> {
    Ok(RemoteSeg::User {
        token_id: c.token_id,
        token_policy: token_policy(c.attr.get(Attr::token_policy))?,
        token: c.token_value.into(),
    })
}
