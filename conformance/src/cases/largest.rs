//! The longest transfers and the most objects. These cases are greedy, so each runs alone.

use super::limits::names;
use super::matrix::Verb;
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    transfers(c);
    counts(c);
}

/// A segment that may span gigabytes, in a few megabytes of memory: between its first and its last
/// stretch, all stretches are the same pages.
struct Huge {
    mapping: std::sync::Arc<Mapping>,
    info: SegInfo,
    /// The stretches that stand for all the others: first, one in the middle, and last.
    samples: Vec<(usize, usize)>,
}

impl Huge {
    fn new(node: &Node, len: u32, fill: u8) -> Check<Self> {
        // A prime number of pages, so that no offset that is wrong by a power of two goes unseen.
        let (len, stride) = (len as usize, 509 * page_size());
        let size = (len + 1).next_multiple_of(page_size());
        let folded = (len / stride).saturating_sub(2);
        let mapping = node.map_as(Layout {
            len: size,
            stride,
            folds: folded,
        })?;
        let mut samples = vec![(0, size)];
        if folded > 0 {
            let last = (folded + 1) * stride;
            samples = vec![(0, stride), (stride, stride), (last, size - last)];
        }
        for (index, &(offset, len)) in (0..).zip(&samples) {
            let pattern: Vec<u8> = (0..251)
                .map(|byte: u8| byte.wrapping_mul(fill) ^ index)
                .collect();
            mapping.write(offset, &pattern.repeat(len.div_ceil(251))[..len]);
        }
        let info = node.register(&SegCfg::new(mapping.address(), size as u64, ALL_ACCESS))?;
        Ok(Self {
            mapping,
            info,
            samples,
        })
    }

    fn sge(&self, len: u32) -> [Sge; 1] {
        [Sge::new(self.info.seg.va, len, Some(self.info.handle))]
    }

    fn sampled(&self) -> Vec<u8> {
        let parts: Vec<_> = self
            .samples
            .iter()
            .map(|&(at, len)| self.mapping.read(at, len))
            .collect();
        parts.concat()
    }
}

/// Moves `len` bytes, and checks that all or nothing arrived, as the returned status says.
fn transfer(t: &Bench, verb: Verb, len: u32) -> Check<CrStatus> {
    let (a, b) = t.pair(Mode::Rm)?;
    let (ours, theirs) = (Huge::new(&a.node, len, 3)?, Huge::new(&b.node, len, 5)?);
    let (from, to) = if verb == Verb::Read {
        (&theirs, &ours)
    } else {
        (&ours, &theirs)
    };
    let mut expected = to.sampled();
    let (local, remote) = (
        &ours.sge(len),
        a.node.import_as(&theirs.info.seg, None)?.at(0, len),
    );
    b.recv(&theirs.sge(len), 1)?;
    let op = match verb {
        Verb::Send => Op::Send { src: local },
        Verb::Write => Op::Write {
            src: local,
            dst: remote,
        },
        _ => Op::Read {
            src: remote,
            dst: local,
        },
    };
    a.post(&[a.wr(op, 1)])?;
    let cr = a.sent(1)?;
    if cr.status == CrStatus::SUCCESS {
        ensure_eq!(cr.completion_len, len);
        if verb == Verb::Send {
            ensure_eq!(b.next_received()?.completion_len, len);
        }
        let payload = expected.len() - (to.info.seg.len - u64::from(len)) as usize;
        expected[..payload].copy_from_slice(&from.sampled()[..payload]);
    }
    ensure!(
        to.sampled() == expected,
        "the bytes are wrong after {}",
        cr.status
    );
    Ok(cr.status)
}

fn transfers(c: &mut Catalog) {
    for verb in [Verb::Send, Verb::Write, Verb::Read] {
        c.portable(
            &format!("{}_arrives_whole", verb.name()),
            "CAP-1 CAP-2",
            move |t| {
                ensure_eq!(
                    transfer(t, verb, verb.limit(t, Mode::Rm)?)?,
                    CrStatus::SUCCESS
                );
                Ok(())
            },
        )
        .slow()
        .alone();
        c.pick(
            &format!("{}_and_one_byte_fails", verb.name()),
            "OP-22",
            move |t| {
                let limit = verb.limit(t, Mode::Rm)?;
                t.need(limit < u32::MAX, "a limit on length below 4 GiB")?;
                ensure_eq!(transfer(t, verb, limit + 1)?, CrStatus::LOC_LEN_ERR);
                Ok(())
            },
        )
        .slow()
        .alone();
    }
}

/// Makes `limit` objects, and returns the refusal of one more.
fn exhaust(limit: u32, create: &dyn Fn() -> Result<()>) -> Check<Error> {
    for count in 0..limit {
        create().map_err(|error| failure(&format_args!("only {count} of {limit}: {error}")))?;
    }
    refusal(create())
}

// These are picks because hardware shares its limits among all processes.
fn counts(c: &mut Catalog) {
    type Limit = fn(&DeviceCap) -> u32;
    let table: [(Option<Kind>, &str, Limit); 5] = [
        (Some(Kind::Jfc), "max_jfc", |cap| cap.max_jfc),
        (Some(Kind::Jfs), "max_jfs", |cap| cap.max_jfs),
        (Some(Kind::Jfr), "max_jfr", |cap| cap.max_jfr),
        (Some(Kind::Jetty), "max_jetty", |cap| cap.max_jetty),
        (None, "max_jetty_grp", |cap| cap.max_jetty_grp),
    ];
    for (kind, field, limit) in table {
        let one_more = move |t: &Bench| {
            let node = t.node()?;
            let Some(kind) = kind else {
                t.need_feature(DeviceFeatures::JETTY_GRP)?;
                let cfg = JettyGrpCfg::new("many", GroupPolicy::HashHint);
                return exhaust(limit(t.cap()), &|| node.create_jetty_grp(&cfg).map(drop));
            };
            let mut plan = node.plan(kind)?;
            plan.set_depth(1);
            exhaust(limit(t.cap()), &|| plan.create().map(drop))
        };
        c.pick(
            &format!("{field}_fit_and_no_more"),
            "CAP-3 CAP-4",
            move |t| one_more(t).map(drop),
        )
        .slow()
        .alone();
        c.pick(
            &format!("{field}_refusal_names_the_field"),
            "CAP-4",
            move |t| names(&one_more(t)?, field),
        )
        .slow()
        .alone();
    }
}
