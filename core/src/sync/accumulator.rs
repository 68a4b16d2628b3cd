//! Futures over an accumulator. Its arithmetic runs outside the lock.

use core::{
    ops::Deref,
    pin::{Pin, pin},
    task::Poll,
};

use super::{
    Machine, RawMutex, Shared,
    shared::{Interest, OnDrop, Waiters, unless_busy},
};
use crate::{
    accumulator::{
        Accumulator, Applied, Batch, Begun, Contribution, Round, State, Sum, Take, Taken,
        contributions, report,
    },
    error::{Code, Refused, Result},
    table::Tables,
};

impl<K: Sum, S: Tables> Machine for Accumulator<K, S> {
    type Tables = S;

    fn notify(&mut self, waiters: &mut Waiters<S>) {
        while let Some(ticket) = self.poll_settled() {
            waiters.wake(Interest::Entry(ticket.0));
        }
        let state = self.state();
        if waiters.changed([state as u64, self.step() as u64]) && state != State::Adding {
            waiters.wake(Interest::Progress);
        }
    }
}

impl<M: RawMutex, K: Sum, S: Tables> Shared<M, Accumulator<K, S>> {
    /// [`Accumulator::apply`], which fails with `Busy` rather than wait for the sum. An interrupt
    /// may call this if `M` allows it.
    pub fn try_apply<'a>(
        &self,
        gradient: impl Into<K::Gradient<'a>>,
        contribution: Contribution,
    ) -> Result<Applied> {
        let batch = [(gradient.into(), contribution)];
        let begun = self.lock(|accumulator| accumulator.begin(contributions::<K>(&batch)))?;
        self.add(begun, &batch).map(|(applied, _)| applied)
    }

    /// [`Accumulator::apply`], which waits while the sum is in use.
    ///
    /// Cancel safe: if the future is dropped or times out, nothing was added.
    pub async fn apply<'a>(
        &self,
        gradient: impl Into<K::Gradient<'a>>,
        contribution: Contribution,
        until: impl Future<Output = ()>,
    ) -> Result<Applied> {
        let batch = [(gradient.into(), contribution)];
        self.add(self.begin(&batch, pin!(until)).await??, &batch).map(|(applied, _)| applied)
    }

    /// [`Accumulator::apply_all`], which waits while the sum is in use. It fails only if a wait does.
    ///
    /// Cancel safe: exactly the gradients that `outcome` was called for have been dealt with.
    pub async fn apply_all(
        &self,
        mut batch: &Batch<'_, K>,
        mut outcome: impl FnMut(Result<Applied>),
        until: impl Future<Output = ()>,
    ) -> Result<()> {
        let mut until = pin!(until);
        while !batch.is_empty() {
            let begun = self.begin(batch, until.as_mut()).await?;
            let pass = begun.and_then(|begun| self.add(begun, batch));
            batch = &batch[report(pass, &mut outcome)..];
        }
        Ok(())
    }

    /// Waits for a round of at least `count` contributions, and leaves `spare` to collect the next.
    /// The errors are those of [`Accumulator::take`] and [`Accumulator::poll_take`]. If the round
    /// comes together with `until`, the round wins.
    ///
    /// Cancel safe, as [`Accumulator::abandon`]: the spare is dropped, but no gradient is.
    pub async fn take(&self, count: u32, spare: K, until: impl Future<Output = ()>) -> Taken<K> {
        self.serve(Take::swapping(count, spare), until).await
    }

    /// Like [`Shared::take`], but borrows the sum. The next round opens when the result is dropped.
    /// Its errors and its cancel safety are the same.
    pub async fn take_in_place(
        &self,
        count: u32,
        until: impl Future<Output = ()>,
    ) -> Result<Borrowed<'_, M, K, S>> {
        let round = self.serve(Take::in_place(count), until).await?;
        Ok(Borrowed { shared: self, round: Some(round) })
    }

    async fn begin(
        &self,
        batch: &Batch<'_, K>,
        until: Pin<&mut impl Future<Output = ()>>,
    ) -> Result<Result<Begun<K>>> {
        let begin = |accumulator: &mut Accumulator<K, S>| {
            unless_busy(accumulator.begin(contributions::<K>(batch))).map(Ok)
        };
        self.wait(Interest::Progress, until, begin).await
    }

    fn add(&self, begun: Begun<K>, batch: &Batch<K>) -> Result<(Applied, usize)> {
        begun.add(batch, |pass, added| {
            self.lock(|accumulator| accumulator.commit(pass, contributions::<K>(batch), added))
        })
    }

    async fn serve(&self, take: Take<K>, until: impl Future<Output = ()>) -> Taken<K> {
        let ticket = self.lock(|accumulator| accumulator.take(take))?;
        let abandon = OnDrop(|| self.lock(|accumulator| accumulator.abandon(ticket)));
        let poll = |accumulator: &mut Accumulator<K, S>| accumulator.poll_undivided(ticket).map(Ok);
        let waited = self.wait(Interest::Entry(ticket.0), pin!(until), poll).await;
        let taken = waited.unwrap_or_else(|error| {
            self.lock(|accumulator| {
                match error.code() {
                    Code::DeadlineExceeded => accumulator.expire(ticket),
                    _ => accumulator.end(ticket, error.clone()),
                }
                match accumulator.poll_undivided(ticket) {
                    Poll::Ready(taken) => taken,
                    Poll::Pending => Err(Refused { error, value: None }),
                }
            })
        });
        core::mem::forget(abandon);
        taken.map(Round::divided)
    }
}

/// A round that was taken in place. Dropping it gives the sum back.
#[derive(Debug)]
pub struct Borrowed<'a, M: RawMutex, K: Sum, S: Tables> {
    shared: &'a Shared<M, Accumulator<K, S>>,
    round: Option<Round<K>>,
}

impl<M: RawMutex, K: Sum, S: Tables> Deref for Borrowed<'_, M, K, S> {
    type Target = Round<K>;

    fn deref(&self) -> &Round<K> {
        self.round.as_ref().expect("only `drop` takes the round")
    }
}

impl<M: RawMutex, K: Sum, S: Tables> Drop for Borrowed<'_, M, K, S> {
    fn drop(&mut self) {
        if let Some(round) = self.round.take() {
            self.shared.lock(|accumulator| accumulator.give_back(round));
        }
    }
}
