//! The far side of a dispatcher: one replica at a time, in memory of its own.

use core::ops::Range;

use super::Order;
use crate::{
    error::{Error, Result},
    kernel::Simd,
    launch::{Executable, Frame, Signature, Status},
    outfeed::Sink,
    shape::Shape,
    tensor::TensorType,
    train::{
        dataset::{Columns, LINE},
        layout::{Outputs, Totals, output_views, outputs, sparse_outputs},
    },
};

/// Runs the replicas that a [`Dispatcher`](super::Dispatcher) orders. It needs no data set.
///
/// The host copies [`Dispatcher::arguments`](super::Dispatcher::arguments) to [`Peer::arguments`] of
/// its block, polls, and copies [`Peer::results`] back.
#[derive(Debug)]
pub struct Peer<E> {
    executable: E,
    columns: Columns,
    totals: Totals,
    most_rows: usize,
    /// The weights, the batch, the dense gradient, the sparse ones and the arena.
    parts: [Range<usize>; 5],
    order: Order,
    loss: f32,
}

impl<E: Executable> Peer<E> {
    /// A peer for batches of up to `most_rows` rows. `arguments` are the executable's: the flat
    /// weights and then the columns, as [`Program::arguments`](crate::program::Program::arguments)
    /// gives them.
    ///
    /// Fails with `InvalidArgument` if the executable does not train with those, and with
    /// `ResourceExhausted` if the memory could not be addressed.
    pub fn new(
        executable: E,
        mut arguments: impl Iterator<Item = TensorType>,
        most_rows: usize,
    ) -> Result<Self> {
        let weights =
            arguments.next().ok_or_else(|| Error::invalid("the executable takes no weights"))?;
        let (parameters, columns) = (weights.shape.len()?, Columns::new(arguments)?);
        let (totals, most_rows) = (Totals::of(&executable, parameters)?, most_rows.max(1));
        let batch = columns.len(most_rows.min(Shape::MAX_ELEMENTS))?;
        let results = Outputs::from_iter(
            outputs(&totals).into_iter().chain(sparse_outputs(&executable, most_rows)),
        );
        let arena = executable.arena_len(&Signature {
            arguments: &columns.arguments(parameters, most_rows),
            outputs: &results,
        })?;
        let staged = (totals.staged as u64).saturating_mul(most_rows as u64);
        let lens = [parameters as u64, batch, totals.gradient() as u64, staged, arena as u64];
        if lens.into_iter().fold(0, u64::saturating_add) > isize::MAX as u64 / 8 {
            return Err(Error::exhausted("the job needs more memory than this target can address"));
        }
        let mut end = 0_usize;
        let parts = lens.map(|len| {
            let start = end.next_multiple_of(LINE);
            end = start + len as usize;
            start..end
        });
        let order = Order::default();
        Ok(Self { executable, columns, totals, most_rows, parts, order, loss: 0.0 })
    }

    /// The `f32`s in its block.
    pub fn block_len(&self) -> usize {
        self.parts[4].end
    }

    /// Begins an order, and forgets any earlier one. Fails if it has no rows, or too many.
    pub fn start(&mut self, order: Order) -> Result<()> {
        if !(1..=self.most_rows).contains(&(order.rows as usize)) {
            return Err(Error::invalid("the order has {} rows, but the peer takes 1 to {}")
                .numbers([order.rows as usize, self.most_rows]));
        }
        self.order = order;
        self.executable.start();
        Ok(())
    }

    /// Where the weights and the order's batch go in the block. The weights can stay for a whole step.
    pub fn arguments(&self) -> [Range<usize>; 2] {
        let [weights, batch, ..] = self.parts.clone();
        let len = self.columns.len(self.order.rows as usize).unwrap_or(0);
        [weights, batch.start..batch.start + len as usize]
    }

    /// Where the dense gradient and the sparse ones are in the block, once the order is done.
    pub fn results(&self) -> [Range<usize>; 2] {
        let [_, _, dense, sparse, _] = self.parts.clone();
        [dense, sparse.start..sparse.start + self.order.rows as usize * self.totals.staged]
    }

    /// The loss, once the order is done.
    pub fn loss(&self) -> f32 {
        self.loss
    }

    /// Works for about `budget` arithmetic operations. Fails as the executable does, or if the block
    /// is too small.
    pub fn poll(
        &mut self,
        block: &mut [f32],
        outfeed: &mut dyn Sink,
        budget: usize,
    ) -> Result<Status> {
        let lens = [4 * self.block_len(), 4 * block.len()];
        let [weights, batch, dense, sparse, arena] =
            block.get_disjoint_mut(self.parts.clone()).map_err(|_| {
                Error::exhausted("the peer needs a block of {} bytes, but has {}").numbers(lens)
            })?;
        let rows = self.order.rows as usize;
        let arguments = self.columns.view(weights, rows, batch)?;
        let mut outputs = output_views(&self.executable, rows, dense, &mut self.loss, sparse)?;
        let mut frame = Frame {
            context: self.order.context(),
            arguments: &arguments,
            outputs: &mut outputs,
            arena,
            outfeed: Some(outfeed),
            simd: Simd::best(),
        };
        self.executable.poll(&mut frame, budget)
    }
}
