//! A worker's round: some steps of ordinary training, on its own data, from the run's weights.

use core::{num::NonZeroU32, task::Poll};

use crate::{
    data::{Dataset, MAX_COLUMNS},
    error::Result,
    launch::{Executable, Status},
    outfeed::Discard,
    table::Fixed,
    time::Instant,
    train::{Coordinator, Job, Position, Settings, Worker},
};

#[derive(Debug)]
pub(crate) struct Local<E, D> {
    steps: u32,
    coordinator: Coordinator<Fixed<{ MAX_COLUMNS + 3 }>>,
    worker: Worker<E, D>,
}

impl<E: Executable, D: Dataset> Local<E, D> {
    /// A round is so many `steps` or else the epochs of the settings.
    pub(crate) fn new(
        settings: Settings,
        steps: Option<NonZeroU32>,
        parameters: usize,
        executable: E,
        dataset: D,
    ) -> Result<Self> {
        let per_epoch = dataset.rows().div_ceil(settings.batch.max(1)).max(1);
        let settings = match steps {
            Some(steps) => settings.epochs((steps.get() as usize).div_ceil(per_epoch) as u32),
            None => settings,
        };
        let job = Job::new(settings.replicas(1), parameters, &executable, &dataset, 1)?;
        Ok(Self {
            steps: steps.map_or(job.steps(), NonZeroU32::get),
            coordinator: Coordinator::new(job.clone())?,
            worker: Worker::new(job, executable, dataset),
        })
    }

    pub(crate) fn job(&self) -> &Job {
        self.worker.job()
    }

    /// The rows of its data set, which are the weight of its update.
    pub(crate) fn rows(&self) -> u32 {
        self.job().batches.rows
    }

    /// Begins a round from the weights in `block`, with a fresh optimizer and its own shuffles.
    pub(crate) fn start(&mut self, seed: u64, block: &mut [f32]) -> Result<()> {
        self.worker.reseed(seed);
        let job = self.worker.job();
        job.check_block(block)?;
        block[job.weights().end..job.block_len()].fill(0.0);
        self.coordinator = Coordinator::new(job.clone())?;
        self.coordinator.resume(Position::default(), self.steps)
    }

    /// Works for about `budget` arithmetic operations. It is ready with the round's loss.
    pub(crate) fn poll(&mut self, block: &mut [f32], budget: usize) -> Poll<Result<f32>> {
        // The run's own deadline bounds a round, so this clock stands still.
        if let Some(task) = self.coordinator.poll_task(0, Instant::ZERO) {
            self.worker.start(task);
        }
        if self.worker.poll(block, &mut Discard, budget) == Status::Done
            && let Some(report) = self.worker.report()
        {
            self.coordinator.handle_report(report);
        }
        self.coordinator.poll_outcome().map_ok(|outcome| outcome.loss)
    }
}
