//! The cases, by area.
//!
//! No case depends on how fast the machine is. Absence is shown by ordering a later operation
//! behind the absent one where that is possible, and time is given a lower bound only, but for the
//! 30 s of IMP-8.

mod async_events;
mod bind;
mod create;
mod delete;
mod flush;
mod groups;
mod ids;
mod import;
mod init;
mod isolation;
mod jfc;
mod jfce;
mod largest;
mod limits;
mod matrix;
mod notifier;
mod operations;
mod options;
mod order;
mod peer;
mod post;
mod retry;
mod segments;
mod states;
mod teardown;
mod threads;
mod tokens;

use std::sync::LazyLock;

use crate::Case;
use crate::case::Catalog;

/// What every area uses.
mod prelude {
    pub(super) use urma_provider_api::*;

    pub(super) use crate::Tier;
    pub(super) use crate::case::Catalog;
    pub(super) use crate::check::{Check, fails, failure, invalid, joined, refusal, refused};
    pub(super) use crate::fixture::*;

    /// A driver may refuse this order type, by chip.
    pub(super) fn need_ot(t: &Bench) -> Check {
        let reported = t.cap().rc_order_cap.contains(OrderTypes::OT);
        t.need(reported, "the order type OT")
    }

    /// Long enough to take several packets on any path, short enough for any device's WRITE.
    pub(super) fn bulk_len(t: &Bench) -> u32 {
        t.cap()
            .max_write_size
            .min(t.cap().max_read_size)
            .min(200_003)
    }
}

/// Every case of both tiers.
pub fn cases() -> &'static [Case] {
    type Area = (&'static str, fn(&mut Catalog));
    const AREAS: &[Area] = &[
        ("init", init::add),
        ("jfc", jfc::add),
        ("jfce", jfce::add),
        ("create", create::add),
        ("ids", ids::add),
        ("states", states::add),
        ("flush", flush::add),
        ("import", import::add),
        ("bind", bind::add),
        ("notifier", notifier::add),
        ("segments", segments::add),
        ("tokens", tokens::add),
        ("operations", operations::add),
        ("post", post::add),
        ("order", order::add),
        ("retry", retry::add),
        ("peer", peer::add),
        ("groups", groups::add),
        ("async_events", async_events::add),
        ("options", options::add),
        ("delete", delete::add),
        ("teardown", teardown::add),
        ("isolation", isolation::add),
        ("threads", threads::add),
        ("limits", limits::add),
        ("largest", largest::add),
    ];
    static CASES: LazyLock<Vec<Case>> = LazyLock::new(|| {
        let mut catalog = Catalog::default();
        matrix::add(&mut catalog);
        for (area, add) in AREAS {
            catalog.area = area;
            add(&mut catalog);
        }
        catalog.cases
    });
    &CASES
}
