//! Splits text into rows, and finds the delimiter that does so best.

use std::io::{self, Read};

use anyhow::{Result, ensure};
use csv::{ReaderBuilder, StringRecord};

use super::number::is_number;

pub const MOST_COLUMNS: usize = 1 << 16;
/// The most bytes from the end of one row to the end of the next.
const MOST_ROW_BYTES: u64 = 1 << 24;
const SAMPLE_ROWS: usize = 200;
const SAMPLE_BYTES: usize = 1 << 20;

#[derive(Clone, Default)]
pub struct Row {
    record: StringRecord,
    /// Where it is in the text.
    pub start: usize,
    pub end: usize,
}

impl Row {
    /// A cell without the spaces around it, or an empty one past the last.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.record.get(column).unwrap_or_default();
        let is_bare = |byte: Option<u8>| byte.is_none_or(|byte| byte.is_ascii_alphanumeric());
        if is_bare(cell.bytes().next()) && is_bare(cell.bytes().next_back()) {
            return cell;
        }
        let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}';
        let cell = cell.trim_matches(is_blank);
        // After a space or an equals sign, the parser has left the quotes on.
        let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
        let inner = quoted.and_then(|cell| cell.strip_suffix('"'));
        inner.filter(|inner| !inner.contains('"')).map_or(cell, str::trim)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    pub fn len(&self) -> usize {
        self.record.len()
    }

    /// Its length without the empty cells at its end.
    pub fn used(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether it belongs in a table of `width`, to which empty cells at the end make no difference.
    pub fn fits(&self, width: usize) -> bool {
        self.len() >= width && self.used() <= width
    }
}

/// The rows that are not blank.
pub struct Rows<'a> {
    reader: csv::Reader<Limited<&'a [u8]>>,
    offset: usize,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, offset: usize, delimiter: u8) -> Self {
        let source = Limited(text.as_bytes()[offset..].take(MOST_ROW_BYTES));
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter);
        Self { reader: builder.from_reader(source), offset }
    }

    /// Reads the next row, and says whether there was one.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            row.start = self.offset + self.reader.position().byte() as usize;
            if !self.reader.read_record(&mut row.record)? {
                return Ok(false);
            }
            row.end = self.offset + self.reader.position().byte() as usize;
            self.reader.get_mut().0.set_limit(MOST_ROW_BYTES);
            ensure!(
                row.len() <= MOST_COLUMNS,
                "the file has more than the limit of 65,536 columns"
            );
            if row.used() > 0 {
                return Ok(true);
            }
        }
    }
}

/// Fails at its limit, where `Take` would report the end of the file.
struct Limited<R>(io::Take<R>);

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            return Err(io::Error::other(
                "a row is longer than the limit of 16 MiB (is a quote left open?)",
            ));
        }
        self.0.read(buffer)
    }
}

/// A table's first rows.
pub struct Sample {
    pub delimiter: u8,
    pub rows: Vec<Row>,
    /// The most common number of cells in a row.
    pub len: usize,
}

impl Sample {
    pub fn with(text: &str, start: usize, delimiter: u8) -> Result<Self> {
        let (mut source, mut row) = (Rows::new(text, start, delimiter), Row::default());
        let mut rows = Vec::new();
        while (rows.len() < 8 || rows.len() < SAMPLE_ROWS && row.end - start < SAMPLE_BYTES)
            && source.read(&mut row)?
        {
            rows.push(row.clone());
        }
        let count = |len: &usize| rows.iter().filter(|row| row.len() == *len).count();
        let len = rows.iter().map(Row::len).max_by_key(count).unwrap_or(0);
        Ok(Self { delimiter, rows, len })
    }

    /// The best delimiter gives the most rows one length, and then the most numbers. Commas come
    /// last among equals, since they can be decimal marks too.
    pub fn best(text: &str, start: usize) -> Result<Self> {
        let mut samples = Vec::new();
        for delimiter in *b",|;\t" {
            let end = text.len().min(start + 2 * SAMPLE_BYTES);
            if delimiter == b',' || text.as_bytes()[start..end].contains(&delimiter) {
                samples.push(Self::with(text, start, delimiter)?);
            }
        }
        if samples.len() > 1 {
            samples.sort_by_cached_key(|Self { rows, len, .. }| {
                let whole = || rows.iter().filter(|row| row.len() == *len);
                let numbers = whole().flat_map(Row::cells).filter(|cell| is_number(cell));
                // A row or two more may only mean that a title has this mark in it.
                (*len > 1, 10 * whole().count() >= 9 * rows.len(), numbers.count(), whole().count())
            });
        }
        Ok(samples.swap_remove(samples.len() - 1))
    }
}
