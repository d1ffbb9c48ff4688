//! A JFS, or the sending half of a jetty: checks lists, gives messages their header, and turns the
//! members' records into the application's.

use std::sync::Arc;

use urma_provider_api::{
    Cr, CrOpcode, Error, JettyState, JfsCfg, JfsFlags, ListError, QueueHandle, Result, SegHandle,
    SendWr, Status, TargetHandle, TransMode, WrFlags,
};

use super::failover::{self, Carrier, Name};
use super::immediate::{Header, kept_bits};
use super::numbering::Numbering;
use super::request::{self, Promise, Request, message_of};
use super::shared::Shared;
use super::spread::Spread;
use super::table::Table;
use super::target::Target;
use crate::check::Kind;

pub(super) type Targets = Table<TargetHandle, Arc<Target>>;

pub(super) struct SendQueue {
    name: Name,
    mode: TransMode,
    depth: usize,
    carrier: Carrier,
    numbering: Numbering,
    /// The application has asked for ERROR.
    in_error: bool,
    /// The members whose marker has come since then, one bit each.
    marked: u32,
}

impl SendQueue {
    pub(super) fn new(
        name: Name,
        cfg: &JfsCfg,
        members: Spread<QueueHandle>,
        first_msn: u32,
    ) -> Self {
        Self {
            name,
            mode: cfg.trans_mode,
            depth: cfg.depth as usize,
            carrier: Carrier::new(name, members, cfg.flags.contains(JfsFlags::ERROR_SUSPEND)),
            numbering: Numbering::new(first_msn),
            in_error: false,
            marked: 0,
        }
    }

    pub(super) fn name(&self) -> Name {
        self.name
    }

    pub(super) fn mode(&self) -> TransMode {
        self.mode
    }

    pub(super) fn check_flush_count(&self, count: usize) -> Result<()> {
        match (1..=self.depth).contains(&count) {
            true => Ok(()),
            false => Err(Error::invalid(format!(
                "the count is {count}; it must be from 1 to the queue's depth of {} [ST-13]",
                self.depth
            ))),
        }
    }

    pub(super) fn members(&self) -> &Spread<QueueHandle> {
        self.carrier.members()
    }

    /// Whether a request that may be posted again names this segment.
    pub(super) fn uses(&self, seg: SegHandle) -> bool {
        self.carrier.uses(seg)
    }

