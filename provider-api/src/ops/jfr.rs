use crate::{
    AdviseCallback, Error, JfrAttr, JfrCfg, JfrHandle, JfrInfo, JfsHandle, ListError, Opt,
    OptValue, RJetty, Result, TargetHandle, TargetInfo, Token,
};

/// Receive queues, local and remote.
pub trait JfrOps {
    /// Creates a READY JFR. A field beyond its limit is EINVAL (NEW-2); a taken id fails (NEW-15).
    fn create_jfr(&self, cfg: &JfrCfg) -> Result<JfrInfo>;

    /// Deletes an active JFR, with its unpolled records. FAIL while a jetty shares it (DEL-4). Once
    /// this returns, the memory of its receives is the caller's again.
    fn delete_jfr(&self, jfr: JfrHandle) -> Result<()>;

    /// Imports an RM or UM JFR for a JFS to address. It needs a token unless the policy is NONE
    /// (TOK-3). A missing queue or a wrong token shows only on the data path (IMP-7).
    fn import_jfr(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;

    /// Releases an imported JFR. Poll the records of requests to it first (IMP-9).
    fn unimport_jfr(&self, target: TargetHandle) -> Result<()>;

    /// Deletes several JFRs. An empty list is EINVAL (DEL-8).
    fn delete_jfr_batch(&self, jfrs: &[JfrHandle]) -> Result<(), ListError> {
        let _ = jfrs;
        Err(Error::unsupported("delete_jfr_batch").at(0))
    }

    optional! {
        /// Moves it along READY, ERROR, RESET, READY (ST-4), or sets its threshold (EVT-4).
        fn modify_jfr(&self, jfr: JfrHandle, attr: &JfrAttr) -> Result<()>;

        /// Its granted configuration, state and threshold.
        fn query_jfr(&self, jfr: JfrHandle) -> Result<(JfrCfg, JfrAttr)>;

        /// Prepares a path. Needs RM on both sides, and on UB does nothing more (IMP-18).
        fn advise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()>;

        /// Undoes `advise_jfr`.
        fn unadvise_jfr(&self, jfs: JfsHandle, target: TargetHandle) -> Result<()>;

        /// `advise_jfr` with a callback, which UB never calls (IMP-18).
        fn advise_jfr_async(
            &self,
            jfs: JfsHandle,
            target: TargetHandle,
            done: AdviseCallback,
        ) -> Result<()>;

        /// Creates an inactive JFR, whose configuration is checked at activation (OPT-1).
        fn alloc_jfr(&self, cfg: &JfrCfg) -> Result<JfrHandle>;

        /// Changes an option. EINVAL on an active JFR (OPT-2).
        fn set_jfr_opt(&self, jfr: JfrHandle, opt: Opt, value: OptValue) -> Result<()>;

        /// Checks an inactive JFR as `create_jfr` does, and gives it an id. Its JFC must be active
        /// (OPT-4).
        fn active_jfr(&self, jfr: JfrHandle) -> Result<JfrInfo>;

        /// Reads an option, in any state.
        fn get_jfr_opt(&self, jfr: JfrHandle, opt: Opt) -> Result<OptValue>;

        /// Destroys an active JFR's queue, frees its id and keeps its configuration (OPT-5).
        fn deactive_jfr(&self, jfr: JfrHandle) -> Result<()>;

        /// Frees an inactive JFR. EINVAL on an active one (OPT-3).
        fn free_jfr(&self, jfr: JfrHandle) -> Result<()>;
    }
}
