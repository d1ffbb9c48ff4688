//! READs and atomics, which take one frame and are answered with data.

use urma_provider_api::{Access, AtomicOp};

use super::answers::Content;
use crate::engine::memory::Segments;
use crate::wire::Refusal;
use crate::wire::frame::{self, Chunk, Operands};

/// Every chunk is checked against the whole READ, so a refused one fetches nothing.
pub(super) fn read(
    access: &frame::Access,
    len: u32,
    chunk: &Chunk,
    segments: &Segments,
) -> Result<Content, Refusal> {
    let whole = segments.check_remote(access, len, Access::READ)?;
    match chunk.offset.get() <= len {
        true => Ok(Content::Data(
            whole.part(chunk.offset.get(), chunk.len.get()),
        )),
        false => Err(Refusal::OutOfRange),
    }
}

pub(super) fn atomic(
    access: &frame::Access,
    width: u32,
    op: Option<AtomicOp>,
    operands: &Operands,
    segments: &Segments,
) -> Result<Content, Refusal> {
    let word = segments.remote_slice(segments.check_remote(access, width, Access::ATOMIC)?)?;
    if !word.is_atomic_word() {
        return Err(Refusal::Misaligned);
    }
    let operand = operands.operand.get();
    let compare = operands.compare.get() & u128::MAX >> (128 - 8 * width);
    let old = word.fetch_update(|old| match op {
        None if old == compare => operand,
        Some(AtomicOp::Swap) => operand,
        Some(AtomicOp::Fadd) => old.wrapping_add(operand),
        Some(AtomicOp::Fsub) => old.wrapping_sub(operand),
        Some(AtomicOp::Fand) => old & operand,
        Some(AtomicOp::For) => old | operand,
        Some(AtomicOp::Fxor) => old ^ operand,
        _ => old,
    });
    Ok(Content::OldValue(old.to_le_bytes(), width as u8))
}
