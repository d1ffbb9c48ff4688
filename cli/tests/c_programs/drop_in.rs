//! The library, as C programs see it.

use std::path::Path;
use std::process::Command;

use urma_abi::Abi;

use crate::function_table::all_functions;
use crate::support::{GREETING, Sdk, in_repository, succeed, text, urma};

#[test]
fn the_quick_start_runs_without_a_warning_in_each_abi() {
    for &abi in Abi::ALL {
        let sdk = Sdk::new(abi);
        let hello = sdk.quick_start(&[]);
        let output = succeed(urma(&["run", "--strict", "--abi", abi.name(), "--"]).arg(&hello));
        assert_eq!(
            (text(&output.stdout), text(&output.stderr)),
            (GREETING.into(), "".into())
        );
    }
}

#[test]
fn what_c_programs_rely_on_holds_in_each_abi() {
    for &abi in Abi::ALL {
        let sdk = Sdk::new(abi);
        succeed(urma(&["run", "--strict", "--abi", abi.name(), "--"]).arg(sdk.program("portable")));
    }
}

#[test]
fn sloppy_calls_callbacks_and_tables_work() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["run", "--"]).arg(sdk.program("drop_in")));
}

#[test]
fn posting_and_polling_allocate_nothing_once_warm() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["run", "--strict", "--"]).arg(sdk.program("allocations")));
}

#[test]
fn every_function_is_exported_under_both_names_and_refuses_nulls() {
    // These take no argument that can be wrong, or accept NULL as `free` does.
    let harmless = |name: &str| {
        ["_list", "urma_put_"]
            .iter()
            .any(|part| name.contains(part))
            && !name.contains("_get_")
            || name.contains("_log_get_")
            || [
                "uninit",
                "unregister_log_func",
                "log_set_level",
                "start_perf",
                "stop_perf",
            ]
            .contains(&&name[5..])
    };
    let sdk = Sdk::new(Abi::Current);
    let zeros = sdk.program("zeros");
    for (library, abi) in [("liburma.so", "current"), ("liburma.so.0", "25.12")] {
        let mut command = urma(&["run", "--abi", abi, "--"]);
        let output = succeed(command.arg(&zeros).arg(library).args(all_functions()));
        let calls = text(&output.stdout);
        assert_eq!(calls.lines().count(), 134);
        for call in calls.lines() {
            let (name, errno) = (
                call.split(' ').next().unwrap(),
                call.rsplit(' ').next().unwrap(),
            );
            let expected = match name {
                "urma_init" => libc::EEXIST,
                "urma_get_device_by_eid" => libc::ENODEV,
                "urma_config_perf_attr" => libc::EPERM,
                _ if harmless(name) => continue,
                _ => libc::EINVAL,
            };
            assert_eq!(errno, expected.to_string(), "{call}");
        }
    }
}

#[test]
fn one_null_among_sound_arguments_is_refused() {
    let sdk = Sdk::new(Abi::Current);
    let output = succeed(urma(&["run", "--"]).arg(sdk.program("nulls")));
    assert_eq!(text(&output.stdout), "");
}

#[test]
fn warnings_go_to_stderr_unless_filtered_out() {
    let sdk = Sdk::new(Abi::Current);
    let zeros = sdk.program("zeros");
    for (filter, shown) in [("", true), ("soft_urma=warn", true), ("ERROR", false)] {
        let mut command = urma(&["run", "--log", filter, "--"]);
        let output = succeed(command.arg(&zeros).args(["liburma.so", "urma_delete_jfc"]));
        let warning = "WARN urma_delete_jfc: the JFC is NULL (EINVAL)\n";
        assert_eq!(text(&output.stderr).contains(warning), shown, "{filter}");
    }
}

#[test]
fn a_wrong_setting_fails_init_and_is_named() {
    let sdk = Sdk::new(Abi::Current);
    let hello = sdk.quick_start(&[]);
    for setting in [
        "SOFT_URMA_ABI=26",
        "SOFT_URMA_FAULTS=loss=5",
        "SOFT_URMA_PCAP=/",
    ] {
        let output = urma(&["run", "--", "env", setting])
            .arg(&hello)
            .output()
            .unwrap();
        let stderr = text(&output.stderr);
        assert!(stderr.contains("failed: urma_init"), "{stderr}");
        let name = setting.split('=').next().unwrap();
        let lines = stderr.lines().filter(|line| line.contains(name));
        assert_eq!(lines.count(), 1, "{stderr}");
    }
}

/// Asserts that a strict run fails for the ABI, and that the log gives this sign of it.
#[track_caller]
fn assert_foreign(program: &Path, case: &[&str], abi: Abi, sign: &str) {
    let mut run = urma(&["run", "--strict", "--abi", abi.name(), "--"]);
    let output = run.arg(program).args(case).output().unwrap();
    let stderr = text(&output.stderr);
    assert!(
        stderr.contains(sign) && stderr.contains("counted mistake_foreign_abi="),
        "{stderr}"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_program_built_with_the_sdk_of_another_abi_is_named() {
    for &built in Abi::ALL {
        let sdk = Sdk::new(built);
        let program = sdk.quick_start(&["-O2", "-s", "-Wl,--gc-sections"]);
        for &chosen in Abi::ALL.iter().filter(|&&chosen| chosen != built) {
            let sign = format!("was compiled for the `{built}` ABI");
            assert_foreign(&program, &[], chosen, &sign);
        }
    }
}

#[test]
fn a_program_built_with_upstreams_headers_is_named_by_its_imports_or_its_structs() {
    let (current, b081) = (Sdk::new(Abi::Current), Sdk::new(Abi::B081));
    let build = |sdk: &Sdk, name: &str, flags: &[&str]| {
        let source = in_repository(&format!("cli/tests/c_programs/c/{name}.c"));
        let program = sdk.build(&source, flags);
        // Upstream's headers leave no note.
        succeed(
            Command::new("objcopy")
                .args(["-R", ".note.soft-urma"])
                .arg(&program),
        );
        program
    };
    let case = ["perf_counts_calls_while_it_runs"];
    // The second program exports no symbol, as is usual on aarch64. The third has no PLT.
    for flags in [&[][..], &["-fPIC", "-no-pie"], &["-fno-plt"]] {
        let program = build(&current, "drop_in", flags);
        assert_foreign(&program, &case, Abi::V25_12, "it imports urma_");
    }
    assert_foreign(&build(&b081, "foreign", &[]), &[], Abi::Current, "tp_type");
}
