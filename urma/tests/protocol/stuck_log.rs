//! A log subscriber that blocks stops nothing but the log.

use urma::{CrStatus, Request, Token};

use crate::log;
use crate::node::real_node;

#[test]
fn a_context_serves_its_peers_and_its_owner_while_its_log_is_stuck() {
    log::start();
    let (client, server) = (real_node(3), real_node(4));
    let (peer, remote) = client.reach(&server);
    let mut forged = server.memory.descriptor();
    forged.token = Token(!forged.token.0);
    let forged = client.context.import_segment(&forged).unwrap();

    let closed = log::GATE.lock();
    let refused = Request::write(client.memory.slice(..4321), forged.at(0)).to(&peer);
    assert_eq!(client.attempt(refused), CrStatus::REM_ACCESS_ABORT_ERR);
    while !log::any_thread_has(log::STICKY) {
        std::thread::yield_now();
    }
    client.perform(
        Request::write(client.memory.slice(..8), remote.at(0)).to(&peer),
        10,
    );
    assert_eq!(server.count("accesses_refused"), 1);
    drop(closed);
}