    pub(super) fn modify(&mut self, state: Option<JettyState>) -> Result<()> {
        self.members()
            .each(|ops, queue| failover::modify(ops, queue, state))?;
        match state {
            Some(JettyState::Error) if !self.in_error => {
                self.in_error = true;
                self.marked = 0;
            }
            Some(JettyState::Ready) => {
                self.in_error = false;
                self.carrier.clear();
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn post(
        &mut self,
        wrs: &[SendWr<'_>],
        targets: &Targets,
        shared: &mut Shared,
        promise: &Promise,
    ) -> Result<(), ListError> {
        let Some(first) = wrs.first() else {
            return Ok(());
        };
        let target_of = |wr: &SendWr<'_>| targets.get(wr.target.unwrap_or_default());
        let routed = self.check_list(wrs, shared).and_then(|()| {
            self.carrier
                .route_list(target_of(first)?, first.chips, shared)
        });
        let member = routed.map_err(|error| error.at(0))?;
        for (index, wr) in wrs.iter().enumerate() {
            target_of(wr)
                .and_then(|target| self.post_one(wr, target, member, shared, promise))
                .map_err(|error| error.at(index))?;
        }
        Ok(())
    }

    /// What fails here leaves the whole list unposted.
    fn check_list(&self, wrs: &[SendWr<'_>], shared: &Shared) -> Result<()> {
        let name = self.name;
        shared.settings.check_list_len(wrs.len())?;
        wrs.iter().try_for_each(request::check)?;
        if let Some(stray) = wrs.iter().position(|wr| wr.target != wrs[0].target) {
            shared.report.finding(
                Kind::BondMixedTargets,
                format_args!("request {stray} of a list on {name} has another target than the first, whose path it takes"),
            );
        }
        if self.carrier.stored() + wrs.len() <= self.depth || !shared.settings.fails_over() {
            return Ok(());
        }
        if self.carrier.unsignalled() + wrs.len() > self.depth && wrs.len() <= self.depth {
            shared.report.finding(
                Kind::UnsignalledQueueFull,
                format_args!("{name} of the bonding device is full of unsignalled requests, which no record frees in this mode"),
            );
        }
        Err(Error::new(
            Status::EAGAIN,
            "the send queue has no room for the list; a request stays until its own record is polled [BOND-6]",
        ))
    }

    fn post_one(
        &mut self,
        wr: &SendWr<'_>,
        target: &Arc<Target>,
        member: u8,
        shared: &Shared,
        promise: &Promise,
    ) -> Result<()> {
        let to = target.remote.id;
        let message = message_of(&wr.op);
        let imm = message.map_or(0, |(opcode, value)| {
            let header = Header {
                opcode,
                sender: self.name.id as u16,
                msn: target.msn.then(|| self.numbering.next_msn(to)),
            };
            header.pack(value)
        });
        let request = Request::new(wr, imm, target.clone(), &shared.segments, promise)?;
        self.carrier.post(request, member, shared, promise)?;

        let is_in_window = match message {
            Some(_) if target.msn => self.numbering.count_message(to),
            None if target.msn => {
                self.numbering.count_other();
                true
            }
            _ => true,
        };
        self.name_losses(wr, target, is_in_window, shared);
        Ok(())
    }

    /// Upstream says nothing about any of these.
    fn name_losses(&self, wr: &SendWr<'_>, target: &Target, is_in_window: bool, shared: &Shared) {
        let tell = |kind, what: std::fmt::Arguments<'_>| {
            let (name, user_ctx) = (self.name, request::shown_ctx(wr));
            shared.report.finding(
                kind,
                format_args!("{name} (user_ctx {user_ctx:#x}): {what}"),
            );
        };
        match message_of(&wr.op) {
            Some((CrOpcode::SendWithInv, _)) => tell(
                Kind::BondInvalidateIgnored,
                format_args!("a SEND_INVALIDATE revokes nothing on a bonding device"),
            ),
            Some((_, value)) if value & !kept_bits(target.msn) != 0 => tell(
                Kind::BondImmediateLost,
                format_args!(
                    "the immediate value {value:#x} arrives as {:#x}",
                    value & kept_bits(target.msn)
                ),
            ),
            _ => {}
        }
        if shared.settings.fails_over() && !wr.flags.contains(WrFlags::SIGNALLED) {
            tell(
                Kind::BondUnsignalled,
                format_args!("an unsignalled request keeps its place in the queue for good"),
            );
        }
        if shared.settings.fails_over() && !is_in_window {
            tell(
                Kind::BondMsnWindow,
                format_args!(
                    "queue {} would drop this message, which is over 4096 requests past one that it did not receive",
                    target.remote.id
                ),
            );
        }
    }

    /// The application's record for one of a member's, unless it is to get none.
    pub(super) fn complete(&mut self, member: u8, mut cr: Cr, shared: &mut Shared) -> Option<Cr> {
        if shared.settings.fails_over() {
            match cr.status.is_marker() {
                true => self.merge_marker(member)?,
                false => cr.user_ctx = self.carrier.settle(&cr, !self.in_error, shared)?,
            }
        }
        cr.local_id = self.name.id;
        cr.queue = cr.queue.and(Some(self.name.handle));
        cr.imm_data &= kept_bits(shared.settings.msn);
        Some(cr)
    }

    /// Lets the last member's marker through, if the application asked for ERROR.
    fn merge_marker(&mut self, member: u8) -> Option<()> {
        self.marked |= 1 << member;
        let is_last = self.marked.count_ones() as usize == self.members().len();
        (is_last && self.in_error).then(|| self.marked = 0)
    }
}
