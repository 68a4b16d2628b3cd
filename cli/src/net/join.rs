//! `tallygrad join`.

use std::{
    hash::{BuildHasher, RandomState},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use serde_json::json;
use tallygrad::{
    Code, Error,
    mqtt::{Client, Notice},
    train::{Dataset, Examples},
    wire::{Departure, Membership, Plan},
};
use tallygrad_data::{HELD_OUT, Schema};

use super::{TICK, broker::BrokerFlags};
use crate::{
    data::{ReadFlags, STDIN},
    interrupt::{Interrupt, Interrupted},
    output::{count, counted, note, print},
};

#[derive(Args)]
pub struct Join {
    /// This worker's name in the run [default: its --username, or a random one]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// Leave for good after contributing to so many rounds or steps
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rounds: Option<u32>,
    /// Refuse a run that needs more memory than this
    #[arg(long, value_name = "BYTES", default_value_t = 1 << 30)]
    max_memory: usize,
    /// Print the summary as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    broker: BrokerFlags,
    /// This worker's own rows, for a federated run: a table, arrays, or a folder of images [default: the digits]
    #[arg(long, value_name = "PATH", help_heading = "Data")]
    data: Option<PathBuf>,
    #[command(flatten)]
    read: ReadFlags,
}

pub fn join(args: &Join) -> Result<()> {
    let (broker, run) = (args.broker.broker()?, &args.broker.run);
    // The coordinator may be minutes away, and this can be told now.
    if let Some(path) = args.data.as_deref().filter(|&path| path != STDIN) {
        path.metadata().with_context(|| path.display().to_string())?;
    }
    let random = || format!("worker-{:08x}", RandomState::new().hash_one(0) as u32);
    let name = args.name.clone().or(args.broker.username.clone()).unwrap_or_else(random);
    let membership = Membership::new()
        .patience(args.broker.patience)
        .max_memory(args.max_memory)
        .rounds(args.rounds.unwrap_or(u32::MAX))
        .final_weights(false);
    let (mut client, interrupt) =
        (Client::new(&broker, run, &name, membership)?, Interrupt::catch()?);
    let mut unfit = None;
    let departure = loop {
        if interrupt.signal().is_some() {
            client.leave(Ok(()));
        }
        let notice = client.next(TICK).map_err(|error| unfit.take().unwrap_or(error.into()))?;
        match (notice, client.plan()) {
            (Some(Notice::Connected), _) => {
                note(format!("connected to {broker} as {name}, for the run {run}"))
            }
            (Some(Notice::Disconnected(error)), _) => note(format!("{error}; trying again")),
            (Some(Notice::Planned), Some(plan)) => match own_rows(args, plan) {
                Ok(rows) => client.accept(rows),
                Err(error) => {
                    // The cause can quote a cell, and the data is to stay on this machine.
                    client.leave(Err(Error::new(
                        Code::InvalidArgument,
                        "its data does not fit the run",
                    )));
                    unfit = Some(error.context("the data does not fit the run"));
                }
            },
            (Some(Notice::Finished(departure)), _) => break departure,
            _ => {}
        }
    };
    let Departure { contributions, steps, loss, hash, .. } = departure;
    let done = counted(contributions as usize, "contribution");
    if let (Some(signal), None) = (interrupt.signal(), hash) {
        return Err(Interrupted { signal, message: format!("left the run after {done}") }.into());
    }
    print(&match hash.map(|hash| hash.to_string()) {
        hash if args.json => json!({
            "name": name, "contributions": contributions, "steps": steps, "loss": loss, "weights_sha256": hash,
        })
        .to_string(),
        Some(hash) => format!("the run has finished, with {done} from here\nweights sha256 {hash}"),
        None => format!("left the run after {done}"),
    })
}

fn own_rows(args: &Join, plan: &Plan<'_>) -> Result<Option<Examples<'static>>> {
    let export = plan.export()?;
    let parameters = count(export.parameters());
    if !plan.is_federated() {
        note(format!("joined a synchronous run of {parameters} parameters"));
        if args.data.is_some() {
            note("its rows come from the coordinator, so --data is not used");
        }
        return Ok(None);
    }
    let schema = Schema::from_json(plan.schema())
        .context("the coordinator does not describe its columns as `tallygrad serve` does")?;
    let none = Examples::floats(schema.width(), Vec::new(), Vec::new())?;
    let scaling = plan.scale(none)?.scaling().clone();
    let mut rows = args.read.labelled(args.data.as_deref(), &schema, Some(scaling))?;
    if args.data.is_none() {
        // The coordinator tests on the others.
        rows = rows.split(rows.rows() / HELD_OUT, export.seed())?.0;
    }
    note(format!(
        "joined a federated run of {parameters} parameters, with {}",
        counted(rows.rows(), "row")
    ));
    Ok(Some(plan.scale(rows)?))
}
