//! Queue ids and the UDP ports behind them.
//!
//! A peer knows only an EID and an id, so the port is a pure function of the id. Binding the port is
//! what owns the id, which lets the kernel arbitrate between processes and clean up after a crash.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;

use rand::Rng;
use rustc_hash::FxHashSet;
use urma_provider_api::{Eid, Error, Result, Status};

use crate::limits::LAST_WELL_KNOWN_ID;
use crate::net::Link;

const FIRST_ORDINARY_ID: u32 = LAST_WELL_KNOWN_ID + 1;
const END_OF_IDS: u32 = 1 << 16;
const BLOCK: u32 = 64;
const BLOCKS: u32 = (END_OF_IDS - FIRST_ORDINARY_ID) / BLOCK;

pub(super) struct Ids {
    eid: Eid,
    port_base: u16,
    /// In the order taken.
    blocks: Vec<u32>,
    /// The longest unused first, so that a freed id is not reused at once (NEW-14).
    free: VecDeque<u32>,
    taken: FxHashSet<u32>,
}

impl Ids {
    pub(super) fn new(
        eid: Eid,
        port_base: u16,
        rng: &mut impl Rng,
        link: &mut dyn Link,
    ) -> Result<Self> {
        let mut ids = Self {
            eid,
            port_base,
            blocks: Vec::new(),
            free: VecDeque::new(),
            taken: FxHashSet::default(),
        };
        ids.add_any_block(rng, link)?;
        Ok(ids)
    }

    pub(super) fn first_port(&self) -> u16 {
        self.block_port(self.blocks[0])
    }

    /// Where the queue with this id listens, if any could.
    pub(super) fn address_of(&self, eid: Eid, id: u32) -> Option<SocketAddr> {
        let port = match id {
            1..FIRST_ORDINARY_ID => self.port_base + id as u16,
            FIRST_ORDINARY_ID..END_OF_IDS => self.block_port(block_of(id)),
            _ => return None,
        };
        Some(SocketAddr::new(eid.ip(), port))
    }

    fn block_port(&self, block: u32) -> u16 {
        self.port_base + (FIRST_ORDINARY_ID + block) as u16
    }

    /// Takes the id asked for, or any for 0.
    pub(super) fn take(
        &mut self,
        asked: u32,
        rng: &mut impl Rng,
        link: &mut dyn Link,
    ) -> Result<u32> {
        let id = if asked == 0 {
            self.take_any(rng, link)?
        } else {
            self.take_exactly(asked, link)?
        };
        self.taken.insert(id);
        Ok(id)
    }

    fn take_any(&mut self, rng: &mut impl Rng, link: &mut dyn Link) -> Result<u32> {
        // The last free id may be the one just freed.
        let grown = if self.free.len() < 2 {
            self.add_any_block(rng, link)
        } else {
            Ok(())
        };
        match self.free.pop_front() {
            Some(id) => Ok(id),
            None => grown.and_then(|()| self.take_any(rng, link)),
        }
    }

    fn take_exactly(&mut self, id: u32, link: &mut dyn Link) -> Result<u32> {
        let Some(address) = self.address_of(self.eid, id) else {
            return Err(Error::invalid(format!(
                "id is {id}, above the maximum of {}",
                END_OF_IDS - 1
            )));
        };
        if self.taken.contains(&id) {
            return Err(Error::new(
                Status::EEXIST,
                format!("id {id} is taken by another queue of this context [NEW-15]"),
            ));
        }
        if id < FIRST_ORDINARY_ID || !self.blocks.contains(&block_of(id)) {
            link.bind(address.port())
                .map_err(|error| match error.kind() {
                    io::ErrorKind::AddrInUse => Error::new(
                        Status::EEXIST,
                        format!("id {id} is taken: something else holds UDP {address} [NEW-15]"),
                    ),
                    io::ErrorKind::ResourceBusy => {
                        Error::new(Status::EAGAIN, "its port is about to come free")
                    }
                    _ => cannot_bind(address, &error),
                })?;
            if id >= FIRST_ORDINARY_ID {
                self.own_block(block_of(id));
            }
        }
        self.free.retain(|&free| free != id);
        Ok(id)
    }

    pub(super) fn release(&mut self, id: u32, link: &mut dyn Link) {
        self.taken.remove(&id);
        match id {
            ..FIRST_ORDINARY_ID => link.unbind(self.port_base + id as u16),
            _ => self.free.push_back(id),
        }
    }

    fn add_any_block(&mut self, rng: &mut impl Rng, link: &mut dyn Link) -> Result<()> {
        let start = rng.random_range(0..BLOCKS);
        for block in (start..BLOCKS).chain(0..start) {
            let port = self.block_port(block);
            match link.bind(port) {
                Ok(()) => {
                    self.own_block(block);
                    return Ok(());
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::AddrInUse | io::ErrorKind::ResourceBusy
                    ) => {}
                Err(error) => {
                    return Err(cannot_bind(SocketAddr::new(self.eid.ip(), port), &error));
                }
            }
        }
        let (eid, first, last) = (self.eid, self.block_port(0), self.block_port(BLOCKS - 1));
        let reason = format!(
            "no free UDP port from {first} to {last} on {eid}; close some contexts, or change SOFT_URMA_PORT_BASE or SOFT_URMA_ADDR"
        );
        Err(Error::new(Status::ENOMEM, reason))
    }

    fn own_block(&mut self, block: u32) {
        let first = FIRST_ORDINARY_ID + block * BLOCK;
        self.blocks.push(block);
        (first..first + BLOCK)
            .rev()
            .for_each(|id| self.free.push_front(id));
    }
}

fn block_of(id: u32) -> u32 {
    (id - FIRST_ORDINARY_ID) / BLOCK
}

fn cannot_bind(address: SocketAddr, error: &io::Error) -> Error {
    Error::new(Status::FAIL, format!("cannot bind UDP {address}: {error}"))
}
