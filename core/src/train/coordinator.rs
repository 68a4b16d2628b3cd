//! The coordinator: it decides what each device does next, and touches no tensor itself.
//!
//! A step's replicas run in *waves*, one replica on each device. A wave's gradients are added to the
//! sum before the next wave reuses their buffers.
//!
//! ```text
//! Launching -> Computing -> Adding -> [Preparing] -> Updating -> Launching, or Finished
//!                  ^-- next wave --'
//! ```
//!
//! No thread belongs to it. Whichever device reports last advances it, since a hand-off to another
//! thread would cost more than the bookkeeping.

use core::{fmt, ops::Range, task::Poll};

use super::{
    batches::{Cut, Shares},
    job::Job,
    progress::{Outcome, Position},
    task::{Answer, Chore, Report, Task, Work},
};
use crate::{
    accumulator::{Accumulator, Begun, Contribution, Held, Pass, Round, Take},
    error::{Code, Error, Result},
    handle::{Declaration, Handle},
    launch::{Assignment, Capacity, Context, Launch, Launcher, Signature},
    shape::Shape,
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
    /// One device is doing what needs the whole gradient, such as clipping.
    Preparing,
    /// Devices are updating the weights, a share each.
    Updating,
    /// Every step has been taken, or every step before the one to stop at.
    Finished,
    /// Something failed, and the run is over.
    Failed,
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
    Idle {
        loss: f32,
    },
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
            && self.duties.extend_to(devices, || Duty::Idle { loss: 0.0 }))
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
        let (tasks, operands) = (job.batches.replicas as usize, job.operands());
        // The replicas share one handle for the weights.
        Capacity { handles: operands - tasks + 1, tasks, operands }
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
        self.step = position.step;
        self.loss = position.loss;
        self.last_step = stop.min(self.job.steps());
        self.accumulator.set_step(self.step.into());
        self.phase = self.between_steps();
        self.paused = false;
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
        let divisor = self.divisor;
        let work = match &mut self.phase {
            Phase::Computing(_) => Work::Replica(self.launcher.poll_task(device)?.0),
            Phase::Adding(wave, pass, shares) => {
                let (share, replicas) = (shares.claim(device)?, wave.clone());
                Work::Update(Chore::Add { share, replicas, fresh: pass.fresh })
            }
            Phase::Preparing(_, shares) => {
                shares.claim(device)?;
                Work::Update(Chore::Prepare { weight: divisor })
            }
            Phase::Updating(_, shares) => {
                Work::Update(Chore::Apply { share: shares.claim(device)?, divisor })
            }
            Phase::Launching | Phase::Finished | Phase::Failed(_) => return None,
        };
        self.duties[device as usize] = match work {
            Work::Replica(context) => Duty::Replica(context),
            Work::Update(_) => Duty::Share,
        };
        Some(Task { device, step: self.step, work })
    }

    /// Takes a device's report on its task. The first failure ends the run.
    #[inline(never)]
    pub fn handle_report(&mut self, Report { device, outcome }: Report) {
        let loss = if let Ok(Answer::Loss(loss)) = outcome { loss } else { 0.0 };
        let duty = match self.duties.get_mut(device as usize) {
            None | Some(Duty::Idle { .. }) => None,
            Some(duty) => Some(core::mem::replace(duty, Duty::Idle { loss })),
        };
        match (duty, outcome) {
            (Some(Duty::Replica(context)), outcome) => {
                self.finish_replica(&context, outcome.map(drop));
            }
            (_, Err(error)) => self.abort(error.at(device, None)),
            (Some(Duty::Share), Ok(answer)) => self.finish_share(answer),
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

    /// Starts the step's deadline again, for a dispatcher.
    #[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
    pub(super) fn postpone(&mut self, now: Instant) {
        self.deadline = now + self.job.deadline();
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
                Poll::Ready(Ok(self.job.outcome(Position { step: self.step, loss: self.loss })))
            }
            Phase::Failed(error) => Poll::Ready(Err(error.clone())),
            _ => Poll::Pending,
        }
    }

    /// Whether `poll_task` would give `device` something, or launch a step.
    pub(crate) fn has_task(&mut self, device: u32) -> bool {
        matches!(self.duties.get(device as usize), Some(Duty::Idle { .. }))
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

/// One step's way through the launcher, the handles and the accumulator.
impl<S: Tables> Coordinator<S> {
    #[inline(never)]
    fn launch(&mut self, now: Instant) -> Result<Phase> {
        let (cut, parameters, devices) = (self.cut(), self.job.weights().len(), self.job.devices());
        let types = self.job.columns.arguments(parameters, Shape::ANY);
        let (arguments, results) = self.handles.split_at_mut(cut.parts as usize * types.len());
        let handles = self.launcher.handles_mut();
        // All the replicas share the weights, and each owns them once.
        let weights = handles.create(Declaration::new())?;
        handles.set(weights, types[0], ())?;
        for (replica, own) in (0..).zip(arguments.chunks_mut(types.len())) {
            if replica > 0 {
                handles.retain(weights)?;
            }
            own[0] = weights;
            for (handle, ty) in own.iter_mut().zip(&types).skip(1) {
                *handle = handles.create(Declaration::new().on(replica % devices))?;
                handles.set(*handle, ty.with_rows(cut.rows(replica) as usize), ())?;
            }
        }

        self.deadline = now + self.job.deadline();
        let signature = Signature { arguments: &types, outputs: &self.job.totals.outputs() };
        let assignment = Assignment::new(cut.parts, 1).over(devices);
        let launch = Launch::new((), signature, assignment)
            .seeded(self.job.seed(), self.step.into())
            .until(self.deadline);
        self.launcher.launch(
            &launch,
            arguments.chunks(types.len()),
            &mut results[..2 * cut.parts as usize],
        )?;
        // The launch keeps its arguments until it has used them.
        arguments.iter().try_for_each(|&handle| self.launcher.handles_mut().release(handle))?;

        if self.step.is_multiple_of(self.job.batches.steps_per_epoch()) {
            self.loss = 0.0;
        }
        Ok(self.wave_from(0))
    }

    fn finish_replica(&mut self, context: &Context, outcome: Result<()>) {
        let types = self.job.totals.outputs();
        let outputs = types.iter().map(|&ty| (ty, ()));
        self.launcher.complete(context, outcome.map(|()| outputs));
    }

    fn finish_share(&mut self, answer: Answer) {
        if let Answer::Divisor(divisor) = answer {
            self.divisor = divisor;
        }
        if let Phase::Adding(.., shares)
        | Phase::Preparing(_, shares)
        | Phase::Updating(_, shares) = &mut self.phase
        {
            shares.finish_one();
        }
    }

    /// Moves on from `phase` if all its work is done.
    fn next_phase(&mut self, phase: Phase) -> Result<Phase> {
        match phase {
            Phase::Computing(wave) if self.all_ready(&wave)? => self.begin_adding(wave),
            Phase::Adding(wave, pass, shares) if shares.all_finished() => {
                self.finish_adding(wave, pass)
            }
            Phase::Preparing(round, shares) if shares.all_finished() => Ok(self.updating(round)),
            Phase::Updating(round, shares) if shares.all_finished() => Ok(self.finish_step(round)),
            phase => Ok(phase),
        }
    }

    /// Fails as soon as one output is poisoned, without waiting for the replicas before it.
    fn all_ready(&self, wave: &Range<u32>) -> Result<bool> {
        let mut all = true;
        for &handle in &self.handles[self.results(wave)] {
            all &= self.launcher.handles().poll(handle)?.is_ready();
        }
        Ok(all)
    }

    fn begin_adding(&mut self, wave: Range<u32>) -> Result<Phase> {
        let cut = self.cut();
        for replica in wave.clone() {
            if let Duty::Idle { loss } = self.duties[(replica - wave.start) as usize] {
                self.loss += f64::from(loss) * f64::from(cut.rows(replica));
            }
        }
        match self.accumulator.begin(self.contributions(&wave))? {
            Begun::Pass(pass) if pass.admitted == wave.len() => {
                let shares = Shares::new(self.job.totals.gradient(), self.job.devices());
                Ok(Phase::Adding(wave, pass, shares))
            }
            _ => Err(out_of_step()),
        }
    }

    fn finish_adding(&mut self, wave: Range<u32>, pass: Pass<InBlock>) -> Result<Phase> {
        self.accumulator.commit(pass, self.contributions(&wave), Ok(wave.len()))?;
        let cut = self.cut();
        for at in self.results(&wave) {
            self.launcher.handles_mut().release(self.handles[at])?;
        }
        if wave.end < cut.parts {
            return Ok(self.wave_from(wave.end));
        }
        let ticket = self.accumulator.take(Take::in_place(cut.parts))?;
        let Poll::Ready(round) = self.accumulator.poll_undivided(ticket)? else {
            return Err(out_of_step());
        };
        self.divisor = round.weight() as f32;
        if self.job.needs_preparing() {
            return Ok(Phase::Preparing(round, Shares::new(0, 1)));
        }
        Ok(self.updating(round))
    }

    fn finish_step(&mut self, round: Round<InBlock>) -> Phase {
        self.accumulator.give_back(round);
        self.step += 1;
        self.between_steps()
    }

    fn between_steps(&self) -> Phase {
        if self.step >= self.last_step { Phase::Finished } else { Phase::Launching }
    }

    fn updating(&self, round: Round<InBlock>) -> Phase {
        Phase::Updating(round, Shares::new(self.job.totals.dense, self.job.devices()))
    }

    fn wave_from(&self, first: u32) -> Phase {
        Phase::Computing(first..self.cut().parts.min(first + self.job.devices()))
    }

    fn contributions(
        &self,
        wave: &Range<u32>,
    ) -> impl Iterator<Item = Contribution> + Clone + use<S> {
        let (cut, step) = (self.cut(), self.step);
        wave.clone().map(move |replica| {
            Contribution::at(step.into()).weight(cut.rows(replica).into()).sender(replica)
        })
    }

    /// Where a wave's outputs are in `handles`.
    fn results(&self, wave: &Range<u32>) -> Range<usize> {
        let start = self.cut().parts as usize * (1 + self.job.columns.count());
        start + 2 * wave.start as usize..start + 2 * wave.end as usize
    }

    fn cut(&self) -> Cut {
        self.job.batches.cut(self.step)
    }
}

fn out_of_step() -> Error {
    Error::new(Code::Internal, "the accumulator is out of step")
}

impl<S: Tables> fmt::Debug for Coordinator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Coordinator")
            .field("state", &self.state())
            .field("step", &self.step)
            .finish_non_exhaustive()
    }
}
