//! The rows of data, without the comments, headers and notes that are among them and below them.

use std::collections::VecDeque;

use tallygrad_core::{Error, Result};

use super::{
    cell::is_number,
    rows::{Row, Splitter},
    table::{Seen, Table},
    text::Text,
};
use crate::message::{counted, invalid, quote};

/// The most rows of notes below a table.
const MOST_NOTES: usize = 40;

/// What becomes of a row whose cells are all empty.
#[derive(Clone, Copy, PartialEq)]
pub enum Empty {
    Skip,
    /// It is skipped too, but whoever counts on a prediction for each row must be told.
    Tell,
    Keep,
}

pub struct Body<'a> {
    table: &'a Table,
    text: Text<'a>,
    splitter: Splitter,
    empty: Empty,
    rows: usize,
    /// The last cell of the last row, which shows that a cell like it is whole.
    last: String,
    /// The rows that start with a digit, as dates and times do.
    dated: usize,
    /// Rows that are notes if the table ends with them. If it goes on, they are `released`.
    held: VecDeque<Row>,
    /// Likewise the empty lines of a table with one column.
    blanks: std::ops::Range<usize>,
    is_released: bool,
    comments: Seen,
    skipped: Seen,
}

impl<'a> Body<'a> {
    pub fn new(table: &'a Table, mut text: Text<'a>, empty: Empty) -> Result<Self> {
        text.skip_to(table.body)?;
        let splitter = Splitter::new(table.delimiter);
        let (rows, last, dated, held, blanks, is_released, comments, skipped) = Default::default();
        Ok(Self {
            table,
            text,
            splitter,
            empty,
            rows,
            last,
            dated,
            held,
            blanks,
            is_released,
            comments,
            skipped,
        })
    }

    /// Calls `each` for every row, and tells the table what was passed over.
    pub fn for_each(mut self, mut each: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut row = Row::default();
        loop {
            while self.next(&mut row)? {
                each(&row)?;
            }
            if !self.refill()? {
                return Ok(());
            }
        }
    }

