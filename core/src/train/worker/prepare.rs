//! The part of an update that needs the whole gradient, and so is done by one device: counting
//! optional tensors' steps, finding the global norm, and summing and applying sparse gradients.

use super::{Worker, moments_in};
use crate::{
    accumulator::{Held, Row, Sparse, SparseGradient, Sum},
    error::{Code, Error, Result},
    kernel::update::{Update, sum_of_squares},
    launch::{Executable, Form},
    program::parts::{CLIPPING, TABLES, has},
    shape::Shape,
    train::{
        Dataset, Slices,
        layout::{Region, Totals, tensors},
    },
};

type RowSums<'a> = Sparse<&'a mut [f32], &'a mut [Row]>;

/// A tensor whose gradient is sparse.
struct Table {
    first_weight: usize,
    rows: usize,
    width: usize,
    lookups: usize,
    before: Totals,
}

impl<E: Executable, D: Dataset, const PARTS: u32> Worker<E, D, PARTS> {
    /// Gives what the sum is to be divided by: its `weight`, or more if the gradient is clipped.
    #[inline(never)]
    pub(super) fn prepare(&self, step: u32, weight: f32, slices: Slices) -> Result<f32> {
        let (job, Slices { read: staging, writes: [weights, state, scratch] }) =
            (&self.job, slices);
        let (moments, rest) = state.split_at_mut(job.layout.all(Region::Moments).len());
        let (counts, sum) = rest.split_at_mut(job.layout.all(Region::Counts).len());
        let (sum, flags) = sum[..job.totals.gradient()].split_at(job.totals.dense);
        let (flags, next) = flags.split_at(job.totals.flags);
        for (tensor, before) in tensors(&self.executable, weights.len()) {
            if tensor.form == Form::State {
                let pairs = weights[tensor.weights].iter_mut().zip(&next[before.state..]);
                pairs.for_each(|(value, sum)| *value = sum / weight);
            }
        }
        for (count, _) in counts.iter_mut().zip(flags).filter(|&(_, &flag)| flag != 0.0) {
            *count = f32::from_bits(count.to_bits().saturating_add(1));
        }

        let mut divisor = weight;
        if let Some(limit) = job.settings.optimizer.clip()
            && has(PARTS, CLIPPING)
        {
            let mut squares = sum_of_squares(job.simd, sum);
            for table in self.tables() {
                if !has(PARTS, TABLES) {
                    break;
                }

                let rows = self.sum_rows(step, &table, staging, scratch)?;
                squares += rows.map_or(0.0, |rows| sum_of_squares(job.simd, rows.values()));
            }
            divisor = divisor.max((libm::sqrt(squares) / f64::from(limit)) as f32);
        }

        if !has(PARTS, TABLES) {
            return Ok(divisor);
        }
        let (first, second) = moments.split_at_mut(job.layout.stride(Region::Moments));
        for table in self.tables() {
            let Some(rows) = self.sum_rows(step, &table, staging, scratch)? else { continue };
            for (row, sum) in rows.indices().zip(rows.values().chunks(table.width)) {
                let at = |start: usize| {
                    start + row as usize * table.width..start + (row as usize + 1) * table.width
                };
                let moments = moments_in(first, second, at(job.totals.dense + table.before.sparse));
                self.step(
                    step,
                    step,
                    Update { weights: &mut weights[at(table.first_weight)], moments, sum, divisor },
                )?;
            }
        }
        Ok(divisor)
    }

    fn tables(&self) -> impl Iterator<Item = Table> {
        tensors(&self.executable, self.job.weights().len()).filter_map(|(tensor, before)| {
            let Form::Rows { width, lookups } = tensor.form else { return None };
            Some(Table {
                first_weight: tensor.weights.start,
                rows: tensor.weights.len().checked_div(width)?,
                width,
                lookups,
                before,
            })
        })
    }

    /// Adds up every replica's gradient of a table, in replica order.
    fn sum_rows<'a>(
        &self,
        step: u32,
        table: &Table,
        staging: &[f32],
        scratch: &'a mut [f32],
    ) -> Result<Option<RowSums<'a>>> {
        let cut = self.job.batches.cut(step);
        let (values, rest) =
            scratch.split_at_mut(2 * cut.len as usize * table.lookups * table.width);
        let (_, rows, _) = bytemuck::pod_align_to_mut::<f32, Row>(rest);
        let mut sum = Sparse::new(Shape::new([table.rows, table.width]), values, rows);
        let mut count = 0_u32;
        for replica in 0..cut.parts {
            let rows = cut.rows(replica) as usize;
            let staged = &staging[replica as usize * self.job.layout.stride(Region::Staging)
                + rows * table.before.staged..];
            let (indices, values) =
                staged[..rows * table.lookups * (1 + table.width)].split_at(rows * table.lookups);
            let mut start = 0;
            for run in bytemuck::cast_slice::<f32, i32>(indices).split(|&index| index == -1) {
                if !run.is_empty() {
                    let gradient = SparseGradient::from_i32(
                        run,
                        &values[start * table.width..][..run.len() * table.width],
                    );
                    let gradient = gradient.shaped([run.len(), table.width]);
                    sum.prepare(gradient, rows as f64, true)
                        .map_err(|error| error.at(replica % self.job.devices(), Some(replica)))?;
                    sum.add(gradient, rows as f64);
                    count += 1;
                }
                start += run.len() + 1;
            }
        }
        if sum.overflowed(None) {
            let error = Error::new(Code::NotFinite, "the sum of {} contributions overflowed");
            return Err(error.numbers([count]));
        }
        sum.finish(None);
        Ok((count > 0).then_some(sum))
    }
}
