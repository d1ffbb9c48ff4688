//! Faults of calls, quotas, queues, ports and EIDs.

use soft_urma::sim::Network;
use urma_provider_api::prelude::*;
use urma_provider_api::*;

use crate::rig::*;

fn plain_pair(device: &str) -> (End, End) {
    let network = Network::new(1);
    let machine = if device == "soft0" { "soft" } else { "bonding" };
    let [mut a, b] = [1, 2]
        .map(|host| Node::new(&network, host, device, &[("SOFT_URMA_MACHINE", machine)]).end());
    a.connect(&b);
    (a, b)
}

#[test]
fn the_nth_use_of_a_call_fails_once_on_any_device() {
    for device in ["soft0", BOND] {
        let (a, b) = plain_pair(device);
        a.set_faults("fail=import_seg:2:ENOMEM,fail=create_context:1:EIO");
        let import = || {
            a.ops
                .import_seg(&b.seg.seg, None, &Default::default())
                .map(drop)
                .map_err(|error| error.status())
        };
        assert_eq!(
            [(); 3].map(|()| import()),
            [Ok(()), Err(Status::ENOMEM), Ok(())]
        );
        let open = || {
            a.provider
                .create_context(&find(&a.provider, device), 0)
                .map(drop)
        };
        assert_refused(open(), Status::EIO, "fail=create_context:1:EIO");
        open().unwrap();
        assert_eq!(a.count("calls_refused"), 2);
    }
}

#[test]
fn a_quota_counts_what_is_held_already_and_what_is_given_back() {
    for device in ["soft0", BOND] {
        let (a, b) = plain_pair(device);
        a.set_faults("quota=registered:6K,quota=jfc:2,quota=target_jetty:1,quota=context:1");
        // SAFETY: the bytes are part of a segment that outlives the provider.
        let register = |len| unsafe {
            a.ops
                .register_seg(&SegCfg::new(a.seg.seg.va, len, Access::READ))
        };
        assert_refused(
            register(2049),
            Status::ENOMEM,
            "quota=registered:6K, with 4096 in use",
        );
        a.ops
            .unregister_seg(register(2048).unwrap().handle)
            .unwrap();
        register(2048).unwrap();

        assert_refused(a.ops.create_jfc(&JfcCfg::new(0)), Status::EINVAL, "depth");
        let create = || a.ops.create_jfc(&JfcCfg::new(1));
        let second = create().unwrap().handle;
        assert_refused(create(), Status::ENOMEM, "quota=jfc:2");
        a.ops
            .delete_jfc_batch(&[second])
            .or_else(|_| a.ops.delete_jfc(second))
            .unwrap();
        create().unwrap();

        assert_refused(
            a.ops.import_jetty(&b.descriptor(), None),
            Status::ENOMEM,
            "target_jetty",
        );
        let opened = a.provider.create_context(&find(&a.provider, device), 0);
        assert_refused(opened.map(drop), Status::ENOMEM, "quota=context:1");
    }
}

#[test]
fn a_queue_fails_at_its_request_with_the_event() {
    for device in ["soft0", BOND] {
        let (a, b) = plain_pair(device);
        a.set_faults("fail=write:2:JETTY_ERR");
        a.write(1).unwrap();
        a.succeed([1]);
        a.write(2).unwrap();
        let records: Vec<_> = a
            .records_within(ms(10))
            .iter()
            .map(|cr| cr.status)
            .collect();
        assert_eq!(
            records,
            [CrStatus::WR_FLUSH_ERR, CrStatus::WR_FLUSH_ERR_DONE]
        );
        assert_eq!(
            a.events(),
            [(EventType::JettyErr, Element::Jetty(a.jetty.handle))]
        );
        assert_eq!(b.word(2), 0);

        let (a, b) = plain_pair(device);
        b.set_faults("fail=recv:2:JFR_ERR");
        b.receive(0..3);
        (1..=2).for_each(|n| a.send(n).unwrap());
        assert_eq!(
            [(); 2].map(|()| a.record().status == CrStatus::SUCCESS),
            [true, false]
        );
        let records: Vec<_> = b
            .records_within(ms(10))
            .iter()
            .map(|cr| cr.status)
            .collect();
        assert_eq!(
            records,
            [
                CrStatus::SUCCESS,
                CrStatus::WR_FLUSH_ERR,
                CrStatus::WR_FLUSH_ERR
            ]
        );
        assert_eq!(
            b.events(),
            [(EventType::JfrErr, Element::Jfr(b.jfr.handle))]
        );
    }
}

