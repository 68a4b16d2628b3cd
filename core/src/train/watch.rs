//! A run from epoch to epoch: their scores, which was best, and when to stop.
//!
//! It is given scores and runs no model, so one machine stops threads, Web Workers and a federation,
//! for any executable. Like schedules and grouped splits, it needs `alloc`. Firmware's settings come
//! from an export, which has none of those, so its image does not grow.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Checkpoint, Job, Position, Score, tensors::trainables};
use crate::{
    buffer::{room, zeros},
    envelope::{halves, whole},
    error::{Error, Result},
    launch::Executable,
    storage::checkpoint::{PRIVACY, SCALING, VALIDATION},
};

/// What makes one epoch better than another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// A lower validation loss.
    #[default]
    Loss,
    /// A higher validation accuracy. Scores that have none are compared by their loss.
    Accuracy,
}

/// What is done with each epoch's validation score. By default it is only recorded.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Validation {
    patience: Option<u32>,
    keeps_best: Option<bool>,
    metric: Metric,
    fingerprint: u32,
}

impl Validation {
    /// Scores are recorded, and change nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the run once so many `epochs` in a row have been no better than the best.
    pub const fn stop_after(self, epochs: u32) -> Self {
        Self { patience: Some(epochs), ..self }
    }

    /// Sets whether the run gives the best epoch's weights, and not its last. By default it does if
    /// it can [stop early](Validation::stop_after).
    pub const fn keep_best(self, keeps_best: bool) -> Self {
        Self { keeps_best: Some(keeps_best), ..self }
    }

    /// Sets what makes an epoch better. Of equal ones, the first is the best.
    pub const fn by(self, metric: Metric) -> Self {
        Self { metric, ..self }
    }

    /// Sets a number that stands for the validation rows, such as their [`checksum`](super::checksum).
    /// A checkpoint with another is refused.
    pub const fn fingerprint(self, fingerprint: u32) -> Self {
        Self { fingerprint, ..self }
    }
}

/// One finished epoch, or one federated round.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Epoch {
    /// Its number, from 1.
    pub number: u32,
    /// The steps that had been taken at its end.
    pub steps: u32,
    /// The mean training loss over its rows.
    pub loss: f32,
    /// The score of the weights at its end.
    pub validation: Option<Score>,
    /// Whether that was better than any before it.
    pub is_best: bool,
}

/// Follows a run's epochs. A host trains up to [`Watch::next_pause`], scores the weights if an epoch
/// [is due](Watch::is_due), passes that to [`Watch::end_epoch`], and goes on unless the run
/// [has stopped](Watch::has_stopped). Its checkpoints hold all that it knows.
#[derive(Clone, Debug)]
pub struct Watch {
    job: Job,
    validation: Option<Validation>,
    epochs: Vec<Epoch>,
    /// The latest epoch that was the best so far.
    best: Option<Epoch>,
    /// Where the weights that training changes are.
    changing: Vec<Range<usize>>,
    /// Those of the best epoch, end to end.
    saved: Vec<f32>,
    /// The numbers of an input scaling that the run itself has found, for its checkpoints.
    pub(crate) scaling: Option<Vec<f32>>,
    /// The mechanism of a private run, likewise.
    pub(crate) privacy: Option<[u32; 8]>,
}

/// The words of a checkpoint's section before its epochs, and those of each epoch.
const HEAD: usize = 3;
const EPOCH: usize = 6;

impl Watch {
    /// Before the first epoch of a `job` that trains this `executable`. With `validation`, it allocates
    /// [`Watch::bytes`]. Fails if there are not so many, or if it is to stop after 0 epochs.
    pub fn new(
        job: &Job,
        executable: &impl Executable,
        validation: Option<Validation>,
    ) -> Result<Self> {
        if validation.is_some_and(|it| it.patience == Some(0)) {
            return Err(Error::invalid("a run must wait at least one epoch for a gain"));
        }
        let tensors = trainables(executable, job.weights().len());
        Ok(Self {
            job: job.clone(),
            validation,
            epochs: Vec::new(),
            best: None,
            scaling: None,
            privacy: executable.privacy(),
            changing: tensors.map(|tensor| tensor.weights).collect(),
            saved: zeros(if validation.is_some() { Self::bytes(job) / 4 } else { 0 })?,
        })
    }

