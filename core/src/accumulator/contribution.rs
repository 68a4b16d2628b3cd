//! What goes with a gradient, and what the accumulator answers.

/// Who computed a gradient, at which step, and how much it counts.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Contribution {
    pub(super) step: i64,
    pub(super) weight: f64,
    pub(super) sender: Option<u32>,
}

impl Contribution {
    /// An anonymous contribution of weight 1, computed from the weights of `step`.
    pub const fn at(step: i64) -> Self {
        Self { step, weight: 1.0, sender: None }
    }

    /// Sets the weight, usually the number of examples. It must be finite and above zero.
    #[must_use]
    pub const fn weight(self, weight: f64) -> Self {
        Self { weight, ..self }
    }

    /// Names the sender, who then counts once in a round. Senders are numbered from 0.
    #[must_use]
    pub const fn sender(self, sender: u32) -> Self {
        Self { sender: Some(sender), ..self }
    }
}

/// What became of a contribution that was not refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Applied {
    /// It is in the sum.
    Accepted,
    /// It was computed at an earlier step, and was dropped.
    Stale {
        /// The step that the accumulator is at.
        current: i64,
    },
    /// Its sender has already contributed to this round, so it was dropped.
    Duplicate,
}

/// What has become of all contributions so far. One that was told to retry is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Counters {
    /// Those added to a sum.
    pub accepted: u64,
    /// Those dropped for their step.
    pub stale: u64,
    /// Those dropped for their sender.
    pub duplicate: u64,
    /// Those answered with an error.
    pub refused: u64,
}
