//! What can be told of a model before the size of every dimension is known.

use tallygrad_core::Result;

use crate::{Dim, Onnx, Port, Stored, ending::Ending, ops, weights};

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
        let log = |p: f32| p.clamp(f32::MIN_POSITIVE, 1.0).ln();
        let logit = |&output: &f32| match ((output - zero) * scale, self.squashing) {
            (score, Squashing::None) => score,
            (p, Squashing::Softmax) => log(p),
            (p, Squashing::Sigmoid) => log(p) - log(1.0 - p),
        };
        (row.len() == 1).then_some(0.0).into_iter().chain(row.iter().map(logit)).collect()
    }
}

impl Port {
    /// The shape of one row of an input, with the sizes in `dims`, which are those of
    /// [`Options::dims`](crate::Options::dims). Data must give a size that is `None`.
    pub fn row(&self, dims: &[(String, usize)]) -> Vec<Option<usize>> {
        let Some(own) = &self.dims else { return vec![None] };
        let given = |name: &str| dims.iter().find(|it| it.0 == name).map(|it| it.1);
        let size = |(axis, dim): (usize, &Dim)| match dim {
            Dim::Fixed(size) => Some(*size),
            Dim::Named(name) => given(name),
            Dim::Unknown => given(&format!("{}.{axis}", self.name)),
        };
        own.iter().enumerate().filter(|it| it.0 != self.batch_axis()).map(size).collect()
    }
}

impl Onnx {
    /// Refuses an opset, operators and attributes that are not supported, all in one error. An import
    /// can still fail on what depends on shapes.
    pub fn check(&self) -> Result<()> {
        ops::check_version(self)?;
        ops::refusals(self).finish()
    }

    /// The tensors that the first output needs, with their roles.
    pub fn tensors(&self) -> Vec<Stored> {
        weights::tensors(self)
    }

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
