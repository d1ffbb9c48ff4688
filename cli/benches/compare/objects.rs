//! What a call costs in a context that has many objects of every kind.

use std::time::Instant;

use anyhow::Result;
use urma::{Jetty, JettyState, Jfc, Jfr, Segment, TransMode};

use crate::node::Node;
use crate::probe::Readings;

const REPEATS: u32 = 500;

/// What is timed, by the key of its reading.
pub(crate) const CALLS: [(&str, &str); 7] = [
    ("jetty_us", "Creating and deleting a jetty"),
    (
        "asked_id_us",
        "Creating and deleting a jetty with a chosen id",
    ),
    ("jfc_us", "Creating and deleting a JFC with its JFCE"),
    ("error_us", "Taking a jetty to ERROR and back"),
    ("segment_us", "Registering and unregistering a segment"),
    ("import_us", "Importing and unimporting a jetty"),
    ("write_us", "An 8 B WRITE to the context itself"),
];

/// Times each of [`CALLS`] beside `count` jetties, JFRs, JFCs, segments and imports.
pub(crate) fn measure(count: usize) -> Result<Readings> {
    let node = Node::new()?;
    let (context, descriptor) = (&node.context, node.jetty.descriptor());
    let crowd = (0..count).map(|_| {
        let jfc = Jfc::polled(context, 4)?;
        let jfr = Jfr::builder(&jfc, TransMode::Rm).depth(1).build()?;
        let jetty = Jetty::builder(&jfc, &jfr).depth(1).build()?;
        Ok((
            jetty,
            Segment::builder(context, 8).build()?,
            context.import(&descriptor)?,
        ))
    });
    let _crowd = crowd.collect::<Result<Vec<_>>>()?;

    let new_jetty = |id| {
        Jetty::builder(&node.jfc, node.jetty.jfr())
            .depth(1)
            .id(id)
            .build()
    };
    let (spare, id) = (new_jetty(0)?, new_jetty(0)?.id().id);
    let itself = (
        context.import(&descriptor)?,
        context.import_segment(&node.memory.descriptor())?,
    );
    let calls: [&dyn Fn() -> Result<()>; CALLS.len()] = [
        &|| Ok(new_jetty(0).map(drop)?),
        &|| Ok(new_jetty(id).map(drop)?),
        &|| Ok(Jfc::new(context, 4).map(drop)?),
        &|| {
            spare.set_state(JettyState::Error)?;
            node.jfc.poll(&mut [Default::default()])?;
            spare.set_state(JettyState::Reset)?;
            Ok(spare.set_state(JettyState::Ready)?)
        },
        &|| Ok(Segment::builder(context, 8).build().map(drop)?),
        &|| Ok(context.import(&descriptor).map(drop)?),
        &|| node.write(&itself, 8).and_then(|()| node.complete()),
    ];
    let time = |((key, _), call): ((&str, &str), &dyn Fn() -> Result<()>)| {
        call()?;
        let start = Instant::now();
        (0..REPEATS).try_for_each(|_| call())?;
        Ok((
            key.to_owned(),
            (start.elapsed() / REPEATS).as_secs_f64() * 1e6,
        ))
    };
    CALLS.into_iter().zip(calls).map(time).collect()
}
