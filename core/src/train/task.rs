//! The messages between coordinator and worker. They name ranges of the block, and copy no tensor.

use core::ops::Range;

use crate::{
    error::{Error, Result},
    launch::Context,
};

/// Work that the coordinator has given to one device.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) device: u32,
    pub(crate) step: u32,
    pub(crate) work: Work,
}

#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// Compute one replica's gradient and loss.
    Replica(Context),
    /// Help to turn the gradients into new weights.
    Update(Chore),
}

#[derive(Clone, Debug)]
pub(crate) enum Chore {
    /// Add a share of these replicas' gradients, which are on devices 0, 1 and so on, to the sum.
    Add { share: Range<usize>, replicas: Range<u32>, fresh: bool },
    /// Do what needs the whole gradient, whose replicas have this weight between them.
    Prepare { weight: f32 },
    /// Divide a share of the sum, and give it to the optimizer.
    Apply { share: Range<usize>, divisor: f32 },
}

/// How a task ended.
#[derive(Clone, Debug)]
pub struct Report {
    pub(crate) device: u32,
    pub(crate) outcome: Result<Answer>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Answer {
    Done,
    /// A replica's mean loss.
    Loss(f32),
    /// What preparing found that the sum is to be divided by.
    Divisor(f32),
}

impl Report {
    /// The report of a device that cannot go on, such as one whose executable panicked.
    pub fn failure(device: u32, error: Error) -> Self {
        Self { device, outcome: Err(error) }
    }
}
