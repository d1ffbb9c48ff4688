//! What C passes to a bonding device behind `has_drv_ext`.

use crate::{Error, Result};

/// Two primary EIDs, and nine ports on each of two dies.
const MAX_MEMBERS: usize = 20;

/// The members of a bonding device that a queue uses, in order of preference. Empty means all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortList {
    indices: [u8; MAX_MEMBERS],
    len: u8,
}

impl PortList {
    /// Every member.
    pub const ALL: Self = Self {
        indices: [0; MAX_MEMBERS],
        len: 0,
    };

    /// From the `chip_id`, `die_id` and `port_idx` of each `bondp_port_id_t`. Repeats are dropped.
    pub fn new(ports: &[[u8; 3]]) -> Result<Self> {
        if !(1..=MAX_MEMBERS).contains(&ports.len()) {
            return Err(Error::invalid(format!(
                "port_count is {}; it must be from 1 to {MAX_MEMBERS}",
                ports.len()
            )));
        }
        let mut list = Self::ALL;
        for &port in ports {
            let index = match port {
                [chip @ 1..=2, 1, u8::MAX] => chip - 1,
                [chip @ 1..=2, 1, port @ 0..9] => 2 + 9 * (chip - 1) + port,
                [chip, die, port] => {
                    return Err(Error::invalid(format!(
                        "chip_id {chip}, die_id {die} and port_idx {port} name no port; they must \
                         be 1 or 2, 1, and 0 to 8 or 255"
                    )));
                }
            };
            if !list.indices().contains(&index) {
                list.indices[usize::from(list.len)] = index;
                list.len += 1;
            }
        }
        Ok(list)
    }

    /// Their member indices.
    pub fn indices(&self) -> &[u8] {
        &self.indices[..self.len.into()]
    }
}