#[test]
fn a_port_that_is_down_cuts_off_only_its_own_eid() {
    let (a, _b) = plain_pair("udma0");
    let states = |device| -> Vec<_> {
        let attr = a.provider.query_device(&find(&a.provider, device)).unwrap();
        attr.ports.iter().map(|port| port.state).collect()
    };
    a.set_faults("port_down=0@udma0:1,port_down=0@udma1");
    assert_eq!(states("udma0"), [PortState::Active, PortState::Down]);
    assert_eq!(states("udma1"), [PortState::Down; 2]);
    assert_eq!(a.events(), [(EventType::PortDown, Element::Port(1))]);
    a.write(1).unwrap();
    a.succeed([1]);

    a.set_faults("port_down=0@udma0:0");
    let events = [
        (EventType::PortDown, Element::Port(0)),
        (EventType::PortActive, Element::Port(1)),
    ];
    assert_eq!(a.events(), events);
    a.write(2).unwrap();
    assert_eq!(a.record().status, CrStatus::LOC_ACCESS_ERR);
}

#[test]
fn a_primary_eid_needs_only_one_port() {
    let (a, _b) = pair([0, 0]);
    a.set_faults("port_down=0@udma0:0,port_down=100ms+100ms@udma0:1");
    for (n, status) in [
        CrStatus::SUCCESS,
        CrStatus::LOC_ACCESS_ERR,
        CrStatus::SUCCESS,
    ]
    .into_iter()
    .enumerate()
    {
        a.write(n as u64).unwrap();
        assert_eq!(a.record().status, status);
        a.network.advance(ms(110));
    }
}

#[test]
fn an_outage_of_what_the_machine_lacks_is_refused() {
    let node = Node::new(&Network::new(1), 1, "udma0", &[]);
    for (place, words) in [
        ("udma2", "udma0, udma1"),
        ("udma0:2", "it has 2"),
        ("bonding_dev_0:0", "udma0 and udma1"),
    ] {
        let faults = format!("port_down=0@{place}").parse().unwrap();
        assert_refused(node.provider.set_faults(faults), Status::EINVAL, words);
    }
}

#[test]
fn a_changed_eid_is_announced_listed_and_usable() {
    for device in ["udma0", BOND] {
        let (mut a, b) = plain_pair(device);
        b.set_faults("eid_change=500ms");
        assert_eq!(b.events(), []);
        a.network.advance(ms(500));
        assert_eq!(b.events()[0], (EventType::EidChange, Element::Eid(0)));
        b.set_faults("");
        let listed = find(&b.provider, device);
        assert_ne!(listed.eids[0].eid, b.jetty.id.eid);

        let mut node = b.into_node();
        node.ops = node.provider.create_context(&listed, 0).unwrap();
        let b = node.end();
        assert_eq!((b.jetty.id.eid, b.events()), (listed.eids[0].eid, vec![]));
        a.connect(&b);
        a.write(5).unwrap();
        a.succeed([5]);
    }
}

#[test]
fn on_udma_rtp_s_handshake_waits_for_a_partition_to_end() {
    let (a, b) = plain_pair("udma0");
    let import = |faults, tp_type| {
        a.set_faults(faults);
        let mut remote = b.descriptor();
        remote.tp_type = tp_type;
        let start = a.network.elapsed();
        let status = a
            .ops
            .import_jetty(&remote, None)
            .err()
            .map(|error| error.status());
        (status, (a.network.elapsed() - start).as_secs())
    };
    assert_eq!(
        import("partition=0", TpType::Rtp),
        (Some(Status::ETIMEOUT), 8)
    );
    assert_eq!(import("partition=0+3s@10.128.0.2", TpType::Rtp), (None, 3));
    assert_eq!(import("partition=0@10.0.0.3", TpType::Rtp), (None, 0));
    assert_eq!(import("partition=0", TpType::Ctp), (None, 0));

    let [mut a, b] = [3, 4].map(|host| {
        Node::new(&a.network, host, "udma0", &[]).end_with(|cfg| cfg.jfs.trans_mode = TransMode::Rc)
    });
    a.set_faults("partition=0");
    a.connect(&b);
    assert_refused(
        a.ops.bind_jetty(a.jetty.handle, a.target()),
        Status::ETIMEOUT,
        "IMP-6",
    );
}

#[test]
fn a_pause_stops_every_device_of_a_host() {
    for device in ["soft0", "udma0", BOND] {
        let (a, b) = plain_pair(device);
        a.network.pause([10, 0, 0, 2]);
        a.write(1).unwrap();
        assert!(a.records_within(ms(50)).is_empty(), "{device}");
        a.network.resume([10, 0, 0, 2]);
        a.succeed([1]);
        assert_eq!(b.word(1), 1);
    }
}
