//! A device's side of training: it does one task at a time, a budget's worth at a time.

mod prepare;
mod replica;
mod shares;

use core::ops::Range;

pub(super) use self::replica::check_loss;
use super::{Claim, Dataset, Job, Report, Slices, Task, layout::Region, task::Work};
use crate::{
    error::{Code, Error, Result},
    launch::{Executable, Status},
    outfeed::Sink,
    program::parts,
};

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// Reading a replica's rows, or doing a share's elements from this one on.
    Starting(usize),
    Executing,
    /// Sending the loss to the outfeed.
    Announcing,
}

#[derive(Debug)]
enum State {
    Idle,
    Working(Task, Stage),
    Finished(Report),
}

/// Does one device's tasks, with its own instance of the executable.
#[derive(Debug)]
pub struct Worker<E, D, const PARTS: u32 = { parts::ALL }> {
    job: Job,
    executable: E,
    dataset: D,
    state: State,
    /// What the task reports: a replica's loss, or the divisor of the step's sum.
    answer: f32,
}

/// About how many operations an optimizer takes for each weight.
const UPDATE_COST: usize = 16;

impl<E: Executable, D: Dataset> Worker<E, D> {
    /// An idle worker. The executable and the data must be like those that `job` was made for.
    pub fn new(job: Job, executable: E, dataset: D) -> Self {
        Self { job, executable, dataset, state: State::Idle, answer: 0.0 }
    }
}

impl<E: Executable, D: Dataset, const PARTS: u32> Worker<E, D, PARTS> {
    /// Like [`Worker::new`], but links only the code for the [`Needs::parts`](super::Needs::parts) in
    /// `PARTS`. Fails with `InvalidArgument` if the job needs another.
    pub fn only(job: Job, executable: E, dataset: D) -> Result<Self> {
        let tables = if job.totals.sparse > 0 { parts::TABLES } else { 0 };
        if !parts::has(PARTS, job.settings.optimizer.parts() | tables) {
            return Err(Error::invalid("the job needs a part of the optimizer that was left out"));
        }
        Ok(Self { job, executable, dataset, state: State::Idle, answer: 0.0 })
    }

    /// Its job.
    pub fn job(&self) -> &Job {
        &self.job
    }

    /// Its executable.
    pub fn executable(&self) -> &E {
        &self.executable
    }

    /// Forgets its task, and takes a job that differs only in its seed.
    pub(crate) fn restart(&mut self, job: Job) {
        (self.job, self.state) = (job, State::Idle);
    }

    /// Begins a task, and forgets any earlier one.
    pub fn start(&mut self, task: Task) {
        self.state = State::Working(task, Stage::Starting(0));
    }

    /// Works for about `budget` arithmetic operations on the job's `block`. Once it is done,
    /// well or badly, the report is ready.
    ///
    /// Two things are done whole: gathering a replica's rows, and the task that prepares an update.
    pub fn poll(&mut self, block: &mut [f32], outfeed: &mut dyn Sink, budget: usize) -> Status {
        let State::Working(task, _) = &self.state else { return Status::Done };
        self.poll_slices(self.claim(task).split(block), outfeed, budget)
    }

    /// Takes the report of the task that has just ended, for the coordinator.
    pub fn report(&mut self) -> Option<Report> {
        let State::Finished(report) = &self.state else { return None };
        let report = report.clone();
        self.state = State::Idle;
        Some(report)
    }

    #[inline(never)]
    pub(crate) fn claim(&self, task: &Task) -> Claim {
        let (layout, device) = (&self.job.layout, task.device);
        let share_of = |region, index, share: &Range<usize>| match layout.piece(region, index) {
            piece if piece.is_empty() => 0..0,
            piece => piece.start + share.start..piece.start + share.end,
        };
        let up_to_sum = |first| layout.all(first).start..layout.all(Region::Sum).end;
        match &task.work {
            Work::Run(context) => Claim {
                read: self.job.weights(),
                writes: [
                    layout.piece(Region::Gradients, device),
                    layout.piece(Region::Workspaces, device),
                    layout.piece(Region::Staging, context.replica),
                ],
            },
            Work::Add { share, .. } => Claim {
                read: layout.all(Region::Gradients),
                writes: [share_of(Region::Sum, 0, share), 0..0, 0..0],
            },
            Work::Prepare { .. } => Claim {
                read: layout.all(Region::Staging),
                writes: [
                    self.job.weights(),
                    up_to_sum(Region::Moments),
                    layout.all(Region::Scratch),
                ],
            },
            Work::Update { share, .. } => Claim {
                read: up_to_sum(Region::Counts),
                writes: [
                    self.weights_of(share),
                    share_of(Region::Moments, 0, share),
                    share_of(Region::Moments, 1, share),
                ],
            },
        }
    }

