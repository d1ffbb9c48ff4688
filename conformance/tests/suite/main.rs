//! The suite on soft-urma, and the tests of the suite itself.

/// Tests that are named after their functions.
macro_rules! tests {
    ($module:literal: $($test:ident),* $(,)?) => {
        vec![$($crate::trial(concat!($module, "::", stringify!($test)), $test)),*]
    };
}

mod checked;
mod isolation;
mod mutants;
mod reports;
mod rules;
mod runner;
mod simulated;
mod wrapper;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use soft_urma::{Config, SoftProvider};
use urma_conformance::{Deviation, Filter, Suite};
use urma_provider_api::Provider;

/// A software provider with these settings, on a loopback address that other tests do not use.
fn soft(settings: &[(&str, &str)]) -> Arc<dyn Provider> {
    let mut config = Config::default();
    let address = format!("127.77.{}.1", std::process::id() % 256);
    config.set("SOFT_URMA_ADDR", &address).unwrap();
    for (variable, value) in settings {
        config.set(variable, value).unwrap();
    }
    Arc::new(SoftProvider::new(config))
}

/// A test that fails by panicking.
fn trial(name: &str, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// Moving 2 GiB takes minutes without optimisation, so only `--release` or `--ignored` does it.
fn spare_unoptimised(trial: Trial) -> Trial {
    let is_huge = trial.name().contains("::largest::") && trial.name().ends_with("_arrives_whole");
    trial.with_ignored_flag(is_huge && cfg!(debug_assertions))
}

fn main() -> ExitCode {
    if std::env::var_os(runner::AS_OWN_TARGET).is_some() {
        return runner::own_target();
    }
    if let Ok(scenario) = std::env::var(isolation::SCENARIO) {
        return isolation::own_target(&scenario);
    }
    let suite = |settings| {
        // These run in this process, and the cases that kill one are left to the command's tests.
        let suite = Suite::new(soft(settings)).filter(Filter::new("!peer::"));
        suite.picks(true).time_limit(Duration::from_secs(120))
    };
    let faults = suite(&[("SOFT_URMA_FAULTS", "loss=3%,dup=1%,reorder=2%")]);
    let udma = suite(&[("SOFT_URMA_PROFILE", "udma")]).deviations(Deviation::UDMA);
    let mut trials = rules::trials();
    trials.extend(mutants::trials());
    trials.extend(runner::trials());
    trials.extend(isolation::trials());
    trials.extend(reports::trials());
    trials.push(trial(
        "wrapper::hooks_surround_control_calls_only",
        wrapper::hooks_surround_control_calls_only,
    ));
    for (prefix, suite) in [
        ("clean::", suite(&[])),
        ("faults::", faults),
        ("udma::", udma),
    ] {
        trials.extend(suite.trials(prefix).unwrap());
    }
    trials.extend(checked::trials());
    trials.extend(simulated::trials());
    let trials = trials.into_iter().map(spare_unoptimised).collect();
    let mut arguments = Arguments::from_args();
    // Cases mostly wait.
    arguments.test_threads.get_or_insert(4);
    libtest_mimic::run(&arguments, trials).exit_code()
}
