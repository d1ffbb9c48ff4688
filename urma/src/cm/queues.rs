//! One side's jetty and JFCs, and how a handshake for them starts.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use super::config::{Config, check_private_data};
use crate::handshake::{self, Handshakes, Key, Offer, Result, Service, Side, Sizes};
use crate::{Context, Jetty, Jfc, Jfr, Target, sys};

/// About 1 ms: a peer may well send before this side has posted its first receive.
const MIN_RNR_TIMER: u8 = 9;

/// One side's queues, with a fresh random token.
#[derive(Debug)]
pub(crate) struct Queues {
    pub(super) jetty: Jetty,
    pub(super) send_jfc: Jfc,
    pub(super) recv_jfc: Jfc,
    sizes: Sizes,
    private_data: Vec<u8>,
}

/// Queues that know their peer.
#[derive(Debug)]
pub(crate) struct Joined {
    pub(super) queues: Queues,
    pub(super) target: Target,
    pub(super) peer: Offer,
}

impl Queues {
    pub(super) fn new(context: &Context, config: &Config, private_data: &[u8]) -> Result<Self> {
        config.check(context)?;
        check_private_data(private_data)?;
        let jfc = |depth: u32| match &config.jfce {
            Some(jfce) => Jfc::with_jfce(jfce, depth + 1),
            None => Jfc::new(context, depth + 1),
        };
        let send_jfc = jfc(config.send_depth)?;
        let recv_jfc = jfc(config.recv_depth)?;
        let jfr = Jfr::builder(&recv_jfc, config.mode)
            .depth(config.recv_depth)
            .max_sge(config.max_sge)
            .tp_type(config.tp_type.unwrap_or(context.tp_type()))
            .min_rnr_timer(MIN_RNR_TIMER)
            .build()?;
        let jetty = Jetty::builder(&send_jfc, &jfr)
            .depth(config.send_depth)
            .max_sge(config.max_sge)
            .max_inline_data(config.max_inline_data)
            .rnr_retry(config.rnr_retry)
            .err_timeout(config.err_timeout)
            .build()?;
        Ok(Self {
            jetty,
            send_jfc,
            recv_jfc,
            sizes: config.sizes(),
            private_data: private_data.to_vec(),
        })
    }
}

impl Side for Queues {
    const SERVICE: Service = Service::Jetty;
    const MIN_RECEIVES: u32 = 1;
    type Joined = Joined;
    type Server = Arc<(Context, Config)>;

    fn offer(&self) -> Offer {
        Offer {
            sizes: self.sizes,
            jetty: self.jetty.descriptor(),
            private_data: self.private_data.clone(),
        }
    }

    fn join(self, peer: Offer) -> Result<Joined> {
        let target = peer.take_up(&self.jetty)?;
        Ok(Joined {
            queues: self,
            target,
            peer,
        })
    }
}

impl Handshakes<Queues> {
    pub(crate) fn start_listen(
        &self,
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
    ) -> Result<(Key, SocketAddr)> {
        config.check(context)?;
        let server = Arc::new((context.clone(), config.clone()));
        self.listen(addr, config.backlog, config.timeout, server)
    }

    pub(crate) fn start_connect(
        &self,
        context: &Context,
        addr: impl ToSocketAddrs,
        config: &Config,
        private_data: &[u8],
    ) -> Result<Key> {
        let queues = Queues::new(context, config, private_data)?;
        let addrs = handshake::resolve(addr)?;
        self.dial(addrs, Ok(queues), false, sys::deadline(config.timeout))
    }
}
