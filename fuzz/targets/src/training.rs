//! Trains a program that may be nonsense, for a bounded time.

use tallygrad::{
    Heap, Instant, Result, TensorType, ViewMut,
    launch::Status,
    outfeed::Discard,
    program::{Interpreter, Program},
    train::{Coordinator, Dataset, Job, Position, Rows, Settings, Worker},
};

use crate::accepted;

/// A job whose block has more elements is only planned.
pub const MOST_BLOCK: usize = 1 << 16;

/// Five rows of whichever columns a training program takes.
#[derive(Clone, Debug)]
pub struct Fitting(Vec<TensorType>);

impl Fitting {
    pub fn to(program: &Program<'_>) -> Self {
        Self(program.arguments().skip(1).collect())
    }
}

impl Dataset for Fitting {
    fn rows(&self) -> usize {
        5
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        self.0.get(index).copied()
    }

    fn gather(&self, rows: Rows, columns: &mut [ViewMut<'_>]) -> Result<()> {
        for column in columns {
            column.as_f32().into_iter().for_each(|all| all.fill(rows.step() as f32 % 2.0));
            column.as_i32().into_iter().for_each(|all| all.fill(rows.step() as i32 % 2));
        }
        Ok(())
    }
}

/// Trains from weights that are all one number.
pub fn train(program: &Program<'_>, settings: Settings) -> Option<()> {
    let (parameters, data) = (program.arguments().next()?.shape.elements()?, Fitting::to(program));
    let job =
        accepted(Job::new(settings, parameters, &Interpreter::new(program.clone()), &data, 1))?;
    let mut block = (job.block_len() <= MOST_BLOCK).then(|| vec![0.0; job.block_len()])?;
    block[job.weights()].fill(0.25);
    go_on(program, data, &job, &mut block, Position::default())
}

/// Takes up to two steps from a block's state.
pub fn go_on(
    program: &Program<'_>,
    data: impl Dataset,
    job: &Job,
    block: &mut [f32],
    from: Position,
) -> Option<()> {
    let mut coordinator = accepted(Coordinator::<Heap>::new(job.clone()))?;
    accepted(coordinator.resume(from, from.step().saturating_add(2)))?;
    let (mut worker, mut polls) =
        (Worker::new(job.clone(), Interpreter::new(program.clone()), data), 0..500);
    while let Some(task) = coordinator.poll_task(0, Instant::ZERO) {
        worker.start(task);
        polls.find(|_| worker.poll(block, &mut Discard, 1024) == Status::Done)?;
        coordinator.handle_report(worker.report().expect("a task that is done has a report"));
    }
    let std::task::Poll::Ready(outcome) = coordinator.poll_outcome() else {
        panic!("the run has neither a task nor an outcome");
    };
    accepted(outcome).map(drop)
}
