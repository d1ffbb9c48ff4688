//! Embeds the shared library of a dependency in the crate being compiled.
//!
//! This crate is internal to soft-urma: its items may change in any release.
//!
//! `cargo install` installs only binaries, so the `urma` command carries its libraries inside it.
//! Stable Cargo has no dependency on a cdylib, but it builds one beside the rlib of a crate that
//! has both types, and names that rlib on the compiler's command line.
//!
//! ```text
//! static DROP_IN: &[u8] = urma_embed::cdylib!(urma_dropin);
//! ```

use std::path::{Path, PathBuf};
use std::{env, fs};

use proc_macro::TokenStream;

/// The bytes of the named dependency's cdylib, as a `&'static [u8]`.
///
/// They are empty under `cargo check`, `clippy` and `doc`, which build no libraries.
#[proc_macro]
pub fn cdylib(name: TokenStream) -> TokenStream {
    let code = expansion(&name.to_string(), &compiler_arguments());
    code.parse().expect("the expansion is valid Rust")
}

fn expansion(name: &str, arguments: &[String]) -> String {
    let prefix = format!("{name}=");
    let rlib = arguments.iter().find_map(|arg| arg.strip_prefix(&prefix));
    let links = arguments
        .iter()
        .any(|arg| arg.starts_with("--emit=") && arg.contains("link"));
    match rlib.map(|rlib| Path::new(rlib).with_extension("so")) {
        _ if !links => "&[]".to_owned(),
        Some(library) => format!("include_bytes!({:?})", absolute(library)),
        None => format!("compile_error!(\"`{name}` is not a dependency of this crate\")"),
    }
}

/// `include_bytes!` would take a relative path from the source file, not from the compiler's folder.
fn absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

/// A procedural macro runs inside the compiler, whose long command lines come in an `@file`.
fn compiler_arguments() -> Vec<String> {
    let expand = |arg: String| match arg.strip_prefix('@').map(fs::read_to_string) {
        Some(Ok(file)) => file.lines().map(str::to_owned).collect(),
        _ => vec![arg],
    };
    let arguments = env::args_os().map(|arg| arg.to_string_lossy().into_owned());
    arguments.flat_map(expand).collect()
}

#[cfg(test)]
mod tests {
    use super::expansion;

    fn expand(command_line: &str) -> String {
        let arguments: Vec<_> = command_line.split(' ').map(str::to_owned).collect();
        expansion("shim", &arguments)
    }

    #[test]
    fn a_build_takes_the_library_beside_the_rlib() {
        assert_eq!(
            expand("--emit=dep-info,link --extern shim=/t/libshim-1f.rlib"),
            r#"include_bytes!("/t/libshim-1f.so")"#
        );
    }

    #[test]
    fn a_check_needs_no_library() {
        assert_eq!(
            expand("--emit=dep-info,metadata --extern shim=/t/libshim.rmeta"),
            "&[]"
        );
    }

    #[test]
    fn a_build_without_the_dependency_fails() {
        assert!(expand("--emit=link --extern my_shim=/t/l.rlib").starts_with("compile_error!"));
    }
}
