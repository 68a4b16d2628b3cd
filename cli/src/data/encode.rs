//! Turns a table's rows into features and labels, as a schema says.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Crc;
use tallygrad::train::Examples;

use super::{
    Kind, Schema, Target,
    matching::Places,
    number::{Mark, category, is_missing, is_missing_number, is_number, parse},
    quote,
    survey::{Seen, Survey},
    table::{Table, folded},
};
use crate::output::{count, counted};

const MOST_FEATURES: usize = 1 << 16;
const MOST_CELLS: usize = 1 << 29;

pub struct Encoded {
    width: usize,
    /// A NaN is a gap that is still to be filled.
    features: Vec<f32>,
    /// Each row's class or number.
    labels: Vec<f64>,
    /// The table's column, and the missing cells in it, for each of the schema's.
    gaps: Vec<(usize, Seen)>,
}

/// Reads one column.
struct Reader<'a> {
    table: &'a Table,
    at: usize,
    mark: Mark,
    exact: HashMap<&'a str, usize>,
    loose: HashMap<String, usize>,
    missing: Seen,
    unknown: Seen,
}

impl<'a> Reader<'a> {
    fn new(table: &'a Table, survey: &Survey, at: usize, names: &'a [String]) -> Result<Self> {
        Ok(Self {
            table,
            at,
            mark: survey.mark_of(table, at)?,
            exact: names.iter().map(String::as_str).zip(0..).collect(),
            loose: names.iter().enumerate().rev().map(|(at, name)| (folded(name), at)).collect(),
            missing: Seen::default(),
            unknown: Seen::default(),
        })
    }

    fn position(&self, cell: &str) -> Option<usize> {
        self.exact.get(cell).copied().or_else(|| {
            let name = (!self.exact.is_empty()).then(|| category(cell, self.mark))?;
            self.exact.get(&*name).or_else(|| self.loose.get(&folded(&name))).copied()
        })
    }

    fn number(&self, start: usize, cell: &str) -> Result<f64> {
        let fault = match parse(cell, self.mark) {
            Some(number) if (number as f32).is_finite() => return Ok(number),
            Some(_) => "is too large for a 32-bit float; correct it, or empty the cell",
            None if is_number(cell) => {
                "has another decimal mark than the rest; correct it, or see --decimal"
            }
            None => "is not a number; correct it, or see --categorical, --ignore and --header",
        };
        bail!("{}: {} {fault}", self.table.place(start, self.at), quote(cell))
    }

    fn push(
        &mut self,
        kind: &Kind,
        start: usize,
        cell: &str,
        features: &mut Vec<f32>,
    ) -> Result<()> {
        let (from, is_number) = (features.len(), matches!(kind, Kind::Number { .. }));
        if is_number && !is_missing_number(cell) {
            features.push(self.number(start, cell)? as f32);
        } else if let Some(position) = self.position(cell) {
            features.resize(from + kind.width(), 0.0);
            features[from + position] = 1.0;
        } else {
            features.resize(from + kind.width(), f32::NAN);
            if is_number || is_missing(cell) { &mut self.missing } else { &mut self.unknown }
                .add(start, cell);
        }
        Ok(())
    }

    /// A row's label, or `None` if it has none.
    fn label(&mut self, target: &Target, start: usize, cell: &str) -> Result<Option<f64>> {
        match (target, self.position(cell)) {
            (_, Some(class)) => Ok(Some(class as f64)),
            _ if is_missing_number(cell) => {
                self.missing.add(start, cell);
                Ok(None)
            }
            (Target::Regression { .. }, _) => self.number(start, cell).map(Some),
            _ => Err(anyhow!("the model was not trained on the label {}", quote(cell)))
                .with_context(|| format!("line {}", self.table.line(start))),
        }
    }
}

