//! The life that JFCs, JFSs, JFRs and jetties share: allocated, active, inactive again, freed.

use urma_provider_api::{Element, Error, Opt, Result, Status};

use super::Objects;
use super::option::Field;
use crate::engine::Engine;
use crate::engine::table::{Handle, Table};
use crate::limits::MAX_QUEUES;
use crate::net::Link;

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

    fn table(objects: &mut Objects) -> &mut Queues<Self>;
    fn element(self) -> Element;
    fn is_non_blocking(cfg: &Self::Cfg) -> bool;
    fn field(cfg: &mut Self::Cfg, opt: Opt) -> Option<Field<'_>>;
    fn indexes(engine: &Engine, key: Self::Key) -> [u64; 2];

    fn asked_id(_: &Self::Cfg) -> u32 {
        0
    }

    /// Checks the configuration and makes the queue, or changes nothing.
    fn start(
        self,
        engine: &mut Engine,
        cfg: Self::Cfg,
        id: u32,
        link: &mut dyn Link,
    ) -> Result<(Active<Self>, Self::Info)>;

    /// Refuses while something else needs the queue.
    fn check_unused(_: &Engine, _: Self::Key) -> Result<()> {
        Ok(())
    }

    /// Completion events that were handed out and not acknowledged.
    fn unacked_completion_events(_: &Engine, _: Self::Key) -> u64 {
        0
    }

    fn stop(engine: &mut Engine, key: Self::Key, link: &mut dyn Link);
}

pub(crate) type Queues<Q> = Table<Q, Staged<Q>>;

/// A queue as it was asked for, and as it was granted if it is active.
pub(crate) struct Staged<Q: Queue> {
    pub(super) cfg: Q::Cfg,
    pub(super) id: u32,
    pub(super) active: Option<Active<Q>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Active<Q: Queue> {
    pub(super) key: Q::Key,
    pub(super) id: u32,
    pub(super) cfg: Q::Cfg,
}

impl<Q: Queue> Queues<Q> {
    pub(super) fn active(&self, queue: Q) -> Result<&Active<Q>> {
        self.get(queue)?
            .active
            .as_ref()
            .ok_or_else(|| Error::invalid(format!("the {} is not active [OPT-3]", Q::NOUN)))
    }

    pub(in crate::engine) fn live(&self, queue: Q) -> Result<Q::Key> {
        Ok(self.active(queue)?.key)
    }

    pub(super) fn inactive(&mut self, queue: Q) -> Result<&mut Staged<Q>> {
        let staged = self.get_mut(queue)?;
        match staged.active {
            None => Ok(staged),
            Some(_) => Err(Error::invalid(format!(
                "the {} is active [OPT-2, OPT-3]",
                Q::NOUN
            ))),
        }
    }
}

impl Engine {
    pub(crate) fn alloc<Q: Queue>(&mut self, cfg: &Q::Cfg) -> Result<Q> {
        let table = Q::table(&mut self.objects);
        MAX_QUEUES.check_room(Q::CAPABILITY, table.len())?;
        Ok(table.insert(Staged {
            cfg: *cfg,
            id: Q::asked_id(cfg),
            active: None,
        }))
    }

    pub(crate) fn activate<Q: Queue>(&mut self, queue: Q, link: &mut dyn Link) -> Result<Q::Info> {
        self.device.check_alive()?;
        let &mut Staged { cfg, id, .. } = Q::table(&mut self.objects).inactive(queue)?;
        let (active, info) = queue.start(self, cfg, id, link)?;
        Q::table(&mut self.objects).get_mut(queue)?.active = Some(active);
        Ok(info)
    }

    /// Gives EAGAIN, and changes nothing, while events about the queue are unacknowledged.
    pub(crate) fn deactivate<Q: Queue>(&mut self, queue: Q, link: &mut dyn Link) -> Result<()> {
        let Active { key, id, .. } = *Q::table(&mut self.objects).active(queue)?;
        Q::check_unused(self, key)?;
        self.retire_element(
            queue.element(),
            Q::unacked_completion_events(self, key),
            format_args!("{} {id}", Q::NOUN),
        )?;
        Q::stop(self, key, link);
        Q::table(&mut self.objects).get_mut(queue)?.active = None;
        Ok(())
    }

    pub(crate) fn free<Q: Queue>(&mut self, queue: Q) -> Result<()> {
        let table = Q::table(&mut self.objects);
        table.inactive(queue)?;
        table.remove(queue).map(drop)
    }

    pub(crate) fn create<Q: Queue>(
        &mut self,
        cfg: &Q::Cfg,
        link: &mut dyn Link,
    ) -> Result<Q::Info> {
        let queue = self.alloc::<Q>(cfg)?;
        self.activate(queue, link)
            .or_else(|error| self.free(queue).and(Err(error)))
    }

    /// Whether its deletion fails instead of waiting for acknowledgements (DEL-7).
    pub(crate) fn is_non_blocking<Q: Queue>(&mut self, queue: Q) -> bool {
        Q::table(&mut self.objects)
            .find(queue)
            .is_some_and(|staged| Q::is_non_blocking(&staged.cfg))
    }

    /// Drops the events about an object that is going, unless some await their acknowledgement.
    pub(super) fn retire_element(
        &mut self,
        element: Element,
        other_unacked: u64,
        name: std::fmt::Arguments<'_>,
    ) -> Result<()> {
        let unacked = other_unacked + self.objects.unacked_events.get(&element).unwrap_or(&0);
        if unacked > 0 {
            let reason =
                format!("{name} has {unacked} events that were never acknowledged [JFC-14, EVT-2]");
            return Err(Error::new(Status::EAGAIN, reason));
        }
        self.completions.withdraw(element);
        Ok(())
    }
}
