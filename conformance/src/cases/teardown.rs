//! Taking things away while traffic flows. Memory that was given back must never change again.

use super::matrix::Verb;
use super::prelude::*;

const IN_FLIGHT: u64 = 12;

pub(super) fn add(c: &mut Catalog) {
    at_the_target(c);
    at_the_initiator(c);
}

/// A pair that has talked, with memory at both ends.
fn busy_pair(t: &Bench, mode: Mode) -> Check<(End, End, Window)> {
    let (a, b) = t.pair(mode)?;
    a.ping(&b)?;
    let window = Window::new(&a, &b, bulk_len(t))?;
    Ok((a, b, window))
}

/// Uses the memory for something else, as its owner now may.
fn reuse(buf: &mut Buf) {
    buf.put(0, &vec![0xee; buf.len() as usize]);
}

/// Waits until all requests have ended, in whatever way.
#[track_caller]
fn all_end(a: &End) -> Check {
    let crs = (0..IN_FLIGHT)
        .map(|_| a.next_sent())
        .collect::<Check<Vec<_>>>()?;
    each_once(&crs, IN_FLIGHT)
}

fn at_the_target(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_unregistered_memory_is_not_written"),
            "SEG-13 DEL-9",
            move |t| {
                let (a, b, mut window) = busy_pair(t, mode)?;
                (0..IN_FLIGHT).try_for_each(|number| window.write(&a, bulk_len(t), number))?;
                b.node.unregister_seg(window.theirs.info.handle)?;
                reuse(&mut window.theirs);
                all_end(&a)?;
                window.theirs.untouched()?;
                a.ping(&b)
            },
        );
        c.portable(
            &format!("{mode}_unregistered_memory_is_not_read"),
            "SEG-13 DEL-9",
            move |t| {
                let (a, b, mut window) = busy_pair(t, mode)?;
                let len = bulk_len(t);
                let old = window.theirs.original(0, len).to_vec();
                window.local.put(0, &old);
                (0..IN_FLIGHT).try_for_each(|number| window.read(&a, len, number))?;
                b.node.unregister_seg(window.theirs.info.handle)?;
                reuse(&mut window.theirs);
                all_end(&a)?;
                window.local.untouched()?;
                a.ping(&b)
            },
        );
        c.portable(
            &format!("{mode}_deleted_jfr_fills_no_receive"),
            "DEL-9 DEL-5",
            move |t| {
                let (a, b, mut window) = busy_pair(t, mode)?;
                let len = Verb::Send.limit(t, mode)?.min(bulk_len(t));
                for number in 0..IN_FLIGHT {
                    b.recv(&[window.theirs.sge(0, len)], number)?;
                    a.post(&[a.wr(
                        Op::Send {
                            src: &[window.local.sge(0, len)],
                        },
                        number,
                    )])?;
                }
                b.delete_receiver()?;
                if mode.is_jetty() {
                    b.node.delete_jfr(b.jfr.handle)?;
                }
                reuse(&mut window.theirs);
                all_end(&a)?;
                window.theirs.untouched()?;
                b.quiet()
            },
        );
    }
    c.portable("deleted_context_is_not_written", "DEL-9 DEL-1", |t| {
        let (a, b, mut window) = busy_pair(t, Mode::Rm)?;
        (0..IN_FLIGHT).try_for_each(|number| window.write(&a, bulk_len(t), number))?;
        t.close(&b.node)?;
        reuse(&mut window.theirs);
        pause();
        each_once(&a.drain()?, IN_FLIGHT)?;
        window.theirs.untouched()
    });
}

fn at_the_initiator(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_deleted_queue_completes_no_read"),
            "DEL-5 DEL-6",
            move |t| {
                let (a, b, mut window) = busy_pair(t, mode)?;
                (0..IN_FLIGHT).try_for_each(|number| window.read(&a, bulk_len(t), number))?;
                a.delete_sender()?;
                reuse(&mut window.local);
                round_trip(&a, &b)?;
                window.local.untouched()?;
                a.quiet()
            },
        );
        c.portable(
            &format!("{mode}_flushed_read_lands_no_more"),
            "ST-9 POST-9",
            move |t| {
                let (a, b, mut window) = busy_pair(t, mode)?;
                (0..IN_FLIGHT).try_for_each(|number| window.read(&a, bulk_len(t), number))?;
                each_once(&a.drain()?, IN_FLIGHT)?;
                reuse(&mut window.local);
                round_trip(&a, &b)?;
                window.local.untouched()
            },
        );
        c.portable(
            &format!("{mode}_flushed_write_is_fetched_no_more"),
            "ST-9 POST-9",
            move |t| {
                let (a, b, mut window) = busy_pair(t, mode)?;
                let len = bulk_len(t);
                // What was sent before the flush then changes nothing.
                let old = window.theirs.original(0, len).to_vec();
                window.local.put(0, &old);
                (0..IN_FLIGHT).try_for_each(|number| window.write(&a, len, number))?;
                each_once(&a.drain()?, IN_FLIGHT)?;
                reuse(&mut window.local);
                round_trip(&a, &b)?;
                window.theirs.untouched()
            },
        );
    }
    c.pick(
        "unregistered_destination_of_a_read_is_not_written",
        "SEG-12 SEG-13",
        |t| {
            let (a, b, mut window) = busy_pair(t, Mode::Rm)?;
            (0..IN_FLIGHT).try_for_each(|number| window.read(&a, bulk_len(t), number))?;
            a.node.unregister_seg(window.local.info.handle)?;
            reuse(&mut window.local);
            all_end(&a)?;
            a.ping(&b)?;
            window.local.untouched()
        },
    );
    c.pick(
        "abandoned_message_gives_its_receive_back",
        "ST-9 ORD-10",
        |t| {
            let (a, b) = t.pair(Mode::Rm)?;
            a.ping(&b)?;
            let len = Verb::Send.limit(t, Mode::Rm)?.min(4 << 20);
            let window = Window::new(&a, &b, len)?;
            b.recv(&[window.theirs.sge(0, len)], 0)?;
            b.listen(1)?;
            a.post(&[a.wr(
                Op::Send {
                    src: &[window.local.sge(0, len)],
                },
                0,
            )])?;
            each_once(&a.drain()?, 1)?;
            a.restart()?;
            // Either the long message got through whole, or the next one takes its receive.
            let (number, cr) = a.knock(&b)?;
            ensure_eq!(cr.user_ctx, 0);
            if cr.imm_data == number {
                Ok(())
            } else {
                window.written(len)
            }
        },
    )
    .races();
}

/// Lets whatever is still on its way between two contexts arrive.
fn round_trip(a: &End, b: &End) -> Check {
    let (mut there, mut back) = (a.node.end(Mode::Rm)?, b.node.end(Mode::Rm)?);
    there.connect(&back)?;
    back.connect(&there)?;
    there.ping(&back)?;
    back.ping(&there)
}
