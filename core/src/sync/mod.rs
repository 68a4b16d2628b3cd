//! Sharing machines between tasks, threads and interrupts, on any executor.
//!
//! [`Shared`] puts a machine behind a lock of the user's choice and adds futures that wait on it.
//! Every wait takes an `until` future, usually a timer, and fails with `DeadlineExceeded` if that
//! finishes first. It also fails, with `ResourceExhausted`, if the table of waiters is full.
//!
//! The lock is any of embassy-sync's [`RawMutex`]es: [`NoopRawMutex`] on one executor,
//! [`CriticalSectionRawMutex`] with interrupts, `SpinRawMutex` across bare-metal cores (never from an
//! interrupt), or `tallygrad::StdRawMutex` for threads.
//!
//! ```
//! use tallygrad_core::{Shape, accumulator::{Accumulator, Contribution, Dense}};
//! use tallygrad_core::sync::{Shared, SpinRawMutex};
//!
//! static MEAN: Shared<SpinRawMutex, Accumulator<Dense<[f32; 2]>>> =
//!     Shared::new(Accumulator::new(Dense::new(Shape::new([2]), [0.0; 2])));
//!
//! async fn consume(timer: impl Future<Output = ()>) -> tallygrad_core::Result<f32> {
//!     let round = MEAN.take_in_place(2, timer).await?;
//!     Ok(round.values()[0])
//! }
//!
//! MEAN.try_apply(&[2.0, 0.0], Contribution::at(0))?;
//! MEAN.try_apply(&[6.0, 0.0], Contribution::at(0))?;
//! # let mean = core::pin::pin!(consume(core::future::pending()));
//! # let mean = mean.poll(&mut core::task::Context::from_waker(core::task::Waker::noop()));
//! # assert!(matches!(mean, core::task::Poll::Ready(Ok(4.0))));
//! # Ok::<(), tallygrad_core::Error>(())
//! ```

mod accumulator;
mod block;
mod handle;
mod launch;
mod outfeed;
mod session;
mod shared;
#[cfg(target_has_atomic = "8")]
mod spin;

pub use embassy_sync::blocking_mutex::raw::{CriticalSectionRawMutex, NoopRawMutex, RawMutex};

#[cfg(target_has_atomic = "8")]
pub use self::spin::SpinRawMutex;
pub use self::{
    accumulator::Borrowed,
    handle::HoldsHandles,
    session::Session,
    shared::{Machine, Shared},
};
