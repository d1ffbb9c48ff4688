//! C programs on the drop-in, with tools that may be missing. Without its tool, a test is ignored.

#[allow(dead_code)] // The rest serves `c_programs`.
#[path = "c_programs/support.rs"]
mod support;

use std::path::Path;
use std::process::{Command, Output};

use libtest_mimic::{Arguments, Trial};
use urma_abi::Abi;

use crate::support::{GREETING, Sdk, succeed, text, urma};

macro_rules! trials {
    ($($tool:literal: $test:ident,)*) => {
        vec![$(trial($tool, stringify!($test), $test)),*]
    };
}

fn main() {
    let trials = trials![
        "valgrind": the_quick_start_is_clean_under_valgrind,
        "valgrind": sloppy_calls_are_clean_under_valgrind,
        "valgrind": valgrind_sees_a_load_from_a_destination_in_flight,
        "pkg-config": a_moved_sdk_builds_by_pkg_config_and_runs_without_the_command,
        "cmake": a_moved_sdk_builds_by_its_cmake_package,
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn trial(tool: &str, name: &str, test: fn()) -> Trial {
    let missing = Command::new(tool).arg("--version").output().is_err();
    let run = move || {
        test();
        Ok(())
    };
    Trial::test(name, run).with_ignored_flag(missing)
}

fn under_valgrind(flags: &[&str], program: &Path) -> Output {
    let mut run = urma(&["run"]);
    run.args(flags).args(["--", "valgrind", "--quiet"]);
    run.args(["--fair-sched=yes", "--error-exitcode=9"]);
    run.arg("--leak-check=full");
    succeed(run.arg(program))
}

fn the_quick_start_is_clean_under_valgrind() {
    let sdk = Sdk::new(Abi::Current);
    let output = under_valgrind(&["--strict"], &sdk.quick_start(&[]));
    assert_eq!(text(&output.stdout), GREETING);
}

fn sloppy_calls_are_clean_under_valgrind() {
    let sdk = Sdk::new(Abi::Current);
    under_valgrind(&[], &sdk.program("drop_in"));
}

fn valgrind_sees_a_load_from_a_destination_in_flight() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("sanitized");
    for (case, errors) in [("correct", 0), ("loads_a_destination", 1)] {
        let mut run = urma(&["run", "--check", "on", "--", "valgrind"]);
        run.args(["--fair-sched=yes", "--leak-check=full"]);
        let stderr = text(&succeed(run.arg(&program).arg(case)).stderr);
        assert!(
            stderr.contains(&format!("ERROR SUMMARY: {errors} errors")),
            "{stderr}"
        );
        assert_eq!(
            stderr.contains(": loads_a_destination ("),
            errors > 0,
            "{stderr}"
        );
    }
}

fn a_moved_sdk_builds_by_pkg_config_and_runs_without_the_command() {
    let sdk = Sdk::new(Abi::Current);
    sdk.quick_start(&[]);
    let script = "mkdir moved && mv lib include moved && export PKG_CONFIG_PATH=$PWD/moved/lib/pkgconfig \
                  && cc hello.c $(pkg-config --cflags --libs urma) -o again && LD_LIBRARY_PATH=moved/lib ./again";
    let mut shell = Command::new("sh");
    let output = succeed(shell.args(["-c", script]).current_dir(sdk.path("")));
    assert_eq!(text(&output.stdout), GREETING);
}

fn a_moved_sdk_builds_by_its_cmake_package() {
    let sdk = Sdk::new(Abi::Current);
    sdk.quick_start(&[]);
    let project = "cmake_minimum_required(VERSION 3.12)\nproject(hello C)\nfind_package(URMA 0.1 REQUIRED)\n\
                   add_executable(again hello.c)\ntarget_link_libraries(again urma::urma urma::tpsa)\n";
    std::fs::write(sdk.path("CMakeLists.txt"), project).unwrap();
    let script = "mkdir moved && mv lib include moved && cmake -B build -DCMAKE_PREFIX_PATH=$PWD/moved >&2 \
                  && cmake --build build >&2 && build/again";
    let mut shell = Command::new("sh");
    let output = succeed(shell.args(["-c", script]).current_dir(sdk.path("")));
    assert_eq!(text(&output.stdout), GREETING);
}
