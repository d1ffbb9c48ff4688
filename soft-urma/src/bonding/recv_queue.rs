//! A JFR: deals receives out to the members, and reads the header of what arrives.
#![allow(unsafe_code)] // Posts on the caller's promise.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use urma_provider_api::{
    Cr, CrStatus, Error, JettyId, JfrAttr, JfrCfg, JfrHandle, JfrInfo, JfrState, ListError, RecvWr,
    Result, Sge, Status, TransMode,
};

use super::directory::{Id, Lent};
use super::immediate::Header;
use super::numbering::Filter;
use super::request::Promise;
use super::shared::Shared;
use super::spread::{Lane, Spread};
use super::target::Target;
use super::topology::MAX_MEMBERS;
use crate::check::Kind;
use crate::machine::translate;

struct Stored {
    dst: SmallVec<[Sge; 2]>,
    user_ctx: u64,
    /// What the log calls it.
    shown_ctx: u64,
}

pub(super) struct RecvQueue {
    members: Spread<JfrInfo>,
    cfg: JfrCfg,
    /// How many receives each member holds.
    posted: [u32; MAX_MEMBERS],
    /// By the `user_ctx` that they have on the members. One that a repeat took is posted again.
    stored: FxHashMap<u64, Stored>,
    last_key: u64,
    /// By the id of the JFR or jetty that the messages were for.
    filters: FxHashMap<u32, Filter>,
    _listing: Lent,
    id: Id,
}

impl RecvQueue {
    pub(super) fn new(members: Spread<JfrInfo>, cfg: JfrCfg, id: Id, listing: Lent) -> Self {
        Self {
            members,
            cfg,
            posted: [0; _],
            stored: FxHashMap::default(),
            last_key: 0,
            filters: FxHashMap::default(),
            _listing: listing,
            id,
        }
    }

    pub(super) fn members(&self) -> &Spread<JfrInfo> {
        &self.members
    }

    pub(super) fn cfg(&self) -> JfrCfg {
        self.cfg
    }

    pub(super) fn id(&self) -> u32 {
        self.id.get().id
    }

    pub(super) fn on(&self, member: u8) -> Result<JfrHandle> {
        Ok(self.members.on(member, "the JFR")?.handle)
    }

    pub(super) fn modify(&mut self, attr: &JfrAttr) -> Result<()> {
        let was = self.query()?.state;
        self.members
            .each(|ops, jfr| ops.modify_jfr(jfr.handle, attr))?;
        if attr.state == Some(JfrState::Ready) && was != attr.state {
            self.posted = [0; _];
            self.stored.clear();
        }
        Ok(())
    }

    /// The members are always changed together, so the first speaks for all.
    pub(super) fn query(&self) -> Result<JfrAttr> {
        let (lane, jfr) = self.members.first();
        Ok(lane.ops.query_jfr(jfr.handle)?.1)
    }

    pub(super) fn forget_jetty(&mut self, id: u32) {
        self.filters.remove(&id);
    }

