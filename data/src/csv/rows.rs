//! Splits text into lines, and into rows of cells.

use csv_core::{ReadRecordResult, ReaderBuilder};
use memchr::{memchr2, memchr3};
use tallygrad_core::Result;

use super::cell::after_comment_mark;
use crate::message::ensure;

const MOST_COLUMNS: usize = 1 << 16;
const MOST_ROW_BYTES: usize = 1 << 24;

#[derive(Clone, Default)]
pub struct Row {
    /// The cells, with a `gap` of one byte or none between them.
    text: String,
    ends: Vec<usize>,
    gap: usize,
    /// The line that it starts on, from 1, and the one after it.
    pub line: usize,
    pub next_line: usize,
    /// Whether the file ends in it, with no line break.
    pub is_unended: bool,
    /// Whether it starts with a quote.
    pub is_quoted: bool,
    /// Whether it has a quote that is not closed.
    pub is_open: bool,
}

impl Row {
    /// An empty line.
    pub fn blank(line: usize) -> Self {
        Self { line, ..Self::default() }
    }

    /// A cell without the spaces around it, or an empty one past the last.
    #[inline]
    pub fn cell(&self, column: usize) -> &str {
        let Some(&end) = self.ends.get(column) else { return "" };
        let start = if column == 0 { 0 } else { self.ends[column - 1] + self.gap };
        let cell = self.text.get(start..end).unwrap_or_default();
        let is_bare = |byte: u8| (b'#'..=b'~').contains(&byte);
        match *cell.as_bytes() {
            [first, .., last] | [first @ last] if !is_bare(first) || !is_bare(last) => {
                trimmed(cell)
            }
            _ => cell,
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Its length without the empty cells at its end.
    pub fn used(&self) -> usize {
        (0..self.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    pub fn filled(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// Its first cell that is not empty.
    pub fn first(&self) -> &str {
        self.cells().find(|cell| !cell.is_empty()).unwrap_or_default()
    }

    /// Whether it belongs in a table of `width`, to which empty cells at the end make no difference.
    pub fn fits(&self, width: usize) -> bool {
        self.len() == width || self.len() > width && self.used() <= width
    }

    /// If it starts as a comment does, the rest of its first cell.
    pub fn marked(&self) -> Option<&str> {
        after_comment_mark(self.cell(0))
    }

    /// Whether it reads as a comment, whatever the table: `# note` and `####`, but not `#ff0000`.
    pub fn is_remark(&self) -> bool {
        self.marked().filter(|_| !self.is_quoted).is_some_and(|rest| {
            rest.starts_with(char::is_whitespace)
                || !rest.starts_with(char::is_alphanumeric) && self.filled() == 1
        })
    }
}

fn trimmed(cell: &str) -> &str {
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}';
    let cell = cell.trim_matches(is_blank);
    // After a space or an equals sign, the parser has left the quotes on.
    let quoted = cell.strip_prefix('=').unwrap_or(cell).strip_prefix('"');
    let inner = quoted.and_then(|cell| cell.strip_suffix('"'));
    inner.filter(|inner| !inner.contains('"')).map_or(cell, str::trim)
}

/// The start of a line in a text.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub at: usize,
    pub line: usize,
    /// Whether the line before ended in CR, whose LF may be still to come.
    is_after_cr: bool,
}

impl Default for Cursor {
    fn default() -> Self {
        Self { at: 0, line: 1, is_after_cr: false }
    }
}

impl Cursor {
    /// The text from here on.
    pub fn rest<'a>(&mut self, text: &'a str) -> &'a str {
        if self.at < text.len() && std::mem::take(&mut self.is_after_cr) {
            self.at += usize::from(text.as_bytes()[self.at] == b'\n');
        }
        text.get(self.at..).unwrap_or_default()
    }

    fn pass(&mut self, bytes: &[u8], lines: usize) {
        self.at += bytes.len();
        self.line += lines;
        self.is_after_cr = bytes.ends_with(b"\r");
    }

    /// Goes to the next line, and says whether the text had all of this one.
    pub fn skip_line(&mut self, text: &str, is_whole: bool) -> Result<bool> {
        let rest = self.rest(text).as_bytes();
        let len = memchr2(b'\n', b'\r', rest).map(|end| end + 1);
        check_len(len.unwrap_or(rest.len()))?;
        let len = len.or((is_whole && !rest.is_empty()).then_some(rest.len()));
        Ok(len.map(|len| self.pass(&rest[..len], 1)).is_some())
    }
}

fn check_len(len: usize) -> Result<()> {
    ensure!(
        len <= MOST_ROW_BYTES,
        "a row is longer than the limit of 16 MiB (is a quote left open?)"
    );
    Ok(())
}

/// Cuts rows at one delimiter. Only a row that has a quote needs the parser.
pub struct Splitter {
    delimiter: u8,
    parser: Option<Box<csv_core::Reader>>,
    cells: Vec<u8>,
    ends: Vec<usize>,
}

impl Splitter {
    pub fn new(delimiter: u8) -> Self {
        Self { delimiter, parser: None, cells: Vec::new(), ends: vec![0; MOST_COLUMNS + 2] }
    }

