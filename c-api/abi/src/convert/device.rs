//! Device attributes.

use urma_provider_api::{
    AtomicFeatures, DeviceAttr, DeviceCap, DeviceFeatures, Mtu, OrderTypes, PortAttr, PortState,
    PriorityInfo, TpTypes, TransModes,
};

use crate::*;

macro_rules! copy_limits {
    ($from:ident => $to:ident) => {
        copy!($from => $to:
            max_jfc, max_jfs, max_jfr, max_jetty, max_jetty_grp, max_jetty_in_jetty_grp,
            max_jfc_depth, max_jfs_depth, max_jfr_depth, max_jfs_inline_len,
            max_jfs_sge, max_jfs_rsge, max_jfr_sge, max_msg_size, max_read_size, max_write_size,
            max_cas_size, max_swap_size, max_fetch_and_add_size, max_fetch_and_sub_size,
            max_fetch_and_and_size, max_fetch_and_or_size, max_fetch_and_xor_size,
            congestion_ctrl_alg, ceq_cnt, max_tp_in_tpg, max_eid_cnt, page_size_cap,
            max_oor_cnt, mn, max_netaddr_cnt,
        )
    };
}

impl From<&DeviceCap> for urma_device_cap_t {
    fn from(cap: &DeviceCap) -> Self {
        let mut c = Self::default();
        copy_limits!(cap => c);
        c.feature.value = cap.features.bits();
        c.atomic_feat.value = cap.atomics.bits();
        c.trans_mode = cap.trans_modes.bits();
        c.rm_order_cap.value = cap.rm_order_cap.bits();
        c.rc_order_cap.value = cap.rc_order_cap.bits();
        c.rm_tp_cap.value = cap.rm_tp_cap.bits();
        c.rc_tp_cap.value = cap.rc_tp_cap.bits();
        c.um_tp_cap.value = cap.um_tp_cap.bits();
        c.tp_feature.value = cap.tp_feature;
        c.priority_info = cap.priority_info.map(|info| urma_sl_info {
            SL: info.sl,
            tp_type: urma_tp_type_en {
                value: info.tp_types.bits(),
            },
        });
        c
    }
}

impl From<&urma_device_cap_t> for DeviceCap {
    fn from(c: &urma_device_cap_t) -> Self {
        let mut cap = Self::default();
        copy_limits!(c => cap);
        cap.features = DeviceFeatures::from_bits_retain(c.feature.value);
        cap.atomics = AtomicFeatures::from_bits_retain(c.atomic_feat.value);
        cap.trans_modes = TransModes::from_bits_retain(c.trans_mode);
        cap.rm_order_cap = OrderTypes::from_bits_retain(c.rm_order_cap.value);
        cap.rc_order_cap = OrderTypes::from_bits_retain(c.rc_order_cap.value);
        cap.rm_tp_cap = TpTypes::from_bits_retain(c.rm_tp_cap.value);
        cap.rc_tp_cap = TpTypes::from_bits_retain(c.rc_tp_cap.value);
        cap.um_tp_cap = TpTypes::from_bits_retain(c.um_tp_cap.value);
        cap.tp_feature = c.tp_feature.value;
        cap.priority_info = c
            .priority_info
            .map(|info| PriorityInfo::new(info.SL, TpTypes::from_bits_retain(info.tp_type.value)));
        cap
    }
}

impl From<&PortAttr> for urma_port_attr_t {
    fn from(port: &PortAttr) -> Self {
        Self {
            max_mtu: port.max_mtu.raw(),
            state: port.state.raw(),
            active_width: port.active_width,
            active_speed: port.active_speed,
            active_mtu: port.active_mtu.raw(),
        }
    }
}

impl From<&urma_port_attr_t> for PortAttr {
    /// A port that is down may report nothing. That reads as no state and the smallest MTU.
    fn from(c: &urma_port_attr_t) -> Self {
        let mtu = |raw| Mtu::from_raw(raw).unwrap_or(Mtu::Mtu256);
        let state = PortState::from_raw(c.state).unwrap_or(PortState::Nop);
        Self::new(
            state,
            mtu(c.max_mtu),
            mtu(c.active_mtu),
            c.active_width,
            c.active_speed,
        )
    }
}

impl From<&DeviceAttr> for urma_device_attr_t {
    fn from(attr: &DeviceAttr) -> Self {
        let mut c = Self {
            guid: urma_guid_t { raw: attr.guid },
            dev_cap: (&attr.cap).into(),
            port_cnt: attr.ports.len().min(MAX_PORT_CNT) as u8,
            ..Self::default()
        };
        for (slot, port) in c.port_attr.iter_mut().zip(&attr.ports) {
            *slot = port.into();
        }
        copy!(attr => c: reserved_jetty_id_min, reserved_jetty_id_max);
        c
    }
}

impl From<&urma_device_attr_t> for DeviceAttr {
    fn from(c: &urma_device_attr_t) -> Self {
        let mut attr = Self::default();
        attr.guid = c.guid.raw;
        attr.cap = (&c.dev_cap).into();
        attr.ports = c
            .port_attr
            .iter()
            .take(c.port_cnt.into())
            .map(Into::into)
            .collect();
        copy!(c => attr: reserved_jetty_id_min, reserved_jetty_id_max);
        attr
    }
}
