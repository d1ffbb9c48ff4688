//! How long a test goes on, and how far it has got.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const STEPS: u64 = 1000;
/// Seldom enough not to show in the percentiles.
const REDRAW: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub(super) enum Limit {
    Time(Duration),
    Operations(u64),
}

pub(super) struct Budget {
    limit: Limit,
    /// Drawn only if stderr is a terminal.
    bar: Option<ProgressBar>,
    next_redraw: Duration,
}

impl Budget {
    pub(super) fn new(limit: Limit) -> Self {
        Self {
            limit,
            bar: None,
            next_redraw: REDRAW,
        }
    }

    pub(super) fn with_progress(mut self, label: String) -> Self {
        let style = ProgressStyle::with_template("{msg:>9} {bar:40} {percent}%");
        let bar = ProgressBar::new(STEPS)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        self.bar = Some(
            bar.with_message(label)
                .with_finish(ProgressFinish::AndClear),
        );
        self
    }

    /// How many more operations may start, after `done` of them in `elapsed`. The first always may.
    #[inline]
    pub(super) fn left(&mut self, done: u64, elapsed: Duration) -> u64 {
        if elapsed >= self.next_redraw {
            self.redraw(done, elapsed);
        }
        match self.limit {
            Limit::Operations(count) => count - done,
            Limit::Time(time) if done > 0 && elapsed >= time => 0,
            Limit::Time(_) => u64::MAX,
        }
    }

    #[cold]
    fn redraw(&mut self, done: u64, elapsed: Duration) {
        self.next_redraw = elapsed + REDRAW;
        let share = match self.limit {
            Limit::Operations(count) => done as f64 / count as f64,
            Limit::Time(time) => elapsed.div_duration_f64(time),
        };
        if let Some(bar) = &self.bar {
            bar.set_position((share.min(1.0) * STEPS as f64) as u64);
        }
    }
}
