//! Each value must reach the C fields and bits that upstream defines, and come back unchanged.

use std::time::Duration;

use urma_provider_api::*;

use super::{import_seg_from_c, import_seg_to_c, opt_from_c, opt_len, opt_to_c};
use super::{
    timeout_from_c, timeout_to_c, tp_attr_from_c, tp_attr_to_c, wr_flag_from_c, wr_flag_to_c,
};
use crate::*;

fn id() -> JettyId {
    JettyId::new("10.1.2.3".parse().unwrap(), 7, 1030)
}

#[test]
fn device_attributes_survive_every_abi_that_has_them() {
    let mut attr = DeviceAttr::default();
    attr.guid = [9; 16];
    attr.cap.features = DeviceFeatures::JETTY_GRP;
    attr.cap.atomics = AtomicFeatures::FADD;
    attr.cap.rc_tp_cap = TpTypes::CTP;
    attr.cap.rc_order_cap = OrderTypes::OL;
    attr.cap.max_eid_cnt = 4;
    attr.cap.priority_info[15] = PriorityInfo::new(3, TpTypes::RTP);
    attr.ports = vec![PortAttr::new(
        PortState::Active,
        Mtu::Mtu8192,
        Mtu::Mtu4096,
        4,
        10,
    )];
    attr.reserved_jetty_id_max = 1023;

    let c = urma_device_attr_t::from(&attr);
    assert!(c.dev_cap.feature.has(urma_device_feature_t::jetty_grp));
    assert!(
        c.dev_cap
            .atomic_feat
            .has(urma_atomic_feature_t::fetch_and_add)
    );
    assert!(c.dev_cap.rc_tp_cap.has(urma_tp_type_cap_t::ctp));
    assert!(c.dev_cap.rc_order_cap.has(urma_order_type_cap_t::ol));
    assert_eq!((c.port_cnt, c.port_attr[0].active_mtu), (1, URMA_MTU_4096));

    let through = |abi| DeviceAttr::from(&InAbi::new(abi, c).get());
    assert_eq!(through(Abi::Current), attr);
    assert_eq!(through(Abi::B081), attr);
    attr.cap.priority_info = Default::default();
    assert_eq!(through(Abi::V25_12), attr);
}

#[test]
fn queue_configurations_keep_all_but_their_objects() {
    let mut jfs = JfsCfg::new(JfcHandle::default(), TransMode::Rc, 64);
    (jfs.flags, jfs.order_type, jfs.jfc) = (JfsFlags::NON_BLOCKING, OrderType::Ol, None);
    let mut jetty = JettyCfg::new(jfs, JfrHandle::default());
    (jetty.id, jetty.user_ctx) = (100, 5);
    let c = urma_jetty_cfg_t::from(&jetty);
    assert_eq!(
        (c.flag.value, c.jfs_cfg.flag.value),
        (1, 1 << 13 | URMA_OL << 3)
    );
    jetty.jfr = None;
    assert_eq!(JettyCfg::try_from(&c), Ok(jetty));

    let mut jfr = JfrCfg::new(JfcHandle::default(), TransMode::Um, 8);
    (jfr.token_policy, jfr.token, jfr.jfc) = (TokenPolicy::PlainText, Token(3), None);
    jfr.flags = JfrFlags::LOCK_FREE;
    let c = urma_jfr_cfg_t::from(&jfr);
    assert_eq!((c.flag.value, c.trans_mode), (0b1_0001, URMA_TM_UM));
    assert_eq!(JfrCfg::try_from(&c), Ok(jfr));
}

#[test]
fn meaningless_number_names_its_field() {
    let error = JfsCfg::try_from(&urma_jfs_cfg_t {
        trans_mode: 3,
        ..Default::default()
    })
    .unwrap_err();
    assert_eq!(error, Error::invalid("3 is not a valid trans_mode"));
}

#[test]
fn attribute_without_its_mask_bit_is_not_read() {
    let c = urma_jfr_attr_t {
        mask: JFR_RX_THRESHOLD,
        rx_threshold: 64,
        state: 99,
    };
    let attr = JfrAttr::try_from(&c).unwrap();
    assert_eq!(attr, JfrAttr::new(None, Some(64)));
    assert_eq!(urma_jfr_attr_t::from(&attr).mask, JFR_RX_THRESHOLD);
}

#[test]
fn group_name_needs_room_for_its_nul() {
    let group = |len| JettyGrpCfg::new("g".repeat(len), GroupPolicy::HashHint);
    let c = urma_jetty_grp_cfg_t::try_from(&group(63)).unwrap();
    assert_eq!(JettyGrpCfg::try_from(&c), Ok(group(63)));
    assert!(urma_jetty_grp_cfg_t::try_from(&group(64)).is_err());
}

#[test]
fn remote_queues_survive_every_abi() {
    let mut remote = RJetty::new(id(), TargetType::Jfr, TransMode::Rm);
    (remote.tp_type, remote.token_policy) = (TpType::Ctp, TokenPolicy::PlainText);
    (remote.order_type, remote.share_tp) = (OrderType::Oi, true);
    for &abi in Abi::ALL {
        assert_eq!(
            RJetty::try_from(&InAbi::new(abi, urma_rjfr_t::from(&remote)).get()),
            Ok(remote)
        );
        assert_eq!(
            RJetty::try_from(&InAbi::new(abi, urma_rjetty_t::from(&remote)).get()),
            Ok(remote)
        );
    }
}

