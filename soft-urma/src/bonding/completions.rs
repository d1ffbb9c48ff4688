//! JFCs and JFCEs, each of which gathers those of the members.

use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

use mio::unix::SourceFd;
use mio::{Interest, Poll, Token};
use rustc_hash::FxHashMap;
use urma_provider_api::{
    ContextTag, Cr, Error, JfcCfg, JfcHandle, JfcInfo, JfceHandle, JfceInfo, PortList, Result,
    Status,
};

use super::spread::{Lane, Spread};
use super::table::Table;

/// The most records that one poll takes from one member.
pub(super) const RECORDS_PER_MEMBER: usize = 32;

/// An epoll descriptor, which is readable while any of the members' descriptors is.
pub(super) struct Gathered(Poll);

impl Gathered {
    pub(super) fn new() -> Result<Self> {
        Poll::new().map(Self).map_err(cannot_gather)
    }

    pub(super) fn add(&self, fd: RawFd) -> Result<()> {
        let added = self
            .0
            .registry()
            .register(&mut SourceFd(&fd), Token(0), Interest::READABLE);
        added.map_err(cannot_gather)
    }

    pub(super) fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

fn cannot_gather(error: std::io::Error) -> Error {
    Error::new(
        Status::ENOMEM,
        format!("cannot make an event descriptor: {error}"),
    )
}

#[derive(Clone)]
pub(super) struct Jfce {
    pub(super) members: Spread<JfceInfo>,
    pub(super) gathered: Arc<Gathered>,
}

struct Jfc {
    members: Spread<JfcInfo>,
    jfce: Option<JfceHandle>,
    /// The position of the member that the next poll starts with.
    next: usize,
}

pub(super) struct Completions {
    jfces: Table<JfceHandle, Jfce>,
    jfcs: Table<JfcHandle, Jfc>,
    /// The application's JFC for each of the members'.
    owners: FxHashMap<JfcHandle, JfcHandle>,
}

impl Completions {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            jfces: Table::new(tag),
            jfcs: Table::new(tag),
            owners: FxHashMap::default(),
        }
    }

    pub(super) fn create_jfce(&mut self, lanes: &[Arc<Lane>]) -> Result<JfceInfo> {
        let members = Spread::create(
            lanes,
            |lane| lane.ops.create_jfce(),
            |ops, jfce| ops.delete_jfce(jfce.handle),
        )?;
        let gathered = Arc::new(Gathered::new()?);
        members.each(|_, jfce| gathered.add(jfce.fd))?;
        let fd = gathered.fd();
        Ok(JfceInfo::new(
            self.jfces.insert(Jfce { members, gathered }),
            fd,
        ))
    }

    pub(super) fn jfce(&self, jfce: JfceHandle) -> Result<&Jfce> {
        self.jfces.get(jfce)
    }

    pub(super) fn delete_jfce(&mut self, jfce: JfceHandle) -> Result<()> {
        // liburma refuses this itself, so the status is a plain device's.
        if self.jfcs.values().any(|jfc| jfc.jfce == Some(jfce)) {
            let reason = "a JFC still uses the JFCE [DEL-2]";
            return Err(Error::new(Status::FAIL, reason));
        }
        self.jfces.remove(jfce)?.members.delete()
    }

    pub(super) fn create_jfc(&mut self, cfg: &JfcCfg, lanes: &[Arc<Lane>]) -> Result<JfcInfo> {
        let jfce = cfg.jfce.map(|jfce| self.jfces.get(jfce)).transpose()?;
        let create = |lane: &Lane| {
            let jfce = jfce
                .map(|jfce| jfce.members.on(lane.index(), "the JFCE"))
                .transpose()?;
            let mut cfg = *cfg;
            cfg.jfce = jfce.map(|jfce| jfce.handle);
            cfg.ports = PortList::ALL;
            lane.ops.create_jfc(&cfg)
        };
        let members = Spread::create(lanes, create, |ops, jfc| ops.delete_jfc(jfc.handle))?;
        let (_, mut info) = members.first();
        info.cfg.jfce = cfg.jfce;
        info.handle = self.jfcs.insert(Jfc {
            members: members.clone(),
            jfce: cfg.jfce,
            next: 0,
        });
        self.owners
            .extend(members.iter().map(|(_, part)| (part.handle, info.handle)));
        Ok(info)
    }

    pub(super) fn members(&self, jfc: JfcHandle) -> Result<&Spread<JfcInfo>> {
        Ok(&self.jfcs.get(jfc)?.members)
    }

    /// The member's JFC for one that a configuration names.
    pub(super) fn on(&self, jfc: Option<JfcHandle>, member: u8) -> Result<Option<JfcHandle>> {
        jfc.map(|jfc| Ok(self.members(jfc)?.on(member, "the JFC")?.handle))
            .transpose()
    }

    pub(super) fn owner(&self, part: JfcHandle) -> Option<JfcHandle> {
        self.owners.get(&part).copied()
    }

    /// Forgets a JFC whose parts have been deleted.
    pub(super) fn remove_jfc(&mut self, jfc: JfcHandle) -> Result<()> {
        for (_, part) in self.jfcs.remove(jfc)?.members.iter() {
            self.owners.remove(&part.handle);
        }
        Ok(())
    }

    pub(super) fn rearm(&self, jfc: JfcHandle, solicited_only: bool) -> Result<()> {
        let jfc = self.jfcs.get(jfc)?;
        if jfc.jfce.is_none() {
            return Err(Error::invalid("the JFC has no JFCE [BOND-6]"));
        }
        jfc.members
            .each(|ops, jfc| ops.rearm_jfc(jfc.handle, solicited_only))
    }

    /// Polls the members in turn, and keeps the records that `convert` gives for theirs.
    pub(super) fn poll(
        &mut self,
        jfc: JfcHandle,
        crs: &mut [Cr],
        mut convert: impl FnMut(&Lane, Cr) -> Option<Cr>,
    ) -> Result<usize> {
        let jfc = self.jfcs.get_mut(jfc)?;
        let members = jfc.members.iter().enumerate().cycle();
        let mut count = 0;
        for (position, (lane, part)) in members.skip(jfc.next).take(jfc.members.len()) {
            let end = crs.len().min(count + RECORDS_PER_MEMBER);
            let take = |room: &mut [Cr]| lane.ops.poll_jfc(part.handle, room);
            let kept = gather(&mut crs[count..end], take, |cr| convert(lane, cr))?;
            if kept > 0 {
                jfc.next = position + 1;
            }
            count += kept;
        }
        Ok(count)
    }

    pub(super) fn census(&self) -> [Option<String>; 2] {
        [self.jfcs.census(), self.jfces.census()]
    }
}

/// Fills `crs` from one member, taking more in place of the records that `convert` swallows.
pub(super) fn gather(
    crs: &mut [Cr],
    take: impl Fn(&mut [Cr]) -> Result<usize>,
    mut convert: impl FnMut(Cr) -> Option<Cr>,
) -> Result<usize> {
    let mut kept = 0;
    while kept < crs.len() {
        let taken = kept..kept + take(&mut crs[kept..])?;
        for index in taken.clone() {
            if let Some(cr) = convert(crs[index]) {
                crs[kept] = cr;
                kept += 1;
            }
        }
        if kept == taken.end {
            break;
        }
    }
    Ok(kept)
}
