//! The second pass over a table, which turns its rows into features and labels, as a schema says.

use tallygrad_core::Result;

use super::{
    column::ColumnReader,
    markers::Extremes,
    matrix::Matrix,
    names::Lookup,
    rows::Row,
    survey::Survey,
    table::{Seen, Table},
};
use crate::{
    message::{bail, count, counted, ensure},
    range::Range,
    schema::{Kind, Mark, Schema, Target},
    source::Options,
};

const MOST_WIDTH: usize = 1 << 16;

pub struct Encoder<'a> {
    table: &'a Table,
    target: &'a Target,
    features: Vec<ColumnReader<'a>>,
    /// There are none if the labels are not wanted, or not there.
    labels: Vec<ColumnReader<'a>>,
    /// Whether every row is kept, and the labels are only read for as long as they are the model's.
    is_prediction: bool,
    unlabelled: Seen,
}

impl<'a> Encoder<'a> {
    /// `places` has the table's column for each of the schema's.
    pub fn new(
        table: &'a Table,
        survey: &Survey,
        schema: &'a Schema,
        places: &[Option<usize>],
        is_prediction: bool,
    ) -> Result<Self> {
        let width = schema.width();
        ensure!(
            width <= MOST_WIDTH,
            "a row has {} features, past the limit of 65,536; a category is one feature (see --ignore)",
            count(width)
        );
        let (mut features, mut labels) = (Vec::new(), Vec::new());
        for (index, (column, &place)) in schema.columns.iter().zip(places).enumerate() {
            let Some(at) = place.filter(|_| column.kind != Kind::Ignored) else { continue };
            let reader = ColumnReader::new(table, survey, at, index, column);
            let (readers, names) = match (&column.kind, &schema.target) {
                (Kind::Label, _) if is_prediction && reader.is_err() => continue,
                (
                    Kind::Label,
                    Target::Classification { classes: names }
                    | Target::MultiLabel { labels: names },
                ) => (&mut labels, Some(names)),
                (Kind::Label, _) => (&mut labels, None),
                (Kind::Category { categories, .. }, _) => (&mut features, Some(categories)),
                _ => (&mut features, None),
            };
            let mut reader = reader?;
            reader.names =
                names.map(|names| Lookup::new(names, schema.decimal.unwrap_or(Mark::Point)));
            readers.push(reader);
        }
        if let (Target::Regression { outputs: outputs @ 2.., .. }, [_]) =
            (&schema.target, &labels[..])
        {
            ensure!(
                is_prediction,
                "the model gives {outputs} numbers for a row, but a table has one label; save the data as .npz"
            );
            labels.clear();
        }
        let (target, unlabelled) = (&schema.target, Seen::default());
        Ok(Self { table, target, features, labels, is_prediction, unlabelled })
    }

    /// The readers of the columns that have numbers.
    pub fn numbers(&mut self) -> impl Iterator<Item = &mut ColumnReader<'a>> {
        self.features.iter_mut().chain(&mut self.labels).filter(|reader| reader.names.is_none())
    }

    /// Keeps each column's extremes, for a schema that is being inferred.
    pub fn watch_extremes(&mut self) {
        self.numbers().for_each(|reader| reader.extremes = Some(Extremes::default()));
    }

    /// Compares the numbers with those that the schema's model was trained on.
    pub fn watch_ranges(&mut self, schema: &Schema, options: &Options) {
        let mut ranges = Range::of_columns(schema, options.scaling.as_ref());
        self.numbers().for_each(|reader| reader.range = ranges[reader.index].take());
    }

    /// An empty matrix for these rows, with room for so many.
    pub fn matrix(&self, rows: usize) -> Result<Matrix> {
        let has_each = matches!(self.target, Target::MultiLabel { .. });
        Matrix::new(rows, self.features.len(), if has_each { self.target.outputs() } else { 1 })
    }

    pub fn has_labels(&self) -> bool {
        !self.labels.is_empty()
    }

    /// Adds a row, and says whether it has a label. Unless this is a prediction, one that has none is
    /// left out.
    pub fn add(&mut self, row: &Row, matrix: &mut Matrix) -> Result<bool> {
        let from = matrix.labels.len();
        matrix.labels.resize(from + matrix.outputs, 0.0);
        let has_label = match self.label(row, &mut matrix.labels[from..]) {
            Err(_) if self.is_prediction => {
                self.labels.clear();
                false
            }
            has_label => has_label?,
        };
        if !has_label && !self.is_prediction {
            self.unlabelled.add(row.line, "");
            matrix.labels.truncate(from);
            return Ok(false);
        }
        for reader in &mut self.features {
            matrix.cells.push(reader.feature(row)?);
        }
        Ok(has_label)
    }

    fn label(&mut self, row: &Row, label: &mut [f64]) -> Result<bool> {
        let value = match (self.target, &mut self.labels[..]) {
            (_, []) => None,
            (Target::Classification { .. }, [reader]) => {
                reader.class(row, row.cell(reader.at))?.map(|class| class as f64)
            }
            (Target::Regression { .. }, [reader]) => reader.number(row)?,
            (_, [reader]) => return reader.tags(row, label),
            (_, readers) => {
                for (reader, label) in readers.iter_mut().zip(label) {
                    let Some(is_on) = reader.flag(row)? else { return Ok(false) };
                    *label = u8::from(is_on).into();
                }
                return Ok(true);
            }
        };
        label[0] = value.unwrap_or(0.0);
        Ok(value.is_some())
    }

    /// Tells the table what was left out and filled in. Fails if there are no `rows`.
    pub fn report(&self, rows: usize) -> Result<()> {
        const SHOWN: usize = 5;
        let table = self.table;
        if rows == 0 && self.unlabelled.count > 0 {
            bail!("no row has a label");
        }
        if let Seen { count, first: Some((line, _)) } = self.unlabelled {
            let rows = counted(count, "row");
            table.notice(format!("left out {rows} with no label, the first at line {line}"));
        }
        self.labels.iter().filter(|_| !self.is_prediction).for_each(|it| it.report("class"));
        let gaps = Vec::from_iter(self.features.iter().filter(|it| it.missing.count > 0));
        if !gaps.is_empty() {
            let each = |it: &&ColumnReader| {
                format!("{} in {}", count(it.missing.count), table.column(it.at))
            };
            let mut columns = Vec::from_iter(gaps.iter().take(SHOWN).map(each));
            if gaps.len() > SHOWN {
                columns.push(format!("and others in {}", counted(gaps.len() - SHOWN, "column")));
            }
            let cells = counted(gaps.iter().map(|it| it.missing.count).sum(), "missing cell");
            let columns = columns.join(", ");
            table.notice(format!("imputed {cells} with the training rows' mean: {columns}"));
        }
        table.briefly(|| self.features.iter().for_each(|reader| reader.report("category")));
        Ok(())
    }
}
