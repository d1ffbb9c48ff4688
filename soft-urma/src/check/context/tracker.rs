//! A context's queues and objects, followed through posts, records and releases.

use std::fmt::Arguments;
use std::time::Duration;

use rustc_hash::FxHashMap;
use urma_provider_api::{
    Cr, DeviceAttr, JfrHandle, JfsCfg, JfsFlags, ListError, Op, PlaceOrder, PriorityInfo,
    QueueHandle, RecvWr, SendWr, Sge, TargetHandle, TpType, TpTypes, TransMode, WrFlags,
};

use super::objects::{self, Object, Objects};
use super::queue::{Queue, Summary};
use super::staging::{Draft, Few, Stage};
use crate::check::request::{self, Label, Position, QueueName, Verb};
use crate::check::stack::{Place, Stack, StackCache};
use crate::check::table::Kind;

const LONGEST_SEND_ON_CTP: u64 = 4096;

type Posted = Result<(), ListError>;

pub(super) struct Tracker {
    pub(super) objects: Objects,
    stage: Stage,
    stacks: StackCache,
    senders: FxHashMap<QueueHandle, Sender>,
    receivers: FxHashMap<JfrHandle, (QueueName, Queue)>,
    priorities: [PriorityInfo; 16],
    /// A bonding device has no port of its own, and a send queue on each member.
    is_bonded: bool,
}

struct Sender {
    name: QueueName,
    cfg: JfsCfg,
    jfr: Option<JfrHandle>,
    bound: Option<TargetHandle>,
    /// That of the last request.
    position: Position,
    queue: Queue,
    has_wrong_priority: bool,
}

impl Tracker {
    pub(super) fn new(stage: Stage, device: &DeviceAttr) -> Self {
        Self {
            objects: Objects::default(),
            stage,
            stacks: StackCache::default(),
            senders: FxHashMap::default(),
            receivers: FxHashMap::default(),
            priorities: device.cap.priority_info,
            is_bonded: device.ports.is_empty(),
        }
    }

    pub(super) fn add_sender(&mut self, name: QueueName, cfg: &JfsCfg, jfr: Option<JfrHandle>) {
        let sender = Sender {
            name,
            cfg: *cfg,
            jfr,
            bound: None,
            position: Position {
                is_rc: cfg.trans_mode == TransMode::Rc,
                ..Position::default()
            },
            queue: Queue::new(!self.is_bonded && !cfg.flags.contains(JfsFlags::OUTORDER_COMP)),
            has_wrong_priority: false,
        };
        self.senders.insert(name.0, sender);
    }

    pub(super) fn add_receiver(&mut self, jfr: JfrHandle, id: u32) {
        let name = QueueName(QueueHandle::Jfr(jfr), id);
        self.receivers.insert(jfr, (name, Queue::new(false)));
    }

    pub(super) fn bind(&mut self, jetty: QueueHandle, target: Option<TargetHandle>) {
        if let Some(sender) = self.senders.get_mut(&jetty) {
            sender.bound = target;
        }
    }

    fn jfr_of(&self, queue: QueueHandle) -> Option<JfrHandle> {
        match queue {
            QueueHandle::Jfr(jfr) => Some(jfr),
            _ => self.senders.get(&queue)?.jfr,
        }
    }

    fn queue_mut(&mut self, queue: QueueHandle, receives: bool) -> Option<&mut Queue> {
        match receives {
            true => Some(&mut self.receivers.get_mut(&self.jfr_of(queue)?)?.1),
            false => Some(&mut self.senders.get_mut(&queue)?.queue),
        }
    }

    pub(super) fn change_state(&mut self, queue: QueueHandle) {
        let memory = self.stage.memory.clone();
        if let Some(queue) = self.queue_mut(queue, matches!(queue, QueueHandle::Jfr(_))) {
            queue.change_state(&mut memory.loans.lock());
        }
    }

