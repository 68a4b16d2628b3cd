//! What a model learns: the kinds of label, their losses, and how a run can weight and smooth those.

use alloc::vec::Vec;

use super::{Dataset, Examples, Model};
use crate::{
    compiler::UsualLoss,
    error::{Error, Result},
    ops::ensure,
    program::{Builder, ModelGraph, Value},
    shape::Shape,
    tensor::{TensorType, View},
};

/// What a row's label is, which decides the loss.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Objective {
    /// An `i32` class, by the cross-entropy of a logit for each class.
    Classification,
    /// An `i32` class of 0 or 1, from one logit. The prediction is two logits, 0 and that one, so
    /// once it is built the model is a classifier like any other.
    Binary,
    /// An `f32` of 0 or 1 for each logit, by their mean binary cross-entropy. Its examples are made
    /// as a regression's are.
    MultiLabel,
    /// An `f32` for each output, by the mean squared error.
    Regression,
}

impl Objective {
    /// Adds the labels and the loss of a model's `output` to `graph`, and gives the prediction and
    /// those two. Fails if the output's shape does not suit.
    #[doc(hidden)] // For importers, and not stable.
    pub fn build(self, graph: &mut Builder, mut output: Value) -> Result<[Value; 3]> {
        let ty = graph.ty(output)?;
        if self == Self::Binary {
            let is_one = ty == TensorType::f32([Shape::ANY, 1]);
            ensure!(is_one, "a binary model gives one logit for each row, not {ty}");
            output = graph.pad(output, &[[0, 0], [1, 0]])?;
        }
        let has_classes = matches!(self, Self::Classification | Self::Binary);
        let labels = graph.input(if has_classes { TensorType::i32([Shape::ANY]) } else { ty })?;
        let loss = match self {
            Self::Classification | Self::Binary => graph.cross_entropy_loss(output, labels),
            Self::MultiLabel => graph.binary_cross_entropy_loss(output, labels),
            Self::Regression => graph.squared_error_loss(output, labels),
        };
        Ok([output, labels, loss?])
    }
}

/// Turns one row's `logits` into probabilities, where they are: each label's own in a multi-label
/// model, and else each class's share. A regression's numbers stay as they are.
pub fn probabilities(objective: Objective, logits: &mut [f32]) {
    let each: &dyn Fn(f64) -> f64 = match objective {
        Objective::Regression => return,
        Objective::MultiLabel => &|logit| 1.0 / (1.0 + libm::exp(-logit)),
        Objective::Classification | Objective::Binary => &{
            let total = log_sum_exp(logits);
            move |logit| libm::exp(logit - total)
        },
    };
    logits.iter_mut().for_each(|logit| *logit = each((*logit).into()) as f32);
}

pub(super) fn log_sum_exp(logits: &[f32]) -> f64 {
    let largest = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    largest + libm::log(logits.iter().map(|&logit| libm::exp(f64::from(logit) - largest)).sum())
}

