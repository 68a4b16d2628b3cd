//! The coordinator: it decides what each device does next, and touches no tensor itself.

mod shares;
mod step;

use core::{fmt, ops::Range, task::Poll};

use self::shares::Shares;
use super::{Job, Report, Task, task::Work};
use crate::{
    accumulator::{Accumulator, Held, Pass, Round},
    error::{Code, Error, Result},
    handle::Handle,
    launch::{Capacity, Context, Launcher},
    table::{Fixed, Table, Tables},
    time::Instant,
};

/// What a coordinator is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum State {
    /// The next device that asks for work will launch a step.
    Launching,
    /// A wave of replicas is running, one on each device.
    Computing,
    /// Devices are adding that wave's gradients to the sum, a share each.
    Adding,
    /// One device is doing what needs the whole gradient: clipping, optional tensors and tables.
    Preparing,
    /// Devices are updating the weights, a share each.
    Updating,
    /// Every step has been taken, or every step before the one to stop at.
    Finished,
    /// Something failed, and the run is over.
    Failed,
}

/// Where a run is, between two steps. With the settings, the step fixes the place in the data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Position {
    pub(crate) step: u32,
    /// The losses of the last step's epoch so far, each times its rows.
    pub(crate) loss: f64,
}

impl Position {
    /// The steps that have been taken.
    pub fn step(&self) -> u32 {
        self.step
    }

    /// The losses of the last step's epoch so far, each times its rows.
    #[doc(hidden)] // For the command line, and not stable.
    pub fn loss_sum(&self) -> f64 {
        self.loss
    }
}

/// What a finished run did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Outcome {
    /// The steps taken.
    pub steps: u32,
    /// The mean loss over the rows of the last epoch.
    pub loss: f32,
    /// Where it stopped, for a [`Checkpoint`](super::Checkpoint).
    pub position: Position,
}

/// [`State`], with what each state holds.
enum Phase {
    Launching,
    Computing(Range<u32>),
    Adding(Range<u32>, Pass<InBlock>, Shares),
    Preparing(Round<InBlock>, Shares),
    Updating(Round<InBlock>, Shares),
    Finished,
    Failed(Error),
}

/// The accumulator's sum. The tensors are all in the block, where the devices do their arithmetic and
/// their checks, so the machines carry nothing.
struct InBlock;

impl Held for InBlock {
    fn clear(&mut self) {}

    fn overflowed(&self, _: Option<f64>) -> bool {
        false
    }

    fn can_replace(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Copy)]
enum Duty {
    /// With the loss of the replica that it has just run, if that is what it did.
    Idle(f32),
    Replica(Context),
    Share,
}

/// Runs a [`Job`] by handing out [`Task`]s. The order in which devices finish changes no result.
///
/// `Fixed<N, SHORT>` tables need `N` of at least `replicas * (columns + 3)`, and `SHORT` of `replicas`.
pub struct Coordinator<S: Tables = Fixed<20>> {
    job: Job,
    phase: Phase,
    step: u32,
    last_step: u32,
    /// Whether the next step waits for [`Coordinator::resume`].
    paused: bool,
    /// What this step's sum is divided by.
    divisor: f32,
    deadline: Instant,
    launcher: Launcher<(), (), S>,
    accumulator: Accumulator<InBlock, S::Short>,
    /// The step's handles: each replica's arguments, and then each replica's gradient and loss.
    handles: S::Of<Handle>,
    duties: <S::Short as Tables>::Of<Duty>,
    /// The epoch's losses so far, each times its rows.
    loss: f64,
}

impl<S: Tables> Coordinator<S> {
    /// A coordinator before the first step. Fails with `ResourceExhausted` if `S` is too small.
    pub fn new(job: Job) -> Result<Self> {
        let mut coordinator = Self::empty(job);
        coordinator.fill_tables().map(|()| coordinator)
    }

