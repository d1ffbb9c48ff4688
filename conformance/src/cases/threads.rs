//! Many threads on the same objects.

use std::sync::Mutex;
use std::thread;

use super::matrix::Verb;
use super::prelude::*;

const THREADS: u64 = 4;
const EACH: u64 = 50;

pub(super) fn add(c: &mut Catalog) {
    data_path(c);
    control_path(c);
}

/// Runs `work` on several threads at once, each with its number.
fn together(work: &(dyn Fn(u64) -> Check + Sync)) -> Check {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|index| scope.spawn(move || work(index)))
            .collect();
        threads
            .into_iter()
            .map(joined)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    })
}

/// Posts as soon as the queue has room.
fn when_room(node: &Node, post: &dyn Fn() -> Result<(), ListError>) -> Check {
    node.wait("room in the queue", &mut || match post() {
        Err(full) if full.error.status() == Status::ENOMEM => Ok(false),
        result => Ok(result.map(|()| true)?),
    })
}

/// Polls into `crs`, which other threads fill too, until it has `total` successes.
fn collect(node: &Node, jfc: JfcHandle, crs: &Mutex<Vec<Cr>>, total: u64) -> Check {
    node.wait("all records", &mut || {
        let mut batch = [Cr::default(); 16];
        let count = node.poll_jfc(jfc, &mut batch)?;
        let mut crs = crs.lock().map_err(|error| failure(&error))?;
        for cr in &batch[..count] {
            ensure_eq!(cr.status, CrStatus::SUCCESS);
            crs.push(*cr);
        }
        Ok(crs.len() as u64 >= total)
    })
}

fn data_path(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_two_post_while_two_poll"),
            "THR-1",
            move |t| {
                let (a, b) = t.pair(mode)?;
                let Window {
                    local,
                    theirs,
                    remote,
                } = Window::new(&a, &b, 1)?;
                let crs = Mutex::default();
                together(&|index| match index {
                    0 | 1 => (index * 4 * EACH..(index + 1) * 4 * EACH).try_for_each(|number| {
                        let at = 8 * number as i64;
                        let op = Op::Write {
                            src: &[local.sge(at, 8)],
                            dst: remote.at(at, 8),
                        };
                        when_room(&a.node, &|| a.post(&[a.wr(op, number)]))
                    }),
                    _ => collect(&a.node, a.send_jfc, &crs, 8 * EACH),
                })?;
                each_once(&crs.into_inner().unwrap_or_default(), 8 * EACH)?;
                theirs.holds(&[(0, local.original(0, 64 * EACH as u32))])
            },
        );
    }
    c.portable("many_senders_fill_one_jfr", "THR-1 CR-8", |t| {
        let total = THREADS * EACH;
        let b = t
            .node()?
            .end_with(Mode::Rm, &|shape| shape.jfr.depth = total as u32)?;
        let inbox = b.node.buf(1)?;
        together(&|index| {
            let mut a = t.end(Mode::Rm)?;
            a.connect(&b)?;
            for number in index * EACH..(index + 1) * EACH {
                b.recv(&[inbox.sge(8 * number as i64, 8)], number)?;
                a.tell_with(number, &|wr| wr.place_order = PlaceOrder::None)?;
            }
            a.successes(EACH).map(drop)
        })?;
        let mut crs = (0..total)
            .map(|_| b.next_received())
            .collect::<Check<Vec<_>>>()?;
        each_once(&crs, total)?;
        crs.iter_mut().for_each(|cr| cr.user_ctx = cr.imm_data);
        each_once(&crs, total)
    });
    c.portable(
        "atomics_from_many_contexts_lose_no_update",
        "THR-1 OP-10",
        |t| {
            Verb::Atomic(AtomicOp::Fadd, 8).need(t)?;
            let b = t.end(Mode::Rm)?;
            let mut counter = b.node.buf(1)?;
            counter.put(0, &[0; 8]);
            together(&|_| {
                let mut a = t.end(Mode::Rm)?;
                a.connect(&b)?;
                let remote = a.node.import(&counter)?.at(0, 8);
                for number in 0..EACH {
                    let local = a.scratch.sge(8 * number as i64, 8);
                    a.post(&[a.wr(
                        Op::Atomic {
                            op: AtomicOp::Fadd,
                            remote,
                            local,
                            operand: 3,
                        },
                        number,
                    )])?;
                }
                a.successes(EACH).map(drop)
            })?;
            counter.holds(&[(0, &(3 * THREADS * EACH).to_ne_bytes())])
        },
    );
    c.portable("lock_free_queues_work_from_one_thread", "THR-2", |t| {
        let (a, b) = t.pair_with(Mode::Rm, &|shape| {
            shape.jfs.flags |= JfsFlags::LOCK_FREE;
            shape.jfr.flags |= JfrFlags::LOCK_FREE;
            shape.send_jfc.flags |= JfcFlags::LOCK_FREE;
            shape.recv_jfc.flags |= JfcFlags::LOCK_FREE;
        })?;
        a.ping(&b)?;
        b.ping(&a)
    });
}

fn control_path(c: &mut Catalog) {
    for mode in Mode::ALL {
        c.portable(
            &format!("{mode}_queues_come_and_go_beside_traffic"),
            "THR-1",
            move |t| {
                let (ours, theirs) = (t.node()?, t.node()?);
                together(&|_| {
                    for _ in 0..4 {
                        let (mut a, mut b) = (ours.end(mode)?, theirs.end(mode)?);
                        a.connect(&b)?;
                        b.connect(&a)?;
                        a.ping(&b)?;
                        a.is_in(JettyState::Ready)?;
                        a.delete_sender()?;
                        b.delete_receiver()?;
                    }
                    Ok(())
                })
            },
        );
    }
}