    /// The bytes of the best weights, for a job that is validated. Frozen ones need no copy.
    pub fn bytes(job: &Job) -> usize {
        4 * (job.totals.dense + job.totals.sparse + job.totals.state)
    }

    /// The step before which the epoch that follows `position` ends.
    pub fn next_pause(&self, position: Position) -> u32 {
        let each = self.job.steps_per_epoch();
        (position.step / each + 1).saturating_mul(each).min(self.job.steps())
    }

    /// Whether an epoch ends at `position` that has yet to be passed to [`Watch::end_epoch`].
    pub fn is_due(&self, position: Position) -> bool {
        position.step.is_multiple_of(self.job.steps_per_epoch())
            && position.step > self.epochs.last().map_or(0, |last| last.steps)
    }

    /// Records the epoch that is due, with the score of the job's `weights` if it is validated. A
    /// score that is NaN is never the best.
    pub fn end_epoch(
        &mut self,
        position: Position,
        weights: &[f32],
        score: Option<Score>,
    ) -> Epoch {
        let number = position.step / self.job.steps_per_epoch();
        let epoch = self.record(number, self.job.outcome(position).loss, score);
        if epoch.is_best {
            for (at, saved) in places(&self.changing) {
                self.saved[saved].copy_from_slice(&weights[at]);
            }
        }
        epoch
    }

    fn record(&mut self, number: u32, loss: f32, validation: Option<Score>) -> Epoch {
        let cost = |score: Option<Score>| match (self.validation?.metric, score?) {
            (Metric::Accuracy, Score { accuracy: Some(accuracy), .. }) => Some(-accuracy),
            (_, score) => Some(score.loss),
        };
        let to_beat = self.best.and_then(|best| cost(best.validation)).unwrap_or(f64::INFINITY);
        let is_best = cost(validation).is_some_and(|cost| cost < to_beat);
        let steps = number.saturating_mul(self.job.steps_per_epoch());
        let epoch = Epoch { number, steps, loss, validation, is_best };
        self.best = Some(epoch).filter(|_| is_best).or(self.best);
        self.epochs.push(epoch);
        epoch
    }

    /// Whether the run is to end here for want of gain.
    pub fn has_stopped(&self) -> bool {
        let without_gain = self.epochs.iter().rev().take_while(|epoch| !epoch.is_best);
        let patience = self.validation.and_then(|it| it.patience);
        patience.is_some_and(|patience| without_gain.count() >= patience as usize)
    }

    /// The epochs so far. Those before a checkpoint are among them if they were validated.
    pub fn epochs(&self) -> &[Epoch] {
        &self.epochs
    }

    /// The best of them.
    pub fn best(&self) -> Option<Epoch> {
        self.best
    }

    /// The best, if the run is to give its weights.
    pub fn kept(&self) -> Option<Epoch> {
        let Validation { patience, keeps_best, .. } = self.validation?;
        self.best.filter(|_| keeps_best.unwrap_or(patience.is_some()))
    }

    /// Turns the job's last `weights` into those of the epoch that is [kept](Watch::kept), if one is.
    /// Take any checkpoint first.
    pub fn restore_best(&self, weights: &mut [f32]) {
        for (at, saved) in places(&self.changing).filter(|_| self.kept().is_some()) {
            weights[at].copy_from_slice(&self.saved[saved]);
        }
    }

    /// The bytes in a checkpoint once so many more `epochs` have ended.
    pub fn checkpoint_len(&self, epochs: u32) -> usize {
        let epochs = self.epochs.len().saturating_add(epochs as usize);
        let words = epochs.saturating_mul(EPOCH).saturating_add(HEAD + self.saved.len());
        let lengths =
            self.validation.map(|_| words).into_iter().chain(self.scaling.iter().map(Vec::len));
        Checkpoint::extended_len(&self.job, lengths.chain(self.privacy.map(|it| it.len())))
    }

