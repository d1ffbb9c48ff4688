//! One request of any kind, with all the memory that it could touch.

use std::cell::RefCell;

use super::verb::{Verb, native};
use crate::cases::prelude::*;

/// Where the request's data starts in each buffer, so that there are guard bytes before it.
pub(crate) const START: i64 = 64;
pub(crate) const REQUEST: u64 = 0xfeed_0000_0000_0001;
pub(crate) const RECEIVE: u64 = 0xfeed_0000_0000_0002;
pub(crate) const IMMEDIATE: u64 = 0x8123_4567_89ab_cdef;

/// A valid request from `a` to `b`. A case bends one thing, then says what must come of it.
pub(crate) struct Scene {
    pub(crate) a: End,
    pub(crate) b: End,
    pub(crate) verb: Verb,
    pub(crate) local: Buf,
    /// What one-sided requests address, and what SEND_INVALIDATE revokes.
    pub(crate) theirs: Buf,
    pub(crate) remote: Remote,
    /// Holds the receive, and the word of WRITE_NOTIFY.
    pub(crate) inbox: Buf,
    pub(crate) notify: RemoteSge,
    /// The offset and length of each local SGE.
    pub(crate) pieces: Vec<(i64, u32)>,
    /// The same for the receive.
    pub(crate) room: Vec<(i64, u32)>,
    /// The offset in `theirs`.
    pub(crate) offset: i64,
    pub(crate) flags: WrFlags,
    pub(crate) immediate: u64,
    pub(crate) compare: u128,
    pub(crate) operand: u128,
    old: u128,
    /// What the room held once its receive was posted, for a device may leave rubbish there (POST-9).
    lent_room: RefCell<Vec<u8>>,
}

impl Scene {
    pub(crate) fn new(t: &Bench, verb: Verb, mode: Mode) -> Check<Self> {
        Self::sized(t, verb, mode, 200)
    }

    pub(crate) fn sized(t: &Bench, verb: Verb, mode: Mode, len: u32) -> Check<Self> {
        verb.need(t)?;
        Self::between(t.pair(mode)?, verb, len)
    }

    pub(crate) fn between((a, b): (End, End), verb: Verb, len: u32) -> Check<Self> {
        let len = verb.width().unwrap_or(len);
        let size = len + 1024;
        let (theirs, inbox) = (b.node.buf(size)?, b.node.buf(size)?);
        let mut scene = Self {
            local: a.node.buf(size)?,
            remote: a.node.import(&theirs)?,
            notify: a.node.import(&inbox)?.at(8, 8),
            immediate: a.node.immediate(IMMEDIATE),
            a,
            b,
            verb,
            theirs,
            inbox,
            pieces: vec![(START, len)],
            room: vec![(START, len + 32)],
            offset: START,
            flags: WrFlags::SIGNALLED,
            compare: 0,
            operand: 0,
            old: 0,
            lent_room: RefCell::default(),
        };
        // Every byte differs, and sums and differences carry but do not wrap.
        let unused = 128 - 8 * verb.width().unwrap_or(16);
        scene.operand = 0x1c2d_3e4f_5a6b_7c8d_9eaf_b0c1_d2e3_f405 >> unused;
        scene.set_word(0x70e1_d2c3_b4a5_9687_7869_5a4b_3c2d_1e0f >> unused);
        Ok(scene)
    }

    /// Sets the word of an atomic, and the value that a CAS expects there.
    pub(crate) fn set_word(&mut self, value: u128) {
        (self.old, self.compare) = (value, value);
        if let Some(width) = self.verb.width() {
            self.theirs.put(self.offset, &native(value, width));
        }
    }

    /// Replaces `theirs` with a segment registered in another way.
    pub(crate) fn register_theirs(&mut self, adjust: &dyn Fn(&mut SegCfg)) -> Check {
        self.theirs = self.b.node.buf_with(self.theirs.len() as u32, adjust)?;
        self.remote = self.a.node.import(&self.theirs)?;
        self.set_word(self.old);
        Ok(())
    }

    pub(crate) fn len(&self) -> u32 {
        self.pieces.iter().map(|(_, len)| len).sum()
    }

