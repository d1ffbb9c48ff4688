//! Between a table of limits and the attributes that a device reports.

use urma_provider_api::{
    DeviceAttr, DeviceCap, OrderTypes, PortAttr, PortState, PriorityInfo, TpTypes,
};

use super::{LAST_WELL_KNOWN_ID, Limit, Limits, MTU, Profile};

impl Limits {
    /// What a device with these limits reports.
    pub(crate) fn device_attr(&self, port_count: usize) -> DeviceAttr {
        const LANES: u32 = 4;
        const SPEED_100G: u32 = 10;
        let mut attr = DeviceAttr::default();
        attr.ports =
            vec![PortAttr::new(PortState::Active, MTU, MTU, LANES, SPEED_100G); port_count];
        attr.reserved_jetty_id_max = LAST_WELL_KNOWN_ID;

        let cap = &mut attr.cap;
        let mut limits = *self;
        for (limit, field) in limits.beside(cap) {
            *field = limit.max;
        }
        cap.max_msg_size = self.message.max.into();
        cap.features = self.features;
        cap.atomics = self.atomics;
        cap.trans_modes = self.modes;
        cap.congestion_ctrl_alg = 1;
        cap.max_tp_in_tpg = 1;
        cap.page_size_cap = 4096;
        if self.reports_path_types {
            cap.rm_order_cap = OrderTypes::OI;
            cap.rc_order_cap = OrderTypes::OT | OrderTypes::OL;
            cap.rm_tp_cap = TpTypes::RTP | TpTypes::CTP;
            cap.rc_tp_cap = TpTypes::RTP | TpTypes::CTP;
            cap.um_tp_cap = TpTypes::UTP;
        }
        // UMQ and URPC look for an entry with exactly the one type that they want. Programs take 0
        // and 4 to be RTP, and 6 to be CTP (CAP-8). udma has no entry for UTP (CAP-7), and UMQ's
        // tests miscount one that comes before the first for CTP.
        cap.priority_info = std::array::from_fn(|priority| {
            let tp_types = match priority {
                7 if self.reports_path_types => TpTypes::UTP,
                5..8 => TpTypes::CTP,
                _ => TpTypes::RTP,
            };
            PriorityInfo::new(priority as u32, tp_types)
        });
        attr
    }

    /// Those of a device that refuses what `profile` does, and reports `attr`.
    pub(crate) fn reporting(profile: Profile, attr: &DeviceAttr) -> Self {
        let mut limits = Self::of(profile);
        let mut cap = attr.cap.clone();
        for (limit, max) in limits.beside(&mut cap) {
            limit.change(*max);
        }
        limits.message.change(cap.max_msg_size as u32);
        let mtus = attr.ports.iter().map(|port| port.active_mtu.bytes());
        limits.um_message.change(mtus.max().unwrap_or(MTU.bytes()));
        limits.default_sge = limits.default_sge.min(cap.max_jfs_sge as u8);
        limits.default_inline = limits.default_inline.min(cap.max_jfs_inline_len);
        limits.features = cap.features;
        limits.atomics = cap.atomics;
        limits.modes = cap.trans_modes;
        limits
    }

    /// Each limit with the field that reports it.
    fn beside<'a>(&'a mut self, cap: &'a mut DeviceCap) -> [(&'a mut Limit, &'a mut u32); 23] {
        let [cas, swap, fadd, fsub, fand, or, fxor] = &mut self.atomic_sizes;
        [
            (&mut self.jfcs, &mut cap.max_jfc),
            (&mut self.jfss, &mut cap.max_jfs),
            (&mut self.jfrs, &mut cap.max_jfr),
            (&mut self.jetties, &mut cap.max_jetty),
            (&mut self.groups, &mut cap.max_jetty_grp),
            (&mut self.group_members, &mut cap.max_jetty_in_jetty_grp),
            (&mut self.ceqs, &mut cap.ceq_cnt),
            (&mut self.jfc_depth, &mut cap.max_jfc_depth),
            (&mut self.jfs_depth, &mut cap.max_jfs_depth),
            (&mut self.jfr_depth, &mut cap.max_jfr_depth),
            (&mut self.sge, &mut cap.max_jfs_sge),
            (&mut self.rsge, &mut cap.max_jfs_rsge),
            (&mut self.jfr_sge, &mut cap.max_jfr_sge),
            (&mut self.inline, &mut cap.max_jfs_inline_len),
            (&mut self.read, &mut cap.max_read_size),
            (&mut self.write, &mut cap.max_write_size),
            (cas, &mut cap.max_cas_size),
            (swap, &mut cap.max_swap_size),
            (fadd, &mut cap.max_fetch_and_add_size),
            (fsub, &mut cap.max_fetch_and_sub_size),
            (fand, &mut cap.max_fetch_and_and_size),
            (or, &mut cap.max_fetch_and_or_size),
            (fxor, &mut cap.max_fetch_and_xor_size),
        ]
    }
}

impl Limit {
    fn change(&mut self, max: u32) {
        if max != self.max {
            *self = Self::new(max, "the machine's file");
        }
    }
}
