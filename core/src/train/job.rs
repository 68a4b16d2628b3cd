//! A checked plan for a run, and the layout of its memory.

use core::{ops::Range, time::Duration};

use super::{
    Dataset, Progress, Rows, Settings,
    batches::Batches,
    layout::{FrozenRuns, Layout, Outputs, Region, Totals, frozen_runs, outputs, sparse_outputs},
};
use crate::{
    data::dataset::Columns,
    error::{Error, Result},
    kernel::Simd,
    launch::{Executable, Signature},
    outfeed::HEADER_BYTES,
    random::{Key, Stream},
    shape::Shape,
    tensor::TensorType,
};

/// The bytes that a run needs, by use. The data set and the executables' own state are not in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Memory {
    /// The parameters.
    pub weights: usize,
    /// The optimizer's state.
    pub optimizer: usize,
    /// The accumulators' sums.
    pub sum: usize,
    /// One gradient for each device, and each replica's sparse gradients.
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
/// All tensors live in one block of `f32`s: the weights, the optimizer's state, the sum, the
/// gradients, and each device's batch and arena.
#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) settings: Settings,
    pub(crate) batches: Batches,
    pub(crate) columns: Columns,
    pub(crate) simd: Simd,
    pub(crate) totals: Totals,
    pub(crate) layout: Layout,
    /// The `f32`s of one device's batch, which its arena follows.
    pub(crate) batch_len: usize,
    devices: u32,
    /// The executable's outfeed consumers, and the `f32`s in the largest item.
    consumers: usize,
    item_len: usize,
    omitted: FrozenRuns,
}

impl Job {
    /// Plans a run that trains `parameters` weights on at most `devices` devices.
    ///
    /// # Errors
    ///
    /// - `InvalidArgument`: a setting is out of range, there is nothing to train or to train on, or
    ///   the executable does not fit the parameters and the data.
    /// - `ResourceExhausted`: the memory could not be addressed on this target, or the outfeed is
    ///   too small for one item.
    #[inline(never)]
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
        let batches = Batches { rows, batch, replicas: settings.replicas.min(batch) };
        let steps = (batches.steps_per_epoch() as usize).saturating_mul(settings.epochs as usize);
        check_count("the run has {} steps, but needs 1 to {}", steps)?;

