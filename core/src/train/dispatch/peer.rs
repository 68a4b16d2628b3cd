//! The far side of a dispatcher: one replica at a time, in memory of its own.

use core::ops::Range;

use super::Order;
use crate::{
    data::dataset::{Arguments, Columns},
    error::{Error, Result},
    kernel::Simd,
    launch::{Executable, Frame, Status},
    outfeed::Sink,
    shape::Shape,
    tensor::TensorType,
    train::{
        job::arena_len,
        layout::{Layout, Region, Totals, output_views},
    },
};

/// A peer has no optimizer, and keeps its batch in that region.
const BATCH: Region = Region::Moments;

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
    layout: Layout,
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
        let (parameters, columns) = (weights.shape.len()?, Columns::new(&mut arguments)?);
        let (totals, most_rows) = (Totals::of(&executable, parameters)?, most_rows.max(1));
        let batch = columns.len(most_rows.min(Shape::MAX_ELEMENTS))?;
        let arena = arena_len(&executable, &columns, parameters, &totals, most_rows)?;
        let staged = (totals.staged as u64).saturating_mul(most_rows as u64);
        // It is a job's block with only what one replica uses.
        let mut pieces = [(0, 1); 8];
        pieces[Region::Weights as usize].0 = parameters as u64;
        pieces[BATCH as usize].0 = batch;
        pieces[Region::Gradients as usize].0 = totals.gradient() as u64;
        pieces[Region::Staging as usize].0 = staged;
        pieces[Region::Workspaces as usize].0 = arena as u64;
        let layout = Layout::new(&pieces, 0)?;
        let order = Order::default();
        Ok(Self { executable, columns, totals, most_rows, layout, order, loss: 0.0 })
    }

    /// The `f32`s in its block.
    pub fn block_len(&self) -> usize {
        self.part(Region::Workspaces).end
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
        let (weights, batch) = (self.part(Region::Weights), self.part(BATCH));
        let len = self.columns.len(self.order.rows as usize).unwrap_or(0);
        [weights, batch.start..batch.start + len as usize]
    }

    /// Where the dense gradient and the sparse ones are in the block, once the order is done.
    pub fn results(&self) -> [Range<usize>; 2] {
        let (dense, sparse) = (self.part(Region::Gradients), self.part(Region::Staging));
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
        if block.len() < self.block_len() {
            return Err(Error::exhausted("the peer needs a block of {} bytes, but has {}")
                .numbers([4 * self.block_len(), 4 * block.len()]));
        }
        let mut rest = block;
        let mut next = |region| {
            // The block need not have the padding after its last part.
            let (all, padded) = (core::mem::take(&mut rest), self.layout.all(region).len());
            let (all, after) = all.split_at_mut(padded.min(all.len()));
            rest = after;
            &mut all[..self.part(region).len()]
        };
        let (weights, batch, dense) = (next(Region::Weights), next(BATCH), next(Region::Gradients));
        let (sparse, arena) = (next(Region::Staging), next(Region::Workspaces));
        let rows = self.order.rows as usize;
        let mut arguments = Arguments::new();
        self.columns.view_into(&mut arguments, weights, rows, batch)?;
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

    fn part(&self, region: Region) -> Range<usize> {
        self.layout.piece(region, 0)
    }
}
