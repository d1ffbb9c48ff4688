//! The operations of the matrix, and what each should do.

use crate::cases::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Send,
    SendImm,
    SendInvalidate,
    Write,
    WriteImm,
    WriteNotify,
    Read,
    /// With its width in bytes.
    Cas(u32),
    Atomic(AtomicOp, u32),
}

impl Verb {
    pub(crate) fn all() -> Vec<Self> {
        use AtomicOp::*;
        let mut verbs = vec![Self::Send, Self::SendImm, Self::SendInvalidate];
        verbs.extend([Self::Write, Self::WriteImm, Self::WriteNotify, Self::Read]);
        verbs.extend([4, 8, 16].map(Self::Cas));
        for op in [Swap, Fadd, Fsub, Fand, For, Fxor] {
            verbs.extend([4, 8].map(|width| Self::Atomic(op, width)));
        }
        verbs
    }

    pub(super) fn area(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::SendImm => "send_imm",
            Self::SendInvalidate => "send_invalidate",
            Self::Write => "write",
            Self::WriteImm => "write_imm",
            Self::WriteNotify => "write_notify",
            Self::Read => "read",
            Self::Cas(_) | Self::Atomic(..) => "atomic",
        }
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Cas(width) => format!("cas{}", width * 8),
            Self::Atomic(op, width) => format!("{op}{}", width * 8),
            _ => self.area().to_owned(),
        }
    }

    /// The rules that every success shows.
    pub(super) fn rules(self) -> &'static str {
        match self {
            Self::Send => "OP-1 OP-3 CR-4 CR-8",
            Self::SendImm => "OP-2 OP-3 CR-4 CR-5 CR-8",
            Self::SendInvalidate => "OP-4 CR-4 CR-5",
            Self::Write => "OP-3 SEG-9 ORD-11",
            Self::WriteImm => "OP-2 OP-3 CR-4 CR-5",
            Self::WriteNotify => "OP-8",
            Self::Read => "OP-3 SEG-9",
            Self::Cas(_) | Self::Atomic(..) => "OP-10 OP-14",
        }
    }

    pub(crate) fn width(self) -> Option<u32> {
        match self {
            Self::Cas(width) | Self::Atomic(_, width) => Some(width),
            _ => None,
        }
    }

    pub(crate) fn is_send(self) -> bool {
        matches!(self, Self::Send | Self::SendImm | Self::SendInvalidate)
    }

    pub(crate) fn is_write(self) -> bool {
        matches!(self, Self::Write | Self::WriteImm | Self::WriteNotify)
    }

    /// The opcode of its receive record, if it consumes a receive.
    pub(crate) fn opcode(self) -> Option<CrOpcode> {
        match self {
            Self::Send => Some(CrOpcode::Send),
            Self::SendImm => Some(CrOpcode::SendWithImm),
            Self::SendInvalidate => Some(CrOpcode::SendWithInv),
            Self::WriteImm => Some(CrOpcode::WriteWithImm),
            _ => None,
        }
    }

    pub(crate) fn is_reported(self, cap: &DeviceCap) -> bool {
        // A device may leave the size of an atomic that it has at zero (CAP-6).
        let fits = |width, limit| width <= if limit == 0 { 8 } else { limit };
        match self {
            Self::Cas(width) => {
                cap.atomics.contains(AtomicFeatures::CAS) && fits(width, cap.max_cas_size)
            }
            Self::Atomic(op, width) => cap.max_atomic_size(op).is_some_and(|max| fits(width, max)),
            _ => true,
        }
    }

    pub(crate) fn need(self, t: &Bench) -> Check {
        let name = self.name().to_lowercase();
        t.need(self.is_reported(t.cap()), &format!("the atomic {name}"))
    }

    /// Its longest transfer.
    pub(crate) fn limit(self, t: &Bench, mode: Mode) -> Check<u32> {
        Ok(match self {
            _ if !mode.is_reliable() => t.mtu()?,
            _ if self.is_send() && t.tp_type() == TpType::Ctp => 4096, // CAP-2
            _ if self.is_send() => t.cap().max_msg_size.min(u32::MAX.into()) as u32,
            Self::Read => t.cap().max_read_size,
            _ => self.width().unwrap_or(t.cap().max_write_size),
        })
    }

    /// The least that a segment must allow for it, and the most that is still too little.
    pub(super) fn rights(self) -> (Access, Access) {
        match self {
            Self::Read => (Access::READ, Access::LOCAL_ONLY),
            _ if self.is_write() => (Access::READ | Access::WRITE, Access::READ),
            _ => (ALL_ACCESS, Access::READ | Access::WRITE),
        }
    }

    /// What an atomic leaves in the word, before it is cut to its width.
    pub(super) fn apply(self, old: u128, compare: u128, operand: u128) -> u128 {
        match self {
            Self::Cas(_) if old != compare => old,
            Self::Atomic(AtomicOp::Fadd, _) => old.wrapping_add(operand),
            Self::Atomic(AtomicOp::Fsub, _) => old.wrapping_sub(operand),
            Self::Atomic(AtomicOp::Fand, _) => old & operand,
            Self::Atomic(AtomicOp::For, _) => old | operand,
            Self::Atomic(AtomicOp::Fxor, _) => old ^ operand,
            _ => operand,
        }
    }
}

/// The low `width` bytes of `value`, as this machine stores an integer that wide.
pub(super) fn native(value: u128, width: u32) -> Vec<u8> {
    let mut bytes = value.to_le_bytes()[..width as usize].to_vec();
    if cfg!(target_endian = "big") {
        bytes.reverse();
    }
    bytes
}
