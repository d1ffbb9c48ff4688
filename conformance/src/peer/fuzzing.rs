//! Feeds a listener what no client sends.
//!
//! Random bytes would seldom name a live object. So this records the requests of some real cases,
//! and has the input damage them.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use urma_provider_api::wrap::{WrapOps, WrapProvider, Wrapped};
use urma_provider_api::*;

use super::handshake::{self, Verdict};
use super::host::Host;
use super::{Link, Remotes};
use crate::codec::{MAX_FRAME, read_frame, send, write_frame};
use crate::session::Session;
use crate::setup::Setup;
use crate::subject::{Choice, Subject};

/// Each has the far context do something else, and none needs a clock.
const CASES: [&str; 6] = [
    "send::rm::scattered",
    "write_notify::rm_jfs::plain",
    "atomic::cas64::rc::plain",
    "jfce::solicited_write_imm_raises_an_event",
    "import::rc_talks_over_a_listed_path",
    "tokens::segment_takes_the_token_id_it_is_given",
];

type Requests = Vec<Vec<u8>>;

/// `provider` must give providers that behave alike, and share nothing.
#[cfg_attr(not(fuzzing), allow(unreachable_pub))]
pub fn fuzz_listener(provider: fn() -> Arc<dyn Provider>, input: &[u8]) {
    static RECORDED: OnceLock<[Requests; CASES.len()]> = OnceLock::new();
    let recorded = RECORDED.get_or_init(|| CASES.map(|case| record(provider(), case)));

    let verdict = handshake::admit(Stranger(input), "secret", |run| {
        assert!(run.is_none(), "admitted without the secret");
        Verdict::WrongSecret
    });
    assert_eq!(verdict.is_ok(), input.len() >= 64);

    let host = Host::new(subject(Arc::new(Wrapped(Restless(provider())))));
    let ask = |request: &[u8]| {
        let answer = host.answer(request);
        assert!(answer.is_ok_and(|it| it.len() <= MAX_FRAME) || request.len() < 4);
    };
    let Some((choice, edits)) = input.split_first() else {
        return host.stop();
    };
    let mut requests = recorded[usize::from(*choice) % CASES.len()].clone();
    for &[which, kind, at, value] in edits.as_chunks().0 {
        let which = usize::from(which) % requests.len();
        let (count, request) = (requests.len(), &mut requests[which]);
        let at = usize::from(at) % request.len().max(1);
        match kind % 8 {
            0 => request.truncate(at),
            1 => requests.swap(which, usize::from(value) % count),
            2 => requests[usize::from(value) % count] = request.clone(),
            3 => request
                .iter_mut()
                .skip(at)
                .take(8)
                .for_each(|byte| *byte = value),
            _ => request
                .iter_mut()
                .skip(at)
                .take(1)
                .for_each(|byte| *byte = value),
        }
    }
    requests.iter().for_each(|request| ask(request));
    let mut frames = edits;
    while let Ok(request) = read_frame(&mut frames) {
        ask(&request);
    }
    host.stop();
}

pub(super) fn subject(provider: Arc<dyn Provider>) -> Subject {
    let choice = Choice {
        provider,
        device: None,
        eid_index: None,
        tp_type: TpType::Rtp,
        notes: Setup::default(),
    };
    Subject::open(&choice).unwrap()
}

/// Runs a case with a host on a thread, and returns what that was asked.
fn record(provider: Arc<dyn Provider>, name: &str) -> Requests {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let subject = subject(provider);
    let host = Host::new(subject.clone());
    let server = thread::spawn(move || {
        send(&theirs, &Ok::<_, String>(Setup::default())).unwrap();
        let mut requests = Vec::new();
        while let Ok(request) = read_frame(&theirs) {
            write_frame(&theirs, &host.answer(&request).unwrap()).unwrap();
            requests.push(request);
        }
        host.stop();
        requests
    });
    let remotes = Remotes::only(Link::open(OwnedFd::from(ours).into()).unwrap());
    let case = crate::cases().iter().find(|case| case.name() == name);
    let session = Session::new(subject, Duration::from_secs(600), Some(remotes));
    session.run(case.unwrap(), None).check.unwrap();
    drop(session);
    server.join().unwrap()
}

/// Sends the input, and hears nothing.
struct Stranger<'a>(&'a [u8]);

impl Read for Stranger<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Stranger<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Refuses the calls that wait. A client may make its own host wait, but the fuzzer has one thread.
struct Restless<T: ?Sized>(Arc<T>);

impl WrapProvider for Restless<dyn Provider> {
    fn inner(&self) -> &dyn Provider {
        &*self.0
    }

    fn create_context(&self, device: &Device, eid_index: u32) -> Result<Arc<dyn Ops>> {
        let context = self.0.create_context(device, eid_index)?;
        Ok(Arc::new(Wrapped(Restless(context))))
    }
}

impl WrapOps for Restless<dyn Ops> {
    fn inner(&self) -> &dyn Ops {
        &*self.0
    }

    fn before(&self, call: &'static str) -> Result<()> {
        match call.starts_with("wait_") || call == "get_async_event" {
            true => Err(Error::invalid("it would wait")),
            false => Ok(()),
        }
    }
}
