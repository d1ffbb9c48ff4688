use std::fs;
use std::process::Command;

use crate::{assert_says, fails, succeeds, urma};

#[test]
fn each_command_gets_a_page_with_its_flags_and_the_settings() {
    let share = tempfile::tempdir().unwrap();
    succeeds(urma("manual").arg(share.path()));
    let page = |name| fs::read_to_string(share.path().join("man/man1").join(name)).unwrap();
    assert_says(&page("urma.1"), &[r"urma\-run(1)", r"urma\-check(1)"]);
    assert_says(&page("urma-run.1"), &[r"\-\-strict", "SOFT_URMA_FAULTS"]);
}

#[test]
fn bash_completes_a_flag() {
    let share = tempfile::tempdir().unwrap();
    succeeds(urma("manual").arg(share.path()));
    let script = ". bash-completion/completions/urma; COMP_WORDS=(urma run --stri); COMP_CWORD=2; \
                  _urma urma --stri run; echo ${COMPREPLY[@]}";
    let mut bash = Command::new("bash");
    let offered = succeeds(bash.args(["-c", script]).current_dir(&share));
    assert_eq!(offered, "--strict\n");
}

#[test]
fn a_folder_that_cannot_be_written_is_named() {
    let mut command = urma("manual /dev/null/share");
    fails(&mut command, &["cannot write to /dev/null/share"]);
}
