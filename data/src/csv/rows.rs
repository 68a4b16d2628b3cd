//! Splits text into lines, and into rows of cells.

use std::io::{Read, Take};

use csv::{ReaderBuilder, StringRecord};
use tallygrad_core::Result;

use crate::message::{ensure, invalid};

const MOST_COLUMNS: usize = 1 << 16;
/// The most bytes from the end of one row to the end of the next.
const MOST_ROW_BYTES: u64 = 1 << 24;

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

/// Gives the rows that are not blank.
pub struct RowReader<'a> {
    reader: csv::Reader<Take<&'a [u8]>>,
    offset: usize,
}

impl<'a> RowReader<'a> {
    pub fn new(text: &'a str, offset: usize, delimiter: u8) -> Self {
        let source = text.as_bytes()[offset..].take(MOST_ROW_BYTES);
        let mut builder = ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter);
        Self { reader: builder.from_reader(source), offset }
    }

    /// Reads the next row, and says whether there was one.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            row.start = self.offset + self.reader.position().byte() as usize;
            let found = self.reader.read_record(&mut row.record);
            row.end = self.offset + self.reader.position().byte() as usize;
            // To the parser, the limit looks like the end of the text.
            ensure!(
                self.reader.get_ref().limit() > 0,
                "a row is longer than the limit of 16 MiB (is a quote left open?)"
            );
            self.reader.get_mut().set_limit(MOST_ROW_BYTES);
            let found = found.map_err(invalid)?;
            ensure!(
                row.len() <= MOST_COLUMNS,
                "the file has more than the limit of 65,536 columns"
            );
            if !found || row.used() > 0 {
                return Ok(found);
            }
        }
    }
}

/// The line, from 1, of the first byte from `at` on that ends no line.
pub fn line_at(text: &[u8], at: usize) -> usize {
    let end = at + text[at..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
    1 + (0..end).filter(|&at| ends_line(text, at)).count()
}

/// Where the text goes on after so many `lines` from `start`.
pub fn skip_lines(text: &str, start: usize, lines: usize) -> usize {
    let starts = (start + 1..text.len()).filter(|&at| ends_line(text.as_bytes(), at - 1));
    [start].into_iter().chain(starts).nth(lines).unwrap_or(text.len())
}

fn ends_line(text: &[u8], at: usize) -> bool {
    text[at] == b'\n' || text[at] == b'\r' && text.get(at + 1) != Some(&b'\n')
}
