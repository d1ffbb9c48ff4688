//! What a bonding device does while its paths work.

use soft_urma::check::Kind;
use soft_urma::sim::Network;
use urma_provider_api::prelude::*;
use urma_provider_api::*;

use crate::rig::*;

fn ports(ids: &[[u8; 3]]) -> PortList {
    PortList::new(ids).unwrap()
}

#[test]
fn each_mode_and_level_has_its_members_and_carries_data() {
    for (mode, members) in [
        (STANDALONE, &[2, 3][..]),
        ([0, 0], &[0]),
        (ACTIVE_BACKUP, &[2, 3, 11, 12]),
        ([1, 0], &[0, 1]),
        (BALANCE, &[2, 3, 11, 12]),
        ([2, 0], &[0, 1]),
    ] {
        let (a, b) = pair(mode);
        let bond = a.provider.bond(&*a.ops).unwrap();
        assert_eq!(
            bond.members_of(QueueHandle::Jetty(a.jetty.handle)).unwrap(),
            members
        );
        assert_eq!(bond.jfce_fds(a.jfce).unwrap().len(), members.len());
        b.receive(100..104);
        a.write(7).unwrap();
        a.succeed([7]);
        a.send(8).unwrap();
        a.succeed([8]);
        let record = b.record();
        assert_eq!((b.word(7), b.word(record.user_ctx)), (7, 8));
        assert_eq!(
            (record.opcode, record.remote_id),
            (Some(CrOpcode::Send), a.jetty.id)
        );
        assert_eq!(record.local_id, b.jetty.id.id);
        assert_eq!(a.count("contexts_opened"), 1);
        // The provider also counts findings, which belong to no context.
        for (name, count) in a.ops.counters().iter() {
            assert_eq!(a.count(name), count, "{name}");
        }
    }
}

#[test]
fn settings_change_only_while_the_context_owns_nothing() {
    let node = Node::new(&Network::new(1), 1, BOND, &[]);
    for (opcode, words) in [
        (7, &[3, 0][..]),
        (7, &[0, 2]),
        (7, &[0]),
        (4, &[0, 0]),
        (12, &[]),
    ] {
        assert_refused(node.control(opcode, words), Status::EINVAL, "BOND-2");
    }
    node.control(4, &[2]).unwrap();
    let end = node.end();
    let members = end
        .provider
        .bond(&*end.ops)
        .unwrap()
        .members_of(QueueHandle::Jfr(end.jfr.handle));
    assert_eq!(members, Ok(vec![0, 1]));
    for (opcode, words) in [(7, &[0, 0][..]), (5, &[]), (11, &[])] {
        assert_refused(end.control(opcode, words), Status::EAGAIN, "1 jetty");
    }
}

#[test]
fn the_immediate_value_keeps_twenty_bits_or_without_msns_the_top_too() {
    for (has_msn, kept) in [(true, 0xf_ffff), (false, 0xffff_ff00_000f_ffff)] {
        let network = Network::new(1);
        let [a, b] = [1, 2].map(|host| Node::new(&network, host, BOND, &[]));
        if !has_msn {
            b.control(11, &[]).unwrap();
        }
        let (mut a, b) = (a.end(), b.end());
        a.connect(&b);
        b.receive(0..2);
        for (imm, findings) in [(kept, &[][..]), (u64::MAX, &[Kind::BondImmediateLost])] {
            a.post(&[a.wr(Op::SendImm { src: &[], imm }, 0)]).unwrap();
            assert_eq!((b.record().imm_data, &*a.found()), (kept, findings));
        }
    }
}

#[test]
fn send_invalidate_says_that_it_revoked_and_did_not() {
    let (a, b) = pair(STANDALONE);
    b.receive(0..1);
    a.post(&[a.wr(
        Op::SendInvalidate {
            src: &[],
            seg: a.remote_seg(),
        },
        1,
    )])
    .unwrap();
    assert_eq!(b.record().opcode, Some(CrOpcode::SendWithInv));
    a.write(2).unwrap();
    a.succeed([1, 2]);
    assert_eq!(a.found(), [Kind::BondInvalidateIgnored]);
    assert_eq!(b.found(), [Kind::BondReceivePort]);
}

