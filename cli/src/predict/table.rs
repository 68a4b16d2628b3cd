//! Predictions as CSV, on stdout.

use std::io::{self, ErrorKind, StdoutLock};

use anyhow::{Context, Result, bail};
use tallygrad::train::{Objective, probabilities};
use tallygrad_data::{Answer, Kept, Schema, Target};

use crate::output::escape;

pub struct Table<'a> {
    out: csv::Writer<StdoutLock<'static>>,
    schema: &'a Schema,
    probabilities: bool,
    /// Whether a class's probability is the sigmoid of its own logit.
    is_one_each: bool,
    /// Whether a regression's labels have no known spread, so that no digit can be dropped.
    is_raw: bool,
    /// The rows so far.
    rows: usize,
}

impl<'a> Table<'a> {
    pub fn new(schema: &'a Schema, probabilities: bool, is_one_each: bool) -> Self {
        let out = csv::Writer::from_writer(io::stdout().lock());
        let is_raw = matches!(schema.target, Target::Regression { shift: 0.0, divisor: 1.0, .. })
            && !schema.arrays().is_empty();
        Self { out, schema, probabilities, is_one_each, is_raw, rows: 0 }
    }

    /// Writes the next row, from its logits or its numbers, and from that `row` of the `kept` columns.
    pub fn write(&mut self, kept: &[Kept], row: usize, scores: &[f32]) -> Result<()> {
        if self.rows == 0 {
            self.out.write_record(self.header(kept).iter().map(|cell| as_text(cell)))?;
        }
        self.rows += 1;
        let answer =
            self.cells(scores).with_context(|| format!("row {} of the data", self.rows))?;
        let kept = kept.iter().map(|column| as_text(&column.cells[row]));
        Ok(self.out.write_record(kept.chain(answer))?)
    }

    pub fn flush(&mut self) -> Result<()> {
        self.out.flush().context("cannot write to stdout")
    }

    fn header(&self, kept: &[Kept]) -> Vec<String> {
        let mut header = Vec::from_iter(kept.iter().map(|column| column.name.clone()));
        match self.schema.target {
            Target::Regression { outputs: outputs @ 2.., .. } => {
                header.extend((0..outputs).map(|at| format!("prediction_{at}")));
            }
            Target::Classification { .. } => {
                header.extend(["prediction".into(), "confidence".into()])
            }
            _ => header.push("prediction".into()),
        }
        let names = self.schema.classes().iter().chain(self.schema.labels());
        header.extend(names.filter(|_| self.probabilities).map(|name| format!("p({name})")));
        header
    }

    /// The cells that one row's scores come to.
    fn cells(&self, scores: &[f32]) -> Result<Vec<String>> {
        let share = |share: f64| format!("{share:.4}");
        let (mut cells, shares) = match (self.schema.answer(scores)?, &self.schema.target) {
            (Answer::Class { index, name, probabilities: shares, .. }, _) => {
                let shares =
                    if self.is_one_each { sigmoids(&scores[..shares.len()]) } else { shares };
                (vec![as_text(name), share(shares[index])], shares)
            }
            (Answer::Labels { names, probabilities, .. }, _) => {
                (vec![as_text(&names.join("|"))], probabilities)
            }
            (Answer::Numbers(_), _) if self.is_raw => {
                (scores.iter().map(f32::to_string).collect(), vec![])
            }
            (Answer::Numbers(numbers), &Target::Regression { divisor, .. }) => {
                (numbers.into_iter().map(|number| shortest(number, divisor)).collect(), vec![])
            }
            _ => bail!("this kind of prediction has no columns"),
        };
        cells.extend(shares.into_iter().filter(|_| self.probabilities).map(share));
        Ok(cells)
    }
}

fn sigmoids(logits: &[f32]) -> Vec<f64> {
    let mut shares = logits.to_vec();
    probabilities(Objective::MultiLabel, &mut shares);
    shares.into_iter().map(f64::from).collect()
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io = match error.downcast_ref::<csv::Error>().map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(error)) => Some(error),
        _ => error.downcast_ref::<io::Error>(),
    };
    io.is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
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
