//! The program's stack: captured as bare addresses, and resolved only for a finding.

#![allow(unsafe_code)] // Reads return addresses, and asks the loader about them.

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

/// The folders of those that a Rust program links, here and in a registry.
const OUR_FOLDERS: [&str; 4] = ["soft-urma", "urma", "provider-api", "urma-provider-api"];

/// How Rust's own frames are known in a build without debug information.
const RUNTIME_MODULES: [&str; 7] = [
    "core::ops::function::",
    "std::rt::",
    "std::sys::backtrace::",
    "std::sys::thread::",
    "std::thread::lifecycle::",
    "test::__rust_begin_short_backtrace",
    "test::run_test",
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
        let ours = ours
            .filter(|binary| binary.is_named("liburma"))
            .map(|binary| binary.base);
        let mut frames = Vec::new();
        for &address in self.0.iter().filter(|&&address| address != 0) {
            let binary = Binary::holding(address);
            // The C library is stripped, so its frames are known by where they lie.
            if ours.is_some() && binary.as_ref().map(|binary| binary.base) == ours {
                frames.clear();
                continue;
            }
            // Its debug information, where that is installed, takes long to load and says nothing.
            if binary
                .as_ref()
                .is_some_and(|binary| binary.is_named("libc.so"))
            {
                continue;
            }
            for frame in frames_at(address, binary.as_ref()) {
                if is_ours(&frame) {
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

/// The stacks of recent calls. Unwinding takes as long as ten requests, and programs post from few
/// places, so a stack is known again by its depth and the return addresses that lie on it.
#[derive(Default)]
pub(super) struct StackCache {
    cached: Vec<Cached>,
    unwound: usize,
}

/// Where a call comes from.
pub(super) struct Place {
    pub(super) stack: Stack,
    /// It has made only a few calls so far.
    pub(super) is_new: bool,
}

struct Cached {
    depth: usize,
    /// Where each return address lay, and what it was, from the innermost.
    returns: Vec<(usize, usize)>,
    stack: Stack,
    calls: u32,
}

impl StackCache {
    const SIZE: usize = 64;
    const CALLS_WHILE_NEW: u32 = 20;
    /// A program whose stacks never repeat, or cannot be cached, has no new places beyond these.
    const MAX_NEW: usize = 4096;

    pub(super) fn capture(&mut self) -> Stack {
        self.place(true)
            .map_or_else(Stack::capture, |place| place.stack)
    }

    /// The caller's place, if it is new or `even_if_old`.
    #[inline(never)]
    pub(super) fn place(&mut self, even_if_old: bool) -> Option<Place> {
        let marker = 0_u8;
        let depth = std::ptr::from_ref(std::hint::black_box(&marker)).addr();
        // SAFETY: the depth is the same, so the first word is in this frame. Each return address
        // that matches names the function whose frame holds the next word.
        let is_there = |&(at, address): &(usize, usize)| unsafe { stack_word(at) } == address;
        let is_current =
            |cached: &&mut Cached| cached.depth == depth && cached.returns.iter().all(is_there);
        let may_be_new = self.unwound < Self::MAX_NEW;
        if let Some(cached) = self.cached.iter_mut().find(is_current) {
            cached.calls = cached.calls.saturating_add(1);
            let is_new = may_be_new && cached.calls <= Self::CALLS_WHILE_NEW;
            return (is_new || even_if_old).then(|| Place {
                stack: cached.stack.clone(),
                is_new,
            });
        }
        if !may_be_new && !even_if_old {
            return None;
        }
        self.unwound += 1;

        let (mut addresses, mut returns, mut below) = (Vec::new(), Vec::new(), depth);
        backtrace::trace(|frame| {
            let (address, top) = (frame.ip().addr(), frame.sp().addr());
            if top > depth && address != 0 {
                addresses.push(address);
                returns.push(find_return(address, below, top));
                below = top;
            }
            addresses.len() < MAX_DEPTH
        });
        let (stack, returns) = match addresses.is_empty() {
            true => (Stack::capture(), None),
            false => (Stack(addresses.into()), returns.into_iter().collect()),
        };
        if let Some(returns) = returns {
            let cached = Cached {
                depth,
                returns,
                stack: stack.clone(),
                calls: 1,
            };
            self.cached.truncate(Self::SIZE - 1);
            self.cached.insert(0, cached);
        }
        Some(Place {
            stack,
            is_new: may_be_new,
        })
    }
}

/// Where the frame between `bottom` and `top` keeps its return address.
fn find_return(address: usize, bottom: usize, top: usize) -> Option<(usize, usize)> {
    // A longer step may be to another stack, as from a signal handler's or a coroutine's.
    const LARGEST_FRAME: usize = 1 << 20;
    let words = top
        .checked_sub(bottom)
        .filter(|&size| size <= LARGEST_FRAME)?
        / size_of::<usize>();
    let mut places = (1..=words.min(512)).map(|word| top - word * size_of::<usize>());
    // SAFETY: the words lie in a frame of this thread's that is live.
    let place = places.find(|&at| unsafe { stack_word(at) } == address)?;
    Some((place, address))
}

/// # Safety
/// The address must be that of an aligned word on this thread's stack.
unsafe fn stack_word(at: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(at).read_volatile() }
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
            function: (symbol.name()).map_or_else(unnamed, |name| function_name(&name)),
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

/// The demangler would take a short C name for a C++ type, such as `f` for `float`.
fn function_name(name: &backtrace::SymbolName<'_>) -> String {
    match name.as_bytes() {
        [b'_', b'Z' | b'R', ..] => format!("{name:#}"),
        plain => String::from_utf8_lossy(plain).into(),
    }
}

fn is_ours(frame: &Frame) -> bool {
    let path = frame.function.trim_start_matches('<');
    match &frame.place {
        // With `debug = "line-tables-only"`, some functions have a name but no path.
        Some((file, _)) if !path.contains("::") => is_our_file(file),
        _ => OUR_CRATES.iter().any(|name| path.starts_with(name)) && !is_command(path),
    }
}

fn is_our_file(file: &str) -> bool {
    let Some((package, _)) = file.rsplit_once("/src/") else {
        return false;
    };
    let folder = package.rsplit('/').next().unwrap_or(package);
    let name = folder.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    file.ends_with(".rs") && OUR_FOLDERS.contains(&name)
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

/// Rust's standard library, which starts threads and tests.
fn is_runtime(frame: &Frame) -> bool {
    let path = frame.function.trim_start_matches('<');
    match &frame.place {
        _ if path == "__rust_try" => true,
        Some((file, _)) => file.starts_with("/rustc/"),
        None => RUNTIME_MODULES.iter().any(|name| path.starts_with(name)),
    }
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

    fn is_named(&self, prefix: &str) -> bool {
        (self.path.rsplit('/').next()).is_some_and(|name| name.starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(never)]
    fn helper(cache: &mut StackCache) -> Stack {
        std::hint::black_box(cache.capture())
    }

    #[test]
    fn a_function_without_a_path_is_known_by_its_file() {
        for (file, expected) in [
            ("/soft-urma/urma/src/jetty.rs", true),
            ("/registry/src/index/urma-0.2.0/src/aio/jetty.rs", true),
            ("/src/soft-urma/urma/tests/api/main.rs", false),
            ("/home/urma/src/main.c", false),
            ("/home/store/src/main.rs", false),
        ] {
            let frame = Frame {
                function: "post".into(),
                place: Some((file.into(), 1)),
            };
            assert_eq!(is_ours(&frame), expected, "{file}");
        }
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        let name = |text: &str| function_name(&backtrace::SymbolName::new(text.as_bytes()));
        assert_eq!(["f", "rv", "_Z4sendi"].map(name), ["f", "rv", "send(int)"]);
    }

    #[test]
    fn a_place_is_new_for_its_first_calls_only() {
        let mut cache = StackCache::default();
        let mut count_new = || (0..100).filter(|_| cache.place(false).is_some()).count();
        assert_eq!([count_new(), count_new()], [20, 20]);
    }

    #[test]
    fn calls_at_one_depth_are_told_apart_and_known_again() {
        let mut cache = StackCache::default();
        let mut stacks = Vec::new();
        for _ in 0..std::hint::black_box(2) {
            stacks.push(helper(&mut cache));
            stacks.push(helper(&mut cache));
        }
        assert_ne!(stacks[0], stacks[1]);
        assert!(Arc::ptr_eq(&stacks[0].0, &stacks[2].0));
        assert!(Arc::ptr_eq(&stacks[1].0, &stacks[3].0));
    }
}
