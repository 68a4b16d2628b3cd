//! Tells the header from the titles above it and from the first row of data.

use std::collections::HashSet;

use anyhow::Result;

use super::{
    Schema,
    number::{is_missing_number, is_number},
    sniff::{Row, Rows, Sample},
    table::same_name,
};

/// The most rows of titles that are looked through.
const MOST_TITLES: usize = 40;

/// Where a table starts among its sample's rows.
pub struct Top {
    pub first: usize,
    pub is_header: bool,
    /// Whether the first row could well have been read the other way.
    pub is_guess: bool,
}

pub struct Finder<'a> {
    text: &'a str,
    sample: &'a Sample,
    width: usize,
    /// Whether each column is mostly numbers.
    numeric: Vec<bool>,
}

impl<'a> Finder<'a> {
    pub fn new(text: &'a str, sample: &'a Sample, width: usize) -> Self {
        let whole = Vec::from_iter(sample.rows.iter().filter(|row| row.fits(width)));
        let later = &whole[(whole.len() / 2).max(whole.len().saturating_sub(25))..];
        let is_numeric = |column| {
            let cells = later.iter().map(|row| row.cell(column));
            let present = cells.filter(|cell| !is_missing_number(cell));
            present.map(|cell| if is_number(cell) { 1 } else { -1 }).sum::<i32>() > 0
        };
        Self { text, sample, width, numeric: (0..width).map(is_numeric).collect() }
    }

    /// `may_skip` is whether there can be titles, and `header` is what the user said.
    pub fn find(
        &self,
        may_skip: bool,
        header: Option<bool>,
        schema: Option<&Schema>,
    ) -> Result<Top> {
        let rows = &self.sample.rows;
        let reach = if may_skip { MOST_TITLES } else { 1 }.min(rows.len());
        if let Some(schema) = schema.filter(|_| header != Some(false))
            && let Some(first) = rows[..reach].iter().position(|row| names_features(row, schema))
        {
            return Ok(Top { first, is_header: true, is_guess: false });
        }
        // Of the rows above the first one of numbers, the fullest is the header.
        let data = rows[..reach].iter().position(|row| self.is_data(row));
        let above = (0..data.unwrap_or(reach)).filter(|&at| !self.is_title(&rows[at]));
        let fullness = |&at: &usize| (rows[at].len() + 1 >= self.width, rows[at].filled());
        let first = match data {
            Some(data) => above.rev().max_by_key(fullness).unwrap_or(data),
            None => { above }.find(|&at| rows[at].len() + 1 >= self.width).unwrap_or(0),
        };
        let (is_header, is_guess) = match header {
            Some(is_header) => (is_header, false),
            None => match (self.judge(first)?, schema.filter(|schema| schema.label().is_some())) {
                // A model knows its columns' names, so there is no need to guess.
                ((_, true), Some(schema)) => (has_names(&rows[first], schema), false),
                (judged, _) => judged,
            },
        };
        // Only a header shows for sure that a row with numbers above it is no part of the table.
        let has_numbers = |row: &Row| row.cells().any(is_number);
        let first =
            rows[..first].iter().position(|row| !is_header && has_numbers(row)).unwrap_or(first);
        Ok(Top { first, is_header, is_guess })
    }

    /// The numbers and the words that a row has in the columns of numbers.
    fn counts(&self, row: &Row) -> (usize, usize) {
        let cells = || row.cells().zip(&self.numeric).filter(|(_, numeric)| **numeric);
        let numbers = cells().filter(|(cell, _)| is_number(cell)).count();
        (numbers, cells().filter(|(cell, _)| !is_missing_number(cell)).count() - numbers)
    }

    fn is_data(&self, row: &Row) -> bool {
        row.fits(self.width) && matches!(self.counts(row), (1.., 0)) && !self.is_title(row)
    }

    /// A title fills at most half of the table's width, and starts with words.
    fn is_title(&self, row: &Row) -> bool {
        let first = row.cells().find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_narrow = 2 * row.filled() <= self.width && !is_number(first);
        let fullest = || self.sample.rows.iter().map(Row::filled).max().unwrap_or(0);
        is_narrow && 2 * row.filled() <= fullest()
            || first.starts_with('#') && !row.fits(self.width)
    }

    /// Whether the row at `first` is a header, and whether that is a guess.
    fn judge(&self, first: usize) -> Result<(bool, bool)> {
        let row = &self.sample.rows[first];
        let (numbers, words) = self.counts(row);
        if words > numbers {
            return Ok((true, false));
        }
        // Years, or the numbers of a data frame's columns.
        let counted = Vec::from_iter(row.cells().filter_map(|cell| cell.parse::<i64>().ok()));
        let counts_up = numbers > 1
            && counted.len() == numbers
            && counted.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
        if words > 0 {
            return Ok((counts_up, counts_up));
        }
        let is_frame = counts_up && counted[0] == 0 && numbers + 1 >= self.width;
        let below = &self.sample.rows[first + 1..];
        let has_fractions =
            |row: &Row| row.cells().any(|cell| is_number(cell) && cell.contains(['.', ',']));
        if is_frame && (numbers > 4 || below.len() > 4 && below.iter().all(has_fractions)) {
            return Ok((true, true));
        }
        let repeats = |&column: &usize| {
            let distinct: HashSet<_> = below.iter().map(|row| row.cell(column)).collect();
            (2 * distinct.len()).max(4) <= below.len() && !is_missing_number(row.cell(column))
        };
        let may_be_name =
            |&column: &usize| is_frame && column + 1 == self.width || !is_number(row.cell(column));
        let columns = Vec::from_iter((0..self.width).filter(may_be_name).filter(repeats));
        if columns.is_empty() {
            return Ok((numbers == 0, false));
        }
        // A name, unlike a category, does not come again below, but for a few times in joined files.
        let is_copy = |other: &Row| other.cells().eq(row.cells());
        let may_be_joined =
            numbers == 0 && 10 * below.iter().filter(|other| is_copy(other)).count() < below.len();
        let (mut rest, mut other) =
            (Rows::new(self.text, row.end, self.sample.delimiter), Row::default());
        let mut new = columns.clone();
        while 2 * new.len() > columns.len() && rest.read(&mut other)? {
            if !(may_be_joined && is_copy(&other)) {
                new.retain(|&column| other.cell(column) != row.cell(column));
            }
        }
        let is_header = 2 * new.len() > columns.len();
        Ok((is_header, is_header && numbers > 0))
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