    /// The queue has been deleted or deactivated.
    pub(super) fn remove(&mut self, queue: QueueHandle) {
        let (jfr, mut loans) = (self.jfr_of(queue), self.stage.memory.loans.lock());
        if let Some(mut sender) = self.senders.remove(&queue) {
            sender.queue.abandon(&mut loans);
            self.stage.journal.forget_sender(queue);
        }
        if let Some((_, receives)) = jfr.and_then(|jfr| self.receivers.get_mut(&jfr)) {
            receives.forget_touched(&mut loans);
        }
        if let QueueHandle::Jfr(jfr) = queue
            && let Some((_, mut receives)) = self.receivers.remove(&jfr)
        {
            receives.abandon(&mut loans);
        }
    }

    pub(super) fn post_sends(
        &mut self,
        queue: QueueHandle,
        wrs: &[SendWr<'_>],
        clock: impl Fn() -> Duration,
        post: impl FnOnce(&[SendWr<'_>]) -> Posted,
    ) -> Posted {
        let now = clock();
        let posted = self.place_if_affordable(now);
        let Some(sender) = self.senders.get_mut(&queue) else {
            self.check_is_live(Object::Queue(queue), format_args!("a post"));
            return post(wrs);
        };
        let (mut ticketed, mut staged) = (Few::from_slice(wrs), Few::with_capacity(wrs.len()));
        let mut position = sender.position;
        if let Some(place) = &posted {
            sender.queue.pace.begin_post(now);
            if wrs.iter().any(takes_a_receive) {
                self.stage.journal.remember_sender(queue, &place.stack);
            }
            if place.is_new {
                self.stage.newcomers.announce(wrs.len());
            }
        }
        for wr in &mut ticketed {
            position = sender.position_after(position, wr);
            let summary = sender.summarise(position.number, wr);
            let draft = Draft {
                summary,
                position,
                remote: posted
                    .as_ref()
                    .and_then(|_| self.objects.remote_bytes(&wr.op, summary.target)),
                local: wr.op.local(),
                is_inline: wr.flags.contains(WrFlags::INLINE) && !summary.label.verb.fetches(),
            };
            staged.push(self.stage.prepare(
                draft,
                posted.as_ref(),
                &mut sender.queue,
                &self.objects,
            ));
            wr.user_ctx = summary.ticket();
            wr.shown_ctx = Some(summary.label.user_ctx);
        }
        let result = post(&ticketed);
        let taken = taken(&result, wrs.len());
        self.stage.settle(staged, taken, &mut sender.queue);
        sender.position = wrs[..taken]
            .iter()
            .fold(sender.position, |last, wr| sender.position_after(last, wr));
        for wr in wrs.iter().take(taken + 1) {
            self.check_arguments(queue, wr);
        }
        if let Some(sender) = posted.and_then(|_| self.senders.get_mut(&queue)) {
            sender.queue.pace.end_post(clock());
        }
        result
    }

    pub(super) fn post_receives(
        &mut self,
        queue: QueueHandle,
        wrs: &[RecvWr<'_>],
        now: Duration,
        post: impl FnOnce(&[RecvWr<'_>]) -> Posted,
    ) -> Posted {
        let posted = self.place_if_affordable(now);
        let Some((name, receives)) = self
            .jfr_of(queue)
            .and_then(|jfr| self.receivers.get_mut(&jfr))
        else {
            self.check_is_live(Object::Queue(queue), format_args!("a post"));
            return post(wrs);
        };
        let name = *name;
        let label = |wr: &RecvWr<'_>| Label {
            queue: name,
            verb: Verb::Receive,
            user_ctx: wr.shown_ctx.unwrap_or(wr.user_ctx),
        };
        let (mut ticketed, mut staged) = (Few::from_slice(wrs), Few::with_capacity(wrs.len()));
        for (number, wr) in (receives.next_number()..).zip(&mut ticketed) {
            let summary = Summary {
                number,
                label: label(wr),
                user_ctx: wr.user_ctx,
                is_signalled: true,
                target: None,
                remote_segment: None,
            };
            let draft = Draft {
                summary,
                position: Position::default(),
                remote: None,
                local: wr.dst,
                is_inline: false,
            };
            staged.push(
                self.stage
                    .prepare(draft, posted.as_ref(), receives, &self.objects),
            );
            wr.user_ctx = summary.ticket();
            wr.shown_ctx = Some(summary.label.user_ctx);
        }
        let result = post(&ticketed);
        let taken = taken(&result, wrs.len());
        self.stage.settle(staged, taken, receives);
        for wr in wrs.iter().take(taken + 1) {
            self.check_segments_are_live(wr.dst, label(wr));
        }
        result
    }

    fn place_if_affordable(&mut self, now: Duration) -> Option<Place> {
        let mut affords = |is_new| {
            !self
                .stage
                .budgets
                .for_place(is_new)
                .available(now)
                .is_zero()
        };
        let affords_any = affords(false);
        let mut place = self.stacks.place(affords_any)?;
        place.is_new = place.is_new && affords(true);
        (affords_any || place.is_new).then_some(place)
    }

    /// Sees records before the program does.
    pub(super) fn complete(&mut self, crs: &mut [Cr]) {
        let (memory, context) = (self.stage.memory.clone(), self.stage.context);
        let mut loans = memory.loans.lock();
        if crs.iter().any(Cr::is_recv) {
            loans.hear_from_peer(context);
        }
        for cr in crs {
            match cr
                .queue
                .and_then(|queue| self.queue_mut(queue, cr.is_recv()))
            {
                Some(queue) if cr.status.is_marker() => queue.abandon(&mut loans),
                Some(queue) => queue.complete(cr, &mut loans),
                None => {}
            }
        }
    }

    fn check_arguments(&mut self, queue: QueueHandle, wr: &SendWr<'_>) {
        let Some(sender) = self.senders.get_mut(&queue) else {
            return;
        };
        let summary = sender.summarise(0, wr);
        let label = summary.label;
        if let Some(target) = summary
            .target
            .and_then(|target| self.objects.targets.get(&target))
        {
            let (tp_type, len) = (target.tp_type, objects::length(&wr.op));
            let mut note = |kind, message: Arguments<'_>| {
                let posted = self.stacks.capture();
                self.stage
                    .journal
                    .note_calls(kind, message, &[("posted", Some(&posted))]);
            };
            if tp_type == TpType::Ctp && label.verb == Verb::Send && len > LONGEST_SEND_ON_CTP {
                let message =
                    format_args!("{label} has {len} bytes, and CTP carries {LONGEST_SEND_ON_CTP}");
                note(Kind::LongSendOnCtp, message);
            }
            let priority = sender.cfg.priority;
            let served = self
                .priorities
                .get(usize::from(priority))
                .map(|info| info.tp_types);
            if let Some(served) = served.filter(|&served| !serves(served, tp_type))
                && !std::mem::replace(&mut sender.has_wrong_priority, true)
            {
                let served: Vec<_> = served.iter_names().map(|(name, _)| name).collect();
                let served = served.join(" or ");
                let message = format_args!(
                    "{label} goes to a target on {tp_type}, but the queue's priority, {priority}, is for {served}"
                );
                note(Kind::WrongPriority, message);
            }
        }
        let imports = [
            summary.target.map(Object::Target),
            summary.remote_segment.map(Object::RemoteSegment),
        ];
        for import in imports.into_iter().flatten() {
            self.check_is_live(import, format_args!("{label}"));
        }
        if !wr.flags.contains(WrFlags::INLINE) {
            self.check_segments_are_live(wr.op.local(), label);
        }
    }

    fn check_segments_are_live(&mut self, sges: &[Sge], label: Label) {
        for seg in sges
            .iter()
            .filter(|sge| sge.len > 0)
            .filter_map(|sge| sge.seg)
        {
            self.check_is_live(Object::Segment(seg), format_args!("{label}"));
        }
    }

    pub(super) fn check_is_live(&mut self, object: Object, user: Arguments<'_>) {
        if let Some(released) = self.objects.released_by(object) {
            self.stage.journal.note_calls(
                Kind::UseAfterRelease,
                format_args!(
                    "{user} names a {} that has been {}",
                    object.noun(),
                    object.release()
                ),
                &[
                    ("used", Some(&self.stacks.capture())),
                    (object.release(), Some(released)),
                ],
            );
        }
    }

    /// Notes that an object has been released, and any request that still needs it.
    pub(super) fn release(&mut self, object: Object, called: Duration) {
        let released = self.stacks.capture();
        match object {
            Object::Queue(queue) => self.remove(queue),
            Object::Segment(_) => {}
            Object::Target(_) | Object::RemoteSegment(_) => {
                self.check_is_idle(object, &released, called)
            }
        }
        self.objects.release(object, released);
    }

    fn check_is_idle(&self, import: Object, unimported: &Stack, now: Duration) {
        let loans = self.stage.memory.loans.lock();
        let queues = || self.senders.values().map(|sender| &sender.queue);
        let awaited = queues().find_map(|queue| queue.awaited_user_of(import));
        let unconfirmed =
            || queues().find_map(|queue| queue.unconfirmed_user_of(import, &loans, now));
        let (kind, (label, posted), state) =
            match (awaited, awaited.is_none().then(unconfirmed).flatten()) {
                (Some(user), _) => (
                    Kind::UnimportedInUse,
                    user,
                    "whose record has not been polled",
                ),
                (_, Some(user)) => (
                    Kind::UnimportedUnconfirmed,
                    user,
                    "which is unsignalled and may be running",
                ),
                _ => return,
            };
        self.stage.journal.note_calls(
            kind,
            format_args!("a {} was unimported under {label}, {state}", import.noun()),
            &[("unimported", Some(unimported)), ("posted", posted)],
        );
    }
}

impl Sender {
    fn position_after(&self, last: Position, wr: &SendWr<'_>) -> Position {
        let mut position = Position {
            number: last.number + 1,
            ..last
        };
        if request::honours_order_flags(&self.cfg) {
            position.place_order = wr.place_order;
            if wr.flags.contains(WrFlags::FENCE) {
                position.last_fence = position.number;
            }
            if wr.place_order == PlaceOrder::Strong {
                position.last_strong = position.number;
            }
        }
        position
    }

    fn summarise(&self, number: u64, wr: &SendWr<'_>) -> Summary {
        let verb = Verb::of(&wr.op);
        let target = if self.position.is_rc {
            self.bound
        } else {
            wr.target
        };
        Summary {
            number,
            label: Label {
                queue: self.name,
                verb,
                user_ctx: wr.shown_ctx.unwrap_or(wr.user_ctx),
            },
            user_ctx: wr.user_ctx,
            is_signalled: wr.flags.contains(WrFlags::SIGNALLED),
            target: target.filter(|_| verb != Verb::Nop),
            remote_segment: objects::imported_segment(&wr.op),
        }
    }
}

fn takes_a_receive(wr: &SendWr<'_>) -> bool {
    Verb::of(&wr.op) == Verb::Send || matches!(wr.op, Op::WriteImm { .. })
}

fn taken(result: &Posted, posted: usize) -> usize {
    result
        .as_ref()
        .map_or_else(|refusal| refusal.index.min(posted), |()| posted)
}

/// udma has no priority for UTP, and a device may report none at all.
fn serves(served: TpTypes, tp_type: TpType) -> bool {
    match tp_type {
        _ if served.is_empty() => true,
        TpType::Rtp => served.contains(TpTypes::RTP),
        TpType::Ctp => served.contains(TpTypes::CTP),
        _ => true,
    }
}
