//! A checked plan for a run, and the layout of its memory.

use core::{ops::Range, time::Duration};

use super::{
    batches::Batches,
    layout::{Layout, Pieces, Region},
    progress::{Outcome, Position, Progress},
    replica::arena_len,
    settings::Settings,
    tensors::{FrozenRuns, Totals, frozen_runs, trainables},
};
use crate::{
    data::{Dataset, Rows, dataset::Columns},
    error::{Error, Result},
    kernel::{Simd, check_mode},
    launch::{Context, Executable, Trainable},
    outfeed::HEADER_BYTES,
    parts,
    random::{Key, Stream},
    shape::Shape,
};

/// The bytes that a run needs, by use. The data set and the executables' own state are not in it.
///
/// With `T` trained weights, none of them sparse, `S` of state and `F` frozen:
///
/// | Use | `f32`s |
/// |---|---|
/// | Weights | `T + S + F`, of which threads share one copy |
/// | The sum | `T + S` |
/// | Optimizer | None for SGD, `T` with momentum, and `2T` for Adam |
/// | Each device | `T + S` for its gradient, one replica's rows, and the executable's arena |
///
/// For most programs, the arena holds only a few rows at a time.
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
    /// One gradient for each device, and each replica's sparse gradients. A lone replica writes its
    /// dense one straight to the sum.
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
    items: Items,
    omitted: FrozenRuns,
}

/// What a job sends to the outfeed.
#[derive(Clone, Copy, Debug)]
struct Items {
    /// The executable's consumers.
    consumers: usize,
    /// The `f32`s in the largest item.
    len: usize,
}

impl Items {
    const PROGRESS: Self = Self { consumers: 0, len: Progress::ITEM_LEN };

    fn of(executable: &impl Executable, outfeed_bytes: usize) -> Result<Self> {
        let mut items = Self::PROGRESS;
        while let Some((consumer, ty)) = executable.consumer(items.consumers) {
            if consumer == Progress::CONSUMER {
                let error = Error::invalid("outfeed consumer {} is reserved for progress");
                return Err(error.numbers([consumer]));
            }
            items.consumers += 1;
            items.len = items.len.max(ty.shape.elements().unwrap_or(0));
        }
        let bytes = items.len.saturating_mul(4).saturating_add(HEADER_BYTES);
        if bytes > outfeed_bytes {
            let message = "an outfeed item takes {} bytes, but `Settings::outfeed_bytes` is {}";
            return Err(Error::exhausted(message).numbers([bytes, outfeed_bytes]));
        }
        Ok(items)
    }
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
    /// - `FailedPrecondition`: the standard [`FloatMode`](crate::FloatMode) cannot be had.
    #[inline(never)]
    pub fn new(
        settings: Settings,
        parameters: usize,
        executable: &impl Executable,
        dataset: &impl Dataset,
        devices: u32,
    ) -> Result<Self> {
        settings.check().and_then(|()| check_mode())?;
        let rows = check_count("the data set has {} rows, but needs 1 to {}", dataset.rows())?;
        check_count("the model has {} parameters, but needs 1 to {}", parameters)?;
        check_count("the run has {} devices, but needs 1 to {}", devices as usize)?;
        let batch = settings.batch.min(rows as usize) as u32;
        let batches = Batches { rows, batch, replicas: settings.replicas.min(batch) };
        let steps = (batches.steps_per_epoch() as usize).saturating_mul(settings.epochs as usize);
        check_count("the run has {} steps, but needs 1 to {}", steps)?;
        #[cfg(feature = "alloc")]
        let settings = settings.fit_schedule(batches.steps_per_epoch())?;

        let (columns, most_rows) = (Columns::of(dataset)?, batches.cut(0).rows(0) as usize);
        let tensors = trainables(executable, parameters);
        let totals = Totals::of(tensors.clone(), parameters)?;
        let arena_len = arena_len(executable, &columns, parameters, &totals, most_rows)?;
        let (batch_len, devices) = (columns.words(most_rows)?, devices.min(batches.replicas));
        let items = Items::of(executable, settings.outfeed_bytes)?;
        let each_device = |len| Pieces::many(devices as usize, len);
        let layout = Layout::new(settings.outfeed_bytes, |region| match region {
            Region::Weights => Pieces::one(parameters),
            Region::Moments => moments(&settings, &totals),
            Region::Counts => Pieces::one(totals.flags),
            Region::Sum => Pieces::one(totals.gradient()),
            Region::Gradients if batches.replicas == 1 => Pieces::NONE,
            Region::Gradients => each_device(totals.gradient()),
            Region::Staging => {
                Pieces::many(batches.replicas as usize, totals.staged.saturating_mul(most_rows))
            }
            Region::Scratch if totals.sparse == 0 => Pieces::NONE,
            // One word more lets the accumulator's table of rows be aligned.
            Region::Scratch => {
                Pieces::one(totals.scratch.saturating_mul(batch as usize).saturating_add(1))
            }
            Region::Workspaces => each_device(batch_len.saturating_add(arena_len)),
        })?;
        Ok(Self {
            settings,
            batches,
            columns,
            simd: settings.simd.unwrap_or_else(Simd::best),
            totals,
            layout,
            batch_len,
            devices,
            items,
            omitted: omitted(&settings, tensors, parameters),
        })
    }

