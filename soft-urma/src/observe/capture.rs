//! A pcap file of the process's datagrams, with made-up IP and UDP headers.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use urma_provider_api::{Eid, Error, Result};

use crate::sync::global::Mutex;

const NANOSECOND_MAGIC: u32 = 0xa1b2_3c4d;
const SNAP_LEN: u32 = 1 << 18;
const LINKTYPE_RAW: u32 = 101;
const UDP: u8 = 17;
const HOP_LIMIT: u8 = 64;
const IPV4_HEADER: usize = 20;
const IPV6_HEADER: usize = 40;
const UDP_HEADER: usize = 8;

/// Captures stay open until exit, so that a provider that starts again adds to its file.
static OPEN: Mutex<Vec<(PathBuf, Arc<Capture>)>> = Mutex::new(Vec::new());

/// A capture file, shared by the providers of one process.
#[derive(Debug)]
pub(crate) struct Capture {
    /// `None` after a write has failed, since what followed a torn record could not be read.
    file: Mutex<Option<File>>,
}

impl Capture {
    /// The capture for `path`: `run.pcap` goes to `run.PID.pcap`.
    pub(crate) fn open(path: &Path) -> Result<Arc<Self>> {
        let refusal = |error: io::Error| {
            Error::invalid(format!(
                "SOFT_URMA_PCAP: cannot capture to `{}`: {error}; name a file in a writable \
                 folder, like `urma.pcap`",
                path.display()
            ))
        };
        let own_path = name_for_process(path).map_err(refusal)?;
        let mut open = OPEN.lock();
        if let Some((_, capture)) = open.iter().find(|(known, _)| *known == own_path) {
            return Ok(Arc::clone(capture));
        }
        let file = Mutex::new(Some(create(&own_path).map_err(refusal)?));
        let capture = Arc::new(Self { file });
        open.push((own_path, Arc::clone(&capture)));
        Ok(capture)
    }

    /// Adds a datagram, `time` being since the Unix epoch.
    ///
    /// It is one unbuffered write, so the file is complete even if the process is killed. The first
    /// write that fails ends the capture.
    pub(crate) fn record(
        &self,
        time: Duration,
        from: SocketAddr,
        to: SocketAddr,
        payload: &[u8],
    ) -> io::Result<()> {
        let record = encode_record(time, from, to, payload);
        let mut slot = self.file.lock();
        let written = slot.as_mut().map_or(Ok(()), |file| file.write_all(&record));
        written.inspect_err(|_| *slot = None)
    }
}

fn name_for_process(path: &Path) -> io::Result<PathBuf> {
    let is_folder = path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let Some(stem) = path.file_stem().filter(|_| !is_folder) else {
        return Err(io::ErrorKind::IsADirectory.into());
    };
    let mut name = stem.to_owned();
    name.push(format!(".{}.", std::process::id()));
    name.push(path.extension().unwrap_or("pcap".as_ref()));
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    Ok(folder.unwrap_or(Path::new(".")).canonicalize()?.join(name))
}

/// The file holds tokens. It is made anew, so that it keeps no older file's mode or link.
fn create(path: &Path) -> io::Result<File> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let mut file = OpenOptions::new()
        .append(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?;
    let version_2_4 = 2 | 4 << 16;
    let header = [NANOSECOND_MAGIC, version_2_4, 0, 0, SNAP_LEN, LINKTYPE_RAW];
    file.write_all(header.map(u32::to_le_bytes).as_flattened())?;
    Ok(file)
}

fn encode_record(time: Duration, from: SocketAddr, to: SocketAddr, payload: &[u8]) -> Vec<u8> {
    let (addresses, ip_header, room) = match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let addresses = [from.octets(), to.octets()].concat();
            (addresses, IPV4_HEADER, usize::from(u16::MAX) - IPV4_HEADER)
        }
        (from, to) => {
            let addresses = [Eid::from(from).0, Eid::from(to).0].concat();
            (addresses, IPV6_HEADER, usize::from(u16::MAX))
        }
    };
    let payload = &payload[..payload.len().min(room - UDP_HEADER)];
    let udp_len = (UDP_HEADER + payload.len()) as u16;
    let packet_len = ip_header + usize::from(udp_len);

    let mut record = Vec::with_capacity(16 + packet_len);
    let header = [
        time.as_secs() as u32,
        time.subsec_nanos(),
        packet_len as u32,
        packet_len as u32,
    ];
    record.extend(header.map(u32::to_le_bytes).as_flattened());
    if ip_header == IPV4_HEADER {
        let [high, low] = (packet_len as u16).to_be_bytes();
        let start = [0x45, 0, high, low, 0, 0, 0, 0, HOP_LIMIT, UDP];
        record.extend(start);
        record.extend(checksum(&[&start, &addresses]).to_be_bytes());
    } else {
        let [high, low] = udp_len.to_be_bytes();
        record.extend([0x60, 0, 0, 0, high, low, UDP, HOP_LIMIT]);
    }
    record.extend(&addresses);

    let udp = [from.port(), to.port(), udp_len].map(u16::to_be_bytes);
    let udp = udp.as_flattened();
    let sum = checksum(&[&addresses, &[0, UDP], &udp_len.to_be_bytes(), udp, payload]);
    record.extend(udp);
    // In UDP, zero means that there is no checksum.
    record.extend(if sum == 0 { u16::MAX } else { sum }.to_be_bytes());
    record.extend(payload);
    record
}

