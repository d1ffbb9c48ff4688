//! One object of the bonding device, as the objects that stand for it on the members.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use urma_provider_api::{Error, Ops, Result};

use super::topology::Member;
use crate::sync::global::AtomicUsize;

/// A member with an open context.
pub(super) struct Lane {
    pub(super) member: Member,
    pub(super) ops: Arc<dyn Ops>,
}

impl Lane {
    pub(super) fn index(&self) -> u8 {
        self.member.index
    }
}

type Delete<T> = fn(&dyn Ops, T) -> Result<()>;

/// Clones share the members' objects, which go with the last of them.
#[derive(Clone)]
pub(super) struct Spread<T: Copy>(Arc<Parts<T>>);

struct Parts<T: Copy> {
    parts: Vec<(Arc<Lane>, T)>,
    delete: Delete<T>,
    /// How many of them, from the first, have been deleted.
    deleted: AtomicUsize,
}

impl<T: Copy> Spread<T> {
    /// If one cannot be made, the earlier ones are deleted again.
    pub(super) fn create<'a>(
        lanes: impl IntoIterator<Item = &'a Arc<Lane>>,
        mut create: impl FnMut(&Lane) -> Result<T>,
        delete: Delete<T>,
    ) -> Result<Self> {
        let mut made = Parts {
            parts: Vec::new(),
            delete,
            deleted: AtomicUsize::new(0),
        };
        for lane in lanes {
            made.parts.push((lane.clone(), create(lane)?));
        }
        Ok(Self(Arc::new(made)))
    }

    /// In order of preference.
    pub(super) fn iter(&self) -> impl Iterator<Item = (&Lane, T)> + Clone {
        self.0.parts.iter().map(|(lane, part)| (&**lane, *part))
    }

    /// For an object that cannot be without members: a context has at least one open.
    pub(super) fn first(&self) -> (&Lane, T) {
        let (lane, part) = &self.0.parts[0];
        (lane, *part)
    }

    /// The time on the members' clock.
    pub(super) fn now(&self) -> Instant {
        self.first().0.ops.now()
    }

    pub(super) fn indices(&self) -> impl Iterator<Item = u8> + Clone {
        self.iter().map(|(lane, _)| lane.index())
    }

    pub(super) fn len(&self) -> usize {
        self.0.parts.len()
    }

    pub(super) fn find(&self, index: u8) -> Option<(&Lane, T)> {
        self.iter().find(|(lane, _)| lane.index() == index)
    }

    /// Its part on that member. `what` names it in the error.
    pub(super) fn on(&self, index: u8, what: &str) -> Result<T> {
        match self.find(index) {
            Some((_, part)) => Ok(part),
            None => Err(Error::invalid(format!(
                "{what} is not on member {index} of the bonding device; use port lists that agree"
            ))),
        }
    }

    /// Makes a call on every member, whatever the others say, and gives the last error.
    pub(super) fn each(&self, call: impl Fn(&dyn Ops, T) -> Result<()>) -> Result<()> {
        let errors = self
            .iter()
            .filter_map(|(lane, part)| call(&*lane.ops, part).err());
        errors.last().map_or(Ok(()), Err)
    }

    /// Deletes them now. After an error, a second call goes on where this one stopped.
    pub(super) fn delete(&self) -> Result<()> {
        self.0.delete()
    }
}

impl<T: Copy> Parts<T> {
    fn delete(&self) -> Result<()> {
        while let Some((lane, part)) = self.parts.get(self.deleted.load(Relaxed)) {
            (self.delete)(&*lane.ops, *part)?;
            self.deleted.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}

impl<T: Copy> Drop for Parts<T> {
    fn drop(&mut self) {
        _ = self.delete();
    }
}
