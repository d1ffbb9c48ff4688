//! The UDP port of a queue. A peer knows only an EID and an id, so it is a pure function of the id.

use std::net::SocketAddr;

use urma_provider_api::Eid;

use crate::limits::LAST_WELL_KNOWN_ID;

pub(crate) const FIRST_ORDINARY_ID: u32 = LAST_WELL_KNOWN_ID + 1;
pub(crate) const END_OF_IDS: u32 = 1 << 16;
/// Ordinary ids share a port. A well-known id has one to itself.
pub(crate) const IDS_PER_PORT: u32 = 64;

#[derive(Clone, Copy)]
pub(crate) struct PortBase(pub(crate) u16);

impl PortBase {
    /// Where the queue with this id listens, if any could.
    pub(crate) fn address_of(self, eid: Eid, id: u32) -> Option<SocketAddr> {
        (1..END_OF_IDS)
            .contains(&id)
            .then(|| SocketAddr::new(eid.ip(), self.port_of(id)))
    }

    /// The port of a valid id.
    pub(crate) fn port_of(self, id: u32) -> u16 {
        let offset = match id.checked_sub(FIRST_ORDINARY_ID) {
            Some(ordinary) => FIRST_ORDINARY_ID + ordinary / IDS_PER_PORT,
            None => id,
        };
        self.0 + offset as u16
    }
}

/// Whether an import names another context than the one that has its id now. Many programs, and
/// udma itself, leave the uasid 0, which matches any (INIT-5).
pub(crate) fn is_other_uasid(imported: u32, found: u32) -> bool {
    imported != 0 && found != 0 && imported != found
}
