use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};

use socket2::{Domain, Socket, Type};

use crate::{Background, assert_says, fails, succeeds, urma};

const OK: &str = "ok: every byte checked";

#[test]
fn alone_it_starts_a_peer_and_runs_every_operation() {
    let text = succeeds(&mut urma("ping"));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_says(
        &words,
        &[
            "(process ",
            "SEND 8 B",
            "SEND 1 MiB",
            "WRITE 1 MiB",
            "READ 1 MiB",
        ],
    );
    assert_says(&words, &["CAS 8 B", "FADD 8 B", "retransmissions: ", OK]);
}

#[test]
fn on_a_bad_link_both_sides_retransmit_and_it_passes() {
    let text = succeeds(&mut urma("ping --faults loss=10%,dup=2%,reorder=5%,seed=7"));
    assert_says(&text, &[OK]);
    assert!(!text.contains(" 0 from"), "{text}");
}

#[test]
fn both_sides_share_one_seed() {
    let output = urma("ping --faults dup=1%").output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!(log.matches("faults take seed=").count(), 1, "{log}");
}

#[test]
fn it_keeps_within_the_limits_of_the_udma_profile() {
    assert_says(&succeeds(&mut urma("ping --profile udma")), &[OK]);
}

#[test]
fn a_failed_request_is_named_with_its_status() {
    let mut command = urma("ping --faults fail=read:1:REM_ACCESS_ABORT_ERR");
    fails(
        &mut command,
        &[
            "WRITE of 8 B",
            "REM_ACCESS_ABORT_ERR",
            "faults are injected",
        ],
    );
}

#[test]
fn a_listener_takes_its_eid_from_its_address() {
    let mut server = Background::start("ping --listen 127.0.0.9:0");
    let addr = server.word_after("listening on ");
    let text = succeeds(urma("ping --addr 127.0.0.10").arg(addr));
    assert_says(&text, &["at 127.0.0.10 to", "at 127.0.0.9 (", OK]);
    let (code, output) = server.finish();
    assert_eq!(code, Some(0), "{output}");
}

#[test]
fn a_listener_outlasts_strangers_and_clients_with_other_settings() {
    let mut server = Background::start("ping --listen 127.0.0.1:0 --port-base 26000");
    let addr = server.word_after("listening on ");
    let _silent = TcpStream::connect(&addr).unwrap();
    TcpStream::connect(&addr)
        .unwrap()
        .write_all(b"GET / HTTP/1.0\r\n\r\n")
        .unwrap();
    fails(urma("ping").arg(&addr), &["refused", "--port-base 26000"]);
    succeeds(urma("perf read_lat --iters 1 --port-base 26000").arg(&addr));
    assert_eq!(server.finish().0, Some(0));
}

#[test]
fn clients_that_go_silent_after_their_hello_hold_up_no_other() {
    let recorder = TcpListener::bind("127.0.0.1:0").unwrap();
    let _recorded = Background::start(&format!("ping {}", recorder.local_addr().unwrap()));
    let (mut socket, mut hello) = (recorder.accept().unwrap().0, vec![0; 6]);
    socket.read_exact(&mut hello).unwrap();
    hello.resize(u16::from_be_bytes([hello[4], hello[5]]).into(), 0);
    socket.read_exact(&mut hello[6..]).unwrap();

    let mut server = Background::start("ping --listen 127.0.0.1:0");
    let addr = server.word_after("listening on ");
    // Waiting for each in turn would outlast the real client's patience.
    let _silent = [(); 3].map(|()| {
        let mut client = TcpStream::connect(&addr).unwrap();
        client.write_all(&hello).unwrap();
        client
    });
    succeeds(urma("perf read_lat --iters 1").arg(&addr));
    assert_eq!(server.finish().0, Some(0));
}

#[test]
fn without_a_listener_it_says_how_to_start_one() {
    // Bound and not listening, so the port is nobody else's.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let addr = socket
        .local_addr()
        .unwrap()
        .as_socket()
        .unwrap()
        .to_string();
    fails(
        urma("ping").arg(&addr),
        &[&format!("start `urma ping --listen {addr}`")],
    );
}

#[test]
fn a_wrong_or_taken_address_is_named() {
    fails(
        &mut urma("ping 127.0.0.1"),
        &["`127.0.0.1` is not an address", ":7471"],
    );
    fails(
        &mut urma("ping 127.0.0.1:1 --listen 127.0.0.1:0"),
        &["cannot be used with"],
    );
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let addr = taken.local_addr().unwrap().to_string();
    fails(urma("ping --listen").arg(&addr), &[&addr, "in use"]);
}

#[test]
fn it_passes_on_the_hardware_provider_over_the_drop_in() {
    let sdk = tempfile::tempdir().unwrap();
    succeeds(urma("sdk").arg(sdk.path()));
    let on_hardware = |args: &str| {
        let library = sdk.path().join("lib/liburma.so.0");
        succeeds(
            urma(args)
                .env("URMA_PROVIDER", "hw")
                .env("URMA_LIBRARY", library),
        )
    };
    assert_says(&on_hardware("devices"), &["provider hw", "soft0 (UB)"]);
    assert_says(&on_hardware("ping"), &["provider hw", "FADD", OK]);
    assert_says(
        &on_hardware("perf send_bw --iters 100 --json"),
        &[r#""provider":"hw""#],
    );
}

#[test]
fn a_peer_whose_datagrams_never_arrive_is_named_with_what_to_check() {
    let mut server = Background::start("ping --listen 127.0.0.11:0 --faults loss=100%");
    let addr = server.word_after("listening on ");
    fails(
        urma("ping").arg(addr),
        &[
            "SEND of 8 B",
            "ACK_TIMEOUT_ERR",
            "127.0.0.11 did not answer",
            "firewalls",
        ],
    );
    assert_eq!(server.finish().0, Some(1));
}

#[test]
fn an_eid_that_the_peer_cannot_reach_is_named() {
    let mut server = Background::start("ping --listen 127.0.0.1:0");
    let addr = server.word_after("listening on ");
    let complaint: &[&str] = match UdpSocket::bind("[::1]:0") {
        Ok(_) => &["EID ::1 cannot be reached", "127.0.0.1", "SOFT_URMA_ADDR"],
        Err(_) => &["lacks the address ::1"],
    };
    fails(urma("ping --addr ::1").arg(addr), complaint);
}

#[test]
#[allow(unsafe_code)]
fn without_a_free_port_it_names_the_range() {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` outlives both calls.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit), 0);
        limit.rlim_cur = limit.rlim_max;
        assert_eq!(libc::setrlimit(libc::RLIMIT_NOFILE, &limit), 0);
    }
    // No other test, and no other run of this one, uses this loopback address.
    let ip = Ipv4Addr::from(127 << 24 | 1 << 22 | std::process::id());
    // A port that cannot be bound is as useless to the command as one that is held here.
    let _held: Vec<_> = (23552..=24559)
        .map(|port| UdpSocket::bind((ip, port)))
        .collect();
    fails(
        &mut urma(&format!("ping --addr {ip}")),
        &[
            &format!("no free UDP port from 23552 to 24559 on {ip}"),
            "SOFT_URMA_PORT_BASE",
        ],
    );
}

#[test]
fn ping_gives_a_bonding_device_no_cause_for_a_warning() {
    let output = urma("ping --machine bonding").output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
    assert_says(&stdout.unwrap(), &["bonding_dev_0", "every byte checked"]);
    assert_eq!(stderr.unwrap(), "");
}
