//! The prefix that `urma sdk` writes, and what it has beside liburma's application interface.

use std::fs;
use std::process::Command;

use urma_abi::Abi;

use crate::support::{GREETING, Sdk, URMA, succeed, text, urma, without_settings};

#[test]
fn the_prefix_has_the_files_of_umdks_packages() {
    let sdk = Sdk::new(Abi::Current);
    let headers = "urma_api urma_cmd urma_opcode urma_perf urma_provider urma_types urma_types_str \
                   urma_ubagg uvs_api uvs_types";
    for header in headers.split(' ') {
        assert!(
            sdk.path(&format!("include/ub/umdk/urma/{header}.h"))
                .is_file(),
            "{header}"
        );
    }
    for (file, soname) in [
        ("liburma.so", "liburma.so.0"),
        ("liburma_common.so", "liburma_common.so.0"),
        ("libtpsa.so", "libtpsa.so.0"),
        ("liburma_ubagg.so", "liburma_ubagg.so.0"),
        ("urma/liburma_ubagg.so", "liburma_ubagg.so.0"),
        ("liburma-udma.so", "liburma-udma.so"),
        ("urma/liburma-udma.so", "liburma-udma.so"),
    ] {
        for folder in ["lib", "lib64"] {
            let library = sdk.path(&format!("{folder}/{file}"));
            let dynamic = text(&succeed(Command::new("readelf").arg("-d").arg(library)).stdout);
            assert!(
                dynamic.contains(&format!(" [{soname}]\n")),
                "{file}: {dynamic}"
            );
        }
    }
}

#[test]
fn writing_an_older_abi_leaves_no_header_that_it_lacks() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["sdk", "--abi", "25.12"]).arg(sdk.path("")));
    assert!(!sdk.path("include/ub/umdk/urma/urma_perf.h").exists());
}

#[test]
fn one_line_sets_up_a_shell_whatever_the_folders_name() {
    let sdk = Sdk::new(Abi::Current);
    sdk.quick_start(&[]);
    let listing = fs::read_to_string(sdk.path("hello.c")).unwrap();
    let source = "#include <ub/umdk/urma/urma_ubagg.h>\n".to_owned() + &listing;
    fs::write(sdk.path("hello.c"), source).unwrap();

    let written = succeed(urma(&["sdk", "--abi", "b081"]).arg(sdk.path("it's `an` \"sdk\"")));
    let advice = text(&written.stdout);
    let line = advice
        .lines()
        .find(|line| line.starts_with("    . "))
        .unwrap();
    let script = format!(
        "set -eu\n{line}\ncc hello.c -lurma -ltpsa -lurma-udma -o again\n./again\n\"$0\" run --strict ./again"
    );
    let mut shell = without_settings("sh");
    let output = succeed(shell.args(["-c", &script, URMA]).current_dir(sdk.path("")));
    assert_eq!(text(&output.stdout), GREETING.repeat(2));
}

#[test]
fn the_common_library_does_what_umdks_tools_expect() {
    let sdk = Sdk::new(Abi::Current);
    succeed(urma(&["run", "--"]).arg(sdk.program("common")));
}

#[test]
fn a_library_that_links_only_liburma_finds_the_common_helpers() {
    let sdk = Sdk::new(Abi::Current);
    let script = r#". ./env.sh
        echo 'int ub_str_to_u32(const char *, unsigned *); int urma_log_get_level(void);
              unsigned parse(void) { unsigned n = 0; urma_log_get_level(); ub_str_to_u32("42", &n); return n; }' |
            cc -xc - -shared -fPIC -lurma -o lib/libclient.so
        echo 'unsigned parse(void); int main(void) { return parse() != 42; }' | cc -xc - -lclient -o client
        ./client"#;
    let mut shell = without_settings("sh");
    succeed(shell.args(["-ec", script]).current_dir(sdk.path("")));
}

#[test]
fn liburmas_variables_set_the_level_and_the_separator_of_the_log() {
    let sdk = Sdk::new(Abi::Current);
    let program = sdk.program("logging");
    let log = |level: &str, separator: &str| {
        let mut run = urma(&["run", "--"]);
        run.env("URMA_LOG_LEVEL", level)
            .env("URMA_LOG_SEPARATOR", separator);
        let lines = text(&succeed(run.arg(&program)).stdout);
        lines.lines().map(str::to_owned).collect::<Vec<_>>()
    };

    assert_eq!(log("fatal", ""), [""; 0]);
    // A separator that liburma would not take is ignored.
    let errors = log("Error", "abc");
    assert_eq!(errors.len(), 2, "{errors:?}");
    assert!(errors[0].starts_with("<3>soft-urma[") && errors[0].contains("the JFS is NULL"));
    assert!(
        errors[1].ends_with("ERROR locking:7: lock 3 of mine took 0.5 s, 99%"),
        "{errors:?}"
    );

    let all = log("debug", ";;");
    assert_eq!(all.len(), 4, "{all:?}");
    assert!(
        all.iter()
            .all(|line| line[3..].starts_with("URMA;;liburma;;")),
        "{all:?}"
    );
    assert!(all[2].starts_with("<7>") && all[2].ends_with(";;-;;unlocking[9];;fine detail"));
}
