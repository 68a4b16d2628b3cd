//! Contributions going in: begin under the lock, add outside it, commit.

use super::{
    Accumulator, Applied, Contribution, Place, Reduction, Sum,
    sum::{Batch, Held},
};
use crate::{
    error::{Code, Error, Result},
    table::Tables,
};

pub(crate) enum Begun<K> {
    /// The first contribution is dropped, with no arithmetic.
    Dropped(Applied),
    Pass(Pass<K>),
}

/// The right to add the first `admitted` contributions. The sum travels with it, so nobody else can.
pub(crate) struct Pass<K> {
    pub(crate) sum: K,
    pub(crate) admitted: usize,
    /// Whether the round is still empty.
    pub(crate) fresh: bool,
    guards: bool,
}

/// Contributions in order: how many there are, and the one at a position.
#[derive(Clone, Copy)]
pub(crate) struct Contributions<F>(pub(crate) usize, pub(crate) F);

impl<K: Held, S: Tables> Accumulator<K, S> {
    /// Admits the first contribution, and those after it that belong to the same round, and hands
    /// out the sum to add them to.
    pub(crate) fn begin(
        &mut self,
        contributions: Contributions<impl Fn(usize) -> Contribution>,
    ) -> Result<Begun<K>> {
        let admitted = match self.admit_some(contributions)? {
            (Applied::Accepted, admitted) => admitted,
            (dropped, _) => return Ok(Begun::Dropped(dropped)),
        };
        match core::mem::replace(&mut self.sum, Place::Adding) {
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
        contributions: Contributions<impl Fn(usize) -> Contribution>,
        added: Result<usize>,
    ) -> Result<usize> {
        self.sum = Place::Here(pass.sum);
        self.record(contributions, self.check_open().and(added))
    }

    /// Gives what becomes of the first contribution, and how many share that.
    #[inline]
    fn admit_some(
        &mut self,
        Contributions(count, at): Contributions<impl Fn(usize) -> Contribution>,
    ) -> Result<(Applied, usize)> {
        let mut admitted = 0;
        while admitted < count && !(admitted > 0 && self.is_enough(admitted)) {
            match self.admit(at(admitted)) {
                Ok(Applied::Accepted) => admitted += 1,
                outcome if admitted == 0 => return self.tally(outcome).map(|dropped| (dropped, 1)),
                _ => break,
            }
        }
        // The marks were only to find a sender that is twice among these. `record` sets the real ones.
        for position in 0..admitted {
            if let Some(sender) = at(position).sender {
                self.senders.leave(sender);
            }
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
        Contributions(_, at): Contributions<impl Fn(usize) -> Contribution>,
        added: Result<usize>,
    ) -> Result<usize> {
        self.counters.refused += u64::from(added.is_err());
        for position in 0..*added.as_ref().unwrap_or(&0) {
            let contribution = at(position);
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
                let added = pass.sum.add_some(&batch[..pass.admitted], pass.guards);
                commit(pass, added).map(|added| (Applied::Accepted, added))
            }
        }
    }
}

/// The contributions at the front of `batch` that one pass could add.
pub(crate) fn contributions<'a, K: Sum>(
    batch: &'a Batch<K>,
) -> Contributions<impl Fn(usize) -> Contribution + 'a> {
    Contributions(if K::FUSES { batch.len() } else { batch.len().min(1) }, |position: usize| {
        batch[position].1
    })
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
