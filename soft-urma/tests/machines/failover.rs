//! What a bonding device does when paths fail, and when they work again.

use soft_urma::check::Kind;
use soft_urma::sim::Network;
use urma_provider_api::*;

use crate::rig::*;

/// The address of udma0's first port, on host 1 or 2.
fn first_port(host: u8) -> [u8; 4] {
    [10, 128, 0, host]
}

fn writes(a: &End, numbers: std::ops::Range<u64>) {
    numbers.clone().for_each(|n| a.write(n).unwrap());
    a.succeed(numbers);
}

#[test]
fn traffic_leaves_a_local_port_at_once_and_returns_after_two_seconds() {
    let (a, b) = pair(ACTIVE_BACKUP);
    writes(&a, 0..10);
    a.set_faults("port_down=0+500ms@udma0:0");
    let start = a.network.elapsed();
    writes(&a, 10..20);
    assert!(a.network.elapsed() - start < ms(50));
    assert_eq!(a.by_port(), [20, 10, 0, 0]);

    assert_eq!(a.records_within(ms(1900)), []);
    writes(&a, 20..21);
    assert_eq!(
        (a.by_port(), a.count("bond_failbacks")),
        ([20, 11, 0, 0], 0)
    );
    a.network.advance(ms(200));
    writes(&a, 21..22);
    assert_eq!(a.by_port(), [21, 11, 0, 0]);
    assert_eq!(
        ["bond_failovers", "bond_failbacks"].map(|name| a.count(name)),
        [1, 1]
    );
    assert!((0..22).all(|n| b.word(n) == n));
    assert_eq!(a.found(), []);
}

#[test]
fn a_peer_s_dead_die_costs_a_timeout_for_each_port_and_stays_out_until_a_probe_passes() {
    let (a, b) = pair(ACTIVE_BACKUP);
    b.set_faults("port_down=0+5s@udma0");
    let start = a.network.elapsed();
    writes(&a, 0..4);
    assert!((ms(256)..ms(300)).contains(&(a.network.elapsed() - start)));
    a.records_within(ms(4000));
    writes(&a, 4..5);
    assert_eq!(a.by_port(), [4, 4, 5, 0]);
    a.records_within(ms(2000));
    writes(&a, 5..6);
    assert_eq!(a.by_port(), [5, 4, 5, 0]);
}

#[test]
fn standalone_has_no_failover() {
    let (a, _b) = pair(STANDALONE);
    a.set_faults("port_down=0@udma0:0");
    a.write(1).unwrap();
    assert_eq!(a.record().status, CrStatus::LOC_ACCESS_ERR);
    assert_eq!(a.by_port(), [1, 0, 0, 0]);
}

#[test]
fn a_bad_buffer_uses_up_every_path_and_an_idle_program_gets_them_back() {
    let (a, _b) = pair(ACTIVE_BACKUP);
    let src = &[a.local(512)];
    a.post(&[a.wr(
        Op::Write {
            src,
            dst: a.remote(0),
        },
        9,
    )])
    .unwrap();
    let record = a.record();
    assert_eq!(
        (record.status, record.user_ctx, a.by_port()),
        (CrStatus::LOC_ACCESS_ERR, 9, [1; 4])
    );
    assert_refused(a.write(1), Status::FAIL, "no working path");
    a.network.advance(ms(3000));
    writes(&a, 1..2);
}

#[test]
fn an_injected_failure_strikes_once_for_all_members() {
    let (a, _b) = pair(ACTIVE_BACKUP);
    a.set_faults("fail=write:1:ACK_TIMEOUT_ERR");
    writes(&a, 0..1);
    assert_eq!(a.by_port(), [1, 1, 0, 0]);
}

#[test]
fn an_atomic_whose_answer_is_lost_runs_twice() {
    let (a, b) = pair(ACTIVE_BACKUP);
    writes(&a, 0..1);
    a.network.partition_one_way(first_port(2), first_port(1));
    let add = Op::Atomic {
        op: AtomicOp::Fadd,
        remote: a.remote(1),
        local: a.local(1),
        operand: 1,
    };
    a.post(&[a.wr(add, 1)]).unwrap();
    a.succeed([1]);
    assert_eq!((b.word(1), a.found()), (2, vec![Kind::BondRepeated]));
}

#[test]
fn a_message_whose_answer_is_lost_arrives_twice_only_without_msns() {
    for (has_msn, arrivals) in [(true, 1), (false, 2)] {
        let network = Network::new(1);
        let [mut a, b] = [1, 2].map(|host| {
            let node = Node::new(&network, host, BOND, &[]).in_mode(ACTIVE_BACKUP);
            if !has_msn {
                node.control(11, &[]).unwrap();
            }
            node.end()
        });
        a.connect(&b);
        b.receive(0..8);
        writes(&a, 100..101);
        network.partition_one_way(first_port(2), first_port(1));
        a.send(5).unwrap();
        a.succeed([5]);
        assert_eq!(b.records_within(ms(10)).len(), arrivals);
        assert_eq!(b.count("bond_repeats_dropped"), u64::from(has_msn));
        assert_eq!(a.found().contains(&Kind::BondRepeated), !has_msn);
    }
}

