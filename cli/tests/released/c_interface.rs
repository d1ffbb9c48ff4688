//! The library's exports and headers, and programs that were built against them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::release::{Facts, Release};
use crate::support::{succeed, text, urma};

/// A folder for each ABI, with `include/` and, for each library, `exports/SONAME`.
const SDKS: &str = "sdk.tar.gz";

/// Macros that say the same in other tokens now: upstream's, since programs define them again.
const REWORDED: [&str; 3] = ["EID_FMT", "EID_RAW_ARGS", "EID_ARGS"];

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let name = |entry: fs::DirEntry| entry.file_name().into_string().unwrap();
    entries.map(Result::unwrap).map(name).collect()
}

/// Calls `check` with each ABI's name, its released SDK and today's.
fn for_each_abi(release: &Release, check: impl Fn(&str, &Path, &Path)) {
    let sdks = release.unpack(SDKS);
    let abis = names_in(sdks.path());
    assert!(abis.len() >= 3, "{abis:?}");
    for abi in abis {
        let today = sdks.path().join(format!("{abi}-today"));
        succeed(urma(&["sdk", "--abi", &abi]).arg(&today));
        check(&abi, &sdks.path().join(&abi), &today);
    }
}

fn released_exports(sdk: &Path, soname: &str) -> Facts {
    let list = fs::read_to_string(sdk.join("exports").join(soname)).unwrap();
    list.lines().map(String::from).collect()
}

pub(crate) fn every_export_remains(release: &Release) {
    for_each_abi(release, |abi, released, today| {
        for soname in names_in(&released.join("exports")) {
            let mut nm = Command::new("nm");
            nm.args(["--dynamic", "--defined-only", "--portability"]);
            let symbols = text(&succeed(nm.arg(today.join("lib").join(&soname))).stdout);
            let names = symbols.lines().flat_map(|line| line.split(' ').next());
            release.assert_kept(
                &format!("{soname} of the `{abi}` SDK"),
                &released_exports(released, &soname),
                &names.map(String::from).collect(),
            );
        }
    });
}

pub(crate) fn every_declaration_remains(release: &Release) {
    for_each_abi(release, |abi, released, today| {
        let what = format!("the `{abi}` headers");
        release.assert_kept(&what, &declarations(released), &declarations(today));
    });
}

/// Each line of code in the generated headers. A member of a struct or union comes with its place
/// there, since that decides its offset.
fn declarations(sdk: &Path) -> Facts {
    let mut facts = Facts::new();
    for name in names_in(&sdk.join("include")) {
        let path = sdk.join("include").join(&name);
        if path.is_dir() {
            continue;
        }
        let code = without_comments(&fs::read_to_string(path).unwrap());
        let code = code.replace("\\\n", "");
        let lines = code.lines().map(str::trim_end);
        let mut lines = lines.filter(|line| !line.is_empty());
        while let Some(line) = lines.next() {
            let is_defined = |word: &&str| line.starts_with(&format!("#define {word}"));
            let declared = REWORDED.into_iter().find(is_defined).unwrap_or(line);
            facts.insert(format!("{name}: {declared}"));
            let is_record = line.starts_with("struct ") || line.starts_with("union ");
            if is_record && line.ends_with('{') {
                let members = lines.by_ref().take_while(|line| !line.starts_with('}'));
                for (place, member) in members.chain(["}"]).enumerate() {
                    facts.insert(format!("{name}: {line} line {place}: {}", member.trim()));
                }
            }
        }
    }
    facts
}

fn without_comments(code: &str) -> String {
    let pieces = code.split("*/");
    pieces.flat_map(|piece| piece.split("/*").next()).collect()
}

pub(crate) fn programs_built_with_the_sdk_run(release: &Release) {
    let sources = release.unpack("c-programs.tar.gz");
    for_each_abi(release, |abi, released, today| {
        let library = stand_in_library(released);
        for name in ["hello", "portable"] {
            let program = released.join(name);
            let mut cc = Command::new("cc");
            cc.arg(sources.path().join(name).with_extension("c"));
            cc.arg("-I").arg(released.join("include")).arg(&library);
            succeed(cc.args(["-Wl,-z,now", "-o"]).arg(&program));

            succeed(urma(&["run", "--strict", "--abi", abi, "--"]).arg(&program));
        }
        let mut alone = Command::new(released.join("hello"));
        alone.env("LD_LIBRARY_PATH", today.join("lib"));
        succeed(alone.env("SOFT_URMA_ABI", abi));
    });
}

/// All that a linker takes from the released library, for any architecture: its soname and symbols.
fn stand_in_library(sdk: &Path) -> PathBuf {
    const SONAME: &str = "liburma.so.0";
    let (source, library) = (sdk.join("stand_in.c"), sdk.join("stand_in.so"));
    let names = released_exports(sdk, SONAME).into_iter();
    let functions = names.map(|name| format!("void {name}(void) {{}}\n"));
    fs::write(&source, String::from_iter(functions)).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", &format!("-Wl,-soname,{SONAME}"), "-o"]);
    succeed(cc.arg(&library).arg(source));
    library
}
