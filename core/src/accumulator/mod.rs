//! Averages gradients from many senders, round by round.
//!
//! Senders *apply* gradients to the open round. A *take* waits until that round has enough of them,
//! and then gets their mean. The accumulator keeps one sum, however many contribute, and two bits for
//! each named sender. The sum is [`Dense`], [`Sparse`], [`Named`], or a pair of sums.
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
//!
//! The mean is `sum(weight * gradient) / sum(weight)`. The first term is copied, the others are added
//! in order of arrival, and one division ends it. The weights are totalled in `f64`. With the guards
//! off, dense and sparse sums give TensorFlow's bits in all 251 cases that are recorded in the
//! repository's `tests/conformance`.
//!
//! # States
//!
//! ```text
//!           apply begins                 a take in place is served
//! Adding <--------------- Open ---------------------------------> Lent
//!        --------------->  ^ |  <---------------------------------
//!           apply ends     +-+ a swapping take     give_back
//!
//! Any state:  close --> Closed
//! A take:     waiting --> served | cancelled | timed out | overflowed | closed --> collected
//! ```
//!
//! Takes are served first in, first out, so one that is not yet met holds up smaller takes behind it.
//! A take consumes the whole round, and adds one to the step.

mod dense;
mod named;
mod senders;
mod sparse;
mod sum;
mod takes;

use core::{fmt, mem};

// For the wasm bindings, whose one sum stands for every kind. It is not stable.
pub(crate) use self::sum::Batch;
#[doc(hidden)]
pub use self::sum::Held;
pub use self::{
    dense::{Dense, Gradient},
    named::{Named, NamedGradient},
    sparse::{Row, Sparse, SparseGradient},
    sum::{Sum, Values},
    takes::{Round, Take, Taken, Ticket},
};
use self::{senders::Senders, takes::Takes};
use crate::{
    error::{Code, Error, Result},
    pool::Pool,
    table::{Fixed, Tables},
};

/// Who computed a gradient, at which step, and how much it counts.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Contribution {
    step: i64,
    weight: f64,
    sender: Option<u32>,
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

    /// The senders that are expected or were in an earlier round, and are not in this one.
    pub fn missing(&self) -> impl Iterator<Item = u32> + '_ {
        self.senders.missing()
    }

    /// What has become of all contributions so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    fn check_open(&self) -> Result<()> {
        self.closed.clone().map_or(Ok(()), Err)
    }
}

/// A shared accumulator begins under its lock, adds outside it, and then commits.
pub(crate) enum Begun<K> {
    /// The first contribution is dropped, with no arithmetic.
    Dropped(Applied),
    Pass(Pass<K>),
}

/// The right to add the first `admitted` contributions. The sum travels with it, so nobody else can.
/// The arithmetic thus runs outside the lock with no `unsafe`.
pub(crate) struct Pass<K> {
    pub(crate) sum: K,
    pub(crate) admitted: usize,
    /// Whether the round is still empty.
    pub(crate) fresh: bool,
    guards: bool,
}

impl<K: Held, S: Tables> Accumulator<K, S> {
    /// Admits the first contribution, and those after it that belong to the same round, and hands
    /// out the sum to add them to.
    pub(crate) fn begin(
        &mut self,
        contributions: impl Iterator<Item = Contribution> + Clone,
    ) -> Result<Begun<K>> {
        let admitted = match self.admit_some(contributions)? {
            (Applied::Accepted, admitted) => admitted,
            (dropped, _) => return Ok(Begun::Dropped(dropped)),
        };
        match mem::replace(&mut self.sum, Place::Adding) {
            Place::Here(sum) => {
                Ok(Begun::Pass(Pass { sum, admitted, fresh: self.count == 0, guards: self.guards }))
            }
            away => {
                self.sum = away;
                Err(busy())
            }
        }
    }

    /// Ends a pass that added some of the same `contributions`, or refused the first.
    pub(crate) fn commit(
        &mut self,
        pass: Pass<K>,
        contributions: impl Iterator<Item = Contribution>,
        added: Result<usize>,
    ) -> Result<usize> {
        self.sum = Place::Here(pass.sum);
        self.record(contributions, self.check_open().and(added))
    }

    /// Gives what becomes of the first contribution, and how many share that.
    #[inline]
    fn admit_some(
        &mut self,
        contributions: impl Iterator<Item = Contribution> + Clone,
    ) -> Result<(Applied, usize)> {
        let mut admitted = 0;
        for contribution in contributions.clone() {
            if admitted > 0 && self.is_enough(admitted) {
                break;
            }
            match self.admit(contribution) {
                Ok(Applied::Accepted) => admitted += 1,
                outcome if admitted == 0 => return self.tally(outcome).map(|dropped| (dropped, 1)),
                _ => break,
            }
        }
        // The marks were only to find a sender that is twice among these. `record` sets the real ones.
        for sender in contributions.take(admitted).filter_map(|contribution| contribution.sender) {
            self.senders.leave(sender);
        }
        if let (0, Place::Here(sum)) = (self.count, &mut self.sum) {
            // The accumulator may have been made with another one's result.
            sum.clear();
        }
        Ok((Applied::Accepted, admitted))
    }

    /// Whether so many `more` contributions would be enough for the first take.
    #[inline]
    fn is_enough(&self, more: usize) -> bool {
        self.wanted().is_some_and(|wanted| wanted.saturating_sub(self.count) as usize <= more)
    }

