//! A finding, as the log, the run's folder and a Rust test get it.

use std::fmt;

use miniserde::{Serialize, json};

use super::table::Kind;

/// A bug that was seen, with its repeats from the same place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// What was found. It gives the class, the rule and the remedy.
    pub kind: Kind,
    /// What happened the first time, with the queue, the `user_ctx` and the addresses.
    pub message: String,
    /// The program's calls that led to it, the one at fault first.
    pub calls: Vec<Call>,
    /// How often it happened.
    pub count: u64,
}

/// The program's stack at one of its calls.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// What the call did, such as `posted`.
    pub role: &'static str,
    /// The caller first, and its callers after it.
    pub frames: Vec<Frame>,
}

/// A function on the program's stack.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Its name, or else its binary and the offset in it.
    pub function: String,
    /// Its source file and line, if it has debug information.
    pub place: Option<(String, u32)>,
}

/// A line of the run's `findings` file.
#[derive(Serialize)]
struct Line {
    pid: u32,
    name: &'static str,
    class: &'static str,
    rule: &'static str,
    remedy: &'static str,
    message: String,
    calls: Vec<CallLine>,
    count: u64,
}

#[derive(Serialize)]
struct CallLine {
    role: &'static str,
    stack: Vec<String>,
}

impl Finding {
    /// Stacks that differ only inside the library are one place in the program.
    pub(super) fn is_repeated_by(&self, other: &Self) -> bool {
        self.kind == other.kind && self.calls.first() == other.calls.first()
    }

    /// The line of JSON that adds `count` occurrences.
    pub(super) fn to_json(&self, count: u64) -> String {
        let calls = self.calls.iter().map(|call| CallLine {
            role: call.role,
            stack: call.frames.iter().map(Frame::to_string).collect(),
        });
        json::to_string(&Line {
            pid: std::process::id(),
            name: self.kind.name(),
            class: self.kind.class().name(),
            rule: self.kind.rule(),
            remedy: self.kind.remedy(),
            message: self.message.clone(),
            calls: calls.collect(),
            count,
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind;
        write!(f, "{}: {} [{}]", kind.class(), self.message, kind.rule())?;
        write!(f, "\n  remedy for {kind}: {}", kind.remedy())?;
        for call in &self.calls {
            write!(f, "\n  {} by", call.role)?;
            for frame in &call.frames {
                write!(f, "\n    {frame}")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((file, line)) => write!(f, "{} at {file}:{line}", self.function),
            None => f.write_str(&self.function),
        }
    }
}
