//! Rewrites of a model's last layer. They change the ONNX graph itself, so an export has them too.

use std::collections::HashMap;

use tallygrad_core::Result;

use crate::{
    Dim, Element, Input, Onnx, Options, Port, Task,
    array::count,
    ending::Ending,
    lora,
    lower::{Graph, Statistics},
    message::{bail, ensure},
    names::Names,
    network::{Network, zeros},
    proto::{Attribute, Node, Tensor},
};

/// What a fresh head is put on.
struct Features {
    name: String,
    dims: Vec<usize>,
    batch_axis: Option<usize>,
    /// The axis that the head reads. Any others are pooled.
    axis: usize,
    /// The input that says which places count.
    mask: Option<Input>,
}

/// Whether a mask marks the places that do not count.
fn is_padding(mask: &Input) -> bool {
    mask.name.to_lowercase().contains("pad")
}

/// Nodes and initializers to add to a graph.
struct Addition {
    names: Names,
    nodes: Vec<Node>,
    tensors: Vec<Tensor>,
}

impl Addition {
    fn node(&mut self, op: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        let output = self.names.fresh(&format!("/head/{op}"));
        self.nodes.push(Node::new(op, inputs, &output, attributes));
        output
    }

    fn tensor(&mut self, name: &str, element: Element, dims: &[usize], values: &[f32]) -> String {
        let name = self.names.fresh(name);
        self.tensors.push(Tensor::new(&name, element, dims, values));
        name
    }

    fn reshape(&mut self, x: &str, dims: &[f32]) -> String {
        let shape = self.tensor("/head/shape", Element::I64, &[dims.len()], dims);
        self.node("Reshape", &[x, &shape], vec![])
    }

    fn float(&mut self, x: &str) -> String {
        self.node("Cast", &[x], vec![Attribute::int("to", Element::F32.code().into())])
    }

    /// The features as `[rows, width]`. The operators are those that are alike in every opset.
    fn pool(&mut self, features: &Features) -> String {
        let (mut x, width) = (self.float(&features.name), features.dims[features.axis]);
        if count(&features.dims) > width {
            let first = Vec::from_iter(features.batch_axis.into_iter().chain([features.axis]));
            let others = (0..features.dims.len()).filter(|axis| !first.contains(axis));
            let axes = first.iter().copied().chain(others).map(|axis| axis as i64);
            x = self.node("Transpose", &[&x], vec![Attribute::ints("perm", axes)]);
            // The places stay as free as the model has them.
            let rows = if features.batch_axis.is_some() { 0.0 } else { 1.0 };
            x = self.reshape(&x, &[rows, width as f32, -1.0]);
            x = match &features.mask {
                Some(mask) => self.masked_mean(&x, mask),
                None => self.node("GlobalAveragePool", &[&x], vec![]),
            };
        }
        self.reshape(&x, &[-1.0, width as f32])
    }

    fn masked_mean(&mut self, x: &str, input: &Input) -> String {
        let to_bool = Attribute::int("to", Element::Bool.code().into());
        let mut mask = self.node("Cast", &[&input.name], vec![to_bool]);
        if is_padding(input) {
            mask = self.node("Not", &[&mask], vec![]);
        }
        if input.batch_axis > 0 {
            let others = (0..=input.shape.len()).filter(|&axis| axis != input.batch_axis);
            let axes = [input.batch_axis].into_iter().chain(others).map(|axis| axis as i64);
            mask = self.node("Transpose", &[&mask], vec![Attribute::ints("perm", axes)]);
        }
        let mask = self.float(&mask);
        let mask = self.reshape(&mask, &[0.0, 1.0, -1.0]);
        let kept = self.node("Mul", &[x, &mask], vec![]);
        let [total, share] = [kept, mask].map(|it| self.node("GlobalAveragePool", &[&it], vec![]));
        let least = self.tensor("/head/least", Element::F32, &[], &[1e-9]);
        let share = self.node("Max", &[&share, &least], vec![]);
        self.node("Div", &[&total, &share], vec![])
    }
}

impl Onnx {
    /// Puts a fresh dense layer in place of the last, or after the output if that is no layer's.
    /// Gives the names of its tensors, and a notice of what was done.
    pub(crate) fn replace_head(
        &mut self,
        outputs: usize,
        options: &Options,
    ) -> Result<(Vec<String>, String)> {
        ensure!(outputs > 0, "a head needs at least one output");
        let ending = Ending::of(self);
        let features = self.features(&ending, options)?;
        let squashing = ending.squashing.filter(|_| options.task != Some(Task::Regression));
        let is_log = ending.path.iter().any(|it| it.is(&["Log", "LogSoftmax"]));
        let squashing = squashing.and_then(|_| match options.task {
            Some(Task::MultiLabel) => Some(("Sigmoid", vec![])),
            _ if outputs == 1 => None,
            _ if is_log => Some(("LogSoftmax", vec![Attribute::int("axis", 1)])),
            _ => Some(("Softmax", vec![Attribute::int("axis", 1)])),
        });
        let (is_replaced, width) = (ending.layer.is_some(), features.dims[features.axis]);

        let old = self.graph.output.remove(0);
        let kept = Port::new(&features.name, Element::F32, None);
        self.graph.output.insert(0, kept.declaration());
        self.graph.prune();
        let names = Names::of(&self.graph);
        let mut new = Addition { names, nodes: Vec::new(), tensors: Vec::new() };
        let mut weights = zeros(count(&[outputs, width]))?;
        lora::as_linear("head.weight", width, options.seed, &mut weights)?;
        let weight = new.tensor("head.weight", Element::F32, &[outputs, width], &weights);
        let bias = new.tensor("head.bias", Element::F32, &[outputs], &vec![0.0; outputs]);
        let pooled = new.pool(&features);
        let mut last =
            new.node("Gemm", &[&pooled, &weight, &bias], vec![Attribute::int("transB", 1)]);
        if let Some((op, attributes)) = squashing {
            last = new.node(op, &[&last], attributes);
        }
        let name = new.names.fresh(if is_replaced { &old.name } else { "logits" });
        new.nodes.push(Node::new("Identity", &[&last], &name, vec![]));

        let inputs = self.inputs();
        let batch = inputs.first().and_then(|it| it.dims.as_ref()?.get(it.batch_axis()).cloned());
        let dims = Some(vec![batch.unwrap_or(Dim::Unknown), Dim::Fixed(outputs)]);
        self.graph.output[0] = Port::new(&name, Element::F32, dims).declaration();
        self.graph.node.extend(new.nodes);
        self.graph.initializer.extend(new.tensors);
        let place = if is_replaced { "replaces the last layer" } else { "follows the output" };
        let pooling = match features.mask {
            _ if count(&features.dims) == width => String::new(),
            Some(mask) if is_padding(&mask) => format!(", averaged where {} is zero", mask.name),
            Some(mask) => format!(", averaged where {} is not zero", mask.name),
            None => format!(", averaged over {} places", count(&features.dims) / width),
        };
        let notice =
            format!("a fresh head with {outputs} outputs {place}, on {width} features{pooling}");
        Ok((vec![weight, bias], notice))
    }

