//! `tallygrad serve`.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, value_parser};
use serde_json::json;
use tallygrad::{
    Code, Error,
    mqtt::{Notice, Server},
    train::{Optimizer, Outcome, WeightsHash},
    wire::{Event, Federation, Run},
};

use super::{TICK, board::Board, broker::BrokerFlags};
use crate::{
    args::Train,
    checkpoints::Saver,
    files::Destination,
    interrupt::{Interrupt, Interrupted},
    job::Prepared,
    metrics::Metrics,
    output::{count, note, print},
    saving::{Outputs, also, both, failure, keep, save},
    summary::Summary,
    values::{positive, seconds},
};

#[derive(Args)]
#[command(mut_arg("deadline", |arg| arg.default_value("60").help(
    "How long a round may take before the run fails, or a replica before it goes to another worker"
)))]
#[command(mut_arg("json", |arg| arg.help("Print members, rounds and then the summary as JSON lines")))]
#[command(mut_arg("metrics", |arg| arg.help("Add those JSON lines to this file")))]
#[command(mut_arg("threads", |arg| arg.hide(true)), mut_arg("simd", |arg| arg.hide(true)))]
#[command(mut_arg("cache", |arg| arg.hide(true)))]
pub struct Serve {
    /// sync: the coordinator's data, to the weights of a local run; federated: each worker's own data
    #[arg(long, default_value = "sync")]
    mode: Mode,
    /// The workers to wait for, and the updates that end a round [default: 1 to start, and then everyone]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    quorum: Option<u32>,
    /// How often workers call; one is lost after ten times that
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    heartbeat: Duration,
    /// The most workers at once
    #[arg(long, value_name = "N", default_value_t = 4096)]
    max_members: usize,
    #[command(flatten)]
    broker: BrokerFlags,
    #[command(flatten)]
    federated: FederatedFlags,
    #[command(flatten)]
    train: Train,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Mode {
    #[value(alias = "synchronous")]
    Sync,
    Federated,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "Federated mode")]
struct FederatedFlags {
    /// The rounds in the run [default: 20]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// The steps that a worker takes in a round [default: --epochs over its data, which is then 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "epochs")]
    local_steps: Option<u32>,
    /// The workers to invite to a round, of which those beyond the quorum are spares [default: all]
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// How long a round that has its --quorum waits for the others [default: 0]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    grace: Option<Duration>,
    /// What is done with the mean update [default: average]
    #[arg(long, value_name = "NAME")]
    server_optimizer: Option<ServerOptimizer>,
    /// Its rate [default: 1, or 0.01 for adam and adamw]
    #[arg(long, value_name = "RATE", value_parser = positive)]
    server_lr: Option<f32>,
    /// Scale each worker's update down to at most this norm
    #[arg(long, value_name = "NORM", value_parser = positive)]
    clip_update: Option<f32>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum ServerOptimizer {
    #[value(alias = "sgd")]
    Average,
    Momentum,
    Adam,
    Adamw,
}

pub fn serve(args: &Serve) -> Result<()> {
    ensure!(
        args.mode == Mode::Federated || args.federated == FederatedFlags::default(),
        "--rounds, --local-steps, --sample, --grace, --clip-update and --server-* need --mode federated"
    );
    let (broker, train) = (args.broker.broker()?, &args.train);
    let Outputs { model, mut saver, metrics, plot } = Outputs::check(train)?;
    let (resumed, prepared) = (train.checkpoints.load()?, train.prepare(model.as_ref())?);
    let mut server = match resumed {
        Some((path, bytes)) => Server::new(&broker, args.run(&prepared).resume(bytes))
            .with_context(|| format!("cannot resume from {}", path.display()))?,
        None => Server::new(&broker, args.run(&prepared))?,
    };
    saver.iter_mut().try_for_each(|saver| saver.reserve(server.watch(), server.steps()))?;
    let metrics = match (metrics, &train.metrics) {
        (Some(file), _) if server.step() > 0 && file.path().exists() => {
            Some(Metrics::append(file.path())?)
        }
        (Some(file), _) => Some(Metrics::open(&file, 0)?),
        (None, stream) => stream.as_deref().map(Metrics::append).transpose()?,
    };
    prepared.describe();
    note(format!(
        "{}: {} parameters, for the run {} at {broker}",
        train.job.model,
        count(prepared.model.parameters().elements()),
        args.broker.run
    ));
    if train.threads.is_some() {
        note("the workers do the training, so --threads is not used");
    }

    let mut board =
        Board::new(&server, &prepared, args.mode == Mode::Federated, train.json, metrics);
    let outcome =
        coordinate(train, &prepared, &mut server, &mut board, saver.as_mut(), model.as_ref());
    board.clear();
    let Outcome { steps, loss, .. } = outcome?;
    let weights = server.weights();
    let saved = saver.map_or(Ok(()), |mut saver| saver.finish(&|to| checkpoint(&server, to)));
    let file = prepared.model_file(weights.to_vec());
    let saved = both(model.map_or(Ok(()), |destination| save(&file, &destination, train)), saved);
    let test = prepared.score(weights).map_err(|error| also(error, &saved))?;
    let (hash, (samples, elapsed)) = (WeightsHash::of(weights), board.work());
    let (history, baseline) = (board.history(&server), prepared.baseline);
    let summary = Summary { steps, loss, test, baseline, history, samples, elapsed, hash };
    let workers = server.members().filter(|member| member.contributions > 0);
    let workers =
        serde_json::Map::from_iter(workers.map(|it| (it.name.into(), it.contributions.into())));
    let line = summary.json(json!({ "contributions": workers }));
    board.record(&line);
    print(&if train.json { line } else { board.curve() + &summary.text() })?;
    saved.and(summary.plot(plot))
}

impl Serve {
    fn run(&self, prepared: &Prepared) -> Run {
        let Prepared { model, settings, weights, data, validation, .. } = prepared;
        let (name, epochs) = (&self.broker.run, self.train.job.training.epochs.unwrap_or(1));
        let run = match self.mode {
            Mode::Sync => Run::synchronous(name, model, *settings, data.train.clone()),
            Mode::Federated => {
                Run::federated(name, model, settings.epochs(epochs), self.federation())
            }
        };
        let run = run
            .scaling(data.train.scaling().clone())
            .schema(data.schema.to_json())
            .quorum(self.quorum.unwrap_or(1) as usize)
            .deadline(self.train.deadline())
            .patience(self.broker.patience)
            .heartbeat(self.heartbeat)
            .max_members(self.max_members);
        let run = validation.iter().fold(run, |run, it| run.validate(it.rules, it.scorer(model)));
        weights.clone().into_iter().fold(run, Run::weights)
    }

