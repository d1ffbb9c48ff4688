//! Results, as a table or as JSON.

use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Value, json};

use crate::size;

pub(super) enum Outcome {
    /// In nanoseconds.
    Latency(Histogram<u64>),
    Bandwidth {
        count: u64,
        time: Duration,
    },
}

impl Outcome {
    pub(super) fn count(&self) -> u64 {
        match self {
            Self::Latency(nanos) => nanos.len(),
            Self::Bandwidth { count, .. } => *count,
        }
    }

    /// By their JSON keys, which head the table too.
    fn figures(&self, size: usize) -> Vec<(&'static str, f64)> {
        match self {
            Self::Latency(nanos) => {
                let micros = |quantile| nanos.value_at_quantile(quantile) as f64 / 1e3;
                vec![
                    ("min_us", nanos.min() as f64 / 1e3),
                    ("median_us", micros(0.5)),
                    ("mean_us", nanos.mean().round() / 1e3),
                    ("p99_us", micros(0.99)),
                    ("p999_us", micros(0.999)),
                    ("max_us", nanos.max() as f64 / 1e3),
                ]
            }
            Self::Bandwidth { count, time } => {
                let rate = *count as f64 / time.as_secs_f64();
                vec![("mb_per_s", rate * size as f64 / 1e6), ("msgs_per_s", rate)]
            }
        }
    }

    pub(super) fn heading(&self) -> String {
        let keys: String = self
            .figures(0)
            .iter()
            .map(|(key, _)| format!(" {key:>11}"))
            .collect();
        format!("{:>9} {:>10}{keys}", "size", "iters")
    }

    pub(super) fn line(&self, size: usize) -> String {
        let values: String = self
            .figures(size)
            .iter()
            .map(|(_, value)| format!(" {value:>11.2}"))
            .collect();
        format!("{:>9} {:>10}{values}", size::show(size), self.count())
    }

    pub(super) fn to_json(&self, test: &str, provider: &str, size: usize) -> Value {
        let mut object =
            json!({"test": test, "provider": provider, "size": size, "iters": self.count()});
        for (key, value) in self.figures(size) {
            object[key] = value.into();
        }
        object
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latencies_are_in_microseconds() {
        let mut nanos = Histogram::new(3).unwrap();
        (1..=1000).for_each(|sample| nanos += sample);
        let json = Outcome::Latency(nanos).to_json("send_lat", "soft", 8);
        let keys = [
            "min_us",
            "median_us",
            "mean_us",
            "p99_us",
            "p999_us",
            "max_us",
        ];
        assert_eq!(
            keys.map(|key| json[key].clone()),
            [0.001, 0.5, 0.501, 0.99, 0.999, 1.0]
        );
    }

    #[test]
    fn megabytes_are_decimal() {
        let outcome = Outcome::Bandwidth {
            count: 3000,
            time: Duration::from_secs(2),
        };
        let json = outcome.to_json("write_bw", "soft", 4000);
        assert_eq!(
            [&json["mb_per_s"], &json["msgs_per_s"]],
            [6.0, 1500.0].map(Value::from).each_ref()
        );
    }
}
