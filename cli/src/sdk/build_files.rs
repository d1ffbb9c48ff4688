//! What leads a shell, pkg-config and CMake to the SDK.
//!
//! The last two find it from their own files' places, so that the folder can be moved or cached.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use urma_abi::Abi;

use super::UMDK_INCLUDE;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A file that is sourced cannot learn its own place in every shell, so this one names the folder.
pub(super) fn shell_script(dir: &Path, abi: Abi) -> Vec<u8> {
    let mut script =
        b"# Source this, and compilers, build tools and the loader find soft-urma's SDK.\n"
            .to_vec();
    script.extend(b"urma_sdk=");
    script.extend(shell_word(dir));
    let mut rest = format!("\nexport SOFT_URMA_ABI={abi}\n");
    for (variable, folders) in [
        (
            "CPATH",
            format!("$urma_sdk/include:$urma_sdk/{UMDK_INCLUDE}"),
        ),
        ("LIBRARY_PATH", "$urma_sdk/lib".into()),
        ("LD_LIBRARY_PATH", "$urma_sdk/lib".into()),
        ("PKG_CONFIG_PATH", "$urma_sdk/lib/pkgconfig".into()),
        ("CMAKE_PREFIX_PATH", "$urma_sdk".into()),
    ] {
        rest += &format!("export {variable}=\"{folders}${{{variable}:+:${variable}}}\"\n");
    }
    script.extend(rest.bytes());
    script.extend(b"unset urma_sdk\n");
    script
}

/// The path as one word of a shell's, whatever bytes it has.
pub(super) fn shell_word(path: &Path) -> Vec<u8> {
    // It refuses only a NUL, which no argument can hold.
    let word = shlex::bytes::try_quote(path.as_os_str().as_bytes());
    word.unwrap_or_default().into_owned()
}

pub(super) fn pkg_config(abi: Abi) -> String {
    format!(
        "prefix=${{pcfiledir}}/../..\n\
         libdir=${{prefix}}/lib\n\
         includedir=${{prefix}}/include\n\
         abi={abi}\n\
         \n\
         Name: urma\n\
         Description: soft-urma's drop-in liburma\n\
         Version: {VERSION}\n\
         Cflags: -I${{includedir}}\n\
         Libs: -L${{libdir}} -lurma\n"
    )
}

pub(super) fn cmake_package(abi: Abi) -> String {
    include_str!("urma-config.cmake").replace("@ABI@", abi.name())
}

/// A release keeps all that earlier ones had, so it satisfies any request up to its own version.
pub(super) const CMAKE_VERSION: &str = concat!(
    "set(PACKAGE_VERSION ",
    env!("CARGO_PKG_VERSION"),
    ")
if(NOT PACKAGE_VERSION VERSION_LESS PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_COMPATIBLE TRUE)
endif()
if(PACKAGE_VERSION VERSION_EQUAL PACKAGE_FIND_VERSION)
  set(PACKAGE_VERSION_EXACT TRUE)
endif()
"
);
