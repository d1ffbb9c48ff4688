use std::time::Duration;

use crate::{
    AdviseCallback, Cr, Error, JettyAttr, JettyCfg, JettyGrpCfg, JettyGrpHandle, JettyGrpInfo,
    JettyHandle, JettyInfo, ListError, NotifierHandle, Opt, OptValue, RJetty, Result, TargetHandle,
    TargetInfo, Token,
};

/// Jetties and jetty groups, local and remote.
pub trait JettyOps {
    /// Creates a READY jetty. It must share a JFR of its own mode and order type (NEW-8).
    fn create_jetty(&self, cfg: &JettyCfg) -> Result<JettyInfo>;

    /// Deletes an active jetty in any state, with its unpolled records (DEL-5, DEL-6). ENOPERM while
    /// it is bound (DEL-2). Once this returns, the memory of its send requests is the caller's again.
    fn delete_jetty(&self, jetty: JettyHandle) -> Result<()>;

    /// Imports a jetty or a group (IMP-10). It needs a token unless the policy is NONE (TOK-3). A
    /// missing queue or a wrong token shows only on the data path (IMP-7).
    fn import_jetty(&self, remote: &RJetty, token: Option<Token>) -> Result<TargetInfo>;

    /// Releases an import. FAIL while a jetty is bound to it (DEL-3).
    fn unimport_jetty(&self, target: TargetHandle) -> Result<()>;

    /// Deletes several jetties. An empty list is EINVAL (DEL-8).
    fn delete_jetty_batch(&self, jetties: &[JettyHandle]) -> Result<(), ListError> {
        let _ = jetties;
        Err(Error::unsupported("delete_jetty_batch").at(0))
    }

    optional! {
        /// Changes its state. A move that ST-2 lacks is FAIL, and no state is EINVAL (ST-6).
        /// SUSPENDED and ERROR each yield one marker record (ST-8); READY empties the queue (ST-5).
        fn modify_jetty(&self, jetty: JettyHandle, attr: &JettyAttr) -> Result<()>;

        /// Its granted configuration and its state.
        fn query_jetty(&self, jetty: JettyHandle) -> Result<(JettyCfg, JettyAttr)>;

        /// Takes back the send requests that were never taken up, as WR_UNHANDLED, and returns how
        /// many. Gives 0 until the marker has been polled (ST-12). `crs` must hold from 1 to the
        /// queue's depth (ST-13).
        fn flush_jetty(&self, jetty: JettyHandle, crs: &mut [Cr]) -> Result<usize>;

        /// Prepares a path. Needs RM on both sides, and on UB does nothing more (IMP-18).
        fn advise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()>;

        /// Undoes `advise_jetty`.
        fn unadvise_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()>;

        /// `advise_jetty` with a callback, which UB never calls.
        fn advise_jetty_async(
            &self,
            jetty: JettyHandle,
            target: TargetHandle,
            done: AdviseCallback,
        ) -> Result<()>;

        /// Ties an RC jetty to a target of the same order type, else ENOPERM (IMP-12). Binding the
        /// same pair again succeeds; another target is EEXIST (IMP-13). Never waits for the peer.
        fn bind_jetty(&self, jetty: JettyHandle, target: TargetHandle) -> Result<()>;

        /// Unties this side only. EINVAL if it is not bound (IMP-17).
        fn unbind_jetty(&self, jetty: JettyHandle) -> Result<()>;

        /// Creates an inactive jetty, whose configuration is checked at activation (OPT-1).
        fn alloc_jetty(&self, cfg: &JettyCfg) -> Result<JettyHandle>;

        /// Changes an option. EINVAL on an active jetty (OPT-2).
        fn set_jetty_opt(&self, jetty: JettyHandle, opt: Opt, value: OptValue) -> Result<()>;

        /// Checks an inactive jetty as `create_jetty` does, and gives it an id. Its JFR and JFCs
        /// must be active (OPT-4).
        fn active_jetty(&self, jetty: JettyHandle) -> Result<JettyInfo>;

        /// Reads an option, in any state.
        fn get_jetty_opt(&self, jetty: JettyHandle, opt: Opt) -> Result<OptValue>;

        /// Destroys an active jetty's queue, frees its id and keeps its configuration (OPT-5).
        fn deactive_jetty(&self, jetty: JettyHandle) -> Result<()>;

        /// Frees an inactive jetty. EINVAL on an active one (OPT-3).
        fn free_jetty(&self, jetty: JettyHandle) -> Result<()>;

        /// Creates an empty group, which RM jetties join as they are created (GRP-1).
        fn create_jetty_grp(&self, cfg: &JettyGrpCfg) -> Result<JettyGrpInfo>;

        /// Deletes a group. ENOPERM while it has members (GRP-2).
        fn delete_jetty_grp(&self, group: JettyGrpHandle) -> Result<()>;

        /// Starts an import, whose result comes through `notifier` (IMP-20). `None` never times out.
        fn import_jetty_async(
            &self,
            notifier: NotifierHandle,
            remote: &RJetty,
            token: Token,
            user_ctx: u64,
            timeout: Option<Duration>,
        ) -> Result<TargetInfo>;

        /// Releases an import that `import_jetty_async` made.
        fn unimport_jetty_async(&self, target: TargetHandle) -> Result<()>;

        /// Starts a bind, whose result comes through `notifier` (IMP-20). `None` never times out.
        fn bind_jetty_async(
            &self,
            notifier: NotifierHandle,
            jetty: JettyHandle,
            target: TargetHandle,
            user_ctx: u64,
            timeout: Option<Duration>,
        ) -> Result<()>;

        /// Undoes `bind_jetty_async`.
        fn unbind_jetty_async(&self, jetty: JettyHandle) -> Result<()>;
    }
}
