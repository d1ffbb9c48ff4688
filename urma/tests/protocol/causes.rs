//! Each failure logs one line on each side that it concerns, which names its cause and no token.

use std::time::Duration;

use urma::provider::Provider;
use urma::soft::sim::Network;
use urma::{Access, AtomicOp, CrStatus, JettyState, Jfc, Request, Segment, Token};

use crate::log;
use crate::node::{MIB, Node};

const TOKEN: u32 = 0xdead_beef;

fn pair() -> (Network, Node, Node) {
    log::start();
    let network = Network::new(1);
    let client = Node::with(&network, "10.0.0.1", |jetty| jetty.rnr_retry(0));
    let server = Node::new(&network, "10.0.0.2");
    (network, client, server)
}

/// The log has gained exactly these lines, each given by what it contains.
#[track_caller]
fn assert_logged(expected: &[&[&str]]) {
    let lines = log::take();
    assert_eq!(lines.len(), expected.len(), "{lines:#?}");
    for (line, parts) in lines.iter().zip(expected) {
        for part in *parts {
            assert!(line.contains(part), "no `{part}` in: {line}");
        }
        let tokens = [TOKEN, !TOKEN].map(|token| [format!("{token}"), format!("{token:x}")]);
        let leaks = |token: &String| line.to_lowercase().contains(token);
        assert!(!tokens.as_flattened().iter().any(leaks), "{line}");
        assert!(!line.contains('\n'), "{line}");
    }
}

#[test]
fn a_refused_access_names_the_queue_segment_range_and_cause_on_both_sides() {
    let (_network, client, server) = pair();
    let (target, _) = client.reach(&server);
    let memory = Segment::builder(&server.context, 4096).token(Some(Token(TOKEN)));
    let memory = memory.access(Access::READ).build().unwrap();
    let right = memory.descriptor();
    let (mut forged, mut longer, mut unknown) = (right, right, right);
    forged.token = Token(!TOKEN);
    longer.seg.len *= 2;
    unknown.seg.token_id ^= 1;

    let sender = format!("WARN jetty {}:", client.jetty.id().id);
    let queue = format!("to queue {} at 10.0.0.2", target.id().id);
    for (descriptor, offset, verb, cause) in [
        (forged, 0, "READ", "the token does not match"),
        (unknown, 0, "READ", "no segment with that token id"),
        (longer, 4092, "READ", "the range is outside the segment"),
        (right, 0, "WRITE", "does not grant the WRITE right"),
        (right, 0, "FADD", "does not grant the ATOMIC right"),
    ] {
        let remote = client.context.import_segment(&descriptor).unwrap();
        let (local, place) = (client.memory.slice(..8), remote.at(offset));
        let request = match verb {
            "READ" => Request::read(local, place),
            "WRITE" => Request::write(local, place),
            _ => Request::atomic(AtomicOp::Fadd, local, place, 1),
        };
        let status = client.attempt(request.to(&target));
        assert_eq!(status, CrStatus::REM_ACCESS_ABORT_ERR);
        let what = format!("{verb} of 8 bytes");
        let (addr, token_id) = (right.seg.va + offset as u64, descriptor.seg.token_id);
        let place = format!("address {addr:#x} of token id {token_id}");
        assert_logged(&[
            &["WARN refused", &what, "UDP 10.0.0.1:", &place, cause],
            &[&sender, &what, &queue, &place, cause],
        ]);
    }
}

#[test]
fn a_long_access_is_refused_in_one_line_at_its_start_or_midway() {
    for (verb, is_midway) in [
        ("READ", false),
        ("READ", true),
        ("WRITE", false),
        ("WRITE", true),
    ] {
        let (network, client, server) = pair();
        let (target, _) = client.reach(&server);
        let [local, memory] = [&client, &server].map(|node| {
            let segment = Segment::builder(&node.context, 3 * MIB);
            segment
                .access(Access::READ | Access::WRITE)
                .build()
                .unwrap()
        });
        let remote = client.context.import_segment(&memory.descriptor()).unwrap();
        client.perform(Request::read(local.slice(..8), remote.at(0)).to(&target), 1);
        let request = match verb {
            "READ" => Request::read(local.slice(..), remote.at(0)),
            _ => Request::write(local.slice(..), remote.at(0)),
        };
        client.jetty.post(request.to(&target)).unwrap();
        if is_midway {
            network.advance(Duration::from_micros(7));
        }
        drop(memory);
        assert_eq!(client.next_record().status, CrStatus::REM_ACCESS_ABORT_ERR);
        network.advance(Duration::from_millis(1));

        let refused = ["WARN refused a", "WARN refused the rest of a"][usize::from(is_midway)];
        let cause = "no segment with that token id";
        assert_logged(&[&[refused, verb, "UDP 10.0.0.1:", cause], &[verb, cause]]);
        assert_eq!(server.count("accesses_refused"), 1);
    }
}

