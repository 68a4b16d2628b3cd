//! Turns a table's rows into features and labels, as a schema says.

use std::collections::HashMap;

use flate2::Crc;
use tallygrad_core::{Result, train::Examples};

use super::{
    cell::{category, folded, is_missing, is_missing_number, is_number, parse},
    rows::Row,
    survey::{Seen, Survey},
    table::Table,
};
use crate::{
    message::{bail, count, counted, ensure, quote},
    rows::{self, Labels, Values},
    schema::{Kind, Mark, Schema, Target},
    source::Purpose,
};

const MOST_WIDTH: usize = 1 << 16;
const MOST_CELLS: usize = 1 << 29;

/// Reads the cells of one column.
struct ColumnReader<'a> {
    table: &'a Table<'a>,
    at: usize,
    mark: Mark,
    /// The column's categories or classes, of which one of numbers has none.
    names: &'a [String],
    exact: HashMap<&'a str, usize>,
    loose: HashMap<String, usize>,
    missing: Seen,
    unknown: Seen,
}

impl<'a> ColumnReader<'a> {
    fn new(table: &'a Table, survey: &Survey, at: usize, names: &'a [String]) -> Result<Self> {
        Ok(Self {
            table,
            at,
            mark: survey.mark_of(table, at)?,
            names,
            exact: names.iter().map(String::as_str).zip(0..).collect(),
            loose: names.iter().enumerate().rev().map(|(at, name)| (folded(name), at)).collect(),
            missing: Seen::default(),
            unknown: Seen::default(),
        })
    }

    fn position(&self, cell: &str) -> Option<usize> {
        self.exact.get(cell).copied().or_else(|| {
            let name = category(cell, self.mark);
            self.exact.get(&*name).or_else(|| self.loose.get(&folded(&name))).copied()
        })
    }

    /// The row's number or class, or `None` if it is missing.
    fn value(&mut self, row: &Row) -> Result<Option<f64>> {
        let (cell, has_classes) = (row.cell(self.at), !self.names.is_empty());
        if has_classes && let Some(class) = self.position(cell) {
            return Ok(Some(class as f64));
        }
        if is_missing_number(cell) {
            self.missing.add(row.start, cell);
            return Ok(None);
        }
        if has_classes {
            let line = self.table.line(row.start);
            bail!("line {line}: the model was not trained on the label {}", quote(cell));
        }
        let fault = match parse(cell, self.mark) {
            Some(number) if (number as f32).is_finite() => return Ok(Some(number)),
            Some(_) => "is too large for a 32-bit float; correct it, or empty the cell",
            None if is_number(cell) => {
                "has another decimal mark than the rest; correct it, or see --decimal"
            }
            None => "is not a number; correct it, or see --categorical, --ignore and --header",
        };
        bail!("{}: {} {fault}", self.table.place(row.start, self.at), quote(cell))
    }

    fn push_features(&mut self, row: &Row, features: &mut Vec<f32>) -> Result<()> {
        if self.names.is_empty() {
            features.push(self.value(row)?.map_or(f32::NAN, |number| number as f32));
            return Ok(());
        }
        let (cell, from) = (row.cell(self.at), features.len());
        let position = self.position(cell);
        features.resize(from + self.names.len(), if position.is_some() { 0.0 } else { f32::NAN });
        match position {
            Some(position) => features[from + position] = 1.0,
            None if is_missing(cell) => self.missing.add(row.start, cell),
            None => self.unknown.add(row.start, cell),
        }
        Ok(())
    }
}

/// A table's rows as numbers.
pub struct Matrix {
    width: usize,
    /// A NaN is a gap that is still to be filled.
    features: Vec<f32>,
    /// Each row's class or number.
    labels: Vec<f64>,
    /// The table's column, and the missing cells in it, for each of the schema's features.
    gaps: Vec<(usize, Seen)>,
}

impl Matrix {
    /// Rows that should have a label, but have none, are left out.
    pub fn encode(
        table: &Table,
        survey: &Survey,
        schema: &Schema,
        places: &[Option<usize>],
    ) -> Result<Self> {
        let width = schema.width();
        ensure!(
            width <= MOST_WIDTH && width.saturating_mul(survey.rows) <= MOST_CELLS,
            "{} rows of {} features are past the limits of 65,536 features and 2^29 numbers; a category is one feature (see --ignore)",
            count(survey.rows),
            count(width)
        );
        let (mut readers, mut label) = (Vec::new(), None);
        for (column, &place) in schema.columns.iter().zip(places) {
            let Some(at) = place else { continue };
            let reader = |names| ColumnReader::new(table, survey, at, names);
            match &column.kind {
                Kind::Ignored => {}
                Kind::Label => label = Some(reader(schema.classes())?),
                Kind::Number { .. } | Kind::Array { .. } => readers.push(reader(&[])?),
                Kind::Category { categories, .. } => readers.push(reader(categories)?),
            }
        }
        let (mut features, mut labels) = (Vec::new(), Vec::new());
        ensure!(
            features.try_reserve_exact(width * survey.rows).is_ok()
                && labels.try_reserve_exact(survey.rows).is_ok(),
            "there is no memory for {} rows of {} features",
            count(survey.rows),
            count(width)
        );
        table.for_each(|row| {
            let value = label.as_mut().map_or(Ok(Some(0.0)), |label| label.value(row))?;
            let Some(value) = value else { return Ok(()) };
            labels.push(value);
            readers.iter_mut().try_for_each(|reader| reader.push_features(row, &mut features))
        })?;
        ensure!(!labels.is_empty(), "no row has a label");

        if let Some(Seen { count, first: Some((start, _)) }) = label.map(|label| label.missing) {
            let (rows, line) = (counted(count, "row"), table.line(start));
            table.notice(format!("left out {rows} with no label, the first at line {line}"));
        }
        for ColumnReader { at, unknown, .. } in &readers {
            if let Some((start, cell)) = &unknown.first {
                table.notice(format!(
                    "{}: {} is a category that the model was not trained on; {} like it read as missing",
                    table.place(*start, *at),
                    quote(cell),
                    counted(unknown.count, "cell")
                ));
            }
        }
        let gaps = readers.into_iter().map(|reader| (reader.at, reader.missing)).collect();
        Ok(Self { width, features, labels, gaps })
    }

