//! The choice of where a conditional keeps the values that its gradient needs.

use core::sync::atomic::{AtomicU8, Ordering};

/// Where a branch's values wait for its gradient. Both layouts give the same bits.
///
/// `On` is the default, and takes the memory of the largest branch. `Off` takes that of all branches.
/// A builder reads its setting when it builds a gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Optionals {
    /// The branches of a conditional share slots, which only the chosen one fills.
    On = 1,
    /// Each value has a slot of its own, which holds zeros if its branch is not chosen.
    Off = 2,
}

/// What was set for the process, and what the environment said. Each is 0 until then. They are
/// apart so that neither needs compare-and-swap, which some targets lack.
static CHOSEN: AtomicU8 = AtomicU8::new(0);
static FROM_ENVIRONMENT: AtomicU8 = AtomicU8::new(0);

impl Optionals {
    /// The environment variable that hosts pass to [`Optionals::global`].
    pub const VARIABLE: &str = "TALLYGRAD_OPTIONALS";

    /// The setting of the process: the last that was set, or else on unless the variable is exactly
    /// `0`. Only the first call that needs the `variable` reads it.
    pub fn global<T: AsRef<str>>(variable: impl FnOnce() -> Option<T>) -> Self {
        let read = |flag: &AtomicU8| {
            [Self::On, Self::Off]
                .into_iter()
                .find(|&setting| setting as u8 == flag.load(Ordering::Relaxed))
        };
        read(&CHOSEN).or(read(&FROM_ENVIRONMENT)).unwrap_or_else(|| {
            let setting = if variable().is_some_and(|value| value.as_ref() == "0") {
                Self::Off
            } else {
                Self::On
            };
            FROM_ENVIRONMENT.store(setting as u8, Ordering::Relaxed);
            setting
        })
    }

    /// Makes this the setting of the process. Builders that exist keep their own.
    pub fn set_global(self) {
        CHOSEN.store(self as u8, Ordering::Relaxed);
    }
}
