//! Binding RC jetties.

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    binding(c);
    sending(c);
}

fn binding(c: &mut Catalog) {
    for (ours, theirs) in [
        (Mode::Rm, Mode::Rc),
        (Mode::Rc, Mode::Rm),
        (Mode::Um, Mode::Um),
    ] {
        c.portable(
            &format!("{ours}_to_{theirs}_is_refused"),
            "IMP-12",
            move |t| {
                let (a, b) = (t.end(ours)?, t.end(theirs)?);
                refused(a.node.bind_jetty(a.jetty(), a.import(&b)?), Status::ENOPERM)
            },
        );
    }
    c.portable("unequal_order_types_are_refused", "IMP-12", |t| {
        need_ot(t)?;
        let a = t.end(Mode::Rc)?;
        let b = t.node()?.end_with(Mode::Rc, &|shape| {
            (shape.jfs.order_type, shape.jfr.order_type) = (OrderType::Ot, OrderType::Ot);
        })?;
        refused(a.node.bind_jetty(a.jetty(), a.import(&b)?), Status::ENOPERM)
    });
    c.portable("same_pair_again_succeeds", "IMP-13", |t| {
        let (a, b) = t.pair(Mode::Rc)?;
        a.node.bind_jetty(a.jetty(), a.target.unwrap_or_default())?;
        a.ping(&b)
    });
    c.portable("second_target_is_refused", "IMP-13", |t| {
        let (a, b) = t.pair(Mode::Rc)?;
        let other = a.import(&t.end(Mode::Rc)?)?;
        refused(a.node.bind_jetty(a.jetty(), other), Status::EEXIST)?;
        a.ping(&b)
    });
    c.portable("target_bound_elsewhere_is_refused", "IMP-13", |t| {
        let (a, _b) = t.pair(Mode::Rc)?;
        let sibling = a.node.end(Mode::Rc)?;
        invalid(
            a.node
                .bind_jetty(sibling.jetty(), a.target.unwrap_or_default()),
        )
    });
    c.portable("unbinding_an_unbound_jetty_is_refused", "IMP-17", |t| {
        let (a, _b) = t.pair(Mode::Rc)?;
        invalid(a.node.unbind_jetty(a.node.end(Mode::Rc)?.jetty()))?;
        a.node.unbind_jetty(a.jetty())?;
        invalid(a.node.unbind_jetty(a.jetty()))
    });
    c.portable("unbound_jetty_binds_to_another_peer", "IMP-17", |t| {
        let ((mut a, b), mut other) = (t.pair(Mode::Rc)?, t.end(Mode::Rc)?);
        a.ping(&b)?;
        a.connect(&other)?;
        other.connect(&a)?;
        a.ping(&other)?;
        other.ping(&a)?;
        // The old peer is still bound, and unbinds for itself.
        b.node.unbind_jetty(b.jetty())?;
        b.quiet()
    });
}

fn sending(c: &mut Catalog) {
    c.portable(
        "request_goes_to_the_bound_peer_whatever_it_names",
        "IMP-16",
        |t| {
            let ((mut a, b), other) = (t.pair(Mode::Rc)?, t.end(Mode::Rc)?);
            other.listen(1)?;
            for target in [None, Some(a.import(&other)?)] {
                a.target = target;
                a.ping(&b)?;
            }
            other.quiet()
        },
    );
    c.portable("posting_while_unbound_is_refused", "IMP-16", |t| {
        let (mut a, b) = (t.end(Mode::Rc)?, t.end(Mode::Rc)?);
        a.target = Some(a.import(&b)?);
        invalid(a.tell(1))
    });
    c.pick("one_sided_bind_sends", "IMP-14", |t| {
        let (mut a, b) = (t.end(Mode::Rc)?, t.end(Mode::Rc)?);
        a.connect(&b)?;
        a.ping(&b)
    });
    c.pick("third_jetty_is_refused", "IMP-15", |t| {
        let ((a, b), mut third) = (t.pair(Mode::Rc)?, t.end(Mode::Rc)?);
        third.connect(&b)?;
        b.listen(1)?;
        third.tell(1)?;
        third.ends(1, CrStatus::REM_ACCESS_ABORT_ERR)?;
        a.finds_unused(&b, 1)
    });
}
