//! Cases, and the catalogue that collects them.

use std::fmt;

use crate::check::Check;
use crate::fixture::Bench;

/// How much authority a case has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tier {
    /// Asserts what upstream documents or does, and that what is undefined in C is refused, as the
    /// traits promise. Every provider should pass.
    Portable,
    /// Asserts this project's choice where upstream is silent, or contradicts itself.
    Pick,
}

impl Tier {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Pick => "pick",
        }
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

type Body = Box<dyn Fn(&Bench) -> Check + Send + Sync>;

/// One situation, and what a provider must do in it.
pub struct Case {
    name: String,
    area: &'static str,
    tier: Tier,
    rules: String,
    pub(crate) alone: bool,
    pub(crate) slow: bool,
    pub(crate) races: bool,
    pub(crate) body: Body,
}

impl Case {
    /// Its full name, such as `write::rc::wrong_token`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first part of its name.
    pub fn area(&self) -> &str {
        self.area
    }

    /// Its tier.
    pub fn tier(&self) -> Tier {
        self.tier
    }

    /// The ids of the rules that it observes, such as `TOK-1`.
    pub fn rules(&self) -> impl Iterator<Item = &str> {
        self.rules.split_whitespace()
    }

    /// Keeps other cases from running meanwhile: this one stops the provider, or is greedy.
    pub(crate) fn alone(&mut self) {
        self.alone = true;
    }

    /// Lets one wait or call take as long as the time limit allows.
    pub(crate) fn slow(&mut self) -> &mut Self {
        self.slow = true;
        self
    }

    /// Says that timing decides which records it gets, so that reports do not compare them.
    pub(crate) fn races(&mut self) {
        self.races = true;
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Collects cases. `rules` is a list of ids with spaces between.
#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) cases: Vec<Case>,
    /// The area of the cases that are added next.
    pub(crate) area: &'static str,
}

impl Catalog {
    pub(crate) fn portable(
        &mut self,
        name: &str,
        rules: &str,
        body: impl Fn(&Bench) -> Check + Send + Sync + 'static,
    ) -> &mut Case {
        self.add(Tier::Portable, name, rules, Box::new(body))
    }

    pub(crate) fn pick(
        &mut self,
        name: &str,
        rules: &str,
        body: impl Fn(&Bench) -> Check + Send + Sync + 'static,
    ) -> &mut Case {
        self.add(Tier::Pick, name, rules, Box::new(body))
    }

    pub(crate) fn add(&mut self, tier: Tier, name: &str, rules: &str, body: Body) -> &mut Case {
        let index = self.cases.len();
        self.cases.push(Case {
            name: format!("{}::{}", self.area, name.to_lowercase()),
            area: self.area,
            tier,
            rules: rules.to_owned(),
            alone: false,
            slow: false,
            races: false,
            body,
        });
        &mut self.cases[index]
    }
}
