//! What the coordinator's user chooses, and the server that is made of it.

use alloc::{
    boxed::Box,
    collections::{BTreeMap, VecDeque},
    string::String,
    vec,
    vec::Vec,
};
use core::{fmt, num::NonZeroU32, time::Duration};

use super::{
    Federation, Limits, Mode, Phase, Roster, Rounds, Server, epochs::Judge, plan::Draft,
    rounds::Census,
};
use crate::{
    buffer::zeros,
    envelope::{halves, whole},
    error::{Error, Result},
    federation::{
        Average, OwnCombine, PrivateMean, Rules, Update,
        secure::{Collector, Primitives},
    },
    handle::Handles,
    storage::Checkpoint,
    time::Instant,
    train::{
        Dataset, Dispatcher, Job, Model, Position, Scaling, Score, Settings, Validation, Watch,
        tensors::{frozen_hash, trainables},
    },
    wire::{
        MAX_FRAME,
        annex::Annex,
        frame::checksum,
        message::{Offer, Terms, Work},
        topics::check_name,
    },
};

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
    annex: Vec<u8>,
    blank: Option<Box<dyn FnOnce() -> Result<Vec<u8>> + Send>>,
    weights: Option<Fill>,
    checkpoint: Option<Vec<u8>>,
    validation: Option<(Validation, Judge)>,
    private: Option<Box<dyn PrivateMean>>,
    combine: Option<OwnCombine>,
    /// With the threshold, if one is chosen.
    secure: Option<(&'static dyn Primitives, Option<usize>)>,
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
        let staging = ((4 << 20) / model.parameters().elements().max(1)).clamp(4, 64);
        Self::new(name, model, settings, Kind::Federated(federation), staging)
    }

    fn new(name: &str, model: &Model, settings: Settings, kind: Kind, staging: usize) -> Self {
        Self {
            name: name.into(),
            model: model.clone(),
            settings,
            kind,
            scaling: None,
            schema: String::new(),
            annex: Annex::encode(model.parameters(), &[]),
            blank: None,
            weights: None,
            checkpoint: None,
            validation: None,
            private: None,
            combine: None,
            secure: None,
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

    /// Offers workers a `file` to keep the model in: an encoded model file whose weights are all zero. Only
    /// those that [ask for it](crate::wire::Client::blank_file) fetch it, and the zeros do not travel.
    pub fn blank_file(self, file: &[u8]) -> Self {
        Self { annex: Annex::encode(self.model.parameters(), file), blank: None, ..self }
    }

    /// The same with the file that `make` gives, once the run is known to fit in memory. It may be empty.
    pub fn blank_file_with(self, make: impl FnOnce() -> Result<Vec<u8>> + Send + 'static) -> Self {
        Self { blank: Some(Box::new(make)), ..self }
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

    /// Has `combine` write a federated round's update, in place of the federation's [aggregate](Federation::aggregate).
    /// It is given the workers' in the order of their names, so all are kept until then. The server answers nobody
    /// meanwhile, and an error ends the run.
    pub fn combine(
        self,
        combine: impl FnMut(&[Update<'_>], &mut [f32]) -> Result<()> + Send + 'static,
    ) -> Self {
        Self { combine: Some(Box::new(combine)), ..self }
    }

    /// Hides each site of a federated run in the weights, until the `account` is spent. The [quorum](Run::quorum)
    /// is then the number of sites that the account was [planned for](crate::privacy::Budget::for_sites), and its
    /// mechanism takes the place of the federation's sample, grace, clipping, outliers and weighting by rows.
    ///
    /// Each round invites every site with the mechanism's sampling rate, and waits for those until the
    /// deadline. Their updates are clipped, summed with noise, and divided by the expected sample, however
    /// many came. A round waits while fewer than half the sites are present. Workers are told a loss of 0.
    /// Medians, trimmed means, scaling by the sites and models with state are refused.
    #[cfg(feature = "privacy")]
    pub fn private(
        self,
        account: crate::privacy::Account,
        secret: &crate::privacy::Secret,
    ) -> Self {
        Self { private: Some(Box::new(crate::privacy::Sites::new(account, secret))), ..self }
    }

    /// Shows the coordinator and the broker only the sum of a federated round's updates, of at most 4,096 workers.
    /// Up to a third of those that have trained may drop out, as long as the `threshold` stays: by default two
    /// thirds of the [quorum](Run::quorum), and 3 if that allows. No update can be refused as an outlier.
    ///
    /// In a [private](Run::private) run, workers clip and the coordinator adds the noise, so it still learns
    /// the exact sum. The threshold is then at most the size that every round's sample reaches, but for a
    /// chance of a thousandth of delta. Add that chance to the delta that is reported.
    #[cfg(feature = "privacy")]
    pub fn secure(self, threshold: Option<usize>) -> Self {
        Self { secure: Some((&crate::privacy::Libraries, threshold)), ..self }
    }

    /// Sets how many workers must have joined before it starts, and how many updates a federated
    /// round needs: 1 by default.
    pub fn quorum(self, quorum: usize) -> Self {
        Self { limits: Limits { quorum, ..self.limits }, ..self }
    }

    /// Sets how long a federated round may take before it is tried again, or a replica before it is given
    /// to another worker: a minute by default. It starts again whenever one of their transfers moves.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { limits: Limits { deadline, ..self.limits }, ..self }
    }

    /// Sets how long it waits for its first quorum, for a round that has fallen short of that, or to hear
    /// from any worker: ten minutes by default.
    pub fn patience(self, patience: Duration) -> Self {
        Self { limits: Limits { patience, ..self.limits }, ..self }
    }

    /// Sets how often workers call: each second by default. One is lost after ten times that.
    pub fn heartbeat(self, heartbeat: Duration) -> Self {
        Self { limits: Limits { heartbeat, ..self.limits }, ..self }
    }

    /// Sets the most members at once: 4,096 by default.
    ///
    /// A server keeps a few hundred bytes for each, and looks over all of them twice in a heartbeat, on one
    /// thread. It reuses the places of those who have left, so a larger fleet can take turns. As an estimate
    /// that has not been run: if a million devices each contribute once a day and stay a minute, about 700 are
    /// connected at a time. With a million weights, each moves 8 MB, which is 93 MB/s at the server. Beyond
    /// that, add a tier of [relays](Federation::relay): a weighted mean of weighted means is the same mean, up
    /// to rounding.
    pub fn max_members(self, members: usize) -> Self {
        Self { limits: Limits { members, ..self.limits }, ..self }
    }

    /// Sets how many results can be on their way at once, each into a buffer the size of the model:
    /// by default as many updates as fit in 16 MiB, from 4 to 64, or up to 64 replicas.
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
            Kind::Synchronous(_) if self.model.training().is_outline() => {
                Error::invalid("a synchronous run needs a model that is a program")
            }
            Kind::Synchronous(_) => return Ok(()),
            Kind::Federated(federation) => return federation.check(quorum),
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
    pub fn new(mut run: Run, nonce: u64) -> Result<Self> {
        let (private, secure) = (run.private.as_deref(), run.secure);
        if let Kind::Federated(federation) = &mut run.kind {
            if private.is_some() {
                *federation = federation.private()?;
            }
            if let Some((_, threshold)) = secure {
                *federation = federation.secure(threshold, run.limits, private)?;
            }
        } else if private.is_some() || secure.is_some() {
            return Err(Error::invalid("only a federated run can hide its sites"));
        }
        let is_hidden = private.is_some() || secure.is_some();
        if run.combine.is_some() && (is_hidden || matches!(run.kind, Kind::Synchronous(_))) {
            return Err(Error::invalid(
                "only a federated run that is neither private nor secure can combine in its own way",
            ));
        }
        run.check()?;
        check_name(&run.name).map_err(|error| error.named("the run"))?;
        let Run {
            name,
            model,
            settings,
            kind,
            mut scaling,
            schema,
            mut annex,
            blank,
            weights,
            checkpoint,
            validation,
            private,
            combine,
            limits,
            ..
        } = run;
        let checkpoint = checkpoint.as_deref().map(Checkpoint::load).transpose()?;
        let Limits { deadline, patience, members, staging, .. } = limits;
        let (executable, parameters) = (model.executable(), model.parameters().elements());
        let (mut found, mut first, mut is_relayed) = (None, Position::default(), false);
        let (mut mode, buffers, (plan, id)) = match kind {
            Kind::Synchronous(dataset) => {
                let draft = Draft::new(&model, settings, Rules::PLAIN, schema);
                let settings = settings.deadline(patience.max(deadline.saturating_mul(2)));
                let job = Job::new(settings, parameters, &executable, &dataset, staging as u32)?;
                let plan = draft.encode(
                    scaling.as_ref(),
                    Work::Replica { most_rows: job.most_rows() as u32 },
                )?;
                let buffers = job.devices() as usize;
                let dispatcher = Dispatcher::new(job, executable.clone(), dataset)?.lease(deadline);
                (Mode::Synchronous(Box::new(dispatcher)), buffers, plan)
            }
            Kind::Federated(federation) => {
                scaling.take_if(|_| federation.finds_scaling);
                // A checkpoint is refused by a run whose workers would train in another way.
                let mut workers =
                    Average::describe_workers(settings, scaling.as_ref(), &executable, parameters);
                workers.extend(federation.describe());
                let fingerprint =
                    [federation.local_steps, checksum(bytemuck::cast_slice(&workers))];
                checkpoint.iter().try_for_each(|stored| check_workers(stored, fingerprint))?;
                found = checkpoint
                    .and_then(|stored| stored.scaling)
                    .map(|words| Vec::from_iter(words.iter(0).map(f32::from_bits)));
                scaling = found.as_deref().map(per_feature).or(scaling);

                let rounds = federation.relay.map_or(federation.rounds, |done| {
                    (first.step, is_relayed) = (done, done < federation.rounds);
                    done + u32::from(is_relayed)
                });
                let draft = Draft::new(
                    &model,
                    // A fingerprint may be of the first weights, and workers must get the same plan each time.
                    if federation.relay.is_some() { settings.fingerprint(0) } else { settings },
                    federation.rules(model.training().is_outline()),
                    schema,
                );
                let work = Work::Round { local_steps: NonZeroU32::new(federation.local_steps) };
                let (plan, census) = match federation.finds_scaling && scaling.is_none() {
                    true => (
                        draft.encode_survey(work)?,
                        Some(Census { draft, width: width(&model)?, sites: BTreeMap::new() }),
                    ),
                    false => (draft.encode(scaling.as_ref(), work)?, None),
                };
                let settings = settings.with_optimizer(federation.optimizer).epochs(rounds);
                let len = trainables(&executable, parameters).map(|it| it.weights.len()).sum();
                let least = match secure {
                    Some(_) => Collector::staging_len(len),
                    None => census.as_ref().map_or(0, |it| 2 * it.width),
                };
                let is_plain = !is_hidden && combine.is_none();
                let sizes =
                    [staging, least, if is_plain { federation.sample.min(members) } else { 0 }];
                let average = Average::new(
                    settings.fingerprint(whole(fingerprint)),
                    &executable,
                    parameters,
                    sizes,
                    federation.method,
                )?;
                let mut rounds = Box::new(Rounds::new(average, federation, census));
                combine.into_iter().for_each(|it| rounds.average.combine_with(it));
                if let Some(((primitives, _), secrecy)) = secure.zip(federation.secrecy) {
                    rounds.collector = Some(Collector::new(primitives, secrecy, len)?);
                }
                (Mode::Federated(rounds), staging, plan)
            }
        };
        let job = mode.job();
        let largest = match id.work {
            Work::Replica { .. } => job.block_len() / buffers,
            Work::Round { .. } if secure.is_some() => parameters.saturating_mul(2),
            Work::Round { .. } => parameters,
        };
        if plan.len().max(annex.len()).max(largest.saturating_mul(4)) > i32::MAX as usize {
            return Err(Error::exhausted("the model is too large to send: the limit is 2 GiB"));
        }

        let mut block = zeros(job.block_len())?;
        if let Some(make) = blank {
            annex = Annex::encode(model.parameters(), &make()?);
        }
        if checkpoint.is_none_or(|checkpoint| checkpoint.is_lean()) {
            let own = &mut block[job.weights()];
            match weights {
                Some(fill) => fill(own)?,
                None => model.parameters().initialise(job.seed(), own)?,
            }
        }
        let mut watch = Watch::new(job, &executable, validation.as_ref().map(|it| it.0))?;
        if let (Some(mean), Mode::Federated(rounds)) = (private, &mut mode) {
            let done = checkpoint.map_or(0, |stored| stored.position().step());
            watch.privacy = Some(rounds.average.make_private(mean, limits.quorum, done)?);
        }
        checkpoint.iter().try_for_each(|stored| watch.resume(stored))?;
        watch.scaling = found;
        let position = match (checkpoint, &mode) {
            (Some(stored), Mode::Federated(rounds)) => {
                rounds.average.restore(&stored, &mut block)?
            }
            (Some(stored), Mode::Synchronous(_)) => stored.restore(mode.job(), &mut block)?,
            (None, _) => first,
        };
        match &mut mode {
            Mode::Synchronous(dispatcher) => dispatcher.resume(position, u32::MAX)?,
            Mode::Federated(rounds) => rounds.average.resume(position),
        }

        // Each member can have a lease, or as many releases as it has room for.
        let mut handles = Handles::with_capacity(2 * members);
        handles.enter_context(nonce.max(1));
        let frozen = frozen_hash(&executable, &block[mode.job().weights()]);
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
            listens_until: None,
            stirred: true,
            is_relayed,
            turn: 0,
            heard: Instant::ZERO,
            lag: Duration::ZERO,
            offer: Offer { frozen, annex_len: annex.len() as u32 },
            annex,
            scaling,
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
fn check_workers(checkpoint: &Checkpoint<'_>, [local_steps, workers]: [u32; 2]) -> Result<()> {
    let [stored_steps, stored_workers] = halves(checkpoint.settings().fingerprint);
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

/// The features in a row, for a scaling.
fn width(model: &Model) -> Result<usize> {
    let features = model.training().arguments().nth(1).filter(|it| it.dtype == crate::DType::F32);
    let message = "a scaling by the sites needs a model that is a program, and takes f32 features";
    features.map(|it| it.shape.per_row()).ok_or(Error::invalid(message))
}

fn per_feature(numbers: &[f32]) -> Scaling<'static> {
    let (shifts, divisors) = numbers.split_at(numbers.len() / 2);
    Scaling::PerFeature { shifts: shifts.to_vec().into(), divisors: divisors.to_vec().into() }
}
