//! The operating system's mutex, as the lock of a shared machine.

use std::sync::{Mutex, PoisonError, TryLockError};

use tallygrad_core::sync::RawMutex;

/// A lock for threads, to use with [`Shared`](crate::sync::Shared).
#[derive(Debug)]
pub struct StdRawMutex(Mutex<()>);

/// The lock is held for about a microsecond, which is much less than sleeping and waking take.
const TRIES: usize = 200;

#[expect(unsafe_code, reason = "`RawMutex` is an unsafe trait")]
// SAFETY: the guard is held while `f` runs, so no other thread can be inside `lock`.
unsafe impl RawMutex for StdRawMutex {
    const INIT: Self = Self(Mutex::new(()));

    fn lock<R>(&self, f: impl FnOnce() -> R) -> R {
        let quick = (0..TRIES).find_map(|_| match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => {
                std::hint::spin_loop();
                None
            }
        });
        // One thread's panic must not stop the others from learning of it.
        let _guard = quick.unwrap_or_else(|| self.0.lock().unwrap_or_else(PoisonError::into_inner));
        f()
    }
}
