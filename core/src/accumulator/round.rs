//! What a take asks for, and what it gets.

use core::ops::Deref;

use super::{Held, Sum};
use crate::{error::Refused, pool::Id, time::Instant};

/// A request for the next round that has at least some number of contributions.
#[derive(Debug)]
pub struct Take<K> {
    pub(super) count: u32,
    pub(super) spare: Option<K>,
    pub(super) deadline: Option<Instant>,
    pub(super) cancelled: bool,
}

impl<K> Take<K> {
    /// Borrows the accumulator's own sum, so no second buffer is needed. The next round opens when
    /// the result is given back.
    pub const fn in_place(count: u32) -> Self {
        Self { count, spare: None, deadline: None, cancelled: false }
    }

    /// Keeps the accumulator's sum and leaves `spare` in its place, so the next round opens at once.
    /// The spare needs the same declaration and as much room. An earlier round's sum will do.
    pub const fn swapping(count: u32, spare: K) -> Self {
        Self { count, spare: Some(spare), deadline: None, cancelled: false }
    }

    /// Fails the take if it has not been served by `deadline`.
    #[must_use]
    pub const fn until(mut self, deadline: Instant) -> Self {
        self.deadline = Some(deadline);
        self
    }

    /// Passes on a cancellation that came before the take, which then consumes nothing.
    #[must_use]
    pub const fn cancelled(mut self, cancelled: bool) -> Self {
        self.cancelled = cancelled;
        self
    }
}

impl<K: Held> Take<K> {
    /// Whether its spare, if it has one, could stand in for `sum`.
    pub(super) fn suits(&self, sum: &K) -> bool {
        self.spare.as_ref().is_none_or(|spare| spare.can_replace(sum))
    }
}

/// Names a take until its outcome has been collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Ticket(pub(crate) Id);

impl Ticket {
    /// The ticket as a number, for bindings to other languages.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub const fn to_bits(self) -> u64 {
        self.0.to_bits()
    }

    /// The ticket that gave `bits`.
    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub const fn from_bits(bits: u64) -> Self {
        Self(Id::from_bits(bits))
    }
}

/// A take's outcome. A failure returns the spare sum, if there was one.
pub type Taken<K> = Result<Round<K>, Refused<Option<K>>>;

/// A finished round. It dereferences to the reduced sum.
#[derive(Debug)]
pub struct Round<K> {
    pub(super) sum: K,
    pub(super) step: i64,
    pub(super) count: u32,
    pub(super) weight: f64,
    /// The division that the taker still has to do.
    pub(super) divisor: Option<f64>,
    /// Whether the accumulator is waiting to get `sum` back.
    pub(super) lent: bool,
}

impl<K> Round<K> {
    /// The step that the round was collected for.
    pub fn step(&self) -> i64 {
        self.step
    }

    /// How many contributions it had, which can be more than the take asked for.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Their total weight.
    pub fn weight(&self) -> f64 {
        self.weight
    }

    /// The sum, to keep or to pass to the next [`Take::swapping`].
    pub fn into_sum(self) -> K {
        self.sum
    }
}

impl<K: Sum> Round<K> {
    pub(crate) fn divided(mut self) -> Self {
        self.sum.finish(self.divisor.take());
        self
    }
}

impl<K> Deref for Round<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.sum
    }
}
