//! A lock for machines that interrupts use, which measures how long it masks them.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use embassy_sync::blocking_mutex::raw::RawMutex;

use crate::clock;

static LONGEST: AtomicU32 = AtomicU32::new(0);

/// `CriticalSectionRawMutex`, timed.
pub struct TimedRawMutex(());

#[expect(unsafe_code, reason = "`RawMutex` is an unsafe trait")]
// SAFETY: `f` runs in a critical section.
unsafe impl RawMutex for TimedRawMutex {
    const INIT: Self = Self(());

    fn lock<R>(&self, f: impl FnOnce() -> R) -> R {
        critical_section::with(|_| {
            let (result, cycles) = clock::cycles(f);
            LONGEST.fetch_max(cycles, Relaxed);
            result
        })
    }
}

/// The most cycles for which any [`TimedRawMutex`] has been held.
pub fn longest_cycles() -> u32 {
    LONGEST.load(Relaxed)
}
