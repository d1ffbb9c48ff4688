//! System calls, and a shim that makes this kernel act like others.
//!
//! The shim's functions take the place of libc's in this program, as a preloaded library's would.
#![allow(unsafe_code)]

use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, ptr};

use libc::{c_int, c_void, msghdr, socklen_t};

/// What Linux gives a socket unless it is tuned.
pub(crate) const STOCK_BUFFER: c_int = 212_992;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quirk {
    StockBuffer,
    /// Sockets send without UDP checksums, so the kernel itself refuses to segment, with EINVAL.
    KernelRefusesGso,
    /// EIO, as from a device without checksum offload.
    DeviceRefusesGso,
    /// Linux before 4.18 knows neither option, and ignores a request to segment.
    NoGso,
}

static QUIRK: OnceLock<Quirk> = OnceLock::new();
/// Sends that asked for segmentation and succeeded, and those that failed.
pub(crate) static SEGMENTED: AtomicU64 = AtomicU64::new(0);
pub(crate) static REFUSED: AtomicU64 = AtomicU64::new(0);

pub(crate) fn imitate(quirk: Quirk) {
    assert!(QUIRK.set(quirk).is_ok());
}

fn fail(errno: c_int) -> c_int {
    // SAFETY: errno is this thread's own.
    unsafe { *libc::__errno_location() = errno };
    -1
}

fn set_option(fd: c_int, level: c_int, name: c_int, value: c_int) -> c_int {
    // SAFETY: the value outlives the call, and has the length given.
    unsafe { libc::syscall(libc::SYS_setsockopt, fd, level, name, &value, 4) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setsockopt(
    fd: c_int,
    level: c_int,
    name: c_int,
    value: *const c_void,
    len: socklen_t,
) -> c_int {
    match (QUIRK.get(), level, name) {
        (Some(Quirk::NoGso), libc::SOL_UDP, _) => fail(libc::ENOPROTOOPT),
        // The kernel doubles what is asked for.
        (Some(Quirk::StockBuffer), libc::SOL_SOCKET, libc::SO_RCVBUF | libc::SO_SNDBUF) => {
            set_option(fd, level, name, STOCK_BUFFER / 2)
        }
        (Some(Quirk::KernelRefusesGso), libc::SOL_SOCKET, libc::SO_SNDBUF) => {
            set_option(fd, level, libc::SO_NO_CHECK, 1)
        }
        // SAFETY: the caller's own arguments.
        _ => unsafe { libc::syscall(libc::SYS_setsockopt, fd, level, name, value, len) as c_int },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize {
    // SAFETY: the caller passes a valid message.
    let mut message = unsafe { *message };
    // Segmentation is the only control message that the provider sends.
    let segments = message.msg_controllen > 0;
    if QUIRK.get() == Some(&Quirk::NoGso) {
        (message.msg_control, message.msg_controllen) = (ptr::null_mut(), 0);
    }
    let sent = match QUIRK.get() {
        Some(Quirk::DeviceRefusesGso) if segments => fail(libc::EIO) as isize,
        // SAFETY: the caller's own arguments.
        _ => unsafe { libc::syscall(libc::SYS_sendmsg, fd, &message, flags) as isize },
    };
    if segments {
        (if sent < 0 { &REFUSED } else { &SEGMENTED }).fetch_add(1, Relaxed);
    }
    sent
}

/// Ends a case that hangs, by SIGALRM. Its peers end when their stdin closes.
pub(crate) fn die_after(limit: Duration) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::alarm(limit.as_secs() as u32) };
}

/// Keeps this thread, and all that it starts, on the core that it is on.
pub(crate) fn pin_to_one_core() {
    // SAFETY: an empty set is all zeros, and the set outlives the calls.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
}

/// Forks a child that lives for `life`, and exits through its exit handlers. Returns what waits for it.
pub(crate) fn fork_and_exit(life: Duration) -> impl FnOnce() {
    // SAFETY: the child only sleeps and exits.
    let child = unsafe { libc::fork() };
    if child == 0 {
        std::thread::sleep(life);
        // SAFETY: the call takes no pointer.
        unsafe { libc::exit(0) };
    }
    move || {
        let mut status = -1;
        // SAFETY: the status outlives the call.
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert_eq!(status, 0);
    }
}

/// The open descriptors of this process, and whether each closes on exec.
pub(crate) fn descriptors() -> Vec<(RawFd, bool)> {
    let listed: Vec<RawFd> = fs::read_dir("/proc/self/fd")
        .unwrap()
        .map(|entry| entry.unwrap().file_name().to_str()?.parse().ok())
        .collect::<Option<_>>()
        .unwrap();
    // SAFETY: F_GETFD takes no pointer.
    let flags = |fd| unsafe { libc::fcntl(fd, libc::F_GETFD) };
    (listed.into_iter().filter(|&fd| flags(fd) >= 0))
        .map(|fd| (fd, flags(fd) & libc::FD_CLOEXEC != 0))
        .collect()
}

/// A number from a `status` file of /proc.
pub(crate) fn status(directory: &str, field: &str) -> u64 {
    let status = fs::read_to_string(format!("{directory}/status")).unwrap();
    let line = (status.lines()).find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    let number = line.and_then(|line| line.split_whitespace().next());
    number.unwrap().parse().unwrap()
}
