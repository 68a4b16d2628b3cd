//! What a user chooses about a run on threads, and what it gives back.

mod pauses;
mod run;

use std::{fmt, ops::ControlFlow, sync::Arc, time::Duration};

use tallygrad_core::{
    Error, Heap, Result,
    launch::Executable,
    outfeed::Item,
    program::Parameters,
    train::{
        Dataset, Epoch, Job, Memory, Progress, Score, Settings, Validation, Watch, WeightsHash,
    },
};

pub use self::pauses::Paused;
use self::pauses::{Pauses, Save};
use crate::{BoxError, StdRawMutex};

type Session = tallygrad_core::sync::Session<'static, StdRawMutex, Vec<u8>, Heap>;
type Callback = Arc<dyn Fn(Item<'_>) + Send + Sync>;

/// A training run on threads, ready to start.
pub struct Trainer<E, D> {
    executable: E,
    parameters: Parameters,
    dataset: D,
    settings: Settings,
    threads: usize,
    /// The first weights, unless they come from the seed.
    weights: Option<Vec<f32>>,
    checkpoint: Option<Vec<u8>>,
    callbacks: Vec<Callback>,
    validation: Option<Validation>,
    pauses: Pauses,
}

/// What a run produced.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The parameters, one after another in name order: the last ones, or those of the `kept` epoch.
    pub weights: Vec<f32>,
    /// The steps taken, with those before any checkpoint that it resumed from.
    pub steps: u32,
    /// The mean loss over the rows of the last epoch.
    pub loss: f32,
    /// The rows trained on since it started or resumed, counted once in each epoch.
    pub samples: u64,
    /// The time from starting the threads to the end of the last step.
    pub elapsed: Duration,
    /// Why some progress was not delivered: the callback panicked, or never returned.
    pub progress_error: Option<Error>,
    /// Its epochs, if it was validated or had [`Trainer::on_epoch`].
    pub epochs: Vec<Epoch>,
    /// The best of them, if the weights are that one's.
    pub kept: Option<Epoch>,
}

impl Trained {
    /// The fingerprint of the weights.
    pub fn hash(&self) -> WeightsHash {
        WeightsHash::of(&self.weights)
    }

    /// The speed of the run.
    pub fn samples_per_second(&self) -> f64 {
        self.samples as f64 / self.elapsed.as_secs_f64()
    }
}

