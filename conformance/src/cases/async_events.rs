//! Asynchronous events, and the threshold of a JFR.

use std::thread;

use super::prelude::*;

/// The least threshold that udma does not round down to nothing (EVT-5).
const THRESHOLD: u32 = 64;

pub(super) fn add(c: &mut Catalog) {
    fetching(c);
    thresholds(c);
}

/// A pair whose second end has this many receives posted.
fn stocked(t: &Bench, mode: Mode, receives: u32) -> Check<(End, End)> {
    t.need(t.cap().max_jfr_depth >= 2 * THRESHOLD, "a JFR 128 deep")?;
    let (a, b) = t.pair_with(mode, &|shape| shape.jfr.depth = 2 * THRESHOLD)?;
    (0..receives).try_for_each(|number| b.listen(number.into()))?;
    Ok((a, b))
}

fn set_threshold(end: &End, threshold: u32) -> Result<()> {
    end.node
        .modify_jfr(end.jfr.handle, &JfrAttr::new(None, Some(threshold)))
}

#[track_caller]
fn runs_low(end: &End) -> Check {
    end.node
        .raises(EventType::JfrLimit, Element::Jfr(end.jfr.handle))
}

/// Checks that `delete` does not succeed before `acknowledge` is called, and does afterwards.
pub(super) fn waits_for(
    delete: &(dyn Fn() -> Result<()> + Sync),
    acknowledge: &dyn Fn() -> Result<()>,
) -> Check {
    thread::scope(|scope| {
        let deleter = scope.spawn(delete);
        pause();
        ensure!(
            !deleter.is_finished(),
            "the delete did not wait: {:?}",
            joined(deleter)
        );
        acknowledge()?;
        Ok(joined(deleter)?)
    })
}

fn fetching(c: &mut Catalog) {
    c.portable("non_blocking_fetch_with_no_event_fails", "EVT-1", |t| {
        let node = t.node()?;
        ensure!(!node.readable(node.async_fd()?)?, "readable with no event");
        node.set_non_blocking(node.async_fd()?)?;
        refused(node.get_async_event(), Status::FAIL)
    });
    c.portable("blocking_fetch_waits_for_the_event", "EVT-1", |t| {
        let (_a, b) = stocked(t, Mode::RmJfs, 0)?;
        let event = thread::scope(|scope| -> Check<_> {
            let fetcher = scope.spawn(|| b.node.get_async_event());
            pause();
            set_threshold(&b, THRESHOLD)?;
            Ok(joined(fetcher)?)
        })?;
        b.node.ack_async_event(&event)?;
        ensure_eq!(
            event,
            AsyncEvent::new(EventType::JfrLimit, Element::Jfr(b.jfr.handle))
        );
        b.node.no_event()
    });
    c.portable("delete_waits_for_the_acknowledgement", "EVT-2", |t| {
        let (_a, b) = stocked(t, Mode::RmJfs, 0)?;
        set_threshold(&b, THRESHOLD)?;
        let event = b.node.event(EventType::JfrLimit)?;
        waits_for(&|| b.delete_receiver(), &|| b.node.ack_async_event(&event))
    });
    c.portable("unfetched_event_goes_with_its_object", "EVT-2", |t| {
        let (_a, b) = stocked(t, Mode::RmJfs, 0)?;
        set_threshold(&b, THRESHOLD)?;
        let fd = b.node.async_fd()?;
        b.node.wait("the event", &mut || b.node.readable(fd))?;
        b.delete_receiver()?;
        b.node.set_non_blocking(fd)?;
        fails(b.node.get_async_event())
    });
}

fn thresholds(c: &mut Catalog) {
    for mode in Mode::RELIABLE {
        c.portable(
            &format!("{mode}_falling_below_the_threshold_raises_an_event"),
            "EVT-4",
            move |t| {
                let (a, b) = stocked(t, mode, THRESHOLD + 1)?;
                set_threshold(&b, THRESHOLD)?;
                a.knock(&b)?;
                b.node.no_event()?;
                a.knock(&b)?;
                runs_low(&b)
            },
        );
    }
    c.portable(
        "threshold_that_is_already_passed_raises_an_event",
        "EVT-4",
        |t| {
            let (_a, b) = stocked(t, Mode::Rm, THRESHOLD - 1)?;
            set_threshold(&b, THRESHOLD)?;
            runs_low(&b)
        },
    );
    c.portable("threshold_zero_is_off", "EVT-4", |t| {
        let (a, b) = stocked(t, Mode::Rm, THRESHOLD)?;
        set_threshold(&b, THRESHOLD)?;
        ensure_eq!(
            b.node.query_jfr(b.jfr.handle)?.1.rx_threshold,
            Some(THRESHOLD)
        );
        set_threshold(&b, 0)?;
        a.knock(&b)?;
        a.knock(&b)?;
        b.node.no_event()
    });
    c.portable("threshold_of_the_whole_depth_is_refused", "EVT-5", |t| {
        let (_a, b) = stocked(t, Mode::Rm, 0)?;
        fails(set_threshold(&b, b.jfr.cfg.depth))
    });
    c.pick("threshold_fires_once_per_setting", "EVT-6", |t| {
        let (a, b) = stocked(t, Mode::Rm, THRESHOLD)?;
        set_threshold(&b, THRESHOLD)?;
        a.knock(&b)?;
        runs_low(&b)?;
        (0..2).try_for_each(|number| b.listen(number))?;
        (0..3).try_for_each(|_| a.knock(&b).map(drop))?;
        b.node.no_event()?;
        set_threshold(&b, THRESHOLD)?;
        runs_low(&b)
    });
}
