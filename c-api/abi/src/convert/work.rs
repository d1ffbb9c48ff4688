//! Request flags and completion records.
#![allow(unsafe_code)]

use urma_provider_api::{Cr, CrFlags, CrOpcode, CrStatus, PlaceOrder, Result, WrFlags};

use super::known;
use crate::*;

/// The opcode of a record that a flush returns (CR-12).
const FLUSHED_OPCODE: urma_cr_opcode_t = 0xff;

/// The flag word of a send request. These bits are the same in every ABI.
#[inline]
pub fn wr_flag_to_c(flags: WrFlags, order: PlaceOrder) -> urma_jfs_wr_flag_t {
    let value = (flags & WrFlags::all()).bits();
    urma_jfs_wr_flag_t { value }.with(urma_jfs_wr_flag_t::place_order, order.raw())
}

/// Reads the flag word of a send request, in any ABI. A vendor's bits are dropped.
#[inline]
pub fn wr_flag_from_c(flag: urma_jfs_wr_flag_t) -> Result<(WrFlags, PlaceOrder)> {
    let order = flag.get(urma_jfs_wr_flag_t::place_order);
    Ok((
        WrFlags::from_bits_truncate(flag.value),
        known(PlaceOrder::from_raw, order, "place_order")?,
    ))
}

impl From<&Cr> for urma_cr_t {
    #[inline]
    fn from(cr: &Cr) -> Self {
        let mut c = Self {
            status: cr.status.raw(),
            flag: urma_cr_flag_t {
                value: cr.flags.bits(),
            },
            remote_id: cr.remote_id.into(),
            ..Self::default()
        };
        copy!(cr => c: user_ctx, completion_len, local_id, tpn);
        c.opcode = match (cr.opcode, cr.status) {
            (Some(opcode), _) => opcode.raw(),
            (None, CrStatus::WR_UNHANDLED) => FLUSHED_OPCODE,
            (None, _) => 0,
        };
        if cr.opcode == Some(CrOpcode::SendWithInv) {
            let token_value = cr.invalid_token.into();
            c.extra.invalid_token = urma_cr_token_t {
                token_id: cr.invalid_token_id,
                token_value,
            };
        } else {
            c.extra.imm_data = cr.imm_data;
        }
        c
    }
}

impl From<&urma_cr_t> for Cr {
    /// Reads only the fields that the record's kind gives a meaning (CR-4, CR-5, CR-8).
    #[inline]
    fn from(c: &urma_cr_t) -> Self {
        let mut cr = Self::default();
        cr.status = CrStatus::from_raw(c.status);
        cr.flags = CrFlags::from_bits_truncate(c.flag.value);
        copy!(c => cr: user_ctx, completion_len, local_id, tpn);
        if cr.is_recv() {
            cr.opcode = CrOpcode::from_raw(c.opcode);
            cr.remote_id = c.remote_id.into();
        }
        // SAFETY: both members are 8 bytes of integers.
        let (imm_data, invalid) = unsafe { (c.extra.imm_data, c.extra.invalid_token) };
        match cr.opcode {
            Some(CrOpcode::SendWithImm | CrOpcode::WriteWithImm) => cr.imm_data = imm_data,
            Some(CrOpcode::SendWithInv) => {
                cr.invalid_token_id = invalid.token_id;
                cr.invalid_token = invalid.token_value.into();
            }
            None if cr.status == CrStatus::WR_UNHANDLED => cr.imm_data = imm_data,
            _ => {}
        }
        cr
    }
}
