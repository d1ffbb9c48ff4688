//! Building C programs against `urma sdk`, and running commands.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use tempfile::TempDir;
use urma_abi::Abi;

pub(crate) const URMA: &str = env!("CARGO_BIN_EXE_urma");
/// What the quick start prints.
pub(crate) const GREETING: &str = "received: hello over URMA\n";

/// The command with these arguments, and none of the developer's own settings.
pub(crate) fn urma(arguments: &[&str]) -> Command {
    let mut command = without_settings(URMA);
    command.args(arguments);
    command
}

pub(crate) fn without_settings(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("SOFT_URMA_") || text.starts_with("URMA_") {
            command.env_remove(name);
        }
    }
    command
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> Output {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout}{stderr}",
        output.status
    );
    output
}

pub(crate) fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Where a variable says that something of upstream's is.
pub(crate) fn location(variable: &str) -> PathBuf {
    env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set"))
        .into()
}

pub(crate) struct Sdk(TempDir);

impl Sdk {
    pub(crate) fn new(abi: Abi) -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        succeed(urma(&["sdk", "--abi", abi.name()]).arg(dir.path()));
        Self(dir)
    }

    pub(crate) fn path(&self, inside: &str) -> PathBuf {
        self.0.path().join(inside)
    }

    /// Builds one of the programs in `c/`.
    pub(crate) fn program(&self, name: &str) -> PathBuf {
        let source = in_repository(&format!("cli/tests/c_programs/c/{name}.c"));
        self.build(&source, &["-Wall", "-Wextra", "-Werror"])
    }

    /// Builds the listing in the manual.
    pub(crate) fn quick_start(&self, flags: &[&str]) -> PathBuf {
        let page = fs::read_to_string(in_repository("docs/c-programs.md")).unwrap();
        let (_, listing) = page.split_once("```c\n").unwrap();
        let source = self.path("hello.c");
        fs::write(&source, listing.split_once("```").unwrap().0).unwrap();
        self.build(&source, &[&["-Wall", "-Werror"], flags].concat())
    }

    pub(crate) fn build(&self, source: &Path, flags: &[&str]) -> PathBuf {
        let program = self.0.path().join(source.file_stem().unwrap());
        let mut cc = Command::new("cc");
        cc.arg(source).arg("-o").arg(&program).args(flags);
        cc.arg("-I")
            .arg(self.path("include"))
            .arg("-L")
            .arg(self.path("lib"));
        cc.args([
            "-Wl,--as-needed",
            "-lurma",
            "-lurma_common",
            "-lurma_ubagg",
            "-ltpsa",
        ]);
        succeed(cc.args(["-ldl", "-pthread"]));
        program
    }
}
