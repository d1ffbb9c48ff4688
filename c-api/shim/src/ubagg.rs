//! Answers for the ubagg kernel module, so that UMDK's own `liburma_ubagg.so` runs over our devices.
//!
//! The module moves no data. It describes the members and the topology, hands out ids, and keeps for
//! each id the members' ids, which an importer asks for.
//!
//! An id is a lock on one byte of the device node. So, as with the module, it is free again when its
//! context closes or its process dies. The rest is in the run's folder `ubagg`: `members` and
//! `node`, which `urma run` writes, and `records`. The layouts are those of UMDK 00cc16f1.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Mutex;

use crate::command::{Command, FIRST_OUTPUT as OUT};

// The commands of `urma_cmd_t` that the bonding provider makes.
const CREATE_CTX: u32 = 1;
const REGISTER_SEG: u32 = 4;
const UNREGISTER_SEG: u32 = 5;
const IMPORT_SEG: u32 = 6;
const UNIMPORT_SEG: u32 = 7;
const CREATE_JFS: u32 = 8;
const DELETE_JFS: u32 = 11;
const CREATE_JFR: u32 = 12;
const DELETE_JFR: u32 = 15;
const CREATE_JFC: u32 = 16;
const DELETE_JFC: u32 = 18;
const IMPORT_JFR: u32 = 20;
const UNIMPORT_JFR: u32 = 21;
const CREATE_JETTY: u32 = 22;
const DELETE_JETTY: u32 = 25;
const IMPORT_JETTY: u32 = 26;
const UNIMPORT_JETTY: u32 = 27;
const USER_CTL: u32 = 36;

/// Ids are below this.
const IDS: u64 = 1 << 16;
/// The room for one id's record. Id 0 is never given out, and its record holds the next id to try.
const RECORD: u64 = 2048;

const GET_MEMBERS: u64 = 1;
const GET_TOPOLOGY: u64 = 2;
/// The size of `struct ubagg_topo_info_out`, which ends with the number of nodes.
const TOPOLOGY_SIZE: usize = 170_217_476;
/// Where a node has its table of links, and its first bonding EID.
const LINKS: usize = 16;
const BONDING_EID: usize = 340;
const MEMBERS: usize = 20;
/// The members before the ports are the two primary EIDs.
const PORTS: usize = 18;

/// A kind of object, and the fields of the command that creates one.
struct Kind {
    index: u64,
    first_id: u64,
    asked_id: Option<u8>,
    record: Option<u8>,
    handle: u8,
    /// Inputs that come back as they are.
    granted: &'static [(u8, u8)],
}

const SEGMENT: Kind = Kind {
    index: 0,
    first_id: 1,
    asked_id: None,
    record: Some(6),
    handle: OUT + 1,
    granted: &[],
};
const JFC: Kind = Kind {
    index: 1,
    record: None,
    handle: OUT + 2,
    granted: &[(0, 1)],
    ..SEGMENT
};
const JFS: Kind = Kind {
    index: 2,
    handle: OUT + 5,
    granted: &[(0, 1), (4, 2), (5, 3), (6, 4)],
    ..JFC
};
const JFR: Kind = Kind {
    index: 3,
    first_id: 1025,
    asked_id: Some(8),
    record: Some(10),
    handle: OUT + 3,
    granted: &[(0, 1), (3, 2)],
};
const JETTY: Kind = Kind {
    index: 4,
    first_id: 1025,
    asked_id: Some(0),
    record: Some(25),
    handle: OUT + 1,
    granted: &[(2, 2), (13, 3), (6, 4), (7, 5), (15, 6), (8, 7)],
};

/// `urma_cmd_udrv_priv_t`: what a provider gives its kernel module, and takes from it.
#[repr(C)]
struct Private {
    input: *const u8,
    input_len: u32,
    output: *mut u8,
    output_len: u32,
}

/// Answers a command on the device node `fd`, or refuses it with an `errno`.
///
/// UMDK does not say which the module gives, so they are those of soft-urma's own bonding device.
pub(crate) fn answer(fd: c_int, command: &Command<'_>) -> Result<(), c_int> {
    obey(fd, command).ok_or(match command.number {
        CREATE_JFR | CREATE_JETTY => libc::EEXIST,
        IMPORT_SEG | IMPORT_JFR | IMPORT_JETTY => libc::EIO,
        _ => libc::EINVAL,
    })
}

fn obey(fd: c_int, command: &Command<'_>) -> Option<()> {
    let folder = PathBuf::from(std::env::var_os("SOFT_URMA_RUN_DIR")?).join("ubagg");
    let path = folder.join("records");
    let module = Module {
        records: File::options().read(true).write(true).open(path).ok()?,
        folder,
        fd,
        command,
    };
    match command.number {
        // SAFETY: takes no pointer. liburma closes it.
        CREATE_CTX => command.set(
            OUT,
            unsafe { libc::eventfd(0, libc::EFD_CLOEXEC) }
                .try_into()
                .ok()?,
        ),
        REGISTER_SEG => module.create(&SEGMENT),
        CREATE_JFS => module.create(&JFS),
        CREATE_JFR => module.create(&JFR),
        CREATE_JFC => module.create(&JFC),
        CREATE_JETTY => module.create(&JETTY),
        UNREGISTER_SEG | DELETE_JFS | DELETE_JFR | DELETE_JFC | DELETE_JETTY => module
            .lock(libc::F_OFD_SETLK, libc::F_UNLCK, command.get(0)?)
            .map(drop),
        IMPORT_SEG => module.import(&SEGMENT, 5, 7),
        IMPORT_JFR => module.import(&JFR, 1, 6),
        IMPORT_JETTY => module.import(&JETTY, 1, 8),
        UNIMPORT_SEG | UNIMPORT_JFR | UNIMPORT_JETTY => Some(()),
        USER_CTL => module.describe(),
        _ => None,
    }
}

