//! A CSV file of numbers with a label in its last column, and perhaps a header.

use std::io::{self, Read};

use ::csv::{ByteRecord, ReaderBuilder, StringRecord, Trim};
use anyhow::{Context, Result, anyhow, bail, ensure};
use tallygrad::train::{Dataset, Examples};

use super::{Data, Known, labels::Labels};
use crate::output::note;

const MOST_COLUMNS: usize = 1 << 16;
const MOST_CELLS: usize = 1 << 29;
/// The most bytes from the end of one row to the end of the next.
const MOST_ROW_BYTES: u64 = 1 << 24;
/// One row in so many is held out for testing.
const HELD_OUT: usize = 5;

pub fn read(name: String, source: impl Read, known: &Known) -> Result<Data> {
    let mut rows = Rows::new(source);
    let first = rows.next()?.context("the file has no rows")?;
    ensure!(first.len() <= MOST_COLUMNS, "the file has more than {MOST_COLUMNS} columns");
    ensure!(
        first.len() > 1,
        "line {} has one column, but features and a label are needed, separated by commas",
        line(&first)
    );

    let mut table = Table { first: &first, features: Vec::new(), labels: Labels::default() };
    while let Some(row) = rows.next()? {
        table.push(&row)?;
    }
    let width = first.len() - 1;
    if !table.has_header() {
        table.push(&first)?;
        table.features.rotate_right(width);
        table.labels.rotate();
    } else if first.iter().take(width).all(|cell| number(cell).is_some()) {
        note(format!(
            "{name}: line {} is read as a header, since {} is no other row's label",
            line(&first),
            quote(&first[width])
        ));
    }
    let count = table.features.len() / width;
    ensure!(
        count >= HELD_OUT,
        "the file has {count} rows of data, but at least {HELD_OUT} are needed"
    );

    let (labels, classes) = table.labels.finish(known.classes)?;
    let all = Examples::floats(width, table.features, labels)?;
    let (train, test) = all.split(all.rows() / HELD_OUT, known.split_seed)?;
    let scaling = train.standard_scaling();
    Ok(Data {
        name,
        train: train.scaled(scaling.clone())?,
        test: test.scaled(scaling)?,
        classes,
        image: None,
    })
}

struct Table<'a> {
    first: &'a StringRecord,
    features: Vec<f32>,
    labels: Labels,
}

impl Table<'_> {
    fn push(&mut self, row: &StringRecord) -> Result<()> {
        let (at, columns) = (line(row), self.first.len());
        if row.len() != columns {
            let hint = if row.len() < columns { " (is the file truncated?)" } else { "" };
            bail!(
                "line {at} has {} columns, but line {} has {columns}{hint}",
                row.len(),
                line(self.first)
            );
        }
        ensure!(self.features.len() < MOST_CELLS, "the file has more than {MOST_CELLS} numbers");
        for (column, cell) in (1..columns).zip(row) {
            self.features.push(number(cell).with_context(|| match cell {
                "" => format!("line {at}, column {column} is empty"),
                _ => format!("line {at}, column {column}: {} is not a finite number", quote(cell)),
            })?);
        }
        self.labels.push(&row[columns - 1], at).with_context(|| format!("line {at}"))
    }

    /// A header names no feature with a number, or ends in a name that is no row's label, or counts
    /// its columns from 0 as a data frame without names does.
    fn has_header(&self) -> bool {
        let (cells, label) = (self.first.len(), &self.first[self.first.len() - 1]);
        let is_new = !label.is_empty() && !self.labels.contains(label);
        self.first.iter().take(cells - 1).all(|cell| number(cell).is_none())
            || is_new && number(label).is_none()
            || is_new
                && self.first.iter().enumerate().all(|(column, cell)| cell == column.to_string())
    }
}

/// The rows that are not blank.
struct Rows<R>(::csv::Reader<Limited<R>>);

impl<R: Read> Rows<R> {
    fn new(source: R) -> Self {
        let source = Limited(source.take(MOST_ROW_BYTES));
        Self(
            ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .trim(Trim::All)
                .from_reader(source),
        )
    }

    fn next(&mut self) -> Result<Option<StringRecord>> {
        let mut row = ByteRecord::new();
        while self.0.read_byte_record(&mut row)? {
            if row.as_slice().is_empty() {
                continue;
            }
            self.0.get_mut().0.set_limit(MOST_ROW_BYTES);
            let at = row.position().map_or(0, ::csv::Position::line);
            let text = StringRecord::from_byte_record(row)
                .ok()
                .filter(|row| !row.as_slice().contains('\0'));
            return text.map(Some).ok_or_else(|| {
                anyhow!("line {at} is not UTF-8 text; expected a CSV file or a folder of IDX files")
            });
        }
        Ok(None)
    }
}

/// Fails at its limit, where `Take` would report the end of the file.
struct Limited<R>(io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            return Err(io::Error::other("a row is longer than the limit of 16 MiB"));
        }
        self.0.read(buffer)
    }
}

fn line(row: &StringRecord) -> u64 {
    row.position().map_or(0, ::csv::Position::line)
}

fn number(cell: &str) -> Option<f32> {
    cell.parse().ok().filter(|number: &f32| number.is_finite())
}

/// A cell for a message, cut short if it is long.
pub fn quote(cell: &str) -> String {
    let shown: String = cell.chars().take(40).collect();
    format!("\"{shown}{}\"", if shown.len() < cell.len() { "..." } else { "" })
}
