//! The `tallygrad` program.

mod args;
mod data;
mod inspect;
mod model;
mod model_file;
mod output;
mod progress;
mod train;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::{
    args::{Cli, Command},
    output::note,
};

fn main() -> ExitCode {
    let result = match Cli::try_parse().map(|cli| cli.command) {
        Ok(Some(Command::Train(args))) => train::run(&args),
        Ok(Some(Command::Inspect(args))) => inspect::run(&args),
        Ok(None) => output::print(Cli::command().render_help().to_string().trim_end()),
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            note(args::one_line(&error));
            return ExitCode::from(2);
        }
    };
    result.map_or_else(
        |error| {
            note(format!("error: {error:#}"));
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
