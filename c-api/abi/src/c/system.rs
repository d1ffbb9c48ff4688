//! The C library's types that liburma's records hold, as glibc lays them out.

/// A mutex. All zeros is an unlocked one.
pub type pthread_mutex_t = [u64; if cfg!(target_arch = "aarch64") { 6 } else { 5 }];
/// A condition variable. All zeros is a fresh one.
pub type pthread_cond_t = [u64; 6];
/// A counter that C changes atomically.
pub type atomic_ulong = u64;
/// An address as an integer.
pub type uintptr_t = usize;
/// An address family, such as `AF_INET`.
pub type sa_family_t = u16;
/// An IPv4 address, in network order.
pub type in_addr = u32;
/// An IPv6 address, in network order.
pub type in6_addr = [u32; 4];
/// The library's private record of a device.
pub type urma_sysfs_dev = std::ffi::c_void;
