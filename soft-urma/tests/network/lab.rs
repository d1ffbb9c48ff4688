//! Network namespaces. They have no names, so they vanish with their processes.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use libtest_mimic::Failed;

use crate::ROLE;

pub(crate) const NEAR_V4: &str = "10.0.0.1";
pub(crate) const FAR_V4: &str = "10.0.0.2";
pub(crate) const NEAR_V6: &str = "fd00::1";
pub(crate) const FAR_V6: &str = "fd00::2";

#[derive(Clone, Copy)]
pub(crate) enum Needs {
    /// A loopback device of its own, whose statistics nobody else moves.
    Loopback,
    Veth,
    Ipv6,
    Firewall,
    /// With Lua.
    Tshark,
}

impl Needs {
    pub(crate) fn is_met(self) -> bool {
        static MET: LazyLock<[bool; 4]> = LazyLock::new(|| {
            [
                "ip link set lo up",
                "ip link add near type veth peer name far && nsenter --net=/proc/self/ns/net true",
                "ip address add fd00::1/64 dev lo",
                &firewall_script("numgen random mod 100 lt 5 counter drop"),
            ]
            .map(|script| succeeds(isolated().args(["sh", "-c", script])))
        });
        static HAS_TSHARK: LazyLock<bool> = LazyLock::new(|| {
            let version = Command::new("tshark").arg("--version").output();
            version.is_ok_and(|output| {
                let text = String::from_utf8_lossy(&output.stdout);
                text.contains("Lua") && !text.contains("without Lua") && !text.contains("-Lua")
            })
        });
        match self {
            Self::Tshark => *HAS_TSHARK,
            _ => MET[self as usize],
        }
    }
}

fn succeeds(command: &mut Command) -> bool {
    command.output().is_ok_and(|output| output.status.success())
}

/// Runs its arguments in a new network namespace: without privilege, unless only root may.
fn isolated() -> Command {
    const UNPRIVILEGED: [&str; 2] = ["--net", "--map-root-user"];
    static MAY: LazyLock<bool> =
        LazyLock::new(|| succeeds(Command::new("unshare").args(UNPRIVILEGED).arg("true")));
    let mut command = Command::new("unshare");
    let path = std::env::var("PATH").unwrap_or_default();
    command
        .env("PATH", format!("{path}:/usr/sbin:/sbin"))
        .args(&UNPRIVILEGED[..if *MAY { 2 } else { 1 }]);
    command
}

pub(crate) fn run_case(name: &str, isolate: bool) -> Result<(), Failed> {
    let mut command = if isolate {
        isolated()
    } else {
        Command::new("env")
    };
    for (variable, _) in std::env::vars_os() {
        if variable.as_encoded_bytes().starts_with(b"SOFT_URMA_") {
            command.env_remove(variable);
        }
    }
    let output = command
        .arg(std::env::current_exe()?)
        .env(ROLE, name)
        .env("SOFT_URMA_LOG", "warn")
        .stdout(Stdio::inherit())
        .output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    match output.status.success() {
        true => Ok(()),
        false => Err(format!("{}\n{log}", output.status).into()),
    }
}

/// The namespace of this process, or of another.
#[derive(Clone, Copy)]
pub(crate) struct Host(Option<u32>);

pub(crate) const NEAR: Host = Host(None);

impl Host {
    /// Runs its arguments there.
    pub(crate) fn command(self) -> Command {
        let Some(pid) = self.0 else {
            return Command::new("env");
        };
        let mut command = Command::new("nsenter");
        command.arg(format!("--net=/proc/{pid}/ns/net"));
        command
    }

    pub(crate) fn shell(self, script: &str) -> String {
        let mut command = self.command();
        command.args(["sh", "-ec", script]).stderr(Stdio::inherit());
        let output = command.output().unwrap();
        assert!(output.status.success(), "`{script}` failed");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Makes this the only rule for arriving UDP.
    pub(crate) fn firewall(self, rule: &str) {
        self.shell(&firewall_script(rule));
    }

    /// What the firewall's rule has counted.
    pub(crate) fn firewall_count(self) -> u64 {
        let rules = self.shell("nft list ruleset");
        let mut words = rules.split_whitespace().skip_while(|&w| w != "packets");
        words.nth(1).unwrap().parse().unwrap()
    }

    /// One of the kernel's statistics, named as by `nstat`.
    pub(crate) fn statistic(self, name: &str) -> u64 {
        let listing = self.shell(&format!("nstat --ignore --noupdate --zeros {name}"));
        let mut words = listing.split_whitespace().skip_while(|&w| w != name);
        words.nth(1).unwrap().parse().unwrap()
    }
}

fn firewall_script(rule: &str) -> String {
    format!(
        "nft 'add table inet lab; flush table inet lab; \
         add chain inet lab input {{ type filter hook input priority 0; }}; \
         add rule inet lab input meta l4proto udp {rule}'"
    )
}

/// A second namespace, joined to this process's by a veth pair.
pub(crate) struct Lab {
    pub(crate) far: Host,
    /// Keeps the namespace until its stdin closes.
    _keeper: Child,
}

impl Lab {
    pub(crate) fn new(mtu: u32) -> Self {
        let mut keeper = Command::new("unshare")
            .args(["--net", "sh", "-c", "echo; exec cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut inside = BufReader::new(keeper.stdout.as_mut().unwrap());
        inside.read_line(&mut String::new()).unwrap();
        let (pid, far) = (keeper.id(), Host(Some(keeper.id())));
        NEAR.shell(&format!(
            "ip link add wire type veth peer name wire netns {pid}"
        ));
        for (host, address) in [(NEAR, NEAR_V4), (far, FAR_V4)] {
            host.shell(&format!(
                "ip link set lo up; ip link set wire mtu {mtu} up; ip address add {address}/24 dev wire"
            ));
        }
        Self {
            far,
            _keeper: keeper,
        }
    }

    pub(crate) fn with_ipv6(self) -> Self {
        for (host, address) in [(NEAR, NEAR_V6), (self.far, FAR_V6)] {
            host.shell(&format!("ip address add {address}/64 dev wire nodad"));
        }
        self
    }

    /// Cuts batches into packets before the wire, which would otherwise carry them whole.
    pub(crate) fn with_single_packets(self) -> Self {
        for host in [NEAR, self.far] {
            host.shell("ip link set wire gso_max_segs 1");
        }
        self
    }
}
