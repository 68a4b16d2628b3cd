//! A table's rows for training: its schema is inferred or matched, and some rows are held out.

use tallygrad_core::{
    Result,
    train::{Examples, Scaling},
};

use super::{
    Reading,
    body::Empty,
    encode::Encoder,
    infer::{self, Roles},
    markers::spelled,
    matching,
    matrix::Matrix,
    survey::{Counted, Survey},
};
use crate::{
    input::{self, Input},
    message::{bail, counted, listed},
    range,
    rows::{self, Values},
    schema::{Kind, Schema},
    source::{Purpose, Split},
    ties::Ties,
};

/// The lowest and the highest number in some of a schema's columns.
type Ranges = Vec<(usize, [f64; 2])>;

impl Reading<'_> {
    pub(super) fn split(&self, known: Option<&Schema>, kept: Option<Schema>) -> Result<Split> {
        let (table, options) = (&self.table, self.options);
        let (is_new, by) = (kept.is_none(), self.tie_columns(known)?);
        let tied = [&by[0][..], &by[1]].concat();
        let (survey, mut columns, places) = match kept {
            None => {
                let roles = Roles::of(table, &tied, options)?;
                let survey = self.survey_for(&roles, None)?;
                let columns = infer::schema(table, &survey, &roles, options)?;
                (survey, columns, Vec::from_iter((0..table.width).map(Some)))
            }
            Some(old) if options.new_classes => {
                let roles = Roles::relabelling(table, &old, &tied, options)?;
                let survey = self.survey_for(&roles, Some(&old))?;
                let columns = infer::relabelled(table, &survey, &roles, &old)?;
                let places = matching::places(table, &columns, Purpose::Training, options)?;
                (survey, columns, places)
            }
            Some(old) => {
                let places = matching::places(table, &old, Purpose::Training, options)?;
                (self.survey(Some(&old), Empty::Skip, |_| Counted::None)?, old, places)
            }
        };
        for (column, &place) in columns.columns.iter_mut().zip(&places) {
            let Some(at) = place.filter(|_| column.kind != Kind::Ignored) else { continue };
            let mut declared = survey.columns[at].declared.clone();
            column.missing.iter().for_each(|marker| declared.add(marker));
            column.missing = declared.missing;
        }
        let (mut matrix, ties, ranges) =
            self.encode_all(&survey, &mut columns, &places, &by, is_new)?;

        // The rows are chosen by their labels alone, since the gaps are filled from those that train.
        let (labels, rows) = (matrix.labels(&columns.target)?, matrix.rows());
        let blank =
            rows::joined(1, Values::Bytes(vec![0; rows]), columns.target.outputs(), labels)?;
        let numbered = |part: Examples| Vec::from_iter(part.stored_rows().map(|row| row as u32));
        let parts = ties.hold_out(blank, options)?.map(numbered);
        if options.labelled_by(known).is_none() {
            let mut held = vec![false; rows];
            parts[1].iter().for_each(|&row| held[row as usize] = true);
            if is_new {
                matrix.fit(&mut columns, &held);
            }
            // A model that was built for a table has its labels standardised.
            if known.map_or_else(|| options.inputs.clone(), Schema::inputs).is_empty() {
                matrix.standardise(&mut columns.target, &held);
            }
        }
        matrix.impute(&columns);
        let mut schema = match known {
            Some(schema) if !options.new_classes => schema.with_table(&columns),
            Some(schema) if schema.inputs().is_empty() => columns.clone(),
            Some(old) => {
                let mut schema = filling(&old.inputs(), columns.clone())?;
                schema.pixels.clone_from(&old.pixels);
                schema
            }
            None if options.inputs.is_empty() => columns.clone(),
            None => filling(&options.inputs, columns.clone())?,
        };
        [schema.group, schema.time] =
            by.map(|columns| columns.into_iter().map(|at| table.reference(at)).collect());
        let checksum = ties.checksum(matrix.checksum(&columns));
        let all = ties.tie(matrix.into_examples(&columns, &schema)?)?;
        let [train, test] = parts.map(|part| all.select(part));
        let (train, test) = (train?, test?);
        let mut of_parts = crate::ties::notices(&train, &test, &schema);
        let scaling = options.fixed_scaling(known).unwrap_or_else(|| {
            let scaling = schema.scaling(train.standard_scaling());
            if is_new {
                of_parts.extend(self.constants(&schema, &scaling));
                schema.tails = range::tails(&schema, &scaling, &ranges);
            }
            scaling
        });
        let (train, test) = (train.scaled(scaling.clone())?, test.scaled(scaling)?);
        let (name, notices) = (self.csv.name.clone(), self.notices());
        Ok(Split { name, train, test, schema, image: None, checksum, notices, of_reading: 0 }
            .noting(of_parts))
    }

    /// A survey that has counted the names in every column that has some.
    fn survey_for(&self, roles: &Roles, old: Option<&Schema>) -> Result<Survey> {
        let is_text = |at: usize| self.table.numeric.binary_search(&at).is_err();
        let survey = self.survey(old, Empty::Skip, |at| roles.counted(at, is_text(at)))?;
        let counted = |at: usize| roles.counted(at, !survey.columns[at].is_numeric());
        let is_lacking = |at: usize| {
            let tally = &survey.columns[at];
            tally.counted == Counted::Words && counted(at) == Counted::All && tally.numbers > 0
        };
        if (0..self.table.width).any(is_lacking) {
            self.survey(old, Empty::Skip, counted)
        } else {
            Ok(survey)
        }
    }

    /// Every row that has a label. If the numbers of a new schema show markers or offsets, it gets
    /// those, and they are read again.
    fn encode_all(
        &self,
        survey: &Survey,
        schema: &mut Schema,
        places: &[Option<usize>],
        by: &[Vec<usize>; 2],
        is_new: bool,
    ) -> Result<(Matrix, Ties, Ranges)> {
        let (table, mut ranges) = (&self.table, Vec::new());
        if is_new {
            let first = schema.clone();
            let mut encoder = Encoder::new(table, survey, &first, places, false)?;
            encoder.watch_extremes();
            let (matrix, ties) =
                self.encode(&mut encoder, survey.rows, Empty::Skip, by, &mut [])?;
            let mut is_changed = false;
            table.briefly(|| {
                for reader in encoder.numbers() {
                    let Some(extremes) = reader.extremes.take() else { continue };
                    let verdict = extremes.judge(table, reader.at, &reader.declared);
                    let column = &mut schema.columns[reader.index];
                    is_changed |= !verdict.markers.is_empty();
                    column.missing.extend(verdict.markers.into_iter().map(spelled));
                    ranges.extend(verdict.range.map(|range| (reader.index, range)));
                    if let (Kind::Number { offset, .. }, Some(found)) =
                        (&mut column.kind, verdict.offset)
                        && self.can_subtract(reader.at, found)
                    {
                        (*offset, is_changed) = (found, true);
                    }
                }
            });
            if !is_changed {
                return encoder.report(matrix.rows()).map(|()| (matrix, ties, ranges));
            }
        }
        let mut encoder = Encoder::new(table, survey, schema, places, false)?;
        if !is_new {
            encoder.watch_ranges(schema, self.options);
        }
        let (matrix, ties) = self.encode(&mut encoder, survey.rows, Empty::Skip, by, &mut [])?;
        encoder.report(matrix.rows()).map(|()| (matrix, ties, ranges))
    }

    /// Whether the model leaves it to the data what a column's numbers are. The user is told either way.
    fn can_subtract(&self, at: usize, offset: f64) -> bool {
        let is_free = self.options.inputs.is_empty()
            && matches!(self.options.scaling, None | Some(Scaling::Divide(1.0)));
        let outcome = match is_free {
            true => format!(
                "so {offset} is subtracted first; an ONNX or firmware export takes the column with that already subtracted"
            ),
            false => format!(
                "and the model takes them as they are; if it can, subtract {offset} from the column"
            ),
        };
        let column = self.table.column(at);
        self.table
            .notice(format!("{column} has differences that a 32-bit float would lose, {outcome}"));
        is_free
    }

    /// The notice of the columns that `scaling` gives no effect, unless another takes its place.
    fn constants(&self, schema: &Schema, scaling: &Scaling) -> Option<String> {
        let Scaling::PerFeature { divisors, .. } = scaling else { return None };
        let (mut rest, mut constant) = (&divisors[..], Vec::new());
        for (at, column) in schema.columns.iter().enumerate() {
            let own;
            (own, rest) = rest.split_at(column.kind.width());
            if !own.is_empty() && own.iter().all(|&divisor| divisor == Scaling::CONSTANT) {
                constant.push(self.table.column(at));
            }
        }
        range::constants(constant).filter(|_| self.options.scaling.is_none())
    }
}

/// The schema in which a table's features, in their order, fill a model's `inputs`.
fn filling(inputs: &[Input], table: Schema) -> Result<Schema> {
    let width = table.width();
    let Some(inputs) = input::filled(inputs, width) else {
        bail!(
            "the table has {}, but the model takes {}; see --label, --ignore and --dim",
            counted(width, "feature"),
            listed(inputs.iter().map(Input::to_string))
        )
    };
    let mut schema = Schema::of_inputs(&inputs, table.target)?;
    (schema.table, schema.decimal) = (Some(table.columns), table.decimal);
    Ok(schema)
}
