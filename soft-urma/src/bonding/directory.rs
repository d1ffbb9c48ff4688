//! Stands in for the ubagg kernel module: hands out ids on the bonding EID, and tells importers
//! which objects of the members are behind one.
//!
//! It is a plain context on that EID. An id is held by an empty JFR, so that it has a UDP port. A
//! listing is a segment at an address that follows from the id, which an importer READs there.
#![allow(unsafe_code)] // Lends the device memory that it owns.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use urma_provider_api::{
    Access, Cr, CrStatus, Eid, Error, JettyId, JfcCfg, JfcHandle, JfceHandle, JfrCfg, JfrHandle,
    JfsCfg, JfsHandle, Op, Ops, RJetty, RemoteSeg, RemoteSge, Result, SegCfg, SegFlags, SegHandle,
    SendWr, Sge, Status, TargetHandle, TargetType, Token, TokenIdHandle, TokenPolicy, TransMode,
};
use zerocopy::{FromZeros, IntoBytes};

use super::listing::Record;
use crate::limits::DIRECTORY_TOKEN_ID;
use crate::sync::global::Mutex;
use crate::wire::IDS_PER_PORT;

/// Ubagg's automatic ids start above this one.
const SKIPPED_ID: u32 = 1024;
/// Ids that differ only in these low bits share a UDP port.
const BLOCK_BITS: u32 = IDS_PER_PORT.ilog2();
/// A segment's token id ends in the number of its directory's block of ids, which says whom to ask.
const BLOCK_NUMBER_BITS: u32 = 10;
/// Token ids stay within the 20 bits that UMQ keeps while this many suffice.
const SHORT_TOKEN_IDS: u32 = 1 << 10;
/// An `err_timeout` of one second, and how often a question is asked.
const ERR_TIMEOUT: u8 = 8;
const TRIES: usize = 3;

/// What a listing is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Jetty(u32),
    Jfr(u32),
    /// By token id.
    Seg(u32),
}

impl Subject {
    fn address(self) -> u64 {
        let (kind, number) = match self {
            Self::Jetty(id) => (1, id),
            Self::Jfr(id) => (2, id),
            Self::Seg(token_id) => (3, token_id),
        };
        kind << 40 | u64::from(number) << 8
    }

    /// An id on the port of the directory that has it.
    fn keeper(self) -> u32 {
        match self {
            Self::Jetty(id) | Self::Jfr(id) => id,
            Self::Seg(token_id) => (token_id % (1 << BLOCK_NUMBER_BITS)) << BLOCK_BITS,
        }
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Jetty(id) => write!(f, "jetty {id}"),
            Self::Jfr(id) => write!(f, "JFR {id}"),
            Self::Seg(token_id) => write!(f, "segment with token id {token_id}"),
        }
    }
}

pub(super) struct Directory {
    ops: Arc<dyn Ops>,
    jfce: JfceHandle,
    jfc: JfcHandle,
    jfs: JfsHandle,
    /// The block of the JFS's id.
    block: u32,
    token_id: TokenIdHandle,
    /// Held for the length of a question.
    answer: Mutex<Lent>,
    serials: Mutex<Serials>,
}

/// The parts of token ids that tell a directory's segments apart.
#[derive(Default)]
struct Serials {
    made: u32,
    /// The longest unused first.
    free: VecDeque<u32>,
}

impl Directory {
    pub(super) fn new(ops: Arc<dyn Ops>) -> Result<Self> {
        let jfce = ops.create_jfce()?.handle;
        let mut jfc = JfcCfg::new(crate::limits::DIRECTORY_IDS + 2);
        jfc.jfce = Some(jfce);
        let jfc = ops.create_jfc(&jfc)?.handle;
        let mut jfs = JfsCfg::new(jfc, TransMode::Rm, 1);
        jfs.err_timeout = ERR_TIMEOUT;
        let jfs = ops.create_jfs(&jfs)?;
        let token_id = ops.alloc_token_id()?.handle;
        let answer = Lent::new(&ops, Record::new_zeroed(), token_id, None)?;
        Ok(Self {
            jfce,
            jfc,
            jfs: jfs.handle,
            block: jfs.id.id >> BLOCK_BITS,
            token_id,
            answer: Mutex::new(answer),
            serials: Mutex::default(),
            ops,
        })
    }

    pub(super) fn ops(&self) -> &dyn Ops {
        &*self.ops
    }

    /// Takes the id asked for, or any for 0.
    pub(super) fn take_id(&self, asked: u32) -> Result<Id> {
        let mut cfg = JfrCfg::new(self.jfc, TransMode::Rm, 1);
        cfg.id = asked;
        let jfr = self.ops.create_jfr(&cfg)?;
        let id = Id {
            id: JettyId::new(jfr.id.eid, 0, jfr.id.id),
            ops: self.ops.clone(),
            holder: jfr.handle,
        };
        match asked == 0 && jfr.id.id == SKIPPED_ID {
            true => self.take_id(0),
            false => Ok(id),
        }
    }

