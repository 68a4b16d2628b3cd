//! How well a model does on some rows: its loss, and what it gets right and wrong.

use alloc::{vec, vec::Vec};

use super::{Dataset, Model, Objective, best_class, objective::log_sum_exp};
use crate::{
    buffer::zeros,
    data::dataset::for_batches,
    error::{Error, Result},
    launch::{Executable, Frame},
    ops::ensure,
    program::{Interpreter, ModelGraph},
    shape::Shape,
    tensor::{DType, View, ViewMut},
};

/// The two figures by which epochs are compared.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The mean loss.
    pub loss: f64,
    /// The share of the rows that were right, if the model has classes.
    pub accuracy: Option<f64>,
}

impl Score {
    /// A score that the caller has found.
    pub const fn new(loss: f64, accuracy: Option<f64>) -> Self {
        Self { loss, accuracy }
    }
}

/// The rows that concern one class, or one label of a multi-label model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClassScore {
    /// Those that have it.
    pub rows: usize,
    /// Those that it was predicted for.
    pub predicted: usize,
    /// Those that are both.
    pub correct: usize,
}

impl ClassScore {
    /// The share of its predictions that were right, if there were any.
    pub fn precision(&self) -> Option<f64> {
        ratio(self.correct, self.predicted)
    }

    /// The share of its rows that were found, if there were any.
    pub fn recall(&self) -> Option<f64> {
        ratio(self.correct, self.rows)
    }

    /// The harmonic mean of those two, if it has a row or a prediction.
    pub fn f1(&self) -> Option<f64> {
        ratio(2 * self.correct, self.rows + self.predicted)
    }
}

fn ratio(part: usize, all: usize) -> Option<f64> {
    (all > 0).then(|| part as f64 / all as f64)
}

/// Predictions compared with their labels. Rows are summed one by one in `f64`, so how they are
/// batched changes no bit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    objective: Option<Objective>,
    outputs: usize,
    rows: usize,
    /// The rows that were wholly right.
    correct: usize,
    /// The sum of the rows' losses.
    losses: f64,
    /// The model's own mean loss, if that is not the objective's.
    own_loss: Option<f64>,
    absolute_errors: f64,
    classes: Vec<ClassScore>,
    confusion: Vec<u32>,
}

impl Scores {
    /// The most classes that have a confusion matrix.
    const MOST_CONFUSED: usize = 1024;

    /// No rows yet, for a model that predicts so many `outputs`, which for a binary one is 2.
    pub fn new(objective: Objective, outputs: usize) -> Self {
        let (objective, classes, confused) = match objective {
            Objective::Regression => (objective, 0, 0),
            Objective::MultiLabel => (objective, outputs, 0),
            Objective::Classification | Objective::Binary => {
                (Objective::Classification, outputs, outputs)
            }
        };
        Self {
            objective: Some(objective),
            outputs,
            classes: vec![ClassScore::default(); classes],
            confusion: vec![
                0;
                if confused <= Self::MOST_CONFUSED { confused * confused } else { 0 }
            ],
            ..Self::default()
        }
    }

    /// Counts some rows, as [`predict`](super::predict) passes them. Fails if the labels are of
    /// another kind or number, or if one is not among the classes.
    pub fn add(&mut self, predictions: &[f32], labels: &View<'_>) -> Result<()> {
        let _mode = crate::FloatMode::standard();
        let (outputs, has_classes) =
            (self.outputs, self.objective == Some(Objective::Classification));
        let each = if has_classes { outputs } else { 1 };
        let fits = outputs > 0
            && predictions.len().is_multiple_of(outputs)
            && predictions.len() == each * labels.words().len()
            && labels.ty().dtype == if has_classes { DType::I32 } else { DType::F32 };
        ensure!(
            fits,
            "labels of {} do not suit the model, which gives {outputs} numbers for a row",
            labels.ty()
        );
        let rows = predictions.chunks(outputs);
        if has_classes {
            return rows.zip(labels.as_i32()?).try_for_each(|(row, &it)| self.add_class(row, it));
        }
        rows.zip(labels.as_f32()?.chunks(outputs)).try_for_each(|(row, it)| self.add_each(row, it))
    }

    fn add_class(&mut self, logits: &[f32], label: i32) -> Result<()> {
        let (actual, classes) = (label as usize, self.outputs);
        ensure!(actual < classes, "the label {label} is not one of the {classes} classes");
        self.rows += 1;
        self.losses += log_sum_exp(logits) - f64::from(logits[actual]);
        self.classes[actual].rows += 1;
        if let Some(predicted) = best_class(logits) {
            self.classes[predicted].predicted += 1;
            self.classes[predicted].correct += usize::from(predicted == actual);
            self.correct += usize::from(predicted == actual);
            if !self.confusion.is_empty() {
                self.confusion[actual * classes + predicted] += 1;
            }
        }
        Ok(())
    }

