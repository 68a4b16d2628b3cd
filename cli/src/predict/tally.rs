//! The score of a prediction, for data that has its labels.

use tallygrad::train::{Dataset, Evaluation, Examples};
use tallygrad_data::{Purpose, Schema, Target};

use crate::{
    data::Reader,
    output::{count, significant},
    summary::labels,
};

/// How the predictions so far compare with the data's labels.
pub struct Tally {
    labels: std::vec::IntoIter<f32>,
    classes: Evaluation,
    squared_errors: f64,
    numbers: usize,
}

impl Tally {
    /// There is none unless every row has a label that the model knows.
    pub fn new(schema: &Schema, reader: &Reader, examples: &Examples<'_>) -> Option<Self> {
        let labelled = reader.source.read(schema, Purpose::Testing, &reader.options).ok()?;
        let rows = Some(labelled.examples).filter(|it| it.rows() == examples.rows())?;
        let (classes, squared_errors, numbers) = Default::default();
        Some(Self { labels: labels(&rows).ok()?.into_iter(), classes, squared_errors, numbers })
    }

    pub fn add(&mut self, target: &Target, scores: &[f32]) {
        if let Target::Classification { classes, .. } = target {
            let label = self.labels.next().unwrap_or(-1.0);
            return self.classes.add(&scores[..classes.len()], label as i32);
        }
        for (&score, label) in scores.iter().zip(&mut self.labels) {
            self.squared_errors += (f64::from(score) - f64::from(label)).powi(2);
            self.numbers += 1;
        }
    }

    pub fn line(&self, target: &Target) -> String {
        if let Target::Regression { divisor, .. } = target {
            let rmse = (self.squared_errors / self.numbers as f64).sqrt() * divisor;
            return format!("RMSE {}", significant(rmse));
        }
        let Evaluation { correct, rows, .. } = self.classes;
        format!("accuracy {:.4}, {} of {}", self.classes.accuracy(), count(correct), count(rows))
    }
}