#[test]
fn segments_keep_their_rights() {
    let mut cfg = SegCfg::new(4096, 64, Access::READ | Access::WRITE);
    (cfg.token_policy, cfg.flags) = (TokenPolicy::PlainText, SegFlags::NON_PIN);
    let c = urma_seg_cfg_t::from(&cfg);
    assert_eq!(
        c.flag.value,
        1 << 11 | (URMA_ACCESS_READ | URMA_ACCESS_WRITE) << 5 | 1
    );
    assert_eq!(SegCfg::try_from(&c), Ok(cfg));

    let mut seg = Seg::default();
    (seg.eid, seg.uasid, seg.va, seg.len, seg.token_id) = (id().eid, 1, 2, 3, 4);
    (seg.access, seg.token_policy, seg.flags) = (cfg.access, cfg.token_policy, cfg.flags);
    assert_eq!(urma_seg_t::from(&seg).attr.value, c.flag.value);
    assert_eq!(Seg::try_from(&urma_seg_t::from(&seg)), Ok(seg));

    let flag = urma_import_seg_flag_t { value: 0b1000_0101 };
    assert_eq!(import_seg_to_c(&import_seg_from_c(9, flag)), (9, flag));
}

#[test]
fn request_flags_have_upstreams_bits() {
    type Flag = urma_jfs_wr_flag_t;
    let pairs = [
        (WrFlags::COMP_ORDER, Flag::comp_order),
        (WrFlags::FENCE, Flag::fence),
        (WrFlags::SOLICITED, Flag::solicited_enable),
        (WrFlags::SIGNALLED, Flag::complete_enable),
        (WrFlags::INLINE, Flag::inline_flag),
    ];
    for (flags, bit) in pairs {
        let c = Flag {
            value: URMA_STRONG_ORDER,
        }
        .with(bit, true);
        assert_eq!(wr_flag_to_c(flags, PlaceOrder::Strong), c);
        assert_eq!(
            wr_flag_from_c(c.with(Flag::db_bypass, true)),
            Ok((flags, PlaceOrder::Strong))
        );
    }
}

#[test]
fn send_record_ignores_what_the_array_held_before() {
    let mut cr = Cr::default();
    (cr.flags, cr.opcode) = (CrFlags::RECV, Some(CrOpcode::SendWithInv));
    (cr.invalid_token_id, cr.invalid_token, cr.remote_id) = (5, Token(6), id());
    let mut c = urma_cr_t::from(&cr);
    assert!(c.flag.has(urma_cr_flag_t::s_r));
    assert_eq!(Cr::from(&c), cr);
    c.flag.value = 0;
    assert_eq!(Cr::from(&c), Cr::default());
}

#[test]
fn path_kinds_change_places() {
    let mut query = TpQuery::new(TransMode::Rm, TpTypes::RTP, id().eid, Eid::default());
    query.other_flags = 8;
    let c = urma_get_tp_cfg_t::from(&query);
    assert_eq!(c.flag.value, 0b1010);
    assert_eq!(TpQuery::try_from(&c), Ok(query));
}

#[test]
fn path_attributes_carry_addresses_of_both_families() {
    for ip in ["10.1.2.3", "fd00::1:2"] {
        let mut attr = TpAttr::default();
        (attr.tx_psn, attr.peer_net_addr) = (Some(0), Some(NetAddr::new(ip.parse().unwrap())));
        let (c, mask) = tp_attr_to_c(&attr);
        assert_eq!(mask.value, 1 << 9 | 1 << 3);
        assert_eq!(tp_attr_from_c(&c, mask), Ok(attr));
    }
}

#[test]
fn option_of_the_wrong_kind_or_size_is_refused() {
    let to_c = |opt, value| opt_to_c(Abi::Current, opt, value).map_err(|error| error.status());
    assert_eq!(to_c(Opt::JFS_PRIORITY, OptValue::Int(255)), Ok(255));
    assert_eq!(
        to_c(Opt::JFS_PRIORITY, OptValue::Int(256)),
        Err(Status::EINVAL)
    );
    assert_eq!(
        to_c(Opt::JFS_BIND_JFC, OptValue::Int(8)),
        Err(Status::EINVAL)
    );
    assert!(opt_len(Opt::from_raw(URMA_JFS_FULL_CTX)).is_err());
}

#[test]
fn jfr_flag_option_follows_the_abi() {
    let value = OptValue::JfrFlag(
        JfrFlags::NON_BLOCKING,
        OrderType::Default,
        TokenPolicy::None,
    );
    assert_eq!(opt_to_c(Abi::B081, Opt::JFR_FLAG, value), Ok(1 << 13));
    assert_eq!(opt_from_c(Abi::Current, Opt::JFR_FLAG, 1 << 14), Ok(value));
}

#[test]
fn short_timeout_still_waits() {
    assert_eq!(timeout_to_c(Some(Duration::from_nanos(1))), 1);
    assert_eq!(timeout_to_c(Some(Duration::MAX)), i32::MAX);
    assert_eq!(timeout_from_c(timeout_to_c(None)), None);
}
