//! The time that deadlines are measured in.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tallygrad_core::Instant;

/// A monotonic clock that can leave out the time for which the process was stopped, so that a run
/// which is suspended and resumed has not missed a deadline.
#[derive(Debug)]
pub(crate) struct Clock {
    start: std::time::Instant,
    stopped_micros: AtomicU64,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { start: std::time::Instant::now(), stopped_micros: AtomicU64::new(0) }
    }

    pub(crate) fn now(&self) -> Instant {
        let micros = self.start.elapsed().as_micros() as u64;
        Instant::from_micros(micros.saturating_sub(self.stopped_micros.load(Ordering::Relaxed)))
    }

    /// The time after a sleep that began at `asleep` and was to last at most `tick`. A sleep that
    /// took far longer means that the process was stopped.
    pub(crate) fn after_sleep(&self, asleep: Instant, tick: Duration) -> Instant {
        const LATENESS: Duration = Duration::from_millis(250);
        let over = self.now().since(asleep + tick);
        if over > LATENESS {
            self.stopped_micros.fetch_add(over.as_micros() as u64, Ordering::Relaxed);
        }
        self.now()
    }
}
