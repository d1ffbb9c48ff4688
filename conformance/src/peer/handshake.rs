//! The start of a connection: each side proves that it knows the secret, without sending it.
//!
//! | From | Bytes |
//! |---|---|
//! | Listener | [`MAGIC`], [`VERSION`], 16 random bytes |
//! | Client | 16 random bytes, the run's id, its proof |
//! | Listener | A [`Verdict`], and its proof if that is a welcome |
//!
//! A proof is the HMAC-SHA256, under the secret, of the side's name and of those three values.

use std::io::{self, Read, Write};

use hmac_sha256::HMAC;

const MAGIC: [u8; 8] = *b"URMAconf";
/// Changes with any call or type that crosses a link.
const VERSION: u8 = 1;

/// Random, and the same in all connections of one run.
pub(crate) type RunId = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Welcome,
    WrongSecret,
    AnotherRun,
    Full,
}

fn transcript(side: &str, challenge: &[u8], reply: &[u8]) -> Vec<u8> {
    [side.as_bytes(), challenge, reply].concat()
}

fn read<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// The client's side.
pub(super) fn join(mut stream: impl Read + Write, secret: &str, run: RunId) -> io::Result<()> {
    let refusal = |why: &str| Err(io::Error::other(why));
    if read(&mut stream)? != MAGIC {
        return refusal("it is not an `urma conformance --listen`");
    }
    if read(&mut stream)? != [VERSION] {
        return refusal("it is of another release; use the same on both hosts");
    }
    let challenge = read::<16>(&mut stream)?;
    let reply = [rand::random(), run].concat();
    let proof = HMAC::mac(transcript("client", &challenge, &reply), secret);
    stream.write_all(&[&reply[..], &proof].concat())?;
    match read(&mut stream)? {
        [0] => {}
        [1] => return refusal("it has another secret"),
        [2] => return refusal("it is serving another run"),
        _ => return refusal("it has as many connections as it takes; use fewer jobs"),
    }
    let expected = transcript("listener", &challenge, &reply);
    match HMAC::verify(expected, secret, &read(&mut stream)?) {
        true => Ok(()),
        false => refusal("it does not know the secret"),
    }
}

/// The listener's side. `judge` is given the run of a client that knows the secret, else `None`.
pub(super) fn admit(
    mut stream: impl Read + Write,
    secret: &str,
    judge: impl FnOnce(Option<RunId>) -> Verdict,
) -> io::Result<Verdict> {
    let challenge: [u8; 16] = rand::random();
    stream.write_all(&[&MAGIC[..], &[VERSION], &challenge].concat())?;
    let reply: [RunId; 2] = [read(&mut stream)?, read(&mut stream)?];
    let transcript = |side| transcript(side, &challenge, reply.as_flattened());
    let is_proven = HMAC::verify(transcript("client"), secret, &read(&mut stream)?);
    let verdict = judge(is_proven.then_some(reply[1]));
    let mut answer = vec![verdict as u8];
    if verdict == Verdict::Welcome {
        answer.extend(HMAC::mac(transcript("listener"), secret));
    }
    // A client that has left is noticed by whoever reads next.
    let _ = stream.write_all(&answer);
    Ok(verdict)
}