    fn federation(&self) -> Federation {
        let flags = &self.federated;
        let rate = |default| flags.server_lr.unwrap_or(default);
        let optimizer = match flags.server_optimizer.unwrap_or(ServerOptimizer::Average) {
            ServerOptimizer::Average => Optimizer::sgd(rate(1.0)),
            ServerOptimizer::Momentum => Optimizer::sgd_with_momentum(rate(1.0), 0.9),
            ServerOptimizer::Adam => Optimizer::adam(rate(0.01)),
            ServerOptimizer::Adamw => Optimizer::adamw(rate(0.01), 0.01),
        };
        let grace = if self.quorum.is_some() { Duration::ZERO } else { Duration::MAX };
        Federation::new(flags.rounds.unwrap_or(20))
            .local_steps(flags.local_steps.unwrap_or(0))
            .sample(flags.sample.unwrap_or(usize::MAX))
            .grace(flags.grace.unwrap_or(grace))
            .optimizer(optimizer)
            .clip(flags.clip_update.unwrap_or(f32::INFINITY))
    }
}

fn checkpoint(server: &Server, to: &mut dyn Write) -> Result<()> {
    Ok(to.write_all(&server.checkpoint()?)?)
}

/// Whether it has taken its last step.
fn is_over(server: &Server) -> bool {
    server.step() == server.steps() || server.watch().has_stopped()
}

fn coordinate(
    args: &Train,
    prepared: &Prepared,
    server: &mut Server,
    board: &mut Board<'_>,
    mut saver: Option<&mut Saver>,
    model: Option<&Destination>,
) -> Result<Outcome> {
    let (interrupt, mut last_save) = (Interrupt::catch()?, None::<Instant>);
    let mut saved_step = server.step();
    loop {
        if let Some(signal) = interrupt.signal().filter(|_| !is_over(server)) {
            let mut message =
                keep(args, saver.as_deref_mut(), model, &|to| checkpoint(server, to))?;
            if saver.is_some() || args.out.is_some() {
                message += "; the workers wait for that";
            } else {
                server.abort(Error::new(Code::Cancelled, "its coordinator was stopped"));
                drop(server.run());
            }
            let message =
                format!("stopped after {} of {}; {message}", server.step(), server.steps());
            return Err(Interrupted { signal, message }.into());
        }
        let notice = server.next(TICK);
        let is_due = last_save.is_none_or(|last| last.elapsed() >= args.checkpoints.every());
        let is_last = notice.is_err() || is_over(server);
        if let Some(saver) =
            saver.as_deref_mut().filter(|_| server.step() > saved_step && (is_due || is_last))
            && let Ok(checkpoint) = server.checkpoint()
        {
            saver.save_or_warn(&|to| Ok(to.write_all(&checkpoint)?), |line| board.say(line));
            (last_save, saved_step) = (Some(Instant::now()), server.step());
        }
        match notice.map_err(|error| failure(error, prepared, saver.as_deref()))? {
            Some(Notice::Finished(outcome)) => return Ok(outcome),
            Some(Notice::Connected) => board.say("connected to the broker"),
            Some(Notice::Disconnected(error)) => board.say(format!("{error}; trying again")),
            Some(Notice::Event(Event::Step(step))) => board.step(server, &step)?,
            Some(Notice::Event(Event::Epoch(epoch))) => board.epoch(&epoch)?,
            Some(Notice::Event(event)) => board.event(event)?,
            _ => {}
        }
        board.draw(server);
    }
}