        let (columns, most_rows) = (Columns::of(dataset)?, batches.cut(0).rows(0) as usize);
        let totals = Totals::of(executable, parameters)?;
        let arena_len = arena_len(executable, &columns, parameters, &totals, most_rows)?;
        let (batch_len, devices) = (columns.len(most_rows)?, devices.min(batches.replicas));
        let times = |words: usize, rows: usize| (words as u64).saturating_mul(rows as u64);
        let pieces = [
            (parameters as u64, 1),
            ((totals.dense + totals.sparse) as u64, settings.optimizer.moments() as u32),
            (totals.flags as u64, 1),
            (totals.gradient() as u64, 1),
            (totals.gradient() as u64, devices),
            (times(totals.staged, most_rows), batches.replicas),
            // One word more lets the accumulator's table of rows be aligned.
            (times(totals.scratch, batch as usize).saturating_add(1), u32::from(totals.sparse > 0)),
            (batch_len.saturating_add(arena_len as u64), devices),
        ];
        let (mut consumers, mut item_len, mut is_reserved) = (0, Progress::ITEM_LEN, false);
        while let Some((consumer, ty)) = executable.consumer(consumers) {
            item_len = item_len.max(ty.shape.elements().unwrap_or(0));
            (consumers, is_reserved) =
                (consumers + 1, is_reserved || consumer == Progress::CONSUMER);
        }
        let item_bytes = item_len.saturating_mul(4).saturating_add(HEADER_BYTES);
        if item_bytes > settings.outfeed_bytes {
            return Err(Error::exhausted(
                "an outfeed item takes {} bytes, but `Settings::outfeed_bytes` is {}",
            )
            .numbers([item_bytes, settings.outfeed_bytes]));
        }
        if is_reserved {
            return Err(Error::invalid("outfeed consumer {} is reserved for progress")
                .numbers([Progress::CONSUMER]));
        }
        let mut job = Self {
            omitted: FrozenRuns::new(),
            layout: Layout::new(&pieces, settings.outfeed_bytes)?,
            simd: settings.simd.unwrap_or_else(Simd::best),
            batch_len: batch_len as usize,
            consumers,
            item_len,
            settings,
            batches,
            columns,
            totals,
            devices,
        };
        job.omit_frozen(executable);
        Ok(job)
    }

    /// Has its checkpoints leave out what `executable` freezes, if the settings ask for that.
    pub(crate) fn omit_frozen(&mut self, executable: &impl Executable) {
        if self.settings.lean_checkpoints {
            self.omitted = frozen_runs(executable, self.weights().len());
        }
    }

    /// The weights that its checkpoints leave out: each run's start, and then its end.
    pub(crate) fn omitted(&self) -> &[u32] {
        &self.omitted
    }

    /// The devices that will have work: no more than there are replicas with rows.
    pub fn devices(&self) -> u32 {
        self.devices
    }

    /// The steps in the whole run.
    pub fn steps(&self) -> u32 {
        self.batches.steps_per_epoch() * self.settings.epochs
    }

    /// The steps in one pass over the data.
    pub fn steps_per_epoch(&self) -> u32 {
        self.batches.steps_per_epoch()
    }

    /// The rows in the first so many steps, counted once in each epoch.
    pub fn samples(&self, steps: u32) -> u64 {
        let (Batches { rows, batch, .. }, each) = (self.batches, self.batches.steps_per_epoch());
        u64::from(steps / each) * u64::from(rows) + u64::from(steps % each * batch)
    }

    /// The `f32`s that a reader of the outfeed needs for the largest item.
    pub fn item_len(&self) -> usize {
        self.item_len
    }

    /// The most rows that one replica has in a step.
    pub fn most_rows(&self) -> usize {
        self.batches.cut(0).rows(0) as usize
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
        self.layout.all(Region::Workspaces).end
    }

    /// Where the weights are in the block.
    pub fn weights(&self) -> Range<usize> {
        self.layout.piece(Region::Weights, 0)
    }

    /// The bytes by use, given those of the host's `tables`.
    pub(crate) fn memory(&self, tables: usize) -> Memory {
        let bytes = |region| 4 * self.layout.all(region).len();
        Memory {
            weights: bytes(Region::Weights),
            optimizer: bytes(Region::Moments) + bytes(Region::Counts),
            sum: bytes(Region::Sum) + bytes(Region::Scratch),
            gradients: bytes(Region::Gradients) + bytes(Region::Staging),
            arenas: bytes(Region::Workspaces),
            outfeed: self.settings.outfeed_bytes,
            tables,
        }
    }

    /// The same job, for a coordinator whose replicas all run elsewhere.
    pub(crate) fn without_arenas(mut self) -> Self {
        self.layout.shrink(Region::Workspaces, self.batch_len);
        self
    }

    pub(crate) fn consumers(&self) -> usize {
        self.consumers
    }

    pub(crate) fn check_block(&self, block: &[f32]) -> Result<()> {
        if block.len() >= self.block_len() {
            return Ok(());
        }
        Err(Error::exhausted("the job needs a block of {} bytes, but has {}")
            .numbers([4 * self.block_len(), 4 * block.len()]))
    }

    pub(crate) fn check_step(&self, step: u32) -> Result<()> {
        if step <= self.steps() {
            return Ok(());
        }
        Err(Error::invalid("step {} is past the end of a run of {} steps")
            .numbers([step, self.steps()]))
    }

    /// Whether each update needs a task that sees the whole gradient.
    pub(crate) fn needs_preparing(&self) -> bool {
        self.totals.flags + self.totals.state + self.totals.sparse > 0
            || self.settings.optimizer.clip().is_some()
    }

    pub(crate) fn rows(&self, step: u32, replica: u32) -> Rows {
        let key =
            Key::new(self.settings.seed, Stream::Shuffle).fold(self.batches.epoch(step).into());
        let positions = self.batches.cut(step).part(replica);
        Rows { positions, shuffle: Some((key, self.batches.rows)), step, simd: self.simd }
    }
}

/// The working memory of a replica that has so many `rows`.
pub(crate) fn arena_len(
    executable: &impl Executable,
    columns: &Columns,
    parameters: usize,
    totals: &Totals,
    rows: usize,
) -> Result<usize> {
    let arguments = &columns.arguments(parameters, rows);
    let ask = |outputs: &[TensorType]| executable.arena_len(&Signature { arguments, outputs });
    // Most jobs have no use for this function's large frame.
    #[inline(never)]
    fn with_sparse(
        dense: &[TensorType],
        sparse: impl Iterator<Item = TensorType>,
        ask: impl Fn(&[TensorType]) -> Result<usize>,
    ) -> Result<usize> {
        // There is room for every table.
        let mut all = Outputs::new();
        dense.iter().for_each(|&ty| _ = all.push(ty));
        sparse.for_each(|ty| _ = all.push(ty));
        ask(&all)
    }
    match &outputs(totals) {
        dense if totals.sparse == 0 => ask(dense),
        dense => with_sparse(dense, sparse_outputs(executable, rows), ask),
    }
}

fn check_count(message: &'static str, count: usize) -> Result<u32> {
    if (1..=Shape::MAX_ELEMENTS).contains(&count) {
        return Ok(count as u32);
    }
    Err(Error::invalid(message).numbers([count, Shape::MAX_ELEMENTS]))
}
