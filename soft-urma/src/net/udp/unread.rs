//! Whether a socket of this host, in any process, has datagrams that nobody has read, and how long
//! its owner may be waiting for a core.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// False where the kernel's table of sockets cannot be read.
pub(super) fn has_unread(socket: SocketAddr) -> bool {
    let (table, octets) = match socket.ip() {
        IpAddr::V4(ip) => ("/proc/net/udp", ip.octets().to_vec()),
        IpAddr::V6(ip) => ("/proc/net/udp6", ip.octets().to_vec()),
    };
    let words = octets.as_chunks().0.iter();
    let ip: String = words
        .map(|&word| format!("{:08X}", u32::from_ne_bytes(word)))
        .collect();
    let name = format!("{ip}:{:04X}", socket.port());
    // The columns are a number, two addresses, a state, and the bytes to send and to read.
    let has_bytes = |line: String| match line.split_whitespace().take(5).collect::<Vec<_>>()[..] {
        [_, local, _, _, queues] if local == name => Some(!queues.ends_with(":00000000")),
        _ => None,
    };
    let look = |_| {
        let lines = BufReader::new(File::open(table).ok()?).lines();
        lines.map_while(Result::ok).find_map(has_bytes)
    };
    // The table can skip a line while other sockets come and go.
    (0..3).find_map(look).unwrap_or(false)
}

/// How many threads are ready to run on each core of the host, rounded down.
pub(super) fn threads_per_core() -> u32 {
    threads_per_core_in(&fs::read_to_string("/proc/stat").unwrap_or_default())
}

fn threads_per_core_in(stat: &str) -> u32 {
    let is_core = |line: &&str| line.starts_with("cpu") && !line.starts_with("cpu ");
    let cores = stat.lines().filter(is_core).count() as u32;
    let ready = |line: &str| line.strip_prefix("procs_running ")?.parse::<u32>().ok();
    stat.lines().find_map(ready).unwrap_or(0) / cores.max(1)
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;

    use super::*;

    #[test]
    fn a_datagram_counts_from_its_arrival_until_it_is_read() {
        let socket = UdpSocket::bind("127.0.0.3:0").unwrap();
        let address = socket.local_addr().unwrap();
        assert!(!has_unread(address));
        socket.send_to(&[1], address).unwrap();
        socket.peek(&mut [0]).unwrap();
        assert!(has_unread(address));
        socket.recv(&mut [0]).unwrap();
        assert!(!has_unread(address));
    }

    #[test]
    fn the_load_is_shared_among_the_cores() {
        let stat = "cpu  9 0\ncpu0 4 0\ncpu1 5 0\nctxt 7\nprocs_running 201\nprocs_blocked 3\n";
        assert_eq!([stat, ""].map(threads_per_core_in), [100, 0]);
    }
}
