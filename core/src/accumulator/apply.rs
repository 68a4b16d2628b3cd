//! Contributions going in: begin under the lock, add outside it, commit.

use super::{
    Accumulator, Applied, Contribution, Place, Sum,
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

impl<K: Held, S: Tables> Accumulator<K, S> {
    /// Admits the first contribution, and those after it that belong to the same round.
    pub(crate) fn begin(
        &mut self,
        contributions: impl Iterator<Item = Contribution> + Clone,
    ) -> Result<Begun<K>> {
        let until_take =
            self.wanted().map_or(usize::MAX, |n| n.saturating_sub(self.count).max(1) as usize);
        let mut admitted = 0;
        for contribution in contributions.clone().take(until_take) {
            match self.admit(contribution) {
                Ok(Applied::Accepted) => admitted += 1,
                outcome if admitted == 0 => return self.tally(outcome).map(Begun::Dropped),
                _ => break,
            }
        }
        // The marks were only to find a sender that is twice among these. `commit` sets the real ones.
        let senders = contributions.take(admitted).filter_map(|contribution| contribution.sender);
        senders.for_each(|sender| self.senders.leave(sender));
        match core::mem::replace(&mut self.sum, Place::Adding) {
            Place::Here(mut sum) => {
                if self.count == 0 {
                    // The accumulator may have been made with another one's result.
                    sum.clear();
                }
                Ok(Begun::Pass(Pass { sum, admitted, fresh: self.count == 0, guards: self.guards }))
            }
            away => {
                self.sum = away;
                Err(BUSY)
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
        let added = self.check_open().and(added).inspect_err(|_| self.counters.refused += 1);
        for contribution in contributions.take(*added.as_ref().unwrap_or(&0)) {
            self.counters.accepted += 1;
            self.count = self.count.saturating_add(1);
            self.weight += contribution.weight;
            if let Some(sender) = contribution.sender {
                self.senders.record(sender);
            }
        }
        self.serve();
        added
    }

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
            return Err(BUSY);
        }
        let first_time = sender.map_or(Ok(true), |sender| self.senders.arrive(sender))?;
        Ok(if first_time { Applied::Accepted } else { Applied::Duplicate })
    }

    fn tally(&mut self, outcome: Result<Applied>) -> Result<Applied> {
        match &outcome {
            Ok(Applied::Stale { .. }) => self.counters.stale += 1,
            Ok(_) => self.counters.duplicate += 1,
            Err(error) => self.counters.refused += u64::from(error.code() != Code::Busy),
        }
        outcome
    }
}

const BUSY: Error = Error::new(Code::Busy, "the sum is in use");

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

    fn apply_some(&mut self, batch: &Batch<K>) -> Result<(Applied, usize)> {
        let begun = self.begin(contributions::<K>(batch))?;
        begun.add(batch, |pass, added| self.commit(pass, contributions::<K>(batch), added))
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
) -> impl Iterator<Item = Contribution> + Clone + 'a {
    batch.iter().map(|&(_, contribution)| contribution).take(if K::FUSES { usize::MAX } else { 1 })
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