#[test]
fn a_list_that_breaks_a_restriction_is_refused_whole() {
    for (mode, longest) in [(STANDALONE, 298), (BALANCE, 280)] {
        let (a, b) = pair(mode);
        let src = &a.holding(0, 5);
        let good = a.wr(
            Op::Write {
                src,
                dst: a.remote(0),
            },
            0,
        );
        let mut wrong = [good; 4];
        wrong[0].op = Op::Nop;
        wrong[1].op = Op::Write {
            src: &[],
            dst: a.remote(0),
        };
        wrong[2].target = None;
        wrong[3].chips = Some([1, 3]);
        for bad in wrong {
            assert_refused(a.post(&[good, bad]), Status::EINVAL, "BOND-6");
        }
        assert_refused(
            a.post(&vec![good; longest + 1]),
            Status::EINVAL,
            &format!("maximum of {longest}"),
        );
        assert_eq!((a.records_within(ms(10)), b.word(0)), (vec![], 0));
    }
}

#[test]
fn a_list_with_two_targets_is_a_mistake() {
    let (a, b) = pair(STANDALONE);
    let src = &a.holding(0, 5);
    let mut list = [a.wr(
        Op::Write {
            src,
            dst: a.remote(0),
        },
        0,
    ); 2];
    list[1].target = Some(a.ops.import_jetty(&b.descriptor(), None).unwrap().handle);
    a.post(&list).unwrap();
    assert_eq!(a.found(), [Kind::BondMixedTargets]);
}

#[test]
fn with_failover_a_request_stays_until_its_own_record() {
    let (a, _b) = pair(ACTIVE_BACKUP);
    let src = &a.holding(0, 5);
    let mut unsignalled = a.wr(
        Op::Write {
            src,
            dst: a.remote(0),
        },
        0,
    );
    unsignalled.flags = WrFlags::empty();
    a.post(&[unsignalled; DEPTH as usize - 1]).unwrap();
    a.write(1).unwrap();
    assert_refused(a.write(2), Status::EAGAIN, "its own record");
    a.succeed([1]);
    assert_eq!(a.found(), [Kind::BondUnsignalled]);
    assert_refused(
        a.ops.unregister_seg(a.seg.handle),
        Status::EAGAIN,
        "names the segment",
    );
    a.post(&[unsignalled]).unwrap();
    assert_refused(a.write(2), Status::EAGAIN, "its own record");
    assert_eq!(
        a.found(),
        [Kind::BondUnsignalled, Kind::UnsignalledQueueFull]
    );
}

#[test]
fn receives_are_dealt_to_all_members_though_one_path_is_used() {
    let (a, b) = pair(ACTIVE_BACKUP);
    b.receive(0..4);
    (1..=2).for_each(|n| a.send(n).unwrap());
    assert_eq!(b.records_within(ms(100)).len(), 1);
    assert_eq!(b.found(), [Kind::BondReceivePort]);
    b.receive(4..5);
    a.succeed([1, 2]);
    assert_eq!(b.word(4), 2);
}

#[test]
fn a_tied_jetty_receives_on_the_port_that_faces_its_peer() {
    let network = Network::new(1);
    let mut a = Node::new(&network, 1, BOND, &[]).end_with(|cfg| cfg.ports = ports(&[[1, 1, 1]]));
    let mut b = Node::new(&network, 2, BOND, &[]).end();
    a.connect(&b);
    b.connect(&a);
    b.receive(0..1);
    a.send(9).unwrap();
    assert_eq!(b.records_within(ms(100)), []);
    b.provider
        .bond(&*b.ops)
        .unwrap()
        .tie(b.jetty.handle, b.target())
        .unwrap();
    b.receive(1..2);
    b.succeed([1]);
    assert_eq!(a.by_port(), [0, 1, 0, 0]);
}

#[test]
fn a_port_list_sets_the_order_and_must_fit_the_mode() {
    let network = Network::new(1);
    let list = ports(&[[2, 1, 1], [1, 1, 0], [2, 1, 1]]);
    let [mut a, b] = [1, 2].map(|host| {
        Node::new(&network, host, BOND, &[])
            .in_mode(ACTIVE_BACKUP)
            .end_with(|cfg| cfg.ports = list)
    });
    a.connect(&b);
    a.write(1).unwrap();
    assert_eq!((list.indices(), a.by_port()), (&[12, 2][..], [0, 0, 0, 1]));
    let mut cfg = JfcCfg::new(8);
    cfg.ports = ports(&[[1, 1, 255]]);
    assert_refused(a.ops.create_jfc(&cfg), Status::EINVAL, "member 0");
    let mut cfg = a.jetty.cfg;
    cfg.id = 0;
    assert_refused(
        a.ops.create_jetty(&JettyCfg::new(cfg.jfs, a.jfr.handle)),
        Status::EINVAL,
        "the JFR is not on member 3",
    );
    for wrong in [
        &[][..],
        &[[0, 1, 0]],
        &[[1, 0, 0]],
        &[[1, 1, 9]],
        &[[1, 1, 0]; 21],
    ] {
        assert!(PortList::new(wrong).is_err());
    }
}

