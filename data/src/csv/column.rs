//! Reads the cells of one column, and keeps count of those that are not what they should be.

use tallygrad_core::Result;

use super::{
    cell::{
        Shown, flag, is_infinite, is_missing, is_missing_number, is_number, parse, shown, tags,
    },
    markers::{Declared, Extremes, Suspicion, caution},
    names::Lookup,
    rows::Row,
    survey::{Decimal, Survey},
    table::{Counts, Seen, Table},
};
use crate::{
    message::{bail, counted, quote},
    range::Range,
    schema::{Column, Kind, Mark},
};

pub struct ColumnReader<'a> {
    table: &'a Table,
    pub at: usize,
    /// Its place among the schema's columns.
    pub index: usize,
    pub declared: Declared,
    decimal: Decimal,
    /// Whether the rows that were not surveyed may still show the decimal mark.
    is_open: bool,
    offset: f64,
    /// Whether the schema has nothing to put in place of a missing cell.
    is_needed: bool,
    /// The categories, classes or tags, of which a column of numbers has none.
    pub names: Option<Lookup<'a>>,
    /// Kept while a schema is inferred.
    pub extremes: Option<Extremes>,
    /// Kept when a model's training rows are known.
    pub range: Option<Range>,
    pub missing: Seen,
    /// The missing cells that could be names, or that are like `inf`.
    pub worded: Seen,
    marked: Seen,
    unknown: Seen,
    respelled: Seen,
}

impl<'a> ColumnReader<'a> {
    pub fn new(
        table: &'a Table,
        survey: &Survey,
        at: usize,
        index: usize,
        column: &Column,
    ) -> Result<Self> {
        let mut declared = survey.columns[at].declared.clone();
        column.missing.iter().for_each(|marker| declared.add(marker));
        let decimal = survey.decimal(table, at)?;
        let (offset, is_needed) = match column.kind {
            Kind::Number { offset, fill } => (offset, fill.is_none()),
            _ => (0.0, false),
        };
        let (names, extremes, range, missing, worded, marked, unknown, respelled) =
            Default::default();
        let is_open = !matches!(decimal, Decimal::Sure(_));
        Ok(Self {
            table,
            at,
            index,
            declared,
            decimal,
            is_open,
            offset,
            is_needed,
            names,
            extremes,
            range,
            missing,
            worded,
            marked,
            unknown,
            respelled,
        })
    }

    /// The row's number, or the index of its category. It is NaN if the cell is missing.
    #[inline]
    pub fn feature(&mut self, row: &Row) -> Result<f32> {
        if self.names.is_some() {
            let cell = row.cell(self.at);
            let index = self.find(row, cell);
            match index {
                None if is_missing(cell) || self.declared.is_missing(cell, self.decimal.mark()) => {
                    self.gap(row, cell);
                }
                None => self.unknown.add(row.line, cell),
                Some(_) => {}
            }
            return Ok(index.map_or(f32::NAN, |index| index as f32));
        }
        match self.number(row)? {
            None if self.is_needed => {
                let place = self.table.place(row.line, self.at);
                bail!("{place} is missing, and the model has no value to put there")
            }
            number => Ok(number.map_or(f32::NAN, |number| number as f32)),
        }
    }

    /// The row's number, less the column's offset.
    #[inline(always)]
    pub fn number(&mut self, row: &Row) -> Result<Option<f64>> {
        let cell = row.cell(self.at);
        if self.is_open && cell.bytes().any(|byte| byte == b'.' || byte == b',') {
            self.settle(row, cell)?;
        }
        let number = match parse(cell, self.decimal.mark()) {
            Some(number)
                if (number as f32).is_finite() && !self.declared.is_missing_number(number) =>
            {
                number
            }
            other => return self.no_number(row, cell, other).map(|()| None),
        };
        if let Some(extremes) = &mut self.extremes {
            extremes.add(number);
        }
        let rest = number - self.offset;
        if let Some(range) = &mut self.range {
            let reaches = range.reaches(rest);
            let is_marker =
                |it| it == Suspicion::Strong || f64::from(reaches) > 2.0 * caution(number);
            if reaches > 1.0 && self.declared.suspicion(number).is_some_and(is_marker) {
                self.marked.add(row.line, cell);
                self.missing.add(row.line, cell);
                return Ok(None);
            }
            range.add(rest, row.line, cell);
        }
        Ok(Some(rest))
    }