/// Rows that should have a label, but have none, are left out.
pub fn encode(table: &Table, survey: &Survey, schema: &Schema, places: &Places) -> Result<Encoded> {
    let width = schema.width();
    ensure!(
        width <= MOST_FEATURES && width.saturating_mul(survey.rows) <= MOST_CELLS,
        "{} rows of {} features are past the limits of 65,536 features and 2^29 numbers; a category is one feature (see --ignore)",
        count(survey.rows),
        count(width)
    );
    let (mut readers, mut label) = (Vec::new(), None);
    for (column, &place) in schema.columns.iter().zip(places) {
        let reader = |names| place.map(|at| Reader::new(table, survey, at, names)).transpose();
        match &column.kind {
            Kind::Ignored => {}
            Kind::Label => label = reader(schema.classes())?,
            kind @ Kind::Number { .. } => readers.extend(reader(&[])?.map(|reader| (kind, reader))),
            kind @ Kind::Category { categories, .. } => {
                readers.extend(reader(categories)?.map(|reader| (kind, reader)))
            }
        }
    }
    let (mut features, mut labels) =
        (Vec::with_capacity(width * survey.rows), Vec::with_capacity(survey.rows));
    table.for_each(|row| {
        let read = |label: &mut Reader| label.label(&schema.target, row.start, row.cell(label.at));
        let Some(label) = label.as_mut().map_or(Ok(Some(0.0)), read)? else { return Ok(()) };
        labels.push(label);
        readers.iter_mut().try_for_each(|(kind, reader)| {
            reader.push(kind, row.start, row.cell(reader.at), &mut features)
        })
    })?;
    ensure!(!labels.is_empty(), "no row has a label");

    if let Some(Seen { count, first: Some((start, _)) }) = label.map(|label| label.missing) {
        table.notice(format!(
            "left out {} with no label, the first at line {}",
            counted(count, "row"),
            table.line(start)
        ));
    }
    for (_, Reader { at, unknown, .. }) in &readers {
        if let Some((start, cell)) = &unknown.first {
            table.notice(format!(
                "{}: {} is a category that the model was not trained on; {} like it read as missing",
                table.place(*start, *at),
                quote(cell),
                counted(unknown.count, "cell")
            ));
        }
    }
    let gaps = readers.into_iter().map(|(_, reader)| (reader.at, reader.missing)).collect();
    Ok(Encoded { width, features, labels, gaps })
}

impl Encoded {
    pub fn len(&self) -> usize {
        self.labels.len()
    }

    /// Sets the schema's fills, and a regression's scaling, from these `rows` alone.
    pub fn fit(&self, schema: &mut Schema, rows: &[usize]) {
        let mut totals = vec![(0.0, 0_u32); self.width];
        for &row in rows {
            let pairs = totals.iter_mut().zip(&self.features[row * self.width..]);
            for ((sum, count), &x) in pairs.filter(|(_, x)| !x.is_nan()) {
                (*sum, *count) = (*sum + f64::from(x), *count + 1);
            }
        }
        let mut means =
            totals.into_iter().map(|(sum, count)| (sum / f64::from(count.max(1))) as f32);
        for column in &mut schema.columns {
            match &mut column.kind {
                Kind::Number { fill } => *fill = means.next(),
                Kind::Category { fill, .. } => *fill = means.by_ref().take(fill.len()).collect(),
                Kind::Label | Kind::Ignored => {}
            }
        }
        if let Target::Regression { shift, divisor } = &mut schema.target {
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
                    bail!(
                        "{} is missing, and the model has no value to put there",
                        table.place(*start, *at)
                    )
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
            let more = columns.split_off(columns.len().min(SHOWN)).len();
            columns
                .extend((more > 0).then(|| format!("and others in {}", counted(more, "column"))));
            table.notice(format!(
                "imputed {} with the training rows' mean: {}",
                counted(total, "missing cell"),
                columns.join(", ")
            ));
        }
        Ok(())
    }

    pub fn checksum(&self) -> u32 {
        let mut crc = Crc::new();
        crc.update(bytemuck::cast_slice(&self.features));
        crc.update(bytemuck::cast_slice(&self.labels));
        crc.sum()
    }

    pub fn into_examples(self, schema: &Schema) -> Result<Examples<'static>> {
        let labels = self.labels.into_iter();
        Ok(match schema.target {
            Target::Classification { .. } => Examples::floats(
                self.width,
                self.features,
                Vec::from_iter(labels.map(|class| class as i32)),
            )?,
            Target::Regression { shift, divisor } => {
                let scaled = labels.map(|label| ((label - shift) / divisor) as f32);
                Examples::regression(self.width, self.features, Vec::from_iter(scaled))?
            }
        })
    }
}