    fn add_each(&mut self, outputs: &[f32], labels: &[f32]) -> Result<()> {
        let (mut loss, mut is_right) = (0.0, true);
        for (at, (&output, &label)) in outputs.iter().zip(labels).enumerate() {
            let (output, label) = (f64::from(output), f64::from(label));
            let Some(class) = self.classes.get_mut(at) else {
                loss += (output - label) * (output - label);
                self.absolute_errors += (output - label).abs();
                continue;
            };
            ensure!((0.0..=1.0).contains(&label), "a multi-label model's labels are from 0 to 1");
            let (has, is_predicted) = (label > 0.5, output > 0.0);
            loss += log_sum_exp(&[0.0, output as f32]) - output * label;
            class.rows += usize::from(has);
            class.predicted += usize::from(is_predicted);
            class.correct += usize::from(has && is_predicted);
            is_right &= has == is_predicted && !output.is_nan();
        }
        self.rows += 1;
        self.losses += loss / outputs.len() as f64;
        self.correct += usize::from(is_right && !self.classes.is_empty());
        Ok(())
    }

    /// How the predictions were compared with the labels, if they could be.
    pub fn objective(&self) -> Option<Objective> {
        self.objective
    }

    /// The rows that have been counted.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Those whose class was right, or in a multi-label model every label.
    pub fn correct(&self) -> usize {
        self.correct
    }

    /// The mean loss, with no class weights or smoothing. It is NaN if there were no rows.
    pub fn loss(&self) -> f64 {
        self.own_loss.unwrap_or(self.losses / self.rows as f64)
    }

    /// The share of the rows that were [`Scores::correct`], if the model has classes.
    pub fn accuracy(&self) -> Option<f64> {
        (!self.classes.is_empty()).then(|| self.correct as f64 / self.rows as f64)
    }

    /// The loss and the accuracy.
    pub fn score(&self) -> Score {
        Score::new(self.loss(), self.accuracy())
    }

    /// A regression's root mean squared error, in the units that it was trained in.
    pub fn rmse(&self) -> Option<f64> {
        self.if_regression(libm::sqrt(self.losses / self.rows as f64))
    }

    /// Its mean absolute error, likewise.
    pub fn mae(&self) -> Option<f64> {
        self.if_regression(self.absolute_errors / self.rows as f64 / self.outputs as f64)
    }

    fn if_regression(&self, error: f64) -> Option<f64> {
        (self.objective == Some(Objective::Regression)).then_some(error)
    }

    /// Each class's or label's counts. A label is predicted if its probability is above a half.
    pub fn classes(&self) -> &[ClassScore] {
        &self.classes
    }

    /// For each actual class, how often each class was predicted. Only a classifier with at most
    /// 1,024 classes has any such rows.
    pub fn confusion(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        self.confusion.chunks(self.outputs.max(1))
    }
}

impl Model {
    /// Scores `weights` on a data set, as it predicts: with no dropout, and with running statistics.
    ///
    /// A model with a loss of its own is scored by that. If it also has one target, a column of
    /// classes or numbers like its prediction, it is compared with that as a classifier or a
    /// regression. Fails with `InvalidArgument` if the weights or the data are not this model's.
    pub fn score(&self, weights: &[f32], dataset: &impl Dataset) -> Result<Scores> {
        let (known, mut scores) = (self.objective(), Scores::default());
        let output = self.prediction.outputs().next().filter(|ty| ty.shape.rank() == 2);
        let mut targets = self.training.arguments().skip(self.prediction.arguments().count());
        let objective = match (output, targets.next(), targets.next()) {
            (Some(output), Some(labels), None) if labels == output => {
                known.or(Some(Objective::Regression))
            }
            (Some(_), Some(labels), None) if labels.shape.rank() == 1 => {
                Some(Objective::Classification).filter(|_| labels.dtype == DType::I32)
            }
            _ => None,
        };
        if let Some((objective, output)) = objective.zip(output) {
            scores = Scores::new(objective, output.shape.at(1));
            self.predict(weights, dataset, |predicted, labels| scores.add(predicted, labels))?;
        }
        match &self.graph {
            Some(graph) if known.is_none() || objective.is_none() => {
                scores.own_loss = Some(own_loss(graph, weights, dataset)?);
                scores.rows = dataset.rows();
            }
            None if objective.is_none() => {
                let message =
                    "the model was stored without its graph, and its labels are not the usual ones";
                return Err(Error::invalid(message));
            }
            _ => {}
        }
        Ok(scores)
    }
}

/// The mean of the graph's loss, in batches whose size is fixed since it changes the rounding.
fn own_loss(graph: &ModelGraph, weights: &[f32], dataset: &impl Dataset) -> Result<f64> {
    const ROWS: usize = 32;
    let (mut builder, inputs) =
        (graph.builder.clone(), [&graph.features[..], &graph.targets].concat());
    let loss = builder.reshape(graph.loss, Shape::SCALAR)?;
    let program = builder.compile_prediction(&inputs, &[loss])?;
    let mut arena = zeros(program.arena_len(ROWS)?)?;
    let (mut interpreter, mut sum) = (Interpreter::new(program), 0.0);
    for_batches(dataset, ROWS, weights, &mut |rows, arguments| {
        let mut loss = [0.0];
        let outputs = &mut [ViewMut::f32(Shape::SCALAR, &mut loss)?];
        interpreter.run(&mut Frame::new(arguments, outputs, &mut arena))?;
        sum += f64::from(loss[0]) * rows as f64;
        Ok(())
    })?;
    Ok(sum / dataset.rows() as f64)
}
