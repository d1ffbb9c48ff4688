//! Starting and stopping, devices, contexts and address look-ups.

use super::prelude::*;

pub(super) fn add(c: &mut Catalog) {
    life_cycle(c);
    devices(c);
    addresses(c);
}

fn life_cycle(c: &mut Catalog) {
    c.portable("second_init_is_refused", "INIT-1", |t| {
        refused(t.provider.init(&InitAttr::default()), Status::EEXIST)?;
        let (a, b) = t.pair(Mode::Rm)?;
        a.ping(&b)
    })
    .alone();
    c.portable("uninit_twice_then_init_works", "INIT-1", |t| {
        t.provider.uninit()?;
        t.provider.uninit()?;
        t.provider.init(&InitAttr::default())?;
        ensure!(
            t.provider.devices()?.contains(&t.device),
            "the device did not come back"
        );
        let (a, b) = t.pair(Mode::Rm)?;
        a.ping(&b)
    })
    .alone();
    c.portable("no_devices_is_an_error", "INIT-2", |t| {
        t.provider.uninit()?;
        refused(t.provider.devices(), Status::ENODEV)
    })
    .alone();
    c.pick("uninit_stops_open_contexts", "INIT-1", |t| {
        let end = t.end(Mode::Rm)?;
        end.listen(1)?;
        t.provider.uninit()?;
        end.node.note_closed();
        fails(end.node.create_jfc(&JfcCfg::new(1)))?;
        end.scratch.untouched()
    })
    .alone();
}

fn devices(c: &mut Catalog) {
    c.portable("unknown_device_is_refused", "INIT-2", |t| {
        let mut device = t.device.clone();
        device.name = "no_such_device".into();
        refused(t.provider.query_device(&device), Status::ENODEV)?;
        fails(t.provider.create_context(&device, 0))
    });
    c.portable("unknown_eid_index_is_refused", "INIT-3", |t| {
        let last = t.device.eids.iter().map(|eid| eid.index).max();
        refused(
            t.provider.create_context(&t.device, last.unwrap_or(0) + 1),
            Status::EIO,
        )
    });
    c.portable("each_eid_names_its_context_and_queues", "INIT-4", |t| {
        ensure!(!t.device.eids.is_empty(), "the device has no EID");
        for eid in &t.device.eids {
            let end = t.node_on(eid.index)?.end(Mode::Rm)?;
            let info = end.node.info();
            ensure!(info.eid != Eid::default(), "EID {} is zero", eid.index);
            ensure_eq!((info.eid, info.eid_index), (eid.eid, eid.index));
            ensure_eq!(
                [end.sender.id.eid, end.jfr.id.eid, end.scratch.info.seg.eid],
                [eid.eid; 3]
            );
        }
        Ok(())
    });
    for mode in Mode::ALL {
        c.pick(&format!("{mode}_needs_no_uasid"), "INIT-5", move |t| {
            let (mut a, b) = t.pair(mode)?;
            let mut remote = b.descriptor();
            // A uasid of 0, on either side, matches any.
            remote.id.uasid = if remote.id.uasid == 0 { 0x5a5a } else { 0 };
            a.connect_as(&remote, Some(b.token))?;
            a.ping(&b)
        });
    }
    c.portable("missing_call_is_einval", "INIT-6", |t| {
        // No device has all of these, and none of them changes anything.
        let node = t.node()?;
        let results = [node.create_notifier().map(drop), node.get_smac().map(drop)];
        results
            .into_iter()
            .filter(Result::is_err)
            .try_for_each(invalid)?;
        invalid(node.delete_jfc_batch(&[]))
    });
    c.pick("user_tps_are_never_a_false_success", "INIT-6", |t| {
        let end = t.end(Mode::Rc)?;
        fails(end.node.get_tpn(end.jetty()))?;
        invalid(end.node.modify_tp(1, &TpCfg::default(), &TpAttr::default()))
    });
}

fn addresses(c: &mut Catalog) {
    c.pick("eid_and_ip_address_look_each_other_up", "INIT-4", |t| {
        let node = t.node()?;
        let eid = node.info().eid;
        let address = node.get_ip_by_eid(eid)?;
        ensure_eq!(address.ip, eid.ip());
        ensure_eq!(node.get_eid_by_ip(&address)?, eid);
        Ok(())
    });
}
