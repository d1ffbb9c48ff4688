//! The control room: the objects that an application holds handles to, and the calls on them, with
//! the checks that liburma's front end makes before a provider sees them.
//!
//! Each call is a function of a [`Control`], in the module of its kind of object.

pub(crate) mod events;
mod field;
pub(crate) mod group;
pub(super) mod health;
mod ids;
pub(crate) mod jetty;
pub(crate) mod jfc;
pub(crate) mod jfr;
pub(crate) mod jfs;
pub(crate) mod life_cycle;
pub(crate) mod notifier;
mod objects;
pub(crate) mod option;
pub(crate) mod segment;
mod staged;
pub(crate) mod target;

pub(super) use objects::Objects;
pub(crate) use objects::{RecvHandle, SendHandle};
use urma_provider_api::{Error, JettyId, Result, Token, TokenPolicy};

use super::commons::Commons;
use super::initiator::Initiator;
use super::peers::Peers;
use super::recv::RecvQueues;
use super::responder::{Below, Responder};
use super::send::SendQueues;
use crate::limits::Feature;
use crate::net::Link;

/// The rooms, lent for one call. Each still guards its own state.
pub(crate) struct Control<'a> {
    pub(super) objects: &'a mut Objects,
    pub(super) initiator: &'a mut Initiator,
    pub(super) responder: &'a mut Responder,
    pub(super) send: &'a mut SendQueues,
    pub(super) recv: &'a mut RecvQueues,
    pub(super) peers: &'a mut Peers,
    pub(super) commons: &'a mut Commons,
    pub(super) link: &'a mut dyn Link,
}

impl Control<'_> {
    pub(crate) fn require(&self, feature: Feature) -> Result<()> {
        self.commons.limits.require(feature)
    }

    /// The objects that the context still owns, in words, if any (DEL-1).
    pub(crate) fn census(&self) -> Option<String> {
        let objects = &self.objects;
        let [targets, imported_segs] = self.send.imports().census();
        let kinds = [
            objects.jetties.census(),
            objects.jfss.census(),
            objects.jfrs.census(),
            objects.jfcs.census(),
            self.recv.group_census(),
            targets,
            imported_segs,
            objects.token_ids.census(),
            objects.notifiers.census(),
            self.commons.segments.census(),
            self.commons.completions.jfce_census(),
        ];
        let kinds: Vec<_> = kinds.into_iter().flatten().collect();
        (!kinds.is_empty()).then(|| kinds.join(", "))
    }

    fn jetty_id(&self, id: u32) -> JettyId {
        JettyId::new(self.commons.info.eid, self.commons.info.uasid, id)
    }

    /// Takes the id asked for, or any for 0.
    fn take_id(&mut self, asked: u32) -> Result<u32> {
        self.objects.ids.take(asked, self.link)
    }

    fn release_id(&mut self, id: u32) {
        self.objects.ids.release(id, self.link);
    }

    fn responder(&mut self) -> (&mut Responder, Below<'_>) {
        (
            self.responder,
            Below {
                recv: self.recv,
                peers: self.peers,
                commons: self.commons,
            },
        )
    }

    /// The token that an import will show.
    fn token_to_show(&mut self, policy: TokenPolicy, token: Option<Token>) -> Result<Token> {
        if token.is_none() && policy != TokenPolicy::None {
            return Err(Error::invalid(format!(
                "token_policy is {policy}, so the import needs a token [TOK-3]"
            )));
        }
        let token = token.unwrap_or_default();
        if let Err(unsent) = self.commons.limits.check_token_is_sent(policy, token) {
            // No finding: if the owner wants the token, requests fail here as they do on udma.
            self.commons.report.warn_once("TOK-8", unsent.reason());
            return Ok(Token::default());
        }
        Ok(token)
    }
}

fn check_token_policy(policy: TokenPolicy) -> Result<()> {
    match policy {
        TokenPolicy::None | TokenPolicy::PlainText => Ok(()),
        _ => Err(Error::invalid(format!(
            "token_policy is {policy}, which no device supports; use NONE or PLAIN_TEXT [TOK-2]"
        ))),
    }
}
