//! The local addresses that serve as EIDs.

use std::io;
use std::net::{IpAddr, UdpSocket};

use urma_provider_api::{Error, Result};

/// Parses addresses and interface names. A name stands for all its usable addresses, IPv4 first.
pub(super) fn parse_list(text: &str) -> Result<Vec<IpAddr>> {
    let mut addrs = Vec::new();
    for item in text.split(',').map(str::trim) {
        let unbracketed = item
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        match unbracketed.unwrap_or(item).parse::<IpAddr>() {
            Ok(addr) => addrs.push(addr.to_canonical()),
            Err(_) if item.is_empty() => {}
            Err(_) => addrs.extend(addresses_of(item, &host_addresses())?),
        }
    }
    Ok(addrs)
}

/// Checks that each address can be an EID, and perhaps that it is this host's.
pub(super) fn check_list(addrs: &[IpAddr], on_this_host: bool) -> Result<()> {
    if addrs.is_empty() {
        return Err(refusal("there is no address"));
    }
    for (index, &addr) in addrs.iter().enumerate() {
        if let Some(flaw) = flaw(addr) {
            return Err(refusal(&format!("{addr} {flaw}")));
        }
        if addrs[..index].contains(&addr) {
            return Err(refusal(&format!("{addr} is listed twice")));
        }
        if on_this_host {
            probe(addr).map_err(|error| refusal(&explain(addr, &error)))?;
        }
    }
    Ok(())
}

/// Why a peer could not reach us knowing only this address.
fn flaw(addr: IpAddr) -> Option<&'static str> {
    const LINK_LOCAL: &str = "is link-local, and an EID cannot say on which link";
    match addr {
        _ if addr.is_unspecified() => Some("is a wildcard, but peers need an EID to send to"),
        _ if addr.is_multicast() => Some("is a multicast address"),
        IpAddr::V4(v4) if v4.is_broadcast() => Some("is a broadcast address"),
        IpAddr::V4(v4) if v4.is_link_local() => Some(LINK_LOCAL),
        IpAddr::V6(v6) if v6.is_unicast_link_local() => Some(LINK_LOCAL),
        _ if addr != addr.to_canonical() => Some("is IPv4-mapped, and must be given as IPv4"),
        _ => None,
    }
}

/// Asks the kernel, since all of 127/8 is local without being listed. Nothing is sent.
fn probe(addr: IpAddr) -> io::Result<()> {
    let socket = UdpSocket::bind((addr, 0))?;
    // Binding alone also accepts a subnet's broadcast address, and an interface that is down.
    socket.connect(socket.local_addr()?)
}

fn explain(addr: IpAddr, error: &io::Error) -> String {
    use io::ErrorKind::{AddrNotAvailable, NetworkUnreachable};
    match error.kind() {
        AddrNotAvailable | NetworkUnreachable if addr.is_loopback() => {
            format!("this host lacks the address {addr} (is the interface `lo` up?)")
        }
        AddrNotAvailable => format!("this host lacks the address {addr}"),
        _ => format!("{addr} cannot be used: {error}"),
    }
}

fn addresses_of(name: &str, host: &[(String, IpAddr)]) -> Result<Vec<IpAddr>> {
    let mut matches: Vec<_> = host.iter().filter(|(known, _)| known == name).collect();
    if matches.is_empty() {
        matches.extend(
            host.iter()
                .filter(|(known, _)| known.eq_ignore_ascii_case(name)),
        );
    }
    let Some((first, _)) = matches.first() else {
        return Err(refusal(&format!(
            "`{name}` is neither an IP address nor an interface that has a usable one"
        )));
    };
    if let Some((other, _)) = matches.iter().find(|(known, _)| known != first) {
        return Err(refusal(&format!("`{name}` could be {first} or {other}")));
    }
    let mut addrs: Vec<_> = matches.iter().map(|&&(_, addr)| addr).collect();
    addrs.sort_by_key(IpAddr::is_ipv6);
    Ok(addrs)
}

/// The host's usable addresses, each with its interface.
fn host_addresses() -> Vec<(String, IpAddr)> {
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    interfaces
        .into_iter()
        .map(|interface| (interface.name.clone(), interface.ip()))
        .filter(|&(_, addr)| flaw(addr).is_none())
        .collect()
}

fn refusal(problem: &str) -> Error {
    let host: Vec<_> = host_addresses()
        .iter()
        .take(8)
        .map(|(name, addr)| format!("{addr} ({name})"))
        .collect();
    let choices = match host.as_slice() {
        [] => String::new(),
        _ => format!("; this host has {}", host.join(", ")),
    };
    Error::invalid(format!(
        "{problem}; write local addresses or interfaces, like `127.0.0.1` or `lo`{choices}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host() -> Vec<(String, IpAddr)> {
        [
            ("eth0", "fd00::1"),
            ("eth0", "10.0.0.1"),
            ("ub", "10.0.1.1"),
            ("UB", "10.0.2.1"),
        ]
        .map(|(name, addr)| (name.to_owned(), addr.parse().unwrap()))
        .into()
    }

    #[test]
    fn an_interface_gives_ipv4_first() {
        assert_eq!(
            addresses_of("ETH0", &host()),
            parse_list("10.0.0.1,fd00::1")
        );
    }

    #[test]
    fn names_that_differ_in_case_need_an_exact_match() {
        assert_eq!(addresses_of("UB", &host()), parse_list("10.0.2.1"));
        let error = addresses_of("Ub", &host()).unwrap_err();
        assert!(error.reason().contains("could be ub or UB"), "{error}");
    }
}
