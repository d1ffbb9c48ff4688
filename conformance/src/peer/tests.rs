//! The bounds of a host, and the handshake.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use urma_provider_api::*;

use super::fuzzing::{fuzz_listener, subject};
use super::handshake::{Verdict, admit, join};
use super::host::Host;
use super::lent::place;
use crate::codec::{Decoder, Encoder, Put, read_frame};
use crate::system::{Layout, page_size};

fn provider() -> Arc<dyn Provider> {
    Arc::new(soft_urma::sim::Network::new(1).node([10, 0, 0, 1]))
}

fn ask(host: &Host, name: &str, arguments: &impl Put) -> Result<(), String> {
    let mut request = Encoder::default();
    request.put(&7_u32).put(name).put(arguments);
    let answer = host.answer(&request.finish()).unwrap();
    let (number, verdict): (u32, _) = Decoder::new(&answer).take().unwrap();
    assert_eq!(number, 7);
    verdict
}

/// With context 0, and mapping 0 of one page.
fn host() -> Host {
    let host = Host::new(subject(provider()));
    ask(&host, "open", &()).unwrap();
    ask(&host, "map", &Layout::plain(page_size())).unwrap();
    host
}

#[track_caller]
fn assert_refused(verdict: Result<(), String>, cause: &str) {
    let refusal = verdict.unwrap_err();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn only_lent_memory_can_be_named() {
    let (host, page) = (host(), page_size());
    let register = |at, len| (0_usize, SegCfg::new(at, len, Access::READ));
    let post = |at, len| {
        let queue = QueueHandle::Jetty(JettyHandle::default());
        (0_usize, (queue, vec![vec![Sge::new(at, len, None)]]))
    };
    ask(&host, "read", &(place(0, 0), page)).unwrap();
    ask(&host, "register_seg", &register(place(0, 0), page as u64)).unwrap();
    let on_the_stack = std::ptr::from_ref(&page).addr() as u64;
    for at in [place(0, page as u64 - 1), place(1, 0), on_the_stack] {
        for verdict in [
            ask(&host, "read", &(at, 2_usize)),
            ask(&host, "write", &(at, "ab")),
            ask(&host, "register_seg", &register(at, 2)),
            ask(&host, "post_sends", &post(at, 2)),
            ask(&host, "post_receives", &post(at, 2)),
        ] {
            assert_refused(verdict, "outside the lent memory");
        }
    }
    let wrapping = register(place(0, 1), u64::MAX);
    assert_refused(ask(&host, "register_seg", &wrapping), "outside");
    assert_refused(ask(&host, "reset", &()), "contexts open");
}

#[test]
fn each_resource_has_a_bound() {
    let host = host();
    let map = |len, stride, folds| ask(&host, "map", &Layout { len, stride, folds });
    assert_refused(map(257 << 20, 0, 0), "bytes of memory");
    assert_refused(map(17 << 30, 4 << 20, 4300), "bytes of addresses");
    assert_refused(map(1 << 30, 1 << 16, 16_000), "folds");
    assert_refused(map(1 << 20, 1 << 19, 2), "do not fit");
    assert_refused((0..1024).try_for_each(|_| map(1, 0, 0)), "1024 mappings");
    let open = |_| ask(&host, "open", &());
    assert_refused((0..64).try_for_each(open), "64 contexts");
    let poll = (0_usize, (JfcHandle::default(), usize::MAX));
    assert_refused(ask(&host, "poll_jfc", &poll), "a list of");
    assert_refused(ask(&host, "readable", &(0_usize, 0_i32)), "descriptor");
    assert_refused(ask(&host, "user_ctl", &0_usize), "an unknown call");
    let query = |_| ask(&host, "async_fd", &0_usize);
    assert_refused((0..1 << 16).try_for_each(query), "control calls");
    let error = read_frame(&[0xff_u8; 8][..]).unwrap_err();
    assert!(error.to_string().contains("above"), "{error}");
}

#[test]
fn each_side_needs_the_secret() {
    let meet = |client: &'static str, judge: fn(Option<[u8; 16]>) -> Verdict| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let listener = thread::spawn(move || admit(theirs, "secret", judge).unwrap());
        let joined = join(ours, client, [9; 16]).map_err(|error| error.to_string());
        (joined, listener.join().unwrap())
    };
    let honest = |run: Option<[u8; 16]>| match run {
        Some([9, .., 9]) => Verdict::Welcome,
        _ => Verdict::WrongSecret,
    };
    assert_eq!(meet("secret", honest), (Ok(()), Verdict::Welcome));
    assert_refused(meet("secret ", honest).0, "another secret");
    assert_refused(meet("other", |_| Verdict::Welcome).0, "does not know");
    assert_refused(meet("secret", |_| Verdict::AnotherRun).0, "another run");
}

#[test]
fn damaged_requests_are_answered() {
    for seed in 0..100 {
        println!("seed {seed}");
        let mut rng = SmallRng::seed_from_u64(seed);
        let input: Vec<u8> = (0..rng.random_range(0..80)).map(|_| rng.random()).collect();
        fuzz_listener(provider, &input);
    }
}
