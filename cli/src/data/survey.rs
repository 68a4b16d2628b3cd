//! One pass over a table, which counts the kinds of cell in each column.

use anyhow::{Result, bail, ensure};

use super::{
    number::{Mark, is_missing_number, parse},
    quote,
    table::Table,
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
    counter: Option<f64>,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        self.numbers + self.words.count == 0
    }

    /// Whether it numbers the rows.
    pub fn counts_up(&self) -> bool {
        self.counter.is_some()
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
        let numeric = || columns.iter().filter(|tally| tally.numbers >= tally.words.count);
        let [points, commas] = numeric()
            .fold([0; 2], |[points, commas], tally| [points + tally.points, commas + tally.commas]);
        Ok(Self { rows, given, mark: given.or(majority(points, commas)).or(earlier), columns })
    }

    /// The decimal mark of a column. Fails if its numbers depend on a mark that nothing shows.
    pub fn mark_of(&self, table: &Table, column: usize) -> Result<Mark> {
        let Tally { points, commas, doubtful, numbers, words, .. } = &self.columns[column];
        match (self.given.or(majority(*points, *commas)).or(self.mark), &doubtful.first) {
            (Some(mark), _) => Ok(mark),
            // Semicolons come from the countries where a point groups thousands.
            (None, Some((start, cell)))
                if *numbers >= words.count && (table.delimiter == b';' || cell.contains(',')) =>
            {
                bail!(
                    "{}: {} could have decimals or thousands; pass --decimal point or --decimal comma",
                    table.place(*start, column),
                    quote(cell)
                )
            }
            _ => Ok(Mark::Point),
        }
    }
}

fn majority(points: usize, commas: usize) -> Option<Mark> {
    (points + commas > 0).then_some(if commas > points { Mark::Comma } else { Mark::Point })
}
