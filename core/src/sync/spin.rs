//! A lock for several cores with no operating system.

use spin::mutex::SpinMutex;

use super::RawMutex;

/// A spin lock. Do not use it from an interrupt: one that preempts the holder spins for ever.
#[derive(Debug)]
pub struct SpinRawMutex(SpinMutex<()>);

#[expect(unsafe_code, reason = "`RawMutex` is an unsafe trait")]
// SAFETY: the guard is held while `f` runs, so no other thread can be inside `lock`.
unsafe impl RawMutex for SpinRawMutex {
    const INIT: Self = Self(SpinMutex::new(()));

    fn lock<R>(&self, f: impl FnOnce() -> R) -> R {
        let _guard = self.0.lock();
        f()
    }
}