    pub(super) fn take_token_id(&self) -> u32 {
        let mut serials = self.serials.lock();
        let reused = (serials.made >= SHORT_TOKEN_IDS).then(|| serials.free.pop_front());
        let serial = reused.flatten().unwrap_or_else(|| {
            serials.made += 1;
            serials.made - 1
        });
        serial << BLOCK_NUMBER_BITS | self.block
    }

    pub(super) fn release_token_id(&self, token_id: u32) {
        self.serials
            .lock()
            .free
            .push_back(token_id >> BLOCK_NUMBER_BITS);
    }

    /// Lets importers read `record` for as long as the result lives.
    pub(super) fn publish(&self, subject: Subject, record: Record) -> Result<Lent> {
        Lent::new(&self.ops, record, self.token_id, Some(subject.address()))
    }

    /// Asks the host with this bonding EID. Blocks for a round trip, or for 3 s if nobody answers.
    pub(super) fn ask(&self, host: Eid, subject: Subject) -> Result<Record> {
        let answer = self.answer.lock();
        let keeper = JettyId::new(host, 0, subject.keeper());
        let keeper = RJetty::new(keeper, TargetType::Jfr, TransMode::Rm);
        let target = self.ops.import_jfr(&keeper, None)?.handle;
        let mut tries = (0..TRIES).map(|_| self.read(target, subject, &answer));
        let status = tries.find(|status| *status != Ok(CrStatus::ACK_TIMEOUT_ERR));
        self.ops.unimport_jfr(target)?;
        let why = match status.transpose()? {
            Some(CrStatus::SUCCESS) => return Ok(answer.record()),
            Some(_) => "it has none",
            None => "nothing answered",
        };
        Err(Error::new(
            Status::FAIL,
            format!("the bonding device asked {host} for its {subject}, and {why} [BOND-5]"),
        ))
    }

    fn read(&self, target: TargetHandle, subject: Subject, answer: &Lent) -> Result<CrStatus> {
        let seg = RemoteSeg::User {
            token_id: DIRECTORY_TOKEN_ID,
            token_policy: TokenPolicy::None,
            token: Token(0),
        };
        let dst = [answer.sge];
        let src = RemoteSge::new(subject.address(), answer.sge.len, seg);
        let read = SendWr::new(Op::Read { src, dst: &dst }, Some(target), 0);
        // SAFETY: the buffer is made of atomics, and is registered for as long as it lives.
        unsafe { self.ops.post_jfs_wr(self.jfs, &[read]) }?;
        let mut records = [Cr::default()];
        loop {
            self.ops.rearm_jfc(self.jfc, false)?;
            // A record that came before the arming may raise no event (JFC-10).
            let has_come = self.ops.poll_jfc(self.jfc, &mut records)? > 0;
            // Taking an event even then keeps those of unneeded armings from piling up.
            let timeout = has_come.then_some(Duration::ZERO);
            if self.ops.wait_jfc(self.jfce, &mut [self.jfc], timeout)? > 0 {
                self.ops.ack_jfc(&[(self.jfc, 1)])?;
            }
            if has_come {
                return Ok(records[0].status);
            }
        }
    }

    /// Lets time pass on the clock that the members run on.
    pub(super) fn sleep(&self, time: Duration) {
        _ = self.ops.wait_async_event(Some(time));
    }
}

/// An id on the bonding EID, which is free again when this goes.
pub(super) struct Id {
    id: JettyId,
    ops: Arc<dyn Ops>,
    holder: JfrHandle,
}

impl Id {
    pub(super) fn get(&self) -> JettyId {
        self.id
    }
}

impl Drop for Id {
    fn drop(&mut self) {
        _ = self.ops.delete_jfr(self.holder);
    }
}

/// A record in registered memory.
pub(super) struct Lent {
    ops: Arc<dyn Ops>,
    seg: SegHandle,
    sge: Sge,
    bytes: Vec<AtomicU8>,
}

impl Lent {
    /// With an `address`, peers can read it there.
    fn new(
        ops: &Arc<dyn Ops>,
        record: Record,
        token_id: TokenIdHandle,
        address: Option<u64>,
    ) -> Result<Self> {
        let bytes: Vec<_> = record
            .as_bytes()
            .iter()
            .map(|&byte| AtomicU8::new(byte))
            .collect();
        let va = bytes.as_ptr().expose_provenance() as u64;
        let mut cfg = SegCfg::new(va, bytes.len() as u64, Access::LOCAL_ONLY);
        cfg.token_id = Some(token_id);
        if let Some(address) = address {
            cfg.access = Access::READ;
            cfg.flags = SegFlags::USER_IOVA;
            cfg.iova = address;
        }
        // SAFETY: the bytes are atomics, and are unregistered before they are freed.
        let seg = unsafe { ops.register_seg(&cfg) }?.handle;
        Ok(Self {
            ops: ops.clone(),
            seg,
            sge: Sge::new(va, bytes.len() as u32, Some(seg)),
            bytes,
        })
    }

    fn record(&self) -> Record {
        let mut record = Record::new_zeroed();
        for (to, from) in record.as_mut_bytes().iter_mut().zip(&self.bytes) {
            *to = from.load(Relaxed);
        }
        record
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        // It only fails once the context is closed, and then nothing touches the bytes.
        _ = self.ops.unregister_seg(self.seg);
    }
}
