//! From a run's choices to a server: its mode, its memory and the plan that joiners get.

use alloc::{boxed::Box, collections::VecDeque, vec, vec::Vec};

use super::{
    Mode, Phase, Run, Server,
    federated::Rounds,
    roster::Roster,
    run::{Kind, Limits},
};
use crate::{
    buffer::zeros,
    envelope::{halves, whole},
    error::{Error, Result},
    federation::Average,
    handle::Handles,
    storage::{Checkpoint, ExportWriter},
    time::Instant,
    train::{Dispatcher, Job, Position},
    wire::{
        MAX_FRAME,
        frame::checksum,
        message::{PlanId, Terms},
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
    pub fn new(run: Run, nonce: u64) -> Result<Self> {
        run.check()?;
        check_name(&run.name).map_err(|error| error.named("the run"))?;
        let (mut plan, export_len) = encode_plan(&run)?;
        let Run { name, model, settings, kind, scaling, schema, weights, checkpoint, limits } = run;
        let Limits { deadline, patience, members, staging, .. } = limits;
        let (executable, parameters) = (model.executable(), model.parameters().elements());
        let (mut mode, block_len, slots, [most_rows, local_steps]) = match kind {
            Kind::Synchronous(dataset) => {
                let settings = settings.deadline(patience.max(deadline.saturating_mul(2)));
                let job = Job::new(settings, parameters, &executable, &dataset, staging as u32)?;
                let dispatcher =
                    Box::new(Dispatcher::new(job, executable, dataset)?.lease(deadline));
                let job = dispatcher.job().clone();
                let mode = Mode::Synchronous(dispatcher);
                (mode, job.block_len(), job.devices() as usize, [job.most_rows() as u32, 0])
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
                    [staging, members],
                    federation.clip,
                )?;
                let block_len = average.block_len();
                let mode = Mode::Federated(Box::new(Rounds::new(average, federation)));
                (mode, block_len, staging, [0, federation.local_steps])
            }
        };
        plan.extend_from_slice(schema.as_bytes());
        let largest = if most_rows == 0 { parameters } else { block_len / slots };
        if plan.len().max(largest.saturating_mul(4)) > i32::MAX as usize {
            return Err(Error::exhausted("the model is too large to send: the limit is 2 GiB"));
        }

        let (mut block, job) = (zeros(block_len)?, mode.job());
        let position = match (checkpoint, weights) {
            (Some(bytes), _) => Checkpoint::load(&bytes)?.restore(job, &mut block)?,
            (None, Some(weights)) if weights.len() != parameters => {
                return Err(Error::invalid("the model has {} weights, not {}")
                    .numbers([parameters, weights.len()]));
            }
            (None, weights) => {
                match weights {
                    Some(weights) => block[job.weights()].copy_from_slice(&weights),
                    None => model.parameters().initialise(job.seed(), &mut block[job.weights()])?,
                }
                Position::default()
            }
        };
        match &mut mode {
            Mode::Synchronous(dispatcher) => dispatcher.resume(position, u32::MAX)?,
            Mode::Federated(rounds) => rounds.average.resume(position),
        }

        // Each member can have a lease, or as many releases as it has room for.
        let mut handles = Handles::with_capacity(2 * members);
        handles.enter_context(nonce.max(1));
        let schema_len = schema.len() as u32;
        let id =
            PlanId { checksum: checksum(&plan), export_len, schema_len, most_rows, local_steps };
        Ok(Self {
            run: checksum(name.as_bytes()),
            terms: Terms {
                limit: MAX_FRAME as u32,
                heartbeat_ms: limits.heartbeat.as_millis() as u32,
                plan: id,
            },
            phase: Phase::Gathering(None),
            roster: Roster::default(),
            slots: vec![None; slots],
            deliveries: VecDeque::new(),
            contributors: Vec::new(),
            replies: VecDeque::new(),
            events: VecDeque::new(),
            addressee: name,
            next_sweep: Instant::ZERO,
            listens_until: Instant::ZERO,
            stirred: true,
            turn: 0,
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
    let mut export =
        ExportWriter::new(run.model.training(), run.settings).prediction(run.model.prediction());
    if let Some(scaling) = &run.scaling {
        export = export.scaling(scaling);
    }
    let bytes = export.encode()?;
    let len = bytes.len() as u32;
    Ok((bytes, len))
}
