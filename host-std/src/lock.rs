//! The operating system's mutex, as the lock of a shared machine.

use std::sync::{Mutex, PoisonError, TryLockError};

use tallygrad_core::sync::RawMutex;

/// A lock for threads, to use with [`Shared`](crate::sync::Shared).
#[derive(Debug)]
pub struct StdRawMutex(Mutex<()>);

/// The lock is held for about a microsecond, which is much less than sleeping and waking take.
/// Each try waits longer than the last, so that a holder keeps the lock's cache line meanwhile.
const PAUSES: [u32; 10] = [2, 4, 8, 16, 32, 32, 32, 32, 32, 32];

#[expect(unsafe_code, reason = "`RawMutex` is an unsafe trait")]
// SAFETY: the guard is held while `f` runs, so no other thread can be inside `lock`.
unsafe impl RawMutex for StdRawMutex {
    const INIT: Self = Self(Mutex::new(()));

    fn lock<R>(&self, f: impl FnOnce() -> R) -> R {
        let quick = PAUSES.into_iter().find_map(|pauses| match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                (0..pauses).for_each(|_| std::hint::spin_loop());
                None
            }
        });
        // One thread's panic must not stop the others from learning of it.
        let _guard = quick.unwrap_or_else(|| self.0.lock().unwrap_or_else(PoisonError::into_inner));
        f()
    }
}
