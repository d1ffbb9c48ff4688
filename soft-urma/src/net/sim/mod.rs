//! A simulated network with a virtual clock, for tests that run in no time and replay exactly.
//!
//! Its nodes are ordinary [`SoftProvider`]s that run the same engine as on UDP, with no socket and
//! no thread. Time passes only while a caller polls in vain (at most 1 ms a poll), waits for an
//! event, or calls [`Network::advance`]. Used from one thread, a seed replays exactly.
//!
//! ```
//! use std::time::Duration;
//! use soft_urma::sim::Network;
//! use urma_provider_api::prelude::*;
//!
//! let network = Network::new(7);
//! let node = network.node([10, 0, 0, 1]);
//! node.init(&Default::default())?;
//! node.set_faults("loss=5%,port_down=1min".parse()?)?;
//! let context = node.create_context(&node.devices()?[0], 0)?;
//!
//! let event = context.get_async_event()?;
//! assert_eq!(event.event_type.to_string(), "PORT_DOWN");
//! assert_eq!(network.elapsed(), Duration::from_secs(60));
//! # Ok::<(), urma_provider_api::Error>(())
//! ```

#[cfg(fuzzing)]
pub mod fuzzing;
mod ports;
mod wires;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use self::world::{SimFabric, World};
use crate::sync::global::Mutex;
use crate::time::Instant;
use crate::{Config, SoftProvider};

/// Nodes, the links between them, and their clock. Clones name the same network.
#[derive(Clone)]
pub struct Network(Arc<World>, Arc<Mutex<Hosts>>);

/// For a node's first address, the others that its machine took.
type Hosts = BTreeMap<IpAddr, BTreeSet<IpAddr>>;

impl Network {
    /// A network on which all that is random follows from `seed`, faults without a seed too.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(World::new(seed)), Arc::default())
    }

    /// A provider on this address, yet to be started. Several may share one, as processes do.
    pub fn node(&self, ip: impl Into<IpAddr>) -> SoftProvider {
        self.node_with(Config {
            addrs: vec![ip.into()],
            ..Config::default()
        })
    }

    /// A provider with these settings, yet to be started.
    pub fn node_with(&self, config: Config) -> SoftProvider {
        if let Some(&first) = config.addrs.first() {
            let layout = config.layout(false);
            let all = layout.devices().iter().flat_map(|device| &device.addrs);
            let taken = all.filter(|addr| !config.addrs.contains(addr));
            self.1.lock().entry(first).or_default().extend(taken);
        }
        SoftProvider::on(Arc::new(SimFabric(self.0.clone())), config)
    }

    /// The address, and if it is a node's first, those that its machine took.
    fn host(&self, ip: IpAddr) -> Vec<IpAddr> {
        let hosts = self.1.lock();
        hosts
            .get(&ip)
            .into_iter()
            .flatten()
            .copied()
            .chain([ip])
            .collect()
    }

    /// The virtual time since the network was made.
    pub fn elapsed(&self) -> Duration {
        self.0.clock.now().since(Instant::START)
    }

    /// Lets virtual time pass, with all that is due in it.
    pub fn advance(&self, time: Duration) {
        self.0.run_until(self.0.clock.now() + time, None);
    }

    /// Drops what `a` and `b` send each other from now on.
    pub fn partition(&self, a: impl Into<IpAddr>, b: impl Into<IpAddr>) {
        let (a, b) = (a.into(), b.into());
        self.partition_one_way(a, b);
        self.partition_one_way(b, a);
    }

    /// Drops what `from` sends to `to` from now on, but not the reverse.
    pub fn partition_one_way(&self, from: impl Into<IpAddr>, to: impl Into<IpAddr>) {
        let receivers = self.host(to.into());
        for from in self.host(from.into()) {
            self.0
                .wires
                .lock()
                .cuts
                .extend(receivers.iter().map(|&to| (from, to)));
        }
    }

    /// Ends all partitions.
    pub fn repair(&self) {
        self.0.wires.lock().cuts.clear();
    }

    /// Kills the contexts on an address: they fall silent for good, and their ports are free for
    /// new ones.
    pub fn crash(&self, ip: impl Into<IpAddr>) {
        for ip in self.host(ip.into()) {
            self.0.wires.lock().crash(ip);
        }
    }

    /// Stops serving the contexts on an address, as a debugger or Ctrl-Z does. What is sent to them
    /// waits in their sockets. Make no call on them until they [`resume`](Self::resume).
    pub fn pause(&self, ip: impl Into<IpAddr>) {
        for ip in self.host(ip.into()) {
            self.0.set_paused(ip, true);
        }
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&self, ip: impl Into<IpAddr>) {
        for ip in self.host(ip.into()) {
            self.0.set_paused(ip, false);
        }
    }

    /// Drops IP packets longer than `mtu` from now on, without telling their senders.
    pub fn set_path_mtu(&self, mtu: u32) {
        self.0.wires.lock().path_mtu = mtu as usize;
    }

    /// Sets how long a datagram travels. At first that is 5 µs.
    pub fn set_latency(&self, latency: Duration) {
        self.0.wires.lock().latency = latency;
    }

    /// Sets the MTU for contexts that meet from now on. At first it is 1500, and 65536 between
    /// loopback addresses.
    pub fn set_mtu(&self, mtu: u32) {
        self.0.wires.lock().mtu = Some(mtu as usize);
    }

    /// Sets the bytes that each port of later contexts buffers. At first that is 8 MiB.
    pub fn set_socket_buffer(&self, bytes: usize) {
        self.0.wires.lock().socket_buffer = bytes;
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Network")
            .field("elapsed", &self.elapsed())
            .finish_non_exhaustive()
    }
}
