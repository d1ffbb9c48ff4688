//! Transport paths. Channels need no setting up, so a path is only a name here.

use urma_provider_api::{
    ActiveTpCfg, JettyHandle, RJetty, Result, TargetHandle, TargetInfo, Token, TpAttr, TpAttrValue,
    TpCfg, TpOps, TpQuery,
};

use super::Context;
use crate::engine::control::target;

const NO_USER_TP: &str = "the software device has no user TPs";
const NO_UBOE: &str = "the software device has no UB-over-Ethernet attributes";

impl TpOps for Context {
    fn get_tpn(&self, _: JettyHandle) -> Result<u32> {
        self.refuse("get_tpn", NO_USER_TP)
    }

    fn modify_tp(&self, _: u32, _: &TpCfg, _: &TpAttr) -> Result<()> {
        self.refuse("modify_tp", NO_USER_TP)
    }

    fn get_tp_list(&self, query: &TpQuery, capacity: u32) -> Result<Vec<u64>> {
        self.runner.control("get_tp_list", |control| {
            target::tp_list(control, query, capacity)
        })
    }

    fn set_tp_attr(&self, _: u64, _: &TpAttrValue) -> Result<()> {
        self.refuse("set_tp_attr", NO_UBOE)
    }

    fn get_tp_attr(&self, _: u64) -> Result<TpAttrValue> {
        self.refuse("get_tp_attr", NO_UBOE)
    }

    fn import_jetty_ex(
        &self,
        remote: &RJetty,
        token: Token,
        tp: &ActiveTpCfg,
    ) -> Result<TargetInfo> {
        self.runner.control("import_jetty_ex", |control| {
            target::import_jetty(control, remote, Some(token), Some(tp))
        })
    }

    fn import_jfr_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo> {
        self.runner.control("import_jfr_ex", |control| {
            target::import_jfr(control, remote, Some(token), Some(tp))
        })
    }

    fn bind_jetty_ex(
        &self,
        jetty: JettyHandle,
        target: TargetHandle,
        tp: &ActiveTpCfg,
    ) -> Result<()> {
        self.runner.control("bind_jetty_ex", |control| {
            target::bind(control, jetty, target, Some(tp))
        })
    }
}
