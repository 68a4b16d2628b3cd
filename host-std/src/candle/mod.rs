//! Gradient accumulation and data parallelism for a [candle](https://docs.rs/candle-core) model,
//! with candle's own optimizers. It needs the feature `candle`.
//!
//! [`Accumulator`] joins micro-batches into one step, and [`DataParallel`] also runs them on threads.
//! Each has an example. The model, its `VarMap` and its optimizer stay those of candle 0.11.
//!
//! The repository's `scripts/test candle` holds a two-layer model to these figures:
//!
//! | Comparison | Largest difference in a weight |
//! |---|---|
//! | Micro-batches of 4, 4 and 2 against plain candle's step on all 10 rows | Under 1e-6 |
//! | 2 threads against 1, after 20 steps of AdamW | 0 |
//! | Either against plain candle, after those steps | Under 1e-5 |
//!
//! # Limits
//!
//! - Sums are in host memory, so a GPU's gradients are copied there and back. Only the CPU has been
//!   tested.
//! - candle allocates as it goes, and its kernels differ between CPUs. So memory is not known
//!   beforehand, and the bits are the same only on one kind of machine.

mod accumulator;
mod parallel;
mod state;

use tallygrad_core::{Code, Error};

pub use self::{accumulator::Accumulator, parallel::DataParallel};

/// candle's error, as the [`Error::cause`] of ours.
fn failed(error: candle_core::Error) -> Error {
    Error::with_cause(Code::Failed, error)
}

fn invalid(message: String) -> Error {
    Error::with_cause(Code::InvalidArgument, message)
}
