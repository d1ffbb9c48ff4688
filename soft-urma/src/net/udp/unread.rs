//! Whether a socket of this host, in any process, has datagrams that nobody has read.

use std::fs::File;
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
    let is_it = |line: String| {
        let columns: Vec<_> = line.split_whitespace().take(5).collect();
        matches!(columns[..], [_, local, _, _, queues] if local == name && !queues.ends_with(":00000000"))
    };
    File::open(table).is_ok_and(|file| {
        BufReader::new(file)
            .lines()
            .map_while(Result::ok)
            .any(is_it)
    })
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
        // The table can skip a line while other sockets come and go.
        assert!((0..10).any(|_| has_unread(address)));
        socket.recv(&mut [0]).unwrap();
        assert!(!has_unread(address));
    }
}
