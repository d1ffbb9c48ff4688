//! The life that JFCs, JFSs, JFRs and jetties share: allocated, active, inactive again, freed.

use urma_provider_api::{Element, Opt, Result};

use super::Control;
use super::field::Field;
use super::objects::Objects;
use super::staged::{Active, Queues, Staged};
use crate::engine::table::Handle;
use crate::limits::{Limit, Limits};

/// A queue that has become active, and what its creator is told.
type Started<Q> = (
    Active<<Q as Queue>::Cfg, <Q as Queue>::Key>,
    <Q as Queue>::Info,
);

/// A kind of queue, named by its handle.
pub(crate) trait Queue: Handle {
    type Cfg: Copy;
    /// Finds the data path's state of an active one.
    type Key: Copy;
    type Info;
    /// The capability that limits their number.
    const CAPABILITY: &str;
    /// The options that stand for its id, and for its producer and consumer indexes.
    const ID_OPTS: &[Opt];
    const INDEX_OPTS: [Opt; 2];

    fn most(limits: &Limits) -> Limit;
    fn table(objects: &mut Objects) -> &mut Queues<Self, Self::Cfg, Self::Key>;
    fn element(self) -> Element;
    fn is_non_blocking(cfg: &Self::Cfg) -> bool;
    fn field(cfg: &mut Self::Cfg, opt: Opt) -> Option<Field<'_>>;
    fn indexes(control: &Control<'_>, key: Self::Key) -> [u64; 2];

    fn asked_id(_: &Self::Cfg) -> u32 {
        0
    }

    /// Checks the configuration and makes the queue, or changes nothing.
    fn start(self, control: &mut Control<'_>, cfg: Self::Cfg, id: u32) -> Result<Started<Self>>;

    /// Refuses while something else needs the queue.
    fn check_unused(_: &Control<'_>, _: Self::Key) -> Result<()> {
        Ok(())
    }

    /// Completion events that were handed out and not acknowledged.
    fn unacked_completion_events(_: &Control<'_>, _: Self::Key) -> u64 {
        0
    }

    fn stop(control: &mut Control<'_>, key: Self::Key);
}

pub(crate) fn alloc<Q: Queue>(control: &mut Control<'_>, cfg: &Q::Cfg) -> Result<Q> {
    let table = Q::table(control.objects);
    Q::most(&control.commons.limits).check_room(Q::CAPABILITY, table.len())?;
    Ok(table.insert(Staged {
        cfg: *cfg,
        id: Q::asked_id(cfg),
        active: None,
    }))
}

pub(crate) fn activate<Q: Queue>(control: &mut Control<'_>, queue: Q) -> Result<Q::Info> {
    control.commons.device.check_alive()?;
    let &mut Staged { cfg, id, .. } = Q::table(control.objects).inactive(queue)?;
    let (active, info) = queue.start(control, cfg, id)?;
    Q::table(control.objects).get_mut(queue)?.active = Some(active);
    Ok(info)
}

/// Gives EAGAIN, and changes nothing, while events about the queue are unacknowledged.
pub(crate) fn deactivate<Q: Queue>(control: &mut Control<'_>, queue: Q) -> Result<()> {
    let Active { key, id, .. } = *Q::table(control.objects).active(queue)?;
    Q::check_unused(control, key)?;
    let unacked = Q::unacked_completion_events(control, key);
    control.commons.completions.retire(
        queue.element(),
        unacked,
        format_args!("{} {id}", Q::NOUN),
    )?;
    Q::stop(control, key);
    Q::table(control.objects).get_mut(queue)?.active = None;
    Ok(())
}

pub(crate) fn free<Q: Queue>(control: &mut Control<'_>, queue: Q) -> Result<()> {
    let table = Q::table(control.objects);
    table.inactive(queue)?;
    table.remove(queue).map(drop)
}

pub(crate) fn create<Q: Queue>(control: &mut Control<'_>, cfg: &Q::Cfg) -> Result<Q::Info> {
    let queue = alloc::<Q>(control, cfg)?;
    activate(control, queue).or_else(|error| free(control, queue).and(Err(error)))
}

/// Whether its deletion fails instead of waiting for acknowledgements (DEL-7).
pub(crate) fn is_non_blocking<Q: Queue>(control: &mut Control<'_>, queue: Q) -> bool {
    Q::table(control.objects)
        .find(queue)
        .is_some_and(|staged| Q::is_non_blocking(&staged.cfg))
}
