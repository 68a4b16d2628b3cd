//! Predictions as CSV, on stdout.

use std::io::{self, ErrorKind, StdoutLock};

use anyhow::{Context, Result, ensure};
use tallygrad::train::best_class;
use tallygrad_data::{Kept, Schema, Target};

use crate::output::escape;

pub struct Table<'a> {
    out: csv::Writer<StdoutLock<'static>>,
    schema: &'a Schema,
    kept: &'a [Kept],
    probabilities: bool,
    /// The rows so far.
    rows: usize,
}

impl<'a> Table<'a> {
    pub fn new(schema: &'a Schema, kept: &'a [Kept], probabilities: bool) -> Self {
        let out = csv::Writer::from_writer(io::stdout().lock());
        Self { out, schema, kept, probabilities, rows: 0 }
    }

    /// Writes the next row, from its logits or its numbers. If `is_one_each`, a class's probability
    /// is the sigmoid of its own logit.
    pub fn write(&mut self, scores: &[f32], is_one_each: bool) -> Result<()> {
        if self.rows == 0 {
            self.out.write_record(self.header().iter().map(|cell| as_text(cell)))?;
        }
        let mut cells =
            Vec::from_iter(self.kept.iter().map(|column| as_text(&column.cells[self.rows])));
        self.rows += 1;
        ensure!(
            scores.iter().all(|score| score.is_finite()),
            "the prediction for row {} of the data is not finite; is one of its numbers far too large?",
            self.rows
        );
        cells.extend(answer(self.schema, scores, self.probabilities, is_one_each));
        Ok(self.out.write_record(cells)?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.out.flush().context("cannot write to stdout")
    }

    fn header(&self) -> Vec<String> {
        let mut header = Vec::from_iter(self.kept.iter().map(|column| column.name.clone()));
        match (self.schema.classes(), self.schema.target.outputs()) {
            ([], 1) => header.push("prediction".into()),
            ([], outputs) => header.extend((0..outputs).map(|at| format!("prediction_{at}"))),
            (classes, _) => {
                header.extend(["prediction".into(), "confidence".into()]);
                let shown = classes.iter().filter(|_| self.probabilities);
                header.extend(shown.map(|class| format!("p({class})")));
            }
        }
        header
    }
}

/// The cells that one row's scores come to.
fn answer(schema: &Schema, scores: &[f32], probabilities: bool, is_one_each: bool) -> Vec<String> {
    if let Target::Regression { shift, divisor, .. } = schema.target {
        let number = |&score: &f32| match (shift, divisor) {
            // The labels' spread is not known, so no digit is dropped.
            (0.0, 1.0) if !schema.arrays().is_empty() => score.to_string(),
            _ => shortest(f64::from(score) * divisor + shift, divisor),
        };
        return scores.iter().map(number).collect();
    }
    let scores = &scores[..schema.classes().len()];
    let sigmoid = |&score: &f32| softmax(&[0.0, score])[1];
    let shares = if is_one_each { scores.iter().map(sigmoid).collect() } else { softmax(scores) };
    let class = best_class(scores).unwrap_or(0);
    let mut cells = vec![as_text(&schema.classes()[class]), format!("{:.4}", shares[class])];
    cells.extend(shares.iter().filter(|_| probabilities).map(|share| format!("{share:.4}")));
    cells
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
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