#[test]
fn balance_evens_out_the_load_unless_chips_are_named() {
    let (a, _b) = pair(BALANCE);
    (0..40).for_each(|n| a.write(n).unwrap());
    assert_eq!(a.by_port(), [10; 4]);
    let src = &a.holding(0, 5);
    let mut wr = a.wr(
        Op::Write {
            src,
            dst: a.remote(0),
        },
        0,
    );
    wr.chips = Some([2, 2]);
    (0..8).for_each(|_| a.post(&[wr]).unwrap());
    assert_eq!(a.by_port(), [10, 10, 14, 14]);
}

#[test]
fn a_bare_import_asks_the_peer_and_one_from_a_blob_does_not() {
    let (a, b) = pair(STANDALONE);
    let mut missing = b.descriptor();
    missing.id.id ^= 32;
    assert_refused(
        a.ops.import_jetty(&missing, None),
        Status::FAIL,
        "it has none",
    );
    assert_refused(
        a.ops.import_jfr(&b.descriptor(), None),
        Status::FAIL,
        "it has none",
    );

    let blob = b
        .provider
        .bond(&*b.ops)
        .unwrap()
        .describe_jetty(b.jetty.handle)
        .unwrap();
    a.network.partition([10, 0, 0, 1], [10, 0, 0, 2]);
    let mut on_ctp = b.descriptor();
    on_ctp.tp_type = TpType::Ctp;
    let import = || a.ops.import_jetty(&on_ctp, None);
    assert_refused(import(), Status::FAIL, "nothing answered");
    a.provider
        .bond(&*a.ops)
        .unwrap()
        .with_jetty_blob(b.jetty.id, blob, import)
        .unwrap();
}

#[test]
fn the_segment_cache_outlives_the_segment() {
    for is_cached in [false, true] {
        let network = Network::new(1);
        let (a, b) = (
            Node::new(&network, 1, BOND, &[]),
            Node::new(&network, 2, BOND, &[]).end(),
        );
        if is_cached {
            a.control(5, &[]).unwrap();
        }
        let import = || a.ops.import_seg(&b.seg.seg, None, &Default::default());
        import().unwrap();
        b.ops.unregister_seg(b.seg.handle).unwrap();
        assert_eq!(import().is_ok(), is_cached);
        assert!(b.seg.seg.token_id < 1 << 20);
    }
}

#[test]
fn hosts_on_different_levels_cannot_import_each_other() {
    let network = Network::new(1);
    let a = Node::new(&network, 1, BOND, &[]).in_mode([0, 0]);
    let b = Node::new(&network, 2, BOND, &[]).end();
    assert_refused(
        a.ops.import_jetty(&b.descriptor(), None),
        Status::FAIL,
        "same bonding level",
    );
}

#[test]
fn within_one_host_only_single_path_rc_is_no_hazard() {
    for (mode, findings) in [
        (TransMode::Rc, &[][..]),
        (TransMode::Rm, &[Kind::BondSameHost]),
    ] {
        let network = Network::new(1);
        let [mut a, b] = [1, 1].map(|host| {
            Node::new(&network, host, BOND, &[]).end_with(|cfg| cfg.jfs.trans_mode = mode)
        });
        a.connect(&b);
        if mode == TransMode::Rc {
            a.ops.bind_jetty(a.jetty.handle, a.target()).unwrap();
            assert_refused(
                a.ops.bind_jetty(a.jetty.handle, a.target()),
                Status::EINVAL,
                "second bind",
            );
        }
        a.write(3).unwrap();
        a.succeed([3]);
        assert_eq!(a.found(), findings);
    }
}