struct Module<'a> {
    folder: PathBuf,
    records: File,
    fd: c_int,
    command: &'a Command<'a>,
}

impl Module<'_> {
    fn create(&self, kind: &Kind) -> Option<()> {
        // One context's locks do not exclude each other.
        static TAKING: Mutex<()> = Mutex::new(());
        let _taking = TAKING.lock().ok()?;
        let base = kind.index * IDS;
        let take = |id: &u64| {
            *id < IDS
                && !self.is_held(base + id)
                && (self.lock(libc::F_OFD_SETLK, libc::F_WRLCK, base + id)).is_some()
        };
        let id = match kind.asked_id.and_then(|field| self.command.get(field)) {
            None | Some(0) => {
                let mut next = [0; 8];
                // The file starts empty.
                let _ = self.records.read_at(&mut next, base * RECORD);
                let next = u64::from_le_bytes(next).clamp(kind.first_id, IDS);
                let id = (next..IDS).chain(kind.first_id..next).find(take)?;
                let next = (id + 1).to_le_bytes();
                self.records.write_all_at(&next, base * RECORD).ok()?;
                id
            }
            asked => asked.filter(take)?,
        };
        if let Some(field) = kind.record {
            let private = self.private(field)?;
            let mut record = [0; RECORD as usize];
            let filled = record.get_mut(..private.input_len as usize)?;
            // SAFETY: the caller of the `ioctl` lends the input.
            unsafe { private.input.copy_to(filled.as_mut_ptr(), filled.len()) };
            self.records
                .write_all_at(&record, (base + id) * RECORD)
                .ok()?;
        }
        for &(input, output) in kind.granted {
            self.command.set(OUT + output, self.command.get(input)?)?;
        }
        self.command.set(OUT, id)?;
        self.command.set(kind.handle, base + id)
    }

    /// Answers with the object's record, and at the end which of the importer's members reach which
    /// of the owner's.
    fn import(&self, kind: &Kind, id_field: u8, private_field: u8) -> Option<()> {
        let node = fs::read(self.folder.join("node")).ok()?;
        let is_this_host = self.command.bytes(0)? == node.get(BONDING_EID..BONDING_EID + 16)?;
        let slot = kind.index * IDS + self.command.get(id_field).filter(|id| *id < IDS)?;
        let private = self.private(private_field)?;
        let len = private.output_len as usize;
        if !is_this_host || !self.is_held(slot) || len as u64 > RECORD {
            return None;
        }
        let connected = len.checked_sub(MEMBERS * MEMBERS)?;
        // SAFETY: the caller of the `ioctl` lends the output.
        let output = unsafe { std::slice::from_raw_parts_mut(private.output, len) };
        self.records.read_exact_at(output, slot * RECORD).ok()?;
        for member in 0..MEMBERS {
            let port = member.checked_sub(MEMBERS - PORTS);
            let link = port.map_or(Some(&1), |port| node.get(LINKS + port * (PORTS + 1)))?;
            output[connected + member * (MEMBERS + 1)] = *link;
        }
        Some(())
    }

    fn describe(&self) -> Option<()> {
        let (address, len) = (self.command.get(3)?, self.command.get(4)? as usize);
        let address = std::ptr::with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: the caller of the `ioctl` lends the output.
        let output = || unsafe { std::slice::from_raw_parts_mut(address, len) };
        let file = |name| fs::read(self.folder.join(name)).ok();
        // Another size means another release, whose layouts are not these.
        match self.command.get(2)? {
            GET_MEMBERS => {
                let members = file("members").filter(|members| members.len() == len)?;
                output().copy_from_slice(&members);
            }
            GET_TOPOLOGY if len == TOPOLOGY_SIZE => {
                let (node, output) = (file("node")?, output());
                output.get_mut(..node.len())?.copy_from_slice(&node);
                output[len - 4..].copy_from_slice(&1_u32.to_le_bytes());
            }
            _ => return None,
        }
        Some(())
    }

    fn private(&self, field: u8) -> Option<Private> {
        let bytes = self.command.bytes(field)?;
        // SAFETY: the field has that size, and any bytes are a valid value.
        (bytes.len() == size_of::<Private>())
            .then(|| unsafe { bytes.as_ptr().cast::<Private>().read_unaligned() })
    }

    /// A query for a lock of the older kind also meets the locks of this very descriptor.
    fn is_held(&self, slot: u64) -> bool {
        self.lock(libc::F_GETLK, libc::F_WRLCK, slot) != Some(libc::F_UNLCK)
    }

    /// Returns the type that `fcntl` leaves in the lock.
    fn lock(&self, request: c_int, lock_type: c_int, slot: u64) -> Option<c_int> {
        let mut lock = libc::flock {
            l_type: lock_type as i16,
            l_whence: libc::SEEK_SET as i16,
            l_start: slot.try_into().ok()?,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: these requests take a lock.
        let done = unsafe { libc::fcntl(self.fd, request, &mut lock) } == 0;
        done.then_some(lock.l_type.into())
    }
}
