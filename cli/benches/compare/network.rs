//! The networks that measurements run on, in namespaces of the benchmark's own. No root is needed.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{env, fmt};

use anyhow::{Context, Result, ensure};

use crate::process;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Link {
    Loopback,
    /// Loopback, where nftables drops this percentage of UDP datagrams.
    Lossy(u32),
    /// Two namespaces on a veth pair with an MTU of 1500.
    Veth,
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loopback => write!(f, "loopback"),
            Self::Lossy(percent) => write!(f, "loopback with {percent}% loss"),
            Self::Veth => write!(f, "veth"),
        }
    }
}

/// Where one side of a measurement runs.
#[derive(Clone, Copy)]
pub(crate) struct Host {
    pub addr: &'static str,
    /// A process in its namespace, unless that is the benchmark's.
    holder: Option<u32>,
}

impl Host {
    const LOCAL: Self = Self {
        addr: "127.0.0.1",
        holder: None,
    };

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let Some(pid) = self.holder else {
            return Command::new(program);
        };
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net=/proc/{pid}/ns/net"))
            .arg(program);
        command
    }

    fn configure(&self, program: &str, args: &str) -> Result<()> {
        process::require(program)?;
        let output = self
            .command(program)
            .args(args.split_whitespace())
            .output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{program} {args}`: {}",
            complaint.trim()
        );
        Ok(())
    }
}

/// Starts the benchmark again in a new user and network namespace. Returns if there can be none.
pub(crate) fn isolate_if_possible() -> Result<()> {
    let unshare = || {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net"]);
        command
    };
    let trial = unshare().args(["ip", "link", "set", "lo", "up"]).output();
    if !trial.is_ok_and(|output| output.status.success()) {
        return Ok(());
    }
    let error = unshare()
        .arg(env::current_exe()?)
        .arg("--isolated")
        .args(env::args_os().skip(1))
        .exec();
    Err(error).context("cannot run unshare")
}

pub(crate) struct Networks {
    isolated: bool,
    links: BTreeMap<Link, [Host; 2]>,
    /// Each keeps a namespace alive until its standard input closes.
    holders: Vec<Child>,
}

impl Networks {
    pub(crate) fn new(isolated: bool) -> Result<Self> {
        if isolated {
            Host::LOCAL.configure("ip", "link set lo up")?;
        }
        Ok(Self {
            isolated,
            links: BTreeMap::new(),
            holders: Vec::new(),
        })
    }

    /// The server's host and the client's, which are made on first use.
    pub(crate) fn hosts(&mut self, link: Link) -> Result<[Host; 2]> {
        if let Some(&hosts) = self.links.get(&link) {
            return Ok(hosts);
        }
        let hosts = match link {
            Link::Loopback => Ok([Host::LOCAL; 2]),
            Link::Lossy(percent) => self.lossy_loopback(percent),
            Link::Veth => self.veth_pair(),
        };
        let hosts = hosts.with_context(|| link.to_string())?;
        self.links.insert(link, hosts);
        Ok(hosts)
    }

    fn lossy_loopback(&mut self, percent: u32) -> Result<[Host; 2]> {
        let (host, _) = self.namespace("127.0.0.1")?;
        for args in [
            "add table ip loss",
            "add chain ip loss input { type filter hook input priority 0 ; }",
            &format!(
                "add rule ip loss input meta l4proto udp numgen random mod 100 < {percent} drop"
            ),
        ] {
            host.configure("nft", args)?;
        }
        Ok([host; 2])
    }

    fn veth_pair(&mut self) -> Result<[Host; 2]> {
        let (server, _) = self.namespace("10.77.0.1")?;
        let (client, pid) = self.namespace("10.77.0.2")?;
        server.configure(
            "ip",
            &format!("link add name wire type veth peer name wire netns {pid}"),
        )?;
        for host in [server, client] {
            host.configure("ip", &format!("address add {}/24 dev wire", host.addr))?;
            host.configure("ip", "link set dev wire mtu 1500 up")?;
        }
        Ok([server, client])
    }

    fn namespace(&mut self, addr: &'static str) -> Result<(Host, u32)> {
        ensure!(
            self.isolated,
            "`unshare` and `ip` cannot make a network namespace here"
        );
        process::require("nsenter")?;
        let mut holder = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; read -r line"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (pid, ready) = (holder.id(), holder.stdout.take());
        self.holders.push(holder);
        ready
            .context("no pipe")?
            .read_exact(&mut [0])
            .context("cannot make a namespace")?;
        let host = Host {
            addr,
            holder: Some(pid),
        };
        host.configure("ip", "link set lo up")?;
        Ok((host, pid))
    }
}
