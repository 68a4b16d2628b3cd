//! Writes a model that did not come from ONNX, from its prediction program.
//!
//! ```text
//! program -> nodes -> simplify -> blocks (If) -> operations, windows -> scaling -> ModelProto
//! ```

mod blocks;
mod draft;
mod operations;
mod scaling;
mod simplify;
mod windows;

use std::collections::BTreeMap;

use tallygrad_core::{
    Result, Shape,
    program::{Parameter, lifted::Lifted},
    train::ModelFile,
};

pub(crate) use self::scaling::{redirect, relabelled, rename, scale_input, scale_output};
use self::{
    draft::{Draft, Layout, is_rows, port},
    simplify::operands_of,
};
use crate::{
    Element,
    message::invalid,
    proto::{self, Attribute},
};

const OPSET: i64 = 17;
/// The version of the format that came with that opset.
const IR_VERSION: i64 = 8;

/// The model that takes features as they are, in `x`, and gives the prediction in `y`. Several inputs
/// are `x0`, `x1` and so on.
pub(crate) fn write(file: &ModelFile) -> Result<proto::Model> {
    let (program, parameters) = (file.model.prediction(), file.model.parameters());
    if parameters.get("").is_some() {
        return Err(invalid("ONNX cannot hold a parameter whose name is empty"));
    }
    let mut lifted = Lifted::of(program)
        .ok_or_else(|| invalid("the prediction program is not one that the compiler wrote"))?;
    simplify::simplify(&mut lifted);

    let mut draft = Draft::new(parameters.iter().map(|parameter| parameter.name.clone()));
    let mut name_all = |stem: &str, count: usize| -> Vec<String> {
        let name = |at| if count == 1 { stem.to_owned() } else { format!("{stem}{at}") };
        (0..count).map(|at| draft.names.fresh(&name(at))).collect()
    };
    let types = Vec::from_iter(program.arguments().skip(1));
    let (inputs, outputs) = (name_all("x", types.len()), name_all("y", lifted.outputs.len()));
    let input = Vec::from_iter(inputs.iter().zip(&types).map(|(name, ty)| port(name, ty)));

    let mut writer = Writer { file, lifted: &lifted, inputs, draft, stored: BTreeMap::new() };
    let results = writer.block(&lifted.outputs)?;
    let Writer { mut draft, stored, inputs, .. } = writer;
    let initializer = Vec::from_iter(stored.into_values());
    let node = draft.finish(&results, &outputs);
    let output = outputs.iter().zip(program.outputs()).map(|(name, ty)| port(name, &ty)).collect();
    let name = "tallygrad".to_owned();
    let mut graph = proto::Graph { node, name, initializer, input, output, ..Default::default() };
    // A data set's scaling is that of its first column.
    if let (Some(scaling), Some(name)) = (&file.scaling, inputs.into_iter().next()) {
        scale_input(&mut graph, scaling, &[(name, types[0].shape.dims().skip(1).collect())])?;
    }
    Ok(proto::Model {
        ir_version: IR_VERSION,
        producer_name: "tallygrad".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph: Some(graph),
        opset_import: vec![proto::Opset { domain: String::new(), version: OPSET }],
        ..Default::default()
    })
}

/// Turns a program's nodes into ONNX's. Its methods give the names of the values that they add.
struct Writer<'a> {
    file: &'a ModelFile,
    lifted: &'a Lifted,
    /// The names of the arguments after the weights.
    inputs: Vec<String>,
    draft: Draft,
    /// The parameters that have been read, by name.
    stored: BTreeMap<&'a str, proto::Tensor>,
}

impl<'a> Writer<'a> {
    fn shape(&self, node: usize) -> Shape {
        self.lifted.nodes[node].ty.shape
    }

    /// A node that has been written, an argument or a view, in the program's own layout.
    fn plain(&mut self, node: usize) -> String {
        if let Some(name) = self.draft.known(node, Layout::Plain) {
            return name;
        }
        let name = if let Some(name) = self.draft.known(node, Layout::ChannelsFirst) {
            self.draft.transpose(&name, [0, 2, 3, 1])
        } else if let Some(&[source]) = operands_of(&self.lifted.nodes[node], "reshape") {
            let name = self.plain(source);
            self.draft.reshape(&name, self.shape(source), self.shape(node))
        } else {
            self.argument(node)
        };
        self.draft.learn(node, Layout::Plain, name)
    }

