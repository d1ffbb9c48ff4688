//! Completion events: arming, waiting, acknowledging and moderation.

use std::thread;
use std::time::Duration;

use super::matrix::{Scene, Verb};
use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    arming(c);
    solicited(c);
    waiting(c);
    acknowledging(c);
    moderation(c);
}

/// A JFCE, and a context to wait on it.
struct Bell {
    node: Node,
    jfce: JfceInfo,
}

impl Bell {
    fn new(t: &Bench) -> Check<Self> {
        let node = t.node()?;
        let jfce = node.create_jfce()?;
        Ok(Self { node, jfce })
    }

    /// A pair whose second end reports both its JFCs to the bell.
    fn with_pair(t: &Bench) -> Check<(Self, End, End)> {
        let Self { node, jfce } = Self::new(t)?;
        let mut a = t.end(Mode::Rm)?;
        let mut b = node.end_with(Mode::Rm, &|shape| {
            (shape.send_jfc.jfce, shape.recv_jfc.jfce) = (Some(jfce.handle), Some(jfce.handle));
        })?;
        a.connect(&b)?;
        b.connect(&a)?;
        Ok((Self { node, jfce }, a, b))
    }

    /// One call of `wait_jfc`.
    fn take(&self, timeout: Duration) -> Check<Vec<JfcHandle>> {
        let mut jfcs = [JfcHandle::default(); 32];
        let count = self
            .node
            .wait_jfc(self.jfce.handle, &mut jfcs, Some(timeout))?;
        Ok(jfcs[..count].to_vec())
    }

    /// Waits for one event, of this JFC, and leaves it unacknowledged.
    #[track_caller]
    fn fetch(&self, jfc: JfcHandle) -> Check {
        let mut events = Vec::new();
        self.node.wait("a completion event", &mut || {
            events = self.take(Duration::from_millis(50))?;
            Ok(!events.is_empty())
        })?;
        ensure_eq!(events, vec![jfc]);
        Ok(())
    }

    #[track_caller]
    fn rings(&self, jfc: JfcHandle) -> Check {
        self.fetch(jfc)?;
        Ok(self.node.ack_jfc(&[(jfc, 1)])?)
    }

    #[track_caller]
    fn silent(&self) -> Check {
        let events = self.take(Duration::from_millis(5))?;
        for &jfc in &events {
            self.node.ack_jfc(&[(jfc, 1)])?;
        }
        ensure!(events.is_empty(), "an unexpected completion event");
        Ok(())
    }
}

fn arming(c: &mut Catalog) {
    c.portable("armed_send_queue_raises_an_event", "JFC-8", |t| {
        let (bell, _, b) = Bell::with_pair(t)?;
        b.node.rearm_jfc(b.send_jfc, false)?;
        b.post(&[b.wr(Op::Nop, 1)])?;
        bell.rings(b.send_jfc)?;
        ensure_eq!(b.node.poll(b.send_jfc)?.map(|cr| cr.user_ctx), Some(1));
        Ok(())
    });
    c.portable("arming_is_one_shot", "JFC-8", |t| {
        let (bell, a, b) = Bell::with_pair(t)?;
        b.node.rearm_jfc(b.recv_jfc, false)?;
        a.ping(&b)?;
        bell.rings(b.recv_jfc)?;
        a.ping(&b)?;
        bell.silent()
    });
    c.pick("new_jfc_is_not_armed", "JFC-9", |t| {
        let (bell, a, b) = Bell::with_pair(t)?;
        a.ping(&b)?;
        bell.silent()
    });
    c.pick("arming_an_empty_jfc_raises_nothing", "JFC-10", |t| {
        let (bell, _, b) = Bell::with_pair(t)?;
        b.node.rearm_jfc(b.recv_jfc, false)?;
        bell.silent()
    });
    c.pick(
        "arming_with_unread_records_raises_an_event",
        "JFC-10",
        |t| {
            let (bell, a, b) = Bell::with_pair(t)?;
            b.node.rearm_jfc(b.recv_jfc, false)?;
            b.listen(1)?;
            a.tell(1)?;
            bell.rings(b.recv_jfc)?;
            b.node.rearm_jfc(b.recv_jfc, false)?;
            bell.rings(b.recv_jfc)?;
            b.hears(1).map(drop)
        },
    );
    c.portable("wait_poll_ack_rearm_misses_nothing", "JFC-16 JFC-8", |t| {
        let (bell, a, b) = Bell::with_pair(t)?;
        for number in 0..30 {
            b.node.rearm_jfc(b.recv_jfc, false)?;
            b.listen(number)?;
            a.tell(number)?;
            bell.fetch(b.recv_jfc)?;
            let polled = b.node.poll(b.recv_jfc);
            b.node.ack_jfc(&[(b.recv_jfc, 1)])?;
            ensure_eq!(polled?.map(|cr| cr.imm_data), Some(number));
        }
        Ok(())
    });
}

