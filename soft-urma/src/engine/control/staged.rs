//! Queues by handle, each as it was asked for, and as it was granted if it is active.

use urma_provider_api::{Error, Result};

use crate::engine::table::{Handle, Table};

/// Queues with handles `H` and configurations `C`. `K` finds an active one in its room.
pub(crate) type Queues<H, C, K> = Table<H, Staged<C, K>>;

#[derive(Clone, Copy)]
pub(crate) struct Staged<C, K> {
    pub(super) cfg: C,
    pub(super) id: u32,
    pub(super) active: Option<Active<C, K>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Active<C, K> {
    pub(super) key: K,
    pub(super) id: u32,
    pub(super) cfg: C,
}

impl<H: Handle, C, K: Copy> Queues<H, C, K> {
    #[inline]
    pub(super) fn active(&self, queue: H) -> Result<&Active<C, K>> {
        let inactive = || Error::invalid(format!("the {} is not active [OPT-3]", H::NOUN));
        self.get(queue)?.active.as_ref().ok_or_else(inactive)
    }

    #[inline]
    pub(super) fn live(&self, queue: H) -> Result<K> {
        Ok(self.active(queue)?.key)
    }

    pub(super) fn all_live(&self) -> Vec<K> {
        self.values()
            .filter_map(|staged| Some(staged.active.as_ref()?.key))
            .collect()
    }

    pub(super) fn inactive(&mut self, queue: H) -> Result<&mut Staged<C, K>> {
        let staged = self.get_mut(queue)?;
        match staged.active {
            None => Ok(staged),
            Some(_) => Err(Error::invalid(format!(
                "the {} is active [OPT-2, OPT-3]",
                H::NOUN
            ))),
        }
    }
}