impl<E, D> Trainer<E, D>
where
    E: Executable + Clone + Send + 'static,
    D: Dataset + Send + Sync + 'static,
{
    /// A run that starts from `parameters`' own initialisation, with a thread for each core.
    pub fn new(executable: E, parameters: &Parameters, dataset: D, settings: Settings) -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let parameters = parameters.clone();
        Self {
            executable,
            parameters,
            dataset,
            settings,
            threads,
            weights: None,
            checkpoint: None,
            callbacks: Vec::new(),
            validation: None,
            pauses: Pauses::default(),
        }
    }

    /// Sets the most threads to use. Each replica has at most one device, and any threads beyond those
    /// share the devices' work, if the executable can use them.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    /// Starts from these weights, and not from any checkpoint that was given before them.
    #[must_use]
    pub fn weights(self, weights: Vec<f32>) -> Self {
        Self { weights: Some(weights), checkpoint: None, ..self }
    }

    /// Goes on from a checkpoint, to the weights that an unbroken run ends on. The run fails, naming
    /// the difference, if the checkpoint is damaged or is of another job. A lean one takes its frozen
    /// weights from an earlier call of [`Trainer::weights`], or else from the seed.
    #[must_use]
    pub fn resume(self, checkpoint: Vec<u8>) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// Passes a checkpoint to `save` about once in `every`, or less often if saving would take over a
    /// tenth of the time. It is called on the thread that runs, and its error or panic ends the run.
    /// [`write_atomically`](crate::write_atomically) stores one safely.
    #[must_use]
    pub fn on_checkpoint(
        mut self,
        every: Duration,
        save: impl FnMut(&[u8]) -> Result<(), BoxError> + Send + 'static,
    ) -> Self {
        self.pauses.save = Some((every, Save::Bytes(Box::new(save))));
        self
    }

    /// [`Trainer::on_checkpoint`] with no copy of the run in memory: the devices wait while `save`
    /// writes it. It takes the place of that callback.
    #[must_use]
    pub fn on_pause(
        mut self,
        every: Duration,
        save: impl FnMut(Paused<'_>) -> Result<(), BoxError> + Send + 'static,
    ) -> Self {
        self.pauses.save = Some((every, Save::InPlace(Box::new(save))));
        self
    }

    /// If a run that [keeps its best epoch](Validation::keep_best) fails after that epoch, as when it
    /// diverges, `salvage` is given the epoch and its weights before the error is returned.
    #[must_use]
    pub fn on_failure(mut self, salvage: impl FnOnce(Epoch, Vec<f32>) + Send + 'static) -> Self {
        self.pauses.salvage = Some(Box::new(salvage));
        self
    }

    /// Gives the weights to `score` after each epoch, and follows the `validation`'s rules. It is
    /// called on the thread that runs, and its error or panic ends the run.
    /// [`Model::score`](tallygrad_core::train::Model::score) is the usual way to find one.
    #[must_use]
    pub fn validate(
        mut self,
        validation: Validation,
        score: impl FnMut(&[f32]) -> Result<Score> + Send + 'static,
    ) -> Self {
        self.validation = Some(validation);
        self.pauses.score = Some(Box::new(score));
        self
    }

    /// Calls `callback` after each epoch and its validation, on the thread that runs. `Break` ends the
    /// run there, as a success.
    #[must_use]
    pub fn on_epoch(
        mut self,
        callback: impl FnMut(&Epoch, Paused<'_>) -> ControlFlow<()> + Send + 'static,
    ) -> Self {
        self.pauses.on_epoch = Some(Box::new(callback));
        self
    }

    /// Ends the run early, between two steps, once `stop` says so. It is asked twenty times a second.
    #[must_use]
    pub fn stop_when(mut self, stop: impl FnMut() -> bool + Send + 'static) -> Self {
        self.pauses.stop = Some(Box::new(stop));
        self
    }

    /// Calls `callback` for each replica of each step, off the devices' threads. Each device's calls
    /// come in order. A callback that falls far behind holds the devices up. One that panics does not
    /// end the run: see [`Trained::progress_error`].
    #[must_use]
    pub fn on_progress(self, callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.on_any_item(move |item| Progress::from_item(&item).into_iter().for_each(&callback))
    }

    /// Like [`Trainer::on_progress`], for the items that the executable sends to `consumer`.
    #[must_use]
    pub fn on_outfeed(
        self,
        consumer: u32,
        callback: impl Fn(Item<'_>) + Send + Sync + 'static,
    ) -> Self {
        self.on_any_item(move |item| {
            (item.consumer == consumer).then_some(item).into_iter().for_each(&callback)
        })
    }

    fn on_any_item(mut self, callback: impl Fn(Item<'_>) + Send + Sync + 'static) -> Self {
        self.callbacks.push(Arc::new(callback));
        self
    }

    /// The plan of the run. The errors are those of [`Job::new`].
    pub fn job(&self) -> Result<Job> {
        self.plan().map(|(job, ..)| job)
    }

    /// The threads that will have work. Fails as [`Trainer::job`] does.
    pub fn threads_used(&self) -> Result<usize> {
        self.plan().map(|(job, _, each)| job.devices() as usize * each)
    }

    /// The job, its executable, and the threads that each device has.
    fn plan(&self) -> Result<(Job, E, usize)> {
        let devices = self.threads.min(Settings::MAX_REPLICAS as usize) as u32;
        let (parameters, mut executable) = (self.parameters.elements(), self.executable.clone());
        let plan = |executable: &E| {
            Job::new(self.settings, parameters, executable, &self.dataset, devices)
        };
        let alone = plan(&executable)?;
        let spare = self.threads / alone.devices() as usize;
        let each = executable.allow_threads(spare, alone.most_rows());
        Ok((if each > 1 { plan(&executable)? } else { alone }, executable, each))
    }

    /// The bytes that the run works in, all allocated before its first step. With validation, the
    /// weights that are not frozen count twice, for the best ones. Threads' stacks and what the
    /// callbacks take are not in it. Fails as [`Trainer::job`] does.
    pub fn memory(&self) -> Result<Memory> {
        let job = self.job()?;
        let mut memory = Session::memory(&job);
        memory.weights += self.validation.map_or(0, |_| Watch::bytes(&job));
        Ok(memory)
    }

    /// Trains, and returns when the run is over.
    ///
    /// # Errors
    ///
    /// Those of [`Trainer::job`], or the run's first failure, with its device as the
    /// [`Error::origin`]: the executable's error or panic, a loss or gradient that is not finite, or a
    /// step that missed its deadline.
    ///
    /// `NotFinite` is also the code for a next state, a sum or an update that is NaN or infinite.
    /// Time while the process was stopped does not count towards a deadline.
    ///
    /// A thread cannot be killed. One that is stuck in your code is left behind, and keeps the run's
    /// memory alive until it returns.
    pub fn run(self) -> Result<Trained> {
        self.run_then(u32::MAX, |_| ()).map(|(trained, ())| trained)
    }

    /// Like [`Trainer::run`], but stops once `steps` have been taken since the very start. It also
    /// gives the checkpoint to [`Trainer::resume`] from. Pass `u32::MAX` to get the last checkpoint
    /// of a run that [`Trainer::stop_when`] may end.
    pub fn run_until(self, steps: u32) -> Result<(Trained, Vec<u8>)> {
        let (trained, checkpoint) = self.run_then(steps, |run| run.checkpoint())?;
        Ok((trained, checkpoint?))
    }
}

impl<E, D> fmt::Debug for Trainer<E, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trainer")
            .field("settings", &self.settings)
            .field("threads", &self.threads)
            .finish_non_exhaustive()
    }
}
