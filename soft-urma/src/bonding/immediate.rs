//! The header that a bonding device keeps in the immediate value of every message.

use urma_provider_api::CrOpcode;

const USER_MASK: u64 = (1 << 20) - 1;
const SENDER_SHIFT: u32 = 22;
const OPCODE_SHIFT: u32 = 38;
const MSN_SHIFT: u32 = 40;
pub(super) const MSN_MASK: u32 = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// What the application asked for. Every SEND travels as SEND_IMM.
    pub(super) opcode: CrOpcode,
    /// The id of the sending queue on the bonding EID.
    pub(super) sender: u16,
    /// Without one, its bits are the application's.
    pub(super) msn: Option<u32>,
}

/// The bits of the application's value that arrive.
pub(super) fn kept_bits(has_msn: bool) -> u64 {
    match has_msn {
        true => USER_MASK,
        false => USER_MASK | u64::MAX << MSN_SHIFT,
    }
}

impl Header {
    pub(super) fn pack(self, value: u64) -> u64 {
        value & kept_bits(self.msn.is_some())
            | u64::from(self.sender) << SENDER_SHIFT
            | u64::from(self.opcode.raw()) << OPCODE_SHIFT
            | u64::from(self.msn.unwrap_or(0)) << MSN_SHIFT
    }

    /// The header, and the application's value.
    pub(super) fn unpack(imm: u64, has_msn: bool) -> (Self, u64) {
        let opcode = CrOpcode::from_raw((imm >> OPCODE_SHIFT) as u32 & 3);
        let header = Self {
            opcode: opcode.unwrap_or(CrOpcode::Send),
            sender: (imm >> SENDER_SHIFT) as u16,
            msn: has_msn.then_some((imm >> MSN_SHIFT) as u32),
        };
        (header, imm & kept_bits(has_msn))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_lie_where_upstream_has_them() {
        let header = Header {
            opcode: CrOpcode::SendWithInv,
            sender: 0x8001,
            msn: Some(0x80_0001),
        };
        let packed = 1 << 63 | 1 << 40 | 2 << 38 | 1 << 37 | 1 << 22 | 0xf_ffff;
        assert_eq!(header.pack(u64::MAX), packed);
        assert_eq!(Header::unpack(packed, true), (header, 0xf_ffff));
    }
}
