//! `tallygrad predict`.

use std::{
    io::{self, ErrorKind},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tallygrad::{
    Code, Error,
    train::{Scaling, best_class},
};
use tallygrad_data::{Encoded, Purpose, Schema, Signature, Target};

use crate::{
    data::ReadFlags,
    model,
    output::{escape, note},
};

#[derive(Args)]
pub struct Predict {
    /// A model file from `train --out`
    #[arg(long, value_name = "FILE")]
    model: PathBuf,
    /// A CSV or TSV file with the columns that the model was trained on, or a folder of IDX files
    #[arg(long, value_name = "PATH")]
    data: PathBuf,
    /// Columns to copy to the output, such as an id, separated by commas
    #[arg(long, value_name = "COLUMNS")]
    keep: Vec<String>,
    /// Add a column with each class's probability
    #[arg(long)]
    probabilities: bool,
    #[command(flatten)]
    read: ReadFlags,
}

pub fn run(args: &Predict) -> Result<()> {
    let (file, Signature { schema, outputs, .. }) = model::read(&args.model)?;
    let classes = schema.classes();
    ensure!(!args.probabilities || !classes.is_empty(), "--probabilities needs a classifier");
    let mut options = args.read.options();
    options.keep = args.keep.clone();
    let Encoded { examples, kept, notices, .. } =
        tallygrad_data::open(&args.data)?.read(&schema, Purpose::Prediction, &options)?;
    let examples = examples.scaled(file.scaling.unwrap_or(Scaling::Divide(1.0)))?;
    notices.iter().for_each(note);

    let mut header = Vec::from_iter(kept.iter().map(|column| column.name.clone()));
    header.push("prediction".into());
    header.extend((!classes.is_empty()).then(|| "confidence".into()));
    header.extend(classes.iter().filter(|_| args.probabilities).map(|class| format!("p({class})")));

    let (mut out, mut row) = (csv::Writer::from_writer(io::stdout().lock()), 0);
    let mut write_row = |scores: &[f32]| {
        if row == 0 {
            out.write_record(header.iter().map(|cell| as_text(cell)))?;
        }
        let mut cells = Vec::from_iter(kept.iter().map(|column| as_text(&column.cells[row])));
        row += 1;
        ensure!(
            scores.iter().all(|score| score.is_finite()),
            "the prediction for row {row} of the data is not finite; is one of its numbers far too large?"
        );
        cells.extend(answer(&schema, scores, args.probabilities));
        Ok(out.write_record(cells)?)
    };
    // The model's own error type cannot carry this one through.
    let mut written = Ok(());
    let predicted = file.model.predict(&file.weights, &examples, |scores, _| {
        written = scores.chunks(outputs).try_for_each(&mut write_row);
        if written.is_ok() { Ok(()) } else { Err(Error::new(Code::Cancelled, "stopped")) }
    });
    let flush = |()| out.flush().context("cannot write to stdout");
    match written.and_then(|()| Ok(predicted?)).and_then(flush) {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        result => result,
    }
}

/// The cells that one row's scores come to.
fn answer(schema: &Schema, scores: &[f32], probabilities: bool) -> Vec<String> {
    if let Target::Regression { shift, divisor, .. } = schema.target {
        return vec![shortest(f64::from(scores[0]) * divisor + shift, divisor)];
    }
    let scores = &scores[..schema.classes().len()];
    let (class, shares) = (best_class(scores).unwrap_or(0), softmax(scores));
    let mut cells = vec![as_text(&schema.classes()[class]), format!("{:.4}", shares[class])];
    cells.extend(shares.iter().filter(|_| probabilities).map(|share| format!("{share:.4}")));
    cells
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(error)) => Some(error),
        _ => error.downcast_ref::<io::Error>(),
    };
    io.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

fn softmax(scores: &[f32]) -> Vec<f64> {
    let most = scores.iter().copied().fold(f32::MIN, f32::max);
    let powers = Vec::from_iter(scores.iter().map(|&score| f64::from(score - most).exp()));
    let total: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / total).collect()
}

/// A number to about a millionth of the labels' `spread`, which is all that an `f32` output can tell.
fn shortest(number: f64, spread: f64) -> String {
    let decimals = (6.0 - spread.log10().ceil()).clamp(0.0, 60.0) as usize;
    format!("{number:.decimals$}")
}

/// Puts an apostrophe before whatever a spreadsheet would run as a formula: at the start of the cell,
/// or after a semicolon, where many countries' spreadsheets start another.
fn as_text(cell: &str) -> String {
    if cell.parse().is_ok_and(f64::is_finite) {
        return cell.into();
    }
    let guard = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    Vec::from_iter(escape(cell).split(';').map(guard)).join(";")
}
