//! One pass over a table, which counts the kinds of cell in each column.

use tallygrad_core::Result;

use super::{
    cell::{is_missing_number, parse},
    table::Table,
};
use crate::{
    message::{bail, ensure, quote},
    schema::Mark,
};

/// Cells of one kind.
#[derive(Clone, Default)]
pub struct Seen {
    pub count: usize,
    /// The start of the first one's row, and the cell.
    pub first: Option<(usize, String)>,
}

impl Seen {
    pub fn add(&mut self, start: usize, cell: &str) {
        self.count += 1;
        self.first.get_or_insert_with(|| (start, cell.to_owned()));
    }
}

#[derive(Clone, Default)]
pub struct Tally {
    /// Numbers with any mark.
    pub numbers: usize,
    pub words: Seen,
    /// Numbers that need a decimal point, that need a comma, and that depend on the choice.
    points: usize,
    commas: usize,
    doubtful: Seen,
    /// The number in the last row, while each has been one more than the one before.
    pub counter: Option<f64>,
}

impl Tally {
    pub fn is_numeric(&self) -> bool {
        self.numbers >= self.words.count
    }

    fn add(&mut self, is_first: bool, start: usize, cell: &str) {
        let before = self.counter.take();
        if is_missing_number(cell) {
            return;
        }
        let point = parse(cell, Mark::Point);
        let has_mark = cell.bytes().any(|byte| byte == b'.' || byte == b',');
        match (point, if has_mark { parse(cell, Mark::Comma) } else { point }) {
            (None, None) => return self.words.add(start, cell),
            (Some(_), None) => self.points += 1,
            (None, Some(_)) => self.commas += 1,
            (point, comma) if point != comma => self.doubtful.add(start, cell),
            _ => {}
        }
        self.numbers += 1;
        self.counter = point.filter(|&now| is_first || before == Some(now - 1.0));
    }
}

pub struct Survey {
    pub rows: usize,
    pub columns: Vec<Tally>,
    given: Option<Mark>,
    /// The decimal mark of the columns that do not show their own, if anything tells.
    pub mark: Option<Mark>,
}

impl Survey {
    /// The user's mark is `given`, and `earlier` is that of the file that a model was trained on.
    pub fn of(table: &Table, given: Option<Mark>, earlier: Option<Mark>) -> Result<Self> {
        let (mut rows, mut columns) = (0, vec![Tally::default(); table.width]);
        table.for_each(|row| {
            let cells = columns.iter_mut().zip(row.cells());
            cells.for_each(|(tally, cell)| tally.add(rows == 0, row.start, cell));
            rows += 1;
            Ok(())
        })?;
        ensure!(rows > 0, "the file has a header but no rows of data");
        let numeric = || columns.iter().filter(|tally| tally.is_numeric());
        let points = numeric().map(|tally| tally.points).sum();
        let commas = numeric().map(|tally| tally.commas).sum();
        Ok(Self { rows, given, mark: given.or(majority(points, commas)).or(earlier), columns })
    }

    /// The decimal mark of a column. Fails if its numbers depend on a mark that nothing shows.
    pub fn mark_of(&self, table: &Table, column: usize) -> Result<Mark> {
        let tally = &self.columns[column];
        let mark = self.given.or(majority(tally.points, tally.commas)).or(self.mark);
        if let Some((start, cell)) = &tally.doubtful.first
            && mark.is_none()
            && tally.is_numeric()
            // Semicolons come from the countries where a point groups thousands.
            && (table.delimiter == b';' || cell.contains(','))
        {
            bail!(
                "{}: {} could have decimals or thousands; pass --decimal point or --decimal comma",
                table.place(*start, column),
                quote(cell)
            );
        }
        Ok(mark.unwrap_or(Mark::Point))
    }
}

fn majority(points: usize, commas: usize) -> Option<Mark> {
    (points + commas > 0).then_some(if commas > points { Mark::Comma } else { Mark::Point })
}