    /// `through` has the members of the JFR or jetty that the list is posted on, and `peer` is the
    /// target that the jetty is bound or tied to.
    pub(super) fn post(
        &mut self,
        wrs: &[RecvWr<'_>],
        through: &[u8],
        peer: Option<&Target>,
        shared: &Shared,
        promise: &Promise,
    ) -> Result<(), ListError> {
        let shares = self
            .deal(wrs.len(), through, peer, shared)
            .map_err(|error| error.at(0))?;
        let share =
            |&member: &u8| std::iter::repeat_n(member, shares[usize::from(member)] as usize);
        for (index, (wr, member)) in wrs.iter().zip(through.iter().flat_map(share)).enumerate() {
            let keeps = shared.settings.filters_repeats();
            let key = if keeps {
                self.last_key + 1
            } else {
                wr.user_ctx
            };
            let shown_ctx = wr.shown_ctx.unwrap_or(wr.user_ctx);
            self.post_on(member, wr.dst, key, shown_ctx, shared, promise)
                .map_err(|error| error.at(index))?;
            if keeps {
                let stored = Stored {
                    dst: wr.dst.into(),
                    user_ctx: wr.user_ctx,
                    shown_ctx,
                };
                self.stored.insert(key, stored);
                self.last_key = key;
            }
        }
        Ok(())
    }

    /// How many receives of a list each member gets.
    fn deal(
        &self,
        count: usize,
        through: &[u8],
        peer: Option<&Target>,
        shared: &Shared,
    ) -> Result<[u32; MAX_MEMBERS]> {
        shared.settings.check_list_len(count)?;
        let mut shares = [0; MAX_MEMBERS];
        let room = self.cfg.depth as usize * self.members.len();
        if shared.settings.filters_repeats() && self.stored.len() + count > room {
            return Err(Error::new(
                Status::ENOMEM,
                "the JFR has no room for the list [POST-3]",
            ));
        }
        if shared.settings.fails_over() {
            for _ in 0..count {
                let members = through.iter().map(|&member| usize::from(member));
                let emptiest = members.min_by_key(|&member| self.posted[member] + shares[member]);
                shares[emptiest.unwrap_or_default()] += 1;
            }
            return Ok(shares);
        }
        let faces_peer = |&&member: &&u8| peer.is_none_or(|peer| peer.is_on(member));
        let Some(&member) = through.iter().find(faces_peer) else {
            return Err(Error::new(
                Status::FAIL,
                "the jetty shares no port with its peer [BOND-6]",
            ));
        };
        if peer.is_none() && through.len() > 1 && self.posted == [0; MAX_MEMBERS] {
            let remedy = if self.cfg.trans_mode == TransMode::Rc {
                "bound"
            } else {
                "tied to a peer"
            };
            shared.report.finding(
                Kind::BondReceivePort,
                format_args!("receives of JFR {} all go to member {member} of {through:?}, since they are not posted on a jetty that is {remedy}", self.id()),
            );
        }
        shares[usize::from(member)] = count as u32;
        Ok(shares)
    }

    fn post_on(
        &mut self,
        member: u8,
        dst: &[Sge],
        user_ctx: u64,
        shown_ctx: u64,
        shared: &Shared,
        _: &Promise,
    ) -> Result<()> {
        let dst = dst.iter().map(|sge| shared.segments.on_member(sge, member));
        let dst: SmallVec<[Sge; 4]> = dst.collect::<Result<_>>()?;
        let (lane, jfr) = self
            .members
            .find(member)
            .ok_or(Error::invalid("no such member"))?;
        let mut wr = RecvWr::new(&dst, user_ctx);
        wr.shown_ctx = Some(shown_ctx);
        // SAFETY: the promise covers these bytes.
        unsafe { lane.ops.post_jfr_wr(jfr.handle, &[wr]) }?;
        self.posted[usize::from(member)] += 1;
        Ok(())
    }

    /// The application's record for one of a member's, whose `local_id` is the application's
    /// already. `None` if the message had come before.
    pub(super) fn complete(&mut self, lane: &Lane, mut cr: Cr, shared: &Shared) -> Option<Cr> {
        let member = lane.index();
        let posted = &mut self.posted[usize::from(member)];
        *posted = posted.saturating_sub(1);
        let mut is_repeat = false;
        if cr.opcode.is_some() && cr.status != CrStatus::WR_FLUSH_ERR {
            let (header, value) = Header::unpack(cr.imm_data, shared.settings.msn);
            let via = cr.remote_id;
            let host = translate(via.eid, lane.member.eid, shared.eid);
            cr.remote_id = JettyId::new(host, 0, header.sender.into());
            cr.opcode = Some(header.opcode);
            cr.imm_data = value;
            if let Some(msn) = header
                .msn
                .filter(|_| shared.settings.fails_over() && cr.status == CrStatus::SUCCESS)
            {
                let filter = self.filters.entry(cr.local_id).or_default();
                is_repeat = !filter.admit(cr.remote_id, (member, via.id), msn);
            }
        }
        if !shared.settings.filters_repeats() {
            return Some(cr);
        }
        let stored = self.stored.remove(&cr.user_ctx)?;
        if !is_repeat {
            cr.user_ctx = stored.user_ctx;
            return Some(cr);
        }
        shared.report.count(|tally| &mut tally.bond_repeats_dropped);
        // SAFETY: the application has had no record of this receive, so its promise still holds.
        let promise = unsafe { Promise::new() };
        if self
            .post_on(
                member,
                &stored.dst,
                cr.user_ctx,
                stored.shown_ctx,
                shared,
                &promise,
            )
            .is_ok()
        {
            self.stored.insert(cr.user_ctx, stored);
        }
        None
    }

    /// Whether this member has no receive left, while another has some that it cannot use.
    pub(super) fn is_starved(&self, member: u8) -> bool {
        self.posted[usize::from(member)] == 0 && self.posted != [0; MAX_MEMBERS]
    }
}
