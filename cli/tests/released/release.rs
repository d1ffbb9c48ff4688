//! The fixtures of one release.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{in_repository, succeed};

/// What an interface offers, one item to a line. Later releases may only add to it.
pub(crate) type Facts = BTreeSet<String>;

#[derive(Clone)]
pub(crate) struct Release(PathBuf);

impl Release {
    pub(crate) fn all() -> Vec<Self> {
        let folders = fs::read_dir(in_repository("released")).unwrap();
        let releases: Vec<_> = folders.map(|entry| Self(entry.unwrap().path())).collect();
        assert!(!releases.is_empty());
        releases
    }

    pub(crate) fn version(&self) -> String {
        self.0.file_name().unwrap().display().to_string()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        let path = self.path(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub(crate) fn unpack(&self, archive: &str) -> TempDir {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut tar = Command::new("tar");
        succeed(tar.arg("-xzf").arg(self.path(archive)).current_dir(&folder));
        folder
    }

    #[track_caller]
    pub(crate) fn assert_kept(&self, what: &str, released: &Facts, today: &Facts) {
        assert!(!released.is_empty(), "nothing was read of {what}");
        let lost: Vec<_> = released.difference(today).map(String::as_str).collect();
        assert!(
            lost.is_empty(),
            "{what} lost {} of what {} had:\n  {}",
            lost.len(),
            self.version(),
            lost[..lost.len().min(20)].join("\n  ")
        );
    }
}
