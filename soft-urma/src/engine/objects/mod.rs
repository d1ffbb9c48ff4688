//! The control calls, with the checks that liburma's front end makes before a provider sees them.

mod events;
mod group;
mod jetty;
mod jfc;
mod jfr;
mod jfs;
mod life_cycle;
mod memory;
mod option;
mod target;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use urma_provider_api::{
    ContextTag, Element, Error, JettyGrpHandle, JettyHandle, JfcHandle, JfrHandle, JfsHandle,
    NotifierHandle, Notify, Result, TargetHandle, TargetSegHandle, Token, TokenIdHandle,
    TokenPolicy,
};

use self::group::Group;
pub(crate) use self::life_cycle::Queue;
use self::life_cycle::Queues;
use self::target::Target;
use super::table::Table;
use super::{Engine, Topic};

/// What the application holds handles to. The data path's state lives elsewhere in the engine.
pub(crate) struct Objects {
    jfcs: Queues<JfcHandle>,
    pub(super) jfss: Queues<JfsHandle>,
    pub(super) jfrs: Queues<JfrHandle>,
    pub(super) jetties: Queues<JettyHandle>,
    groups: Table<JettyGrpHandle, Group>,
    pub(super) targets: Table<TargetHandle, Target>,
    /// The token id and token of each.
    pub(super) imported_segs: Table<TargetSegHandle, (u32, Token)>,
    token_ids: Table<TokenIdHandle, u32>,
    notifiers: Table<NotifierHandle, VecDeque<Notify>>,
    /// Asynchronous events that were handed out and hold up their object's deletion (EVT-2).
    unacked_events: FxHashMap<Element, u64>,
    last_jfc_id: u32,
}

impl Objects {
    pub(super) fn new(tag: ContextTag) -> Self {
        Self {
            jfcs: Table::new(tag),
            jfss: Table::new(tag),
            jfrs: Table::new(tag),
            jetties: Table::new(tag),
            groups: Table::new(tag),
            targets: Table::new(tag),
            imported_segs: Table::new(tag),
            token_ids: Table::new(tag),
            notifiers: Table::new(tag),
            unacked_events: FxHashMap::default(),
            last_jfc_id: 0,
        }
    }

    pub(super) fn census(&self) -> [Option<String>; 9] {
        [
            self.jetties.census(),
            self.jfss.census(),
            self.jfrs.census(),
            self.jfcs.census(),
            self.groups.census(),
            self.targets.census(),
            self.imported_segs.census(),
            self.token_ids.census(),
            self.notifiers.census(),
        ]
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

impl Engine {
    /// The token that an import will show.
    fn token_to_show(&mut self, policy: TokenPolicy, token: Option<Token>) -> Result<Token> {
        if token.is_none() && policy != TokenPolicy::None {
            return Err(Error::invalid(format!(
                "token_policy is {policy}, so the import needs a token [TOK-3]"
            )));
        }
        let token = token.unwrap_or_default();
        if let Err(withheld) = self.limits.check_token_is_sent(policy, token) {
            self.report
                .log(Topic::Call, format_args!("{}", withheld.reason()));
            return Ok(Token::default());
        }
        Ok(token)
    }
}
