//! A device's share of the flat gradient: adding it to the sum, and updating its weights.

use core::ops::Range;

use super::{Worker, diverged, moments_in};
use crate::{
    error::Result,
    kernel::{
        sum::{Arithmetic, add_terms},
        update::{Update, update},
    },
    launch::{Executable, Form},
    train::{
        Dataset, Slices,
        layout::{Region, tensors},
    },
};

/// The part of one tensor that is in some range of the flat gradient.
struct Overlap {
    gradient: Range<usize>,
    weights: Range<usize>,
    flag: Option<usize>,
}

impl<E: Executable, D: Dataset, const PARTS: u32> Worker<E, D, PARTS> {
    /// Adds the replicas' gradients, weighted by their rows. `gradients` starts within the first's.
    #[inline(never)]
    pub(super) fn add(
        &self,
        step: u32,
        replicas: Range<u32>,
        fresh: bool,
        gradients: &[f32],
        sum: &mut [f32],
    ) -> Result<()> {
        let (cut, simd, len) = (self.job.batches.cut(step), self.job.simd, sum.len());
        let stride = self.job.layout.stride(Region::Gradients);
        let gradient = |device: u32| &gradients[device as usize * stride..][..len];
        let devices = 0..replicas.len() as u32;
        let terms = devices
            .clone()
            .map(|device| (cut.rows(replicas.start + device) as f32, gradient(device)));
        if add_terms(simd, sum, fresh, terms) {
            return Ok(());
        }
        Err(match { devices }.find(|&device| !f32::all_finite(simd, gradient(device))) {
            Some(device) => diverged("the gradient of step {} is not finite", step)
                .at(device, Some(replicas.start + device)),
            None => diverged("the sum of the gradients of step {} overflowed", step),
        })
    }

    /// The weights from the first that a share has a gradient for to the last.
    pub(super) fn weights_of(&self, share: &Range<usize>) -> Range<usize> {
        let weights = self.overlaps(share.clone()).map(|overlap| overlap.weights);
        weights.reduce(|first, last| first.start..last.end).unwrap_or(0..0)
    }

    /// Updates a `piece` of the `share` that `slices` were claimed for.
    #[inline(never)]
    pub(super) fn update(
        &self,
        step: u32,
        divisor: f32,
        share: &Range<usize>,
        piece: Range<usize>,
        slices: Slices,
    ) -> Result<()> {
        let Slices { read, writes: [weights, first, second] } = slices;
        let (counts, sum) = read.split_at(self.job.layout.all(Region::Counts).len());
        let origin = self.weights_of(share).start;
        for Overlap { gradient, weights: at, flag } in self.overlaps(piece) {
            let earlier = match flag {
                Some(flag) if sum[self.job.totals.dense + flag] == 0.0 => continue,
                Some(flag) => counts[flag].to_bits().saturating_sub(1),
                None => step,
            };
            let within = gradient.start - share.start..gradient.end - share.start;
            let moments = moments_in(first, second, within);
            let weights = &mut weights[at.start - origin..at.end - origin];
            self.step(step, earlier, Update { weights, moments, sum: &sum[gradient], divisor })?;
        }
        Ok(())
    }

    /// Updates tensors that have had so many `earlier` updates.
    pub(super) fn step(&self, step: u32, earlier: u32, tensors: Update) -> Result<()> {
        let rule = self.job.settings.optimizer.rule_of::<PARTS>(earlier);
        let finite = update(self.job.simd, rule, tensors);
        finite.then_some(()).ok_or_else(|| diverged("the update of step {} is not finite", step))
    }

    fn overlaps(&self, range: Range<usize>) -> impl Iterator<Item = Overlap> {
        tensors(&self.executable, self.job.weights().len()).filter_map(move |(tensor, before)| {
            let gradient =
                range.start.max(before.dense)..range.end.min(before.dense + tensor.weights.len());
            let start = tensor.weights.start + (gradient.start - before.dense);
            let flag = (tensor.form == Form::Optional).then_some(before.flags);
            let is_dense = matches!(tensor.form, Form::Dense | Form::Optional);
            (is_dense && !gradient.is_empty()).then(|| Overlap {
                weights: start..start + gradient.len(),
                gradient,
                flag,
            })
        })
    }
}