    /// [`Checkpoint::encode`], with the epochs and the best weights if the run is validated.
    pub fn checkpoint<E: From<Error>>(
        &self,
        position: Position,
        block: &[f32],
        write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let epochs = self.validation.map(|it| self.encode_epochs(it));
        let epochs = epochs.iter().map(|it| (VALIDATION, [it, bytemuck::cast_slice(&self.saved)]));
        let scaling = self.scaling.iter().map(|it| (SCALING, [bytemuck::cast_slice(it), &[]]));
        let privacy = self.privacy.iter().map(|it| (PRIVACY, [&it[..], &[]]));
        Checkpoint::encode_extended(
            &self.job,
            position,
            block,
            &Vec::from_iter(epochs.chain(scaling).chain(privacy)),
            write,
        )
    }

    fn encode_epochs(&self, Validation { metric, fingerprint, .. }: Validation) -> Vec<u32> {
        let mut words = Vec::from([fingerprint, metric as u32, self.epochs.len() as u32]);
        for &Epoch { number, loss, validation, .. } in &self.epochs {
            let figures = [validation.map(|it| it.loss), validation.and_then(|it| it.accuracy)];
            // Targets disagree on the bits of a NaN.
            let figures = figures.map(|it| it.filter(|it| !it.is_nan()).unwrap_or(f64::NAN));
            words.extend([number, loss.to_bits()]);
            words.extend(figures.into_iter().flat_map(|figure| halves(figure.to_bits())));
        }
        words
    }

    /// [`Watch::checkpoint`] in one piece. Fails with `ResourceExhausted` if there is no memory for it.
    pub fn checkpoint_to_vec(&self, position: Position, block: &[f32]) -> Result<Vec<u8>> {
        let mut bytes = room(self.checkpoint_len(0))?;
        self.checkpoint(position, block, |piece| {
            bytes.extend_from_slice(piece);
            Ok::<_, Error>(())
        })?;
        Ok(bytes)
    }

    /// Takes up where a checkpoint of its job left off, before any epoch of its own. One that was
    /// not validated can go on with validation. Fails, naming the difference, if it is another job's, or
    /// was validated in another way. When to stop, and whether to keep the best, may differ.
    pub fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<()> {
        if checkpoint.privacy != self.privacy {
            return Err(Error::invalid(match checkpoint.privacy {
                None => "the checkpoint is of a run with no privacy",
                Some(_) => {
                    "the checkpoint is of a run with another privacy budget, or spends it over other steps"
                }
            }));
        }
        let Some(mut words) = checkpoint.validation() else {
            // The epoch that it ends has been reported already, but has no score yet.
            let position = checkpoint.position();
            if self.validation.is_none() && self.is_due(position) {
                self.end_epoch(position, &[], None);
            }
            return Ok(());
        };
        checkpoint.check(&self.job)?;
        let uneven = || Error::invalid("the checkpoint's epochs do not add up to their length");
        let [fingerprint, metric, epochs] = words.split_off(HEAD).ok_or_else(uneven)?.record(0);
        let records = words.split_off((epochs as usize).saturating_mul(EPOCH));
        let records = records.filter(|_| words.len() == Self::bytes(&self.job) / 4);
        let records = records.ok_or_else(uneven)?;
        let difference = match self.validation {
            None => Some("the checkpoint is of a run with validation"),
            Some(own) if own.fingerprint != fingerprint => {
                Some("the checkpoint is of a run with other validation rows")
            }
            Some(own) => (own.metric as u32 != metric).then_some(
                "the checkpoint is of a run that chose its best epoch by another metric",
            ),
        };
        difference.map_or(Ok(()), |difference| Err(Error::invalid(difference)))?;
        for start in (0..records.len()).step_by(EPOCH) {
            let [number, loss, a, b, c, d] = records.record(start);
            let [score, accuracy] = [[a, b], [c, d]].map(|it| f64::from_bits(whole(it)));
            let score = Score::new(score, Some(accuracy).filter(|it| !it.is_nan()));
            self.record(number, f32::from_bits(loss), Some(score));
        }
        words.copy_to(&mut self.saved);
        Ok(())
    }
}

/// Each of some ranges, and where it is when they are laid end to end.
fn places(ranges: &[Range<usize>]) -> impl Iterator<Item = (Range<usize>, Range<usize>)> {
    ranges.iter().scan(0, |end, range| {
        *end += range.len();
        Some((range.clone(), *end - range.len()..*end))
    })
}
