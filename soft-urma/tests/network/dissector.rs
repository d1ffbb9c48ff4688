//! The capture and the Wireshark dissector, as tshark reads them.

use std::net::UdpSocket;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use soft_urma::{Config, SoftProvider};
use urma::Urma;

use crate::node::{Node, ONE_SECOND};
use crate::process::own_address;
use crate::variables::Run;

const DISSECTOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../wireshark/soft-urma.lua");

fn tshark(capture: &Path, arguments: &[&str]) -> String {
    // An installed copy of the dissector would clash with this one.
    let home = tempfile::tempdir().unwrap();
    let output = Command::new("tshark")
        .env("HOME", home.path())
        .args(["-n", "-X", &format!("lua_script:{DISSECTOR}"), "-r"])
        .arg(capture)
        .args(arguments)
        .output()
        .unwrap();
    let [text, errors] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
    assert!(output.status.success(), "{errors}");
    assert!(!(errors + &text).contains("Lua Error"), "{text}");
    text
}

/// The name and the fields of each golden datagram, and of each golden frame in a packet.
fn golden() -> Vec<(&'static str, Vec<&'static str>)> {
    let (mut packet, mut entries) = (Vec::new(), Vec::new());
    for paragraph in include_str!("../../src/wire/version2.hex").split("\n\n") {
        match paragraph.split_whitespace().collect::<Vec<_>>()[..] {
            ["datagram", name, ref fields @ ..] => {
                if name == "DATA" {
                    let parts = paragraph.lines().skip(1).take(3);
                    packet = parts.flat_map(str::split_whitespace).collect();
                }
                entries.push((name, fields.to_vec()));
            }
            ["frame", name, ref fields @ ..] => entries.push((name, [&packet, fields].concat())),
            _ => {}
        }
    }
    entries
}

fn attribute<'a>(element: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = element.split_once(&format!(" {name}=\""))?;
    rest.split('"').next()
}

pub(crate) fn every_golden_field_is_shown() {
    let (address, directory) = (own_address(), tempfile::tempdir().unwrap());
    let mut config = Config::default();
    config.addrs = vec![address.parse().unwrap()];
    config.pcap = Some(directory.path().join("run.pcap"));
    let urma = Urma::with_provider(Arc::new(SoftProvider::new(config))).unwrap();
    let node = Node::on(&urma.open().unwrap(), 7, ONE_SECOND);

    let (golden, socket) = (golden(), UdpSocket::bind((&*address, 0)).unwrap());
    assert_eq!(golden.len(), 30);
    let mut sent = 0;
    let mut send = |hex: &str| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let bytes: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
        socket.send_to(&bytes, (&*address, 22535)).unwrap();
        sent += 1;
        while node.counter("datagrams_received") < sent {
            std::thread::sleep(Duration::from_micros(100));
        }
    };
    golden.iter().for_each(|(_, fields)| send(&fields.concat()));
    // The same frames, each a byte short.
    for (_, fields) in &golden[13..] {
        let hex = fields.concat();
        send(&hex[..hex.len() - 2]);
    }

    let capture = (directory.path()).join(format!("run.{}.pcap", std::process::id()));
    let pdml = tshark(&capture, &["-Y", "udp.dstport == 22535", "-T", "pdml"]);
    let packets: Vec<_> = pdml.split("<packet>").skip(1).collect();
    assert_eq!(packets.len() as u64, sent);
    let (whole, cut) = packets.split_at(golden.len());
    for (packet, (name, fields)) in whole.iter().zip(&golden) {
        let ours = |line: &&str| line.contains("<field name=\"soft_urma.");
        let elements = packet.lines().filter(ours);
        let shown: Vec<_> = elements.flat_map(|line| attribute(line, "value")).collect();
        assert_eq!(&shown, fields, "{name}");
        assert!(packet.contains(&format!(": {name} (")), "{name}");
        assert!(!packet.contains("soft_urma.malformed"), "{name}");
    }
    assert!(cut.iter().all(|p| p.contains("soft_urma.malformed")));
}

pub(crate) fn the_capture_of_a_run_tells_its_story() {
    let run = Run::new("1", "rnr=1");
    let summary = tshark(
        &run.capture,
        &[
            "-oip.check_checksum:TRUE",
            "-oudp.check_checksum:TRUE",
            "-Ysoft_urma && ip.checksum.status == 1 && udp.checksum.status == 1",
        ],
    );
    let datagrams = run.count("datagrams_sent") + run.count("datagrams_received");
    assert_eq!(summary.lines().count() as u64, datagrams, "{summary}");
    assert!(!summary.contains("Malformed"), "{summary}");
    let mut rest = &*summary;
    for step in [
        "HELLO",
        "WELCOME",
        "OPEN",
        "WRITE 1000 B, SEND 1000 B, READ 1000 B",
        "NOT_READY",
        "RESUME",
        "FETCHED 1000 B",
        "ATOMIC (FADD)",
        "FETCHED 8 B",
        "CLOSE",
    ] {
        let found = rest.split_once(step);
        rest = found.unwrap_or_else(|| panic!("no {step}: {summary}")).1;
    }
}
