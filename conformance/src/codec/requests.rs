//! How a send request travels, but for its local SGEs. Those go ahead of the list, since a request
//! borrows them and the host must check them.

use urma_provider_api::{Op, SendWr, Sge};

use super::{Decoded, Decoder, Encoder, Violation, require};

pub(crate) fn put_send(encoder: &mut Encoder, wr: &SendWr<'_>) {
    match &wr.op {
        Op::Nop => encoder.put(&0_u8),
        Op::Send { .. } => encoder.put(&1_u8),
        Op::SendImm { imm, .. } => encoder.put(&2_u8).put(imm),
        Op::SendInvalidate { seg, .. } => encoder.put(&3_u8).put(seg),
        Op::Write { dst, .. } => encoder.put(&4_u8).put(dst),
        Op::WriteImm { dst, imm, .. } => encoder.put(&5_u8).put(dst).put(imm),
        Op::WriteNotify {
            dst, notify, value, ..
        } => encoder.put(&6_u8).put(dst).put(notify).put(value),
        Op::Read { src, .. } => encoder.put(&7_u8).put(src),
        Op::Cas {
            remote,
            compare,
            swap,
            ..
        } => encoder.put(&8_u8).put(remote).put(compare).put(swap),
        Op::Atomic {
            op,
            remote,
            operand,
            ..
        } => encoder.put(&9_u8).put(op).put(remote).put(operand),
        _ => encoder.put(&u8::MAX),
    };
    encoder.put(&wr.target).put(&wr.user_ctx).put(&wr.flags);
    encoder.put(&wr.place_order).put(&wr.target_hint);
}

pub(crate) fn take_send<'a>(from: &mut Decoder<'_>, sges: &'a [Sge]) -> Decoded<SendWr<'a>> {
    let only = || {
        require!(sges.len() == 1, "an atomic with {} SGEs", sges.len());
        Ok(sges[0])
    };
    let op = match from.take::<u8>()? {
        0 => Op::Nop,
        1 => Op::Send { src: sges },
        2 => Op::SendImm {
            src: sges,
            imm: from.take()?,
        },
        3 => Op::SendInvalidate {
            src: sges,
            seg: from.take()?,
        },
        4 => Op::Write {
            src: sges,
            dst: from.take()?,
        },
        5 => Op::WriteImm {
            src: sges,
            dst: from.take()?,
            imm: from.take()?,
        },
        6 => Op::WriteNotify {
            src: sges,
            dst: from.take()?,
            notify: from.take()?,
            value: from.take()?,
        },
        7 => Op::Read {
            src: from.take()?,
            dst: sges,
        },
        8 => Op::Cas {
            remote: from.take()?,
            local: only()?,
            compare: from.take()?,
            swap: from.take()?,
        },
        9 => Op::Atomic {
            op: from.take()?,
            remote: from.take()?,
            local: only()?,
            operand: from.take()?,
        },
        _ => return Err(Violation("an invalid operation".into())),
    };
    let mut wr = SendWr::new(op, from.take()?, from.take()?);
    wr.flags = from.take()?;
    wr.place_order = from.take()?;
    wr.target_hint = from.take()?;
    Ok(wr)
}
