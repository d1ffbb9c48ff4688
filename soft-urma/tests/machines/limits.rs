//! A machine's limits are the ones that are enforced.

use soft_urma::sim::Network;
use soft_urma::{Config, Machine};
use urma_provider_api::*;

use crate::rig::*;

/// A node whose one device has these keys.
fn node(network: &Network, host: u8, keys: &str) -> Node {
    let mut config = Config::default();
    config.machine = Machine::from_json(&format!(
        r#"{{"devices": [{{"name": "d", "profile": "full", {keys}}}]}}"#
    ))
    .unwrap();
    Node::with(network, host, "d", config)
}

fn limited(limit: &str, max: u32) -> End {
    let network = Network::new(1);
    let mut a = node(&network, 1, &format!(r#""limits": {{"{limit}": {max}}}"#)).end();
    let b = node(&network, 2, r#""type": "UB""#).end();
    a.connect(&b);
    b.receive(0..4);
    std::mem::forget(b);
    a
}

#[test]
fn each_size_works_and_one_more_is_refused_by_name() {
    type Create = fn(&End, u32) -> Result<()>;
    fn jfs(end: &End, shape: impl FnOnce(&mut JfsCfg)) -> Result<()> {
        let mut cfg = JfsCfg::new(end.jfc, TransMode::Rm, 1);
        shape(&mut cfg);
        end.ops.create_jfs(&cfg).map(drop)
    }
    let sizes: [(&str, u32, Create); 7] = [
        ("max_jfc_depth", 2000, |end, n| {
            end.ops.create_jfc(&JfcCfg::new(n)).map(drop)
        }),
        ("max_jfs_depth", 100, |end, n| jfs(end, |cfg| cfg.depth = n)),
        ("max_jfs_sge", 3, |end, n| {
            jfs(end, |cfg| cfg.max_sge = n as u8)
        }),
        ("max_jfs_rsge", 2, |end, n| {
            jfs(end, |cfg| cfg.max_rsge = n as u8)
        }),
        ("max_jfs_inline_len", 9, |end, n| {
            jfs(end, |cfg| cfg.max_inline_data = n)
        }),
        ("max_jfr_depth", 100, |end, n| {
            end.ops
                .create_jfr(&JfrCfg::new(end.jfc, TransMode::Rm, n))
                .map(drop)
        }),
        ("max_jfr_sge", 3, |end, n| {
            let mut cfg = JfrCfg::new(end.jfc, TransMode::Rm, 1);
            cfg.max_sge = n as u8;
            end.ops.create_jfr(&cfg).map(drop)
        }),
    ];
    for (limit, max, create) in sizes {
        let end = limited(limit, max);
        create(&end, max).unwrap();
        assert_refused(create(&end, max + 1), Status::EINVAL, limit);
    }
}

#[test]
fn each_count_is_reached_and_not_passed() {
    type Create = fn(&End) -> Result<()>;
    let counts: [(&str, u32, Create); 5] = [
        ("max_jfc", 2, |end| {
            end.ops.create_jfc(&JfcCfg::new(1)).map(drop)
        }),
        ("max_jfs", 1, |end| {
            end.ops.create_jfs(&end.jetty.cfg.jfs).map(drop)
        }),
        ("max_jfr", 2, |end| {
            end.ops
                .create_jfr(&JfrCfg::new(end.jfc, TransMode::Rm, 1))
                .map(drop)
        }),
        ("max_jetty", 2, |end| {
            end.ops
                .create_jetty(&JettyCfg::new(end.jetty.cfg.jfs, end.jfr.handle))
                .map(drop)
        }),
        ("max_jetty_grp", 1, |end| {
            end.ops
                .create_jetty_grp(&JettyGrpCfg::new("g", GroupPolicy::HashHint))
                .map(drop)
        }),
    ];
    for (limit, max, create) in counts {
        let end = limited(limit, max);
        create(&end).unwrap();
        assert_refused(create(&end), Status::ENOMEM, limit);
    }
}

#[test]
fn a_transfer_beyond_its_own_limit_fails() {
    for (index, limit) in ["max_msg_size", "max_write_size", "max_read_size"]
        .into_iter()
        .enumerate()
    {
        let a = limited(limit, 7);
        let sges = &[a.local(0)];
        let ops = [
            Op::Send { src: sges },
            Op::Write {
                src: sges,
                dst: a.remote(9),
            },
            Op::Read {
                src: a.remote(9),
                dst: sges,
            },
        ];
        for (other, op) in ops.into_iter().enumerate() {
            a.post(&[a.wr(op, 0)]).unwrap();
            let status = if other == index {
                CrStatus::LOC_LEN_ERR
            } else {
                CrStatus::SUCCESS
            };
            assert_eq!(a.record().status, status, "{limit}");
        }
    }
}

#[test]
fn what_a_device_does_not_list_is_refused() {
    let network = Network::new(1);
    let keys = r#""modes": ["RM"], "atomics": ["FADD"], "features": [], "limits": {"max_fetch_and_add_size": 4}"#;
    let [mut a, b] = [1, 2].map(|host| node(&network, host, keys).end());
    a.connect(&b);
    assert_refused(
        a.ops.create_jfr(&JfrCfg::new(a.jfc, TransMode::Um, 1)),
        Status::EINVAL,
        "UM",
    );
    assert_refused(
        a.ops.create_jfs(&JfsCfg::new(a.jfc, TransMode::Um, 1)),
        Status::EINVAL,
        "UM",
    );
    assert_refused(
        a.ops.alloc_token_id_ex(TokenIdFlags::MULTI_SEG),
        Status::EINVAL,
        "SEG-5",
    );
    let (remote, local) = (a.remote(0), a.local(0));
    let cas = Op::Cas {
        remote,
        local,
        compare: 0,
        swap: 1,
    };
    assert_refused(a.post(&[a.wr(cas, 0)]), Status::EINVAL, "CAS");
    let wide = Op::Atomic {
        op: AtomicOp::Fadd,
        remote,
        local,
        operand: 1,
    };
    assert_refused(a.post(&[a.wr(wide, 0)]), Status::EINVAL, "maximum of 4");
}

#[test]
fn udma_s_token_ids_are_shifted_and_outgrow_twenty_bits_only_when_there_are_many() {
    let node = Node::new(&Network::new(1), 1, "udma0", &[]);
    let ids: Vec<_> = (0..5000)
        .map(|_| node.ops.alloc_token_id().unwrap().token_id)
        .collect();
    assert!(ids.iter().all(|id| id % 256 == 0 && *id < 1 << 28));
    assert!(ids[..2000].iter().all(|id| *id < 1 << 20));
    assert!(ids.iter().any(|id| *id >= 1 << 20));
    assert_refused(
        node.ops.alloc_token_id_ex(TokenIdFlags::MULTI_SEG),
        Status::EINVAL,
        "SEG-5",
    );
}
