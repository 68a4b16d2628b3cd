//! `tallygrad predict`.

mod array;
mod runner;
mod subject;
mod table;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tallygrad::train::{Dataset, Scores};
use tallygrad_data::{Purpose, Target, Task};

pub use self::subject::Subject;
use self::{runner::Runner, subject::Opened, table::Table};
use crate::{
    call::{self, Message},
    data::Reader,
    model::objective,
    output::{count, note, significant},
};

#[derive(Args)]
pub struct Predict {
    /// Columns to copy to the output, such as an id, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    keep: Vec<String>,
    /// Add a column with each class's probability
    #[arg(long)]
    probabilities: bool,
    /// Write the model's first output as it is to this NumPy file, in place of the CSV
    ///
    /// It has its own shape and type, and comes after any Softmax. A regression's is in the labels'
    /// units. --keep or --probabilities still prints the CSV.
    #[arg(long, value_name = "FILE.npy")]
    outputs: Option<PathBuf>,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(args: &Predict) -> Result<()> {
    let out = args.outputs.as_deref().map(|path| args.subject.destination(path)).transpose()?;
    let is_called = call::caller().is_some();
    ensure!(
        !is_called || args.keep.is_empty() && !args.probabilities && out.is_none(),
        "--keep, --probabilities and --outputs are for the command line; a call gives the outputs as an array"
    );
    let (runner, mut reader) = match args.subject.open(out.is_some() || is_called)? {
        Opened::Rows(runner, reader) => (runner, reader),
        Opened::Whole(onnx, reason) => return array::at_once(args, &onnx, &reason, out),
    };
    ensure!(
        !args.probabilities || runner.schema.target.task() != Task::Regression,
        "--probabilities needs a classifier"
    );
    reader.options.keep = args.keep.clone();
    let predicted = match out {
        Some(out) => {
            array::by_rows(&runner, &out, |add| predict(args, &runner, &reader, Some(add)))
        }
        None if is_called => {
            array::gathered(&runner, |add| predict(args, &runner, &reader, Some(add)))
                .map(|array| _ = call::tell(|| Message::Array(array)))
        }
        None => predict(args, &runner, &reader, None),
    };
    match predicted {
        Err(error) if table::is_broken_pipe(&error) => Ok(()),
        result => result,
    }
}

fn predict(
    args: &Predict,
    runner: &Runner,
    reader: &Reader,
    mut array: Option<array::Add>,
) -> Result<()> {
    let (subject, schema) = (&args.subject, &runner.schema);
    let has_table = array.is_none() || args.probabilities || !args.keep.is_empty();
    let mut table = has_table.then(|| Table::new(schema, args.probabilities, runner.is_one_each()));
    let mut scores = Some(Scores::new(objective(&schema.target), schema.target.outputs()));
    subject.each_row(runner, reader, Purpose::Prediction, |batch, output| {
        // There is no score if some label is not the model's.
        scores.take_if(|_| batch.is_labelled.is_none());
        if let Some((scores, label)) = scores.as_mut().zip(output.label) {
            scores.add(&output.scores[..schema.target.outputs()], &label)?;
        }
        array.iter_mut().try_for_each(|add| add(&runner.as_it_is(output.raw)))?;
        let written = table.iter_mut().try_for_each(|table| {
            table.write(&batch.kept, output.row, output.scores)?;
            if output.row + 1 == batch.examples.rows() { table.flush() } else { Ok(()) }
        });
        match written {
            // Whoever read the table has had enough, but the file is still wanted.
            Err(error) if array.is_some() && table::is_broken_pipe(&error) => table = None,
            written => written?,
        }
        Ok(())
    })?;
    if let Some(scores) = scores.filter(|scores| scores.rows() > 0) {
        note(format!("{}: {}", subject.name(), line(&scores, &schema.target)));
    }
    Ok(())
}

/// How the predictions compare with the data's labels.
fn line(scores: &Scores, target: &Target) -> String {
    if let (Target::Regression { divisor, .. }, Some(rmse)) = (target, scores.rmse()) {
        return format!("RMSE {}", significant(rmse * divisor));
    }
    let (correct, rows) = (count(scores.correct()), count(scores.rows()));
    format!("accuracy {:.4}, {correct} of {rows}", scores.accuracy().unwrap_or(0.0))
}
