//! Asynchronous imports and binds.

use std::time::Duration;

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    c.portable("wait_times_out_with_no_result", "IMP-20", |t| {
        let node = t.node()?;
        let notifier = node.create_notifier()?;
        ensure!(!node.readable(notifier.fd)?, "readable with no result");
        ensure_eq!(
            node.wait_notify(notifier.handle, 4, Some(Duration::from_millis(5)))?,
            vec![]
        );
        Ok(())
    });
    for mode in Mode::JETTIES {
        c.portable(
            &format!("{mode}_connects_asynchronously"),
            "IMP-20",
            move |t| {
                let (mut a, mut b) = (t.end(mode)?, t.end(mode)?);
                b.connect(&a)?;
                let notifier = a.node.create_notifier()?;
                let target = start_import(&a, notifier, &b, 1)?;
                expect(&a.node, notifier, NotifySubject::Import(target), 1)?;
                if mode == Mode::Rc {
                    a.node
                        .bind_jetty_async(notifier.handle, a.jetty(), target, 2, None)?;
                    expect(&a.node, notifier, NotifySubject::Bind(a.jetty()), 2)?;
                }
                a.target = Some(target);
                a.ping(&b)?;
                if mode == Mode::Rc {
                    a.node.unbind_jetty_async(a.jetty())?;
                }
                Ok(a.node.unimport_jetty_async(target)?)
            },
        );
    }
    c.portable(
        "many_results_come_no_more_at_once_than_asked",
        "IMP-20",
        |t| {
            let (a, b) = (t.end(Mode::Rm)?, t.end(Mode::Rm)?);
            let notifier = a.node.create_notifier()?;
            let targets = (0..5).map(|number| start_import(&a, notifier, &b, number));
            let targets = targets.collect::<Check<Vec<_>>>()?;
            let mut seen = Vec::new();
            a.node.wait("five results", &mut || {
                let results = a
                    .node
                    .wait_notify(notifier.handle, 2, Some(Duration::ZERO))?;
                ensure!(
                    results.len() <= 2,
                    "{} results in room for 2",
                    results.len()
                );
                seen.extend(results.iter().map(|result| result.user_ctx));
                Ok(seen.len() >= 5)
            })?;
            seen.sort_unstable();
            ensure_eq!(seen, vec![0, 1, 2, 3, 4]);
            Ok(targets
                .into_iter()
                .try_for_each(|target| a.node.unimport_jetty_async(target))?)
        },
    );
    c.portable(
        "deleting_it_releases_pending_imports",
        "IMP-20 DEL-1",
        |t| {
            let (a, b) = (t.end(Mode::Rm)?, t.end(Mode::Rm)?);
            let notifier = a.node.create_notifier()?;
            start_import(&a, notifier, &b, 1)?;
            a.node.delete_notifier(notifier.handle)?;
            t.close(&a.node)
        },
    );
    c.portable("it_keeps_its_context_from_deletion", "DEL-1", |t| {
        let node = t.node()?;
        node.create_notifier()?;
        refused(t.provider.delete_context(&*node), Status::EAGAIN)
    });
}

fn start_import(
    end: &End,
    notifier: NotifierInfo,
    peer: &End,
    user_ctx: u64,
) -> Check<TargetHandle> {
    let remote = peer.descriptor();
    Ok(end
        .node
        .import_jetty_async(notifier.handle, &remote, peer.token, user_ctx, None)?
        .handle)
}

fn expect(node: &Node, notifier: NotifierInfo, subject: NotifySubject, user_ctx: u64) -> Check {
    node.wait("the notifier's descriptor", &mut || {
        node.readable(notifier.fd)
    })?;
    let results = node.wait_notify(notifier.handle, 4, None)?;
    ensure_eq!(
        results,
        vec![Notify::new(subject, Status::SUCCESS, user_ctx)]
    );
    Ok(node.ack_notify(&results)?)
}
