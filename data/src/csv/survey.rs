//! The first pass over a table, which counts the kinds of cell in each column.

use std::collections::HashMap;

use tallygrad_core::Result;

use super::{
    cell::{Shown, is_missing, is_missing_number, parse, shown, tags},
    markers::Declared,
    rows::Row,
    table::{Seen, Table},
};
use crate::{
    message::{bail, invalid, quote},
    schema::Mark,
};

/// A column has more spellings than this only if it is past every limit.
const MOST_SPELLINGS: usize = 1 << 14;
const PLENTY: usize = 4096;

/// Which of a column's cells are counted by their spelling.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Counted {
    #[default]
    None,
    /// Those that are not numbers.
    Words,
    All,
    /// Each tag in a cell.
    Tags,
}

#[derive(Clone, Default)]
pub struct Tally {
    pub counted: Counted,
    pub declared: Declared,
    /// Numbers with any mark.
    pub numbers: usize,
    pub words: Seen,
    /// Numbers that need a decimal point, that need a comma, and that depend on the choice.
    points: usize,
    commas: usize,
    doubtful: Seen,
    /// The number in the last row, while each has been one more than the one before.
    pub counter: Option<f64>,
    pub spellings: HashMap<String, usize>,
    /// The first line in which a cell has swallowed other rows.
    pub runs_on: Option<usize>,
}

impl Tally {
    pub fn is_numeric(&self) -> bool {
        self.numbers >= self.words.count
    }

    /// Whether it is plainly a column of numbers with one mark. Any word further down is then a fault,
    /// which the second pass finds.
    fn is_settled(&self) -> bool {
        self.points.max(self.commas) >= PLENTY
            && self.points.min(self.commas) + self.words.count == 0
            && self.counter.is_none()
            && matches!(self.counted, Counted::None | Counted::Words)
    }

    pub fn is_past_counting(&self) -> bool {
        self.spellings.len() > MOST_SPELLINGS
    }

    #[inline]
    fn add(&mut self, is_first: bool, row: &Row, cell: &str, delimiter: u8) {
        let before = self.counter.take();
        if self.declared.is_missing_word(cell) {
            return;
        }
        let shown = shown(cell);
        match shown {
            Some(Shown::Nothing) => {}
            Some(Shown::Mark(Mark::Point)) => self.points += 1,
            Some(Shown::Mark(Mark::Comma)) => self.commas += 1,
            Some(Shown::Doubt) => self.doubtful.add(row.line, cell),
            None if is_missing_number(cell) && !self.declared.is_kept(cell) => {}
            None => {
                self.words.add(row.line, cell);
                let has_lines = row.next_line > row.line + 1 && cell.contains(['\n', '\r']);
                if has_lines && cell.contains(delimiter as char) {
                    self.runs_on.get_or_insert(row.line);
                }
            }
        }
        if shown.is_some() {
            self.numbers += 1;
            if is_first || before.is_some() {
                let number = parse(cell, Mark::Point);
                self.counter = number.filter(|&now| is_first || before == Some(now - 1.0));
            }
        }
        match self.counted {
            Counted::Words if shown.is_none() => self.count(cell),
            Counted::All => self.count(cell),
            Counted::Tags if !is_missing(cell) || self.declared.is_kept(cell) => {
                tags(cell).for_each(|tag| self.count(tag));
            }
            _ => {}
        }
    }

    fn count(&mut self, cell: &str) {
        if cell.is_empty() || self.is_past_counting() {
            return;
        }
        match self.spellings.get_mut(cell) {
            Some(count) => *count += 1,
            None => drop(self.spellings.insert(cell.to_owned(), 1)),
        }
    }
}

/// The decimal mark of a column.
#[derive(Clone, Copy)]
pub enum Decimal {
    /// The column's own cells show it, or the user has said.
    Sure(Mark),
    /// It is that of other columns, or of the file that a model was trained on.
    Likely(Mark),
    Unknown,
}

impl Decimal {
    pub fn mark(self) -> Mark {
        match self {
            Self::Sure(mark) | Self::Likely(mark) => mark,
            Self::Unknown => Mark::Point,
        }
    }

    /// Fails if a number could be read in two ways, and nothing shows which.
    pub fn check(self, table: &Table, line: usize, column: usize, cell: &str) -> Result<()> {
        // Semicolons come from the countries where a point groups thousands.
        if matches!(self, Self::Unknown) && (table.delimiter == b';' || cell.contains(',')) {
            bail!(
                "{}: {} could have decimals or thousands; pass --decimal point or --decimal comma",
                table.place(line, column),
                quote(cell)
            );
        }
        Ok(())
    }
}

pub struct Survey {
    pub rows: usize,
    pub columns: Vec<Tally>,
    /// The user's mark, and that of the file that a model was trained on.
    given: Option<Mark>,
    earlier: Option<Mark>,
    /// The decimal mark of the columns that do not show their own, if anything tells.
    pub mark: Option<Mark>,
}

impl Survey {
    /// A survey of no rows yet.
    pub fn new(declared: Vec<Declared>, given: Option<Mark>, earlier: Option<Mark>) -> Self {
        let columns = declared.into_iter().map(|declared| Tally { declared, ..Tally::default() });
        Self { rows: 0, columns: columns.collect(), given, earlier, mark: given.or(earlier) }
    }

    pub fn add(&mut self, table: &Table, row: &Row) {
        for (at, tally) in self.columns.iter_mut().enumerate() {
            if !tally.is_settled() {
                tally.add(self.rows == 0, row, row.cell(at), table.delimiter);
            }
        }
        self.rows += 1;
    }

    /// Settles the file's decimal mark.
    pub fn finish(&mut self) {
        let numeric = || self.columns.iter().filter(|tally| tally.is_numeric());
        let points = numeric().map(|tally| tally.points).sum();
        let commas = numeric().map(|tally| tally.commas).sum();
        self.mark = self.given.or(majority(points, commas)).or(self.earlier);
    }

    /// Fails if the column's numbers depend on a mark that nothing shows.
    pub fn decimal(&self, table: &Table, column: usize) -> Result<Decimal> {
        let tally = &self.columns[column];
        let own = self.given.or(majority(tally.points, tally.commas)).map(Decimal::Sure);
        let decimal = own.or(self.mark.map(Decimal::Likely)).unwrap_or(Decimal::Unknown);
        if let Some((line, cell)) = tally.doubtful.first.as_ref().filter(|_| tally.is_numeric()) {
            decimal.check(table, *line, column, cell)?;
        }
        Ok(decimal)
    }
}

pub fn no_rows() -> tallygrad_core::Error {
    invalid("the file has a header but no rows of data")
}

fn majority(points: usize, commas: usize) -> Option<Mark> {
    (points + commas > 0).then_some(if commas > points { Mark::Comma } else { Mark::Point })
}