    /// Posts the request, ordered behind all earlier ones.
    pub(crate) fn post(&self) -> Result<(), ListError> {
        let mut sges = sges(&self.local, &self.pieces);
        if self.flags.contains(WrFlags::INLINE) && (self.verb.is_send() || self.verb.is_write()) {
            sges.iter_mut().for_each(|sge| sge.seg = None);
        }
        let (src, imm) = (&sges[..], self.immediate);
        let remote = self.remote.at(self.offset, self.len());
        let op = match self.verb {
            Verb::Send => Op::Send { src },
            Verb::SendImm => Op::SendImm { src, imm },
            Verb::SendInvalidate => Op::SendInvalidate {
                src,
                seg: self.remote.handle,
            },
            Verb::Write => Op::Write { src, dst: remote },
            Verb::WriteImm => Op::WriteImm {
                src,
                dst: remote,
                imm,
            },
            Verb::WriteNotify => Op::WriteNotify {
                src,
                dst: remote,
                notify: self.notify,
                value: IMMEDIATE,
            },
            Verb::Read => Op::Read {
                src: remote,
                dst: src,
            },
            Verb::Cas(_) => Op::Cas {
                remote,
                local: src[0],
                compare: self.compare,
                swap: self.operand,
            },
            Verb::Atomic(op, _) => Op::Atomic {
                op,
                remote,
                local: src[0],
                operand: self.operand as u64,
            },
        };
        let mut wr = self.a.strong(op, REQUEST);
        wr.flags = (wr.flags - WrFlags::SIGNALLED) | self.flags;
        self.a.post(&[wr])
    }

    pub(crate) fn post_receive(&self) -> Result<(), ListError> {
        self.b.recv(&sges(&self.inbox, &self.room), RECEIVE)?;
        let read = |&(offset, len): &(i64, u32)| self.inbox.read(offset, len);
        (self.lent_room).replace(self.room.iter().flat_map(read).collect());
        Ok(())
    }

    /// The inbox holds `changes`, and nothing has been stored into a receive since its post.
    #[track_caller]
    pub(crate) fn receive_is_unused(&self, changes: &[(i64, &[u8])]) -> Check {
        let lent = self.lent_room.borrow();
        let while_posted = [&scattered(&self.room, &lent), changes].concat();
        self.inbox
            .holds(&while_posted)
            .or(self.inbox.holds(changes))
    }

    /// Posts the request and waits until it has succeeded.
    fn send(&self) -> Check {
        self.post()?;
        self.sender_succeeds()
    }

    fn sender_succeeds(&self) -> Check {
        if !self.flags.contains(WrFlags::SIGNALLED) {
            return self.a.settle();
        }
        let cr = self.a.sent(REQUEST)?;
        ensure_eq!(cr.status, CrStatus::SUCCESS);
        ensure_eq!(cr.completion_len, self.len());
        ensure_eq!(cr.opcode, None);
        Ok(())
    }

    /// The request must succeed, with the right records and bytes on both sides.
    pub(crate) fn succeeds(&self) -> Check {
        self.delivered().map(drop)
    }

    /// As `succeeds`, and returns the receive record, if the request makes one.
    pub(crate) fn delivered(&self) -> Check<Option<Cr>> {
        self.post_receive()?;
        let record = match self.verb.opcode() {
            Some(_) => Some(self.b.receive_from(&mut || self.send())?),
            None => self.send().map(|()| None)?,
        };
        self.took_effect(record)?;
        Ok(record)
    }

    /// As `succeeds`, but the source is overwritten as soon as the post returns.
    pub(super) fn succeeds_inline(&mut self) -> Check {
        self.flags |= WrFlags::INLINE;
        let payload = self.local.original(START, self.len()).to_vec();
        let scrambled: Vec<u8> = payload.iter().map(|byte| !byte).collect();
        if !self.a.mode.is_reliable() {
            return self.succeeds();
        }
        // Behind a message that finds no receive yet, so that it leaves only after the overwrite.
        self.a.tell(1)?;
        self.post()?;
        self.local.put(START, &scrambled);
        self.b.listen(1)?;
        self.b.hears(1)?;
        self.post_receive()?;
        self.a.succeeds(1)?;
        self.sender_succeeds()?;
        self.local.put(START, &payload);
        self.took_effect(
            self.verb
                .opcode()
                .map(|_| self.b.next_received())
                .transpose()?,
        )
    }

