//! Finds the table in a text: its delimiter, its width, and its header among titles and data.

use std::collections::HashSet;

use tallygrad_core::Result;

use super::{
    cell::{is_missing_number, is_number, same_name},
    rows::{Row, RowReader, skip_lines},
    table::Table,
};
use crate::{message::ensure, schema::Schema, source::Options};

const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;
/// The most rows of titles that are looked through.
const MOST_TITLES: usize = 40;

pub fn find<'a>(text: &'a str, schema: Option<&Schema>, options: &Options) -> Result<Table<'a>> {
    let sample = Sample::take(text, schema, options)?;
    ensure!(!sample.rows.is_empty(), "the file has no rows");
    let (first, role) = sample.top(schema, options)?;
    let (row, below) = (&sample.rows[first], &sample.rows[first + 1..]);

    let mut table = Table::new(text, sample.delimiter, sample.width, row.start);
    if role != Role::Data {
        let mut names = Vec::from_iter(row.cells().take(row.used()).map(str::to_owned));
        if row.len() + 1 == sample.len && sample.width == sample.len && has_row_names(below) {
            names.insert(0, String::new());
        } else if !row.fits(sample.width) {
            // The rows that do not fit the header are the ones to blame.
            table.width = row.used();
        }
        names.resize(table.width, String::new());
        table.names = Some(names);
        table.body = row.end;
    }
    let line = table.line(row.start);
    if first > 0 {
        let from = table.line(sample.rows[0].start);
        table.notice(format!(
            "the table starts at line {line}; the text from line {from} on is read as a title (see --skip)"
        ));
    }
    if role == Role::LikelyHeader {
        table.notice(format!(
            "line {line} is read as a header, though it has numbers; if it is data, pass --header no"
        ));
    }
    Ok(table)
}

/// What a table's first row is.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Header,
    /// It could well be data.
    LikelyHeader,
    Data,
}

/// The first rows of a text, as one delimiter cuts them.
struct Sample<'a> {
    text: &'a str,
    delimiter: u8,
    rows: Vec<Row>,
    /// The most common number of cells in a row.
    len: usize,
    /// The same, without the columns at the end that are empty.
    width: usize,
    /// The columns that are mostly numbers.
    numeric: Vec<usize>,
}

impl<'a> Sample<'a> {
    fn take(text: &'a str, schema: Option<&Schema>, options: &Options) -> Result<Self> {
        let start = skip_lines(text, 0, options.skip.unwrap_or(0));
        let next = skip_lines(text, start, 1);
        let first = text[start..next].trim_end_matches(['\r', '\n']);
        // Excel takes the delimiter from such a line.
        if let &[b's', b'e', b'p', b'=', mark] = first.trim_matches('"').as_bytes() {
            return Self::cut(text, next, options.delimiter.unwrap_or(mark));
        }
        if let Some(delimiter) = options.delimiter {
            return Self::cut(text, start, delimiter);
        }
        // Under the name of a model's only feature, commas can only be within numbers.
        if let Some([only]) = schema.map(|schema| Vec::from_iter(schema.features())).as_deref()
            && let Some(name) = &only.name
            && same_name(name, first.trim().trim_matches('"'))
        {
            return Self::cut(text, start, b'\t');
        }
        // Commas come last among equals, since they can be decimal marks too.
        let mut best = Self::cut(text, start, b',')?;
        let near = &text.as_bytes()[start..text.len().min(start + 2 * SAMPLE_BYTES)];
        for &delimiter in b"|;\t".iter().filter(|delimiter| near.contains(delimiter)) {
            best = std::cmp::max_by_key(best, Self::cut(text, start, delimiter)?, Self::merit);
        }
        Ok(best)
    }

    fn cut(text: &'a str, start: usize, delimiter: u8) -> Result<Self> {
        let mut reader = RowReader::new(text, start, delimiter);
        let (mut rows, mut row) = (Vec::new(), Row::default());
        while (rows.len() < 8 || rows.len() < SAMPLE_ROWS && row.end - start < SAMPLE_BYTES)
            && reader.read(&mut row)?
        {
            rows.push(row.clone());
        }
        let of_len = |len: usize| rows.iter().filter(move |row| row.len() == len);
        let len = rows.iter().map(Row::len).max_by_key(|&len| of_len(len).count()).unwrap_or(0);
        let width = of_len(len).map(Row::used).max().unwrap_or(0);

        let whole = Vec::from_iter(rows.iter().filter(|row| row.fits(width)));
        let later = &whole[(whole.len() / 2).max(whole.len().saturating_sub(25))..];
        let is_numeric = |&column: &usize| {
            let Counts { numbers, words } = Counts::of(later.iter().map(|row| row.cell(column)));
            numbers > words
        };
        let numeric = (0..width).filter(is_numeric).collect();
        Ok(Self { text, delimiter, rows, len, width, numeric })
    }

    /// The best delimiter gives the most rows one length, and then the most numbers.
    fn merit(&self) -> impl Ord + use<> {
        let whole = || self.rows.iter().filter(|row| row.len() == self.len);
        // A row or two more may only mean that a title has this mark in it.
        let is_even = 10 * whole().count() >= 9 * self.rows.len();
        (self.len > 1, is_even, Counts::of(whole().flat_map(Row::cells)).numbers, whole().count())
    }

