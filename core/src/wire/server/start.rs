//! Makes a server of a run: it checks the choices, resumes, and allocates all that the tensors need.

use alloc::{
    boxed::Box,
    collections::{BTreeMap, VecDeque},
    vec,
    vec::Vec,
};
use core::{num::NonZeroU32, time::Duration};

use super::{
    Limits, Mode, Phase, Roster, Rounds, Server,
    plan::Draft,
    rounds::Census,
    run::{Kind, Run},
};
use crate::{
    buffer::zeros,
    envelope::{halves, whole},
    error::{Error, Result},
    federation::{Average, Rules, secure::Collector},
    handle::Handles,
    storage::Checkpoint,
    time::Instant,
    train::{
        Dispatcher, Job, Model, Position, Scaling, Watch,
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
