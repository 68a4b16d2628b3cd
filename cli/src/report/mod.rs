//! How a model does on some rows, in the names and units of their labels.

mod json;
pub mod plot;
mod text;

use anyhow::{Result, ensure};
use tallygrad::{
    View,
    train::{ClassScore, Examples, Model, Objective, Residuals, Scores, probabilities},
};
use tallygrad_data::{Schema, Target};

use crate::model::objective;

/// The steps of probability that a precision-recall curve has.
const BINS: usize = 200;
/// The most classes that have such a curve, and the most predictions in a regression's plot.
const CURVES: usize = 1024;
const POINTS: usize = 2000;

pub struct Report {
    objective: Objective,
    outputs: usize,
    /// Those of the classes, or of a multi-label model's labels.
    names: Vec<String>,
    /// A regression's labels are `shift + divisor * x`.
    shift: f64,
    divisor: f64,
    scores: Scores,
    residuals: Residuals,
    /// For each output of a regression, the sums of its labels and of their squares.
    spreads: Vec<[f64; 2]>,
    /// For each class and step of its probability, the rows without it and with it.
    chances: Vec<[[u32; 2]; BINS]>,
    /// A regression's first labels and predictions.
    points: Vec<(f64, f64)>,
}

impl Report {
    pub fn new(schema: &Schema) -> Self {
        let (shift, divisor) = match schema.target {
            Target::Regression { shift, divisor, .. } => (shift, divisor),
            _ => (0.0, 1.0),
        };
        let objective = objective(&schema.target);
        let (outputs, names) =
            (schema.target.outputs(), [schema.classes(), schema.labels()].concat());
        Self {
            scores: Scores::new(objective, outputs),
            residuals: Residuals::default(),
            spreads: vec![[0.0; 2]; if names.is_empty() { outputs } else { 0 }],
            chances: vec![[[0; 2]; BINS]; if names.len() <= CURVES { names.len() } else { 0 }],
            points: Vec::new(),
            objective,
            outputs,
            names,
            shift,
            divisor,
        }
    }

    pub fn of(
        model: &Model,
        weights: &[f32],
        rows: &Examples<'_>,
        schema: &Schema,
    ) -> Result<Self> {
        let mut report = Self::new(schema);
        model.predict(weights, rows, |predicted, labels| report.add(predicted, labels))?;
        report.checked()
    }

    /// Counts some rows. A classifier's outputs past its classes are passed over.
    pub fn add(&mut self, predicted: &[f32], labels: &View<'_>) -> tallygrad::Result<()> {
        let (outputs, mut row) = (self.outputs, Vec::new());
        if let Ok(classes) = labels.as_i32() {
            for (logits, &class) in
                predicted.chunks(predicted.len() / classes.len().max(1)).zip(classes)
            {
                let logits = &logits[..outputs.min(logits.len())];
                self.scores.add(logits, &View::i32([1], &[class])?)?;
                logits.clone_into(&mut row);
                self.add_chances(&mut row, |at| at == class as usize);
            }
            return Ok(());
        }
        self.scores.add(predicted, labels)?;
        self.residuals.add(predicted, labels)?;
        for (predicted, labels) in predicted.chunks(outputs).zip(labels.as_f32()?.chunks(outputs)) {
            predicted.clone_into(&mut row);
            self.add_chances(&mut row, |at| labels[at] > 0.5);
            for (([sum, squares], &label), &guess) in
                self.spreads.iter_mut().zip(labels).zip(predicted)
            {
                let [label, guess] = [label, guess].map(f64::from);
                (*sum, *squares) = (*sum + label, *squares + label * label);
                if self.points.len() < POINTS {
                    self.points
                        .push([label, guess].map(|it| self.shift + self.divisor * it).into());
                }
            }
        }
        Ok(())
    }

    fn add_chances(&mut self, logits: &mut [f32], has: impl Fn(usize) -> bool) {
        probabilities(self.objective, logits);
        for (class, (bins, chance)) in self.chances.iter_mut().zip(logits).enumerate() {
            bins[((*chance * BINS as f32) as usize).min(BINS - 1)][usize::from(has(class))] += 1;
        }
    }

    /// Fails if a regression's figures would mean nothing.
    pub fn checked(self) -> Result<Self> {
        ensure!(
            self.rmse().is_none_or(f64::is_finite),
            "a prediction is not finite; if training diverged, try a lower --lr"
        );
        Ok(self)
    }

    pub fn accuracy(&self) -> Option<f64> {
        self.scores.accuracy()
    }

    pub fn rmse(&self) -> Option<f64> {
        self.scores.rmse().map(|it| it * self.divisor)
    }

    fn mae(&self) -> Option<f64> {
        self.scores.mae().map(|it| it * self.divisor)
    }

    /// The error of always predicting what the labels have been centred on.
    pub fn baseline(&self) -> f64 {
        self.residuals.baseline_rmse() * self.divisor
    }

    /// The share of these labels' variance that the predictions account for, if they vary.
    fn r2(&self) -> Option<f64> {
        let rows = self.scores.rows() as f64;
        let variance = |[sum, squares]: &[f64; 2]| squares / rows - (sum / rows).powi(2);
        let variance = self.spreads.iter().map(variance).sum::<f64>() / self.outputs as f64;
        self.scores.rmse().filter(|_| variance > 0.0).map(|rmse| 1.0 - rmse * rmse / variance)
    }

    pub fn is_multi_label(&self) -> bool {
        self.objective == Objective::MultiLabel
    }

    pub fn classes(&self) -> impl ExactSizeIterator<Item = (&str, &ClassScore)> {
        self.names.iter().map(String::as_str).zip(self.scores.classes())
    }

    /// The mean of a `figure` over the classes that have rows or predictions. One that lacks it counts as 0.
    fn mean(&self, figure: fn(&ClassScore) -> Option<f64>) -> Option<f64> {
        let seen = self.scores.classes().iter().filter(|class| class.f1().is_some());
        let figures = Vec::from_iter(seen.map(|class| figure(class).unwrap_or(0.0)));
        (!figures.is_empty()).then(|| figures.iter().sum::<f64>() / figures.len() as f64)
    }

    /// Actual classes and what was predicted for them, with how often. For a multi-label model, each
    /// label's rows without it and with it, and how often it was not predicted and was.
    fn confusion(&self) -> Vec<Vec<usize>> {
        let of_label = |&ClassScore { rows, predicted, correct, .. }: &ClassScore| {
            let (wrong, missed) = (predicted - correct, rows - correct);
            vec![self.scores.rows() - rows - wrong, wrong, missed, correct]
        };
        match self.is_multi_label() {
            true => self.scores.classes().iter().map(of_label).collect(),
            false => self
                .scores
                .confusion()
                .map(|row| row.iter().map(|&it| it as usize).collect())
                .collect(),
        }
    }

    /// The headings of the columns of [`Report::confusion`].
    fn columns(&self) -> Vec<&str> {
        match self.is_multi_label() {
            true => vec!["true no", "false yes", "false no", "true yes"],
            false => self.names.iter().map(String::as_str).collect(),
        }
    }

    /// At most so many classes to show, in order: those with the most mistakes.
    fn shown(&self, most: usize) -> Vec<usize> {
        let classes = self.scores.classes();
        let mistakes =
            |&at: &usize| classes[at].rows + classes[at].predicted - 2 * classes[at].correct;
        let mut shown = Vec::from_iter(0..classes.len());
        shown.sort_by_key(|at| std::cmp::Reverse((mistakes(at), classes[*at].rows)));
        shown.truncate(most);
        shown.sort_unstable();
        shown
    }
}
