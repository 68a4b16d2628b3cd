//! What a model's outputs mean, in the label's own names and units.

use tallygrad_core::{Result, train::best_class};

use crate::{
    message::{counted, ensure},
    schema::{Schema, Target},
};

/// The prediction for one row.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Answer<'a> {
    /// The likeliest of some classes.
    #[non_exhaustive]
    Class {
        /// Its place in [`Schema::classes`].
        index: usize,
        /// Its name.
        name: &'a str,
        /// Its probability.
        confidence: f64,
        /// Each class's probability. They add up to one.
        probabilities: Vec<f64>,
    },
    /// Any number of labels.
    #[non_exhaustive]
    Labels {
        /// Those whose probability is above a half.
        names: Vec<&'a str>,
        /// The probability of each of [`Schema::labels`].
        probabilities: Vec<f64>,
    },
    /// A regression's numbers, in the label's units.
    Numbers(Vec<f64>),
}

impl Schema {
    /// What the `outputs` of a model's prediction for one row mean. Fails if they are too few, or if
    /// one is not finite.
    pub fn answer(&self, outputs: &[f32]) -> Result<Answer<'_>> {
        let needed = self.target.outputs();
        ensure!(
            outputs.len() >= needed,
            "the model gives {} for a row, but its schema needs {needed}",
            counted(outputs.len(), "number")
        );
        ensure!(
            outputs.iter().all(|output| output.is_finite()),
            "the prediction is not finite; is one of the row's numbers far too large?"
        );
        // A model may have more outputs than its training rows had classes.
        let outputs = &outputs[..needed];
        Ok(match &self.target {
            Target::Classification { classes } => {
                let (index, probabilities) = (best_class(outputs).unwrap_or(0), softmax(outputs));
                let (name, confidence) = (&*classes[index], probabilities[index]);
                Answer::Class { index, name, confidence, probabilities }
            }
            Target::MultiLabel { labels } => {
                let on = labels.iter().zip(outputs).filter(|&(_, &logit)| logit > 0.0);
                Answer::Labels {
                    names: on.map(|(name, _)| name.as_str()).collect(),
                    probabilities: outputs.iter().map(|&logit| softmax(&[0.0, logit])[1]).collect(),
                }
            }
            Target::Regression { shift, divisor, .. } => {
                Answer::Numbers(outputs.iter().map(|&x| f64::from(x) * divisor + shift).collect())
            }
        })
    }
}

fn softmax(logits: &[f32]) -> Vec<f64> {
    let most = logits.iter().copied().fold(f32::MIN, f32::max);
    let powers = Vec::from_iter(logits.iter().map(|&logit| f64::from(logit - most).exp()));
    let total: f64 = powers.iter().sum();
    powers.into_iter().map(|power| power / total).collect()
}
