//! `tallygrad serve`.

use std::{
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum, value_parser};
use indicatif::HumanBytes;
use serde_json::json;
use tallygrad::{
    Code, Error,
    mqtt::{Notice, Server},
    train::{Outcome, WeightsHash},
    wire::{Event, Run},
};

use super::{TICK, board::Board, broker::BrokerFlags, federated::FederatedFlags};
use crate::{
    args::Train,
    call::{self, Message},
    checkpoints::Saver,
    files::Destination,
    interrupt::{Interrupt, Interrupted},
    job::Prepared,
    metrics::Metrics,
    output::{count, note, print},
    privacy::record::Spent,
    saving::{Outputs, also, both, failure, keep},
    summary::Summary,
    values::seconds,
};

#[derive(Args)]
#[command(mut_arg("deadline", |arg| arg.default_value("60").help(
    "How long a round may stand still before it is tried again, or a replica before it goes to another worker"
)))]
#[command(mut_arg("json", |arg| arg.help("Print members, rounds and then the summary as JSON lines")))]
#[command(mut_arg("metrics", |arg| arg.help("Add those JSON lines to this file")))]
#[command(mut_arg("threads", |arg| arg.hide(true)), mut_arg("simd", |arg| arg.hide(true)))]
#[command(mut_arg("cache", |arg| arg.hide(true)))]
#[command(mut_arg("proximal", |arg| arg.help_heading("Federated mode")))]
pub struct Serve {
    /// sync: the coordinator's data, to the weights of a local run; federated: each worker's own data
    ///
    /// With --json, the events are joined, left, lost, refused, retried, validation, and step or round. The
    /// summary has `contributions` by worker.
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

pub fn serve(args: &Serve) -> Result<()> {
    ensure!(
        args.mode == Mode::Federated
            || args.federated == FederatedFlags::default() && args.train.proximal.is_none(),
        "--rounds, --compress and the other flags that --help lists under Federated mode need --mode federated"
    );
    let (broker, train) = (args.broker.broker()?, &args.train);
    let privacy = train
        .privacy
        .check_recorded("--mode federated --clip-update", args.federated.clip_update)?;
    let Outputs { model, mut saver, metrics, plot } = Outputs::check(train)?;
    let resumed = train.checkpoints.load()?;
    let alone = if args.mode == Mode::Federated { train.job.prepare_alone()? } else { None };
    let mut prepared =
        train.reserve(alone.map_or_else(|| train.job.prepare(), Ok)?, model.as_ref())?;
    prepared.check_plot(plot.as_ref())?;
    let mut run = args.run(&prepared)?;
    if let Some(privacy) = privacy {
        let account =
            privacy.open(args.federated.mechanism(privacy.budget, args.quorum)?, "rounds")?;
        run = run.private(account.clone(), &privacy.secret);
        prepared.spent = Some(Spent { account, unit: "site" });
    }
    let mut server = match resumed {
        Some((path, bytes)) => Server::new(&broker, run.resume(bytes))
            .with_context(|| format!("cannot resume from {}", path.display()))?,
        None => Server::new(&broker, run)?,
    };
    prepared.rescale(server.scaling())?;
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
    if let Some(kept) = args.federated.kept(args.quorum) {
        let bytes = HumanBytes(server.memory() as u64);
        note(format!(
            "a round keeps the updates of up to {} workers (--sample), in {bytes} with the model",
            count(kept)
        ));
    }
    if train.threads.is_some() {
        note("the workers do the training, so --threads is not used");
    }

    let mut board =
        Board::new(&server, &prepared, args.mode == Mode::Federated, train.json, metrics);
    let outcome =
        coordinate(train, &mut prepared, &mut server, &mut board, saver.as_mut(), model.as_ref());
    board.clear();
    let Outcome { steps, loss, .. } = outcome?;
    let weights = server.weights();
    let saved = saver.map_or(Ok(()), |mut saver| saver.finish(&|to| checkpoint(&server, to)));
    let file = prepared.model_file(weights.to_vec());
    let saved = both(model.map_or(Ok(()), |destination| train.save(&file, &destination)), saved);
    call::tell(|| Message::Model(file.into()));
    let test = prepared.test(weights).map_err(|error| also(error, &saved))?;
    let (hash, (samples, elapsed)) = (WeightsHash::of(weights), board.work());
    let (history, baseline) = (board.history(&server), prepared.baseline);
    let summary = Summary {
        steps,
        loss,
        test,
        baseline,
        history,
        samples,
        elapsed,
        hash,
        spent: prepared.spent.clone(),
    };
    let workers = server.members().filter(|member| member.contributions > 0);
    let workers =
        serde_json::Map::from_iter(workers.map(|it| (it.name.into(), it.contributions.into())));
    let (mut more, sites) = (json!({ "contributions": workers }), board.last_scores(&server));
    sites.iter().for_each(|sites| sites.add_fields(&mut more));
    let (line, sites) = (
        summary.json(more),
        sites.map(|sites| sites.lines().join("\n") + "\n").unwrap_or_default(),
    );
    board.record(&line);
    print(&if train.json { line } else { board.curve() + &sites + &summary.text() })?;
    saved.and(summary.plot(plot))
}

impl Serve {
    fn run(&self, prepared: &Prepared) -> Result<Run> {
        let Prepared { model, settings, weights, data, validation, .. } = prepared;
        let (name, epochs) = (&self.broker.run, self.train.job.training.epochs.unwrap_or(1));
        let run = match self.mode {
            Mode::Sync => Run::synchronous(name, model, *settings, data.train.clone()),
            Mode::Federated => Run::federated(
                name,
                model,
                settings.epochs(epochs),
                self.federated
                    .federation(self.quorum)?
                    .proximal(self.train.proximal.unwrap_or(0.0)),
            ),
        };
        // A model that is too large for a file of its own can still be trained, and kept as ONNX here.
        let blank = prepared
            .model_file(vec![0.0; model.parameters().elements()])
            .encode()
            .unwrap_or_default();
        let run = run
            .blank_file(&blank)
            .scaling(data.train.scaling().clone())
            .schema(data.schema.to_json())
            .quorum(self.quorum.unwrap_or(1) as usize)
            .deadline(self.train.deadline())
            .patience(self.broker.patience)
            .heartbeat(self.heartbeat)
            .max_members(self.max_members);
        let run = if self.federated.secure { run.secure(self.federated.threshold) } else { run };
        let run = call::own().into_iter().fold(run, |run, caller| {
            run.combine(move |updates, combined| call::combine(&caller, updates, combined))
        });
        let run = validation.iter().fold(run, |run, it| run.validate(it.rules, it.scorer(model)));
        Ok(weights.clone().into_iter().fold(run, Run::weights))
    }
}

fn checkpoint(server: &Server, to: &mut dyn Write) -> Result<()> {
    Ok(to.write_all(&server.checkpoint()?)?)
}

/// Whether it has taken its last step.
fn is_over(server: &Server) -> bool {
    server.step() == server.steps() || server.watch().has_stopped()
}

/// Saves the weights of a run that has failed with `error`, if it has trained them and they are whole.
fn salvage(
    args: &Train,
    prepared: &Prepared,
    server: &Server,
    model: Option<&Destination>,
    error: anyhow::Error,
) -> anyhow::Error {
    let Some(out) = model.filter(|_| server.step() > 0 && server.checkpoint().is_ok()) else {
        return error;
    };
    match args.save(&prepared.model_file(server.weights().to_vec()), out) {
        Ok(()) => anyhow!(
            "{error}; the last good model, after {} of {}, is in {}",
            server.step(),
            server.steps(),
            out.path().display()
        ),
        unsaved => also(error, &unsaved),
    }
}

fn coordinate(
    args: &Train,
    prepared: &mut Prepared,
    server: &mut Server,
    board: &mut Board,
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
        let failed = |error| {
            salvage(args, prepared, server, model, failure(error, prepared, saver.as_deref()))
        };
        match notice.map_err(failed)? {
            Some(Notice::Finished(outcome)) => return Ok(outcome),
            Some(Notice::Connected) => board.say("connected to the broker"),
            Some(Notice::Disconnected(error)) => board.say(format!("{error}; trying again")),
            Some(Notice::Event(Event::Step(step))) => board.step(server, prepared, &step)?,
            Some(Notice::Event(Event::Scaled)) => {
                prepared.rescale(server.scaling())?;
                board.say("the workers' statistics have given the input scaling");
            }
            Some(Notice::Event(Event::Epoch(epoch))) => board.epoch(&epoch)?,
            Some(Notice::Event(event)) => board.event(event)?,
            _ => {}
        }
        board.draw(server);
    }
}
