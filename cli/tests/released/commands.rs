//! The `urma` command: its subcommands, flags and variables, and the JSON that it prints.

use std::path::Path;
use std::{env, fs};

use serde_json::{Deserializer, Value};

use crate::release::{Facts, Release};
use crate::support::{URMA, succeed, text, urma, without_settings};

pub(crate) fn every_command_flag_and_variable_remains(release: &Release) {
    // The file has each page of help, after the command line that printed it.
    let pages = release.read("help.txt");
    for page in pages.split("$ urma ").skip(1) {
        let (arguments, released) = page.split_once('\n').unwrap();
        let words: Vec<_> = arguments.split_whitespace().collect();
        let today = text(&succeed(&mut urma(&words)).stdout);
        let what = format!("`urma {arguments}`");
        release.assert_kept(&what, &options(released), &options(&today));
    }
}

/// The flags, variables and listed values on a page of help.
fn options(help: &str) -> Facts {
    let mut facts = Facts::new();
    for line in help.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        if let ["-", value, ..] = words[..] {
            facts.insert(format!("the value {}", value.trim_end_matches(':')));
        }
        let is_flag = |word: &&&str| word.starts_with('-') && word.len() > 1;
        let flags: Vec<_> = words.iter().take_while(is_flag).collect();
        let takes_value = (words.get(flags.len())).is_some_and(|next| next.starts_with('<'));
        for flag in flags {
            let value = if takes_value { " VALUE" } else { "" };
            facts.insert(format!("{}{value}", flag.trim_end_matches(',')));
        }
    }
    for rest in help.split("[env: ").skip(1) {
        facts.extend(rest.split(['=', ']']).next().map(String::from));
    }
    facts
}

pub(crate) fn every_json_key_remains(release: &Release) {
    let folder = tempfile::tempdir().unwrap();
    let print = |arguments: &str| {
        let mut command = urma(&["--provider", "soft"]);
        command.args(arguments.split(' ')).current_dir(&folder);
        text(&succeed(&mut command).stdout)
    };
    let devices = print("devices --json");
    let latency = print("perf send_lat --iters 10 --json --stats counters.jsonl");
    let bandwidth = print("perf write_bw --iters 10 --json");
    let counters = fs::read_to_string(folder.path().join("counters.jsonl")).unwrap();
    for (name, today) in [
        ("devices.json", devices),
        ("latency.json", latency),
        ("bandwidth.json", bandwidth),
        ("counters.jsonl", counters),
    ] {
        release.assert_kept(name, &keys(&release.read(name)), &keys(&today));
    }
}

/// The path and type of each value in these documents.
fn keys(documents: &str) -> Facts {
    let mut facts = Facts::new();
    for document in Deserializer::from_str(documents).into_iter() {
        add_keys("", &document.unwrap(), &mut facts);
    }
    facts
}

fn add_keys(path: &str, value: &Value, facts: &mut Facts) {
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a fraction",
        Value::Number(_) => "an integer",
        Value::String(_) => "a string",
        Value::Array(items) => {
            for item in items {
                add_keys(&format!("{path}[]"), item, facts);
            }
            "an array"
        }
        Value::Object(members) => {
            for (key, member) in members {
                add_keys(&format!("{path}.{key}"), member, facts);
            }
            "an object"
        }
    };
    facts.insert(format!("{path} is {kind}"));
}

pub(crate) fn stored_devices_open_as_a_machine(release: &Release) {
    let mut command = urma(&["devices", "--json", "--provider", "soft", "--machine"]);
    let output = succeed(command.arg(release.path("devices.json")));
    let today: Value = text(&output.stdout).parse().unwrap();
    let stored: Value = release.read("devices.json").parse().unwrap();
    assert_within(&stored["devices"], &today["devices"], "devices");
}

/// Today's objects may have more keys.
fn assert_within(stored: &Value, today: &Value, path: &str) {
    match (stored, today) {
        (Value::Object(members), _) => {
            for (key, member) in members {
                assert_within(member, &today[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (item, other) in items.iter().zip(others) {
                assert_within(item, other, &format!("{path}[]"));
            }
        }
        _ => assert_eq!(stored, today, "{path}"),
    }
}

/// Help only lists the flags and variables. This uses them, with the values that they took.
pub(crate) fn a_users_script_runs(release: &Release) {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let inherited = env::var_os("PATH").unwrap();
    let ours = Path::new(URMA).parent().unwrap().to_owned();
    let path = env::join_paths([ours].into_iter().chain(env::split_paths(&inherited)));
    let mut shell = without_settings("sh");
    shell.env("PATH", path.unwrap()).current_dir(&folder);
    succeed(shell.arg("-eux").arg(release.path("usage.sh")));
}
