//! Two live contexts on the simulated network, whose datagrams are altered, replayed and forged
//! between API calls. Starting from real datagrams takes the fuzzer past the handshake.

#![no_main]

mod memory;
mod node;

use std::time::Duration;

use arbitrary::{Arbitrary, Unstructured};
use soft_urma::sim::Network;
use soft_urma::sim::fuzzing::{Datagram, audit, inject, intercept};

use self::memory::SECRET;
use self::node::{Call, Node};

const MAX_STEPS: usize = 200;
const LATENCY: Duration = Duration::from_micros(5);
const CHECKSUM: std::ops::Range<usize> = 8..12;

#[derive(Arbitrary, Debug)]
enum Step {
    Call {
        second: bool,
        call: Call,
    },
    /// Lets datagrams travel this many times, modulo 8.
    Hops(u8),
    /// Lets 2^n µs pass, up to about a minute.
    Wait(u8),
    /// Takes all that is on the wires, to be replayed.
    Intercept,
    /// Alters one datagram on the wires.
    Alter {
        which: u8,
        edits: [Option<Edit>; 3],
    },
    /// Sends an altered copy of a datagram that was seen before.
    Replay {
        which: u8,
        reflected: bool,
        edits: [Option<Edit>; 3],
    },
}

#[derive(Arbitrary, Debug)]
enum Edit {
    Add {
        at: u8,
        amount: i8,
    },
    Overwrite {
        at: u8,
        bytes: [u8; 4],
    },
    OverwriteFar {
        at: u16,
        byte: u8,
    },
    Truncate(u8),
    Append(Vec<u8>),
    /// Appends a copy of its own end, which repeats frames.
    Repeat {
        from: u8,
    },
}

impl Edit {
    fn apply(&self, datagram: &mut Vec<u8>) {
        let len = datagram.len();
        // No edit makes the byte of which secret tokens and secret memory consist.
        let public = |byte: u8| if byte == SECRET { 0 } else { byte };
        let mut change = |at: usize, new: &dyn Fn(u8) -> u8| {
            if let Some(byte) = datagram.get_mut(at % len.max(1)) {
                *byte = public(new(*byte));
            }
        };
        match *self {
            Self::Add { at, amount } => change(at.into(), &|old| old.wrapping_add_signed(amount)),
            Self::Overwrite { at, bytes } => (at.into()..)
                .zip(bytes)
                .for_each(|(at, byte)| change(at, &|_| byte)),
            Self::OverwriteFar { at, byte } => change(at.into(), &|_| byte),
            Self::Truncate(len) => datagram.truncate(len.into()),
            Self::Append(ref bytes) => datagram.extend(bytes.iter().copied().map(public)),
            Self::Repeat { from } => datagram.extend_from_within(len.min(from.into())..),
        }
    }
}

fn alter((_, _, bytes): &mut Datagram, edits: &[Option<Edit>]) {
    edits.iter().flatten().for_each(|edit| edit.apply(bytes));
    // Between loopback addresses, 0 stands for no checksum.
    if let Some(checksum) = bytes.get_mut(CHECKSUM) {
        checksum.fill(0);
    }
}

fn take_wires(network: &Network, seen: &mut Vec<Datagram>) -> Vec<Datagram> {
    let datagrams = intercept(network);
    datagrams
        .iter()
        .for_each(|(_, _, bytes)| memory::assert_no_secret(bytes));
    seen.extend(datagrams.iter().take(8).cloned());
    datagrams
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Unstructured::new(bytes);
    let network = Network::new(0);
    network.set_latency(LATENCY);
    network.set_mtu(*input.choose(&[1280, 65_536]).unwrap_or(&1280));
    let mut nodes = Node::pair(&network);
    let mut seen = Vec::new();

    for _ in 0..MAX_STEPS {
        let Some(step) = (!input.is_empty())
            .then(|| input.arbitrary().ok())
            .flatten()
        else {
            break;
        };
        match step {
            Step::Call { second, call } => nodes[usize::from(second)].call(&call),
            Step::Hops(hops) => network.advance(LATENCY * u32::from(hops % 8)),
            Step::Wait(power) => network.advance(Duration::from_micros(1 << (power % 27))),
            Step::Intercept => _ = take_wires(&network, &mut seen),
            Step::Alter { which, edits } => {
                let mut datagrams = take_wires(&network, &mut seen);
                let which = usize::from(which) % datagrams.len().max(1);
                if let Some(datagram) = datagrams.get_mut(which) {
                    alter(datagram, &edits);
                }
                datagrams
                    .into_iter()
                    .for_each(|datagram| inject(&network, datagram));
            }
            Step::Replay {
                which,
                reflected,
                edits,
            } => {
                if let Some(mut datagram) = seen.iter().rev().cycle().nth(which.into()).cloned() {
                    if reflected {
                        std::mem::swap(&mut datagram.0, &mut datagram.1);
                    }
                    alter(&mut datagram, &edits);
                    inject(&network, datagram);
                }
            }
        }
        audit(&network);
    }
    network.advance(Duration::from_millis(2));
    audit(&network);
    nodes.iter().for_each(Node::check_memory);
});