fn solicited(c: &mut Catalog) {
    for verb in [
        Verb::Send,
        Verb::SendImm,
        Verb::SendInvalidate,
        Verb::WriteImm,
    ] {
        c.portable(
            &format!("solicited_{}_raises_an_event", verb.name()),
            "JFC-11",
            move |t| {
                let (bell, a, b) = Bell::with_pair(t)?;
                b.node.rearm_jfc(b.recv_jfc, true)?;
                let mut scene = Scene::between((a, b), verb, 100)?;
                scene.flags |= WrFlags::SOLICITED;
                scene.succeeds()?;
                bell.rings(scene.b.recv_jfc)
            },
        );
    }
    c.portable(
        "unsolicited_records_raise_no_solicited_event",
        "JFC-11",
        |t| {
            let (bell, a, b) = Bell::with_pair(t)?;
            b.node.rearm_jfc(b.recv_jfc, true)?;
            b.node.rearm_jfc(b.send_jfc, true)?;
            a.ping(&b)?;
            b.settle()?;
            bell.silent()?;
            b.listen(1)?;
            a.tell_with(1, &|wr| wr.flags |= WrFlags::SOLICITED)?;
            bell.rings(b.recv_jfc)
        },
    );
    c.portable("failed_send_counts_as_solicited", "JFC-11", |t| {
        let (bell, a, mut b) = Bell::with_pair(t)?;
        b.node.rearm_jfc(b.send_jfc, true)?;
        b.connect_as(&a.descriptor(), Some(Token(!a.token.0)))?;
        a.listen(1)?;
        b.tell(1)?;
        bell.rings(b.send_jfc)?;
        b.errs(1)
    });
    c.portable("failed_receive_counts_as_solicited", "JFC-11", |t| {
        let (bell, a, b) = Bell::with_pair(t)?;
        b.node.rearm_jfc(b.recv_jfc, true)?;
        b.recv(&[b.scratch.sge(64, End::NOTE_LEN - 1)], 1)?;
        a.tell(1)?;
        bell.rings(b.recv_jfc)?;
        ensure_eq!(b.next_received()?.status, CrStatus::LOC_LEN_ERR);
        Ok(())
    });
}

fn waiting(c: &mut Catalog) {
    c.portable("wait_times_out_with_no_event", "JFC-12", |t| {
        let bell = Bell::new(t)?;
        ensure_eq!(bell.take(Duration::ZERO)?, vec![]);
        ensure_eq!(bell.take(Duration::from_millis(10))?, vec![]);
        Ok(())
    });
    c.portable("wait_without_room_is_refused", "JFC-13", |t| {
        let node = t.node()?;
        invalid(node.wait_jfc(node.create_jfce()?.handle, &mut [], Some(Duration::ZERO)))
    });
    c.portable("endless_wait_is_woken_by_a_message", "JFC-12", |t| {
        let (bell, a, b) = Bell::with_pair(t)?;
        b.node.rearm_jfc(b.recv_jfc, false)?;
        b.listen(1)?;
        let mut jfcs = [JfcHandle::default()];
        thread::scope(|scope| -> Check {
            let sender = scope.spawn(|| {
                pause();
                a.tell(1)
            });
            // A signal may end the wait early (JFC-13).
            while b.node.wait_jfc(bell.jfce.handle, &mut jfcs, None)? == 0 {}
            Ok(joined(sender)?)
        })?;
        b.node.ack_jfc(&[(jfcs[0], 1)])?;
        ensure_eq!(jfcs[0], b.recv_jfc);
        Ok(())
    });
    c.portable(
        "descriptor_is_readable_while_an_event_waits",
        "JFC-12",
        |t| {
            let (bell, a, b) = Bell::with_pair(t)?;
            for number in 0..2 {
                ensure!(!b.node.readable(bell.jfce.fd)?, "readable with no event");
                b.node.rearm_jfc(b.recv_jfc, false)?;
                b.listen(number)?;
                a.tell(number)?;
                b.node
                    .wait("the descriptor", &mut || b.node.readable(bell.jfce.fd))?;
                ensure_eq!(bell.take(Duration::ZERO)?, vec![b.recv_jfc]);
                b.node.ack_jfc(&[(b.recv_jfc, 1)])?;
                b.hears(number)?;
            }
            Ok(())
        },
    );
    c.portable("one_jfce_serves_twenty_jfcs", "JFC-3 JFC-12", |t| {
        let bell = Bell::new(t)?;
        let node = &bell.node;
        let mut waiting = Vec::new();
        for _ in 0..20 {
            let end = node.end_with(Mode::Rm, &|shape| {
                shape.send_jfc.jfce = Some(bell.jfce.handle)
            })?;
            node.rearm_jfc(end.send_jfc, false)?;
            end.settle()?;
            waiting.push(end.send_jfc);
        }
        node.wait("an event of each JFC", &mut || {
            for jfc in bell.take(Duration::ZERO)? {
                node.ack_jfc(&[(jfc, 1)])?;
                ensure!(waiting.contains(&jfc), "two events for one arming");
                waiting.retain(|other| *other != jfc);
            }
            Ok(waiting.is_empty())
        })
    });
}

