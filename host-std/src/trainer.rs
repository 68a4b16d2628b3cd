//! Drives a training session with a thread for each device and for each device's outfeed.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use tallygrad_core::{
    Code, Error, Heap, Result,
    launch::Executable,
    outfeed::{Item, Outfeed, WhenFull},
    program::Parameters,
    train::{
        Checkpoint, Dataset, Job, Memory, Outcome, Position, Progress, Report, Settings,
        WeightsHash, Worker,
    },
};

use crate::{
    BoxError, StdRawMutex,
    clock::Clock,
    park::{block_on, block_on_eagerly, timer},
    threads::{Threads, catch},
};

type Session = tallygrad_core::sync::Session<'static, StdRawMutex, Vec<u8>, Heap>;
type Callback = Arc<dyn Fn(Item<'_>) + Send + Sync>;
type Save = Box<dyn FnMut(&[u8]) -> Result<(), BoxError> + Send>;

/// How long a device stays awake for its next task.
const PATIENCE: Duration = Duration::from_micros(500);
/// How long progress may gather before its reader is woken.
const LINGER: Duration = Duration::from_millis(20);
/// How often the deadline is checked.
const TICK: Duration = Duration::from_millis(50);
/// How long a run that is over waits for threads that are still in the user's code.
const GRACE: Duration = Duration::from_millis(500);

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
    pauses: Pauses,
}

/// What a run produced.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trained {
    /// The parameters, one after another in name order.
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
            pauses: Pauses::default(),
        }
    }

    /// Sets the most devices to use. There are never more than there are replicas.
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
        self.pauses.save = Some((every, Box::new(save)));
        self
    }

    /// Ends the run early, between two steps, once `stop` says so. It is asked twenty times a second.
    #[must_use]
    pub fn stop_when(mut self, stop: impl FnMut() -> bool + Send + 'static) -> Self {
        self.pauses.stop = Some(Box::new(stop));
        self
    }

    /// Calls `callback` for each replica of each step, off the devices' threads. Each device's calls
    /// come in order. A callback that falls far behind holds the devices up.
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
        let devices = self.threads.min(Settings::MAX_REPLICAS as usize) as u32;
        Job::new(
            self.settings,
            self.parameters.elements(),
            &self.executable,
            &self.dataset,
            devices,
        )
    }

    /// The bytes that the run works in, all allocated before its first step. Threads' stacks and
    /// the copy of the weights that it returns are not in it. Fails as [`Trainer::job`] does.
    pub fn memory(&self) -> Result<Memory> {
        self.job().map(|job| Session::memory(&job))
    }

    /// Trains, and returns when the run is over.
    ///
    /// # Errors
    ///
    /// Those of [`Trainer::job`], or the run's first failure, with its device as the
    /// [`Error::origin`]: the executable's error or panic, a loss or gradient that is not finite, or a
    /// step that missed its deadline.
    pub fn run(self) -> Result<Trained> {
        self.train(u32::MAX).map(|(trained, ..)| trained)
    }

    /// Like [`Trainer::run`], but stops once `steps` have been taken since the very start. It also
    /// gives the checkpoint to [`Trainer::resume`] from.
    pub fn run_until(self, steps: u32) -> Result<(Trained, Vec<u8>)> {
        let (trained, session, position) = self.train(steps)?;
        Ok((trained, encode(&session, position)?))
    }

    fn train(mut self, stop: u32) -> Result<(Trained, Arc<Session>, Position)> {
        let (has_reader, pauses) = (!self.callbacks.is_empty(), std::mem::take(&mut self.pauses));
        let when_full = if has_reader { WhenFull::Stall } else { WhenFull::Drop };
        let session = Arc::new(Session::allocate(self.job()?, when_full)?);
        session.register(&self.executable, when_full)?;
        let first = session.with_block(|block| self.initialise(session.job(), block))??;
        session.coordinator().lock(|coordinator| coordinator.resume(first, stop))?;

        let (clock, mut threads, start) =
            (Arc::new(Clock::start()), Threads::new(), Instant::now());
        if let Err(error) = catch(|| self.spawn(&session, &clock, &mut threads)).flatten() {
            session.coordinator().lock(|coordinator| coordinator.abort(error));
        }
        let outcome = watch(&session, &clock, pauses, stop);
        let (elapsed, job) = (start.elapsed(), session.job());

        let limit = if outcome.is_ok() { job.deadline() } else { GRACE };
        let progress_error =
            has_reader.then(|| block_on(session.outfeed().drain(timer(limit))).err()).flatten();
        threads.join(GRACE);
        let Outcome { steps, loss, position, .. } = outcome?;
        let weights = session.with_block(|block| block[job.weights()].to_vec())?;
        let samples = job.samples(steps) - job.samples(first.step());
        Ok((Trained { weights, steps, loss, samples, elapsed, progress_error }, session, position))
    }

    fn initialise(&self, job: &Job, block: &mut [f32]) -> Result<Position> {
        let checkpoint = self.checkpoint.as_deref().map(Checkpoint::load).transpose()?;
        if checkpoint.is_none_or(|checkpoint| checkpoint.is_lean()) {
            let first = &mut block[job.weights()];
            match &self.weights {
                Some(given) if given.len() == first.len() => first.copy_from_slice(given),
                Some(given) => {
                    let message =
                        format!("the model has {} weights, not {}", first.len(), given.len());
                    return Err(Error::with_cause(Code::InvalidArgument, message));
                }
                None => self.parameters.initialise(job.seed(), first)?,
            }
        }
        checkpoint.map_or(Ok(Position::default()), |checkpoint| checkpoint.restore(job, block))
    }

    fn spawn(
        self,
        session: &Arc<Session>,
        clock: &Arc<Clock>,
        threads: &mut Threads,
    ) -> Result<()> {
        let dataset = Arc::new(self.dataset);
        for device in 0..session.job().devices() {
            if !self.callbacks.is_empty() {
                let (session, callbacks) = (session.clone(), self.callbacks.clone());
                threads.spawn(format!("outfeed {device}"), move || {
                    read_outfeed(&session, device, &callbacks)
                })?;
            }
            let (session, clock, dataset) = (session.clone(), clock.clone(), dataset.clone());
            let executable = self.executable.clone();
            threads.spawn(format!("device {device}"), move || {
                let mut worker = Worker::new(session.job().clone(), executable, &*dataset);
                let work = session.run_device(device, &mut worker, usize::MAX, || clock.now());
                if let Err(error) = catch(|| block_on_eagerly(PATIENCE, work)) {
                    let report = Report::failure(device, error);
                    session.coordinator().lock(|coordinator| coordinator.handle_report(report));
                }
            })?;
        }
        Ok(())
    }
}

