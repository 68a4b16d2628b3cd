//! What each initializer is used for, where it first meets the data.

use std::collections::{HashMap, HashSet};

use crate::proto::{Graph, Node};

/// If it has several uses, the last of these that applies is the one that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    /// A shape, a bound, an exponent or the like.
    Setting,
    /// It is subtracted, divides, or prepares an input before any layer has.
    Correction,
    /// It is added, multiplied or joined on, as both weights and constants are.
    Term,
    Quantized,
    Statistic,
    /// It is in a place that a layer has for its weights.
    Weight,
    /// The same, as a factor of a product of matrices.
    Matrix,
}

/// Operators that pass on their first input's elements, or some of them.
const MOVING: &[&str] = &[
    "Identity",
    "Cast",
    "CastLike",
    "Reshape",
    "Flatten",
    "Squeeze",
    "Unsqueeze",
    "Transpose",
    "Slice",
    "Split",
    "SplitToSequence",
    "SequenceAt",
    "Expand",
    "Tile",
    "Gather",
    "Pad",
    "Resize",
];

/// Operators whose other inputs than the first are settings, besides the [`MOVING`] ones.
const WITH_SETTINGS: &[&str] = &["Clip", "Pow", "Trilu", "CumSum", "Dropout", "QuantizeLinear"];

/// Operators that no gradient goes through.
const OPAQUE: &[&str] = &[
    "Shape",
    "Size",
    "ConstantOfShape",
    "Range",
    "EyeLike",
    "Floor",
    "Ceil",
    "Round",
    "Sign",
    "Equal",
    "Greater",
    "Less",
    "GreaterOrEqual",
    "LessOrEqual",
    "DequantizeLinear",
];

const LAYERS: &[&str] =
    &["Conv", "ConvTranspose", "Gemm", "MatMul", "Einsum", "Gather", "RNN", "GRU", "LSTM"];

/// The use of each tensor that does not depend on the data, and the node where it meets them.
pub fn uses(graph: &Graph) -> HashMap<&str, (Use, &Node)> {
    let (varying, makers, nodes) = (graph.varying(), graph.makers(), graph.nodes());
    let mut raw = HashSet::<&str>::from_iter(graph.given().into_iter().map(|it| &*it.name));
    for node in nodes.iter().filter(|node| !node.is(LAYERS)) {
        let mut data = node.input.iter().filter(|name| varying.contains(&***name)).peekable();
        if data.peek().is_some() && data.all(|name| raw.contains(&**name)) {
            raw.extend(node.output.iter().map(String::as_str));
        }
    }
    let is_product = |name: &str| {
        let maker =
            makers.get(name).filter(|it| it.is(&["MatMul", "Conv", "ConvTranspose", "Gemm"]));
        maker.is_some_and(|it| !varying.contains(it.input(1)) && it.input(2).is_empty())
    };

    let mut uses = HashMap::<&str, (Use, &Node)>::new();
    for node in nodes.into_iter().rev() {
        let meets_data = node.output.iter().any(|name| varying.contains(&**name));
        let later = node.output.iter().filter_map(|name| uses.get(&**name)).max_by_key(|it| it.0);
        let later = later.copied();
        for (at, name) in node.input.iter().enumerate() {
            let other = node.input(usize::from(at == 0));
            let found = match later {
                _ if varying.contains(&**name) => continue,
                _ if meets_data => (direct(node, at, is_product(other), raw.contains(other)), node),
                Some((later, reader)) => (through(node, at, later), reader),
                None => continue,
            };
            let known = uses.entry(name).or_insert(found);
            *known = if found.0 >= known.0 { found } else { *known };
        }
    }
    uses
}

/// The use of a node's input, beside data that are a layer's product, or raw, or neither.
fn direct(node: &Node, at: usize, is_product: bool, is_raw: bool) -> Use {
    match (&*node.op_type, at) {
        ("MatMul" | "Gemm", 0 | 1) | ("Einsum", _) => Use::Matrix,
        ("BatchNormalization", 3 | 4) => Use::Statistic,
        ("MatMulInteger", 1) => Use::Quantized,
        ("Conv" | "ConvTranspose" | "Gemm" | "PRelu", 1..)
        | ("Gather" | "GatherND" | "GatherElements", 0) => Use::Weight,
        ("RNN" | "GRU" | "LSTM", 1..=3 | 7) | ("Attention", 0..=2) => Use::Weight,
        ("RNN" | "GRU" | "LSTM", 5 | 6) | ("Attention", 3) | ("Concat" | "Where" | "Loop", _) => {
            Use::Term
        }
        ("ScatterND" | "ScatterElements", 0 | 2) => Use::Term,
        (norm, 1 | 2) if norm.ends_with("Normalization") => Use::Weight,
        ("Add", _) if is_product => Use::Weight,
        ("Add" | "Mul" | "Sum", _) if !is_raw => Use::Term,
        ("Add" | "Mul" | "Sum" | "Sub" | "Div" | "Pow", _) => Use::Correction,
        _ => Use::Setting,
    }
}

/// The use of an input of a node that does not see the data, and whose output has a `later` one.
fn through(node: &Node, at: usize, later: Use) -> Use {
    match &*node.op_type {
        "Concat" => later,
        "DequantizeLinear" if at == 0 && later > Use::Setting => Use::Quantized,
        "QuantizeLinear" if at == 0 => later,
        _ if at == 0 && node.is(MOVING) => later,
        op if node.is(MOVING) || at > 0 && (node.is(WITH_SETTINGS) || op.starts_with("Reduce")) => {
            Use::Setting
        }
        _ if node.is(OPAQUE) => Use::Setting,
        _ => later.min(Use::Term),
    }
}
