//! Transport paths. Channels need no setting up, so a path is only a name here.

use urma_provider_api::{
    ActiveTpCfg, JettyHandle, RJetty, Result, TargetHandle, TargetInfo, Token, TpAttr, TpAttrValue,
    TpCfg, TpOps, TpQuery,
};

use super::Context;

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
        self.runner.call("get_tp_list", |pump| {
            let (engine, link) = pump.engine_and_link();
            engine.tp_list(query, capacity, link)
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
        self.runner.call("import_jetty_ex", |pump| {
            let (engine, link) = pump.engine_and_link();
            engine.import_jetty(remote, Some(token), Some(tp), link)
        })
    }

    fn import_jfr_ex(&self, remote: &RJetty, token: Token, tp: &ActiveTpCfg) -> Result<TargetInfo> {
        self.runner.call("import_jfr_ex", |pump| {
            let (engine, link) = pump.engine_and_link();
            engine.import_jfr(remote, Some(token), Some(tp), link)
        })
    }

    fn bind_jetty_ex(
        &self,
        jetty: JettyHandle,
        target: TargetHandle,
        tp: &ActiveTpCfg,
    ) -> Result<()> {
        self.runner.call("bind_jetty_ex", |pump| {
            pump.engine().bind(jetty, target, Some(tp))
        })
    }
}
