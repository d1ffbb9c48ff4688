//! What `ping` and `perf` share: a client, a server, and the connection between them.
//!
//! The client says in its private data what the server must do. From then on they speak only URMA.

mod child;
mod client;
mod endpoint;
mod hello;
pub(crate) mod pattern;
mod server;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use urma::{Context, DeviceChoice, Eid, EidChoice, Options, TransMode, Urma, cm};

pub(crate) use client::Client;
pub(crate) use endpoint::{COUNTER, DATA, Endpoint};
pub(crate) use hello::{Plan, Role};

/// Where the other side is.
#[derive(clap::Args)]
pub(crate) struct Peer {
    /// A listening peer [default: start one on this host]
    #[arg(value_name = "ADDR:PORT")]
    server: Option<String>,
    /// Be the peer: serve one client at this TCP address, which chooses what to run
    #[arg(long, value_name = "ADDR:PORT", conflicts_with = "server")]
    listen: Option<String>,
    /// The client that started this peer, with which it ends
    #[arg(long, value_name = "PID", hide = true, requires = "listen")]
    child_of: Option<u32>,
}

impl Peer {
    /// Serves a client if `--listen` was given, and otherwise runs `client`.
    pub(crate) fn serve_or(&self, client: impl FnOnce() -> Result<()>) -> Result<ExitCode> {
        if let Some(parent) = self.child_of {
            crate::sys::end_with_parent(parent).context("cannot stay with the client")?;
        }
        match &self.listen {
            Some(addr) => server::run(resolve(addr)?).context("the listening side"),
            None => client(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prefers IPv4, so that both sides pick the same family.
pub(crate) fn resolve(addr: &str) -> Result<SocketAddr> {
    let wrong = || format!("`{addr}` is not an address; write it like 10.0.0.1:7471 or host:7471");
    let addrs = addr.trim().to_socket_addrs().with_context(wrong)?;
    addrs.min_by_key(SocketAddr::is_ipv6).with_context(wrong)
}

/// The local address that the kernel would send to `server` from. Nothing is sent.
pub(crate) fn source_for(server: SocketAddr) -> Result<IpAddr> {
    let any: IpAddr = match server {
        SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0))?;
    socket
        .connect(server)
        .with_context(|| format!("there is no route to {server}"))?;
    Ok(socket.local_addr()?.ip())
}

/// Whether the user has given the software device its addresses.
pub(crate) fn has_addresses() -> bool {
    std::env::var("SOFT_URMA_ADDR").is_ok_and(|addrs| !addrs.trim().is_empty())
}

/// Starts the provider, and chooses the EID of `local` if the user chose none and a device has it.
/// Unless addresses were set, the software device takes `local`, so two hosts need no settings.
pub(crate) fn select(local: Option<IpAddr>) -> Result<(Urma, DeviceChoice)> {
    let local = local.filter(|local| !local.is_unspecified());
    let mut options = Options::from_env()?;
    if let Some(local) = local.filter(|_| !has_addresses()) {
        options.soft.addrs = vec![local.to_canonical()];
    }
    let urma = Urma::with_options(&options)?;
    let choice = urma.device_choice().clone();
    let mut facing = choice.clone();
    facing.eid = local.map(|local| EidChoice::Address(Eid::from(local)));
    // A bonding device reaches every host, whichever member has the address.
    let keeps_choice = choice.eid.is_some()
        || urma.find_device(&choice)?.0.is_bonding()
        || urma.find_device(&facing).is_err();
    Ok((urma, if keeps_choice { choice } else { facing }))
}

fn open(local: IpAddr) -> Result<Context> {
    let (urma, choice) = select(Some(local))?;
    Ok(urma.open_with(&choice)?)
}

fn connection_config(context: &Context) -> cm::Config {
    let cap = &context.attr().cap;
    let records = cap.max_jfc_depth.saturating_sub(1);
    let mut config = cm::Config::default();
    // Only a bound jetty puts its receives on the port of a bonding device that faces the peer.
    config.mode = match context.device().is_bonding() {
        true => TransMode::Rc,
        false => TransMode::Rm,
    };
    config.send_depth = cap.max_jfs_depth.min(records).min(2048);
    // Deeper than the send queue, so that a receiver that falls behind seldom causes RNR.
    config.recv_depth = cap.max_jfr_depth.min(records).min(8192);
    config.max_inline_data = cap.max_jfs_inline_len.min(endpoint::MAX_INLINE as u32);
    config
}
