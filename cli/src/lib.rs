//! The `tallygrad` program. It is a library too, so that the Python package can run the same commands on
//! what is in its memory. Nothing here is stable.

mod args;
mod binary;
mod cache;
pub mod call;
mod checkpoints;
mod command;
mod curve;
mod data;
mod evaluate;
mod export;
mod files;
mod history;
mod import;
mod inspect;
mod interrupt;
mod job;
mod memory;
mod metrics;
mod model;
mod net;
mod output;
mod predict;
mod privacy;
mod progress;
mod proximal;
mod report;
mod rescue;
mod saving;
mod shapes;
mod start;
mod stored;
mod summary;
mod train;
mod training;
mod units;
mod validation;
mod values;

use std::ffi::OsString;

use clap::{CommandFactory, Parser};

use crate::{
    command::{Cli, Command},
    interrupt::Interrupted,
    output::note,
};

/// Runs the program with these `arguments`, of which the first is its name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let command = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli.command,
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            note(command::one_line(&error));
            return 2;
        }
    };
    let Err(error) = run(command) else { return 0 };
    if let Some(Interrupted { signal, message }) = error.downcast_ref() {
        note(message);
        return 128 + signal;
    }
    note(format!("error: {error:#}"));
    1
}

fn run(command: Option<Command>) -> anyhow::Result<()> {
    // A preloaded library may have changed it.
    let _mode = tallygrad::FloatMode::standard();
    match command {
        Some(Command::Train(args)) => train::run(&args),
        Some(Command::Predict(args)) => predict::run(&args),
        Some(Command::Evaluate(args)) => evaluate::run(&args),
        Some(Command::Export(args)) => export::run(&args),
        Some(Command::Serve(args)) => net::serve(&args),
        Some(Command::Join(args)) => net::join(&args),
        Some(Command::Inspect(args)) => inspect::run(&args),
        None => output::print(Cli::command().render_help().to_string().trim_end()),
    }
}