    /// Plans a run whose gradients come from elsewhere: each epoch is one step, a federated round.
    /// Its block has the weights, the optimizer's state and the `buffers` for workers' results. Each
    /// of those has room for all the weights.
    pub(crate) fn of_rounds(
        settings: Settings,
        parameters: usize,
        tensors: impl Iterator<Item = Trainable> + Clone,
        buffers: Pieces,
    ) -> Result<Self> {
        settings.check().and_then(|()| check_mode())?;
        check_count("the model has {} parameters, but needs 1 to {}", parameters)?;
        check_count("the run has {} steps, but needs 1 to {}", settings.epochs as usize)?;
        #[cfg(feature = "alloc")]
        let settings = settings.fit_schedule(1)?;
        let totals = Totals::of(tensors.clone(), parameters)?;
        let layout = Layout::new(0, |region| match region {
            Region::Weights => Pieces::one(parameters),
            Region::Moments => moments(&settings, &totals),
            Region::Staging => buffers,
            _ => Pieces::NONE,
        })?;
        Ok(Self {
            settings,
            batches: Batches { rows: 1, batch: 1, replicas: 1 },
            columns: Columns::default(),
            simd: settings.simd.unwrap_or_else(Simd::best),
            totals,
            layout,
            batch_len: 0,
            devices: 1,
            items: Items::PROGRESS,
            omitted: omitted(&settings, tensors, parameters),
        })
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
        self.items.len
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

    /// What a run that ends at `position` has done.
    #[inline(always)]
    pub fn outcome(&self, position: Position) -> Outcome {
        let Position { step, loss } = position;
        let in_epoch = self.samples(step.saturating_sub(1) % self.steps_per_epoch() + 1) as u32;
        Outcome { steps: step, loss: (loss / f64::from(in_epoch)) as f32, position }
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

    /// [`Job::block_len`], if each device's arena had so many elements.
    #[cfg(feature = "alloc")]
    pub(crate) fn block_len_with(&self, arena_len: usize) -> usize {
        let each =
            self.batch_len.saturating_add(arena_len).next_multiple_of(crate::data::dataset::LINE);
        self.layout
            .all(Region::Workspaces)
            .start
            .saturating_add(each.saturating_mul(self.devices as usize))
    }

    /// The weights that its checkpoints leave out: each run's start, and then its end.
    pub(crate) fn omitted(&self) -> &[u32] {
        &self.omitted
    }

    /// The handles that a step's launch names: each replica's weights, columns, gradient and loss.
    pub(crate) fn operands(&self) -> usize {
        self.batches.replicas as usize * (self.columns.count() + 3)
    }

    pub(crate) fn consumers(&self) -> usize {
        self.items.consumers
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

    /// The parts of the core that its updates take.
    pub(crate) fn parts(&self) -> u32 {
        self.settings.optimizer.parts() | if self.totals.sparse > 0 { parts::TABLES } else { 0 }
    }

    /// Whether each update needs a task that sees the whole gradient.
    pub(crate) fn needs_preparing(&self) -> bool {
        let Totals { flags, state, sparse, .. } = self.totals;
        flags + state + sparse > 0 || self.settings.optimizer.clips()
    }

    /// Writes a replica's rows to the start of its device's `workspace`.
    pub(crate) fn gather(
        &self,
        dataset: &impl Dataset,
        context: &Context,
        workspace: &mut [f32],
    ) -> Result<()> {
        let (step, batches) = (context.step as u32, self.batches);
        let key = Key::new(self.settings.seed, Stream::Shuffle).fold(batches.epoch(step).into());
        let positions = batches.cut(step).part(context.replica);
        let rows = Rows { positions, shuffle: Some((key, batches.rows)), step, simd: self.simd };
        self.columns.gather(dataset, rows, workspace)
    }
}

/// The optimizer keeps nothing for frozen weights or for state.
fn moments(settings: &Settings, totals: &Totals) -> Pieces {
    Pieces::many(settings.optimizer.moments(), totals.dense + totals.sparse)
}

fn omitted(
    settings: &Settings,
    tensors: impl Iterator<Item = Trainable>,
    parameters: usize,
) -> FrozenRuns {
    if settings.lean_checkpoints { frozen_runs(tensors, parameters) } else { FrozenRuns::new() }
}

pub(crate) fn check_count(message: &'static str, count: usize) -> Result<u32> {
    if (1..=Shape::MAX_ELEMENTS).contains(&count) {
        return Ok(count as u32);
    }
    Err(Error::invalid(message).numbers([count, Shape::MAX_ELEMENTS]))
}
