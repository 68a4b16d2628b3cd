//! The coordinator's round: each worker's change to the weights, averaged and given to an optimizer.

use alloc::vec::Vec;
use core::{ops::Range, task::Poll};

use crate::{
    accumulator::{Accumulator, Applied, Contribution, Dense, Take},
    buffer::zeros,
    envelope::halves,
    error::{Code, Error, Result},
    kernel::update::{Update, sum_of_squares, update},
    launch::{Executable, Frame, Status},
    shape::Shape,
    table::Heap,
    tensor::{TensorType, ViewMut},
    train::{
        Dataset, Job, Outcome, Position, Rows, Scaling, Settings,
        layout::{Region, tensors},
    },
};

/// The executable and the data of a job that has only an optimizer, and one step in each epoch. That
/// gives a federated run the layout and the checkpoints of any other.
struct Nothing;

impl Executable for Nothing {
    fn poll(&mut self, _: &mut Frame<'_, '_>, _: usize) -> Result<Status> {
        Ok(Status::Done)
    }
}

impl Dataset for Nothing {
    fn rows(&self) -> usize {
        1
    }

    fn column(&self, _: usize) -> Option<TensorType> {
        None
    }

    fn gather(&self, _: Rows, _: &mut [ViewMut<'_>]) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct Average {
    job: Job,
    accumulator: Accumulator<Dense<Vec<f32>>, Heap>,
    /// The weights that are not frozen.
    trained: Vec<Range<usize>>,
    buffers: usize,
    clip: f32,
    position: Position,
    /// The round's losses so far, each times its rows.
    loss: f64,
}

impl Average {
    /// The settings are the coordinator's: its optimizer, and the rounds as epochs.
    pub(crate) fn new(
        settings: Settings,
        executable: &impl Executable,
        parameters: usize,
        [buffers, senders]: [usize; 2],
        clip: f32,
    ) -> Result<Self> {
        let sum = Dense::new(Shape::new([parameters]), zeros(parameters)?);
        let mut job = Job::new(settings.batch(1).replicas(1), parameters, &Nothing, &Nothing, 1)?;
        job.omit_frozen(executable);
        Ok(Self {
            job,
            accumulator: Accumulator::with_capacity(sum, 1, senders),
            trained: tensors(executable, parameters).map(|(tensor, _)| tensor.weights).collect(),
            position: Position::default(),
            loss: 0.0,
            buffers,
            clip,
        })
    }

    /// What fixes the workers' training, as words. The programs are left out, since a later release
    /// may compile the same model otherwise.
    pub(crate) fn describe_workers(
        settings: Settings,
        scaling: Option<&Scaling<'_>>,
        executable: &impl Executable,
        parameters: usize,
    ) -> Vec<u32> {
        let Settings { epochs, batch, fingerprint, optimizer, .. } = settings;
        let mut words = Vec::from([epochs, u32::try_from(batch).unwrap_or(u32::MAX)]);
        words.extend(halves(fingerprint).into_iter().chain(optimizer.encode()));
        for (tensor, _) in tensors(executable, parameters) {
            words.extend([tensor.weights.start as u32, tensor.weights.end as u32]);
        }
        words.extend(scaling.into_iter().flat_map(Scaling::numbers).map(f32::to_bits));
        words
    }

    pub(crate) fn job(&self) -> &Job {
        &self.job
    }

    pub(crate) fn block_len(&self) -> usize {
        self.staging(self.buffers).start.max(self.job.block_len())
    }

    /// Where a staging buffer is in the block. They follow the optimizer's state.
    pub(crate) fn staging(&self, index: usize) -> Range<usize> {
        let (len, first) = (self.job.weights().len(), self.job.layout.all(Region::Sum).start);
        let start = first.saturating_add(index.saturating_mul(len));
        start..start.saturating_add(len)
    }

    pub(crate) fn position(&self) -> Position {
        self.position
    }

    pub(crate) fn resume(&mut self, position: Position) {
        self.position = position;
        self.accumulator.set_step(position.step.into());
    }

    pub(crate) fn outcome(&self) -> Option<Outcome> {
        let (position, steps) = (self.position, self.position.step);
        (steps >= self.job.steps()).then_some(Outcome {
            steps,
            loss: position.loss as f32,
            position,
        })
    }

    /// Adds the weights in a staging buffer to the round, or refuses them whole.
    pub(crate) fn add(
        &mut self,
        block: &mut [f32],
        buffer: usize,
        sender: u32,
        (loss, rows): (f32, u32),
    ) -> Result<()> {
        let staging = self.staging(buffer);
        let (weights, rest) = block.split_at_mut(staging.start);
        let change = &mut rest[..staging.len()];
        // It points uphill, like a gradient.
        change.iter_mut().zip(weights).for_each(|(new, old)| *new = *old - *new);
        let norm = libm::sqrt(sum_of_squares(self.job.simd, change));
        if !(norm.is_finite() && loss.is_finite()) {
            return Err(Error::new(Code::NotFinite, "its update is not finite"));
        }
        if norm > self.clip.into() {
            let scale = (f64::from(self.clip) / norm) as f32;
            change.iter_mut().for_each(|change| *change *= scale);
        }
        let contribution = Contribution::at(self.position.step.into()).weight(rows.into());
        if self.accumulator.apply(&*change, contribution.sender(sender))? != Applied::Accepted {
            return Err(Error::out_of_turn("it has already contributed to this round"));
        }
        self.loss += f64::from(loss) * f64::from(rows);
        Ok(())
    }

    /// Ends a round that has at least one update.
    pub(crate) fn close(&mut self, block: &mut [f32]) -> Result<()> {
        let ticket = self.accumulator.take(Take::in_place(1))?;
        let Poll::Ready(round) = self.accumulator.poll_take(ticket) else {
            return Err(Error::new(Code::Internal, "the round has no updates"));
        };
        let (round, Job { settings, layout, simd, .. }) = (round?, &self.job);
        let (weights, rest) = block.split_at_mut(layout.all(Region::Moments).start);
        let moments = &mut rest[..layout.all(Region::Moments).len()];
        let (first, second) = moments.split_at_mut(layout.stride(Region::Moments));
        let norm = || libm::sqrt(sum_of_squares(*simd, round.values()));
        let divisor = settings
            .optimizer
            .clip()
            .map_or(1.0, |most| (norm() / f64::from(most)).max(1.0) as f32);
        for range in &self.trained {
            let tensors = Update {
                weights: &mut weights[range.clone()],
                moments: [&mut *first, second]
                    .map(|all| all.get_mut(range.clone()).unwrap_or_default()),
                sum: &round.values()[range.clone()],
                divisor,
            };
            if !update(*simd, settings.optimizer.rule(self.position.step), tensors) {
                let error = Error::new(Code::NotFinite, "the update of round {} is not finite");
                return Err(error.numbers([self.position.step + 1]));
            }
        }
        let loss = core::mem::take(&mut self.loss) / round.weight();
        self.position = Position { step: self.position.step + 1, loss };
        self.accumulator.give_back(round);
        Ok(())
    }
}