/// The Internet checksum (RFC 1071). Only the last part may have an odd length.
fn checksum(parts: &[&[u8]]) -> u16 {
    let words = parts.iter().flat_map(|part| part.chunks(2));
    let mut sum: u64 = words
        .map(|word| u64::from(word[0]) << 8 | u64::from(*word.get(1).unwrap_or(&0)))
        .sum();
    while sum > 0xffff {
        sum = (sum >> 16) + (sum & 0xffff);
    }
    !(sum as u16)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn record(from: &str, to: &str, payload: &[u8]) -> Vec<u8> {
        encode_record(
            Duration::new(5, 7),
            from.parse().unwrap(),
            to.parse().unwrap(),
            payload,
        )
    }

    #[test]
    fn the_checksum_matches_rfc_1071() {
        assert_eq!(
            checksum(&[&[0, 1, 0xf2, 3], &[0xf4, 0xf5, 0xf6, 0xf7]]),
            !0xddf2
        );
    }

    #[test]
    fn an_ipv4_record_has_valid_headers() {
        let record = record("10.0.0.1:258", "10.0.0.2:772", b"abc");
        let (header, packet) = record.split_at(16);
        assert_eq!(header, [5, 0, 0, 0, 7, 0, 0, 0, 31, 0, 0, 0, 31, 0, 0, 0]);
        assert_eq!(packet[..4], [0x45, 0, 0, 31]);
        assert_eq!(
            packet[12..26],
            [10, 0, 0, 1, 10, 0, 0, 2, 1, 2, 3, 4, 0, 11]
        );
        assert_eq!(&packet[28..], b"abc");
        assert_eq!(checksum(&[&packet[..20]]), 0);
        assert_eq!(checksum(&[&[0, UDP, 0, 11], &packet[12..]]), 0);
    }

    #[test]
    fn the_largest_ipv6_datagram_fits() {
        let record = record("[fd00::1]:1", "[fd00::2]:2", &[9; 65527]);
        let packet = &record[16..];
        assert_eq!(packet.len(), 40 + 65535);
        assert_eq!(packet[..8], [0x60, 0, 0, 0, 0xff, 0xff, UDP, HOP_LIMIT]);
        assert_eq!(checksum(&[&[0, UDP, 0xff, 0xff], &packet[8..]]), 0);
    }

    #[test]
    fn providers_share_one_private_file_that_replaces_a_stale_one() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder
            .path()
            .join(format!("run.{}.pcap", std::process::id()));
        fs::write(&file, "stale").unwrap();
        let addr = "127.0.0.1:1".parse().unwrap();
        for name in ["run.pcap", "./run"] {
            let capture = Capture::open(&folder.path().join(name)).unwrap();
            capture.record(Duration::ZERO, addr, addr, b"x").unwrap();
        }
        let bytes = fs::read(&file).unwrap();
        assert_eq!(bytes[..8], [0x4d, 0x3c, 0xb2, 0xa1, 2, 0, 4, 0]);
        assert_eq!(bytes.len(), 24 + 2 * (16 + 29));
        assert_eq!(
            fs::metadata(&file).unwrap().permissions().mode() & 0o777,
            0o600
        );
    }

    #[test]
    fn a_path_that_cannot_be_written_is_named() {
        let folder = tempfile::tempdir().unwrap();
        for path in [
            folder.path().join("missing/run.pcap"),
            folder.path().to_owned(),
        ] {
            let error = Capture::open(&path).unwrap_err();
            assert!(error.reason().starts_with("SOFT_URMA_PCAP"));
            assert!(error.reason().contains(path.to_str().unwrap()));
        }
    }
}