/// How a run changes a classifier's loss, for [`Model::with_loss`].
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct Loss {
    weights: Weights,
    smoothing: f32,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Weights {
    #[default]
    Equal,
    Given(Vec<f32>),
    /// From how many of all the rows have each class.
    Balanced {
        counts: Vec<usize>,
        rows: usize,
    },
}

impl Loss {
    /// The model's own loss.
    pub fn new() -> Self {
        Self::default()
    }

    /// Multiplies each row's loss by the weight of its class. The mean is still over the rows, as in
    /// Keras. In a multi-label model, a label's weight is for the rows that have it, as PyTorch's
    /// `pos_weight` is.
    pub fn class_weights(self, weights: Vec<f32>) -> Self {
        Self { weights: Weights::Given(weights), ..self }
    }

    /// Class weights that make each class among these `examples` count as much as any other:
    /// `rows / (classes * its rows)`. A label of a multi-label model gets `rows without / rows with`.
    pub fn balanced(self, examples: &Examples<'_>) -> Self {
        Self {
            weights: Weights::Balanced { counts: examples.class_counts(), rows: examples.rows() },
            ..self
        }
    }

    /// Spreads this share of each label evenly over all the classes, or over yes and no.
    pub fn label_smoothing(self, smoothing: f32) -> Self {
        Self { smoothing, ..self }
    }

    /// A weight for each of so many `outputs`, unless all are equal.
    fn weights(&self, objective: Objective, outputs: usize) -> Result<Option<Vec<f32>>> {
        let (counts, rows) = match &self.weights {
            Weights::Equal => return Ok(None),
            Weights::Given(weights) => {
                let given = weights.len();
                ensure!(given == outputs, "there are {given} class weights for {outputs} classes");
                let are_sound = weights.iter().all(|weight| (0.0..=f32::MAX).contains(weight));
                ensure!(
                    are_sound && weights.iter().any(|&weight| weight > 0.0),
                    "class weights must be finite and at least 0, and one must be above 0"
                );
                return Ok(Some(weights.clone()));
            }
            Weights::Balanced { counts, rows } => (counts, *rows as f64),
        };
        let present = counts.iter().filter(|&&count| count > 0).count() as f64;
        let weight = |class| match counts.get(class).map_or(0.0, |&count| count as f64) {
            count if count == 0.0 || count == rows => 1.0,
            count if objective == Objective::MultiLabel => (rows - count) / count,
            count => rows / (present * count),
        };
        Ok(Some((0..outputs).map(|class| weight(class) as f32).collect()))
    }

    fn build(&self, g: &mut Builder, usual: &UsualLoss) -> Result<Value> {
        let (&UsualLoss { objective, scores, labels, .. }, smoothing) = (usual, self.smoothing);
        ensure!((0.0..1.0).contains(&smoothing), "label smoothing must be at least 0 and below 1");
        let shape = g.ty(scores)?.shape;
        ensure!(shape.rank() == 2, "class weights and smoothing need [rows, classes], not {shape}");
        let weights = match self.weights(objective, shape.at(1))? {
            Some(weights) => Some(g.constant(View::f32([weights.len()], &weights)?)?),
            None => None,
        };
        let number = |g: &mut Builder, value| g.fill(Shape::SCALAR, value);
        // `x`, with a share of it given over to `even`.
        let smoothed = |g: &mut Builder, x, even: &dyn Fn(&mut Builder) -> Result<Value>| {
            if smoothing == 0.0 {
                return Ok(x);
            }
            let (even, share) = (even(g)?, number(g, smoothing)?);
            let change = g.sub(even, x).and_then(|gap| g.mul(gap, share))?;
            g.add(x, change)
        };
        let (losses, weights) = if objective == Objective::MultiLabel {
            let soft = smoothed(g, labels, &|g| number(g, 0.5))?;
            let of_labels = |weights| {
                let one = number(g, 1.0)?;
                let extra = g.sub(weights, one).and_then(|extra| g.mul(labels, extra))?;
                g.add(extra, one)
            };
            let weights = weights.map(of_labels).transpose()?;
            (g.binary_cross_entropy(scores, soft)?, weights)
        } else {
            let plain = g.softmax_cross_entropy(scores, labels)?;
            let losses = smoothed(g, plain, &|g| {
                let logs = g.log_softmax(scores, 1)?;
                g.reduce_mean(logs, &[1], false).and_then(|mean| g.neg(mean))
            })?;
            (losses, weights.map(|weights| g.gather(weights, labels)).transpose()?)
        };
        let losses = weights.map_or(Ok(losses), |weights| g.mul(losses, weights))?;
        g.mean(losses)
    }
}

impl Model {
    /// The model whose `output` is in `graph`, with the labels and the loss of an `objective`. Fails if
    /// the output's shape does not suit that, or as [`Model::new`] does.
    pub fn for_objective(
        objective: Objective,
        mut graph: Builder,
        features: &[Value],
        output: Value,
    ) -> Result<Self> {
        let [prediction, labels, loss] = objective.build(&mut graph, output)?;
        Self::new(&graph, features, &[labels], prediction, loss)
    }

    /// What it learns, if its graph compares its prediction with one target by a usual loss. It is
    /// never [`Objective::Binary`].
    pub fn objective(&self) -> Option<Objective> {
        Some(self.graph.as_ref()?.usual_loss()?.objective)
    }

    /// This model, but trained with class weights or smoothing. [`Model::score`] still gives the
    /// plain loss. Fails unless it is a classifier or a multi-label model that minimises the usual
    /// loss and nothing else, or if the `loss` does not fit it.
    pub fn with_loss(&self, loss: &Loss) -> Result<Self> {
        if *loss == Loss::new() {
            return Ok(self.clone());
        }
        let usual = self.graph.as_ref().map(ModelGraph::usual_loss);
        let (mut graph, usual) = match (self.graph.clone(), usual.flatten()) {
            (_, Some(UsualLoss { objective: Objective::Regression, .. })) => {
                return Err(Error::invalid("a regression has no classes to weight or smooth"));
            }
            (Some(graph), Some(usual)) if usual.is_whole => (graph, usual),
            (Some(_), _) => {
                let message =
                    "the model has a loss of its own, which cannot be weighted or smoothed";
                return Err(Error::invalid(message));
            }
            (None, _) => {
                return Err(Error::invalid(
                    "the model was stored without its graph, so its loss cannot be changed; build it again, and start from these weights",
                ));
            }
        };
        graph.loss = loss.build(&mut graph.builder, &usual)?;
        Ok(Self {
            parameters: self.parameters.clone(),
            training: graph.compile_training()?,
            prediction: self.prediction.clone(),
            graph: Some(graph),
        })
    }
}
