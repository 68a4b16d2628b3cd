//! Drives a training session with a thread for each device and for each device's outfeed.

use std::{
    sync::{
        Arc,
        mpsc::{Sender, channel},
    },
    task::Poll,
    time::{Duration, Instant},
};

use tallygrad_core::{
    Code, Error, Result,
    launch::Executable,
    outfeed::{Item, Outfeed, WhenFull},
    train::{Checkpoint, Dataset, Job, Outcome, Position, Report, Watch, Worker},
};

use super::{
    Callback, Paused, Session, Trained, Trainer,
    pauses::{Pauses, paused},
};
use crate::{
    clock::Clock,
    crew::Helpers,
    park::{block_on, block_on_eagerly, timer},
    threads::{Threads, catch},
};

/// How long a device stays awake for its next task.
const PATIENCE: Duration = Duration::from_micros(500);
/// How long progress may gather before its reader is woken.
const LINGER: Duration = Duration::from_millis(20);
/// How often the deadline is checked.
const TICK: Duration = Duration::from_millis(50);
/// How long a run that is over waits for threads that are still in the user's code.
const GRACE: Duration = Duration::from_millis(500);

/// Each device's thread works until the coordinator has finished, once for each message.
type Starters = Vec<Sender<()>>;

impl<E, D> Trainer<E, D>
where
    E: Executable + Clone + Send + 'static,
    D: Dataset + Send + Sync + 'static,
{
    /// Like [`Trainer::run_until`], but passes the run's last state to `last`, which can write a
    /// checkpoint if one is wanted. The weights are then given with no copy.
    pub fn run_then<R>(
        mut self,
        steps: u32,
        last: impl FnOnce(Paused<'_>) -> R,
    ) -> Result<(Trained, R)> {
        let mut pauses = std::mem::take(&mut self.pauses);
        let (has_reader, salvage) = (!self.callbacks.is_empty(), pauses.salvage.take());
        let when_full = if has_reader { WhenFull::Stall } else { WhenFull::Drop };
        let (job, crew);
        (job, self.executable, crew) = self.plan()?;
        let session = Arc::new(Session::allocate(job.clone(), when_full)?);
        session.register(&self.executable, when_full)?;
        let mut watch = Watch::new(&job, &self.executable, self.validation)?;
        let first = session.with_block(|block| self.initialise(&job, block, &mut watch))??;
        session.coordinator().lock(|coordinator| coordinator.resume(first, first.step()))?;

        let (clock, mut threads, start) =
            (Arc::new(Clock::start()), Threads::new(), Instant::now());
        let starters = catch(|| self.spawn(&session, &clock, &mut threads, crew)).flatten();
        let end = steps.min(job.steps());
        let outcome =
            starters.and_then(|it| supervise(&session, &clock, pauses, &mut watch, end, it));
        if let Err(error) = &outcome {
            session.coordinator().lock(|coordinator| coordinator.abort(error.clone()));
        }
        session.outfeed().lock(Outfeed::shut_down);
        let elapsed = start.elapsed();

        let limit = if outcome.is_ok() { job.deadline() } else { GRACE };
        let progress_error =
            has_reader.then(|| block_on(session.outfeed().drain(timer(limit))).err()).flatten();
        threads.join(GRACE);
        let Outcome { steps, loss, position, .. } = match outcome {
            Ok(outcome) => outcome,
            Err(error) => {
                if let Some((salvage, epoch)) = salvage.zip(watch.kept())
                    && let Ok(weights) = final_weights(session, &watch)
                {
                    salvage(epoch, weights);
                }
                return Err(error);
            }
        };
        let last = paused(&session, &watch, position, last)?;
        let weights = final_weights(session, &watch)?;
        let samples = job.samples(steps) - job.samples(first.step());
        let (epochs, kept) = (watch.epochs().to_vec(), watch.kept());
        Ok((Trained { weights, steps, loss, samples, elapsed, progress_error, epochs, kept }, last))
    }

    /// It frees the first weights and the checkpoint before the rest of the block is touched.
    fn initialise(&mut self, job: &Job, block: &mut [f32], watch: &mut Watch) -> Result<Position> {
        let (weights, bytes) = (self.weights.take(), self.checkpoint.take());
        let checkpoint = bytes.as_deref().map(Checkpoint::load).transpose()?;
        let needs_weights = checkpoint.is_none_or(|checkpoint| checkpoint.is_lean());
        let weights = weights.filter(|_| needs_weights);
        if needs_weights {
            let first = &mut block[job.weights()];
            match weights {
                Some(given) if given.len() == first.len() => move_into(first, given),
                Some(given) => {
                    let message =
                        format!("the model has {} weights, not {}", first.len(), given.len());
                    return Err(Error::with_cause(Code::InvalidArgument, message));
                }
                None => self.parameters.initialise(job.seed(), first)?,
            }
        }
        let Some(checkpoint) = checkpoint else { return Ok(Position::default()) };
        let position = checkpoint.restore(job, block)?;
        watch.resume(&checkpoint).map(|()| position)
    }

    fn spawn(
        self,
        session: &Arc<Session>,
        clock: &Arc<Clock>,
        threads: &mut Threads,
        crew: usize,
    ) -> Result<Starters> {
        let (dataset, mut starters) = (Arc::new(self.dataset), Vec::new());
        for device in 0..session.job().devices() {
            if !self.callbacks.is_empty() {
                let (session, callbacks) = (session.clone(), self.callbacks.clone());
                threads.spawn(format!("outfeed {device}"), move || {
                    read_outfeed(&session, device, &callbacks)
                })?;
            }
            let (session, clock, dataset) = (session.clone(), clock.clone(), dataset.clone());
            let (executable, (starter, starts)) = (self.executable.clone(), channel());
            starters.push(starter);
            let helpers = (crew > 1).then(|| Helpers::spawn(threads, device, crew)).transpose()?;
            threads.spawn(format!("device {device}"), move || {
                let worker = Worker::new(session.job().clone(), executable, &*dataset);
                let mut worker = helpers.into_iter().fold(worker, Worker::crew);
                for () in starts {
                    let work = session.run_device(device, &mut worker, usize::MAX, || clock.now());
                    if let Err(error) = catch(|| block_on_eagerly(PATIENCE, work)) {
                        let report = Report::failure(device, error);
                        return session.coordinator().lock(|it| it.handle_report(report));
                    }
                }
            })?;
        }
        Ok(starters)
    }
}

/// The weights of the epoch that is kept, or else the last.
fn final_weights(session: Arc<Session>, watch: &Watch) -> Result<Vec<f32>> {
    let mut weights = match Arc::try_unwrap(session) {
        Ok(session) => session.into_weights().unwrap_or_default(),
        // A thread is stuck in a callback.
        Err(session) => session.with_block(|block| block[session.job().weights()].to_vec())?,
    };
    watch.restore_best(&mut weights);
    Ok(weights)
}

/// Gives `weights` back to the allocator as they are copied, so that they are never there twice.
fn move_into(block: &mut [f32], mut weights: Vec<f32>) {
    let piece = weights.len().div_ceil(32).max(1 << 18);
    for (index, to) in block.chunks_mut(piece).enumerate().rev() {
        to.copy_from_slice(&weights[index * piece..]);
        weights.truncate(index * piece);
        weights.shrink_to_fit();
    }
}

/// Tells the coordinator the time, and attends to each pause, until the run is over.
fn supervise(
    session: &Session,
    clock: &Clock,
    mut pauses: Pauses,
    watch: &mut Watch,
    end: u32,
    starters: Starters,
) -> Result<Outcome> {
    loop {
        let (asleep, is_wanted) = (clock.now(), pauses.are_wanted()?);
        let paused = session.coordinator().lock(|it| is_wanted.then(|| it.pause()).flatten());
        let tick = if is_wanted { Duration::from_millis(1) } else { TICK };
        let stopped = || block_on(session.stopped(timer(tick), || clock.after_sleep(asleep, tick)));
        let position = match paused {
            Some(position) => position,
            None => match stopped() {
                Some(outcome) => outcome?.position,
                None => continue,
            },
        };
        let resume = |stop| session.coordinator().lock(|it| it.resume(position, stop));
        let go_on = |stop| {
            // Devices wait within a pause, but not once the coordinator has finished. One that has
            // ended has reported why.
            let asleep = starters.iter().filter(|_| paused.is_none());
            resume(stop).map(|()| asleep.for_each(|starter| _ = starter.send(())))
        };
        if !pauses.attend(session, watch, (position, end), go_on)? {
            resume(position.step())?;
            if let Poll::Ready(outcome) = session.coordinator().lock(|it| it.poll_outcome()) {
                return outcome;
            }
        }
    }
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
