//! A stored capture, read by the release's dissector and by today's.

use std::path::Path;
use std::process::Command;

use crate::release::{Facts, Release};
use crate::support::{in_repository, succeed, text};

pub(crate) fn every_field_is_still_shown(release: &Release) {
    let folder = release.unpack("capture.tar.gz");
    let capture = folder.path().join("run.pcap");
    let released = fields(&capture, &folder.path().join("soft-urma.lua"));
    let today = fields(&capture, &in_repository("wireshark/soft-urma.lua"));
    release.assert_kept("the dissector", &released, &today);
}

/// The name and value of each field of each packet, all of which must be whole.
fn fields(capture: &Path, dissector: &Path) -> Facts {
    let mut tshark = Command::new("tshark");
    // An installed copy of the dissector would clash with this one.
    tshark.env("HOME", capture.parent().unwrap());
    tshark.arg(format!("-Xlua_script:{}", dissector.display()));
    let pdml = text(&succeed(tshark.args(["-n", "-Tpdml", "-r"]).arg(capture)).stdout);

    let mut facts = Facts::new();
    for (index, packet) in pdml.split("<packet>").enumerate().skip(1) {
        let is_broken = packet.contains("soft_urma.malformed") || packet.contains("Lua Error");
        assert!(!is_broken, "packet {index} is malformed: {packet}");
        for element in packet.lines() {
            let name = attribute(element, "name").filter(|name| name.starts_with("soft_urma."));
            if let (Some(name), Some(value)) = (name, attribute(element, "show")) {
                facts.insert(format!("packet {index}: {name} = {value}"));
            }
        }
    }
    facts
}

fn attribute<'a>(element: &'a str, name: &str) -> Option<&'a str> {
    let (_, rest) = element.split_once(&format!(" {name}=\""))?;
    rest.split('"').next()
}
