//! What the coordinator's user chooses, and the server that is made of it.

use alloc::{boxed::Box, collections::VecDeque, string::String, vec, vec::Vec};
use core::{fmt, num::NonZeroU32, time::Duration};

use super::{Limits, Mode, Phase, Roster, Rounds, Server, epochs::Judge};
use crate::{
    buffer::zeros,
    envelope::{halves, whole},
    error::{Error, Result},
    federation::Average,
    handle::Handles,
    storage::{Checkpoint, ExportWriter},
    time::Instant,
    train::{
        Dataset, Dispatcher, Job, Model, Optimizer, Position, Scaling, Schedule, Score, Settings,
        Validation, Watch,
    },
    wire::{
        MAX_FRAME,
        frame::checksum,
        message::{PlanId, Terms, Work},
        topics::check_name,
    },
};

/// The choices for federated training.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Federation {
    rounds: u32,
    local_steps: u32,
    sample: usize,
    grace: Duration,
    optimizer: Optimizer,
    clip: f32,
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

enum Kind {
    Synchronous(Box<dyn Dataset + Send>),
    Federated(Federation),
}

type Fill = Box<dyn FnOnce(&mut [f32]) -> Result<()> + Send>;

/// A run across machines, ready for a [`Server`](super::Server).
#[must_use]
pub struct Run {
    name: String,
    model: Model,
    settings: Settings,
    kind: Kind,
    scaling: Option<Scaling<'static>>,
    schema: String,
    weights: Option<Fill>,
    checkpoint: Option<Vec<u8>>,
    validation: Option<(Validation, Judge)>,
    limits: Limits,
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
            validation: None,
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
        self.weights_with(move |first| {
            if weights.len() != first.len() {
                let error = Error::invalid("the model has {} weights, not {}");
                return Err(error.numbers([first.len(), weights.len()]));
            }
            first.copy_from_slice(&weights);
            Ok(())
        })
    }

    /// Starts from the weights that `fill` writes, once the run is known to fit in memory.
    pub fn weights_with(
        self,
        fill: impl FnOnce(&mut [f32]) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { weights: Some(Box::new(fill)), ..self }
    }

    /// Goes on from a [`Server::checkpoint`](super::Server::checkpoint). A lean one takes
    /// its frozen weights from the run's first weights.
    pub fn resume(self, checkpoint: Vec<u8>) -> Self {
        Self { checkpoint: Some(checkpoint), ..self }
    }

    /// Gives the weights to `score` after each epoch or federated round, follows the `validation`'s
    /// rules, and tells of it by an [`Event::Epoch`](super::Event::Epoch). The server answers nobody
    /// meanwhile. [`Model::score`] is the usual way to find a score, and an error ends the run.
    pub fn validate(
        self,
        validation: Validation,
        score: impl FnMut(&[f32]) -> Result<Score> + Send + 'static,
    ) -> Self {
        Self { validation: Some((validation, Box::new(score))), ..self }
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

    fn check(&self) -> Result<()> {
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

impl Server {
    /// A server that waits for its quorum. All its tensors' memory is allocated here.
    ///
    /// `nonce` is the context that its handles are made in, so it must be new at each start.
    ///
    /// # Errors
    ///
    /// - `InvalidArgument`: a name or a choice is out of range, the model does not fit the data or the
    ///   weights, or the checkpoint is damaged or of another run, with the difference named.
    /// - `ResourceExhausted`: there is not enough memory, or a tensor is too large to send.
    pub fn new(run: Run, nonce: u64) -> Result<Self> {
        run.check()?;
        check_name(&run.name).map_err(|error| error.named("the run"))?;
        let (mut plan, export_len) = encode_plan(&run)?;
        let Run { name, model, settings, kind, scaling, schema, weights, checkpoint, .. } = run;
        let (validation, limits) = (run.validation, run.limits);
        let Limits { deadline, patience, members, staging, .. } = limits;
        let (executable, parameters) = (model.executable(), model.parameters().elements());
        let (mut mode, block_len, buffers, work) = match kind {
            Kind::Synchronous(dataset) => {
                let settings = settings.deadline(patience.max(deadline.saturating_mul(2)));
                let job = Job::new(settings, parameters, &executable, &dataset, staging as u32)?;
                let dispatcher =
                    Box::new(Dispatcher::new(job, executable.clone(), dataset)?.lease(deadline));
                let job = dispatcher.job().clone();
                let mode = Mode::Synchronous(dispatcher);
                let work = Work::Replica { most_rows: job.most_rows() as u32 };
                (mode, job.block_len(), job.devices() as usize, work)
            }
            Kind::Federated(federation) => {
                // A checkpoint is refused by a run whose workers would train in another way.
                let workers =
                    Average::describe_workers(settings, scaling.as_ref(), &executable, parameters);
                let fingerprint =
                    [federation.local_steps, checksum(bytemuck::cast_slice(&workers))];
                checkpoint.as_deref().map_or(Ok(()), |bytes| check_workers(bytes, fingerprint))?;
                let settings =
                    settings.with_optimizer(federation.optimizer).epochs(federation.rounds);
                let average = Average::new(
                    settings.fingerprint(whole(fingerprint)),
                    &executable,
                    parameters,
                    staging,
                    members,
                    federation.clip,
                )?;
                let block_len = average.block_len();
                let rounds = Rounds::new(average, federation.sample, federation.grace);
                let work = Work::Round { local_steps: NonZeroU32::new(federation.local_steps) };
                (Mode::Federated(Box::new(rounds)), block_len, staging, work)
            }
        };
        plan.extend_from_slice(schema.as_bytes());
        let largest = match work {
            Work::Replica { .. } => block_len / buffers,
            Work::Round { .. } => parameters,
        };
        if plan.len().max(largest.saturating_mul(4)) > i32::MAX as usize {
            return Err(Error::exhausted("the model is too large to send: the limit is 2 GiB"));
        }

        let (mut block, job) = (zeros(block_len)?, mode.job());
        let checkpoint = checkpoint.as_deref().map(Checkpoint::load).transpose()?;
        if checkpoint.is_none_or(|checkpoint| checkpoint.is_lean()) {
            let first = &mut block[job.weights()];
            match weights {
                Some(fill) => fill(first)?,
                None => model.parameters().initialise(job.seed(), first)?,
            }
        }
        let mut watch = Watch::new(job, &executable, validation.as_ref().map(|it| it.0))?;
        checkpoint.iter().try_for_each(|stored| watch.resume(stored))?;
        let position = match (checkpoint, &mode) {
            (Some(stored), Mode::Federated(rounds)) => {
                rounds.average.restore(&stored, &mut block)?
            }
            (Some(stored), Mode::Synchronous(_)) => stored.restore(job, &mut block)?,
            (None, _) => Position::default(),
        };
        match &mut mode {
            Mode::Synchronous(dispatcher) => dispatcher.resume(position, u32::MAX)?,
            Mode::Federated(rounds) => rounds.average.resume(position),
        }

        // Each member can have a lease, or as many releases as it has room for.
        let mut handles = Handles::with_capacity(2 * members);
        handles.enter_context(nonce.max(1));
        let schema_len = schema.len() as u32;
        let id = PlanId { checksum: checksum(&plan), export_len, schema_len, work };
        Ok(Self {
            run: checksum(name.as_bytes()),
            terms: Terms {
                limit: MAX_FRAME as u32,
                heartbeat_ms: limits.heartbeat.as_millis() as u32,
                plan: id,
            },
            phase: Phase::Gathering(None),
            roster: Roster::default(),
            staging: vec![None; buffers],
            deliveries: VecDeque::new(),
            contributors: Vec::new(),
            replies: VecDeque::new(),
            events: VecDeque::new(),
            addressee: name,
            next_sweep: Instant::ZERO,
            listens_until: Instant::ZERO,
            stirred: true,
            turn: 0,
            training: executable,
            judge: validation.map(|(_, judge)| judge),
            best: None,
            watch,
            limits,
            plan,
            mode,
            block,
            handles,
        })
    }
}

/// Names what differs in a federated fingerprint, whose halves a local run has other uses for.
fn check_workers(checkpoint: &[u8], [local_steps, workers]: [u32; 2]) -> Result<()> {
    let [stored_steps, stored_workers] =
        halves(Checkpoint::load(checkpoint)?.settings().fingerprint);
    if stored_workers != workers {
        return Err(Error::invalid(
            "the checkpoint is not of a federated run with this model, data and local training",
        ));
    }
    if stored_steps != local_steps {
        return Err(Error::invalid("the checkpoint is of a run with {} local steps, not {}")
            .numbers([stored_steps, local_steps]));
    }
    Ok(())
}

fn encode_plan(run: &Run) -> Result<(Vec<u8>, u32)> {
    // Only the coordinator follows the schedule.
    let settings = run.settings.schedule(Schedule::constant());
    let mut export =
        ExportWriter::new(run.model.training(), settings).prediction(run.model.prediction());
    if let Some(scaling) = &run.scaling {
        export = export.scaling(scaling);
    }
    let bytes = export.encode()?;
    let len = bytes.len() as u32;
    Ok((bytes, len))
}
