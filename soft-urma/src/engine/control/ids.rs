//! Queue ids, and the UDP ports behind them.
//!
//! Binding its port is what owns an id, which lets the kernel arbitrate between processes and clean
//! up after a crash.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rustc_hash::{FxHashMap, FxHashSet};
use urma_provider_api::{Eid, Error, Result, Status};

use crate::net::Link;
use crate::wire::{END_OF_IDS, FIRST_ORDINARY_ID, IDS_PER_PORT, PortBase};

/// Programs ask for low ids, so lower ones than this are assigned only when the rest are gone.
const FIRST_ASSIGNED_ID: u32 = 16_384;

/// Why a port is bound.
enum Hold {
    /// Its ids are assigned, and it lasts as long as the context.
    ForAssigning,
    /// This many of its ids were asked for.
    Asked(u32),
}

pub(super) struct Ids {
    eid: Eid,
    ports: PortBase,
    bound: FxHashMap<u16, Hold>,
    /// The longest unused first, so that a freed id is not reused at once (NEW-14). Some may have
    /// been asked for since.
    free: VecDeque<u32>,
    listed: FxHashSet<u32>,
    taken: FxHashSet<u32>,
    rng: StdRng,
}

impl Ids {
    pub(super) fn new(eid: Eid, ports: PortBase, rng: &mut impl Rng) -> Self {
        Self {
            eid,
            ports,
            bound: FxHashMap::default(),
            free: VecDeque::new(),
            listed: FxHashSet::default(),
            taken: FxHashSet::default(),
            rng: StdRng::from_rng(rng),
        }
    }

    pub(super) fn ports(&self) -> PortBase {
        self.ports
    }

    /// Takes the id asked for, or any for 0.
    pub(super) fn take(&mut self, asked: u32, link: &mut dyn Link) -> Result<u32> {
        let id = match asked {
            0 => self.take_any(link)?,
            _ => self.take_exactly(asked, link)?,
        };
        self.taken.insert(id);
        Ok(id)
    }

    fn take_any(&mut self, link: &mut dyn Link) -> Result<u32> {
        loop {
            // The last free id may be the one just freed.
            let grown = (self.free.len() < 2).then(|| self.add_any_block(link));
            match (self.free.pop_front(), grown) {
                (None, Some(Err(error))) => return Err(error),
                (Some(id), _) if self.listed.remove(&id) && !self.taken.contains(&id) => {
                    return Ok(id);
                }
                _ => {}
            }
        }
    }

    fn take_exactly(&mut self, id: u32, link: &mut dyn Link) -> Result<u32> {
        let Some(address) = self.ports.address_of(self.eid, id) else {
            return Err(Error::invalid(format!(
                "id is {id}, above the maximum of {}",
                END_OF_IDS - 1
            )));
        };
        if self.taken.contains(&id) {
            let reason = format!("id {id} is taken by another queue of this context [NEW-15]");
            return Err(Error::new(Status::EEXIST, reason));
        }
        match self.bound.get_mut(&address.port()) {
            Some(Hold::ForAssigning) => {}
            Some(Hold::Asked(count)) => *count += 1,
            None => {
                link.bind(address.port())
                    .map_err(|error| cannot_take(id, address, &error))?;
                self.bound.insert(address.port(), Hold::Asked(1));
            }
        }
        Ok(id)
    }

    pub(super) fn release(&mut self, id: u32, link: &mut dyn Link) {
        let port = self.ports.port_of(id);
        self.taken.remove(&id);
        match self.bound.get_mut(&port) {
            Some(Hold::Asked(count @ 2..)) => *count -= 1,
            Some(Hold::Asked(_)) => {
                self.bound.remove(&port);
                link.unbind(port);
            }
            _ if self.listed.insert(id) => self.free.push_back(id),
            _ => {}
        }
    }

