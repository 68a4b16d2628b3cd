//! `tallygrad evaluate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::{
    output::print,
    predict::Subject,
    report::{Report, plot},
};

#[derive(Args)]
pub struct Evaluate {
    /// Print the figures as one line of JSON
    #[arg(long)]
    json: bool,
    /// Draw the precision-recall curves and the confusion matrix, or a regression's errors, in this file
    #[arg(long, value_name = "FILE.svg", value_parser = plot::path)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(args: &Evaluate) -> Result<()> {
    let file = args.plot.as_deref().map(|path| args.subject.destination(path)).transpose()?;
    let report = args.subject.score(Report::new, Report::add)?.checked()?;
    print(&if args.json { report.json().to_string() } else { report.text() })?;
    file.map_or(Ok(()), |file| file.write(plot::draw(None, &report)?.as_bytes()))
}
