//! `tallygrad predict`.

use std::{
    borrow::Cow,
    io::{self, ErrorKind},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use tallygrad::train::Scaling;

use crate::{
    data::{self, ReadFlags, Target, Unlabelled, is_plain_number},
    model::Stored,
    output::escape,
    summary::best,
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
    let stored = Stored::read(&args.model)?;
    let (schema, file) = (stored.schema_or_plain(), &stored.file);
    let classes = schema.classes();
    ensure!(!args.probabilities || !classes.is_empty(), "--probabilities needs a classifier");
    let scaling = file.scaling.clone().unwrap_or(Scaling::Divide(1.0));
    let Unlabelled { examples, kept } =
        data::load_unlabelled(&args.data, &args.read, &args.keep, (&schema, &scaling))?;

    let mut header = Vec::from_iter(kept.iter().map(|(name, _)| name.clone()));
    header.push("prediction".into());
    header.extend((!classes.is_empty()).then(|| "confidence".into()));
    header.extend(classes.iter().filter(|_| args.probabilities).map(|class| format!("p({class})")));

    let (mut out, mut row) = (csv::Writer::from_writer(io::stdout().lock()), 0);
    let mut write = |cells: &[String]| {
        cells.iter().try_for_each(|cell| out.write_field(&*as_text(cell)))?;
        out.write_record(None::<&[u8]>)
    };
    let mut write_row = |scores: &[f32]| {
        if row == 0 {
            write(&header)?;
        }
        let mut cells = Vec::from_iter(kept.iter().map(|(_, cells)| cells[row].clone()));
        row += 1;
        ensure!(
            scores.iter().all(|score| score.is_finite()),
            "the prediction for row {row} of the data is not finite; is one of its numbers far too large?"
        );
        match schema.target {
            Target::Regression { shift, divisor } => {
                cells.push(shortest(f64::from(scores[0]) * divisor + shift, divisor))
            }
            Target::Classification { .. } => {
                let scores = &scores[..classes.len()];
                let (class, shares) = (best(scores).unwrap_or(0), softmax(scores));
                cells.extend([classes[class].clone(), format!("{:.4}", shares[class])]);
                cells.extend(
                    shares.iter().filter(|_| args.probabilities).map(|share| format!("{share:.4}")),
                );
            }
        }
        anyhow::Ok(write(&cells)?)
    };
    // The model's own error type cannot carry this one through.
    let mut written = Ok(());
    let predicted = file.model.predict(&file.weights, &examples, |scores, _| {
        written = scores.chunks(stored.outputs).try_for_each(&mut write_row);
        written
            .as_ref()
            .map(drop)
            .map_err(|_| tallygrad::Error::new(tallygrad::Code::Cancelled, "stopped"))
    });
    match written
        .and_then(|()| Ok(predicted?))
        .and_then(|()| out.flush().context("cannot write to stdout"))
    {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        result => result,
    }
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
fn as_text(cell: &str) -> Cow<'_, str> {
    if is_plain_number(cell) {
        return cell.into();
    }
    let guard = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    Vec::from_iter(escape(cell).split(';').map(guard)).join(";").into()
}
