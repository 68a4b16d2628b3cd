//! A classifier: its parameters, a program that trains them and one that predicts.

use alloc::{format, vec};

use super::{
    Dataset, Evaluation,
    evaluate::{MOST_ROWS, evaluate, scratch_len},
};
use crate::{
    error::{Error, Result},
    program::{Builder, Init, Interpreter, Parameters, Program, Value},
    shape::Shape,
    tensor::TensorType,
};

/// A classifier that is trained with softmax cross-entropy. It holds no weights.
#[derive(Clone, Debug)]
pub struct Model {
    parameters: Parameters,
    training: Program<'static>,
    prediction: Program<'static>,
}

impl Model {
    /// The classifier whose `logits`, one row for each row of the input `features`, are in `graph`.
    pub fn classifier(mut graph: Builder, features: Value, logits: Value) -> Result<Self> {
        let labels = graph.input(TensorType::i32([Shape::ANY]))?;
        let losses = graph.softmax_cross_entropy(logits, labels)?;
        let loss = graph.reduce_mean(losses, &[0], false)?;
        Ok(Self {
            training: graph.compile_training(&[features, labels], loss)?,
            prediction: graph.compile(&[features], &[logits])?,
            parameters: graph.parameters().clone(),
        })
    }

    /// Dense layers with ReLU between them. Layer `n` has a Glorot-uniform `dense{n}.weight` of
    /// inputs by outputs, and a `dense{n}.bias` of zeros.
    pub fn mlp(features: usize, hidden: &[usize], classes: usize) -> Result<Self> {
        let widths = hidden.iter().chain([&classes]);
        if widths.clone().chain([&features]).any(|&width| width == 0) {
            return Err(Error::invalid("a layer needs at least one input and one output"));
        }
        let mut graph = Builder::new();
        let input = graph.input(TensorType::f32([Shape::ANY, features]))?;
        let (mut x, mut inputs) = (input, features);
        for (layer, &outputs) in widths.enumerate() {
            let weight = graph.parameter(
                &format!("dense{layer}.weight"),
                [inputs, outputs],
                Init::Glorot,
            )?;
            let bias =
                graph.parameter(&format!("dense{layer}.bias"), [outputs], Init::Constant(0.0))?;
            let activated = if layer == 0 { x } else { graph.relu(x)? };
            let product = graph.matmul(activated, weight)?;
            (x, inputs) = (graph.add(product, bias)?, outputs);
        }
        Self::classifier(graph, input, x)
    }

    /// The names and shapes of its weights.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The executable that computes its gradient and loss.
    pub fn executable(&self) -> Interpreter<'static> {
        Interpreter::new(self.training.clone())
    }

    /// The program that takes the weights and features, and gives the logits.
    pub fn prediction(&self) -> &Program<'static> {
        &self.prediction
    }

    /// Scores `weights` on a data set, with working memory from the heap.
    pub fn evaluate(&self, weights: &[f32], dataset: &impl Dataset) -> Result<Evaluation> {
        const PLENTY: u64 = 1 << 22;
        let needs = |rows| scratch_len(&self.prediction, dataset, rows);
        let len = needs(MOST_ROWS).map_or(PLENTY, |len| len.min(PLENTY)).max(needs(1)?);
        evaluate(&self.prediction, weights, dataset, &mut vec![0.0; len as usize])
    }
}
