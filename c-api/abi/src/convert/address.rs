//! Addresses, names and other small values.
#![allow(unsafe_code)]

use std::{ffi::c_char, net::IpAddr};

use urma_provider_api::{Eid, EidInfo, Error, InitAttr, JettyId, NetAddr, Result, Token};

use crate::*;

const AF_INET: sa_family_t = 2;
const AF_INET6: sa_family_t = 10;

/// The text of a name field, up to its NUL or its end.
pub fn name_from_c(field: &[c_char]) -> String {
    let bytes = field
        .iter()
        .map(|c| c.to_ne_bytes()[0])
        .take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

/// A name field. EINVAL if the name leaves no room for the NUL, or holds one.
pub fn name_to_c<const N: usize>(name: &str) -> Result<[c_char; N]> {
    if name.len() >= N || name.contains('\0') {
        return Err(Error::invalid(format!(
            "the name {name:?} must be under {N} bytes, none of them NUL"
        )));
    }
    let byte = |i| name.as_bytes().get(i).copied().unwrap_or(0);
    Ok(std::array::from_fn(|i| c_char::from_ne_bytes([byte(i)])))
}

impl From<Eid> for urma_eid_t {
    fn from(eid: Eid) -> Self {
        Self { raw: eid.0 }
    }
}

impl From<urma_eid_t> for Eid {
    fn from(c: urma_eid_t) -> Self {
        // SAFETY: every member is 16 bytes of integers.
        Self(unsafe { c.raw })
    }
}

impl From<EidInfo> for urma_eid_info_t {
    fn from(info: EidInfo) -> Self {
        Self {
            eid: info.eid.into(),
            eid_index: info.index,
        }
    }
}

impl From<urma_eid_info_t> for EidInfo {
    fn from(c: urma_eid_info_t) -> Self {
        Self::new(c.eid.into(), c.eid_index)
    }
}

impl From<JettyId> for urma_jetty_id_t {
    fn from(id: JettyId) -> Self {
        Self {
            eid: id.eid.into(),
            uasid: id.uasid,
            id: id.id,
        }
    }
}

impl From<urma_jetty_id_t> for JettyId {
    fn from(c: urma_jetty_id_t) -> Self {
        Self::new(c.eid.into(), c.uasid, c.id)
    }
}

impl From<Token> for urma_token_t {
    fn from(token: Token) -> Self {
        Self { token: token.0 }
    }
}

impl From<urma_token_t> for Token {
    fn from(c: urma_token_t) -> Self {
        Self(c.token)
    }
}

impl From<InitAttr> for urma_init_attr_t {
    fn from(attr: InitAttr) -> Self {
        Self {
            token: attr.token,
            uasid: attr.uasid,
        }
    }
}

impl From<urma_init_attr_t> for InitAttr {
    fn from(c: urma_init_attr_t) -> Self {
        let mut attr = Self::default();
        copy!(c => attr: token, uasid);
        attr
    }
}

impl From<&NetAddr> for urma_net_addr_t {
    fn from(addr: &NetAddr) -> Self {
        let mut c = Self::default();
        match addr.ip {
            IpAddr::V4(ip) => (c.sin_family, c.ip.in4) = (AF_INET, ip.to_bits().to_be()),
            IpAddr::V6(ip) => {
                let words = ip.octets().as_chunks().0.to_owned();
                c.sin_family = AF_INET6;
                c.ip.in6 = std::array::from_fn(|i| u32::from_ne_bytes(words[i]));
            }
        }
        copy!(addr => c: vlan, mac, prefix_len);
        c
    }
}

impl TryFrom<&urma_net_addr_t> for NetAddr {
    type Error = Error;

    fn try_from(c: &urma_net_addr_t) -> Result<Self> {
        let mut addr = Self::new(match c.sin_family {
            // SAFETY: the family says which member is in use.
            AF_INET => IpAddr::from(unsafe { c.ip.in4 }.to_ne_bytes()),
            AF_INET6 => {
                // SAFETY: as above.
                let words = unsafe { c.ip.in6 }.map(u32::to_ne_bytes);
                IpAddr::from(std::array::from_fn::<u8, 16, _>(|i| words[i / 4][i % 4]))
            }
            other => return Err(Error::invalid(format!("{other} is not a valid sin_family"))),
        });
        copy!(c => addr: vlan, mac, prefix_len);
        Ok(addr)
    }
}