#[test]
fn inline_data_is_repeated_as_it_was_posted() {
    let (a, b) = pair(ACTIVE_BACKUP);
    b.set_faults("port_down=0@udma0:0");
    let src = &a.holding(0, 77);
    let mut wr = a.wr(
        Op::Write {
            src,
            dst: a.remote(0),
        },
        0,
    );
    wr.flags |= WrFlags::INLINE;
    a.post(&[wr]).unwrap();
    a.holding(0, 0);
    a.succeed([0]);
    assert_eq!((b.word(0), a.found()), (77, vec![Kind::BondRepeated]));
}

#[test]
fn upstream_s_variables_turn_failover_and_failback_off() {
    let connect = |variable| {
        let network = Network::new(1);
        let [mut a, b] = [1, 2].map(|host| {
            Node::new(&network, host, BOND, &[(variable, "false")])
                .in_mode(ACTIVE_BACKUP)
                .end()
        });
        a.connect(&b);
        a.set_faults("port_down=0+100ms@udma0:0");
        a.write(0).unwrap();
        let status = a.record().status;
        a.records_within(ms(3000));
        writes(&a, 1..2);
        (status, a.by_port())
    };
    assert_eq!(
        connect("BOND_ENABLE_FAILOVER"),
        (CrStatus::LOC_ACCESS_ERR, [1, 1, 0, 0])
    );
    assert_eq!(
        connect("BOND_ENABLE_FAILBACK"),
        (CrStatus::SUCCESS, [1, 2, 0, 0])
    );
    assert_eq!(
        connect("BOND_ENABLE_HEALTH_CHECK"),
        (CrStatus::SUCCESS, [2, 1, 0, 0])
    );
}

#[test]
fn a_partition_from_a_bonding_eid_cuts_every_path() {
    for by_fault in [true, false] {
        let (a, _b) = pair(BALANCE);
        match by_fault {
            true => a.set_faults("partition=0@10.0.0.2"),
            false => a.network.partition([10, 0, 0, 1], [10, 0, 0, 2]),
        }
        a.write(1).unwrap();
        assert_eq!(
            (a.record().status, a.by_port()),
            (CrStatus::ACK_TIMEOUT_ERR, [1; 4])
        );
    }
}

/// Messages stream while ports of both hosts flap and datagrams are lost.
#[test]
fn every_message_arrives_once_through_failovers_and_failbacks() {
    const MESSAGES: u64 = 400;
    for seed in 0..12 {
        println!("seed {seed}");
        let network = Network::new(seed);
        let mode = [ACTIVE_BACKUP, BALANCE][seed as usize % 2];
        let [mut a, mut b] = [1, 2].map(|host| {
            Node::new(&network, host, BOND, &[])
                .in_mode(mode)
                .end_with(|cfg| {
                    cfg.jfs.trans_mode = [TransMode::Rm, TransMode::Rc][seed as usize / 2 % 2];
                    cfg.jfs.flags.set(JfsFlags::ERROR_SUSPEND, seed % 3 == 0);
                })
        });
        a.connect(&b);
        b.connect(&a);
        if a.jetty.cfg.jfs.trans_mode == TransMode::Rc {
            for end in [&a, &b] {
                end.ops.bind_jetty(end.jetty.handle, end.target()).unwrap();
            }
        }
        a.set_faults(&format!(
            "loss=2%,jitter=2ms,port_down={}ms+300ms@udma0:0",
            50 + 7 * seed
        ));
        b.set_faults(&format!(
            "loss=2%,jitter=2ms,port_down={}ms+400ms@udma0:1",
            500 + 11 * seed
        ));
        b.receive(0..128);
        let (mut completed, mut arrived) = (Vec::new(), Vec::new());
        let mut posted = 0;
        while completed.len().min(arrived.len()) < MESSAGES as usize {
            assert!(network.elapsed() < ms(20_000));
            let is_due = ms(10 * posted) <= network.elapsed() && posted < MESSAGES;
            if is_due && posted < completed.len() as u64 + 16 {
                (posted..posted + 4).for_each(|n| a.send(n).unwrap());
                posted += 4;
            }
            completed.extend(a.poll().map(|record| (record.user_ctx, record.status)));
            if let Some(record) = b.poll() {
                arrived.push((b.word(record.user_ctx), record.status));
                b.receive(record.user_ctx..record.user_ctx + 1);
            }
        }
        let all: Vec<_> = (0..MESSAGES).map(|n| (n, CrStatus::SUCCESS)).collect();
        for mut seen in [completed, arrived] {
            seen.sort_by_key(|&(n, _)| n);
            assert_eq!(seen, all);
        }
        assert_eq!(b.records_within(ms(200)), []);
        assert!(a.count("bond_failovers") >= 2 && a.count("bond_failbacks") >= 1);
    }
}