    fn took_effect(&self, record: Option<Cr>) -> Check {
        if let Some(cr) = &record {
            self.check_receive(cr)?;
        }
        let (len, offset) = (self.len(), self.offset);
        let gathered = |&(offset, len)| self.local.original(offset, len);
        let payload = self
            .pieces
            .iter()
            .map(gathered)
            .collect::<Vec<_>>()
            .concat();
        if self.verb.is_send() {
            self.inbox.holds(&scattered(&self.room, &payload))?;
            self.theirs.untouched()?;
            self.local.untouched()?;
        } else if self.verb.is_write() {
            self.theirs.holds(&[(offset, &payload)])?;
            self.local.untouched()?;
        } else {
            let old = self.theirs.original(offset, len);
            self.local.holds(&scattered(&self.pieces, old))?;
            let new = self.verb.apply(self.old, self.compare, self.operand);
            match self.verb.width() {
                Some(width) => self.theirs.holds(&[(offset, &native(new, width))])?,
                None => self.theirs.untouched()?,
            }
        }
        match self.verb {
            // Whether WRITE_NOTIFY consumes a receive is open (OP-9).
            Verb::WriteNotify => self.receive_is_unused(&[(8, &IMMEDIATE.to_ne_bytes())])?,
            // So is what WRITE_IMM does to its receive (CR-7).
            _ if record.is_some() => self.b.quiet()?,
            _ => self.receive_is_unused(&[]).and_then(|()| self.b.quiet())?,
        }
        self.a.quiet()
    }

    fn check_receive(&self, cr: &Cr) -> Check {
        ensure_eq!(cr.status, CrStatus::SUCCESS);
        ensure_eq!(cr.user_ctx, RECEIVE);
        ensure_eq!(cr.opcode, self.verb.opcode());
        if self.verb.is_send() {
            ensure_eq!(cr.completion_len, self.len());
        }
        if self.a.mode.is_reliable() {
            ensure_eq!(cr.remote_id.id, self.a.sender.id.id);
            ensure_eq!(cr.remote_id.eid, self.a.sender.id.eid);
        }
        match self.verb {
            Verb::SendImm | Verb::WriteImm => ensure_eq!(cr.imm_data, self.immediate),
            // A bonding device revokes nothing, which the `tokens::` cases show.
            Verb::SendInvalidate if !self.b.node.is_bonding() => {
                ensure_eq!(cr.invalid_token_id, self.theirs.info.seg.token_id);
                ensure_eq!(cr.invalid_token.0, self.theirs.token.0);
            }
            _ => {}
        }
        Ok(())
    }

    /// The posted request must fail, with `status` if one is given, and change no byte.
    /// UM tells the sender nothing about the target (CR-13).
    pub(crate) fn is_refused(&self, status: Option<CrStatus>) -> Check {
        self.post()?;
        match status {
            Some(status) => self.a.ends(REQUEST, status)?,
            None if self.a.mode.is_reliable() => self.a.errs(REQUEST)?,
            None => self.a.sent(REQUEST).map(|_| pause())?,
        }
        self.changed_nothing()
    }

    pub(crate) fn changed_nothing(&self) -> Check {
        self.theirs.untouched()?;
        self.receive_is_unused(&[])?;
        self.local.untouched()?;
        while let Some(cr) = self.b.node.poll(self.b.recv_jfc)? {
            ensure!(
                cr.status != CrStatus::SUCCESS,
                "a refused request was received: {cr:?}"
            );
        }
        Ok(())
    }
}

fn sges(buf: &Buf, pieces: &[(i64, u32)]) -> Vec<Sge> {
    pieces
        .iter()
        .map(|&(offset, len)| buf.sge(offset, len))
        .collect()
}

/// Where each part of `bytes` lands when it fills `pieces` in turn.
fn scattered<'a>(pieces: &[(i64, u32)], mut bytes: &'a [u8]) -> Vec<(i64, &'a [u8])> {
    let fill = |&(offset, len): &(i64, u32)| {
        let (part, rest) = bytes.split_at(bytes.len().min(len as usize));
        bytes = rest;
        (offset, part)
    };
    pieces.iter().map(fill).collect()
}
