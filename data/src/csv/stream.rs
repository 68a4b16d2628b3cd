//! A table's rows as they arrive, in one pass and in constant memory.

use tallygrad_core::Result;

use super::{
    Reading,
    body::Body,
    cell::after_comment_mark,
    encode::Encoder,
    layout, matching,
    rows::Row,
    survey::{Survey, no_rows},
    text::Text,
};
use crate::{
    schema::Schema,
    source::{Batch, Options, Purpose},
};

/// A batch ends with the row that reaches either.
const BATCH_ROWS: usize = 4096;
const BATCH_NUMBERS: usize = 1 << 18;
/// If a live pipe has given so many lines and no table, waiting for more will not help.
const MOST_WAITED: usize = 50;

pub type Each<'a> = &'a mut dyn FnMut(Batch) -> Result<()>;

impl<'a> Reading<'a> {
    /// Reads no more of a live pipe than it takes to find a row that the model can read.
    pub(super) fn arriving(
        csv: &'a super::Csv,
        text: &mut Text,
        schema: &Schema,
        options: &'a Options,
    ) -> Result<Self> {
        text.skip_to(options.skip.unwrap_or(0).saturating_add(1))?;
        let (columns, purpose) = (schema.for_table(), Purpose::Prediction);
        while !layout::has_enough(text) {
            text.extend()?;
            let found = layout::find(text, Some(&columns), purpose, options).and_then(|table| {
                let trial = Self { csv, options, table };
                let mut has_row = false;
                trial.pass(text.snapshot(), schema, purpose, false, &mut |_| {
                    has_row = true;
                    Ok(())
                })?;
                Ok(has_row)
            });
            let mut lines = text.buffer.lines().filter(|line| after_comment_mark(line).is_none());
            if matches!(found, Ok(true)) || lines.nth(MOST_WAITED).is_some() {
                break;
            }
        }
        Self::of(csv, text, Some(&columns), purpose, options)
    }

    /// Passes all the rows of `text`, whose start has been read.
    pub(super) fn stream(
        &self,
        text: Text,
        schema: &Schema,
        purpose: Purpose,
        each: Each,
    ) -> Result<()> {
        self.pass(text, schema, purpose, true, each)
    }

    /// Passes the rows that have arrived, and those that are still to if it `waits`.
    fn pass(
        &self,
        text: Text,
        schema: &Schema,
        purpose: Purpose,
        waits: bool,
        each: Each,
    ) -> Result<()> {
        let (table, options, columns) = (&self.table, self.options, schema.for_table());
        let is_prediction = purpose == Purpose::Prediction;
        let mut places = matching::places(table, &columns, purpose, options)?;
        // A prediction takes the labels too, if they are there.
        if is_prediction
            && let Ok(labelled) =
                table.quietly(|| matching::places(table, &columns, Purpose::Testing, options))
        {
            let is_same =
                places.iter().zip(&labelled).all(|(own, other)| own.is_none() || own == other);
            places = if is_same { labelled } else { places };
        }
        let survey = self.survey_start(&text, &columns)?;
        let mut encoder = Encoder::new(table, &survey, &columns, &places, is_prediction)?;
        encoder.watch_ranges(&columns, options);
        let empty = self.kept(purpose)?;
        let most = BATCH_ROWS.min(BATCH_NUMBERS / (table.width + columns.target.outputs()) + 1);
        let mut body = Body::new(table, text, self.empty(&columns, purpose))?;
        let (mut row, mut rows, mut is_over) = (Row::default(), 0, false);
        while !is_over {
            let (mut matrix, mut kept, mut is_labelled) =
                (encoder.matrix(most)?, empty.clone(), Vec::new());
            while matrix.rows() < most && !is_over {
                if body.next(&mut row)? {
                    let has_label = encoder.add(&row, &mut matrix)?;
                    is_labelled.extend((has_label || is_prediction).then_some(has_label));
                    super::keep(&mut kept, &row);
                } else if self.csv.origin.is_live() && matrix.rows() > 0 {
                    break;
                } else {
                    is_over = !waits || !body.refill()?;
                }
            }
            if matrix.rows() > 0 {
                rows += matrix.rows();
                matrix.impute(&columns);
                let examples = matrix.into_examples(&columns, schema)?;
                let kept = kept.into_iter().map(|(_, kept)| kept).collect();
                each(Batch {
                    examples,
                    kept,
                    is_labelled: encoder.has_labels().then_some(is_labelled),
                })?;
            }
        }
        encoder.report(rows)?;
        if rows == 0 { Err(no_rows()) } else { Ok(()) }
    }

    /// A survey of the rows that have arrived. What is wrong with them is found when they are read.
    fn survey_start(&self, text: &Text, schema: &Schema) -> Result<Survey> {
        let mut survey = self.blank_survey(Some(schema))?;
        let mut body = Body::new(&self.table, text.snapshot(), super::Empty::Skip)?;
        let mut row = Row::default();
        while matches!(body.next(&mut row), Ok(true)) {
            survey.add(&self.table, &row);
        }
        survey.finish();
        Ok(survey)
    }
}
