//! The private folder of one run, and the variables that lead programs to it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::{child, folder};
use crate::sdk::libraries::{self, LIBRARIES, SONAME};

const RUN_DIR: &str = "SOFT_URMA_RUN_DIR";
const SHIM: &str = "libsoft_urma_shim.so";

pub(super) struct Stage {
    dir: TempDir,
    /// The real liburma, if the run goes through one.
    upstream: Option<PathBuf>,
}

impl Stage {
    pub(super) fn new(via_liburma: Option<&Path>) -> Result<Self> {
        let upstream = via_liburma.map(find_liburma).transpose()?;
        let stage = private_dir().and_then(|dir| {
            let stage = Self { dir, upstream };
            stage.unpack()?;
            Ok(stage)
        });
        let temp = env::temp_dir();
        stage.with_context(|| {
            format!("cannot unpack liburma into {temp:?}; set TMPDIR to another folder")
        })
    }

    pub(super) fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn lib(&self) -> PathBuf {
        self.dir().join("lib")
    }

    fn unpack(&self) -> io::Result<()> {
        let lib = self.lib();
        fs::create_dir(&lib)?;
        libraries::install(&lib, SHIM, libraries::SHIM)?;
        // Mooncake passes over a device that has no entry here.
        fs::create_dir_all(self.dir().join("sys/class/ubcore/soft0"))?;
        let Some(upstream) = &self.upstream else {
            return libraries::install_drop_in(&lib);
        };
        // liburma takes its providers from beside the name by which it was loaded.
        symlink(upstream, lib.join(SONAME))?;
        libraries::link_plain_name(&lib, SONAME)?;
        fs::create_dir(lib.join("urma"))?;
        libraries::install(&lib.join("urma"), "liburma_soft.so", libraries::PLUG_IN)
    }

    pub(super) fn variables(&self) -> Result<Vec<(&'static str, OsString)>> {
        let liburma = self.lib().join(SONAME);
        let (mut preload, mut beside) = (vec![self.lib().join(SHIM)], None);
        match &self.upstream {
            // Its liburma_common lies beside it. So may a whole system's libraries, which must not
            // hide those on the user's path.
            Some(upstream) => beside = upstream.parent(),
            // Preloaded, they also serve a program whose RPATH leads to UMDK's own.
            None => preload.extend(LIBRARIES.map(|(soname, _)| self.lib().join(soname))),
        }
        let search = surround(vec![self.lib()], "LD_LIBRARY_PATH", beside)?;
        let mut variables = vec![
            (RUN_DIR, self.dir().into()),
            ("URMA_LIBRARY", liburma.into()),
            ("SOFT_URMA_STATS", self.dir().join(folder::STATS).into()),
            ("LD_LIBRARY_PATH", search),
            ("LD_PRELOAD", surround(preload, "LD_PRELOAD", None)?),
        ];

        // AddressSanitizer refuses to start behind a preloaded library unless it is told to.
        let mut asan = OsString::from("verify_asan_link_order=0:");
        asan.push(env::var_os("ASAN_OPTIONS").unwrap_or_default());
        variables.push(("ASAN_OPTIONS", asan));
        // Children may change their folder.
        if let Some(pcap) = folder::path_setting("SOFT_URMA_PCAP") {
            variables.push(("SOFT_URMA_PCAP", path::absolute(pcap)?.into()));
        }
        Ok(variables)
    }
}

fn private_dir() -> Result<TempDir> {
    let dir = tempfile::Builder::new()
        .prefix("urma-run-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(path::absolute(env::temp_dir())?)?;
    let name = dir.path().as_os_str().as_bytes();
    ensure!(
        !name.iter().any(|byte| b" :;$".contains(byte)),
        "the dynamic loader cannot take a path that has a space, colon, semicolon or dollar sign"
    );
    // liburma has 256 bytes for each path that it builds on this one.
    ensure!(name.len() <= 200, "its name is too long");
    ensure!(
        child::allows_code(&File::open(dir.path())?),
        "it is mounted noexec"
    );
    Ok(dir)
}

/// The library itself, from its path or that of its folder.
fn find_liburma(given: &Path) -> Result<PathBuf> {
    let file = if given.is_dir() {
        given.join(SONAME)
    } else {
        given.to_owned()
    };
    let check = || {
        let mut magic = Vec::new();
        File::open(&file)?.take(4).read_to_end(&mut magic)?;
        ensure!(magic == b"\x7fELF", "it is not a shared library");
        Ok(file.canonicalize()?)
    };
    check().with_context(|| format!("--via-liburma: cannot use {}", file.display()))
}

/// The variable's paths between `first` and `last`, without those of an enclosing run.
fn surround(first: Vec<PathBuf>, variable: &str, last: Option<&Path>) -> Result<OsString> {
    let (inherited, outer) = (env::var_os(variable), env::var_os(RUN_DIR));
    let is_outer = |path: &PathBuf| {
        outer
            .as_deref()
            .is_some_and(|outer: &OsStr| path.starts_with(outer))
    };
    // An empty list is not a list of one empty path, which would mean the current folder.
    let inherited = inherited
        .iter()
        .filter(|list| !list.is_empty())
        .flat_map(env::split_paths);
    let paths = first
        .into_iter()
        .chain(inherited.filter(|path| !is_outer(path)))
        .chain(last.map(Path::to_owned));
    env::join_paths(paths).with_context(|| format!("cannot set {variable}"))
}
