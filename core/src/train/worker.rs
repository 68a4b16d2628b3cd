//! A device's side of training: it does one task at a time, a budget's worth at a time.

use core::ops::Range;

use super::{Dataset, Job, Progress, Report, Slices, Task, task::Work};
use crate::{
    error::{Code, Error, Result},
    kernel::{
        sum::{Arithmetic, add_terms},
        update::{Update, update},
    },
    launch::{Context, Executable, Frame, Status},
    outfeed::{Sent, Sink},
    shape::Shape,
    tensor::ViewMut,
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
pub struct Worker<E, D> {
    job: Job,
    executable: E,
    dataset: D,
    state: State,
    loss: f32,
}

/// About how many operations an optimizer takes for each weight.
const UPDATE_COST: usize = 16;

impl<E: Executable, D: Dataset> Worker<E, D> {
    /// An idle worker. The executable and the data must be like those that `job` was made for.
    pub fn new(job: Job, executable: E, dataset: D) -> Self {
        Self { job, executable, dataset, state: State::Idle, loss: 0.0 }
    }

    /// Begins a task, and forgets any earlier one.
    pub fn start(&mut self, task: Task) {
        self.state = State::Working(task, Stage::Starting(0));
    }

    /// Works for about `budget` arithmetic operations on the job's `block`. Once it is done,
    /// well or badly, the report is ready.
    pub fn poll(&mut self, block: &mut [f32], outfeed: &mut dyn Sink, budget: usize) -> Status {
        let State::Working(task, _) = &self.state else { return Status::Done };
        self.poll_slices(task.claim(&self.job).split(block), outfeed, budget)
    }

    /// Takes the report of the task that has just ended, for the coordinator.
    pub fn report(&mut self) -> Option<Report> {
        let State::Finished(report) = &self.state else { return None };
        let report = report.clone();
        self.state = State::Idle;
        Some(report)
    }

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
        let status =
            slices.and_then(|slices| self.advance(&task, &mut stage, slices, outfeed, budget));
        let (device, loss) = (task.device, matches!(task.work, Work::Run(_)).then_some(self.loss));
        match status {
            Ok(paused @ (Status::Yielded | Status::Stalled)) => {
                self.state = State::Working(task, stage);
                paused
            }
            ended => {
                self.state = State::Finished(Report { device, outcome: ended.map(|_| loss) });
                Status::Done
            }
        }
    }

    fn advance(
        &mut self,
        task: &Task,
        stage: &mut Stage,
        slices: Slices,
        outfeed: &mut dyn Sink,
        budget: usize,
    ) -> Result<Status> {
        match task.work.clone() {
            Work::Run(context) => self.run(context, stage, slices, outfeed, budget),
            Work::Add { share, replicas, fresh } => {
                piecewise(stage, share.len(), budget / replicas.len(), |piece| {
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
            Work::Update { share, rule, divisor } => {
                piecewise(stage, share.len(), budget / UPDATE_COST, |piece| {
                    let [weights, first, second] =
                        slices.writes.map(|all| all.get_mut(piece.clone()).unwrap_or_default());
                    let tensors = Update {
                        weights,
                        moments: [first, second],
                        sum: &slices.read[piece],
                        divisor,
                    };
                    let finite = update(self.job.simd, rule, tensors);
                    finite
                        .then_some(())
                        .ok_or_else(|| diverged("the update of step {} is not finite", task.step))
                })
            }
        }
    }

    fn run(
        &mut self,
        context: Context,
        stage: &mut Stage,
        slices: Slices,
        outfeed: &mut dyn Sink,
        budget: usize,
    ) -> Result<Status> {
        let Slices { read: weights, writes: [gradient, workspace, _] } = slices;
        let (batch, arena) = workspace.split_at_mut(self.job.batch_len);
        let Context { replica, device, .. } = context;
        let (step, rows) = (context.step as u32, self.job.rows(context.step as u32, replica));
        let count = rows.len();
        if let Stage::Starting(_) = stage {
            self.job.columns.gather(&self.dataset, rows, batch)?;
            self.executable.start();
            *stage = Stage::Executing;
        }
        if let Stage::Executing = stage {
            let arguments = self.job.columns.view(weights, count, batch)?;
            let loss = ViewMut::f32(Shape::SCALAR, core::slice::from_mut(&mut self.loss))?;
            let outputs = &mut [ViewMut::f32([gradient.len()], gradient)?, loss];
            let (arguments, simd) = (&arguments[..], self.job.simd);
            let mut frame =
                Frame { context, arguments, outputs, arena, outfeed: Some(&mut *outfeed), simd };
            match self.executable.poll(&mut frame, budget)? {
                Status::Done => *stage = Stage::Announcing,
                paused => return Ok(paused),
            }
        }
        if !self.loss.is_finite() {
            return Err(diverged("the loss of step {} is not finite", step));
        }
        let epoch = self.job.schedule.epoch(step);
        let progress =
            Progress { step, epoch, replica, device, rows: count as u32, loss: self.loss };
        Ok(if progress.send(outfeed)? == Sent::Stalled { Status::Stalled } else { Status::Done })
    }

    /// Adds the replicas' gradients, weighted by their rows. `gradients` starts within the first's.
    fn add(
        &self,
        step: u32,
        replicas: Range<u32>,
        fresh: bool,
        gradients: &[f32],
        sum: &mut [f32],
    ) -> Result<()> {
        let (cut, simd, len) = (self.job.schedule.cut(step), self.job.simd, sum.len());
        let terms = replicas.clone().enumerate().map(|(device, replica)| {
            (cut.part(replica).len() as f32, &gradients[device * self.job.stride()..][..len])
        });
        if add_terms(simd, sum, fresh, terms.clone()) {
            return Ok(());
        }
        let culprit = terms
            .zip(replicas)
            .zip(0..)
            .find(|(((_, values), _), _)| !f32::all_finite(simd, values));
        Err(match culprit {
            Some(((_, replica), device)) => {
                diverged("the gradient of step {} is not finite", step).at(device, Some(replica))
            }
            None => diverged("the sum of the gradients of step {} overflowed", step),
        })
    }
}

/// Does the next piece of `0..len`, of about `limit` elements.
fn piecewise(
    stage: &mut Stage,
    len: usize,
    limit: usize,
    work: impl FnOnce(Range<usize>) -> Result<()>,
) -> Result<Status> {
    let start = if let Stage::Starting(done) = *stage { done } else { 0 };
    let end = start.saturating_add(limit.max(1)).min(len);
    *stage = Stage::Starting(end);
    work(start..end).map(|()| if end == len { Status::Done } else { Status::Yielded })
}

fn diverged(message: &'static str, step: u32) -> Error {
    Error::new(Code::NotFinite, message).numbers([step])
}