    /// A node as ONNX has images, or in the shape that broadcasts with those.
    fn channels_first(&mut self, node: usize) -> String {
        if let Some(name) = self.draft.known(node, Layout::ChannelsFirst) {
            return name;
        }
        let (name, shape) = (self.plain(node), self.shape(node));
        let mut dims = [1; 4];
        dims.iter_mut().rev().zip(shape.dims().rev()).for_each(|(to, dim)| *to = dim);
        let [n, h, w, c] = dims;
        let name = if shape.elements() == Some(1) && shape.rank() < 4 {
            name
        } else if c == 1 || [h, w] == [1, 1] {
            self.draft.reshape(&name, shape, Shape::new([n, c, h, w]))
        } else {
            let name = self.draft.reshape(&name, shape, Shape::new(dims));
            self.draft.transpose(&name, [0, 3, 1, 2])
        };
        self.draft.learn(node, Layout::ChannelsFirst, name)
    }

    /// The index and the offset of the argument that a node is.
    fn place(&self, node: usize) -> Option<[usize; 2]> {
        match &self.lifted.nodes[node].steps[..] {
            [step] if step.name == "argument" => Some([0, 1].map(|at| step.words[at] as usize)),
            _ => None,
        }
    }

    /// The parameter that a node is all of, under whatever shape.
    fn parameter(&self, node: usize) -> Option<&'a Parameter> {
        let [0, start] = self.place(node)? else { return None };
        let range = start..start + self.shape(node).elements()?;
        self.file.model.parameters().iter().find(|parameter| parameter.range == range)
    }

    fn store(&mut self, parameter: &'a Parameter) -> String {
        let Parameter { name, shape, range, .. } = parameter;
        let (dims, values) = (Vec::from_iter(shape.dims()), &self.file.weights[range.clone()]);
        self.stored
            .entry(name)
            .or_insert_with(|| proto::Tensor::new(name, Element::F32, &dims, values));
        name.clone()
    }

    fn argument(&mut self, node: usize) -> String {
        let ([index, offset], shape) =
            (self.place(node).expect("other nodes are written before use"), self.shape(node));
        let (name, whole) = if let Some(parameter) = self.parameter(node) {
            let name = self.store(parameter);
            return self.draft.reshape(&name, parameter.shape, shape);
        } else if index > 0 {
            let ty = self.file.model.prediction().arguments().nth(index);
            (self.inputs[index - 1].clone(), ty.expect("the program was verified").shape)
        } else {
            // A program that was not made with a builder's parameters reads the flat vector itself.
            let parts = Vec::from_iter(self.file.model.parameters().iter().map(|it| {
                let name = self.store(it);
                self.draft.reshape(&name, it.shape, Shape::new([it.range.len()]))
            }));
            let flat = self.draft.add_with("Concat", &parts, [Attribute::int("axis", 0)]);
            (flat, Shape::new([self.file.weights.len()]))
        };
        match (whole.elements(), shape.elements()) {
            (Some(all), Some(len)) if len < all => {
                let flat = self.draft.reshape(&name, whole, Shape::new([all]));
                let part = self.draft.slice(&flat, &[(0, offset..offset + len)]);
                self.draft.reshape(&part, Shape::new([len]), shape)
            }
            _ => self.draft.reshape(&name, whole, shape),
        }
    }

    /// The row count times `factor`, as `i64[1]`.
    fn rows(&mut self, factor: usize) -> Result<String> {
        let types = self.file.model.prediction().arguments().skip(1);
        let mut axes = types.zip(&self.inputs).filter_map(|(ty, name)| {
            Some((name, ty.shape.dims().position(|dim| dim == Shape::ANY)? as i64))
        });
        let (name, axis) = axes.next().ok_or_else(|| invalid("no input has the row count"))?;
        let range = [Attribute::int("start", axis), Attribute::int("end", axis + 1)];
        let rows = self.draft.add_with("Shape", &[name], range);
        if factor == 1 {
            return Ok(rows);
        }
        let factor = self.draft.integers([factor as i64]);
        Ok(self.draft.add("Mul", &[rows, factor]))
    }

    /// A value, repeated to fill `shape`.
    fn expand(&mut self, name: &str, shape: Shape) -> Result<String> {
        let fixed = |dims: &[usize]| Vec::from_iter(dims.iter().map(|&dim| dim as i64));
        let mut parts = Vec::new();
        for run in Vec::from_iter(shape.dims()).chunk_by(|&a, &b| !is_rows(a) && !is_rows(b)) {
            parts.push(match run {
                &[dim] if is_rows(dim) => self.rows(Shape::ANY - dim + 1)?,
                _ => self.draft.integers(fixed(run)),
            });
        }
        let dims = match &parts[..] {
            [] => return Ok(name.to_owned()),
            [only] => only.clone(),
            _ => self.draft.add_with("Concat", &parts, [Attribute::int("axis", 0)]),
        };
        Ok(self.draft.add("Expand", &[name, &dims]))
    }
}
