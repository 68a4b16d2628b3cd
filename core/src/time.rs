//! Time as an argument. The core never reads a clock.

use core::{ops::Add, time::Duration};

/// A moment on the host's monotonic clock, in microseconds from any start that the host likes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Instant(u64);

impl Instant {
    /// The start of the host's clock.
    pub const ZERO: Self = Self(0);

    /// The moment `micros` after the start.
    pub const fn from_micros(micros: u64) -> Self {
        Self(micros)
    }

    /// The microseconds since the start.
    pub const fn to_micros(self) -> u64 {
        self.0
    }

    /// The time from `earlier` to this moment, or zero if it is not earlier.
    pub const fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

/// Saturates, so `now + Duration::MAX` is a deadline that never comes.
impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        let micros = duration.as_secs().saturating_mul(1_000_000);
        Self(self.0.saturating_add(micros).saturating_add(duration.subsec_micros().into()))
    }
}
