//! How a model ends: its last layer, and what turns that layer's scores into the first output.

use crate::{Onnx, proto::Node};

/// Operators that change neither the order of the elements nor, but for rounding, their meaning.
const PASSING: &[&str] = &[
    "Identity",
    "Cast",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "QuantizeLinear",
    "DequantizeLinear",
];

pub struct Ending<'m> {
    /// The first output before it is quantized.
    pub output: &'m str,
    /// The `Softmax`, `LogSoftmax` or `Sigmoid` that it comes from.
    pub squashing: Option<&'m Node>,
    /// The node of the last dense layer, or pointwise convolution, if only means and scales follow it.
    pub layer: Option<&'m Node>,
    /// The nodes from the output back to that layer, with it.
    pub path: Vec<&'m Node>,
}

impl<'m> Ending<'m> {
    pub fn of(onnx: &'m Onnx) -> Self {
        let (makers, varying) = (onnx.graph.makers(), onnx.graph.varying());
        let mut ending =
            Self { output: onnx.first_output(), squashing: None, layer: None, path: Vec::new() };
        let (mut name, mut is_output) = (ending.output, true);
        // A file whose nodes go round in a circle is refused later.
        while let Some(&node) = makers.get(name).filter(|_| ending.path.len() < 64) {
            let data = Vec::from_iter(node.input.iter().filter(|it| varying.contains(&***it)));
            let [data] = data[..] else { break };
            let is_first = *data == node.input(0);
            let is_log =
                node.is(&["Log"]) && makers.get(&**data).is_some_and(|it| it.is(&["Softmax"]));
            let is_last = ending.path.iter().all(|it| it.is(PASSING) || it.is(&["Log"]));
            let is_pointwise = || {
                let kernel = node.attribute("kernel_shape");
                let is_whole = node.attribute("group").is_none_or(|it| it.i == Some(1));
                is_whole && kernel.is_some_and(|it| it.ints.iter().all(|&size| size == 1))
            };
            match &*node.op_type {
                "QuantizeLinear" if is_output => ending.output = data,
                "Softmax" | "LogSoftmax" | "Sigmoid" if is_last => ending.squashing = Some(node),
                "MatMul" | "Gemm" if is_first => ending.layer = Some(node),
                "Conv" if is_first && is_pointwise() => ending.layer = Some(node),
                "GlobalAveragePool" | "ReduceMean" | "Add" | "Mul" => {}
                "Div" if is_first => {}
                _ if node.is(PASSING) || is_log => {}
                _ => break,
            }
            ending.path.push(node);
            (name, is_output) = (data, is_output && node.is(PASSING));
            if ending.layer.is_some() {
                break;
            }
        }
        ending
    }

    /// The scores before they are squashed.
    pub fn logits(&self) -> &'m str {
        self.squashing.map_or(self.output, |node| node.input(0))
    }

    /// The tensors that the last layer and its bias read, besides the data.
    pub fn stored(&self) -> Vec<&'m str> {
        let nodes = self.path.iter().filter(|it| it.is(&["MatMul", "Gemm", "Conv", "Add"]));
        let is_data = |name: &str| self.path.iter().any(|it| it.first_output() == name);
        let inputs = nodes.flat_map(|it| it.input.iter().skip(usize::from(!it.is(&["Add"]))));
        let stored = inputs.map(String::as_str).filter(|it| !it.is_empty() && !is_data(it));
        stored.filter(|_| self.layer.is_some()).collect()
    }
}
