//! Tokens, and the ids that they guard.

use std::sync::Arc;

use urma_provider_api::{TokenIdFlags, TokenIdHandle, TokenIdInfo, TokenPolicy};

use crate::{Context, Result, Token};

/// A token id for several segments to share (SEG-6), so that they use up only one of the device's.
/// A SEND_INVALIDATE of one of them revokes them all.
#[derive(Clone)]
pub struct TokenId(Arc<Allocation>);

struct Allocation {
    info: TokenIdInfo,
    context: Context,
}

impl TokenId {
    /// Allocates an id. Pass no flags: that gives the device's default kind, which on udma serves
    /// any number of page-aligned segments. [`TokenIdFlags::MULTI_SEG`] asks for the same kind, but
    /// is refused unless the device reports the feature (SEG-5).
    pub fn new(context: &Context, flags: TokenIdFlags) -> Result<Self> {
        let info = match flags.is_empty() {
            true => context.ops().alloc_token_id(),
            false => context.ops().alloc_token_id_ex(flags),
        }?;
        let context = context.clone();
        Ok(Self(Arc::new(Allocation { info, context })))
    }

    /// The number that peers send.
    pub fn id(&self) -> u32 {
        self.0.info.token_id
    }

    pub(crate) fn handle(&self) -> TokenIdHandle {
        self.0.info.handle
    }
}

debug_as!(TokenId, |token_id| token_id.id());

impl Drop for Allocation {
    fn drop(&mut self) {
        let freed = self.context.ops().free_token_id(self.info.handle);
        leak_on_error!(freed, "a token id", self.context);
    }
}

pub(crate) fn random_token() -> Token {
    Token(rand::random())
}

pub(crate) fn policy_of(token: Option<Token>) -> TokenPolicy {
    match token {
        Some(_) => TokenPolicy::PlainText,
        None => TokenPolicy::None,
    }
}
