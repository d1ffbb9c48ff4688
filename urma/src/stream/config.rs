//! The settings of streams.

use std::time::Duration;

use urma_provider_api::DeviceCap;

use super::header::{CONTROL_RECEIVES, CONTROL_SENDS};
use crate::handshake::{Error, ErrorKind, MIN_BLOCK_SIZE, Result, check_range};

/// How an [`Endpoint`](super::Endpoint) makes streams. A value out of range is refused at once.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// Whether to use TCP when URMA will not work, or to fail. Default: true.
    pub fallback: bool,
    /// The size of a block, and so of the longest message: from 64 bytes to the device's longest
    /// SEND. Between peers that differ, the smaller holds, and over CTP a message is at most 4 KiB. Default: 32 KiB.
    pub block_size: u32,
    /// How many blocks a stream may have in flight, and how many it lets its peer send ahead of the
    /// reader. Default: 16.
    pub window: u32,
    /// The most blocks that the endpoint's pool grows to. Each stream keeps `window + 4`, and
    /// borrows more while it writes. Default: 65,536.
    pub pool_blocks: u32,
    /// See [`JettyBuilder::err_timeout`](crate::JettyBuilder::err_timeout). Default: 17, or 8 s.
    pub err_timeout: u8,
    /// How long a connect may take, how long a server waits for each message of a handshake, and
    /// how long a dropped stream waits for its last bytes to arrive. Default: 10 s.
    pub timeout: Duration,
    /// How many TCP connections may wait for a listener to get to them. Default: 1024.
    pub backlog: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            fallback: true,
            block_size: 32 * 1024,
            window: 16,
            pool_blocks: 65_536,
            err_timeout: 17,
            timeout: Duration::from_secs(10),
            backlog: 1024,
        }
    }
}

impl Config {
    /// Checks it by itself, and against the device if there is one.
    pub(super) fn check(&self, cap: Option<&DeviceCap>) -> Result<()> {
        let (mut widest, mut largest) = (u32::from(u16::MAX), 1 << 30);
        if let Some(cap) = cap {
            let records = cap
                .max_jfc_depth
                .saturating_sub(CONTROL_SENDS + CONTROL_RECEIVES + 1);
            widest = (widest.min(records / 2))
                .min(cap.max_jfs_depth.saturating_sub(CONTROL_SENDS))
                .min(cap.max_jfr_depth.saturating_sub(CONTROL_RECEIVES));
            largest = cap.max_msg_size.min(largest.into()) as u32;
        }
        check_range("block_size", self.block_size, MIN_BLOCK_SIZE..=largest)?;
        check_range("window", self.window, 1..=widest)?;
        check_range(
            "pool_blocks",
            self.pool_blocks,
            self.kept_blocks()..=u32::MAX,
        )?;
        check_range("err_timeout", self.err_timeout.into(), 0..=31)?;
        check_range("backlog", self.backlog, 1..=i32::MAX as u32)?;
        match self.timeout.is_zero() {
            true => Err(Error::new(
                ErrorKind::InvalidInput,
                "timeout must be above zero",
            )),
            false => Ok(()),
        }
    }

    /// The blocks that a stream keeps for life: its receives, and one to send from.
    pub(super) fn kept_blocks(&self) -> u32 {
        self.window + CONTROL_RECEIVES + 1
    }
}