    pub fn rows(&self) -> usize {
        self.labels.len()
    }

    /// Sets the schema's fills from these `rows` alone.
    pub fn fit(&self, schema: &mut Schema, rows: &[usize]) {
        let mut totals = vec![(0.0, 0_u32); self.width];
        for &row in rows {
            let pairs = totals.iter_mut().zip(&self.features[row * self.width..]);
            for ((sum, count), &x) in pairs.filter(|(_, x)| !x.is_nan()) {
                *sum += f64::from(x);
                *count += 1;
            }
        }
        let mut means =
            totals.into_iter().map(|(sum, count)| (sum / f64::from(count.max(1))) as f32);
        for column in &mut schema.columns {
            match &mut column.kind {
                Kind::Number { fill } => *fill = means.next(),
                Kind::Category { fill, .. } => *fill = means.by_ref().take(fill.len()).collect(),
                Kind::Array { .. } | Kind::Label | Kind::Ignored => {}
            }
        }
    }

    /// Sets a regression's scaling from these `rows` alone.
    pub fn standardise(&self, target: &mut Target, rows: &[usize]) {
        if let Target::Regression { shift, divisor, .. } = target {
            let labels = || rows.iter().map(|&row| self.labels[row]);
            *shift = labels().sum::<f64>() / rows.len() as f64;
            let squares = labels().map(|label| (label - *shift) * (label - *shift));
            let deviation = (squares.sum::<f64>() / rows.len() as f64).sqrt();
            *divisor = if deviation.is_normal() { deviation } else { 1.0 };
        }
    }

    /// Fills the gaps, and says how many there were.
    pub fn impute(&mut self, table: &Table, schema: &Schema) -> Result<()> {
        const SHOWN: usize = 5;
        let (mut fills, mut total, mut columns) = (Vec::new(), 0, Vec::new());
        for (column, (at, missing)) in schema.features().zip(&self.gaps) {
            match (&column.kind, &missing.first) {
                (Kind::Category { fill, .. }, _) => fills.extend(fill),
                (&Kind::Number { fill: Some(fill) }, _) => fills.push(fill),
                (_, None) => fills.push(0.0),
                (_, Some((start, _))) => {
                    let place = table.place(*start, *at);
                    bail!("{place} is missing, and the model has no value to put there")
                }
            }
            total += missing.count;
            if missing.count > 0 {
                columns.push(format!("{} in {}", count(missing.count), table.column(*at)));
            }
        }
        for row in self.features.chunks_mut(self.width) {
            row.iter_mut().zip(&fills).filter(|(x, _)| x.is_nan()).for_each(|(x, fill)| *x = *fill);
        }
        if total > 0 {
            if columns.len() > SHOWN {
                let more = columns.split_off(SHOWN).len();
                columns.push(format!("and others in {}", counted(more, "column")));
            }
            let (cells, columns) = (counted(total, "missing cell"), columns.join(", "));
            table.notice(format!("imputed {cells} with the training rows' mean: {columns}"));
        }
        Ok(())
    }

    pub fn checksum(&self) -> u32 {
        let mut crc = Crc::new();
        crc.update(bytemuck::cast_slice(&self.features));
        crc.update(bytemuck::cast_slice(&self.labels));
        crc.sum()
    }

    /// The rows for a model with this schema, which may have arrays.
    pub fn into_examples(self, schema: &Schema, purpose: Purpose) -> Result<Examples<'static>> {
        let (rows, labels) = (self.rows(), self.labels.into_iter());
        let labels = match schema.target {
            _ if purpose == Purpose::Prediction => Labels::none(rows, &schema.target)?,
            Target::Classification { .. } => Labels::Classes(labels.map(|it| it as i32).collect()),
            Target::Regression { shift, divisor, outputs: 1 } => {
                Labels::Numbers(labels.map(|label| ((label - shift) / divisor) as f32).collect())
            }
            Target::MultiLabel { .. } => bail!("save multi-label data as .npz"),
            Target::Regression { outputs, .. } => bail!(
                "the model gives {outputs} numbers for a row, but a table has one label; save the data as .npz"
            ),
        };
        rows::examples(schema, Values::Floats(self.features), labels)
    }
}
