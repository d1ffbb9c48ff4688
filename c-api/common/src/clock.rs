//! The rate of the counter that UMDK's benchmarks read.

use std::time::{Duration, Instant};

/// Counts in a microsecond. It is measured, so differing core clocks are nothing to warn of.
#[unsafe(no_mangle)]
extern "C" fn get_cpu_mhz(_warn: bool) -> f64 {
    let (start, start_count) = reading();
    std::thread::sleep(Duration::from_millis(20));
    let (end, end_count) = reading();
    end_count.wrapping_sub(start_count) as f64 / (end - start).as_secs_f64() / 1e6
}

/// The time and the count together: of several tries, the one that was least interrupted.
fn reading() -> (Instant, u64) {
    let tries = [(); 8].map(|()| (Instant::now(), counter(), Instant::now()));
    let quickest = tries
        .into_iter()
        .min_by_key(|&(before, _, after)| after - before);
    let (before, count, _) = quickest.unwrap_or(tries[0]);
    (before, count)
}

#[cfg(target_arch = "x86_64")]
fn counter() -> u64 {
    // SAFETY: every x86_64 has this instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn counter() -> u64 {
    let count;
    // SAFETY: Linux lets programs read this register.
    unsafe { std::arch::asm!("isb", "mrs {}, cntvct_el0", out(reg) count, options(nostack)) };
    count
}
