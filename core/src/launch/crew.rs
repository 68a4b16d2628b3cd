//! Threads that a host lends to one device, so that more cores than replicas can help.

use core::{
    fmt::Debug,
    panic::{RefUnwindSafe, UnwindSafe},
};

use crate::error::Result;

/// Some threads, of which the caller is one. How many there are changes no result.
///
/// In training they share a replica's rows, the sum of the replicas, and the optimizer's work.
pub trait Crew: Debug + Send + Sync + RefUnwindSafe + UnwindSafe {
    /// How many there are.
    fn size(&self) -> usize;

    /// Calls `work` on so many `threads` at once, and returns when all have. They may wait for each
    /// other, so each call must have a thread of its own. If one panics, so does this, in the end.
    fn run(&self, threads: usize, work: &(dyn Fn() + Sync));

    /// Lets the others run for a moment.
    fn wait(&self);
}

impl dyn Crew {
    /// The most threads that are used.
    pub const MOST: usize = 64;
}

/// Has so many of a crew's `threads` take `pieces` until none is left. A thread stops at its first
/// error, and one of those is given.
#[cfg(target_has_atomic = "8")]
pub(crate) fn each_piece<T>(
    crew: &dyn Crew,
    threads: usize,
    pieces: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let (pieces, outcome) = (spin::Mutex::new(pieces), spin::Mutex::new(Ok(())));
    let next = || pieces.lock().next();
    crew.run(threads, &|| {
        let _mode = crate::FloatMode::standard();
        if let Err(error) = core::iter::from_fn(next).try_for_each(&work) {
            *outcome.lock() = Err(error);
        }
    });
    outcome.into_inner()
}

/// A target with no such lock has no threads to lend either.
#[cfg(not(target_has_atomic = "8"))]
pub(crate) fn each_piece<T>(
    _: &dyn Crew,
    _: usize,
    _: impl Iterator<Item = T>,
    _: impl Fn(T) -> Result<()>,
) -> Result<()> {
    Err(crate::Error::invalid("this target cannot share work among threads"))
}