    #[inline(never)]
    pub(crate) fn poll_slices(
        &mut self,
        slices: Result<Slices>,
        outfeed: &mut dyn Sink,
        budget: usize,
    ) -> Status {
        let State::Working(task, mut stage) = core::mem::replace(&mut self.state, State::Idle)
        else {
            return Status::Done;
        };
        let advanced = slices.and_then(|slices| match task.work {
            Work::Run(context) => self.run(context, &mut stage, slices, outfeed, budget),
            _ => self.advance(&task, &mut stage, slices, Some(budget)),
        });
        match advanced {
            Ok(paused @ (Status::Yielded | Status::Stalled)) => {
                self.state = State::Working(task, stage);
                paused
            }
            ended => {
                self.state = State::Finished(self.report_on(&task, ended));
                Status::Done
            }
        }
    }

    /// Does all of a task that is not a replica. A host that runs none then links no code for them.
    pub(super) fn do_share(&mut self, task: &Task, block: &mut [f32]) -> Report {
        let slices = self.claim(task).split(block);
        let ended =
            slices.and_then(|slices| self.advance(task, &mut Stage::Starting(0), slices, None));
        self.report_on(task, ended)
    }

    fn report_on(&self, task: &Task, ended: Result<Status>) -> Report {
        let answer =
            matches!(task.work, Work::Run(_) | Work::Prepare { .. }).then_some(self.answer);
        Report { device: task.device, outcome: ended.map(|_| answer) }
    }

    /// Goes on with a task that is not a replica, to its end if there is no budget.
    fn advance(
        &mut self,
        task: &Task,
        stage: &mut Stage,
        slices: Slices,
        budget: Option<usize>,
    ) -> Result<Status> {
        let limit = |cost: usize| budget.map(|budget| budget / cost);
        match task.work.clone() {
            Work::Run(_) => Ok(Status::Done),
            Work::Add { share, replicas, fresh } => {
                piecewise(stage, share.len(), limit(replicas.len()), |piece| {
                    let Slices { read, writes: [sum, ..] } = slices;
                    self.add(
                        task.step,
                        replicas,
                        fresh,
                        &read[share.start + piece.start..],
                        &mut sum[piece],
                    )
                })
            }
            Work::Prepare { weight } => {
                self.answer = self.prepare(task.step, weight, slices)?;
                Ok(Status::Done)
            }
            Work::Update { share, divisor } => {
                piecewise(stage, share.len(), limit(UPDATE_COST), |piece| {
                    self.update(
                        task.step,
                        divisor,
                        &share,
                        share.start + piece.start..share.start + piece.end,
                        slices,
                    )
                })
            }
        }
    }
}

/// Does the next piece of `0..len`, of about `limit` elements.
fn piecewise(
    stage: &mut Stage,
    len: usize,
    limit: Option<usize>,
    work: impl FnOnce(Range<usize>) -> Result<()>,
) -> Result<Status> {
    let start = if let Stage::Starting(done) = *stage { done } else { 0 };
    let end = limit.map_or(len, |limit| start.saturating_add(limit.max(1)).min(len));
    *stage = Stage::Starting(end);
    work(start..end).map(|()| if end == len { Status::Done } else { Status::Yielded })
}

/// A range of each moment that the optimizer has.
fn moments_in<'a>(
    first: &'a mut [f32],
    second: &'a mut [f32],
    range: Range<usize>,
) -> [&'a mut [f32]; 2] {
    [first.get_mut(range.clone()).unwrap_or_default(), second.get_mut(range).unwrap_or_default()]
}

fn diverged(message: &'static str, step: u32) -> Error {
    Error::new(Code::NotFinite, message).numbers([step])
}
