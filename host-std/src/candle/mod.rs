//! Gradient accumulation and data parallelism for a [candle](https://docs.rs/candle-core) model,
//! with candle's own optimizers. It needs the feature `candle`.
//!
//! [`Accumulator`] joins micro-batches into one step, and [`DataParallel`] also runs them on threads.
//! `docs/candle.md` has an example of each.

mod accumulator;
mod parallel;
mod state;

use tallygrad_core::{Code, Error};

pub use self::{accumulator::Accumulator, parallel::DataParallel};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/candle.md")]
struct Manual;

/// candle's error, as the [`Error::cause`] of ours.
fn failed(error: candle_core::Error) -> Error {
    Error::with_cause(Code::Failed, error)
}

fn invalid(message: String) -> Error {
    Error::with_cause(Code::InvalidArgument, message)
}
