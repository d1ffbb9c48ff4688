//! What the kernel has mapped, asked without touching a page (SEG-15).

#![allow(unsafe_code)] // One ioctl.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::fd::AsRawFd;

use urma_provider_api::{Access, Error, Result, SegCfg};

struct Mapping {
    range: Range<u64>,
    readable: bool,
    writable: bool,
    /// The inode behind it, if other mappings may share its pages.
    shared: Option<u64>,
}

/// Refuses memory that a device could not pin. The cost goes by its mappings, not its length.
pub(crate) fn check_registrable(cfg: &SegCfg) -> Result<()> {
    let Some(end) = cfg.va.checked_add(cfg.len).filter(|_| cfg.va != 0) else {
        return Ok(()); // The engine has better words for these.
    };
    match first_fault(cfg.va..end, cfg.access.contains(Access::WRITE), |_| false) {
        Some((address, fault)) => Err(Error::invalid(format!(
            "va is {:#x} and len {}, but {address:#x} is {fault} [SEG-15]",
            cfg.va, cfg.len
        ))),
        None => Ok(()),
    }
}

/// The first address that cannot be used, and why. `is_new` is asked once for each mapping.
/// Without `/proc` nothing can be told.
pub(super) fn first_fault(
    range: Range<u64>,
    writes: bool,
    is_new: impl Fn(u64) -> bool,
) -> Option<(u64, &'static str)> {
    let maps = open()?;
    let queried = first_fault_among(range.clone(), writes, &is_new, |at| query(&maps, at));
    queried
        .or_else(|_| first_fault_among(range, writes, &is_new, listed(&maps)))
        .ok()?
}

/// The inode of the shared mapping that holds the address.
pub(super) fn shared_at(address: u64) -> Option<u64> {
    let maps = open()?;
    let mapping = query(&maps, address).or_else(|_| listed(&maps)(address));
    let mapping = mapping.ok()??;
    mapping.shared.filter(|_| mapping.range.contains(&address))
}

fn open() -> Option<File> {
    File::open("/proc/thread-self/maps").ok()
}

/// `next` gives the first mapping that ends above an address.
fn first_fault_among(
    range: Range<u64>,
    writes: bool,
    is_new: impl Fn(u64) -> bool,
    mut next: impl FnMut(u64) -> io::Result<Option<Mapping>>,
) -> io::Result<Option<(u64, &'static str)>> {
    let mut address = range.start;
    while address < range.end {
        let fault = match next(address)?.filter(|mapping| mapping.range.contains(&address)) {
            None => "not mapped",
            Some(mapping) if !mapping.readable && !mapping.writable => "protected from all access",
            Some(mapping) if writes && !mapping.writable => "read-only, and peers may WRITE",
            Some(_) if is_new(address) => "mapped anew",
            Some(mapping) => {
                address = mapping.range.end;
                continue;
            }
        };
        return Ok(Some((address, fault)));
    }
    Ok(None)
}

/// `PROCMAP_QUERY`, of Linux 6.11.
fn query(maps: &File, address: u64) -> io::Result<Option<Mapping>> {
    const REQUEST: u32 = 0xc068_6611;
    const OR_NEXT: u64 = 0x10;
    let mut words = [0_u64; 13];
    words[..3].copy_from_slice(&[size_of::<[u64; 13]>() as u64, OR_NEXT, address]);
    // SAFETY: the words are a `procmap_query` that asks for no name and no build id.
    if unsafe {
        libc::syscall(
            libc::SYS_ioctl,
            maps.as_raw_fd(),
            REQUEST,
            words.as_mut_ptr(),
        )
    } != 0
    {
        let error = io::Error::last_os_error();
        return if error.kind() == io::ErrorKind::NotFound {
            Ok(None)
        } else {
            Err(error)
        };
    }
    let [_, _, _, start, end, flags, _, _, inode, ..] = words;
    Ok(Some(Mapping {
        range: start..end,
        readable: flags & 1 != 0,
        writable: flags & 2 != 0,
        shared: (flags & 8 != 0).then_some(inode),
    }))
}

/// The same from the text, for rising addresses.
fn listed(maps: &File) -> impl FnMut(u64) -> io::Result<Option<Mapping>> {
    let mut lines = BufReader::new(maps).split(b'\n');
    move |address| {
        for line in &mut lines {
            let mapping =
                parse(&String::from_utf8_lossy(&line?)).ok_or(io::ErrorKind::InvalidData)?;
            if mapping.range.end > address {
                return Ok(Some(mapping));
            }
        }
        Ok(None)
    }
}

fn parse(line: &str) -> Option<Mapping> {
    let (start, rest) = line.split_once('-')?;
    let mut fields = rest.split(' ');
    let (end, rights, inode) = (fields.next()?, fields.next()?, fields.nth(2)?);
    Some(Mapping {
        range: u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
        readable: rights.starts_with('r'),
        writable: rights.get(1..2) == Some("w"),
        shared: inode.parse().ok().filter(|_| rights.ends_with('s')),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_older_kernels_gives_the_same_answers() {
        static CONSTANT: u64 = 7;
        let variable = Box::new(7_u64);
        for (address, writes, fault) in [
            (&raw const CONSTANT as u64, false, None),
            (
                &raw const CONSTANT as u64,
                true,
                Some("read-only, and peers may WRITE"),
            ),
            (&raw const *variable as u64, true, None),
            (16, false, Some("not mapped")),
            (u64::MAX - 8, false, Some("not mapped")),
        ] {
            let maps = open().unwrap();
            let expected = fault.map(|fault| (address, fault));
            let from_text =
                first_fault_among(address..address + 8, writes, |_| false, listed(&maps));
            assert_eq!(from_text.unwrap(), expected);
            assert_eq!(
                first_fault(address..address + 8, writes, |_| false),
                expected
            );
        }
    }
}
