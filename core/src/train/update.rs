//! From the replicas' gradients to new weights. Every kind of run changes its weights here.
//!
//! 1. *Add*: devices sum the flat gradients in replica order, a share of the elements each.
//! 2. *Prepare*: one device does what needs the whole sum. It replaces the state, counts optional
//!    tensors' steps, finds the norm to clip by, and sums and applies the tables' sparse gradients.
//! 3. *Apply*: devices give the dense sum to the optimizer, a share each.
//!
//! Values that are not finite are noticed in the pass that sums them, and end the run. A synchronous
//! step cannot go on without the replica, so there is no sum to protect.
//!
//! Each replica's sparse gradients wait until the end of the step, and then go into one sparse sum.
//! They are the size of a batch, not of the table, and no state has to outlive a task.

use core::{ops::Range, task::Poll};

use super::{
    job::Job,
    layout::{Claim, Region, Slices},
    task::{Answer, Chore},
    tensors::placed,
};
#[cfg(feature = "alloc")]
use crate::launch::{Crew, each_piece};
use crate::{
    accumulator::{Held, Row, Sparse, SparseGradient, Sum},
    error::{Code, Error, Result},
    kernel::{
        self,
        sum::{Arithmetic, add_terms},
        update::sum_of_squares,
    },
    launch::{Form, Trainable},
    parts::{ALL, CLIPPING, TABLES, has},
    shape::Shape,
};

/// About how many operations an optimizer takes for each weight.
const OPTIMIZER_COST: usize = 16;
/// The elements that one of a crew takes at a time.
#[cfg(feature = "alloc")]
const PIECE: usize = 1 << 15;

/// One step's update of a job's `tensors`.
pub(crate) struct Update<'a, T, const PARTS: u32 = ALL> {
    pub(crate) job: &'a Job,
    pub(crate) tensors: T,
    pub(crate) step: u32,
    #[cfg(feature = "alloc")]
    pub(crate) crew: Option<&'a dyn Crew>,
}

impl<'a, T, const PARTS: u32> Update<'a, T, PARTS> {
    #[inline(always)]
    pub(crate) fn new(job: &'a Job, tensors: T, step: u32) -> Self {
        Self {
            job,
            tensors,
            step,
            #[cfg(feature = "alloc")]
            crew: None,
        }
    }

    /// Has the crew, if there is one and `len` elements are worth its while, pass those in `parts` to
    /// `work` a piece at a time, with where each starts. Says whether every piece was fine.
    #[inline(always)]
    fn in_pieces<const N: usize>(
        &self,
        _len: usize,
        parts: [&mut [f32]; N],
        work: impl Fn(usize, [&mut [f32]; N]) -> bool + Sync,
    ) -> bool {
        #[cfg(feature = "alloc")]
        if let Some(crew) = self.crew.filter(|_| _len >= 2 * PIECE) {
            let mut parts = parts.map(|part| part.chunks_mut(PIECE));
            let next = |start| (start, parts.each_mut().map(|it| it.next().unwrap_or_default()));
            let (pieces, threads) =
                ((0.._len).step_by(PIECE).map(next), crew.size().min(_len / PIECE));
            let work = |(start, piece)| work(start, piece).then_some(()).ok_or(Error::invalid(""));
            return each_piece(crew, threads, pieces, work).is_ok();
        }
        work(0, parts)
    }
}

/// The part of one dense tensor that is in some range of the flat gradient.
struct Overlap {
    gradient: Range<usize>,
    weights: Range<usize>,
    flag: Option<usize>,
}

/// A tensor whose gradient is sparse.
struct SparseTensor {
    weights: Range<usize>,
    width: usize,
    lookups: usize,
    first_moment: usize,
    /// The words that earlier tables stage for each row of the batch.
    staged_before: usize,
}

type RowSums<'a> = Sparse<&'a mut [f32], &'a mut [Row]>;

