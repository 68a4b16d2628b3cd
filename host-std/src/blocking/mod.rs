//! The four machines for ordinary threads. Every wait has a timeout, and fails with
//! `DeadlineExceeded` when that passes. `Duration::ZERO` tries once.
//!
//! ```
//! use std::time::Duration;
//! use tallygrad::{accumulator::Contribution, blocking::Accumulator};
//!
//! let (mean, second) = (Accumulator::dense([1]), Duration::from_secs(1));
//! mean.apply(&[2.0_f32], Contribution::at(0), second)?;
//! mean.apply(&[6.0], Contribution::at(0).weight(3.0), second)?;
//! assert_eq!(mean.take(2, second)?.values(), [5.0]);
//! # Ok::<(), tallygrad::Error>(())
//! ```
//!
//! [`Accumulator`], [`Handles`] and [`Outfeed`] are cheap to clone, and their `shared` methods give
//! the same machine to `async` code. [`Devices`] runs launches on threads of its own.
//!
//! The rules of each are in [`crate::accumulator`], [`crate::handle`], [`crate::outfeed`] and
//! [`crate::launch`].

mod accumulator;
mod devices;
mod function;
mod handles;
mod outfeed;
mod tensor;

use std::time::Duration;

pub use self::{
    accumulator::{Accumulator, Cancel},
    devices::{Devices, DevicesBuilder, Launched, Promise, Resident},
    function::{Call, Function},
    handles::Handles,
    outfeed::{Outfeed, Record},
    tensor::Tensor,
};

type Shared<T> = tallygrad_core::sync::Shared<crate::StdRawMutex, T>;

/// How many threads can wait on one machine at once, besides those that it starts itself.
const WAITERS: usize = 256;
/// How long a drop waits for threads that are still in the user's code.
const GRACE: Duration = Duration::from_millis(500);