    /// Counts a missing cell, or else fails.
    #[cold]
    fn no_number(&mut self, row: &Row, cell: &str, number: Option<f64>) -> Result<()> {
        let is_gap = is_missing_number(cell) || self.declared.is_missing(cell, self.decimal.mark());
        // The largest `f64` is a marker too.
        let fault = if is_gap || number.is_some_and(|number| number.abs() >= f64::MAX / 2.0) {
            self.gap(row, cell);
            return Ok(());
        } else if number.is_some() {
            "is too large for a 32-bit float; correct it, or see --missing"
        } else if is_number(cell) {
            "has another decimal mark than the rest; correct it, or see --decimal"
        } else {
            "is not a number; correct it, or see --missing, --categorical, --ignore and --header"
        };
        let Counts { numbers, words } = self.table.counts(row);
        let advice = match numbers == 0 && words > 1 {
            true => format!("; if this line is the header, pass --skip {}", row.line - 1),
            false => String::new(),
        };
        bail!("{}: {} {fault}{advice}", self.table.place(row.line, self.at), quote(cell))
    }

    /// The first number that depends on the decimal mark settles it.
    fn settle(&mut self, row: &Row, cell: &str) -> Result<()> {
        match shown(cell) {
            Some(Shown::Mark(mark)) => self.decimal = Decimal::Sure(mark),
            Some(Shown::Doubt) => self.decimal.check(self.table, row.line, self.at, cell)?,
            _ => return Ok(()),
        }
        self.is_open = false;
        Ok(())
    }

    fn gap(&mut self, row: &Row, cell: &str) {
        self.missing.add(row.line, cell);
        let is_notable = match self.names {
            Some(_) => cell.contains(char::is_alphabetic),
            None => is_infinite(cell),
        };
        if is_notable && self.worded.first.is_none() && !self.declared.is_missing(cell, Mark::Point)
        {
            self.worded.add(row.line, cell);
        }
    }

    fn find(&mut self, row: &Row, cell: &str) -> Option<usize> {
        let mark = self.decimal.mark();
        let (index, is_respelled) = self.names.as_ref()?.find(cell, mark)?;
        if is_respelled {
            self.respelled.add(row.line, cell);
        }
        (!self.declared.is_missing(cell, mark)).then_some(index)
    }

    /// The index of the class or the tag in `cell`, or `None` if it is missing.
    pub fn class(&mut self, row: &Row, cell: &str) -> Result<Option<usize>> {
        let (index, mark) = (self.find(row, cell), self.decimal.mark());
        if index.is_none() {
            let suspicion = parse(cell, mark).and_then(|number| self.declared.suspicion(number));
            let is_gap = is_missing_number(cell) && !self.declared.is_kept(cell);
            if !is_gap
                && !self.declared.is_missing(cell, mark)
                && suspicion != Some(Suspicion::Strong)
            {
                bail!("line {}: the model was not trained on the label {}", row.line, quote(cell));
            }
            self.gap(row, cell);
        }
        Ok(index)
    }

    /// Sets each of `labels` that the row has, and says whether its cell was there. An empty one has
    /// no tags.
    pub fn tags(&mut self, row: &Row, labels: &mut [f64]) -> Result<bool> {
        for tag in tags(row.cell(self.at)) {
            let Some(index) = self.class(row, tag)? else { return Ok(false) };
            labels[index] = 1.0;
        }
        Ok(true)
    }

    pub fn flag(&mut self, row: &Row) -> Result<Option<bool>> {
        let cell = row.cell(self.at);
        if is_missing_number(cell) || self.declared.is_missing(cell, self.decimal.mark()) {
            return Ok(None);
        }
        let Some(is_on) = flag(cell) else {
            let place = self.table.place(row.line, self.at);
            bail!("{place}: the label {} is not 0 or 1, true or false, or yes or no", quote(cell))
        };
        Ok(Some(is_on))
    }

    /// Tells the table of the cells that were not read as they are.
    pub fn report(&self, noun: &str) {
        let (table, at) = (self.table, self.at);
        let tell = |seen: &Seen, what: &dyn Fn(&str, String) -> String| {
            if let Some((line, cell)) = &seen.first {
                let what = what(cell, counted(seen.count, "cell"));
                table.notice(format!("{}: {} {what}", table.place(*line, at), quote(cell)));
            }
        };
        tell(&self.unknown, &|_, cells| {
            format!(
                "is a category that the model was not trained on; {cells} like it read as missing"
            )
        });
        tell(&self.marked, &|cell, cells| {
            format!(
                "is far outside the training rows, and a common marker; {cells} like it read as missing (see --not-missing {cell})"
            )
        });
        tell(&self.worded, &|cell, _| match self.names {
            Some(_) => format!(
                "is read as missing; if it is a {noun}, pass --not-missing {cell} when training"
            ),
            None => "is out of range, so it is read as missing".into(),
        });
        tell(&self.respelled, &|cell, cells| {
            let names = self.names.as_ref();
            let name = names.and_then(|it| Some(&*it.names[it.find(cell, self.decimal.mark())?.0]));
            let name = quote(name.unwrap_or_default());
            format!("is read as the model's {name}, which has its value; {cells} like it")
        });
        if let Some(range) = &self.range {
            range.notice(&table.column(at)).into_iter().for_each(|notice| table.notice(notice));
        }
    }
}
