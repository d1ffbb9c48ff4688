//! The private data with which a session starts.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};
use urma::{Context, Options, SegmentDescriptor};

use crate::size;

const VERSION: u64 = 1;

/// What the server does while the client works.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// Never calls the library.
    Passive,
    /// Sends each message back. Asked, it gives its count of retransmissions.
    Echo,
    /// Takes messages. Asked, it gives their bytes since it was last asked.
    Sink,
    /// Spins on its memory, and WRITEs back what is written there.
    Mirror,
}

const ROLES: [Role; 4] = [Role::Passive, Role::Echo, Role::Sink, Role::Mirror];

/// What the client asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Plan {
    pub role: Role,
    pub largest: usize,
    /// How many jetties each side opens. All but one stay idle.
    pub jetties: u32,
}

/// What must be the same on both sides, since otherwise requests would only time out.
pub(super) fn fabric(context: &Context) -> Result<String> {
    Ok(match context.urma().provider().name() {
        "soft" => format!(
            "--provider soft --port-base {}",
            Options::from_env()?.soft.port_base
        ),
        other => format!("--provider {other}"),
    })
}

pub(super) fn encode(plan: Plan, fabric: &str, memory: &SegmentDescriptor) -> Vec<u8> {
    let text = json!({
        "version": VERSION,
        "fabric": fabric,
        "role": plan.role as u8,
        "largest": plan.largest,
        "jetties": plan.jetties,
    });
    [&memory.to_bytes()[..], text.to_string().as_bytes()].concat()
}

pub(super) fn decode(bytes: &[u8], fabric: &str) -> Result<(Plan, SegmentDescriptor)> {
    const FOREIGN: &str = "the client is not `urma ping` or `urma perf` of this version";
    let (memory, text) = bytes
        .split_at_checked(SegmentDescriptor::LEN)
        .context(FOREIGN)?;
    let hello: Value = serde_json::from_slice(text).context(FOREIGN)?;
    let plan = read_plan(&hello)
        .filter(|_| hello["version"] == VERSION)
        .context(FOREIGN)?;
    ensure!(
        hello["fabric"] == fabric,
        "both sides need the listener's settings: {fabric}"
    );
    Ok((plan, SegmentDescriptor::from_bytes(memory)?))
}

fn read_plan(hello: &Value) -> Option<Plan> {
    let number = |key: &str| usize::try_from(hello[key].as_u64()?).ok();
    let role = number("role")?;
    Some(Plan {
        role: ROLES.into_iter().find(|&known| known as usize == role)?,
        largest: number("largest").filter(|largest| (1..=size::MAX).contains(largest))?,
        jetties: number("jetties")?.try_into().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_out_of_range_is_refused() {
        let plan = |role: i64, largest: i64| {
            read_plan(&json!({"role": role, "largest": largest, "jetties": 1}))
        };
        assert_eq!(
            plan(2, 8),
            Some(Plan {
                role: Role::Sink,
                largest: 8,
                jetties: 1
            })
        );
        assert_eq!(
            [plan(4, 8), plan(0, 0), plan(0, -1), plan(0, 1 << 40)],
            [None; 4]
        );
    }

    #[test]
    fn other_private_data_is_refused() {
        for len in [0, SegmentDescriptor::LEN, 200] {
            let error = decode(&vec![b'7'; len], "").unwrap_err();
            assert!(error.to_string().contains("not `urma ping`"), "{error}");
        }
    }
}
