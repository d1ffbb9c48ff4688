//! Segments and token ids.

use urma_abi::convert::import_seg_from_c;
use urma_abi::*;
use urma_provider_api::{Seg, SegCfg, Token, TokenIdInfo};

use crate::allocation::bytes_of;
use crate::blob;
use crate::boundary::{Failure, Ptr, Result};
use crate::check::check_flags;
use crate::object::{Context, ImportedSeg, LocalSeg, Object, TokenId};

fn allocated(
    context: Context,
    info: TokenIdInfo,
    flag: urma_token_id_flag_t,
) -> *mut urma_token_id_t {
    let token_id = Object::<TokenId>::insert(context, info.handle);
    token_id.update(|c| (c.token_id, c.flag) = (info.token_id, flag))
}

pub fn urma_alloc_token_id(ctx: Ptr<urma_context_t>) -> Result<*mut urma_token_id_t> {
    let context = Context::get(ctx)?;
    let info = context.call(|ops| ops.alloc_token_id())?;
    Ok(allocated(context, info, Default::default()))
}

pub fn urma_alloc_token_id_ex(
    ctx: Ptr<urma_context_t>,
    flag: urma_token_id_flag_t,
) -> Result<*mut urma_token_id_t> {
    let context = Context::get(ctx)?;
    check_flags!(urma_token_id_flag_t, flag);
    let info = context.call(|ops| ops.alloc_token_id_ex(flag.into()))?;
    Ok(allocated(context, info, flag))
}

pub fn urma_free_token_id(token_id: Ptr<urma_token_id_t>) -> Result<()> {
    Object::<TokenId>::get(token_id)?.destroy(|ops, token_id| ops.free_token_id(token_id))
}

/// A segment always shows a token id, as with liburma, which allocates one if need be (SEG-4).
#[allow(unsafe_code)]
pub fn urma_register_seg(
    ctx: Ptr<urma_context_t>,
    cfg: Ptr<urma_seg_cfg_t>,
) -> Result<*mut urma_target_seg_t> {
    let (context, c_cfg) = (Context::get(ctx)?, cfg.read()?);
    check_flags!(urma_reg_seg_flag_t, c_cfg.flag);
    let given = c_cfg.flag.has(urma_reg_seg_flag_t::token_id_valid);
    if given == c_cfg.token_id.is_null() {
        return Err(Failure::invalid(
            "token_id and token_id_valid must be given together (SEG-4)",
        ));
    }
    let mut cfg = SegCfg::try_from(&c_cfg)?;
    let token_id = Object::<TokenId>::at(if given {
        c_cfg.token_id
    } else {
        urma_alloc_token_id(ctx)?
    })?;
    cfg.token_id = Some(token_id.handle);
    // SAFETY: a C caller lends the memory on the same terms as a Rust one.
    let info = match context.call(|ops| unsafe { ops.register_seg(&cfg) }) {
        Ok(info) => info,
        Err(failure) if given => return Err(failure),
        Err(failure) => {
            return token_id
                .destroy(|ops, id| ops.free_token_id(id))
                .and(Err(failure));
        }
    };
    Ok(
        Object::<LocalSeg>::insert(context, info.handle).update(|c| {
            set_descriptor(c, (&info.seg).into());
            c.seg.attr = c.seg.attr.with(urma_seg_attr_t::user_token_id, given);
            c.user_ctx = cfg.user_ctx;
            c.token_id = token_id.as_ptr();
            // Not `user_token_id`, which liburma clears for the token ids that it will free itself.
            c.handle = if given { 0 } else { OWNS_TOKEN_ID };
        }),
    )
}

/// In a segment's `handle`, which is the provider's to use: its token id goes when it does.
const OWNS_TOKEN_ID: u64 = 1;

pub fn urma_unregister_seg(seg: Ptr<urma_target_seg_t>) -> Result<()> {
    let seg = Object::<LocalSeg>::get(seg)?;
    let owned = seg.read(|c| (c.handle == OWNS_TOKEN_ID).then_some(c.token_id));
    seg.destroy(|ops, seg| ops.unregister_seg(seg))?;
    match owned {
        Some(token_id) => Object::<TokenId>::at(token_id)?.destroy(|ops, id| ops.free_token_id(id)),
        None => Ok(()),
    }
}

pub fn urma_import_seg(
    ctx: Ptr<urma_context_t>,
    lent: Ptr<urma_seg_t>,
    token: Ptr<urma_token_t>,
    addr: u64,
    flag: urma_import_seg_flag_t,
) -> Result<*mut urma_target_seg_t> {
    let (context, c_seg) = (Context::get(ctx)?, lent.read()?);
    let (seg, token) = (Seg::try_from(&c_seg)?, token.optional().map(Token::from));
    check_flags!(urma_import_seg_flag_t, flag);
    let import = || context.call(|ops| ops.import_seg(&seg, token, &import_seg_from_c(addr, flag)));
    let has_blob = c_seg.attr.has(urma_seg_attr_t::has_user_info);
    let info = match context.state.bond.as_ref().filter(|_| has_blob) {
        Some(bond) => bond.with_seg_blob(&seg, blob::seg_listing(lent)?, import),
        None => import(),
    }?;
    let import = Object::<ImportedSeg>::insert(context, info.handle);
    Ok(import.update(|c| {
        set_descriptor(c, c_seg);
        c.mva = info.mva;
    }))
}

/// Programs send this struct whole, and assigning it whole would leave its padding undefined.
fn set_descriptor(c: &mut urma_target_seg_t, seg: urma_seg_t) {
    let to = &mut c.seg;
    (to.ubva, to.len, to.attr, to.token_id) = (seg.ubva, seg.len, seg.attr, seg.token_id);
}

pub fn urma_unimport_seg(seg: Ptr<urma_target_seg_t>) -> Result<()> {
    Object::<ImportedSeg>::get(seg)?.destroy(|ops, seg| ops.unimport_seg(seg))
}

/// The bytes that describe a registered or imported segment.
pub fn describe_seg(seg: Ptr<urma_target_seg_t>) -> Result<Vec<u8>> {
    if let Ok(import) = Object::<ImportedSeg>::get(seg) {
        let mut base = import.read(|c| c.seg);
        base.attr = base.attr.with(urma_seg_attr_t::has_user_info, false);
        return Ok(bytes_of(base));
    }
    let seg = Object::<LocalSeg>::get(seg)?;
    let base = seg.read(|c| c.seg);
    let Some(bond) = &seg.context.state.bond else {
        return Ok(bytes_of(base));
    };
    let listing = bond
        .describe_seg(seg.handle)
        .map_err(Failure::of_provider)?;
    Ok(blob::of_seg(base, &listing))
}
