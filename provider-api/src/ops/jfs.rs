use crate::{Cr, Error, JfsAttr, JfsCfg, JfsHandle, JfsInfo, ListError, Opt, OptValue, Result};

/// Standalone send queues.
pub trait JfsOps {
    /// Creates a READY JFS. A field beyond its limit is EINVAL (NEW-2); RC is refused (NEW-6).
    fn create_jfs(&self, cfg: &JfsCfg) -> Result<JfsInfo>;

    /// Deletes an active JFS in any state, with its unpolled records (DEL-5, DEL-6). Once this
    /// returns, the memory of its requests is the caller's again.
    fn delete_jfs(&self, jfs: JfsHandle) -> Result<()>;

    /// Deletes several JFSs. An empty list is EINVAL (DEL-8).
    fn delete_jfs_batch(&self, jfss: &[JfsHandle]) -> Result<(), ListError> {
        let _ = jfss;
        Err(Error::unsupported("delete_jfs_batch").at(0))
    }

    optional! {
        /// Changes its state, as [`modify_jetty`](crate::JettyOps::modify_jetty) does.
        fn modify_jfs(&self, jfs: JfsHandle, attr: &JfsAttr) -> Result<()>;

        /// Its granted configuration and its state.
        fn query_jfs(&self, jfs: JfsHandle) -> Result<(JfsCfg, JfsAttr)>;

        /// Takes back untouched requests, as [`flush_jetty`](crate::JettyOps::flush_jetty) does.
        fn flush_jfs(&self, jfs: JfsHandle, crs: &mut [Cr]) -> Result<usize>;

        /// Creates an inactive JFS, whose configuration is checked at activation (OPT-1).
        fn alloc_jfs(&self, cfg: &JfsCfg) -> Result<JfsHandle>;

        /// Changes an option. EINVAL on an active JFS (OPT-2).
        fn set_jfs_opt(&self, jfs: JfsHandle, opt: Opt, value: OptValue) -> Result<()>;

        /// Checks an inactive JFS as `create_jfs` does, and gives it an id. Its JFC must be active
        /// (OPT-4).
        fn active_jfs(&self, jfs: JfsHandle) -> Result<JfsInfo>;

        /// Reads an option, in any state.
        fn get_jfs_opt(&self, jfs: JfsHandle, opt: Opt) -> Result<OptValue>;

        /// Destroys an active JFS's queue, frees its id and keeps its configuration (OPT-5).
        fn deactive_jfs(&self, jfs: JfsHandle) -> Result<()>;

        /// Frees an inactive JFS. EINVAL on an active one (OPT-3).
        fn free_jfs(&self, jfs: JfsHandle) -> Result<()>;
    }
}
