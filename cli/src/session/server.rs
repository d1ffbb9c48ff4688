//! The side that listens, and plays the role that its client asks for.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail};
use urma::{Buffers, Context, Cr, CrOpcode, Request, SegmentDescriptor, cm};

use super::endpoint::{ANSWER, Resources};
use super::{DATA, Endpoint, Role, connection_config, hello, open};

/// Starts the first line of output, and is followed by the address.
pub(super) const LISTENING: &str = "listening on ";

pub(super) fn run(addr: SocketAddr) -> Result<()> {
    let context = open(addr.ip())?;
    let channel = cm::EventChannel::new()?;
    let (listening, bound) = channel.listen(&context, addr, &connection_config(&context))?;
    let (provider, eid) = (context.urma().provider().name(), context.eid());
    say!("{LISTENING}{bound} (provider {provider}, EID {eid})");
    if eid.ip().is_loopback() && !addr.ip().is_loopback() {
        say!("other hosts cannot reach that EID; listen on an address of this host, or set --addr");
    }
    let (endpoint, role) = first_client(&context, &channel)?;
    drop(listening);

    // Every role goes on until it is stopped, which is no failure once the client is content.
    let Err(stop) = match role {
        Role::Passive => stand_by(&endpoint),
        Role::Echo => echo(&endpoint),
        Role::Sink => sink(&endpoint),
        Role::Mirror => mirror(&endpoint),
    };
    if !endpoint.is_done() {
        return Err(stop);
    }
    // The client still needs the result of its last WRITE.
    endpoint.connection.wait_disconnect(Duration::MAX)?;
    say!(
        "served {}: all checks passed",
        endpoint.connection.peer_addr()
    );
    Ok(())
}

/// A client that has been answered, and has yet to acknowledge.
struct Candidate {
    accepting: cm::Operation,
    role: Role,
    remote: SegmentDescriptor,
    resources: Resources,
}

/// Each acceptable client replaces the one before it, so one that goes silent holds up no other.
fn first_client(context: &Context, channel: &cm::EventChannel) -> Result<(Endpoint, Role)> {
    let mut candidate = None;
    loop {
        match channel.next_event(Duration::MAX)? {
            Some(cm::Event::Request { request, .. }) => {
                let client = request.peer_addr();
                match accept(context, channel, request) {
                    Ok(accepted) => candidate = Some(accepted),
                    Err(error) => drop(writeln!(io::stderr(), "refused {client}: {error:#}")),
                }
            }
            Some(cm::Event::Established { id, connection, .. }) => {
                if let Some(client) = candidate.take_if(|client| client.accepting.id() == id) {
                    let endpoint = Endpoint::new(connection, client.resources, &client.remote)?;
                    return Ok((endpoint, client.role));
                }
            }
            Some(cm::Event::Error { id, error, .. }) => {
                candidate.take_if(|client| client.accepting.id() == id);
                drop(writeln!(io::stderr(), "refused a client: {error}"));
            }
            _ => {}
        }
    }
}

fn accept(
    context: &Context,
    channel: &cm::EventChannel,
    request: cm::ConnectRequest,
) -> Result<Candidate> {
    let prepared = hello::decode(request.private_data(), &hello::fabric(context)?)
        .and_then(|(plan, remote)| Ok((plan.role, remote, Resources::new(context, plan)?)));
    let (role, remote, resources) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => {
            request.reject(format!("{error:#}").as_bytes())?;
            return Err(error);
        }
    };
    Ok(Candidate {
        accepting: channel.accept(request, &resources.descriptor().to_bytes())?,
        role,
        remote,
        resources,
    })
}

/// Sleeps on the TCP connection.
fn stand_by(endpoint: &Endpoint) -> Result<Infallible> {
    endpoint.connection.wait_disconnect(Duration::MAX)?;
    bail!(endpoint.peer_gone())
}

/// One buffer is enough, since the next message comes only after the whole echo has arrived.
fn echo(endpoint: &Endpoint) -> Result<Infallible> {
    endpoint.post_receives(2)?;
    loop {
        let count = endpoint.receive(|cr| {
            if is_question(cr) {
                return answer(endpoint, endpoint.retransmissions().unwrap_or(0));
            }
            let message = DATA..DATA + cr.completion_len as usize;
            endpoint.with_payload(endpoint.memory(), message, |payload| {
                endpoint.post_and_forget(Request::send(payload))
            })
        })?;
        endpoint.post_receives(count)?;
    }
}

fn sink(endpoint: &Endpoint) -> Result<Infallible> {
    endpoint.post_receives(endpoint.connection.jetty().jfr().cfg().depth as usize)?;
    let mut bytes = 0;
    loop {
        let count = endpoint.receive(|cr| {
            bytes += u64::from(cr.completion_len);
            match is_question(cr) {
                true => answer(endpoint, std::mem::take(&mut bytes)),
                false => Ok(()),
            }
        })?;
        endpoint.post_receives(count)?;
    }
}

/// As upstream's `write_lat`: spin on the last byte, WRITE, and poll for that WRITE's completion.
fn mirror(endpoint: &Endpoint) -> Result<Infallible> {
    let mut last = 0;
    loop {
        last = endpoint.wait_for_new_last_byte(last)?;
        let range = endpoint.mirrored(endpoint.mirrored_size()?);
        let to = endpoint.remote.at(range.start);
        endpoint.with_payload(endpoint.memory(), range, |payload| {
            endpoint.execute(Request::write(payload, to))
        })?;
    }
}

fn is_question(cr: &Cr) -> bool {
    cr.opcode == Some(CrOpcode::SendWithImm)
}

fn answer(endpoint: &Endpoint, value: u64) -> Result<()> {
    // A bonding device cuts immediates short. Elsewhere the client may be one that reads only those.
    if endpoint.context().device().is_bonding() {
        let word = ANSWER..ANSWER + 8;
        endpoint.memory().write(ANSWER, &value.to_ne_bytes());
        return endpoint.execute(Request::send(endpoint.memory().slice(word)));
    }
    endpoint.execute(Request::send_imm(Buffers::NONE, value))
}
