//! Where each trained tensor's gradient and state are, and where those are in the block.

use core::ops::Range;

use crate::{
    accumulator::Row,
    data::dataset::LINE,
    error::{Error, Result},
    launch::{Executable, Form, Trainable},
    shape::Shape,
    tensor::{TensorType, ViewMut},
};

/// Running totals over a model's trained tensors.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    /// The elements whose gradients are dense.
    pub(crate) dense: usize,
    /// The tensors that have a flag.
    pub(crate) flags: usize,
    /// The elements of state.
    pub(crate) state: usize,
    /// The elements whose gradients are sparse.
    pub(crate) sparse: usize,
    /// The words of sparse gradients for each row of a batch.
    pub(crate) staged: usize,
    /// The most words for each row of a batch that summing one table's gradients takes.
    pub(crate) scratch: usize,
    /// A hash of where they are, by which a checkpoint tells models of one size apart.
    pub(crate) hash: u32,
}

impl Totals {
    fn add(&mut self, Trainable { weights, form }: &Trainable) {
        for word in [weights.start, weights.end, matches!(form, Form::Rows { .. }).into()] {
            self.hash = (self.hash ^ word as u32).wrapping_mul(0x0100_0193);
        }
        if *form == Form::State {
            self.state = self.state.saturating_add(weights.len());
            return;
        }
        let Form::Rows { width, lookups } = *form else {
            self.dense = self.dense.saturating_add(weights.len());
            self.flags += usize::from(*form == Form::Optional);
            return;
        };
        self.sparse = self.sparse.saturating_add(weights.len());
        self.staged = self.staged.saturating_add(lookups.saturating_mul(width.saturating_add(1)));
        let each = width.saturating_mul(2).saturating_add(size_of::<Row>() / 4);
        self.scratch = self.scratch.max(lookups.saturating_mul(each));
    }

    /// The totals over all of an executable's tensors, which must be in order within the weights.
    pub(crate) fn of(executable: &impl Executable, parameters: usize) -> Result<Self> {
        let (mut totals, mut end, mut tables) = (Self::default(), 0, 0);
        for (index, (tensor, _)) in tensors(executable, parameters).enumerate() {
            let Range { start, end: next } = tensor.weights;
            let is_table = matches!(tensor.form, Form::Rows { width, .. } if width > 0 && tensor.weights.len().is_multiple_of(width));
            tables += usize::from(is_table);
            if start < end
                || next <= start
                || next > parameters
                || tables > Form::MAX_TABLES
                || is_table != matches!(tensor.form, Form::Rows { .. })
            {
                return Err(Error::invalid(
                    "the executable's trainable tensor {} does not fit its {} weights",
                )
                .numbers([index, parameters]));
            }
            totals.add(&tensor);
            end = next;
        }
        Ok(totals)
    }

    /// The length of the flat gradient.
    pub(crate) fn gradient(&self) -> usize {
        self.dense + self.flags + self.state
    }
}

/// Each trained tensor, with the totals of those before it.
pub(crate) fn tensors(
    executable: &impl Executable,
    parameters: usize,
) -> impl Iterator<Item = (Trainable, Totals)> {
    let (mut index, mut totals) = (0, Totals::default());
    core::iter::from_fn(move || {
        let tensor = match executable.trainable(index) {
            None if index == 0 => Trainable { weights: 0..parameters, form: Form::Dense },
            tensor => tensor?,
        };
        let before = totals;
        totals.add(&tensor);
        index += 1;
        Some((tensor, before))
    })
}

/// Runs of frozen weights: each one's start, and then its end.
#[cfg(feature = "alloc")]
pub(crate) type FrozenRuns = alloc::vec::Vec<u32>;
#[cfg(not(feature = "alloc"))]
pub(crate) type FrozenRuns = heapless::Vec<u32, 8>;

/// The gaps between the trained tensors, or as many as there is room for.
pub(crate) fn frozen_runs(executable: &impl Executable, parameters: usize) -> FrozenRuns {
    let room = if cfg!(feature = "alloc") { usize::MAX } else { FrozenRuns::new().capacity() };
    let (mut runs, mut end) = (FrozenRuns::new(), 0);
    let trained = tensors(executable, parameters).map(|(tensor, _)| tensor.weights);
    for tensor in trained.chain(core::iter::once(parameters..parameters)) {
        if end < tensor.start && tensor.start <= parameters && runs.len() < room {
            runs.extend([end as u32, tensor.start as u32]);
        }
        end = end.max(tensor.end);
    }
    runs
}

/// The flat gradient and the loss, and then each table's indices and rows.
pub(crate) type Outputs<T> = heapless::Vec<T, { 2 + 2 * Form::MAX_TABLES }>;