    /// Binds a port for assigning its ids, and returns it.
    pub(super) fn add_any_block(&mut self, link: &mut dyn Link) -> Result<u16> {
        let [lowest, usual, end] =
            [FIRST_ORDINARY_ID, FIRST_ASSIGNED_ID, END_OF_IDS].map(|id| id / IDS_PER_PORT);
        let start = self.rng.random_range(usual..end);
        for first in (start..end)
            .chain(usual..start)
            .chain((lowest..usual).rev())
            .map(|block| block * IDS_PER_PORT)
        {
            let port = self.ports.port_of(first);
            match link.bind(port) {
                Ok(()) => {
                    self.assign_from(port, first);
                    return Ok(port);
                }
                Err(error)
                    if matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::ResourceBusy) => {}
                Err(error) => {
                    return Err(cannot_bind(SocketAddr::new(self.eid.ip(), port), &error));
                }
            }
        }
        let [first, last] = [FIRST_ORDINARY_ID, END_OF_IDS - 1].map(|id| self.ports.port_of(id));
        let reason = format!(
            "no free UDP port from {first} to {last} on {}; close some contexts, or change SOFT_URMA_PORT_BASE or SOFT_URMA_ADDR",
            self.eid
        );
        Err(Error::new(Status::ENOMEM, reason))
    }

    /// In a random order, so that a port's next owner seldom has the ids of its last.
    fn assign_from(&mut self, port: u16, first: u32) {
        let mut ids: Vec<_> = (first..first + IDS_PER_PORT).collect();
        ids.shuffle(&mut self.rng);
        self.bound.insert(port, Hold::ForAssigning);
        self.listed.extend(&ids);
        ids.into_iter().for_each(|id| self.free.push_front(id));
    }
}

fn cannot_take(id: u32, address: SocketAddr, error: &io::Error) -> Error {
    let reason = match error.kind() {
        ErrorKind::AddrInUse if id < FIRST_ORDINARY_ID => {
            format!("id {id} is taken: something else holds UDP {address} [NEW-15]")
        }
        ErrorKind::AddrInUse => {
            let first = id - id % IDS_PER_PORT;
            format!(
                "id {id} is taken: something else holds UDP {address}, which the ids {first} to {} share, so only \
                 one context can have any of them; each id below {FIRST_ORDINARY_ID} has a port to itself [NEW-15]",
                first + IDS_PER_PORT - 1
            )
        }
        // The runner tries again.
        ErrorKind::ResourceBusy => {
            return Error::new(Status::EAGAIN, "its port is about to come free");
        }
        _ => return cannot_bind(address, error),
    };
    Error::new(Status::EEXIST, reason)
}

fn cannot_bind(address: SocketAddr, error: &io::Error) -> Error {
    let status = match error.raw_os_error() {
        Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS) => Status::ENOMEM,
        _ => Status::FAIL,
    };
    Error::new(status, format!("cannot bind UDP {address}: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::peers::tests::Tray;

    fn ids(seed: u64) -> Ids {
        Ids::new(
            Eid::default(),
            PortBase(22_528),
            &mut StdRng::seed_from_u64(seed),
        )
    }

    #[test]
    fn first_ids_are_spread_over_the_range_that_programs_do_not_ask_for() {
        let first = |seed| ids(seed).take(0, &mut Tray::default()).unwrap();
        let firsts: FxHashSet<_> = (0..1000).map(first).collect();
        assert!(firsts.len() > 980, "{}", firsts.len());
        assert!(firsts.iter().all(|&id| id >= FIRST_ASSIGNED_ID));
    }

    #[test]
    fn the_port_of_asked_ids_is_held_only_for_them() {
        let (mut ids, link) = (ids(1), &mut Tray::default());
        assert_eq!(
            [5000, 5001].map(|id| ids.take(id, link)),
            [Ok(5000), Ok(5001)]
        );
        assert!((0..100).all(|_| ids.take(0, link).unwrap() >= FIRST_ASSIGNED_ID));
        let port = ids.ports.port_of(5000);
        ids.release(5000, link);
        assert!(ids.bound.contains_key(&port));
        ids.release(5001, link);
        assert!(!ids.bound.contains_key(&port));
    }
}
