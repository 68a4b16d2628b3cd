//! How a round's updates become one.

use alloc::vec::Vec;
use core::task::Poll;

use crate::{
    accumulator::{Accumulator, Applied, Contribution, Dense, Take},
    buffer::zeros,
    error::{Code, Error, Result},
    shape::Shape,
    table::Heap,
};

/// A way to combine updates, which are finite vectors of one length.
pub(crate) trait Combine {
    /// Takes the update of a `sender` that trained on so many `rows`, or refuses it whole.
    fn add(&mut self, update: &[f32], sender: u32, rows: u32) -> Result<()>;

    /// Ends a round that has at least one update, and passes the combined one to `apply`.
    fn close(&mut self, apply: impl FnOnce(&[f32]) -> Result<()>) -> Result<()>;
}

/// The mean of the updates, each weighted by its rows.
pub(crate) struct Mean(Accumulator<Dense<Vec<f32>>, Heap>);

impl Mean {
    /// For updates of `len` elements, from at most so many `senders` in a round.
    pub(crate) fn new(len: usize, senders: usize) -> Result<Self> {
        let sum = Dense::new(Shape::new([len]), zeros(len)?);
        Ok(Self(Accumulator::with_capacity(sum, 1, senders)))
    }
}

impl Combine for Mean {
    fn add(&mut self, update: &[f32], sender: u32, rows: u32) -> Result<()> {
        let contribution = Contribution::at(self.0.step()).weight(rows.into()).sender(sender);
        match self.0.apply(update, contribution)? {
            Applied::Accepted => Ok(()),
            _ => Err(Error::out_of_turn("it has already contributed to this round")),
        }
    }

    fn close(&mut self, apply: impl FnOnce(&[f32]) -> Result<()>) -> Result<()> {
        let ticket = self.0.take(Take::in_place(1))?;
        let Poll::Ready(round) = self.0.poll_take(ticket) else {
            return Err(Error::new(Code::Internal, "the round has no updates"));
        };
        let round = round?;
        let applied = apply(round.values());
        self.0.give_back(round);
        applied
    }
}
