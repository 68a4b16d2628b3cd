//! The tensors that training changes, and where each one's gradient is among a replica's outputs.
//!
//! ```text
//! output 0    | dense gradients | a flag for each optional tensor | the next state |
//! output 1    the loss
//! later ones  each table's indices, and then its rows
//! ```
//!
//! A weight that is in none of these tensors is frozen, and has no place here.
//!
//! The flags are summed with the gradients. Their weighted sum is above zero exactly if some replica
//! used the tensor, so they need no path of their own.

use crate::{
    accumulator::Row,
    error::{Error, Result},
    launch::{Executable, Form, Trainable},
    shape::Shape,
    tensor::TensorType,
};

/// An executable's trained and state tensors, in the order of its `parameters` weights.
pub(crate) fn trainables(
    executable: &impl Executable,
    parameters: usize,
) -> impl Iterator<Item = Trainable> + Clone {
    (0..).map_while(move |index| match executable.trainable(index) {
        None if index == 0 => Some(Trainable { weights: 0..parameters, form: Form::Dense }),
        tensor => tensor,
    })
}

/// Each tensor with the totals of those before it, which say where its gradient is.
pub(crate) fn placed(
    tensors: impl Iterator<Item = Trainable>,
) -> impl Iterator<Item = (Trainable, Totals)> {
    tensors.scan(Totals::default(), |totals, tensor| {
        let before = *totals;
        totals.add(&tensor);
        Some((tensor, before))
    })
}

/// Runs of frozen weights: each one's start, and then its end.
#[cfg(feature = "alloc")]
pub(crate) type FrozenRuns = alloc::vec::Vec<u32>;
#[cfg(not(feature = "alloc"))]
pub(crate) type FrozenRuns = heapless::Vec<u32, 8>;

/// The gaps between `tensors`, which are in order, or as many as there is room for.
pub(crate) fn frozen_runs(
    tensors: impl Iterator<Item = Trainable>,
    parameters: usize,
) -> FrozenRuns {
    let room = if cfg!(feature = "alloc") { usize::MAX } else { FrozenRuns::new().capacity() };
    let (mut runs, mut end) = (FrozenRuns::new(), 0);
    let trained = tensors.map(|tensor| tensor.weights);
    for tensor in trained.chain(core::iter::once(parameters..parameters)) {
        if end < tensor.start && runs.len() < room {
            runs.extend([end as u32, tensor.start as u32]);
        }
        end = tensor.end;
    }
    runs
}

/// Running totals over a model's trained and state tensors.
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
    /// The totals over all `tensors`. Fails unless they are in order within the weights.
    pub(crate) fn of(tensors: impl Iterator<Item = Trainable>, parameters: usize) -> Result<Self> {
        let (mut totals, mut end, mut tables) = (Self::default(), 0, 0);
        for (index, tensor) in tensors.enumerate() {
            let weights = &tensor.weights;
            let mut fits = end <= weights.start && !weights.is_empty() && weights.end <= parameters;
            if let Form::Rows { width, .. } = tensor.form {
                tables += 1;
                fits &= weights.len().is_multiple_of(width) && tables <= Form::MAX_TABLES;
            }
            if !fits {
                let message = "the executable's trainable tensor {} does not fit its {} weights";
                return Err(Error::invalid(message).numbers([index, parameters]));
            }
            totals.add(&tensor);
            end = weights.end;
        }
        Ok(totals)
    }

    fn add(&mut self, Trainable { weights, form }: &Trainable) {
        const FNV_PRIME: u32 = 0x0100_0193;
        let kind = match *form {
            Form::Dense | Form::Optional => {
                self.dense = self.dense.saturating_add(weights.len());
                self.flags += usize::from(*form == Form::Optional);
                0
            }
            Form::Rows { width, lookups } => {
                let index_and_row = width.saturating_add(1);
                let summed_row = width.saturating_mul(2).saturating_add(size_of::<Row>() / 4);
                self.sparse = self.sparse.saturating_add(weights.len());
                self.staged = self.staged.saturating_add(lookups.saturating_mul(index_and_row));
                self.scratch = self.scratch.max(lookups.saturating_mul(summed_row));
                1
            }
            Form::State => {
                self.state = self.state.saturating_add(weights.len());
                2
            }
        };
        for word in [weights.start, weights.end, kind] {
            self.hash = (self.hash ^ word as u32).wrapping_mul(FNV_PRIME);
        }
    }

    /// Fails if some tensor is one that no noise would cover.
    pub(crate) fn check_private(&self) -> Result<()> {
        let message =
            "privacy cannot cover a model's state, such as a batch norm's statistics; freeze it";
        if self.state > 0 { Err(Error::invalid(message)) } else { Ok(()) }
    }

    /// The length of output 0, which is summed over the replicas as one flat gradient.
    pub(crate) fn gradient(&self) -> usize {
        self.dense + self.flags + self.state
    }

    /// The types of the two outputs that every executable that trains has.
    pub(crate) fn outputs(&self) -> [TensorType; 2] {
        [TensorType::f32([self.gradient()]), TensorType::f32(Shape::SCALAR)]
    }
}

/// Joins neighbouring trained tensors, and makes them dense, as a federated worker's change to any is.
#[cfg(feature = "alloc")]
pub(crate) fn dense_runs(tensors: impl Iterator<Item = Trainable>) -> alloc::vec::Vec<Trainable> {
    let mut runs = alloc::vec::Vec::<Trainable>::new();
    for Trainable { weights, form } in tensors {
        let form = if form == Form::State { form } else { Form::Dense };
        match runs.last_mut() {
            Some(last) if last.form == form && last.weights.end == weights.start => {
                last.weights.end = weights.end;
            }
            _ => runs.push(Trainable { weights, form }),
        }
    }
    runs
}

/// The hash of those `weights` that an executable does not train, end to end.
#[cfg(feature = "alloc")]
pub(crate) fn frozen_hash(executable: &impl Executable, weights: &[f32]) -> super::WeightsHash {
    let runs = frozen_runs(trainables(executable, weights.len()), weights.len());
    let runs =
        runs.as_chunks().0.iter().map(|&[start, end]| weights.get(start as usize..end as usize));
    super::WeightsHash::of_pieces(runs.flatten())
}
