//! The table that ties a context's handles to the library's objects.
//!
//! It holds addresses and never follows them.

use std::{collections::HashMap, ptr, sync::atomic::AtomicU32};

use slotmap::{DefaultKey as Key, Key as _, KeyData, SlotMap};
use urma_abi::*;
use urma_provider_api::*;

/// The kinds of object, each before all that it may use.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) enum Kind {
    Jetty,
    JettyGrp,
    Jfs,
    Jfr,
    Jfc,
    Jfce,
    Notifier,
    Target,
    TargetSeg,
    Seg,
    TokenId,
}

/// A handle, and the C type behind it.
pub(crate) trait Handle: Copy {
    type C;
    const KIND: Kind;
    const NOUN: &str;
    fn from_parts(context: ContextTag, key: Key) -> Self;
    fn parts(self) -> (ContextTag, Key);
}

macro_rules! handles {
    ($($handle:ty => $c:ty, $kind:ident, $noun:literal;)*) => {$(
        impl Handle for $handle {
            type C = $c;
            const KIND: Kind = Kind::$kind;
            const NOUN: &str = $noun;

            fn from_parts(context: ContextTag, key: Key) -> Self {
                Self::new(context, key.data().as_ffi())
            }

            fn parts(self) -> (ContextTag, Key) {
                (self.context(), KeyData::from_ffi(self.key()).into())
            }
        }
    )*};
}

handles! {
    JettyHandle => urma_jetty_t, Jetty, "jetty";
    JettyGrpHandle => urma_jetty_grp_t, JettyGrp, "jetty group";
    JfsHandle => urma_jfs_t, Jfs, "JFS";
    JfrHandle => urma_jfr_t, Jfr, "JFR";
    JfcHandle => urma_jfc_t, Jfc, "JFC";
    JfceHandle => urma_jfce_t, Jfce, "JFCE";
    NotifierHandle => urma_notifier_t, Notifier, "notifier";
    TargetHandle => urma_target_jetty_t, Target, "imported queue";
    TargetSegHandle => urma_target_seg_t, TargetSeg, "imported segment";
    SegHandle => urma_target_seg_t, Seg, "segment";
    TokenIdHandle => urma_token_id_t, TokenId, "token id";
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum State {
    Active,
    /// Allocated, but with no queue behind it (OPT-1).
    Inactive,
    /// The library is deleting or deactivating it.
    Leaving,
}

/// What the guards need to know of an object's configuration.
#[derive(Clone, Copy, Default)]
pub(crate) struct Facts {
    /// The addresses of the objects that must outlive it, or 0.
    pub uses: [usize; 5],
    /// For an RC send queue, the address of its bound target, or 0.
    pub connection: Option<usize>,
    pub non_blocking: bool,
}

impl Facts {
    /// The facts of an object that uses one other, or none if that is null.
    pub(crate) fn using<T>(other: *mut T) -> Self {
        Self {
            uses: [other.addr(), 0, 0, 0, 0],
            ..Self::default()
        }
    }
}

pub(crate) struct Object {
    pub kind: Kind,
    pub address: usize,
    pub state: State,
    pub facts: Facts,
    /// A queue's id, once it has had one.
    id: Option<u32>,
    /// How many objects use this one.
    pub users: u32,
    /// Completion events handed out and not yet acknowledged.
    pub unacked: AtomicU32,
    /// For an asynchronous import, the notifier that has yet to report it.
    pub pending_on: Option<NotifierHandle>,
}

impl Object {
    pub(crate) fn pointer<T>(&self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.address)
    }
}

pub(crate) struct Objects {
    pub tag: ContextTag,
    table: SlotMap<Key, Object>,
    by_address: HashMap<usize, Key>,
    by_id: HashMap<(Kind, u32), Key>,
}

impl Objects {
    pub(crate) fn new(tag: ContextTag) -> Self {
        Self {
            tag,
            table: SlotMap::new(),
            by_address: HashMap::new(),
            by_id: HashMap::new(),
        }
    }

    pub(crate) fn insert<H: Handle>(&mut self, pointer: *mut H::C, state: State) -> H {
        let address = pointer.expose_provenance();
        let key = self.table.insert(Object {
            kind: H::KIND,
            address,
            state,
            facts: Facts::default(),
            id: None,
            users: 0,
            unacked: AtomicU32::new(0),
            pending_on: None,
        });
        self.by_address.insert(address, key);
        H::from_parts(self.tag, key)
    }

    pub(crate) fn remove<H: Handle>(&mut self, handle: H) {
        self.set_facts(handle, Facts::default());
        self.set_id(handle, None);
        if let Some(object) = self.table.remove(handle.parts().1) {
            self.by_address.remove(&object.address);
        }
    }

