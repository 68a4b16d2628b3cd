//! What the coordinator's user chooses.

use alloc::{boxed::Box, string::String, vec::Vec};
use core::{fmt, time::Duration};

use crate::{
    error::{Error, Result},
    train::{Dataset, Model, Optimizer, Scaling, Settings},
};

/// The choices for federated training.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Federation {
    pub(super) rounds: u32,
    pub(super) local_steps: u32,
    pub(super) sample: usize,
    pub(super) grace: Duration,
    pub(super) optimizer: Optimizer,
    pub(super) clip: f32,
}

impl Federation {
    /// So many rounds of plain averaging, to each of which every member is invited.
    pub const fn new(rounds: u32) -> Self {
        Self {
            rounds,
            local_steps: 0,
            sample: usize::MAX,
            grace: Duration::ZERO,
            optimizer: Optimizer::sgd(1.0),
            clip: f32::INFINITY,
        }
    }

    /// Sets the steps that a worker takes in a round. By default, or given 0, it takes the epochs of
    /// the run's [`Settings`] over its own data.
    pub const fn local_steps(self, local_steps: u32) -> Self {
        Self { local_steps, ..self }
    }

    /// Invites only so many members to a round, drawn from the seed. Those beyond the quorum are
    /// spares. One that is lost is replaced.
    pub const fn sample(self, sample: usize) -> Self {
        Self { sample, ..self }
    }

    /// Sets how long a round that has its quorum waits for the others that were invited, within its
    /// deadline. By default it does not wait.
    pub const fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Sets the optimizer that takes the mean of `old - new` weights as its gradient. The default,
    /// SGD at a rate of 1, is plain averaging.
    pub const fn optimizer(self, optimizer: Optimizer) -> Self {
        Self { optimizer, ..self }
    }

    /// Scales each worker's update down, if need be, so that its norm is at most `norm`.
    pub const fn clip(self, norm: f32) -> Self {
        Self { clip: norm, ..self }
    }
}

pub(super) enum Kind {
    Synchronous(Box<dyn Dataset + Send>),
    Federated(Federation),
}

/// A run across machines, ready for a [`Server`](super::Server).
#[must_use]
pub struct Run {
    pub(super) name: String,
    pub(super) model: Model,
    pub(super) settings: Settings,
    pub(super) kind: Kind,
    pub(super) scaling: Option<Scaling<'static>>,
    pub(super) schema: String,
    pub(super) weights: Option<Vec<f32>>,
    pub(super) checkpoint: Option<Vec<u8>>,
    pub(super) limits: Limits,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) quorum: usize,
    pub(super) deadline: Duration,
    pub(super) patience: Duration,
    pub(super) heartbeat: Duration,
    pub(super) members: usize,
    pub(super) staging: usize,
}

impl Run {
    /// A run on the coordinator's data, which ends on the same weights as a local one. Each order
    /// carries its rows, so workers need no data.
    pub fn synchronous(
        name: &str,
        model: &Model,
        settings: Settings,
        dataset: impl Dataset + Send + 'static,
    ) -> Self {
        Self::new(name, model, settings, Kind::Synchronous(Box::new(dataset)), 64)
    }

    /// A run on the workers' own data, on which each trains with `settings` in every round.
    pub fn federated(
        name: &str,
        model: &Model,
        settings: Settings,
        federation: Federation,
    ) -> Self {
        Self::new(name, model, settings, Kind::Federated(federation), 4)
    }

    fn new(name: &str, model: &Model, settings: Settings, kind: Kind, staging: usize) -> Self {
        Self {
            name: name.into(),
            model: model.clone(),
            settings,
            kind,
            scaling: None,
            schema: String::new(),
            weights: None,
            checkpoint: None,
            limits: Limits {
                quorum: 1,
                deadline: Duration::from_secs(60),
                patience: Duration::from_secs(600),
                heartbeat: Duration::from_secs(1),
                members: 4096,
                staging,
            },
        }
    }

    /// The run's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives joiners the scaling that their features need.
    pub fn scaling(self, scaling: Scaling<'static>) -> Self {
        Self { scaling: Some(scaling), ..self }
    }

    /// Gives joiners some text about the data, such as the names of its columns and classes.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// Starts from these weights, and not from the model's own initialisation.
    pub fn weights(self, weights: Vec<f32>) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Goes on from a [`Server::checkpoint`](super::Server::checkpoint).
    pub fn resume(self, checkpoint: Vec<u8>) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// Sets how many workers must have joined before it starts, and how many updates a federated
    /// round needs: 1 by default.
    pub fn quorum(self, quorum: usize) -> Self {
        Self { limits: Limits { quorum, ..self.limits }, ..self }
    }

    /// Sets how long a federated round may take before the run fails, or a replica before it is given
    /// to another worker: a minute by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { limits: Limits { deadline, ..self.limits }, ..self }
    }

    /// Sets how long it waits for its first quorum, or for any worker to finish a synchronous step:
    /// ten minutes by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { limits: Limits { patience, ..self.limits }, ..self }
    }

    /// Sets how often workers call: each second by default. One is lost after ten times that.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { limits: Limits { heartbeat, ..self.limits }, ..self }
    }

    /// Sets the most members at once: 4,096 by default.
    pub fn max_members(self, members: usize) -> Self {
        Self { limits: Limits { members, ..self.limits }, ..self }
    }

    /// Sets how many results can be on their way at once, each into a buffer the size of the model:
    /// 4 updates by default, or up to 64 replicas.
    pub fn staging(self, staging: usize) -> Self {
        Self { limits: Limits { staging, ..self.limits }, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        const MOST: usize = 1 << 20;
        let Limits { quorum, deadline, patience, heartbeat, members, staging } = self.limits;
        Err(match self.kind {
            _ if !(1..=MOST).contains(&members) || !(1..=MOST).contains(&staging) => {
                Error::invalid("members and staging buffers must be 1 to {}").numbers([MOST])
            }
            _ if !(1..=members).contains(&quorum) => {
                Error::invalid("the quorum must be 1 to {}, the most members").numbers([members])
            }
            _ if deadline.is_zero() || patience.is_zero() => {
                Error::invalid("the deadline and the patience must be above zero")
            }
            _ if !(4..=3_600_000).contains(&heartbeat.as_millis()) => {
                Error::invalid("the heartbeat must be from 4 milliseconds to an hour")
            }
            Kind::Federated(Federation { rounds: 0, .. }) => {
                Error::invalid("a run needs at least one round")
            }
            Kind::Federated(Federation { sample, .. }) if sample < quorum => {
                Error::invalid("a sample of {} cannot reach a quorum of {}")
                    .numbers([sample, quorum])
            }
            Kind::Federated(Federation { clip, .. }) if clip.is_nan() || clip <= 0.0 => {
                Error::invalid("the norm that updates are clipped to must be above zero")
            }
            _ => return Ok(()),
        })
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("name", &self.name).finish_non_exhaustive()
    }
}
