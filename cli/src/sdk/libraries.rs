//! The shared libraries that this command carries.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

static DROP_IN: &[u8] = urma_embed::cdylib!(urma_dropin);
pub(crate) static PLUG_IN: &[u8] = urma_embed::cdylib!(urma_plugin);
pub(crate) static SHIM: &[u8] = urma_embed::cdylib!(urma_shim);

pub(crate) const SONAME: &str = "liburma.so.0";

pub(crate) fn install_drop_in(dir: &Path) -> io::Result<()> {
    install(dir, SONAME, DROP_IN)?;
    link_plain_name(dir)
}

/// Linkers look for `liburma.so`, and so do some programs that load the library themselves.
pub(crate) fn link_plain_name(dir: &Path) -> io::Result<()> {
    let link = dir.join("liburma.so");
    match std::fs::remove_file(&link) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => symlink(SONAME, link),
    }
}

/// Replaces the file and never rewrites it, which would crash a program that has it loaded.
pub(crate) fn install(dir: &Path, name: &str, library: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(library)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(0o755))?;
    file.persist(dir.join(name))?;
    Ok(())
}