    #[inline]
    fn record(
        &mut self,
        contributions: impl Iterator<Item = Contribution>,
        added: Result<usize>,
    ) -> Result<usize> {
        self.counters.refused += u64::from(added.is_err());
        for contribution in contributions.take(*added.as_ref().unwrap_or(&0)) {
            self.counters.accepted += 1;
            self.count = self.count.saturating_add(1);
            self.weight += contribution.weight;
            if let Some(sender) = contribution.sender {
                self.senders.record(sender);
            }
        }
        if self.is_enough(0) {
            self.serve();
        }
        added
    }

    #[inline]
    fn admit(&mut self, Contribution { step, weight, sender }: Contribution) -> Result<Applied> {
        self.check_open()?;
        if step < self.step {
            return Ok(Applied::Stale { current: self.step });
        }
        if self.guards && step > self.step {
            return Err(Error::invalid("step {} is in the future: the accumulator is at step {}")
                .numbers([step, self.step]));
        }
        if !(weight.is_finite() && weight > 0.0) {
            return Err(Error::invalid("a weight must be finite and above zero"));
        }
        if !matches!(self.sum, Place::Here(_)) {
            return Err(busy());
        }
        let first_time = sender.map_or(Ok(true), |sender| self.senders.arrive(sender))?;
        Ok(if first_time { Applied::Accepted } else { Applied::Duplicate })
    }

    #[cold]
    fn tally(&mut self, outcome: Result<Applied>) -> Result<Applied> {
        match &outcome {
            Ok(Applied::Stale { .. }) => self.counters.stale += 1,
            Ok(_) => self.counters.duplicate += 1,
            Err(error) => self.counters.refused += u64::from(error.code() != Code::Busy),
        }
        outcome
    }
}

fn busy() -> Error {
    Error::new(Code::Busy, "the sum is in use")
}

impl<K: Sum, S: Tables> Accumulator<K, S> {
    /// Adds a gradient to the open round, and serves the first take if the round is now enough.
    ///
    /// The checks run in this order: whether the accumulator is closed, the step, the weight, the
    /// sender, the shape, the room, and the values. Without guards, a gradient from a future step
    /// joins this round.
    ///
    /// # Errors
    ///
    /// A refused gradient changes nothing but the counters.
    ///
    /// - `InvalidArgument`: a wrong shape or weight or, with guards, a future step.
    /// - `NotFinite`: with guards, a NaN or an infinity.
    /// - `ResourceExhausted`: the gradient, or the sender's number, is more than there is room for.
    /// - `Busy`: a take has borrowed the sum.
    /// - The error that the accumulator was closed with.
    #[inline]
    pub fn apply<'a>(
        &mut self,
        gradient: impl Into<K::Gradient<'a>>,
        contribution: Contribution,
    ) -> Result<Applied> {
        self.apply_some(&[(gradient.into(), contribution)]).map(|(applied, _)| applied)
    }

    /// Applies each gradient in order, and passes what [`Accumulator::apply`] would have returned to
    /// `outcome`. The bits are the same too, but dense gradients are added in one pass over memory.
    pub fn apply_all(
        &mut self,
        mut batch: &Batch<'_, K>,
        mut outcome: impl FnMut(Result<Applied>),
    ) {
        while !batch.is_empty() {
            batch = &batch[report(self.apply_some(batch), &mut outcome)..];
        }
    }

    /// Nothing can come between the steps here, so the sum stays where it is.
    #[inline]
    fn apply_some(&mut self, batch: &Batch<K>) -> Result<(Applied, usize)> {
        let _mode = crate::FloatMode::standard();
        let batch = match self.admit_some(contributions::<K>(batch))? {
            (Applied::Accepted, admitted) => &batch[..admitted],
            dropped => return Ok(dropped),
        };
        let closes = self.reduction == Reduction::Mean
            && self.is_enough(batch.len())
            && self.first_take_suits();
        let Place::Here(sum) = &mut self.sum else { return Err(busy()) };
        let added = if closes {
            let weight = batch.iter().fold(self.weight, |total, (_, one)| total + one.weight);
            sum.add_last(batch, self.guards, weight)
        } else {
            sum.add_some(batch, self.guards)
        };
        self.record(contributions::<K>(batch), added).map(|added| (Applied::Accepted, added))
    }
}

impl<K: Sum> Begun<K> {
    /// Does the arithmetic and commits it. Gives the outcome, and how many gradients share it.
    pub(crate) fn add(
        self,
        batch: &Batch<K>,
        commit: impl FnOnce(Pass<K>, Result<usize>) -> Result<usize>,
    ) -> Result<(Applied, usize)> {
        match self {
            Self::Dropped(applied) => Ok((applied, 1)),
            Self::Pass(mut pass) => {
                let _mode = crate::FloatMode::standard();
                let added = pass.sum.add_some(&batch[..pass.admitted], pass.guards);
                commit(pass, added).map(|added| (Applied::Accepted, added))
            }
        }
    }
}

/// The contributions at the front of `batch` that one pass could add.
pub(crate) fn contributions<'a, K: Sum>(
    batch: &'a Batch<K>,
) -> impl Iterator<Item = Contribution> + Clone + 'a {
    let most = if K::FUSES { usize::MAX } else { 1 };
    batch.iter().take(most).map(|&(_, contribution)| contribution)
}

/// Passes on the outcome of one pass, once for each gradient that it dealt with. Says how many.
pub(crate) fn report(
    pass: Result<(Applied, usize)>,
    outcome: &mut impl FnMut(Result<Applied>),
) -> usize {
    let count = pass.as_ref().map_or(1, |&(_, count)| count);
    (0..count).for_each(|_| outcome(pass.clone().map(|(applied, _)| applied)));
    count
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
