//! Names of endpoints and queues.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use crate::Error;

/// An entity id: 16 bytes in network order, IPv4 being IPv6-mapped (INIT-4).
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Eid(pub [u8; 16]);

impl Eid {
    /// The IP address with the same bytes; an IPv4-mapped EID gives IPv4.
    #[inline]
    pub fn ip(self) -> IpAddr {
        // `to_canonical` compares byte by byte, and every post comes here.
        match u128::from_be_bytes(self.0) {
            bits if bits >> 32 == 0xffff => IpAddr::V4((bits as u32).into()),
            _ => Ipv6Addr::from(self.0).into(),
        }
    }
}

impl From<IpAddr> for Eid {
    fn from(ip: IpAddr) -> Self {
        Self(match ip {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
            IpAddr::V6(v6) => v6.octets(),
        })
    }
}

impl FromStr for Eid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.trim().parse::<IpAddr>().map(Self::from).map_err(|_| {
            Error::invalid(format!(
                "`{text}` is not an EID; write it like 127.0.0.1 or fd00::1"
            ))
        })
    }
}

impl fmt::Display for Eid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ip().fmt(f)
    }
}

impl fmt::Debug for Eid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Eid({self})")
    }
}

record! {
    /// The address of a JFS, JFR, jetty or jetty group.
    #[derive(Copy, Default, Hash)]
    pub struct JettyId {
        /// The EID of the queue's context.
        pub eid: Eid,
        /// Informational: nothing routes or matches on it (INIT-5).
        pub uasid: u32,
        /// The queue's number on its device.
        pub id: u32,
    }
}

impl fmt::Display for JettyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.id, self.eid)
    }
}

/// A network address of a device that runs UB over Ethernet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NetAddr {
    /// The IP address.
    pub ip: IpAddr,
    /// The VLAN, or 0.
    pub vlan: u64,
    /// The MAC address, or zeros.
    pub mac: [u8; 6],
    /// The length of the subnet prefix, or 0.
    pub prefix_len: u32,
}

impl NetAddr {
    /// Just an IP address.
    pub const fn new(ip: IpAddr) -> Self {
        Self {
            ip,
            vlan: 0,
            mac: [0; 6],
            prefix_len: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ipv4_is_mapped_and_prints_as_ipv4() {
        let eid: Eid = " 10.1.2.3 ".parse().unwrap();
        assert_eq!(eid.0[10..], [0xff, 0xff, 10, 1, 2, 3]);
        assert_eq!(eid.to_string(), "10.1.2.3");
        assert_eq!("0000:0000:0000:0000:0000:ffff:0a01:0203".parse(), Ok(eid));
    }

    #[test]
    fn a_wrong_eid_is_quoted() {
        assert!(
            "1.2.3"
                .parse::<Eid>()
                .unwrap_err()
                .reason()
                .contains("`1.2.3`")
        );
    }
}