    /// Empties the table, and returns the objects with users before what they use.
    pub(crate) fn take_all(&mut self) -> Vec<Object> {
        self.by_address.clear();
        self.by_id.clear();
        let mut all: Vec<_> = self.table.drain().map(|(_, object)| object).collect();
        all.sort_by_key(|object| object.kind);
        all
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Object> {
        self.table.values()
    }

    /// The object, unless the handle is stale or foreign.
    pub(crate) fn get<H: Handle>(&self, handle: H) -> Result<&Object> {
        let (tag, key) = handle.parts();
        if tag != self.tag {
            return Err(Error::invalid(format!(
                "the {} does not belong to this context",
                H::NOUN
            )));
        }
        let live = |object: &&Object| object.kind == H::KIND && object.state != State::Leaving;
        let object = self.table.get(key).filter(live);
        object.ok_or_else(|| Error::invalid(format!("the {} no longer exists", H::NOUN)))
    }

    /// The object, if it has a queue behind it. A driver follows null pointers in one that has none.
    pub(crate) fn active<H: Handle>(&self, handle: H) -> Result<&Object> {
        let object = self.get(handle)?;
        match object.state {
            State::Active => Ok(object),
            _ => Err(Error::invalid(format!("the {} is not active", H::NOUN))),
        }
    }

    /// Null for `None`.
    pub(crate) fn pointer<H: Handle>(&self, handle: Option<H>) -> Result<*mut H::C> {
        handle.map_or(Ok(ptr::null_mut()), |handle| {
            Ok(self.get(handle)?.pointer())
        })
    }

    /// The handle of the object that the library names by `pointer`.
    pub(crate) fn handle<H: Handle>(&self, pointer: *mut H::C) -> Option<H> {
        let key = *self.by_address.get(&pointer.addr())?;
        (self.table[key].kind == H::KIND).then(|| H::from_parts(self.tag, key))
    }

    /// The queue that a completion record's `user_data` names (CR-3).
    pub(crate) fn queue(&self, address: usize) -> Option<QueueHandle> {
        self.queue_at(*self.by_address.get(&address)?)
    }

    /// The queue that a completion record's `local_id` names (CR-2).
    pub(crate) fn queue_by_id(&self, cr: &Cr) -> Option<QueueHandle> {
        let kind = match (cr.flags.contains(CrFlags::JETTY), cr.is_recv()) {
            (true, _) => Kind::Jetty,
            (false, true) => Kind::Jfr,
            (false, false) => Kind::Jfs,
        };
        self.queue_at(*self.by_id.get(&(kind, cr.local_id))?)
    }

    pub(crate) fn set_id<H: Handle>(&mut self, handle: H, id: Option<u32>) {
        let key = handle.parts().1;
        let Some(object) = self.table.get_mut(key) else {
            return;
        };
        // A deactivated queue's id may be another's by now.
        if let Some(old) = std::mem::replace(&mut object.id, id)
            && self.by_id.get(&(H::KIND, old)) == Some(&key)
        {
            self.by_id.remove(&(H::KIND, old));
        }
        self.by_id.extend(id.map(|id| ((H::KIND, id), key)));
    }

    fn queue_at(&self, key: Key) -> Option<QueueHandle> {
        match self.table[key].kind {
            Kind::Jetty => Some(QueueHandle::Jetty(Handle::from_parts(self.tag, key))),
            Kind::Jfs => Some(QueueHandle::Jfs(Handle::from_parts(self.tag, key))),
            Kind::Jfr => Some(QueueHandle::Jfr(Handle::from_parts(self.tag, key))),
            _ => None,
        }
    }

    /// Changes an object whose handle has been checked.
    pub(crate) fn update<H: Handle>(&mut self, handle: H, change: impl FnOnce(&mut Object)) {
        if let Some(object) = self.table.get_mut(handle.parts().1) {
            change(object);
        }
    }

    /// Records an object's configuration, and keeps the counts of users in step.
    pub(crate) fn set_facts<H: Handle>(&mut self, handle: H, facts: Facts) {
        let Some(object) = self.table.get_mut(handle.parts().1) else {
            return;
        };
        let old = std::mem::replace(&mut object.facts, facts);
        for (addresses, change) in [(facts.uses, 1), (old.uses, -1)] {
            for key in addresses
                .iter()
                .filter_map(|address| self.by_address.get(address))
            {
                let users = &mut self.table[*key].users;
                *users = users.saturating_add_signed(change);
            }
        }
    }
}
