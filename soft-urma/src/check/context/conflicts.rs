//! Requests of one queue whose outcome at the target depends on an order that nothing promises.

use std::ops::Range;

use super::queue::{Queue, Watched};
use crate::check::journal::Journal;
use crate::check::memory::{LoanId, Loans, common};
use crate::check::request::{Bytes, Order, Verb};
use crate::check::table::Kind;

/// How far back a request is compared.
const MAX_COMPARED: usize = 256;

/// Compares a new request with those in flight since a peer was last heard from. A peer's message
/// may be the reply that tells the program of their end.
pub(super) fn check(queue: &Queue, later: &Watched, loans: &Loans, journal: &Journal) {
    let Some(remote) = later
        .request
        .remote
        .as_ref()
        .filter(|_| !later.request.position.is_rc)
    else {
        return;
    };
    let unanswered = queue
        .newest_first()
        .take_while(|earlier| earlier.messages == later.messages);
    for earlier in unanswered.take(MAX_COMPARED) {
        let Some(other) = earlier
            .request
            .remote
            .as_ref()
            .filter(|other| other.segment == remote.segment)
        else {
            continue;
        };
        let bytes = common(&remote.range, &other.range);
        let kind = match later.request.order_behind(&earlier.request) {
            _ if bytes.is_empty() => continue,
            Order::AfterEnd | Order::AtTarget => continue,
            Order::Disputed => Kind::FenceOrdersWrites,
            Order::None => Kind::UnorderedConflict,
        };
        let commutes = match (earlier.summary.label.verb, later.summary.label.verb) {
            (Verb::Read, Verb::Read) | (Verb::Atomic, Verb::Atomic) => true,
            (Verb::Write, Verb::Write) => write_the_same(earlier, later, &bytes, loans),
            _ => false,
        };
        if !commutes {
            let (first, second) = (earlier.summary.label, later.summary.label);
            let by = if kind == Kind::UnorderedConflict {
                "nothing"
            } else {
                "only a fence"
            };
            return journal.note_calls(
                kind,
                format_args!("{second} and, before it, {first} both touch {} of their target, and {by} orders them", Bytes(&bytes)),
                &[later.request.posted(), earlier.request.posted_earlier()],
            );
        }
        // Whatever lies further back was compared with that one.
        if bytes == remote.range
            && later.request.position.place_order == earlier.request.position.place_order
        {
            return;
        }
    }
}

fn write_the_same(a: &Watched, b: &Watched, remote: &Range<usize>, loans: &Loans) -> bool {
    let (from_a, from_b) = (sources(a, remote), sources(b, remote));
    let is_one_buffer = !from_a.is_empty()
        && from_a
            .iter()
            .map(|(_, range)| range)
            .eq(from_b.iter().map(|(_, range)| range));
    // What is not known is given the benefit of the doubt.
    is_one_buffer
        || payload(a, remote, loans)
            .zip(payload(b, remote, loans))
            .is_none_or(|(a, b)| a == b)
}

/// Where `remote` lies in a WRITE's data.
fn offsets(write: &Watched, remote: &Range<usize>) -> Range<usize> {
    let start = write
        .request
        .remote
        .as_ref()
        .map_or(0, |own| own.range.start);
    remote.start - start..remote.end - start
}

/// The loans and local bytes that a WRITE sends to `remote`.
fn sources(write: &Watched, remote: &Range<usize>) -> Vec<(LoanId, Range<usize>)> {
    let (wanted, mut offset) = (offsets(write, remote), 0);
    let parts = write.loans.iter().filter_map(|(id, local)| {
        let first = offset;
        offset += local.len();
        let part = common(&wanted, &(first..offset));
        (!part.is_empty()).then(|| {
            (
                *id,
                local.start + part.start - first..local.start + part.end - first,
            )
        })
    });
    parts.collect()
}

fn payload(write: &Watched, remote: &Range<usize>, loans: &Loans) -> Option<Vec<u8>> {
    if let Some(inline) = &write.inline {
        return inline.get(offsets(write, remote)).map(<[u8]>::to_vec);
    }
    let sources = sources(write, remote);
    let parts: Option<Vec<_>> = sources
        .iter()
        .map(|(id, local)| loans.bytes(*id, local))
        .collect();
    Some(parts?.concat()).filter(|bytes| bytes.len() == remote.len())
}
