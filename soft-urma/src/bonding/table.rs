//! The objects of one kind, by the handles that the application has.

use rustc_hash::FxHashMap;
use urma_provider_api::{
    ContextTag, Error, JettyHandle, JfcHandle, JfceHandle, JfrHandle, JfsHandle, Result, SegHandle,
    TargetHandle, TargetSegHandle, TokenIdHandle,
};

pub(super) trait Handle: Copy + Eq + std::hash::Hash {
    const NOUN: &'static str;

    fn make(context: ContextTag, key: u64) -> Self;
}

macro_rules! handles {
    ($($handle:ident $noun:literal,)*) => {$(
        impl Handle for $handle {
            const NOUN: &'static str = $noun;

            fn make(context: ContextTag, key: u64) -> Self {
                Self::new(context, key)
            }
        }
    )*};
}

handles! {
    JfceHandle "JFCE",
    JfcHandle "JFC",
    JfsHandle "JFS",
    JfrHandle "JFR",
    JettyHandle "jetty",
    TargetHandle "imported queue",
    SegHandle "segment",
    TargetSegHandle "imported segment",
    TokenIdHandle "token id",
}

pub(super) struct Table<H, T> {
    tag: ContextTag,
    last_key: u64,
    objects: FxHashMap<H, T>,
}

impl<H: Handle, T> Table<H, T> {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            tag,
            last_key: 0,
            objects: FxHashMap::default(),
        }
    }

    pub(super) fn insert(&mut self, object: T) -> H {
        self.insert_with(|_| object)
    }

    /// For an object that knows its own handle.
    pub(super) fn insert_with(&mut self, make: impl FnOnce(H) -> T) -> H {
        self.last_key += 1;
        let handle = H::make(self.tag, self.last_key);
        self.objects.insert(handle, make(handle));
        handle
    }

    pub(super) fn get(&self, handle: H) -> Result<&T> {
        self.objects.get(&handle).ok_or_else(missing::<H>)
    }

    pub(super) fn get_mut(&mut self, handle: H) -> Result<&mut T> {
        self.objects.get_mut(&handle).ok_or_else(missing::<H>)
    }

    pub(super) fn remove(&mut self, handle: H) -> Result<T> {
        self.objects.remove(&handle).ok_or_else(missing::<H>)
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &T> {
        self.objects.values()
    }

    pub(super) fn tag(&self) -> ContextTag {
        self.tag
    }

    /// How many there are, in words, if any.
    pub(super) fn census(&self) -> Option<String> {
        let count = self.objects.len();
        (count > 0).then(|| format!("{count} {}", H::NOUN))
    }
}

#[cold]
fn missing<H: Handle>() -> Error {
    Error::invalid(format!(
        "the {} has been deleted, or belongs to another context",
        H::NOUN
    ))
}