#[test]
fn rtp_is_a_hazard_on_a_primary_eid_alone() {
    const IODIE: [u32; 2] = [1, 0];
    type Open = fn(&Network, u8) -> Node;
    let places: [(Open, bool); 4] = [
        (
            |network, host| Node::new(network, host, BOND, &[]).in_mode(IODIE),
            true,
        ),
        (
            |network, host| Node::new(network, host, BOND, &[]).in_mode(ACTIVE_BACKUP),
            false,
        ),
        (
            |network, host| Node::new(network, host, "udma1", &[]).on_eid("udma1", 2),
            true,
        ),
        (
            |network, host| Node::new(network, host, "udma1", &[]),
            false,
        ),
    ];
    for (open, is_primary) in places {
        let network = Network::new(1);
        let [mut a, b] = [1, 2].map(|host| open(&network, host).end());
        let mut on_ctp = b.descriptor();
        on_ctp.tp_type = TpType::Ctp;
        a.ops.import_jetty(&on_ctp, None).unwrap();
        assert_eq!(a.found(), []);

        a.connect(&b);
        a.write(3).unwrap();
        a.succeed([3]);
        let expected = is_primary.then_some(Kind::RtpOnPrimaryEid);
        assert_eq!(a.found(), expected.as_slice());
    }
}

#[test]
fn markers_are_merged_with_failover_and_not_without() {
    for (mode, markers) in [(STANDALONE, 2), (BALANCE, 1)] {
        let (a, _b) = pair(mode);
        let error = JettyAttr::new(Some(JettyState::Error), None);
        a.ops.modify_jetty(a.jetty.handle, &error).unwrap();
        a.write(4).unwrap();
        let records = a.records_within(ms(10));
        let seen: Vec<_> = records.iter().map(|cr| (cr.status, cr.local_id)).collect();
        assert_eq!(
            seen,
            vec![(CrStatus::WR_FLUSH_ERR_DONE, a.jetty.id.id); markers]
        );
        let mut flushed = [Cr::default(); 8];
        assert_eq!(a.ops.flush_jetty(a.jetty.handle, &mut flushed), Ok(1));
        assert_eq!(
            (flushed[0].status, flushed[0].user_ctx),
            (CrStatus::WR_UNHANDLED, 4)
        );
    }
}

#[test]
fn a_wait_takes_any_member_s_event_and_acknowledges_it() {
    let (a, _b) = pair(BALANCE);
    let mut jfcs = [JfcHandle::default()];
    let start = a.network.elapsed();
    assert_eq!(a.ops.wait_jfc(a.jfce, &mut jfcs, Some(ms(60_000))), Ok(0));
    assert!((ms(60_000)..ms(60_010)).contains(&(a.network.elapsed() - start)));
    for n in 0..16 {
        a.ops.rearm_jfc(a.jfc, false).unwrap();
        a.write(n).unwrap();
        assert_eq!(
            (a.ops.wait_jfc(a.jfce, &mut jfcs, None), jfcs),
            (Ok(1), [a.jfc])
        );
        a.succeed([n]);
    }
    assert_refused(a.ops.get_async_event(), Status::FAIL, "never blocks");

    assert_refused(
        a.ops.delete_jfr(a.jfr.handle),
        Status::EAGAIN,
        "shares the JFR",
    );
    assert_refused(a.ops.delete_jfc(a.jfc), Status::EAGAIN, "uses the JFC");
    assert_refused(a.ops.delete_jfce(a.jfce), Status::FAIL, "uses the JFCE");
    assert_refused(
        a.provider.delete_context(&*a.ops),
        Status::EAGAIN,
        "1 jetty",
    );
    a.ops.delete_jetty(a.jetty.handle).unwrap();
    a.ops.delete_jfr(a.jfr.handle).unwrap();
    a.ops.delete_jfc(a.jfc).unwrap();
    a.ops.delete_jfce(a.jfce).unwrap();
    a.ops.unimport_jetty(a.target()).unwrap();
    a.ops.unimport_seg(a.remote_seg()).unwrap();
    a.ops.unregister_seg(a.seg.handle).unwrap();
    a.provider.delete_context(&*a.ops).unwrap();
    assert_eq!((a.count("requests_completed"), a.found()), (16, vec![]));
}

#[test]
fn a_message_that_upstream_s_window_would_drop_arrives_and_is_a_hazard() {
    let (a, b) = pair(ACTIVE_BACKUP);
    b.receive(0..8);
    for n in 0..=4096 {
        assert_eq!(a.found(), []);
        if n < 4095 { a.write(n) } else { a.send(n) }.unwrap();
        a.succeed([n]);
    }
    assert_eq!(a.found(), [Kind::BondMsnWindow]);
    b.succeed([0, 4]);
}