/// The types of the outputs that hold sparse gradients.
pub(crate) fn sparse_outputs(
    executable: &impl Executable,
    rows: usize,
) -> impl Iterator<Item = TensorType> {
    let (mut index, mut values) = (0, None);
    core::iter::from_fn(move || {
        while values.is_none() {
            index += 1;
            if let Form::Rows { width, lookups } = executable.trainable(index - 1)?.form {
                values = Some([rows, lookups, width]);
                return Some(TensorType::i32([rows, lookups]));
            }
        }
        values.take().map(TensorType::f32)
    })
}

/// The types of the two outputs that every executable that trains has.
pub(crate) fn outputs(totals: &Totals) -> [TensorType; 2] {
    [TensorType::f32([totals.gradient()]), TensorType::f32(Shape::SCALAR)]
}

/// The outputs of a replica that has no sparse gradients.
pub(crate) fn dense_views<'a>(
    gradient: &'a mut [f32],
    loss: &'a mut f32,
) -> Result<[ViewMut<'a>; 2]> {
    let loss = ViewMut::f32(Shape::SCALAR, core::slice::from_mut(loss))?;
    Ok([ViewMut::f32([gradient.len()], gradient)?, loss])
}

/// All the outputs of a replica that has so many `rows`.
pub(crate) fn output_views<'a>(
    executable: &impl Executable,
    rows: usize,
    gradient: &'a mut [f32],
    loss: &'a mut f32,
    mut staging: &'a mut [f32],
) -> Result<Outputs<ViewMut<'a>>> {
    let (mut outputs, mut sparse) = (Outputs::new(), sparse_outputs(executable, rows));
    // There is room for every table.
    _ = outputs.push(ViewMut::f32([gradient.len()], gradient)?);
    _ = outputs.push(ViewMut::f32(Shape::SCALAR, core::slice::from_mut(loss))?);
    while let Some(ty) = sparse.next().filter(|_| !outputs.is_full()) {
        let words = staging
            .split_off_mut(..ty.shape.len()?)
            .ok_or_else(|| Error::invalid("the executable is not the job's"))?;
        _ = outputs.push(ViewMut::from_words(ty, words)?);
    }
    Ok(outputs)
}

/// The parts of the block, in order. Each is a number of equal pieces.
#[derive(Clone, Copy)]
pub(crate) enum Region {
    Weights,
    /// The dense tensors' and then the tables'.
    Moments,
    /// How many updates each optional tensor has had.
    Counts,
    Sum,
    /// One for each device.
    Gradients,
    /// Each replica's sparse gradients.
    Staging,
    /// For the sum of a table's gradients.
    Scratch,
    /// Each device's batch and arena.
    Workspaces,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    /// Each region's pieces: their length, and how many there are.
    pieces: [(usize, usize); 8],
}

impl Layout {
    pub(crate) fn new(given: &[(u64, u32); 8], other_bytes: usize) -> Result<Self> {
        let (mut pieces, mut words) = ([(0, 0); 8], other_bytes.div_ceil(4) as u64);
        for (region, &(len, count)) in given.iter().enumerate().filter(|(_, (_, count))| *count > 0)
        {
            let padded = len.saturating_add(LINE as u64 - 1) / LINE as u64 * LINE as u64;
            words = words.saturating_add(padded.saturating_mul(count.into()));
            pieces[region] = (len as usize, count as usize);
        }
        if words > isize::MAX as u64 / 8 {
            return Err(Error::exhausted("the job needs more memory than this target can address"));
        }
        Ok(Self { pieces })
    }

    /// Makes each of a region's pieces no longer than `len`.
    pub(crate) fn shrink(&mut self, region: Region, len: usize) {
        let (old, _) = &mut self.pieces[region as usize];
        *old = len.min(*old);
    }

    /// The distance from one of a region's pieces to the next.
    pub(crate) fn stride(&self, region: Region) -> usize {
        self.pieces[region as usize].0.next_multiple_of(LINE)
    }

    pub(crate) fn all(&self, region: Region) -> Range<usize> {
        let words = |&(len, count): &(usize, usize)| len.next_multiple_of(LINE) * count;
        let start = self.pieces[..region as usize].iter().map(words).sum();
        start..start + words(&self.pieces[region as usize])
    }

    /// One piece, without its padding. It is empty past the last.
    pub(crate) fn piece(&self, region: Region, index: u32) -> Range<usize> {
        let (len, count) = self.pieces[region as usize];
        let start = self.all(region).start + count.min(index as usize) * self.stride(region);
        start..start + if (index as usize) < count { len } else { 0 }
    }
}