    /// The second half of [`Coordinator::new`], which can be done once the coordinator is in its place.
    pub(crate) fn fill_tables(&mut self) -> Result<()> {
        let (capacity, devices) = (Self::capacity(&self.job), self.job.devices() as usize);
        if !self.handles.extend_to(capacity.operands, || Handle::NONE) {
            return Err(Error::exhausted("the job needs tables of {} entries, not {}")
                .numbers([capacity.operands, self.handles.capacity()]));
        }
        if !(self.duties.capacity() >= capacity.tasks
            && self.duties.extend_to(devices, || Duty::Idle(0.0)))
        {
            return Err(Error::exhausted("the job needs short tables of {} entries, not {}")
                .numbers([capacity.tasks, self.duties.capacity()]));
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn empty(job: Job) -> Self {
        let capacity = Self::capacity(&job);
        Self {
            phase: Phase::Launching,
            step: 0,
            last_step: job.steps(),
            paused: false,
            divisor: 1.0,
            deadline: Instant::ZERO,
            launcher: Launcher::sized_for(0..job.devices(), capacity).in_flight_limit(1),
            accumulator: Accumulator::sized_for(InBlock, 1, capacity.tasks),
            handles: Table::sized_for(capacity.operands),
            duties: Table::sized_for(capacity.tasks),
            loss: 0.0,
            job,
        }
    }

    /// What [`Coordinator::new`] allocates.
    pub(crate) fn heap_bytes(job: &Job) -> usize {
        let (capacity, devices) = (Self::capacity(job), job.devices() as usize);
        Launcher::<(), (), S>::heap_bytes(devices, capacity)
            + Accumulator::<InBlock, S::Short>::heap_bytes(1, capacity.tasks)
            + S::heap_bytes::<Handle>(capacity.operands)
            + S::heap_bytes::<Duty>(capacity.tasks)
    }

    fn capacity(job: &Job) -> Capacity {
        let (tasks, columns) = (job.batches.replicas as usize, job.columns.count());
        Capacity { handles: 1 + tasks * (columns + 2), tasks, operands: tasks * (columns + 3) }
    }

    /// What the coordinator is doing.
    pub fn state(&self) -> State {
        match self.phase {
            Phase::Launching => State::Launching,
            Phase::Computing(_) => State::Computing,
            Phase::Adding(..) => State::Adding,
            Phase::Preparing(..) => State::Preparing,
            Phase::Updating(..) => State::Updating,
            Phase::Finished => State::Finished,
            Phase::Failed(_) => State::Failed,
        }
    }

    /// Makes the run go on from `position` and end before step `stop`, or at the job's end if that is
    /// sooner. A run that has finished can go on, but one that is within a step or has failed cannot.
    pub fn resume(&mut self, position: Position, stop: u32) -> Result<()> {
        if !matches!(self.phase, Phase::Launching | Phase::Finished) {
            return Err(Error::out_of_turn("a run can be resumed only between steps"));
        }
        self.job.check_step(position.step)?;
        (self.step, self.loss, self.last_step) =
            (position.step, position.loss, stop.min(self.job.steps()));
        self.accumulator.set_step(self.step.into());
        (self.phase, self.paused) = (self.between_steps(), false);
        Ok(())
    }

    /// Keeps the next step from starting until [`Coordinator::resume`]. Once the step under way has
    /// ended, it gives the position, and no device is using the block. A run that is over gives none.
    pub fn pause(&mut self) -> Option<Position> {
        self.paused = true;
        matches!(self.phase, Phase::Launching)
            .then_some(Position { step: self.step, loss: self.loss })
    }

    /// The next task for `device`, if there is one now. Ask again after any device has reported.
    #[inline(never)]
    pub fn poll_task(&mut self, device: u32, now: Instant) -> Option<Task> {
        if matches!(self.phase, Phase::Launching) && !self.paused {
            self.enter(|this, _| this.launch(now));
        }
        if !self.has_task(device) {
            return None;
        }
        let work = match &mut self.phase {
            Phase::Computing(_) => Work::Run(self.launcher.poll_task(device)?.0),
            Phase::Adding(wave, pass, shares) => Work::Add {
                share: shares.claim(device)?,
                replicas: wave.clone(),
                fresh: pass.fresh,
            },
            Phase::Preparing(_, shares) => {
                shares.claim(device).map(|_| Work::Prepare { weight: self.divisor })?
            }
            Phase::Updating(_, shares) => {
                Work::Update { share: shares.claim(device)?, divisor: self.divisor }
            }
            _ => return None,
        };
        self.duties[device as usize] =
            if let Work::Run(context) = work { Duty::Replica(context) } else { Duty::Share };
        Some(Task { device, step: self.step, work })
    }

    /// Takes a device's report on its task. The first failure ends the run.
    #[inline(never)]
    pub fn handle_report(&mut self, Report { device, outcome }: Report) {
        let duty = self.duties.get_mut(device as usize);
        let duty = duty.filter(|duty| !matches!(duty, Duty::Idle(_)));
        let number = *outcome.as_ref().unwrap_or(&None);
        let duty = duty.map(|duty| core::mem::replace(duty, Duty::Idle(number.unwrap_or(0.0))));
        match (duty, outcome, &mut self.phase) {
            (Some(Duty::Replica(context)), outcome, _) => {
                self.finish_replica(&context, outcome.map(drop));
            }
            (_, Err(error), _) => self.abort(error.at(device, None)),
            (
                Some(Duty::Share),
                Ok(divisor),
                Phase::Adding(.., shares)
                | Phase::Preparing(_, shares)
                | Phase::Updating(_, shares),
            ) => {
                shares.finish_one();
                self.divisor = divisor.unwrap_or(self.divisor);
            }
            _ => {}
        }
        self.enter(Self::next_phase);
    }

    /// When to call [`Coordinator::handle_timeout`] next, if a step is under way.
    pub fn poll_at(&self) -> Option<Instant> {
        matches!(
            self.state(),
            State::Computing | State::Adding | State::Preparing | State::Updating
        )
        .then_some(self.deadline)
    }

    /// Ends the run if the step's deadline has come, naming a device that has not finished.
    pub fn handle_timeout(&mut self, now: Instant) {
        if self.poll_at().is_none_or(|deadline| now < deadline) {
            return;
        }
        self.launcher.handle_timeout(now);
        if let Phase::Computing(_) = self.phase {
            return self.enter(Self::next_phase);
        }
        let error =
            Error::new(Code::DeadlineExceeded, "step {} missed its deadline").numbers([self.step]);
        let late = self.duties.iter().position(|duty| matches!(duty, Duty::Share));
        self.abort(late.map_or(error.clone(), |device| error.at(device as u32, None)));
    }

    /// Ends the run with `error`, unless it is already over.
    pub fn abort(&mut self, error: Error) {
        self.enter(|_, _| Err(error));
    }

    /// Ready when the run is over: with what it did, or with the first failure.
    pub fn poll_outcome(&self) -> Poll<Result<Outcome>> {
        match &self.phase {
            Phase::Finished => {
                let (step, each) = (self.step, self.job.steps_per_epoch());
                let in_epoch = self.job.samples(step.saturating_sub(1) % each + 1) as u32;
                let position = Position { step, loss: self.loss };
                Poll::Ready(Ok(Outcome {
                    steps: step,
                    loss: (self.loss / f64::from(in_epoch)) as f32,
                    position,
                }))
            }
            Phase::Failed(error) => Poll::Ready(Err(error.clone())),
            _ => Poll::Pending,
        }
    }

    /// Whether `poll_task` would give `device` something, or launch a step.
    pub(crate) fn has_task(&mut self, device: u32) -> bool {
        matches!(self.duties.get(device as usize), Some(Duty::Idle(_)))
            && match &self.phase {
                Phase::Launching => !self.paused,
                // A device's next replica waits until its gradient buffer has been added to the sum.
                Phase::Computing(wave) => {
                    self.launcher.peek(device).is_some_and(|next| wave.contains(&next.replica))
                }
                Phase::Adding(.., shares)
                | Phase::Preparing(_, shares)
                | Phase::Updating(_, shares) => shares.any_unclaimed(),
                Phase::Finished | Phase::Failed(_) => false,
            }
    }

    pub(crate) fn devices(&self) -> u32 {
        self.job.devices()
    }

    /// The one place where the phase changes. A run that is over stays as it is.
    fn enter(&mut self, next: impl FnOnce(&mut Self, Phase) -> Result<Phase>) {
        if !matches!(self.phase, Phase::Finished | Phase::Failed(_)) {
            let phase = core::mem::replace(&mut self.phase, Phase::Launching);
            self.phase = next(self, phase).unwrap_or_else(Phase::Failed);
        }
    }
}

impl<S: Tables> fmt::Debug for Coordinator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coordinator")
            .field("state", &self.state())
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}
