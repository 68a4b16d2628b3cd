//! ONNX graphs under construction: their nodes, their constants and their names.

use std::{collections::BTreeMap, ops::Range};

use tallygrad_core::{DType, Shape, TensorType};

use crate::{
    Dim, Element, Port,
    names::Names,
    proto::{self, Attribute, Node, Tensor},
};

pub(super) fn element(dtype: DType) -> Element {
    match dtype {
        DType::I32 => Element::I32,
        DType::Bool => Element::Bool,
        _ => Element::F32,
    }
}

/// Whether a dimension is the row count, or a multiple of it.
pub(super) fn is_rows(dim: usize) -> bool {
    !Shape::new([dim]).is_known()
}

/// The declaration of a graph's input or output.
pub(super) fn port(name: &str, ty: &TensorType) -> proto::ValueInfo {
    let dims = ty.shape.dims().map(|dim| match dim {
        Shape::ANY => Dim::Named("rows".into()),
        _ if is_rows(dim) => Dim::Unknown,
        _ => Dim::Fixed(dim),
    });
    Port::new(name, element(ty.dtype), Some(dims.collect())).declaration()
}

fn tensor(element: Element, dims: impl IntoIterator<Item = usize>, bytes: Vec<u8>) -> Tensor {
    let dims = dims.into_iter().map(|dim| dim as i64).collect();
    Tensor { dims, data_type: element.code(), raw_data: Some(bytes.into()), ..Default::default() }
}

/// The order of a value's axes. Programs have images as NHWC, and ONNX has them as NCHW.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Layout {
    Plain,
    ChannelsFirst,
}

/// One graph.
#[derive(Default)]
struct Frame {
    nodes: Vec<Node>,
    /// The names that it has given to the program's nodes.
    known: BTreeMap<(usize, Layout), String>,
}

/// The graph that is being written, and those that it is a branch of.
pub(super) struct Draft {
    pub(super) names: Names,
    frame: Frame,
    around: Vec<Frame>,
}

impl Draft {
    pub(super) fn new(taken: impl IntoIterator<Item = String>) -> Self {
        Self { names: Names::new(taken), frame: Frame::default(), around: Vec::new() }
    }

    /// How many graphs are around this one.
    pub(super) fn depth(&self) -> usize {
        self.around.len()
    }

    /// Starts a graph inside this one.
    pub(super) fn begin(&mut self) {
        self.around.push(std::mem::take(&mut self.frame));
    }

    /// Ends the graph, in which the `results` are then called `outputs`, and gives its nodes.
    pub(super) fn finish(&mut self, results: &[String], outputs: &[String]) -> Vec<Node> {
        let around = self.around.pop().unwrap_or_default();
        let mut nodes = std::mem::replace(&mut self.frame, around).nodes;
        for (result, output) in results.iter().zip(outputs) {
            let is_only = results.iter().filter(|&it| it == result).count() == 1;
            match nodes.last_mut().filter(|last| is_only && last.output == [&**result]) {
                Some(last) => last.output = vec![output.clone()],
                None => nodes.push(Node::new("Identity", &[result], output, Vec::new())),
            }
        }
        nodes
    }

    pub(super) fn known(&self, node: usize, layout: Layout) -> Option<String> {
        let mut frames = self.around.iter().chain([&self.frame]);
        frames.find_map(|frame| frame.known.get(&(node, layout))).cloned()
    }

    pub(super) fn learn(&mut self, node: usize, layout: Layout, name: String) -> String {
        self.frame.known.insert((node, layout), name.clone());
        name
    }

    /// Adds a node with so many outputs.
    pub(super) fn add_many(
        &mut self,
        op: &str,
        inputs: &[impl AsRef<str>],
        attributes: impl Into<Vec<Attribute>>,
        count: usize,
    ) -> Vec<String> {
        let outputs = Vec::from_iter((0..count).map(|_| self.names.fresh(&op.to_lowercase())));
        let inputs = Vec::from_iter(inputs.iter().map(AsRef::as_ref));
        let node = Node::new(op, &inputs, &outputs[0], attributes.into());
        self.frame.nodes.push(Node { output: outputs.clone(), ..node });
        outputs
    }

    pub(super) fn add_with(
        &mut self,
        op: &str,
        inputs: &[impl AsRef<str>],
        attributes: impl Into<Vec<Attribute>>,
    ) -> String {
        self.add_many(op, inputs, attributes, 1).remove(0)
    }

    pub(super) fn add(&mut self, op: &str, inputs: &[impl AsRef<str>]) -> String {
        self.add_with(op, inputs, [])
    }

    /// Constants are nodes, so that initializers are what can be trained, and the scaling.
    fn literal(&mut self, tensor: Tensor) -> String {
        let (name, t, kind) = ("value".into(), Some(Box::new(tensor)), Attribute::TENSOR);
        self.add_with("Constant", &[""; 0], [Attribute { name, t, kind, ..Default::default() }])
    }

    /// A tensor whose elements are these words of a program.
    pub(super) fn constant(&mut self, ty: TensorType, words: &[u32]) -> String {
        let bytes = match ty.dtype {
            DType::Bool => words.iter().map(|&word| u8::from(word != 0)).collect(),
            _ => words.iter().flat_map(|word| word.to_le_bytes()).collect(),
        };
        self.literal(tensor(element(ty.dtype), ty.shape.dims(), bytes))
    }

    pub(super) fn scalar(&mut self, dtype: DType, word: u32) -> String {
        self.constant(TensorType { dtype, shape: Shape::SCALAR }, &[word])
    }

    /// A list of `i64`, such as a shape.
    pub(super) fn integers(&mut self, values: impl IntoIterator<Item = i64>) -> String {
        let bytes = Vec::from_iter(values.into_iter().flat_map(i64::to_le_bytes));
        self.literal(tensor(Element::I64, [bytes.len() / 8], bytes))
    }

    pub(super) fn cast(&mut self, name: &str, to: Element) -> String {
        self.add_with("Cast", &[name], [Attribute::int("to", to.code().into())])
    }

    pub(super) fn transpose(&mut self, name: &str, axes: impl IntoIterator<Item = i64>) -> String {
        self.add_with("Transpose", &[name], [Attribute::ints("perm", axes)])
    }

    pub(super) fn reshape(&mut self, name: &str, from: Shape, to: Shape) -> String {
        if from == to {
            return name.to_owned();
        }
        let dims = self.integers(to.dims().map(|dim| if is_rows(dim) { -1 } else { dim as i64 }));
        self.add("Reshape", &[name, &dims])
    }

    /// The part that has these ranges of these axes.
    pub(super) fn slice(&mut self, name: &str, ranges: &[(usize, Range<usize>)]) -> String {
        if ranges.is_empty() {
            return name.to_owned();
        }
        let starts = self.integers(ranges.iter().map(|(_, range)| range.start as i64));
        let ends = self.integers(ranges.iter().map(|(_, range)| range.end as i64));
        let axes = self.integers(ranges.iter().map(|&(axis, _)| axis as i64));
        self.add("Slice", &[name, &starts, &ends, &axes])
    }
}
