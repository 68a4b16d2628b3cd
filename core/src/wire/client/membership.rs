//! What a worker chooses about taking part, and what it learns when that is over.

use core::time::Duration;

use crate::train::WeightsHash;

/// A worker's choices.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Membership {
    pub(super) memory: usize,
    pub(super) patience: Duration,
    pub(super) window: u32,
    pub(super) contributions: u32,
    pub(super) final_weights: bool,
}

impl Default for Membership {
    fn default() -> Self {
        Self::new()
    }
}

impl Membership {
    /// The defaults.
    pub const fn new() -> Self {
        Self {
            memory: 1 << 30,
            patience: Duration::from_secs(600),
            window: 1 << 20,
            contributions: u32::MAX,
            final_weights: true,
        }
    }

    /// Sets how long it goes on calling a coordinator that does not answer: ten minutes by default.
    /// Time during which the worker itself was suspended does not count.
    pub const fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Sets the most bytes that a client which allocates will take for a run's plan, and again for
    /// its work: 1 GiB by default.
    pub const fn max_memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Sets the most bytes that it asks for at once: 1 MiB by default, and at most 64 frames.
    pub const fn window(self, bytes: u32) -> Self {
        Self { window: bytes, ..self }
    }

    /// Makes it leave for good once it has contributed to so many rounds, or replicas.
    pub const fn rounds(self, contributions: u32) -> Self {
        Self { contributions, ..self }
    }

    /// Sets whether it fetches the weights of a finished run before it leaves, as it does by default.
    pub const fn final_weights(self, final_weights: bool) -> Self {
        Self { final_weights, ..self }
    }
}

/// How a worker's part in a run ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Departure {
    /// How many of its results were accepted.
    pub contributions: u32,
    /// The steps or rounds that the run had taken, as far as the worker knew.
    pub steps: u32,
    /// The run's last loss if it finished, or else the worker's own.
    pub loss: f32,
    /// The hash of the trained weights, or `None` if the worker left before the run finished.
    pub hash: Option<WeightsHash>,
}
