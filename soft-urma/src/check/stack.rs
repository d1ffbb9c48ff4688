//! The program's stack: captured as bare addresses, and resolved only for a finding.

#![allow(unsafe_code)] // Asks the loader about addresses.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use super::finding::Frame;

/// Enough for this library's frames in a debug build, and then the program's.
const MAX_DEPTH: usize = 64;
const MAX_SHOWN: usize = 12;

/// Crates whose frames lie between the program's call and the capture.
const OUR_CRATES: [&str; 5] = [
    "soft_urma::",
    "urma::",
    "urma_c_ops::",
    "urma_hw_provider::",
    "urma_provider_api::",
];

/// Return addresses, from the innermost.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stack(Arc<[usize]>);

impl Stack {
    pub(crate) fn capture() -> Self {
        let mut addresses = Vec::with_capacity(MAX_DEPTH);
        backtrace::trace(|frame| {
            addresses.push(frame.ip().addr());
            addresses.len() < MAX_DEPTH
        });
        Self(addresses.into())
    }

    /// The program's frames. There are none on a thread of the library's.
    pub(super) fn resolve(&self) -> Vec<Frame> {
        let ours = Binary::holding((Self::capture as *const ()).addr());
        let ours = ours.filter(Binary::is_library).map(|binary| binary.base);
        let mut frames = Vec::new();
        for &address in self.0.iter().filter(|&&address| address != 0) {
            let binary = Binary::holding(address);
            // The C library is stripped, so its frames are known by where they lie.
            if ours.is_some() && binary.as_ref().map(|binary| binary.base) == ours {
                frames.clear();
                continue;
            }
            for frame in frames_at(address, binary.as_ref()) {
                if is_ours(&frame.function) {
                    frames.clear();
                } else {
                    frames.push(frame);
                }
            }
        }
        if let Some(main) = frames.iter().position(|frame| frame.function == "main") {
            frames.truncate(main + 1);
        }
        frames.retain(|frame| !is_runtime(frame));
        frames.truncate(MAX_SHOWN);
        frames
    }
}

/// The function that returns to `address`, after those that were inlined into it.
fn frames_at(address: usize, binary: Option<&Binary>) -> Vec<Frame> {
    let unnamed = || match binary {
        Some(binary) => format!("{}+{:#x}", binary.path, address - binary.base),
        None => format!("{address:#x}"),
    };
    let mut frames = Vec::new();
    backtrace::resolve(std::ptr::without_provenance_mut(address), |symbol| {
        let file = symbol.filename().map(|file| file.display().to_string());
        frames.push(Frame {
            function: (symbol.name()).map_or_else(unnamed, |name| format!("{name:#}")),
            place: file.zip(symbol.lineno()),
        });
    });
    if frames.is_empty() {
        frames.push(Frame {
            function: unnamed(),
            place: None,
        });
    }
    frames
}

fn is_ours(function: &str) -> bool {
    let path = function.trim_start_matches('<');
    OUR_CRATES.iter().any(|name| path.starts_with(name)) && !is_command(path)
}

/// The `urma` command's crate has the name of the library that it calls.
fn is_command(path: &str) -> bool {
    ["main", "perf::", "ping::", "session::", "conformance::"]
        .iter()
        .any(|module| {
            path.strip_prefix("urma::")
                .is_some_and(|rest| rest.starts_with(module))
        })
}

/// What starts threads and tests, and Rust's standard library.
fn is_runtime(frame: &Frame) -> bool {
    let file = frame.place.as_ref().map_or("", |(file, _)| file);
    file.starts_with("/rustc/")
        || frame.function.contains("libc.so")
        || [
            "start_thread",
            "clone",
            "clone3",
            "__clone",
            "__clone3",
            "__rust_try",
        ]
        .contains(&frame.function.as_str())
}

/// An executable or a shared library.
struct Binary {
    base: usize,
    path: String,
}

impl Binary {
    fn holding(address: usize) -> Option<Self> {
        // SAFETY: all zeros are null pointers.
        let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
        // SAFETY: the address is only compared, and `info` is writable.
        let found = unsafe { libc::dladdr(address as *const c_void, &mut info) };
        (found != 0 && !info.dli_fname.is_null()).then(|| Self {
            base: info.dli_fbase.addr(),
            // SAFETY: the loader gave a C string, which lives as long as the binary.
            path: unsafe { CStr::from_ptr(info.dli_fname) }
                .to_string_lossy()
                .into(),
        })
    }

    /// Whether it is one of the C libraries, and so holds none of the program.
    fn is_library(&self) -> bool {
        (self.path.rsplit('/').next()).is_some_and(|name| name.starts_with("liburma"))
    }
}
