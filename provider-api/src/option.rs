//! Options of the alloc, set, activate life cycle.

use crate::{
    JettyFlags, JettyGrpHandle, JfcFlags, JfcHandle, JfceHandle, JfrFlags, JfrHandle, JfsFlags,
    OrderType, TokenPolicy,
};

status_code! {
    /// Names an option, with liburma's numbers. A jetty takes the `JETTY_*` and `JFS_*` ones.
    ///
    /// A value is an [`OptValue::Int`] unless the option says otherwise. Options about a device's
    /// rings and doorbells have no constant here; reach them with [`Opt::from_raw`].
    pub struct Opt(u64) {
        /// [`JfsCfg::depth`](crate::JfsCfg::depth).
        JFS_DEPTH = 0x0001,
        /// An [`OptValue::JfsFlag`].
        JFS_FLAG = 0x0002,
        /// [`TransMode::raw`](crate::TransMode::raw).
        JFS_TRANS_MODE = 0x0003,
        /// [`JfsCfg::priority`](crate::JfsCfg::priority).
        JFS_PRIORITY = 0x0004,
        /// [`JfsCfg::max_sge`](crate::JfsCfg::max_sge).
        JFS_MAX_SGE = 0x0005,
        /// [`JfsCfg::max_rsge`](crate::JfsCfg::max_rsge).
        JFS_MAX_RSGE = 0x0006,
        /// [`JfsCfg::max_inline_data`](crate::JfsCfg::max_inline_data).
        JFS_MAX_INLINE_DATA = 0x0007,
        /// [`JfsCfg::rnr_retry`](crate::JfsCfg::rnr_retry).
        JFS_RNR_RETRY = 0x0008,
        /// [`JfsCfg::err_timeout`](crate::JfsCfg::err_timeout).
        JFS_ERR_TIMEOUT = 0x0009,
        /// An [`OptValue::Jfc`].
        JFS_BIND_JFC = 0x000a,
        /// [`JfsCfg::user_ctx`](crate::JfsCfg::user_ctx).
        JFS_USER_CTX = 0x000b,
        /// The id to take, or the one taken.
        JFS_ID = 0x000d,
        /// The producer index; read-only (OPT-5).
        JFS_PI = 0x0010,
        /// The consumer index; read-only.
        JFS_CI = 0x0012,
        /// [`JfrCfg::depth`](crate::JfrCfg::depth).
        JFR_DEPTH = 0x1001,
        /// An [`OptValue::JfrFlag`].
        JFR_FLAG = 0x1002,
        /// [`TransMode::raw`](crate::TransMode::raw).
        JFR_TRANS_MODE = 0x1003,
        /// [`JfrCfg::max_sge`](crate::JfrCfg::max_sge).
        JFR_MAX_SGE = 0x1004,
        /// [`JfrCfg::min_rnr_timer`](crate::JfrCfg::min_rnr_timer).
        JFR_MIN_RNR_TIMER = 0x1005,
        /// An [`OptValue::Jfc`].
        JFR_BIND_JFC = 0x1006,
        /// [`JfrCfg::token`](crate::JfrCfg::token).
        JFR_TOKEN_VALUE = 0x1007,
        /// [`JfrCfg::user_ctx`](crate::JfrCfg::user_ctx).
        JFR_USER_CTX = 0x1008,
        /// The id to take, or the one taken.
        JFR_ID = 0x100a,
        /// The producer index; read-only.
        JFR_PI = 0x100d,
        /// The consumer index; read-only.
        JFR_CI = 0x100f,
        /// [`JfcCfg::depth`](crate::JfcCfg::depth).
        JFC_DEPTH = 0x2001,
        /// [`JfcCfg::ceqn`](crate::JfcCfg::ceqn).
        JFC_CEQN = 0x2002,
        /// An [`OptValue::JfcFlag`].
        JFC_FLAG = 0x2003,
        /// An [`OptValue::Jfce`].
        JFC_BIND_JFCE = 0x2004,
        /// [`JfcCfg::user_ctx`](crate::JfcCfg::user_ctx).
        JFC_USER_CTX = 0x2005,
        /// The id taken.
        JFC_ID = 0x2007,
        /// The producer index; read-only.
        JFC_PI = 0x200a,
        /// The consumer index; read-only.
        JFC_CI = 0x200c,
        /// The id to take, or the one taken.
        JETTY_ID = 0x3001,
        /// An [`OptValue::JettyFlag`].
        JETTY_FLAG = 0x3002,
        /// An [`OptValue::Jfr`].
        JETTY_BIND_JFR = 0x3003,
        /// An [`OptValue::Jfc`].
        JETTY_BIND_RX_JFC = 0x3004,
        /// An [`OptValue::JettyGrp`].
        JETTY_BIND_JTG = 0x3005,
        /// [`JettyCfg::user_ctx`](crate::JettyCfg::user_ctx).
        JETTY_USER_CTX = 0x3006,
    }
}

/// The value of an [`Opt`]. One of the wrong kind, or too large for its field, is EINVAL (OPT-2).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptValue {
    /// A number.
    Int(u64),
    /// A JFC's flag word.
    JfcFlag(JfcFlags),
    /// A send queue's flag word.
    JfsFlag(JfsFlags, OrderType),
    /// A JFR's flag word.
    JfrFlag(JfrFlags, OrderType, TokenPolicy),
    /// A jetty's flag word.
    JettyFlag(JettyFlags),
    /// A JFC.
    Jfc(Option<JfcHandle>),
    /// A JFCE.
    Jfce(Option<JfceHandle>),
    /// A JFR.
    Jfr(Option<JfrHandle>),
    /// A jetty group.
    JettyGrp(Option<JettyGrpHandle>),
}