impl<T: Iterator<Item = Trainable> + Clone, const PARTS: u32> Update<'_, T, PARTS> {
    /// The memory that [`Update::poll`] is to be given for a chore.
    pub(crate) fn claim(&self, chore: &Chore) -> Claim {
        let layout = &self.job.layout;
        let up_to_sum = |first| layout.all(first).start..layout.all(Region::Sum).end;
        match chore {
            Chore::Add { share, .. } => Claim {
                read: layout.all(Region::Gradients),
                writes: [layout.share(Region::Sum, 0, share), 0..0, 0..0],
            },
            Chore::Prepare { .. } => Claim {
                read: layout.all(Region::Staging),
                writes: [
                    self.job.weights(),
                    up_to_sum(Region::Moments),
                    layout.all(Region::Scratch),
                ],
            },
            Chore::Apply { share, .. } => Claim {
                read: up_to_sum(Region::Counts),
                writes: [
                    self.weights_of(share),
                    layout.share(Region::Moments, 0, share),
                    layout.share(Region::Moments, 1, share),
                ],
            },
        }
    }

    /// Goes on with a chore for about `budget` operations. `done` counts the elements of its share.
    pub(crate) fn poll(
        &self,
        chore: &Chore,
        slices: Slices,
        done: &mut usize,
        budget: usize,
    ) -> Poll<Result<Answer>> {
        let mut next_piece = |share: &Range<usize>, cost: usize| {
            let start = share.start + *done;
            let len = (budget / cost).max(1).min(share.end - start);
            *done += len;
            start..start + len
        };
        let share = match chore {
            Chore::Add { share, replicas, fresh } => {
                let piece = next_piece(share, replicas.len());
                let Slices { read: gradients, writes: [sum, ..] } = slices;
                let sum = &mut sum[piece.start - share.start..][..piece.len()];
                match self.job.layout.has_one_gradient() {
                    true => self.weigh(sum),
                    false => self.add(replicas, *fresh, &gradients[piece.start..], sum),
                }?;
                share
            }
            Chore::Prepare { weight } => {
                return Poll::Ready(self.prepare(*weight, slices).map(Answer::Divisor));
            }
            Chore::Apply { share, divisor } => {
                self.apply(share, next_piece(share, OPTIMIZER_COST), *divisor, slices)?;
                share
            }
        };
        if *done == share.len() { Poll::Ready(Ok(Answer::Done)) } else { Poll::Pending }
    }

    /// Does all of a chore.
    pub(crate) fn finish(&self, chore: &Chore, block: &mut [f32]) -> Result<Answer> {
        let _mode = crate::FloatMode::standard();
        let mut done = 0;
        loop {
            let slices = self.claim(chore).split(block)?;
            if let Poll::Ready(answer) = self.poll(chore, slices, &mut done, usize::MAX) {
                return answer;
            }
        }
    }

    /// The whole update, from a `mean` gradient that was found elsewhere and is to be divided by
    /// `divisor`. The tensors must all be dense or state.
    pub(crate) fn apply_mean(&self, mean: &[f32], divisor: f32, block: &mut [f32]) -> Result<()> {
        let share = 0..self.job.totals.dense;
        self.replace_state(mean, 1.0, &mut block[self.job.weights()]);
        let claim = self.claim(&Chore::Apply { share: share.clone(), divisor });
        self.apply(&share, share.clone(), divisor, Slices { read: mean, ..claim.split(block)? })
    }

    /// Adds the replicas' gradients, weighted by their rows. `gradients` starts within the first's.
    #[inline(never)]
    fn add(
        &self,
        replicas: &Range<u32>,
        fresh: bool,
        gradients: &[f32],
        sum: &mut [f32],
    ) -> Result<()> {
        let (cut, simd, len) = (self.job.batches.cut(self.step), self.job.simd.isa(), sum.len());
        let stride = self.job.layout.stride(Region::Gradients);
        let gradient = |device: u32| &gradients[device as usize * stride..][..len];
        let mut devices = 0..replicas.len() as u32;
        let add = |start: usize, [sum]: [&mut [f32]; 1]| {
            let (rows, piece) =
                (|device| cut.rows(replicas.start + device) as f32, start..start + sum.len());
            let terms =
                devices.clone().map(|device| (rows(device), &gradient(device)[piece.clone()]));
            add_terms(simd, sum, fresh, terms)
        };
        if self.in_pieces(len, [sum], add) {
            return Ok(());
        }
        let bad = devices.find(|&device| !f32::all_finite(simd, gradient(device)));
        Err(self.unsummable(bad.map(|device| (device, replicas.start + device))))
    }

    /// Turns a lone replica's `gradient` into the sum, where it lies.
    fn weigh(&self, gradient: &mut [f32]) -> Result<()> {
        let (rows, simd) = (self.job.batches.cut(self.step).rows(0), self.job.simd.isa());
        if !f32::all_finite(simd, gradient) {
            return Err(self.unsummable(Some((0, 0))));
        } else if rows > 1 {
            gradient.iter_mut().for_each(|it| *it *= rows as f32);
        }
        if rows == 1 || f32::all_finite(simd, gradient) {
            Ok(())
        } else {
            Err(self.unsummable(None))
        }
    }

    /// `bad` is the device and the replica whose gradient was not finite, if one was not.
    fn unsummable(&self, bad: Option<(u32, u32)>) -> Error {
        match bad {
            Some((device, replica)) => {
                self.diverged("the gradient of step {} is not finite").at(device, Some(replica))
            }
            None => self.diverged("the sum of the gradients of step {} overflowed"),
        }
    }

    /// Gives what the sum is to be divided by: its `weight`, or more if the gradient is clipped.
    #[inline(never)]
    fn prepare(&self, weight: f32, slices: Slices) -> Result<f32> {
        let Job { layout, totals, settings, simd, .. } = self.job;
        let Slices { read: staging, writes: [weights, rest, scratch] } = slices;
        let (moments, rest) = rest.split_at_mut(layout.all(Region::Moments).len());
        let (counts, sum) = rest.split_at_mut(layout.all(Region::Counts).len());
        let (dense, flags) = sum[..totals.dense + totals.flags].split_at(totals.dense);

        self.replace_state(sum, weight, weights);
        for (count, _) in counts.iter_mut().zip(flags).filter(|&(_, &flag)| flag != 0.0) {
            *count = f32::from_bits(count.to_bits().saturating_add(1));
        }

        let mut divisor = weight;
        if has(PARTS, CLIPPING) && settings.optimizer.clips() {
            let mut squares = sum_of_squares(simd.isa(), dense);
            if has(PARTS, TABLES) {
                for table in self.tables() {
                    let rows = self.sum_rows(&table, staging, scratch)?;
                    squares += rows.map_or(0.0, |rows| sum_of_squares(simd.isa(), rows.values()));
                }
            }
            divisor = settings.optimizer.divisor(weight, squares);
        }

        if has(PARTS, TABLES) {
            let (first, second) = moments.split_at_mut(layout.stride(Region::Moments));
            for table in self.tables() {
                let Some(rows) = self.sum_rows(&table, staging, scratch)? else { continue };
                for (row, sum) in rows.indices().zip(rows.values().chunks(table.width)) {
                    let offset = row as usize * table.width;
                    let weights = &mut weights[table.weights.start + offset..][..table.width];
                    let moments = moments_at(first, second, table.first_moment + offset, sum.len());
                    self.optimize(self.step, weights, moments, sum, divisor)?;
                }
            }
        }
        Ok(divisor)
    }

    /// Sets each state tensor to its part of a flat `sum`, divided by the sum's `weight`.
    fn replace_state(&self, sum: &[f32], weight: f32, weights: &mut [f32]) {
        let mut sums = sum.iter().skip(self.job.totals.dense + self.job.totals.flags);
        for tensor in self.tensors.clone().filter(|tensor| tensor.form == Form::State) {
            for (value, sum) in weights[tensor.weights].iter_mut().zip(&mut sums) {
                *value = sum / weight;
            }
        }
    }

    fn tables(&self) -> impl Iterator<Item = SparseTensor> {
        placed(self.tensors.clone()).filter_map(|(Trainable { weights, form }, before)| {
            let Form::Rows { width: width @ 1.., lookups } = form else { return None };
            let first_moment = self.job.totals.dense + before.sparse;
            Some(SparseTensor {
                weights,
                width,
                lookups,
                first_moment,
                staged_before: before.staged,
            })
        })
    }

    /// Adds up every replica's gradient of a table, in replica order, if any has one.
    fn sum_rows<'s>(
        &self,
        table: &SparseTensor,
        staging: &[f32],
        scratch: &'s mut [f32],
    ) -> Result<Option<RowSums<'s>>> {
        let (cut, &SparseTensor { width, lookups, .. }) = (self.job.batches.cut(self.step), table);
        let (values, rest) = scratch.split_at_mut(2 * cut.len as usize * lookups * width);
        let (_, rows, _) = bytemuck::pod_align_to_mut::<f32, Row>(rest);
        let mut sum = Sparse::new(Shape::new([table.weights.len() / width, width]), values, rows);
        let mut count = 0_u32;
        for replica in 0..cut.parts {
            let rows = cut.rows(replica) as usize;
            let own = &staging[replica as usize * self.job.layout.stride(Region::Staging)..];
            let (indices, values) = own[rows * table.staged_before..].split_at(rows * lookups);
            let mut start = 0;
            for run in bytemuck::cast_slice::<f32, i32>(indices).split(|&index| index == -1) {
                if !run.is_empty() {
                    let values = &values[start * width..][..run.len() * width];
                    let gradient = SparseGradient::from_i32(run, values).shaped([run.len(), width]);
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

    /// Updates a `piece` of the `share` that `slices` were claimed for.
    #[inline(never)]
    fn apply(
        &self,
        share: &Range<usize>,
        piece: Range<usize>,
        divisor: f32,
        slices: Slices,
    ) -> Result<()> {
        let Slices { read, writes: [weights, first, second] } = slices;
        let (counts, sum) = read.split_at(self.job.layout.all(Region::Counts).len());
        let origin = self.weights_of(share).start;
        for Overlap { gradient, weights: at, flag } in self.overlaps(piece) {
            let earlier = match flag {
                Some(flag) if sum[self.job.totals.dense + flag] == 0.0 => continue,
                Some(flag) => counts[flag].to_bits().saturating_sub(1),
                None => self.step,
            };
            let weights = &mut weights[at.start - origin..at.end - origin];
            let moments = moments_at(first, second, gradient.start - share.start, gradient.len());
            self.optimize(earlier, weights, moments, &sum[gradient], divisor)?;
        }
        Ok(())
    }

    /// The weights from the first that a share has a gradient for to the last.
    fn weights_of(&self, share: &Range<usize>) -> Range<usize> {
        let weights = self.overlaps(share.clone()).map(|overlap| overlap.weights);
        weights.reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    fn overlaps(&self, range: Range<usize>) -> impl Iterator<Item = Overlap> {
        placed(self.tensors.clone()).filter_map(move |(Trainable { weights, form }, before)| {
            let flag = match form {
                Form::Dense => None,
                Form::Optional => Some(before.flags),
                Form::Rows { .. } | Form::State => return None,
            };
            let end = before.dense + weights.len();
            let gradient = range.start.max(before.dense)..range.end.min(end);
            let start = weights.start + (gradient.start - before.dense);
            let weights = start..start + gradient.len();
            (!gradient.is_empty()).then_some(Overlap { gradient, weights, flag })
        })
    }

    /// One step of the optimizer, on weights that have had so many `earlier` ones.
    fn optimize(
        &self,
        earlier: u32,
        weights: &mut [f32],
        moments: [&mut [f32]; 2],
        sum: &[f32],
        divisor: f32,
    ) -> Result<()> {
        let Job { settings, .. } = self.job;
        let optimizer = &settings.optimizer;
        #[cfg(feature = "alloc")]
        let optimizer =
            optimizer.scaled(settings.schedule.factor(self.step, self.job.steps_per_epoch()));
        let rule = optimizer.rule::<PARTS>(earlier);
        let [first, second] = moments;
        let simd = self.job.simd.isa();
        let update = |start: usize, [weights, first, second]: [&mut [f32]; 3]| {
            let (sum, moments) = (&sum[start..][..weights.len()], [first, second]);
            kernel::update::update(
                simd,
                rule,
                kernel::update::Update { weights, moments, sum, divisor },
            )
        };
        if self.in_pieces(sum.len(), [weights, first, second], update) {
            return Ok(());
        }
        Err(self.diverged("the update of step {} is not finite"))
    }

    fn diverged(&self, message: &'static str) -> Error {
        Error::new(Code::NotFinite, message).numbers([self.step])
    }
}

/// So many elements of each moment that the optimizer has.
fn moments_at<'a>(
    first: &'a mut [f32],
    second: &'a mut [f32],
    start: usize,
    len: usize,
) -> [&'a mut [f32]; 2] {
    [first, second].map(|moment| moment.get_mut(start..start + len).unwrap_or_default())
}
