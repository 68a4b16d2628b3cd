//! How a classifier's output becomes logits.

use crate::{Onnx, ending::Ending};

/// What a classifier's first output is, and so how it becomes logits.
#[derive(Clone, Debug)]
pub struct Scores {
    squashing: Squashing,
    /// The zero point and the scale, which are 0 and 1 unless the output is quantized.
    steps: (f32, f32),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Squashing {
    None,
    Softmax,
    Sigmoid,
}

impl Scores {
    /// Whether the output comes from a `Softmax` or a `Sigmoid`.
    pub fn are_probabilities(&self) -> bool {
        self.squashing != Squashing::None
    }

    /// Whether it comes from a `Sigmoid`.
    pub fn are_sigmoids(&self) -> bool {
        self.squashing == Squashing::Sigmoid
    }

    /// The logits of one row of the output. One output has two, as in a
    /// [`Task::Classification`](crate::Task::Classification).
    pub fn logits(&self, row: &[f32]) -> Vec<f32> {
        let (zero, scale) = self.steps;
        let log = |p: f32| libm::logf(p.clamp(f32::MIN_POSITIVE, 1.0));
        let logit = |&output: &f32| match ((output - zero) * scale, self.squashing) {
            (score, Squashing::None) => score,
            (p, Squashing::Softmax) => log(p),
            (p, Squashing::Sigmoid) => log(p) - log(1.0 - p),
        };
        (row.len() == 1).then_some(0.0).into_iter().chain(row.iter().map(logit)).collect()
    }
}

impl Onnx {
    /// How to read the first output as a classifier's.
    pub fn scores(&self) -> Scores {
        let (Ending { squashing, path, .. }, stored) = (Ending::of(self), self.graph.stored());
        let has_log = path.iter().any(|node| node.is(&["Log"]));
        let squashing = match squashing.map(|node| &*node.op_type) {
            Some("Softmax") if !has_log => Squashing::Softmax,
            Some("Sigmoid") => Squashing::Sigmoid,
            _ => Squashing::None,
        };
        let last = path.iter().find(|node| node.is(&["QuantizeLinear", "DequantizeLinear"]));
        let last = last.filter(|node| node.is(&["QuantizeLinear"]));
        let operand = |at| stored.get(last?.input(at))?.values().first().copied();
        Scores { squashing, steps: (operand(2).unwrap_or(0.0), operand(1).unwrap_or(1.0)) }
    }
}
