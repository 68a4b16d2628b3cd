//! Which of a file's initializers are weights. ONNX does not say, so this goes by what the exporter
//! noted, by how each is used, and last by its name and values.

mod exporters;
mod guess;
mod sharing;
mod uses;

use std::collections::HashMap;

use tallygrad_core::program::covers;

pub use self::sharing::transpose;
use self::{
    exporters::Provenance,
    guess::Guess,
    uses::{Use, uses},
};
use crate::{
    Element, Onnx,
    ending::Ending,
    proto::{Node, Tensor},
};

/// A tensor that a model stores.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stored {
    /// Its name in the file.
    pub name: String,
    /// The layer that it belongs to, if the file shows that and its name does not.
    pub layer: Option<String>,
    /// Its type in the file.
    pub element: Element,
    /// Its dimensions in the file.
    pub shape: Vec<usize>,
    /// What training does to it.
    pub role: Role,
    /// The weight that it is a copy or the transpose of, and that is trained in its place.
    pub tied_to: Option<String>,
    /// Whether it is that weight's transpose.
    pub(crate) is_turned: bool,
    pub(crate) is_matrix: bool,
    pub(crate) is_table: bool,
    /// The row of a table that gets no gradient from being looked up.
    pub(crate) padding: Option<usize>,
    /// Whether its role rests on little evidence.
    pub(crate) is_guess: bool,
}

/// What training does to a [`Stored`] tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It is trained, unless it is frozen.
    ///
    /// It is what PyTorch's default exporter marks as a parameter, or as computed from one. In
    /// other files it is a filter, a matrix, a bias, a gain or an embedding, and a tensor that is
    /// only added or multiplied is judged by its name and values.
    ///
    /// Tied weights stay tied, also where PyTorch stored a second, transposed copy. Tensors that an
    /// exporter merged only because they were equal are trained apart, and exported apart. If just
    /// one row of an embedding is all zeros, it is taken for PyTorch's `padding_idx`, and gets no
    /// gradient.
    Weight,
    /// A batch norm's running mean or variance, which changes only if that is asked for.
    Statistic,
    /// A weight that was rounded to integers, or whose results are, and stays as it is.
    ///
    /// The fixed part of a quantized (QDQ) model runs on 8-bit integers: its convolutions, plain or
    /// depthwise, its products, pools and sums, each with its bias and its ReLU or clip. Any other
    /// layer runs on floats, and so does a whole model with more than 2,097,152 quantized weights.
    /// Beside another runtime, a sum can fall on the other side of a rounding, and later layers
    /// carry that step on.
    Quantized,
    /// Anything else: a scale, a mask, positions, a shape.
    ///
    /// That includes what is subtracted or divides, and what scales a raw input.
    Constant,
}

impl Stored {
    pub(crate) fn constant(tensor: &Tensor) -> Self {
        Self {
            name: tensor.name.clone(),
            layer: None,
            element: tensor.element(),
            shape: tensor.shape().unwrap_or_default(),
            role: Role::Constant,
            tied_to: None,
            is_turned: false,
            is_matrix: false,
            is_table: false,
            padding: None,
            is_guess: false,
        }
    }

    /// Whether a pattern of [`covers`] means it, by its own name or its layer's.
    pub(crate) fn is_named(&self, pattern: &str) -> bool {
        let own = if self.shape.len() > 1 { "weight" } else { "bias" };
        let in_layer = |layer: &String| covers(pattern, &format!("{layer}.{own}"));
        covers(pattern, &self.name) || self.layer.as_ref().is_some_and(in_layer)
    }
}

const ROUNDING: &[&str] = &["QuantizeLinear", "DynamicQuantizeLinear"];

/// Whether it is one that an export of ours scales by.
pub fn is_scaling(name: &str) -> bool {
    name.starts_with("scaling.") && (name.contains(".shift") || name.contains(".divisor"))
}

/// The one row of an embedding that is all zeros, as PyTorch keeps that of its `padding_idx`.
fn padding_row(table: &Tensor) -> Option<usize> {
    let (&[_, width @ (2..)], values) = (&table.dims[..], table.values()) else { return None };
    let rows = values.chunks(width as usize).enumerate();
    let mut zeros = rows.filter(|(_, row)| row.iter().all(|&it| it == 0.0)).map(|(at, _)| at);
    zeros.next().filter(|_| zeros.next().is_none())
}

/// The initializers that the first output needs.
pub fn tensors(onnx: &Onnx) -> Vec<Stored> {
    let (graph, provenance) = (&onnx.graph, Provenance::of(onnx));
    let (needed, uses, makers) = (graph.needed([onnx.first_output()]), uses(graph), graph.makers());
    let reached = graph.needed_through([Ending::of(onnx).output], |it| !it.is(ROUNDING));
    let (mut all, mut weights) = (Vec::new(), Vec::new());
    for tensor in graph.initializer.iter().filter(|it| needed.contains(&*it.name)) {
        let name = &tensor.name;
        let (used, reader) =
            uses.get(&**name).map_or((Use::Setting, None), |it| (it.0, Some(it.1)));
        let can_train = tensor.element().is_float() && tensor.check().is_ok() && tensor.len() > 0;
        let (role, is_guess) = match used {
            Use::Quantized => (Role::Quantized, false),
            _ if !can_train || is_scaling(name) => (Role::Constant, false),
            Use::Setting if provenance.is_weight(tensor) != Some(true) => (Role::Constant, false),
            Use::Statistic => (Role::Statistic, false),
            _ => {
                let stated = provenance.is_weight(tensor).map(Guess::Sure);
                let is_added = reader.is_some_and(|it| it.is(&["Add"]));
                let guess = stated.unwrap_or_else(|| guess::is_weight(tensor, used, is_added));
                let (Guess::Sure(is_weight) | Guess::Unsure(is_weight)) = guess;
                let role = if is_weight { Role::Weight } else { Role::Constant };
                (role, matches!(guess, Guess::Unsure(_)))
            }
        };
        let role =
            if role == Role::Weight && !reached.contains(&**name) { Role::Quantized } else { role };
        weights.extend((role == Role::Weight).then_some(tensor));
        let layer = reader.filter(|_| role != Role::Constant && !provenance.has(name));
        let layer = layer.and_then(|reader| layer_of(reader, &provenance, &makers));
        let layer = exporters::keras_layer(name).map(String::from).or(layer);
        let is_table = role == Role::Weight && reader.is_some_and(|it| it.is(&["Gather"]));
        all.push(Stored {
            layer: layer.filter(|layer| !covers(layer, name)),
            role,
            is_matrix: used == Use::Matrix && tensor.dims.len() == 2,
            is_table,
            padding: (is_table && provenance.is_pytorch).then(|| padding_row(tensor)).flatten(),
            is_guess,
            ..Stored::constant(tensor)
        });
    }
    if provenance.is_pytorch {
        let ties = sharing::ties(weights, &provenance);
        for tensor in &mut all {
            if let Some(&(first, is_turned)) = ties.get(&*tensor.name) {
                (tensor.tied_to, tensor.is_turned) = (Some(first.into()), is_turned);
            }
        }
    }
    all
}

/// A converter may name the node that adds a bias itself. It is in the layer of the product.
fn layer_of(
    reader: &Node,
    provenance: &Provenance,
    makers: &HashMap<&str, &Node>,
) -> Option<String> {
    let mut before = reader.input.iter().filter_map(|name| makers.get(&**name));
    let product = before.find(|it| reader.is(&["Add"]) && it.is(&["MatMul", "Conv"]));
    provenance.layer(reader).or_else(|| provenance.layer(product?))
}