    /// Reads the row at the cursor, which may be blank, and says whether the text had all of one.
    pub fn read(
        &mut self,
        text: &str,
        is_whole: bool,
        cursor: &mut Cursor,
        row: &mut Row,
    ) -> Result<bool> {
        let rest = cursor.rest(text);
        let bytes = rest.as_bytes();
        let stop = memchr3(b'\n', b'\r', b'"', bytes).unwrap_or(bytes.len());
        let has_quote = bytes.get(stop) == Some(&b'"');
        let end =
            if has_quote { memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len()) } else { stop };
        check_len(end)?;
        if end == bytes.len() && (!is_whole || end == 0) {
            return Ok(false);
        }
        let (line, is_odd) = (&rest[..end], |text: &str| text.matches('"').count() % 2 == 1);
        // A stray quote in a comment must not swallow the rows below.
        let is_marked = has_quote
            && end < bytes.len()
            && bytes[0] != self.delimiter
            && after_comment_mark(line).is_some();
        let parsed = match (has_quote, is_marked) {
            (false, _) => None,
            (_, true) => self.parse(&bytes[..=end], false, row)?,
            (_, false) => match self.parse(bytes, is_whole, row)? {
                None => return Ok(false),
                parsed => parsed,
            },
        };
        let (len, cells) =
            parsed.unwrap_or_else(|| (bytes.len().min(end + 1), self.cut(line, row)));
        ensure!(cells <= MOST_COLUMNS, "the file has more than the limit of 65,536 columns");
        row.ends.clear();
        row.ends.extend_from_slice(&self.ends[..cells]);
        (row.line, row.is_quoted) = (cursor.line, bytes[0] == b'"');
        row.is_unended = !matches!(bytes[len - 1], b'\n' | b'\r');
        let mut lines = 1;
        row.is_open = false;
        if parsed.is_some() && (len > end + 1 || row.is_unended) {
            let raw = rest[..len].trim_end_matches(['\r', '\n']);
            lines += raw.matches(['\r', '\n']).count() - raw.matches("\r\n").count();
            let opens = raw.split(self.delimiter as char).any(|cell| cell.starts_with('"'));
            row.is_open = opens && is_odd(raw) && (lines > 1 || !raw.ends_with('"'));
        }
        cursor.pass(&bytes[..len], lines);
        row.next_line = cursor.line;
        Ok(true)
    }

    /// Gives the number of cells.
    fn cut(&mut self, line: &str, row: &mut Row) -> usize {
        const LOW: u64 = u64::from_le_bytes([0x7f; 8]);
        let (mut cells, all) = (0, u64::from_le_bytes([self.delimiter; 8]));
        let mut add = |end: usize| {
            self.ends[cells.min(MOST_COLUMNS)] = end;
            cells += 1;
        };
        // Eight bytes are compared at once, and each delimiter leaves its highest bit set.
        let (words, tail) = line.as_bytes().as_chunks();
        for (at, &word) in words.iter().enumerate() {
            let other = u64::from_le_bytes(word) ^ all;
            let mut found = !(((other & LOW) + LOW) | other | LOW);
            while found != 0 {
                add(8 * at + found.trailing_zeros() as usize / 8);
                found &= found - 1;
            }
        }
        let ends = (8 * words.len()..).zip(tail).filter(|&(_, &byte)| byte == self.delimiter);
        ends.for_each(|(end, _)| add(end));
        add(line.len());
        line.clone_into(&mut row.text);
        row.gap = 1;
        cells
    }

    /// Gives the row's bytes and the number of its cells, if the text has all of it.
    fn parse(
        &mut self,
        bytes: &[u8],
        is_whole: bool,
        row: &mut Row,
    ) -> Result<Option<(usize, usize)>> {
        let new = || ReaderBuilder::new().delimiter(self.delimiter).build().into();
        let parser = self.parser.get_or_insert_with(new);
        parser.reset();
        let (mut read, mut written, mut cells) = (0, 0, 0);
        loop {
            let (result, more_read, more_written, more_cells) = parser.read_record(
                &bytes[read..],
                &mut self.cells[written..],
                &mut self.ends[cells..],
            );
            (read, written, cells) = (read + more_read, written + more_written, cells + more_cells);
            check_len(read)?;
            match result {
                ReadRecordResult::OutputFull => self.cells.resize(2 * written + 256, 0),
                _ if read == bytes.len() && !is_whole && result != ReadRecordResult::Record => {
                    return Ok(None);
                }
                ReadRecordResult::InputEmpty => {}
                _ => break,
            }
        }
        row.text.clear();
        row.text += str::from_utf8(&self.cells[..written]).unwrap_or_default();
        row.gap = 0;
        Ok(Some((read, cells)))
    }
}
