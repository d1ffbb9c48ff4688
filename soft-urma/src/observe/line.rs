//! Gives lines to the subscriber, which is foreign code and may call the library.

use std::cell::RefCell;
use std::fmt::Arguments;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use tracing::Level;

pub(crate) struct Line {
    level: Level,
    /// How many lines a rate limit left out before this one.
    suppressed: Option<u64>,
    text: String,
}

thread_local! {
    /// `Some` only while a [`Postponed`] lives, so a thread that ends has nothing to drop.
    static POSTPONED: ManuallyDrop<RefCell<Option<Vec<Line>>>> =
        const { ManuallyDrop::new(RefCell::new(None)) };
}

impl Line {
    /// Any level but INFO stands for WARN.
    pub(crate) fn new(level: Level, suppressed: Option<u64>, text: Arguments<'_>) -> Self {
        Self {
            level,
            suppressed,
            text: text.to_string(),
        }
    }

    pub(crate) fn write(self) {
        let due = POSTPONED.with(|postponed| match &mut *postponed.borrow_mut() {
            Some(lines) => {
                lines.push(self);
                None
            }
            None => Some(self),
        });
        let Some(line) = due else { return };
        let (suppressed, text) = (line.suppressed, line.text);
        match line.level {
            Level::INFO => tracing::info!(target: "soft_urma", suppressed, "{text}"),
            _ => tracing::warn!(target: "soft_urma", suppressed, "{text}"),
        }
    }
}

/// Keeps this thread's lines until it is dropped, for a wrapper that holds a lock across a call.
pub(crate) struct Postponed {
    outer: Option<Vec<Line>>,
    _of_this_thread: PhantomData<*const ()>,
}

impl Postponed {
    pub(crate) fn begin() -> Self {
        Self {
            outer: POSTPONED.with(|postponed| postponed.replace(Some(Vec::new()))),
            _of_this_thread: PhantomData,
        }
    }
}

impl Drop for Postponed {
    fn drop(&mut self) {
        let lines = POSTPONED.with(|postponed| postponed.replace(self.outer.take()));
        lines.into_iter().flatten().for_each(Line::write);
    }
}
