//! What a user chooses about a run.

use core::time::Duration;

use super::Optimizer;
#[cfg(feature = "alloc")]
use super::Schedule;
use crate::{
    error::{Error, Result},
    kernel::Simd,
};

/// The choices for a run. The optimizer, schedule, batch, epochs, replicas and seed fix the trained
/// weights, and the others never change them.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Settings {
    pub(crate) optimizer: Optimizer,
    #[cfg(feature = "alloc")]
    pub(crate) schedule: Schedule,
    pub(crate) batch: usize,
    pub(crate) epochs: u32,
    pub(crate) replicas: u32,
    pub(crate) seed: u64,
    pub(crate) fingerprint: u64,
    pub(crate) deadline: Duration,
    pub(crate) outfeed_bytes: usize,
    pub(crate) simd: Option<Simd>,
    pub(crate) lean_checkpoints: bool,
}

impl Settings {
    /// The replica count unless one is chosen. It is fixed, so that results do not depend on the
    /// machine. It is small, since each further replica adds a gradient to write and sum in every
    /// step.
    pub const DEFAULT_REPLICAS: u32 = 2;
    /// The most replicas that a job can have.
    pub const MAX_REPLICAS: u32 = 1024;

    /// One epoch in batches of 32, with seed 0.
    pub const fn new(optimizer: Optimizer) -> Self {
        Self {
            optimizer,
            #[cfg(feature = "alloc")]
            schedule: Schedule::constant(),
            batch: 32,
            epochs: 1,
            replicas: Self::DEFAULT_REPLICAS,
            seed: 0,
            fingerprint: 0,
            deadline: Duration::from_secs(300),
            outfeed_bytes: 16 * 1024,
            simd: None,
            lean_checkpoints: false,
        }
    }

    /// Sets how the optimizer's rate changes from step to step. In a federated run that is the
    /// coordinator's rate, and each round is both a step and an epoch.
    #[cfg(feature = "alloc")]
    #[must_use]
    pub const fn schedule(self, schedule: Schedule) -> Self {
        Self { schedule, ..self }
    }

    /// Sets the rows in a step, over all replicas. An epoch's last batch has the rows that are left.
    #[must_use]
    pub const fn batch(self, batch: usize) -> Self {
        Self { batch, ..self }
    }

    /// Sets the passes over the data. Each has its own shuffle.
    #[must_use]
    pub const fn epochs(self, epochs: u32) -> Self {
        Self { epochs, ..self }
    }

    /// Sets the parts that each batch is cut into, which is also the most devices that can help.
    #[must_use]
    pub const fn replicas(self, replicas: u32) -> Self {
        Self { replicas, ..self }
    }

    /// Sets the seed of the shuffles and of each launch.
    #[must_use]
    pub const fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets a number that stands for the data in its low half and for the model in its high half,
    /// such as their checksums. A checkpoint carries it, and a job with another says which half differs.
    #[must_use]
    pub const fn fingerprint(self, fingerprint: u64) -> Self {
        Self { fingerprint, ..self }
    }

    /// Sets how long one step may take before the run fails: five minutes by default.
    #[must_use]
    pub const fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Sets the outfeed's byte limit: 16 KiB by default.
    #[must_use]
    pub const fn outfeed_bytes(self, outfeed_bytes: usize) -> Self {
        Self { outfeed_bytes, ..self }
    }

    /// Sets the vector instructions: the widest that the CPU has by default.
    #[must_use]
    pub const fn simd(self, simd: Simd) -> Self {
        Self { simd: Some(simd), ..self }
    }

    /// Sets whether checkpoints leave out the frozen weights, which by default they hold. A run can
    /// then resume only if it is given the same first weights, and the first release cannot read them.
    /// Without an allocator, only the first four runs of frozen weights are left out.
    #[must_use]
    pub const fn lean_checkpoints(self, lean_checkpoints: bool) -> Self {
        Self { lean_checkpoints, ..self }
    }

    pub(crate) const fn with_optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

    #[cfg(feature = "alloc")]
    pub(crate) fn fit_schedule(self, steps_per_epoch: u32) -> Result<Self> {
        Ok(self.schedule(self.schedule.fitted(self.epochs, steps_per_epoch)?))
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.optimizer.check()?;
        Err(if self.batch == 0 {
            Error::invalid("a batch needs at least one row")
        } else if self.epochs == 0 {
            Error::invalid("a run needs at least one epoch")
        } else if !(1..=Self::MAX_REPLICAS).contains(&self.replicas) {
            Error::invalid("the replica count must be between 1 and {}")
                .numbers([Self::MAX_REPLICAS])
        } else if self.deadline.is_zero() {
            Error::invalid("the deadline must be above zero")
        } else {
            return Ok(());
        })
    }
}
