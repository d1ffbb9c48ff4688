//! Requests of one queue whose outcome at the target depends on an order that nothing promises.

use std::ops::Range;

use super::queue::{Queue, Watched};
use crate::check::journal::Journal;
use crate::check::memory::{LoanId, Loans, common};
use crate::check::request::{Bytes, Order, Verb};
use crate::check::table::Kind;

/// How far back a request is compared.
const MAX_COMPARED: usize = 256;

/// Reports a request that is in conflict with one in flight.
pub(super) fn check(queue: &mut Queue, later: &Watched, loans: &Loans, journal: &Journal) {
    let Some((earlier, bytes)) = find(queue, later, loans) else {
        return;
    };
    let could_be_seen = earlier.could_be_seen(loans);
    let (earlier, moment) = (earlier.request.clone(), earlier.moment);
    let (kind, by) = if later.request.order_behind(&earlier) == Order::Disputed {
        (Kind::FenceOrdersWrites, "only a fence orders them")
    } else if !moment.is_same_thread(later.moment) {
        (
            Kind::PossibleConflict,
            "nothing orders them; they come from two threads",
        )
    } else if could_be_seen && queue.pace.may_have_waited_since(moment) {
        (
            Kind::PossibleConflict,
            "nothing orders them, unless the program waited for a word from the target",
        )
    } else {
        (Kind::UnorderedConflict, "nothing orders them")
    };
    let (first, second, bytes) = (earlier.label, later.summary.label, Bytes(&bytes));
    journal.note_calls(
        kind,
        format_args!(
            "{second} and, before it, {first} both touch {bytes} of their target, and {by}"
        ),
        &[later.request.posted(), earlier.posted_earlier()],
    );
}

/// Looks among the requests since a peer was last heard from. A peer's message may be the reply
/// that tells the program of the others' end.
fn find<'a>(
    queue: &'a Queue,
    later: &Watched,
    loans: &Loans,
) -> Option<(&'a Watched, Range<usize>)> {
    let remote = later.request.remote.as_ref();
    let remote = remote.filter(|_| !later.request.position.is_rc)?;
    let unanswered = queue
        .newest_first()
        .take_while(|earlier| earlier.messages == later.messages);
    for earlier in unanswered.take(MAX_COMPARED) {
        let other = earlier.request.remote.as_ref();
        let Some(other) = other.filter(|other| other.segment == remote.segment) else {
            continue;
        };
        let bytes = common(&remote.range, &other.range);
        let order = later.request.order_behind(&earlier.request);
        if bytes.is_empty() || matches!(order, Order::AfterEnd | Order::AtTarget) {
            continue;
        }
        let commutes = match (earlier.summary.label.verb, later.summary.label.verb) {
            (Verb::Read, Verb::Read) | (Verb::Atomic, Verb::Atomic) => true,
            (Verb::Write, Verb::Write) => write_the_same(earlier, later, &bytes, loans),
            _ => false,
        };
        if !commutes {
            return Some((earlier, bytes));
        }
        // Whatever lies further back was compared with that one.
        if bytes == remote.range
            && later.request.position.place_order == earlier.request.position.place_order
        {
            break;
        }
    }
    None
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
