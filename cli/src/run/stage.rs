//! The private folder of one run, and the variables that lead programs to it.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use urma::soft::Config;
use urma_abi::sysfs;

use super::folder::{self, RUN_DIR};
use super::{child, ubagg};
use crate::sdk::chosen_abi;
use crate::sdk::libraries::{self, LIBRARIES, SONAME};

/// What the run's processes append to, perhaps as different users.
const APPENDED: [&str; 3] = [folder::STATS, folder::FINDINGS, folder::OPENED];
const SHIM: &str = "libsoft_urma_shim.so";

pub(super) struct Stage {
    /// Removed with all that it holds when the run ends.
    _outer: TempDir,
    dir: PathBuf,
    /// The real liburma, if the run goes through one.
    upstream: Option<PathBuf>,
}

impl Stage {
    pub(super) fn new(via_liburma: Option<&Path>) -> Result<Self> {
        let upstream = via_liburma.map(find_liburma).transpose()?;
        let temp = Some(env::temp_dir()).filter(|temp| !temp.as_os_str().is_empty());
        let temp = temp.unwrap_or_else(|| "/tmp".into());
        let stage = private_dir(&temp).and_then(|(_outer, dir)| {
            let stage = Self {
                _outer,
                dir,
                upstream,
            };
            stage.unpack()?;
            Ok(stage)
        });
        stage.with_context(|| {
            format!("cannot unpack liburma into {temp:?}; set TMPDIR to another folder")
        })
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    fn lib(&self) -> PathBuf {
        self.dir().join("lib")
    }

    fn unpack(&self) -> io::Result<()> {
        let lib = self.lib();
        fs::create_dir_all(lib.join("urma"))?;
        for folder in [lib.join("urma"), self.lib()] {
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
        for name in APPENDED {
            File::create(self.dir.join(name))?.set_permissions(Permissions::from_mode(0o666))?;
        }
        libraries::install(&lib, SHIM, libraries::SHIM)?;
        // The run's programs may have addresses that this process lacks, as in another namespace.
        let devices = Config::from_env().and_then(|config| config.devices());
        if let Ok(devices) = devices {
            sysfs::publish(self.dir(), sysfs::SHARED, chosen_abi(), &devices)?;
        }
        let Some(upstream) = &self.upstream else {
            return libraries::install_drop_in(&lib);
        };
        // liburma takes its providers from beside the name by which it was loaded.
        symlink(upstream, lib.join(SONAME))?;
        libraries::link_plain_name(&lib, SONAME)?;
        ubagg::install(upstream, self.dir())?;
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

/// The run's folder, and the one that hides it.
///
/// Root's programs may become another user, who must still read and write here. So all may pass
/// through root's outer folder, but only the run knows the inner one's name.
fn private_dir(temp: &Path) -> Result<(TempDir, PathBuf)> {
    let outer = tempfile::Builder::new()
        .prefix("urma-run-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(path::absolute(temp)?)?;
    let mut secret = [0; 8];
    File::open("/dev/urandom")?.read_exact(&mut secret)?;
    let dir = outer
        .path()
        .join(format!("{:x}", u64::from_ne_bytes(secret)));
    create_shared_dir(&dir)?;
    if dir.metadata()?.uid() == 0 {
        fs::set_permissions(&outer, Permissions::from_mode(0o711))?;
    }

    let name = dir.as_os_str().as_bytes();
    ensure!(
        !name.iter().any(|byte| b" :;$".contains(byte)),
        "the dynamic loader cannot take a path that has a space, colon, semicolon or dollar sign"
    );
    // liburma has 256 bytes for each path that it builds on this one.
    ensure!(name.len() <= 220, "its name is too long");
    ensure!(
        child::allows_code(&File::open(&dir)?),
        "it is mounted noexec"
    );
    Ok((outer, dir))
}

/// A folder to which a process of any user may add.
pub(super) fn create_shared_dir(dir: &Path) -> io::Result<()> {
    fs::create_dir(dir)?;
    fs::set_permissions(dir, Permissions::from_mode(0o1777))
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
