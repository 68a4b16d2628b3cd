//! Synchronous data-parallel training: a coordinator that decides, and workers that compute.
//!
//! A [`Job`] fixes what is trained and how much memory that takes. Each device has a [`Worker`],
//! and does the [`Task`]s that the [`Coordinator`] gives it, on one block of `f32`s.
//!
//! An executable that trains takes the flat vector of parameters and then one argument for each
//! column of the [`Dataset`]. Its outputs are the flat gradient and the loss, both means over the
//! rows that it was given. [`Executable::trainable`](crate::launch::Executable::trainable) can make
//! tensors frozen, optional, sparse or state.
//!
//! The example polls a coordinator and a worker in a plain loop. [`Session`](crate::sync::Session)
//! has them as futures for any executor, in memory that the caller supplies. Where workers share no
//! memory with the coordinator, use the module `wire`.
//!
//! ```
//! use core::task::Poll;
//! use tallygrad_core::{Heap, Instant, launch::Status, outfeed::{Outfeed, WhenFull}, train::*};
//!
//! let data = Examples::floats(1, vec![-1.0, -2.0, 1.0, 2.0], vec![0, 0, 1, 1])?;
//! let model = Model::mlp(1, &[4], 2)?;
//! let settings = Settings::new(Optimizer::sgd(0.5)).batch(4).replicas(2).epochs(20);
//! let job = Job::new(settings, model.parameters().elements(), &model.executable(), &data, 1)?;
//!
//! let mut block = vec![0.0; job.block_len()];
//! model.parameters().initialise(1, &mut block[job.weights()])?;
//! let mut outfeed = Outfeed::new([0; 64]);
//! Progress::register(&mut outfeed, WhenFull::Drop)?;
//! let mut coordinator = Coordinator::<Heap>::new(job.clone())?;
//! let mut worker = Worker::new(job.clone(), model.executable(), &data);
//!
//! while let Some(task) = coordinator.poll_task(0, Instant::ZERO) {
//!     worker.start(task);
//!     while let Status::Yielded = worker.poll(&mut block, &mut outfeed.sink(0), 1_000) {}
//!     coordinator.handle_report(worker.report().expect("a dropping outfeed never stalls"));
//! }
//! let Poll::Ready(outcome) = coordinator.poll_outcome() else { unreachable!() };
//! assert_eq!(outcome?.steps, 20);
//! assert_eq!(model.evaluate(&block[job.weights()], &data)?.accuracy(), 1.0);
//! # Ok::<(), tallygrad_core::Error>(())
//! ```
//!
//! # What fixes the bits
//!
//! A *replica* is logical: it says which rows are summed together. A *device* is physical, and may
//! run several replicas.
//!
//! 1. Each epoch is a permutation of the rows that depends only on the seed and the epoch.
//! 2. A batch is cut into contiguous runs that differ by at most one row, longer ones first. A
//!    replica with no rows sits the step out.
//! 3. The gradients are multiplied by their row counts and added in replica order. One division makes
//!    the mean.
//!
//! So the number of devices, their timing and the vector instructions change nothing. The replica
//! count changes the rounding, and the rows that a batch norm sees together.

mod batches;
#[cfg(feature = "alloc")]
mod cache;
mod coordinator;
mod dispatch;
mod evaluate;
mod hash;
pub(crate) mod job;
pub(crate) mod layout;
#[cfg(feature = "alloc")]
pub(crate) mod model;
#[cfg(feature = "alloc")]
mod objective;
mod optimizer;
mod peer;
mod progress;
pub(crate) mod replica;
#[cfg(feature = "alloc")]
mod schedule;
#[cfg(feature = "alloc")]
mod scores;
mod settings;
pub(crate) mod task;
pub(crate) mod tensors;
pub(crate) mod turns;
pub(crate) mod update;
#[cfg(feature = "alloc")]
mod watch;
mod worker;

#[doc(hidden)] // For the candle adapter, and not stable.
pub use self::batches::Cut;
#[cfg(feature = "alloc")]
#[doc(hidden)] // For the ONNX crate, and not stable.
pub use self::evaluate::scratch;
#[cfg(feature = "alloc")]
pub use self::{
    cache::FrozenCache,
    model::Model,
    objective::{Loss, Objective, probabilities},
    schedule::Schedule,
    scores::{ClassScore, Score, Scores},
    watch::{Epoch, Metric, Validation, Watch},
};
pub use self::{
    coordinator::{Coordinator, State},
    evaluate::{Evaluation, Residuals, best_class, evaluate, predict},
    hash::WeightsHash,
    job::{Job, Memory},
    optimizer::Optimizer,
    progress::{Outcome, Position, Progress},
    settings::Settings,
    task::{Report, Task},
    worker::Worker,
};
pub(crate) use self::{
    layout::{Claim, Slices},
    task::Work,
    turns::Turns,
};
// For the wasm bindings, and not stable: they deal in ranges of one block, whose layout may change.
#[doc(hidden)]
pub use self::{
    dispatch::Dispatcher,
    peer::{Order, Peer},
};
// Users find data and storage here too.
pub use crate::{data::*, storage::*};