/// Tells the coordinator the time until the run is over.
fn watch(session: &Session, clock: &Clock, mut pauses: Pauses, stop: u32) -> Result<Outcome> {
    loop {
        let asleep = clock.now();
        let tick = match pauses.attend(session, stop) {
            Ok(true) => Duration::from_millis(1),
            Ok(false) => TICK,
            Err(error) => {
                session.coordinator().lock(|coordinator| coordinator.abort(error.clone()));
                session.outfeed().lock(Outfeed::shut_down);
                return Err(error);
            }
        };
        if let Some(outcome) =
            block_on(session.outcome(timer(tick), || clock.after_sleep(asleep, tick)))
        {
            return outcome;
        }
    }
}

/// What a run does between two steps: it saves a checkpoint now and then, and it may stop early.
#[derive(Default)]
struct Pauses {
    save: Option<(Duration, Save)>,
    stop: Option<Box<dyn FnMut() -> bool + Send>>,
    /// When the last save ended, and how long it took.
    last: Option<(Instant, Duration)>,
    stopping: bool,
}

impl Pauses {
    /// Asks for a pause if one is due, and uses it if it has come. Says whether one is awaited.
    /// The run is to end before step `end`.
    fn attend(&mut self, session: &Session, end: u32) -> Result<bool> {
        if let Some(stop) = self.stop.as_mut().filter(|_| !self.stopping) {
            self.stopping = catch(stop)?;
        }
        let (since, took) = *self.last.get_or_insert_with(|| (Instant::now(), Duration::ZERO));
        let is_due = |(every, _): &(Duration, _)| since.elapsed() >= (*every).max(9 * took);
        if !self.stopping && !self.save.as_ref().is_some_and(is_due) {
            return Ok(false);
        }
        let Some(position) = session.coordinator().lock(|coordinator| coordinator.pause()) else {
            return Ok(true);
        };
        let (start, end) = (Instant::now(), if self.stopping { position.step() } else { end });
        let saving = self.save.as_mut().filter(|_| !self.stopping);
        let saving = saving.map(|(_, save)| Ok::<_, Error>((save, encode(session, position)?)));
        let saving = saving.transpose()?;
        // The devices go on while the bytes are stored.
        session.coordinator().lock(|coordinator| coordinator.resume(position, end))?;
        if let Some((save, bytes)) = saving {
            catch(|| save(&bytes))?.map_err(|error| Error::with_cause(Code::Failed, error))?;
            self.last = Some((Instant::now(), start.elapsed()));
        }
        Ok(false)
    }
}

/// The checkpoint of a run that is between two steps.
fn encode(session: &Session, position: Position) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(Checkpoint::encoded_len(session.job()));
    let append = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok::<_, Error>(())
    };
    session.with_block(|block| Checkpoint::encode(session.job(), position, block, append))??;
    Ok(bytes)
}

fn read_outfeed(session: &Session, device: u32, callbacks: &[Callback]) {
    // One callback's panic does not keep the item from the others.
    let deliver = |item: Item<'_>| {
        callbacks.iter().map(|callback| catch(|| callback(item))).fold(Ok(()), Result::and)
    };
    let buffer = &mut vec![0.0; session.job().item_len()];
    if let Err(error) =
        block_on(session.outfeed().listen(device, buffer, || timer(LINGER), deliver))
    {
        session.coordinator().lock(|coordinator| coordinator.abort(error.at(device, None)));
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
