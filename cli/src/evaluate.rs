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
    ///
    /// `rows` counts the rows that have a label, and `loss` is their mean loss, in the units that
    /// the model was trained in. A regression has `rmse` and `mae`, in the labels' units, and `r2`.
    ///
    /// `accuracy` is the share of rows whose class is right, or whose every label is. A label is
    /// predicted above a probability of a half. `classes` has each one's `name`, `rows`,
    /// `predicted`, `correct`, `precision`, `recall` and `f1`, where a ratio of no rows is null.
    /// `macro_precision`, `macro_recall` and `macro_f1` are their means over the classes that have
    /// a row or a prediction, with null as 0.
    ///
    /// `confusion` has a row for each actual class and a column for each predicted one, up to 1,024
    /// classes. For each label of a multi-label model it has true no, false yes, false no and true
    /// yes.
    #[arg(long)]
    json: bool,
    /// Draw the precision-recall curves and the confusion matrix, or a regression's errors, in this file
    ///
    /// A regression's plot has its first 2,000 predictions against their labels.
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
