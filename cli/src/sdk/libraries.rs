//! The shared libraries that this command carries.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

static DROP_IN: &[u8] = urma_embed::cdylib!(urma_dropin);
static COMMON: &[u8] = urma_embed::cdylib!(urma_common);
static TPSA: &[u8] = urma_embed::cdylib!(urma_tpsa);
static UBAGG: &[u8] = urma_embed::cdylib!(urma_ubagg);
pub(crate) static PLUG_IN: &[u8] = urma_embed::cdylib!(urma_plugin);
pub(crate) static SHIM: &[u8] = urma_embed::cdylib!(urma_shim);

pub(crate) const SONAME: &str = "liburma.so.0";
const UBAGG_SONAME: &str = "liburma_ubagg.so.0";
const UDMA_SONAME: &str = "liburma-udma.so";

/// The libraries that programs call, by soname.
pub(crate) static LIBRARIES: [(&str, &[u8]); 4] = [
    (SONAME, DROP_IN),
    ("liburma_common.so.0", COMMON),
    ("libtpsa.so.0", TPSA),
    (UBAGG_SONAME, UBAGG),
];

/// Writes all of UMDK's libraries. It keeps its providers in `urma/`, but scripts seek them in both.
pub(crate) fn install_drop_in(dir: &Path) -> io::Result<()> {
    for (soname, library) in LIBRARIES {
        install(dir, soname, library)?;
        link_plain_name(dir, soname)?;
    }
    install(dir, UDMA_SONAME, &udma())?;

    let providers = dir.join("urma");
    fs::create_dir_all(&providers)?;
    for name in [UBAGG_SONAME, UDMA_SONAME] {
        link(&format!("../{name}"), &providers.join(name))?;
    }
    link_plain_name(&providers, UBAGG_SONAME)
}

/// Programs link udma's provider but call nothing in it, so any library with its soname serves.
fn udma() -> Vec<u8> {
    let mut library = UBAGG.to_vec();
    let old = UBAGG_SONAME.as_bytes();
    if let Some(start) = library.windows(old.len()).position(|name| name == old) {
        let new = format!("{UDMA_SONAME}\0");
        library[start..start + new.len()].copy_from_slice(new.as_bytes());
    }
    library
}

/// Linkers look for the name without its version, and so do programs that load a library themselves.
pub(crate) fn link_plain_name(dir: &Path, soname: &str) -> io::Result<()> {
    link(soname, &dir.join(soname.trim_end_matches(".0")))
}

fn link(target: &str, link: &Path) -> io::Result<()> {
    match fs::remove_file(link) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => symlink(target, link),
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