    /// Reads the next row of those that have arrived, and says whether there was one.
    pub fn next(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            if self.is_released {
                if let Some(next) =
                    self.blanks.next().map(Row::blank).or_else(|| self.held.pop_front())
                {
                    *row = next;
                    break;
                }
                self.is_released = false;
            }
            if !self.text.read(&mut self.splitter, row)? {
                return Ok(false);
            }
            if row.is_open && row.next_line > row.line + 1 && !self.could_be_whole(row) {
                return Err(self.misfit(row));
            }
            if self.is_passed_over(row) {
                continue;
            }
            let is_doubtful = self.is_doubtful(row);
            if !is_doubtful && self.held.is_empty() && self.blanks.is_empty() {
                break;
            }
            self.held.push_back(row.clone());
            if !is_doubtful || self.held.len() > MOST_NOTES {
                if let Some(unfit) = self.held.iter().find(|row| !row.fits(self.table.width)) {
                    return Err(self.misfit(unfit));
                }
                self.is_released = true;
            }
        }
        if row.is_unended && self.ends_early(row) && self.empty != Empty::Skip {
            self.table.notice(format!(
                "line {} ends in a shorter cell than the others; is it cut short?",
                row.line
            ));
        }
        self.rows += 1;
        self.dated += usize::from(starts_with_digit(row));
        row.cell(self.table.width.saturating_sub(1)).clone_into(&mut self.last);
        Ok(true)
    }

    /// Waits for more of the text, and says whether there may be more rows.
    pub fn refill(&mut self) -> Result<bool> {
        if self.text.is_whole {
            return self.finish().map(|()| false);
        }
        self.text.refill().map(|()| true)
    }

    /// Quotes within a cell need not be in pairs, unless the row has run to the end of the file.
    fn could_be_whole(&mut self, row: &Row) -> bool {
        let is_last = self.text.is_whole && self.text.cursor.rest(&self.text.buffer).is_empty();
        row.fits(self.table.width) && !is_last
    }

    fn is_passed_over(&mut self, row: &Row) -> bool {
        let table = self.table;
        if row.used() == 0 {
            let has_cells = (row.len() > 1 || row.is_quoted) && self.held.is_empty();
            match self.empty {
                Empty::Keep if has_cells || table.is_exact && table.width == 1 => return false,
                Empty::Keep if table.width == 1 => {
                    self.blanks = row.line - self.blanks.len()..row.next_line;
                }
                Empty::Tell if has_cells || table.width == 1 => self.skipped.add(row.line, ""),
                _ => {}
            }
            return true;
        }
        if table.is_comment(row) {
            self.comments.add(row.line, row.cell(0));
            return true;
        }
        let is_copy = |of: &Row| (0..table.width).all(|at| row.cell(at) == of.cell(at));
        table.heading.iter().any(is_copy)
    }

    fn ends_early(&self, row: &Row) -> bool {
        let cell = row.cell(self.table.width - 1);
        cell != self.last && self.table.ending.is_cut(cell)
    }

    /// Whether a row would be no data, if it were the last.
    fn is_doubtful(&self, row: &Row) -> bool {
        let table = self.table;
        // A short number may have been typed by hand, and a prediction has a row for each row.
        let is_wanted = || self.empty != Empty::Skip && is_number(row.cell(table.width - 1));
        let is_below_dates = self.rows > 0 && self.dated == self.rows;
        !row.fits(table.width) && row.used() > 0
            || row.is_unended && (row.is_open || self.ends_early(row) && !is_wanted())
            || !table.is_exact
                && !starts_with_digit(row)
                && table.width > 1
                && (table.starts_oddly(row) && row.filled() == 1
                    || (table.starts_oddly(row) || is_below_dates) && is_summary(row.cell(0)))
    }

    /// Whether a row that is held is text, and not what is left of a row.
    fn is_note(&self, row: &Row) -> bool {
        let has_no_numbers = || self.table.counts(row).numbers == 0 && row.len() < self.table.width;
        self.table.starts_oddly(row) || is_summary(row.first()) || has_no_numbers()
    }

    fn finish(&mut self) -> Result<()> {
        let table = self.table;
        if let Some(first) = self.held.front() {
            let is_cut = !self.is_note(first) && first.used() <= table.width;
            let mut notes = self.held.iter().skip(usize::from(is_cut)).peekable();
            let from = notes.peek().map(|row| (row.line, quote(row.first())));
            if self.rows == 0 || table.is_exact || !notes.all(|row| self.is_note(row)) {
                return Err(self.misfit(first));
            }
            if is_cut {
                let line = first.line;
                let advice = if first.fits(table.width) {
                    "; if it is whole, end it with a line break"
                } else {
                    ""
                };
                table.notice(format!("line {line} is cut short, as at the end of a capture, so it is left out{advice}"));
            }
            if let Some((line, start)) = from {
                table.notice(format!(
                    "the text from line {line} on ({start}) is read as a note below the table"
                ));
            }
        }
        let blanks = self.blanks.clone().next().map(|line| (line, String::new()));
        for (Seen { count, first }, noun, which) in [
            (&self.comments, "comment", ""),
            (&self.skipped, "empty row", ", which the model has no values for"),
            (&Seen { count: self.blanks.len(), first: blanks }, "empty line", " at the end"),
        ] {
            if let Some((line, _)) = first {
                let rows = counted(*count, noun);
                table.notice(format!("passed over {rows}{which}, the first at line {line}"));
            }
        }
        if self.text.is_guessed() {
            table.notice("it is not UTF-8, so it is read as Windows-1252".into());
        }
        Ok(())
    }

    fn misfit(&self, row: &Row) -> Error {
        let (Table { width, top, delimiter, .. }, line) = (self.table, row.line);
        if row.is_open {
            return invalid(format!("line {line} has a quote that is never closed"));
        }
        let (columns, hint) = match row.len() < *width {
            true if row.is_unended => (row.len(), " (is the file truncated?)"),
            true => (row.len(), " (if it is no row, remove it, or start it with #)"),
            false if *delimiter == b',' => {
                (row.used(), " (a cell with a comma in it needs quotes)")
            }
            false => (row.used(), ""),
        };
        let columns = counted(columns, "column");
        invalid(format!("line {line} has {columns}, but line {top} has {width}{hint}"))
    }
}

fn starts_with_digit(row: &Row) -> bool {
    row.cell(0).starts_with(|c: char| c.is_ascii_digit())
}

/// Whether a cell starts as the rows below a report do.
fn is_summary(cell: &str) -> bool {
    const WORDS: &str = "total totals grand sum summe gesamt summary mean average avg median min \
        minimum max maximum std stdev stddev sd count rows records samples end eof stop stopped";
    let word = cell.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty());
    word.is_some_and(|word| WORDS.split(' ').any(|it| it.eq_ignore_ascii_case(word)))
}
