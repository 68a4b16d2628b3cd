//! A checked plan for a run, and the layout of its memory.

use core::{ops::Range, time::Duration};

use super::{
    Dataset, Rows, Settings,
    dataset::{Columns, LINE},
    schedule::Schedule,
};
use crate::{
    error::{Error, Result},
    kernel::Simd,
    launch::{Executable, Signature},
    random::{Key, Stream},
    shape::Shape,
    tensor::TensorType,
};

/// The bytes that a run needs, by use. The data set and the executables' own state are not in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// The parameters.
    pub weights: usize,
    /// The optimizer's moments.
    pub optimizer: usize,
    /// The accumulator's sum.
    pub sum: usize,
    /// One gradient for each device.
    pub gradients: usize,
    /// One batch and one arena for each device.
    pub arenas: usize,
    /// The outfeed's queue.
    pub outfeed: usize,
    /// The machines' tables and state.
    pub tables: usize,
}

impl Memory {
    /// All of it.
    pub fn total(&self) -> usize {
        self.weights
            + self.optimizer
            + self.sum
            + self.gradients
            + self.arenas
            + self.outfeed
            + self.tables
    }
}

/// Settings that have been checked against an executable, a data set and a number of devices.
///
/// All tensors live in one block of `f32`s: the weights, each moment, the sum and each device's
/// gradient, and then each device's batch and arena.
#[derive(Clone, Debug)]
pub struct Job {
    pub(super) settings: Settings,
    pub(super) schedule: Schedule,
    pub(super) columns: Columns,
    pub(super) simd: Simd,
    parameters: usize,
    devices: u32,
    /// The `f32`s of one device's batch, and of its batch and arena together.
    pub(super) batch_len: usize,
    workspace_len: usize,
}

impl Job {
    /// Plans a run that trains `parameters` weights on at most `devices` devices.
    ///
    /// # Errors
    ///
    /// - `InvalidArgument`: a setting is out of range, there is nothing to train or to train on, or
    ///   the executable does not fit the parameters and the data.
    /// - `ResourceExhausted`: the memory could not be addressed on this target.
    pub fn new(
        settings: Settings,
        parameters: usize,
        executable: &impl Executable,
        dataset: &impl Dataset,
        devices: u32,
    ) -> Result<Self> {
        settings.check()?;
        let rows = check_count("the data set has {} rows, but needs 1 to {}", dataset.rows())?;
        check_count("the model has {} parameters, but needs 1 to {}", parameters)?;
        check_count("the run has {} devices, but needs 1 to {}", devices as usize)?;
        let batch = settings.batch.min(rows as usize) as u32;
        let schedule = Schedule { rows, batch, replicas: settings.replicas.min(batch) };
        let steps = (schedule.steps_per_epoch() as usize).saturating_mul(settings.epochs as usize);
        check_count("the run has {} steps, but needs 1 to {}", steps)?;

        let (columns, most_rows) = (Columns::of(dataset)?, schedule.cut(0).part(0).len());
        let arguments = columns.arguments(parameters, most_rows);
        let arena_len = executable
            .arena_len(&Signature { arguments: &arguments, outputs: &outputs(parameters) })?;
        let (batch_len, devices) = (columns.len(most_rows)?, devices.min(schedule.replicas));
        let workspace_len = batch_len
            .saturating_add((arena_len as u64).div_ceil(LINE as u64).saturating_mul(LINE as u64));
        let vectors = (4 + u64::from(devices)) * parameters.next_multiple_of(LINE) as u64;
        let words = workspace_len.saturating_mul(devices.into()).saturating_add(vectors);
        if words.saturating_mul(4).saturating_add(settings.outfeed_bytes as u64) > isize::MAX as u64
        {
            return Err(Error::exhausted("the job needs more memory than this target can address"));
        }
        let simd = settings.simd.unwrap_or_else(Simd::best);
        let (batch_len, workspace_len) = (batch_len as usize, workspace_len as usize);
        Ok(Self {
            settings,
            schedule,
            columns,
            simd,
            parameters,
            devices,
            batch_len,
            workspace_len,
        })
    }

    /// The devices that will have work: no more than there are replicas with rows.
    pub fn devices(&self) -> u32 {
        self.devices
    }

    /// The steps in the whole run.
    pub fn steps(&self) -> u32 {
        self.schedule.steps_per_epoch() * self.settings.epochs
    }

    /// The rows in the whole run, counted once in each epoch.
    pub fn samples(&self) -> u64 {
        u64::from(self.schedule.rows) * u64::from(self.settings.epochs)
    }

    /// The seed of the settings.
    pub fn seed(&self) -> u64 {
        self.settings.seed
    }

    /// How long one step may take.
    pub fn deadline(&self) -> Duration {
        self.settings.deadline
    }

    /// The `f32`s in the block. It must start out as zeros, but for the weights.
    pub fn block_len(&self) -> usize {
        self.workspace(self.devices).start
    }

    /// Where the weights are in the block.
    pub fn weights(&self) -> Range<usize> {
        self.vector(0)
    }

    /// The bytes by use, given those of the host's `tables`.
    pub(crate) fn memory(&self, tables: usize) -> Memory {
        let (vector, devices) = (4 * self.stride(), self.devices as usize);
        Memory {
            weights: vector,
            optimizer: vector * self.settings.optimizer.moments(),
            sum: vector,
            gradients: vector * devices,
            arenas: 4 * self.workspace_len * devices,
            outfeed: self.settings.outfeed_bytes,
            tables,
        }
    }

    /// Where one of the optimizer's moments is, if it has that many.
    pub(super) fn moment(&self, index: usize) -> Option<Range<usize>> {
        (index < self.settings.optimizer.moments()).then(|| self.vector(1 + index))
    }

    pub(super) fn sum(&self) -> Range<usize> {
        self.vector(1 + self.settings.optimizer.moments())
    }

    pub(super) fn gradient(&self, device: u32) -> Range<usize> {
        self.vector(2 + self.settings.optimizer.moments() + device as usize)
    }

    pub(super) fn workspace(&self, device: u32) -> Range<usize> {
        let start = self.gradient(self.devices).start + device as usize * self.workspace_len;
        start..start + self.workspace_len
    }

    /// The distance from one vector in the block to the next.
    pub(super) fn stride(&self) -> usize {
        self.parameters.next_multiple_of(LINE)
    }

    pub(super) fn rows(&self, step: u32, replica: u32) -> Rows {
        let key =
            Key::new(self.settings.seed, Stream::Shuffle).fold(self.schedule.epoch(step).into());
        let positions = self.schedule.cut(step).part(replica);
        Rows { positions, shuffle: Some((key, self.schedule.rows)), simd: self.simd }
    }

    fn vector(&self, index: usize) -> Range<usize> {
        index * self.stride()..index * self.stride() + self.parameters
    }
}

/// The outputs of an executable that trains.
pub(super) fn outputs(parameters: usize) -> [TensorType; 2] {
    [TensorType::f32([parameters]), TensorType::f32(Shape::SCALAR)]
}

fn check_count(message: &'static str, count: usize) -> Result<u32> {
    if (1..=Shape::MAX_ELEMENTS).contains(&count) {
        return Ok(count as u32);
    }
    Err(Error::invalid(message).numbers([count, Shape::MAX_ELEMENTS]))
}
