//! The blobs that describe a bonding device's jetties and segments.
//!
//! A blob is the usual struct with `has_user_info` set, then a length, then that many bytes.

use std::mem::offset_of;

use soft_urma::bonding::{MemberQueue, QueueListing, SegListing};
use urma_abi::*;
use urma_provider_api::Seg;

use crate::allocation::bytes_of;
use crate::boundary::{Failure, Ptr, Result};

type Head = urma_bond_jetty_ext_v0_t;
type Entry = bondp_rjetty_target_ctx_t;

fn blob<T: Layout>(base: T, extension: &[u8]) -> Vec<u8> {
    let length = (extension.len() as u32).to_ne_bytes();
    [&bytes_of(base), &length[..], extension].concat()
}

/// The bytes after the struct, of which there must be at least `needed`.
fn extension<T>(base: Ptr<T>, needed: usize) -> Result<Ptr<u8>> {
    let length = base.after::<u32>();
    match length.read()? as usize {
        found if found < needed => Err(Failure::invalid(format!(
            "has_user_info is set, but {found} bytes follow where {needed} are needed; a peer must \
             send the whole blob, and not only its struct"
        ))),
        _ => Ok(length.after()),
    }
}

fn seg_to_c(seg: &Seg) -> urma_seg_base_t {
    let urma_seg_t {
        ubva,
        len,
        attr,
        token_id,
    } = seg.into();
    urma_seg_base_t {
        ubva,
        len,
        attr,
        token_id,
    }
}

/// `None` for the zeros of an unused place.
fn seg_from_c(c: urma_seg_base_t) -> Result<Option<Seg>> {
    let urma_seg_base_t {
        ubva,
        len,
        attr,
        token_id,
    } = c;
    let seg = Seg::try_from(&urma_seg_t {
        ubva,
        len,
        attr,
        token_id,
    })?;
    Ok((len != 0).then_some(seg))
}

pub(crate) fn of_jetty(mut base: urma_rjetty_t, listing: &QueueListing) -> Vec<u8> {
    let is_checked = listing.members.iter().any(|member| member.health.is_some());
    let mask = BONDP_RJETTY_EXT_MASK_MULTI_PATH
        | BONDP_RJETTY_EXT_MASK_LOCAL_CTX
        | BONDP_RJETTY_EXT_MASK_TARGET_CTX
        | if is_checked {
            BONDP_RJETTY_EXT_MASK_HEALTH_CHECK
        } else {
            0
        };
    let mut extension = bytes_of(Head {
        mask: mask.into(),
        is_multipath: listing.msn,
        is_health_check_enable: is_checked,
        local_ctx_cnt: listing.context_members.len() as u32,
        target_ctx_cnt: listing.members.len() as u32,
        ..Default::default()
    });
    // The lists start in the head's padding, which the length counts all the same.
    let padding = extension.split_off(offset_of!(Head, data));
    extension.extend(&listing.context_members);
    for member in &listing.members {
        extension.extend(bytes_of(Entry {
            target_idx: member.index,
            slave_id: member.id.into(),
            health_check_seg: member.health.as_ref().map(seg_to_c).unwrap_or_default(),
        }));
    }
    extension.extend(padding);
    base.flag = base
        .flag
        .with(urma_import_jetty_flag_t::has_user_info, true);
    blob(base, &extension)
}

pub(crate) fn jetty_listing(base: Ptr<urma_rjetty_t>) -> Result<QueueListing> {
    // A peer's bytes need not be valid as `bool`, so the head is read a field at a time.
    let head = extension(base, size_of::<Head>())?;
    let (version, mask) = (head.read()?, head.at::<u64>(offset_of!(Head, mask)).read()?);
    let field = |bit: u32, offset| (mask & u64::from(bit) != 0).then(|| head.at::<u8>(offset));
    let is_set = |bit, offset| {
        field(bit, offset)
            .and_then(Ptr::optional)
            .is_some_and(|byte| byte != 0)
    };
    let count = |bit, offset| {
        let count = field(bit, offset).and_then(|at| at.cast::<u32>().optional());
        count.unwrap_or(0) as usize
    };
    let locals = count(
        BONDP_RJETTY_EXT_MASK_LOCAL_CTX,
        offset_of!(Head, local_ctx_cnt),
    );
    let targets = count(
        BONDP_RJETTY_EXT_MASK_TARGET_CTX,
        offset_of!(Head, target_ctx_cnt),
    );
    if version != 0 || locals.max(targets) > URMA_UBAGG_DEV_MAX_NUM {
        return Err(Failure::invalid(format!(
            "has_user_info is set, but what follows is no jetty's blob: it has version {version}, \
             and lists of {locals} and {targets} members"
        )));
    }
    extension(
        base,
        size_of::<Head>() + locals + targets * size_of::<Entry>(),
    )?;

    let is_checked = is_set(
        BONDP_RJETTY_EXT_MASK_HEALTH_CHECK,
        offset_of!(Head, is_health_check_enable),
    );
    let member = |entry: Ptr<Entry>| {
        let entry = entry.read()?;
        if usize::from(entry.target_idx) >= URMA_UBAGG_DEV_MAX_NUM {
            let reason = format!("a jetty's blob has the member index {}", entry.target_idx);
            return Err(Failure::invalid(reason));
        }
        Ok(MemberQueue {
            index: entry.target_idx,
            id: entry.slave_id.into(),
            health: seg_from_c(entry.health_check_seg)?.filter(|_| is_checked),
        })
    };
    let indices = head.at::<u8>(offset_of!(Head, data));
    Ok(QueueListing {
        msn: is_set(
            BONDP_RJETTY_EXT_MASK_MULTI_PATH,
            offset_of!(Head, is_multipath),
        ),
        context_members: indices
            .elements(locals)?
            .map(Ptr::read)
            .collect::<Result<_>>()?,
        members: indices
            .at::<Entry>(locals)
            .elements(targets)?
            .map(member)
            .collect::<Result<_>>()?,
    })
}

pub(crate) fn of_seg(mut base: urma_seg_t, listing: &SegListing) -> Vec<u8> {
    let mut extension = urma_bond_seg_ext_t::default();
    for (index, seg) in listing {
        extension.peer_p_seg[usize::from(*index)] = seg_to_c(seg);
    }
    base.attr = base.attr.with(urma_seg_attr_t::has_user_info, true);
    blob(base, &bytes_of(extension))
}

pub(crate) fn seg_listing(base: Ptr<urma_seg_t>) -> Result<SegListing> {
    let extension = extension(base, size_of::<urma_bond_seg_ext_t>())?;
    let mut listing = SegListing::new();
    for (index, seg) in (0..).zip(extension.cast::<urma_bond_seg_ext_t>().read()?.peer_p_seg) {
        listing.extend(seg_from_c(seg)?.map(|seg| (index, seg)));
    }
    Ok(listing)
}