#[test]
fn a_failed_message_names_the_queues_and_the_cause() {
    let (_network, client, server) = pair();
    let (target, _) = client.reach(&server);
    let send = Request::send(client.memory.slice(..100));
    let queue = format!("to queue {}", target.id().id);

    client.attempt(send.to(&target));
    assert_logged(&[&[&queue, "RNR_RETRY_CNT_EXC_ERR", "no receive posted"]]);

    let mut forged = server.jetty.descriptor();
    forged.token = Token(TOKEN);
    client.attempt(send.to(&client.context.import(&forged).unwrap()));
    let line: &[&str] = &[&queue, "the token does not match the receiving queue's"];
    assert_logged(&[line, line]);

    server.jetty.post_recv(server.memory.slice(..8), 9).unwrap();
    client.attempt(send.to(&target));
    let jfr = format!("JFR {}:", server.jetty.jfr().id().id);
    let line: &[&str] = &[&queue, "shorter than the message"];
    let receive = [&jfr, "LOC_LEN_ERR", "100 bytes met a receive of 8"];
    assert_logged(&[&receive, line, line]);
}

#[test]
fn an_invalidation_shows_no_token() {
    let (_network, client, server) = pair();
    let memory = Segment::builder(&server.context, 64).token(Some(Token(TOKEN)));
    let memory = memory.access(Access::READ).build().unwrap();
    let remote = client.context.import_segment(&memory.descriptor()).unwrap();
    let (target, _) = client.reach(&server);
    let request = Request::send_invalidate(client.memory.slice(..8), &remote).to(&target);
    client.attempt(request);
    assert_logged(&[&["SEND_INVALIDATE", "no receive posted"]]);

    server.jetty.post_recv(server.memory.slice(..8), 0).unwrap();
    client.perform(request, 1);
    client.attempt(Request::read(client.memory.slice(..8), remote.at(0)).to(&target));
    assert_logged(&[&["revoked"], &["revoked"]]);
}

#[test]
fn a_silent_peer_is_named_by_address_and_port() {
    let (network, client, server) = pair();
    let (target, remote) = client.reach(&server);
    network.crash(server.ip);
    client.attempt(Request::write(client.memory.slice(..8), remote.at(0)).to(&target));
    let port = 22528 + 1024 + (target.id().id - 1024) / 64;
    let cause = format!("ACK_TIMEOUT_ERR: UDP 10.0.0.2:{port} did not answer for 8s");
    assert_logged(&[&[&cause]]);
}

#[test]
fn a_refused_call_is_named_with_its_reason() {
    let (_network, client, _server) = pair();
    Jfc::polled(&client.context, 1 << 20).unwrap_err();
    assert_logged(&[&["WARN create_jfc:", "1048576", "65536"]]);
    assert_eq!(client.count("calls_refused"), 1);

    let device = client.context.device();
    assert!(client.provider.create_context(device, 3).is_err());
    assert_logged(&[&["WARN create_context:", "no EID with index 3"]]);
    assert_eq!(client.provider.counters().get("calls_refused"), Some(2));
}

#[test]
fn a_refused_call_of_the_provider_is_named_too() {
    let (network, client, _server) = pair();
    let mut device = client.context.device().clone();
    let unstarted = network.node([0, 0, 0, 0]);
    unstarted.init(&Default::default()).unwrap_err();
    unstarted.devices().unwrap_err();
    unstarted.query_device(&device).unwrap_err();
    unstarted.get_uasid().unwrap_err();
    assert_logged(&[
        &["WARN init:", "SOFT_URMA_ADDR", "0.0.0.0"],
        &["WARN devices:", "not started"],
        &["WARN query_device:", "not started"],
        &["WARN get_uasid:", "not started"],
    ]);
    assert_eq!(unstarted.counters().get("calls_refused"), Some(4));

    device.name = "udma0".into();
    client.provider.query_device(&device).unwrap_err();
    client.provider.init(&Default::default()).unwrap_err();
    assert_logged(&[
        &["WARN query_device:", "no device `udma0`"],
        &["INFO init:", "started already"],
    ]);
}

#[test]
fn a_flush_is_no_warning() {
    let (_network, client, server) = pair();
    let (target, remote) = client.reach(&server);
    let write = Request::write(client.memory.slice(..MIB), remote.at(0));
    client.jetty.post(write.to(&target)).unwrap();
    client.jetty.set_state(JettyState::Error).unwrap();
    assert_logged(&[&["INFO jetty", "WR_FLUSH_ERR: its queue was stopped"]]);
}

#[test]
fn a_flood_is_cut_short_and_counted_and_hides_no_other_topic() {
    let (network, client, server) = pair();
    let (target, _) = client.reach(&server);
    let fail = || client.attempt(Request::send(client.memory.slice(..8)).to(&target));
    (0..100).for_each(|_| _ = fail());
    assert_eq!(log::take().len(), 20);
    assert_eq!(client.count("requests_failed"), 100);

    Jfc::polled(&client.context, 1 << 20).unwrap_err();
    assert_logged(&[&["create_jfc"]]);
    network.advance(Duration::from_millis(100));
    fail();
    assert_logged(&[&["no receive posted", "suppressed=80"]]);
}
