//! Objects by handle. A stale or foreign handle is an error, never another object.

use std::marker::PhantomData;

use slotmap::{DefaultKey, Key, KeyData, SlotMap};
use urma_provider_api::{
    ContextTag, Error, JettyGrpHandle, JettyHandle, JfcHandle, JfceHandle, JfrHandle, JfsHandle,
    NotifierHandle, Result, SegHandle, TargetHandle, TargetSegHandle, TokenIdHandle,
};

pub(crate) trait Handle: Copy {
    const NOUN: &str;
    fn join(context: ContextTag, key: u64) -> Self;
    fn split(self) -> (ContextTag, u64);
}

macro_rules! handles {
    ($($handle:ty: $noun:literal,)*) => {$(
        impl Handle for $handle {
            const NOUN: &str = $noun;

            fn join(context: ContextTag, key: u64) -> Self {
                Self::new(context, key)
            }

            fn split(self) -> (ContextTag, u64) {
                (self.context(), self.key())
            }
        }
    )*};
}

handles! {
    JfcHandle: "JFC",
    JfceHandle: "JFCE",
    JfsHandle: "JFS",
    JfrHandle: "JFR",
    JettyHandle: "jetty",
    JettyGrpHandle: "jetty group",
    TargetHandle: "imported queue",
    SegHandle: "segment",
    TargetSegHandle: "imported segment",
    TokenIdHandle: "token id",
    NotifierHandle: "notifier",
}

pub(crate) struct Table<H, T> {
    tag: ContextTag,
    slots: SlotMap<DefaultKey, T>,
    handle: PhantomData<H>,
}

impl<H: Handle, T> Table<H, T> {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            tag,
            slots: SlotMap::new(),
            handle: PhantomData,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    /// What it holds, in words, if anything.
    pub(super) fn census(&self) -> Option<String> {
        (self.len() > 0).then(|| format!("{} ({})", H::NOUN, self.len()))
    }

    pub(super) fn insert(&mut self, value: T) -> H {
        H::join(self.tag, self.slots.insert(value).data().as_ffi())
    }

    pub(super) fn is_foreign(&self, handle: H) -> bool {
        handle.split().0 != self.tag
    }

    fn key(&self, handle: H) -> DefaultKey {
        if self.is_foreign(handle) {
            DefaultKey::null()
        } else {
            KeyData::from_ffi(handle.split().1).into()
        }
    }

    pub(super) fn find(&self, handle: H) -> Option<&T> {
        self.slots.get(self.key(handle))
    }

    pub(super) fn find_mut(&mut self, handle: H) -> Option<&mut T> {
        self.slots.get_mut(self.key(handle))
    }

    pub(super) fn get(&self, handle: H) -> Result<&T> {
        self.find(handle)
            .ok_or_else(|| missing::<H>(self.is_foreign(handle)))
    }

    pub(super) fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        let foreign = self.is_foreign(handle);
        self.find_mut(handle).ok_or_else(|| missing::<H>(foreign))
    }

    pub(super) fn remove(&mut self, handle: H) -> Result<T> {
        self.slots
            .remove(self.key(handle))
            .ok_or_else(|| missing::<H>(self.is_foreign(handle)))
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.slots.values()
    }

    pub(super) fn clear(&mut self) {
        self.slots.clear();
    }
}

#[cold]
pub(super) fn missing<H: Handle>(foreign: bool) -> Error {
    let why = if foreign {
        "does not belong to this context"
    } else {
        "no longer exists"
    };
    Error::invalid(format!("the {} {why}", H::NOUN))
}