    fn features(&self, ending: &Ending, options: &Options) -> Result<Features> {
        let mut name = ending.layer.map_or(ending.logits(), |layer| layer.input(0));
        let (network, graph) = (Network::by_rows(self, options)?, Graph::new());
        let walk = network.lower(&network.bind(&graph)?, Statistics::Stored, &[name])?;
        let (mut tensor, (row, _)) = (walk.get(name)?, network.row(&walk, name)?);
        // A layer for each step of a sequence may have the steps folded into the batch.
        let maker =
            self.graph.makers().get(name).copied().filter(|it| it.is(&["Reshape", "Flatten"]));
        if let Some(maker) = maker.filter(|_| network.batch_axis(name, &tensor).is_none()) {
            let before = walk.get(maker.input(0))?;
            if before.dims.last() == tensor.dims.last() {
                (name, tensor) = (maker.input(0), before);
            }
        }
        // Whatever made the tensor left its channels innermost.
        let axis = match ending.layer {
            Some(layer) => tensor.axis(if layer.is(&["Conv"]) { 1 } else { -1 })?,
            None => tensor.innermost().map_or(tensor.axis(-1), Ok)?,
        };
        let places = row.len() / tensor.dims[axis];
        let is_mask =
            |name: &str| ["mask", "pad"].iter().any(|it| name.to_lowercase().contains(it));
        let masks = network.rows.inputs.iter().filter(|it| is_mask(&it.name) && places > 1);
        let mask = match Vec::from_iter(masks.filter(|it| count(&it.shape) == places))[..] {
            [] => None,
            [mask] => Some(mask.clone()),
            [a, b, ..] => bail!("either {} or {} could be the mask to pool by", a.name, b.name),
        };
        let batch_axis = network.batch_axis(name, &tensor).filter(|&it| it != axis);
        let is_apart = batch_axis.is_some() || places == 1 || network.rows.fixed == Some(1);
        ensure!(is_apart, "--head cannot pool {name}, whose batch is merged with another axis");
        Ok(Features { name: name.into(), dims: tensor.dims, batch_axis, axis, mask })
    }

    /// Makes a quantized last layer one of floats, and stops rounding between it and the output.
    /// Says whether there was one.
    pub(crate) fn dequantize_head(&mut self) -> Result<bool> {
        let (ending, makers) = (Ending::of(self), self.graph.makers());
        let is_quantized =
            |name: &&str| makers.get(name).is_some_and(|it| it.is(&["DequantizeLinear"]));
        let wanted = Vec::from_iter(ending.stored().into_iter().filter(is_quantized));
        if wanted.is_empty() {
            return Ok(false);
        }
        let (mut floats, mut renamed) = (Vec::new(), HashMap::new());
        for (&name, array) in wanted.iter().zip(self.evaluate(&wanted)?) {
            let integers = makers[name].input(0).to_owned();
            floats.push((Tensor::new(name, array.element, &array.shape, &array.values), integers));
        }
        for pair in ending.path.windows(2) {
            if pair[0].is(&["DequantizeLinear"]) && pair[1].is(&["QuantizeLinear"]) {
                renamed.insert(pair[0].first_output().to_owned(), pair[1].input(0).to_owned());
            }
        }
        self.graph.node.retain(|node| floats.iter().all(|it| it.0.name != node.first_output()));
        for node in &mut self.graph.node {
            if let Some(source) = renamed.get(node.first_output()) {
                *node = Node::new("Identity", &[source], node.first_output(), vec![]);
            }
        }
        self.graph.prune();
        // Each takes the name that it had as integers, which is its own.
        let mut names = Names::of_values(&self.graph);
        for (mut tensor, integers) in floats {
            let name = names.fresh(integers.trim_end_matches("_quantized"));
            let inputs = self.graph.node.iter_mut().flat_map(|node| &mut node.input);
            inputs.filter(|it| **it == tensor.name).for_each(|it| it.clone_from(&name));
            tensor.name = name;
            self.graph.initializer.push(tensor);
        }
        Ok(true)
    }
}
