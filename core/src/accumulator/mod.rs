//! Averages gradients from many senders, round by round.
//!
//! ```
//! use core::task::Poll;
//! use tallygrad_core::{Shape, accumulator::{Accumulator, Contribution, Dense, Take}};
//!
//! let mut accumulator = Accumulator::new(Dense::new(Shape::new([2]), [0.0_f32; 2]));
//! let ticket = accumulator.take(Take::in_place(2))?;
//! accumulator.apply(&[2.0, 0.0], Contribution::at(0))?;
//! accumulator.apply(&[6.0, 4.0], Contribution::at(0).weight(3.0))?;
//!
//! let Poll::Ready(round) = accumulator.poll_take(ticket) else { unreachable!() };
//! let round = round?;
//! assert_eq!(round.values(), [5.0, 3.0]);
//! accumulator.give_back(round);
//! # Ok::<(), tallygrad_core::Error>(())
//! ```

mod apply;
mod contribution;
mod dense;
mod named;
mod round;
mod rows;
mod senders;
mod slices;
mod sparse;
mod sum;
mod takes;
mod values;

use core::fmt;

// For the wasm bindings, whose one sum stands for every kind so that the machine is compiled once.
// It is not stable.
#[doc(hidden)]
pub use self::sum::Held;
pub(crate) use self::{
    apply::{Begun, Contributions, Pass, contributions, report},
    sum::Batch,
};
pub use self::{
    contribution::{Applied, Contribution, Counters},
    dense::{Dense, Gradient},
    named::{Named, NamedGradient},
    round::{Round, Take, Taken, Ticket},
    rows::Row,
    slices::SparseGradient,
    sparse::Sparse,
    sum::Sum,
    values::Values,
};
use self::{senders::Senders, takes::Takes};
use crate::{
    error::Error,
    pool::Pool,
    table::{Fixed, Tables},
};

/// How a round's contributions become its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Reduction {
    /// `sum(weight * gradient) / sum(weight)`.
    Mean,
    /// `sum(weight * gradient)`.
    Sum,
}

/// What an accumulator is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum State {
    /// It accepts contributions.
    Open,
    /// Someone is adding to the sum, outside the lock. Others are told that it is busy.
    Adding,
    /// A take has borrowed the sum. Contributions are told that it is busy until it is given back.
    Lent,
    /// It has been closed, for good.
    Closed,
}

/// Where the sum is.
enum Place<K> {
    Here(K),
    Adding,
    Lent,
}

/// Collects contributions into a sum `K`, and hands each round to the take that has waited longest.
///
/// `Fixed<N>` tables hold `N` takes and `32 * N` senders.
pub struct Accumulator<K, S: Tables = Fixed<4>> {
    sum: Place<K>,
    closed: Option<Error>,
    reduction: Reduction,
    guards: bool,
    step: i64,
    count: u32,
    weight: f64,
    senders: Senders<S>,
    takes: Takes<K, S>,
    counters: Counters,
}

impl<K> Accumulator<K> {
    /// An accumulator at step 0 that takes the mean and has its guards on.
    pub const fn new(sum: K) -> Self {
        Self::fixed(sum)
    }
}

impl<K, const N: usize> Accumulator<K, Fixed<N>> {
    /// Like [`Accumulator::new`], with tables of any size.
    pub const fn fixed(sum: K) -> Self {
        Self::over(sum, Pool::new(), Senders::new())
    }
}

#[cfg(feature = "alloc")]
impl<K> Accumulator<K, crate::Heap> {
    /// Like [`Accumulator::new`], with room for so many takes at once and so many senders.
    pub fn with_capacity(sum: K, takes: usize, senders: usize) -> Self {
        Self::sized_for(sum, takes, senders)
    }
}

impl<K, S: Tables> Accumulator<K, S> {
    #[inline(always)]
    pub(crate) fn sized_for(sum: K, takes: usize, senders: usize) -> Self {
        Self::over(sum, Pool::sized_for(takes, 0), Senders::sized_for(senders))
    }

    pub(crate) fn heap_bytes(takes: usize, senders: usize) -> usize {
        Takes::<K, S>::heap_bytes(takes, 0) + Senders::<S>::heap_bytes(senders)
    }

    #[inline(always)]
    const fn over(sum: K, takes: Takes<K, S>, senders: Senders<S>) -> Self {
        Self {
            sum: Place::Here(sum),
            closed: None,
            reduction: Reduction::Mean,
            guards: true,
            step: 0,
            count: 0,
            weight: 0.0,
            senders,
            takes,
            counters: Counters { accepted: 0, stale: 0, duplicate: 0, refused: 0 },
        }
    }

    /// Sets the reduction.
    #[must_use]
    pub const fn reduction(mut self, reduction: Reduction) -> Self {
        self.reduction = reduction;
        self
    }

    /// Turns the guards on or off. They refuse a gradient that is not finite or is from a future
    /// step, and fail the take of a sum that has overflowed.
    #[must_use]
    pub const fn guards(mut self, on: bool) -> Self {
        self.guards = on;
        self
    }

    /// Expects senders `0..count`, so that they are reported missing before they were ever seen.
    #[must_use]
    pub const fn expecting(mut self, count: u32) -> Self {
        self.senders.roster = count;
        self
    }

    /// What the accumulator is doing.
    pub fn state(&self) -> State {
        match self.sum {
            _ if self.closed.is_some() => State::Closed,
            Place::Here(_) => State::Open,
            Place::Adding => State::Adding,
            Place::Lent => State::Lent,
        }
    }

    /// The step that contributions must have been computed at. Each round that is taken adds one.
    pub fn step(&self) -> i64 {
        self.step
    }

    /// Sets the step, forwards or backwards. The sum and the takes stay as they are.
    pub fn set_step(&mut self, step: i64) {
        self.step = step;
    }

    /// How many contributions the open round has.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// How many takes are waiting for a round.
    pub fn takes_waiting(&self) -> usize {
        self.takes.iter(takes::WAITING).count()
    }

    /// The senders that are expected or were in an earlier round, and are not in this one.
    pub fn missing(&self) -> impl Iterator<Item = u32> + '_ {
        self.senders.missing()
    }

    /// What has become of all contributions so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }
}

impl<K, S: Tables> fmt::Debug for Accumulator<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Accumulator")
            .field("state", &self.state())
            .field("step", &self.step)
            .field("count", &self.count)
            .finish_non_exhaustive()
    }
}
