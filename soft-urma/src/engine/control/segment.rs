//! Segments, local and imported, and token ids.

use urma_provider_api::{
    Access, Error, Result, Seg, SegCfg, SegFlags, SegHandle, SegInfo, TargetSegHandle,
    TargetSegInfo, Token, TokenIdFlags, TokenIdHandle, TokenIdInfo,
};

use super::{Control, check_token_policy};
use crate::check::Kind;
use crate::engine::memory::Segment;
use crate::limits::Feature;
use crate::memory::Region;

const DEVICE_PAGE: u64 = 4096;
const VALID_ACCESS: [Access; 4] = [
    Access::LOCAL_ONLY,
    Access::READ,
    Access::READ.union(Access::WRITE),
    Access::READ.union(Access::WRITE).union(Access::ATOMIC),
];

/// `region` is that of `cfg`, unless its range is no memory.
pub(crate) fn register(
    control: &mut Control<'_>,
    cfg: &SegCfg,
    region: Option<Region>,
) -> Result<SegInfo> {
    control.commons.device.check_alive()?;
    let (va, len, access) = (cfg.va, cfg.len, cfg.access);
    let region = region.filter(|_| va != 0 && len != 0).ok_or_else(|| {
            Error::invalid(format!("va is {va:#x} and len {len}; neither may be 0, nor may their sum overflow [SEG-1, SEG-3]"))
        })?;
    if !VALID_ACCESS.contains(&access) {
        let valid = "LOCAL_ONLY, READ, READ | WRITE, or READ | WRITE | ATOMIC";
        return Err(Error::invalid(format!(
            "access is {access:?}; it must be {valid} [SEG-1, SEG-3]"
        )));
    }
    check_token_policy(cfg.token_policy)?;
    if !va.is_multiple_of(DEVICE_PAGE) {
        let refusal = control.commons.limits.require(Feature::UnalignedSegments);
        refusal.map_err(|why| Error::invalid(format!("va is {va:#x}, but {}", why.reason())))?;
    }
    if cfg.flags.contains(SegFlags::DSVA) {
        return Err(Error::invalid(
            "dsva is set, but the software device shares no address space between hosts",
        ));
    }
    let remote_start = match cfg.flags.contains(SegFlags::USER_IOVA) {
        true => control
            .commons
            .limits
            .require(Feature::UserIova)
            .map(|()| cfg.iova)?,
        false => va,
    };
    if remote_start.checked_add(len).is_none() {
        return Err(Error::invalid(format!(
            "iova is {remote_start:#x} and len {len}, whose sum overflows"
        )));
    }
    let allocated = cfg
        .token_id
        .map(|handle| control.objects.token_ids.get(handle).copied())
        .transpose()?;
    let segment = Segment::new(cfg, region, remote_start);
    let (handle, token_id) = control.commons.segments.insert(segment, allocated)?;

    let mut seg = Seg::default();
    seg.eid = control.commons.info.eid;
    seg.uasid = control.commons.info.uasid;
    seg.va = remote_start;
    seg.len = len;
    seg.access = access;
    seg.token_policy = cfg.token_policy;
    seg.flags = cfg.flags;
    seg.token_id = token_id;
    Ok(SegInfo::new(handle, seg))
}

pub(crate) fn unregister(control: &mut Control<'_>, seg: SegHandle) -> Result<()> {
    let segment = control.commons.segments.get(seg)?;
    let start = segment.start();
    // A posted receive touches nothing until a message takes it, so it is judged only then.
    if segment.has_users()
        && let Some(user) = control.send.user_of(seg)
    {
        let line = format_args!("the segment at {start:#x} was unregistered under {user}");
        control.commons.report.found(Kind::UnregisteredInUse, line);
    }
    control.peers.end_loans(seg, &control.commons.segments);
    control.commons.segments.remove(seg)
}

pub(crate) fn import(
    control: &mut Control<'_>,
    seg: &Seg,
    token: Option<Token>,
) -> Result<TargetSegInfo> {
    let token = control.token_to_show(seg.token_policy, token)?;
    let handle = control.send.imports_mut().add_seg(seg.token_id, token)?;
    Ok(TargetSegInfo::new(handle, 0))
}

pub(crate) fn unimport(control: &mut Control<'_>, seg: TargetSegHandle) -> Result<()> {
    control.send.imports_mut().remove_seg(seg)
}

pub(crate) fn alloc_token_id(
    control: &mut Control<'_>,
    flags: TokenIdFlags,
) -> Result<TokenIdInfo> {
    control.commons.limits.check_token_id(flags)?;
    let id = control.commons.segments.alloc_token_id()?;
    Ok(TokenIdInfo::new(control.objects.token_ids.insert(id), id))
}

pub(crate) fn free_token_id(control: &mut Control<'_>, handle: TokenIdHandle) -> Result<()> {
    let id = *control.objects.token_ids.get(handle)?;
    if let Err(users) = control.commons.segments.free_token_id(id) {
        return Err(Error::invalid(format!(
            "token id {id} is used by segments ({users}), which must go first [SEG-5]"
        )));
    }
    control.objects.token_ids.remove(handle).map(drop)
}
