use crate::{Error, JfcAttr, JfcCfg, JfcHandle, JfcInfo, ListError, Opt, OptValue, Result};

/// Completion queues.
pub trait JfcOps {
    /// Creates an active JFC. A depth outside `1..=max_jfc_depth` is EINVAL (JFC-1).
    fn create_jfc(&self, cfg: &JfcCfg) -> Result<JfcInfo>;

    /// Deletes an active JFC. FAIL while a queue uses it (DEL-4). Waits until the events handed out
    /// for it are acknowledged (JFC-14, EVT-2).
    fn delete_jfc(&self, jfc: JfcHandle) -> Result<()>;

    /// Deletes several JFCs. An empty list is EINVAL (DEL-8).
    fn delete_jfc_batch(&self, jfcs: &[JfcHandle]) -> Result<(), ListError> {
        let _ = jfcs;
        Err(Error::unsupported("delete_jfc_batch").at(0))
    }

    optional! {
        /// Sets event moderation. No attribute, or one out of range, is EINVAL (JFC-17).
        fn modify_jfc(&self, jfc: JfcHandle, attr: &JfcAttr) -> Result<()>;

        /// Creates an inactive JFC, whose configuration is checked at activation (OPT-1).
        fn alloc_jfc(&self, cfg: &JfcCfg) -> Result<JfcHandle>;

        /// Changes an option. EINVAL on an active JFC (OPT-2).
        fn set_jfc_opt(&self, jfc: JfcHandle, opt: Opt, value: OptValue) -> Result<()>;

        /// Checks an inactive JFC as `create_jfc` does, and gives it an id (OPT-1, OPT-5).
        fn active_jfc(&self, jfc: JfcHandle) -> Result<JfcInfo>;

        /// Reads an option, in any state.
        fn get_jfc_opt(&self, jfc: JfcHandle, opt: Opt) -> Result<OptValue>;

        /// Destroys an active JFC's queue and keeps its configuration (OPT-3, OPT-5).
        fn deactive_jfc(&self, jfc: JfcHandle) -> Result<()>;

        /// Frees an inactive JFC. EINVAL on an active one (OPT-3).
        fn free_jfc(&self, jfc: JfcHandle) -> Result<()>;
    }
}
