use crate::{
    ActiveTpCfg, JettyHandle, RJetty, Result, TargetHandle, TargetInfo, Token, TpAttr, TpAttrValue,
    TpCfg, TpQuery,
};

/// Transport paths, for programs that choose their own.
pub trait TpOps {
    optional! {
        /// The number of a jetty's user TP.
        fn get_tpn(&self, jetty: JettyHandle) -> Result<u32>;

        /// Changes a user TP.
        fn modify_tp(&self, tpn: u32, cfg: &TpCfg, attr: &TpAttr) -> Result<()>;

        /// The handles of up to `capacity` paths. A capacity of 0 is EINVAL (IMP-19).
        fn get_tp_list(&self, query: &TpQuery, capacity: u32) -> Result<Vec<u64>>;

        /// Sets the UB-over-Ethernet attributes of a path.
        fn set_tp_attr(&self, tp_handle: u64, value: &TpAttrValue) -> Result<()>;

        /// Reads the UB-over-Ethernet attributes of a path.
        fn get_tp_attr(&self, tp_handle: u64) -> Result<TpAttrValue>;

        /// [`import_jetty`](crate::JettyOps::import_jetty) over a chosen path (IMP-11).
        fn import_jetty_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo>;

        /// [`import_jfr`](crate::JfrOps::import_jfr) over a chosen path (IMP-11).
        fn import_jfr_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo>;

        /// [`bind_jetty`](crate::JettyOps::bind_jetty) over a chosen path (IMP-19).
        fn bind_jetty_ex(&self, jetty: JettyHandle, target: TargetHandle, tp: &ActiveTpCfg) -> Result<()>;
    }
}
