//! The messages between coordinator and worker. They name ranges of the block, and copy no tensor.

use core::ops::Range;

use crate::{
    error::{Error, Result},
    launch::Context,
};

/// Work that the coordinator has given to one device.
#[derive(Clone, Debug)]
pub struct Task {
    pub(super) device: u32,
    pub(super) step: u32,
    pub(super) work: Work,
}

#[derive(Clone, Debug)]
pub(super) enum Work {
    /// Compute one replica's gradient and loss.
    Run(Context),
    /// Add a share of these replicas' gradients, which are on devices 0, 1 and so on, to the sum.
    Add { share: Range<usize>, replicas: Range<u32>, fresh: bool },
    /// Do what needs the whole gradient, whose replicas have this weight between them.
    Prepare { weight: f32 },
    /// Divide a share of the sum, and update that share of the weights.
    Update { share: Range<usize>, divisor: f32 },
}

/// How a task ended.
#[derive(Clone, Debug)]
pub struct Report {
    pub(super) device: u32,
    /// The loss of a replica, or the divisor that preparing found.
    pub(super) outcome: Result<Option<f32>>,
}

impl Report {
    /// The report of a device that cannot go on, such as one whose executable panicked.
    pub fn failure(device: u32, error: Error) -> Self {
        Self { device, outcome: Err(error) }
    }
}

/// The parts of the block that a task uses. No two tasks at one time conflict.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub(crate) read: Range<usize>,
    pub(crate) writes: [Range<usize>; 3],
}

/// The memory of a [`Claim`].
pub(crate) struct Slices<'a> {
    pub(crate) read: &'a [f32],
    pub(crate) writes: [&'a mut [f32]; 3],
}

impl Claim {
    pub(crate) fn split(self, block: &mut [f32]) -> Result<Slices<'_>> {
        let (Self { read, writes: [a, b, c] }, len) = (self, block.len());
        let [read, a, b, c] = block.get_disjoint_mut([read, a, b, c]).map_err(|_| {
            Error::exhausted("a block of {} elements is too small for the job").numbers([len])
        })?;
        Ok(Slices { read, writes: [a, b, c] })
    }
}