/// A JFC that no queue uses any more, with one event that is not fetched yet.
fn with_an_event(t: &Bench, flags: JfcFlags) -> Check<(Bell, JfcHandle)> {
    let Bell { node, jfce } = Bell::new(t)?;
    let end = node.end_with(Mode::Rm, &|shape| {
        (shape.send_jfc.jfce, shape.send_jfc.flags) = (Some(jfce.handle), flags);
    })?;
    node.rearm_jfc(end.send_jfc, false)?;
    end.settle()?;
    node.wait("the event", &mut || node.readable(jfce.fd))?;
    end.delete_sender()?;
    Ok((Bell { node, jfce }, end.send_jfc))
}

fn acknowledging(c: &mut Catalog) {
    c.portable("delete_waits_for_the_acknowledgement", "JFC-14", |t| {
        let (bell, jfc) = with_an_event(t, JfcFlags::empty())?;
        bell.fetch(jfc)?;
        let node = &bell.node;
        super::async_events::waits_for(&|| node.delete_jfc(jfc), &|| node.ack_jfc(&[(jfc, 1)]))
    });
    c.portable("unfetched_event_needs_no_acknowledgement", "JFC-15", |t| {
        let (bell, jfc) = with_an_event(t, JfcFlags::empty())?;
        bell.node.delete_jfc(jfc)?;
        bell.silent()
    });
    // On hardware the refused delete leaves an object that nothing can free.
    c.pick(
        "non_blocking_delete_fails_until_acknowledged",
        "DEL-7",
        |t| {
            let (bell, jfc) = with_an_event(t, JfcFlags::NON_BLOCKING)?;
            bell.fetch(jfc)?;
            fails(bell.node.delete_jfc(jfc))?;
            bell.node.ack_jfc(&[(jfc, 1)])?;
            Ok(bell.node.delete_jfc(jfc)?)
        },
    );
}

fn moderation(c: &mut Catalog) {
    c.portable("moderation_takes_each_listed_period", "JFC-17", |t| {
        let (_, _, b) = Bell::with_pair(t)?;
        for period in [0, 4, 16, 64, 256, 1024, 4096, 16384] {
            b.node
                .modify_jfc(b.recv_jfc, &JfcAttr::new(Some(1023), Some(period)))?;
        }
        Ok(b.node
            .modify_jfc(b.recv_jfc, &JfcAttr::new(Some(1), None))?)
    });
    for (name, count, period) in [
        ("no_attribute", None, None),
        ("count_1024", Some(1024), None),
        ("period_8", None, Some(8)),
    ] {
        c.portable(
            &format!("moderation_with_{name}_is_refused"),
            "JFC-17",
            move |t| {
                let end = t.end(Mode::Rm)?;
                invalid(
                    end.node
                        .modify_jfc(end.recv_jfc, &JfcAttr::new(count, period)),
                )
            },
        );
    }
    for (name, count) in [("count", 3), ("period", 1000)] {
        c.portable(
            &format!("moderated_event_comes_by_its_{name}"),
            "JFC-17",
            move |t| {
                let (bell, a, b) = Bell::with_pair(t)?;
                b.node
                    .modify_jfc(b.recv_jfc, &JfcAttr::new(Some(count), Some(16384)))?;
                b.node.rearm_jfc(b.recv_jfc, false)?;
                for number in 0..3 {
                    b.listen(number)?;
                    a.tell(number)?;
                }
                bell.rings(b.recv_jfc)?;
                (0..3).try_for_each(|number| b.hears(number).map(drop))
            },
        );
    }
    c.portable("moderation_holds_the_event_back", "JFC-17", |t| {
        let (bell, _, b) = Bell::with_pair(t)?;
        b.node
            .modify_jfc(b.send_jfc, &JfcAttr::new(Some(1000), Some(16384)))?;
        b.node.rearm_jfc(b.send_jfc, false)?;
        let start = b.node.now();
        b.post(&[b.wr(Op::Nop, 1)])?;
        bell.rings(b.send_jfc)?;
        let held = b.node.now() - start;
        ensure!(
            held >= Duration::from_millis(8),
            "a period of 16 ms held it for {held:?}"
        );
        b.succeeds(1)
    });
}
