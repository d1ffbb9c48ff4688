//! The settings of a connection.

use std::time::Duration;

use crate::handshake::{
    Error, ErrorKind, MAX_PRIVATE_DATA, MIN_BLOCK_SIZE, Result, Sizes, check_range,
};
use crate::{Context, Jfce, TpType, TransMode};

/// How to make connections. A value out of range is refused before anything is sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// RC, the default, or RM. The client chooses, and the server follows.
    pub mode: TransMode,
    /// RTP or CTP. The client chooses, and the server follows. With the default of `None` it is the
    /// [context's](Context::tp_type).
    pub tp_type: Option<TpType>,
    /// The depth of the jetty's send queue. Default: 64.
    pub send_depth: u32,
    /// The depth of its JFR. Default: 64.
    pub recv_depth: u32,
    /// The length of the receives that this side means to post, for the peer's information; at
    /// least 64. Default: 4096.
    pub block_size: u32,
    /// Most slices of a request or a receive. Default: 1.
    pub max_sge: u8,
    /// Longest inline payload. Default: 64.
    pub max_inline_data: u32,
    /// See [`JettyBuilder::rnr_retry`](crate::JettyBuilder::rnr_retry). The default of 7 lets a
    /// peer send before this side has posted its first receive. On UB it may mean only seven
    /// retries, 1 ms apart (RNR-2), so a portable program posts its receives first.
    pub rnr_retry: u8,
    /// See [`JettyBuilder::err_timeout`](crate::JettyBuilder::err_timeout). Default: 17, or 8 s.
    pub err_timeout: u8,
    /// Where the events of both JFCs go. With the default of `None`, each has a JFCE of its own.
    pub jfce: Option<Jfce>,
    /// How long a connect may take once its name is resolved, and how long a server waits for each
    /// message. Default: 10 s.
    pub timeout: Duration,
    /// How many TCP connections may wait for a listener to get to them. Default: 1024.
    pub backlog: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: TransMode::Rc,
            tp_type: None,
            send_depth: 64,
            recv_depth: 64,
            block_size: 4096,
            max_sge: 1,
            max_inline_data: 64,
            rnr_retry: 7,
            err_timeout: 17,
            jfce: None,
            timeout: Duration::from_secs(10),
            backlog: 1024,
        }
    }
}

impl Config {
    pub(super) fn check(&self, context: &Context) -> Result<()> {
        let cap = &context.attr().cap;
        let invalid = |message| Err(Error::new(ErrorKind::InvalidInput, message));
        if !matches!(self.mode, TransMode::Rc | TransMode::Rm) {
            return invalid("mode must be RC or RM");
        }
        if !matches!(self.tp_type, None | Some(TpType::Rtp | TpType::Ctp)) {
            return invalid("tp_type must be RTP or CTP");
        }
        if self.timeout.is_zero() {
            return invalid("timeout must be above zero");
        }
        if (self.jfce.as_ref()).is_some_and(|jfce| !jfce.context().is(context)) {
            return invalid("jfce belongs to another context");
        }
        // Each JFC also needs room for a marker (JFC-6).
        let records = cap.max_jfc_depth.saturating_sub(1);
        let (sends, receives) = (cap.max_jfs_depth, cap.max_jfr_depth);
        let (sges, inline) = (cap.max_jfs_sge.min(cap.max_jfr_sge), cap.max_jfs_inline_len);
        check_range("send_depth", self.send_depth, 1..=sends.min(records))?;
        check_range("recv_depth", self.recv_depth, 1..=receives.min(records))?;
        check_range("block_size", self.block_size, MIN_BLOCK_SIZE..=u32::MAX)?;
        check_range("max_sge", self.max_sge.into(), 1..=sges)?;
        check_range("max_inline_data", self.max_inline_data, 0..=inline)?;
        check_range("rnr_retry", self.rnr_retry.into(), 0..=7)?;
        check_range("err_timeout", self.err_timeout.into(), 0..=31)?;
        check_range("backlog", self.backlog, 1..=i32::MAX as u32)
    }

    pub(super) fn sizes(&self) -> Sizes {
        Sizes {
            send_depth: self.send_depth,
            recv_depth: self.recv_depth,
            block_size: self.block_size,
        }
    }
}

pub(crate) fn check_private_data(data: &[u8]) -> Result<()> {
    let len = u32::try_from(data.len()).unwrap_or(u32::MAX);
    check_range(
        "the private data's length",
        len,
        0..=MAX_PRIVATE_DATA as u32,
    )
}
