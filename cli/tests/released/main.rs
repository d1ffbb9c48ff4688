//! What was released keeps working: each guard runs against each folder of `released/`.
//!
//! `.ci/record-release` makes those folders, and `.ci/check-released-api` guards the Rust items.

mod c_interface;
mod capture;
mod commands;
mod descriptors;
mod release;

#[allow(dead_code)] // The rest serves `c_programs`.
#[path = "../c_programs/support.rs"]
mod support;

use std::process::Command;

use libtest_mimic::{Arguments, Trial};

use crate::release::Release;

macro_rules! guards {
    ($($module:ident::$name:ident $([$tool:literal])?,)*) => {
        &[$((
            concat!(stringify!($module), "::", stringify!($name)),
            &[$($tool)?],
            $module::$name,
        ),)*]
    };
}

/// A name, the tools without which the guard is ignored, and the guard.
type Guard = (&'static str, &'static [&'static str], fn(&Release));

const GUARDS: &[Guard] = guards![
    c_interface::every_export_remains,
    c_interface::every_declaration_remains,
    c_interface::programs_built_with_the_sdk_run,
    capture::every_field_is_still_shown["tshark"],
    commands::every_command_flag_and_variable_remains,
    commands::every_json_key_remains,
    commands::stored_devices_open_as_a_machine,
    commands::a_users_script_runs,
    descriptors::stored_queues_import_and_take_messages,
    descriptors::a_stored_segment_imports,
];

fn main() {
    if std::env::var_os("PRINT_DESCRIPTORS").is_some() {
        return descriptors::print();
    }
    let is_missing = |tool: &&str| Command::new(tool).arg("--version").output().is_err();
    let mut trials = Vec::new();
    for release in Release::all() {
        for &(name, tools, guard) in GUARDS {
            let name = format!("{}::{name}", release.version());
            let release = release.clone();
            let trial = Trial::test(name, move || {
                guard(&release);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(tools.iter().any(is_missing)));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}