    /// The row at which the table starts, and what it is.
    fn top(&self, schema: Option<&Schema>, options: &Options) -> Result<(usize, Role)> {
        let reach = if options.skip.is_none() { MOST_TITLES } else { 1 };
        let rows = &self.rows[..reach.min(self.rows.len())];
        if let Some(schema) = schema.filter(|_| options.header != Some(false))
            && let Some(first) = rows.iter().position(|row| names_features(row, schema))
        {
            return Ok((first, Role::Header));
        }
        // Of the rows above the first one of numbers, the fullest is the header.
        let data = rows.iter().position(|row| self.is_data(row));
        let mut above = (0..data.unwrap_or(rows.len())).filter(|&at| !self.is_title(&rows[at]));
        let is_wide = |at: &usize| rows[*at].len() + 1 >= self.width;
        let first = match data {
            Some(data) => {
                above.rev().max_by_key(|at| (is_wide(at), rows[*at].filled())).unwrap_or(data)
            }
            None => above.find(is_wide).unwrap_or(0),
        };
        let mut role = match options.header {
            Some(true) => Role::Header,
            Some(false) => Role::Data,
            None => self.judge(first)?,
        };
        // A model knows its columns' names, so there is no need to guess.
        if let Some(schema) = schema.filter(|it| role == Role::LikelyHeader && it.label().is_some())
        {
            role = if has_names(&rows[first], schema) { Role::Header } else { Role::Data };
        }
        // Only a header shows for sure that a row with numbers above it is no part of the table.
        let is_part = |row: &Row| role == Role::Data && row.cells().any(is_number);
        Ok((rows[..first].iter().position(is_part).unwrap_or(first), role))
    }

    /// What a row has in the columns of numbers.
    fn counts(&self, row: &Row) -> Counts {
        Counts::of(self.numeric.iter().map(|&column| row.cell(column)))
    }

    fn is_data(&self, row: &Row) -> bool {
        let Counts { numbers, words } = self.counts(row);
        row.fits(self.width) && numbers > 0 && words == 0 && !self.is_title(row)
    }

    /// A title fills at most half of the table's width, and starts with words.
    fn is_title(&self, row: &Row) -> bool {
        let first = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_narrow = 2 * row.filled() <= self.width && !is_number(first);
        let fullest = || self.rows.iter().map(Row::filled).max().unwrap_or(0);
        is_narrow && 2 * row.filled() <= fullest()
            || first.starts_with('#') && !row.fits(self.width)
    }

    fn judge(&self, first: usize) -> Result<Role> {
        let (row, below) = (&self.rows[first], &self.rows[first + 1..]);
        let Counts { numbers, words } = self.counts(row);
        if words > numbers {
            return Ok(Role::Header);
        }
        // Years, or the numbers of a data frame's columns.
        let counted = Vec::from_iter(row.cells().filter_map(|cell| cell.parse::<i64>().ok()));
        let counts_up = numbers > 1
            && counted.len() == numbers
            && counted.is_sorted_by(|a, b| a.checked_add(1) == Some(*b));
        if words > 0 {
            return Ok(if counts_up { Role::LikelyHeader } else { Role::Data });
        }
        let is_frame = counts_up && counted[0] == 0 && numbers + 1 >= self.width;
        let has_fractions =
            |row: &Row| row.cells().any(|cell| is_number(cell) && cell.contains(['.', ',']));
        if is_frame && (numbers > 4 || below.len() > 4 && below.iter().all(has_fractions)) {
            return Ok(Role::LikelyHeader);
        }
        let repeats = |&column: &usize| {
            let distinct: HashSet<_> = below.iter().map(|row| row.cell(column)).collect();
            (2 * distinct.len()).max(4) <= below.len() && !is_missing_number(row.cell(column))
        };
        let may_be_name =
            |&column: &usize| is_frame && column + 1 == self.width || !is_number(row.cell(column));
        let mut new = Vec::from_iter((0..self.width).filter(may_be_name).filter(repeats));
        if new.is_empty() {
            return Ok(if numbers == 0 { Role::Header } else { Role::Data });
        }
        // A name, unlike a category, does not come again below, but for a few times in joined files.
        let is_copy = |other: &Row| other.cells().eq(row.cells());
        let may_be_joined =
            numbers == 0 && 10 * below.iter().filter(|other| is_copy(other)).count() < below.len();
        let mut rest = RowReader::new(self.text, row.end, self.delimiter);
        let (mut other, half) = (Row::default(), new.len() / 2);
        while rest.read(&mut other)? {
            if !(may_be_joined && is_copy(&other)) {
                new.retain(|&column| other.cell(column) != row.cell(column));
            }
            if new.len() <= half {
                return Ok(Role::Data);
            }
        }
        Ok(if numbers == 0 { Role::Header } else { Role::LikelyHeader })
    }
}

/// The cells that are not missing.
struct Counts {
    numbers: usize,
    words: usize,
}

impl Counts {
    fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Self {
        let present = Vec::from_iter(cells.filter(|cell| !is_missing_number(cell)));
        let numbers = present.iter().filter(|cell| is_number(cell)).count();
        Self { numbers, words: present.len() - numbers }
    }
}

/// Whether a row has the names of the schema's first features.
fn has_names(row: &Row, schema: &Schema) -> bool {
    let has = |name: &str| row.cells().any(|cell| same_name(cell, name));
    schema.features().take(16).all(|column| column.name.as_deref().is_some_and(has))
}

/// The same, where the names could not be a row of data.
fn names_features(row: &Row, schema: &Schema) -> bool {
    let mut names = schema.features().take(16).filter_map(|column| column.name.as_deref());
    names.any(|name| !is_number(name)) && has_names(row, schema)
}

/// R writes no name over its column of row names, which all differ.
fn has_row_names(rows: &[Row]) -> bool {
    let names: HashSet<_> = rows.iter().map(|row| row.cell(0)).collect();
    names.len() == rows.len()
        && !names.iter().any(|name| name.contains('.') && name.parse::<f64>().is_ok())
}
