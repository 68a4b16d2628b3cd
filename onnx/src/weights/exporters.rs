//! What exporters leave in a file about the model that it was.

use std::collections::HashMap;

use crate::{
    Onnx,
    graph::lookup,
    proto::{Entry, Node, Tensor},
};

const SIGNATURE: &str = "pkg.torch.export.ExportedProgram.graph_signature";
const SCOPES: &str = "pkg.torch.onnx.name_scopes";

pub struct Provenance<'m> {
    /// Whether each of a PyTorch module's tensors is a parameter, by its name.
    is_parameter: HashMap<&'m str, bool>,
    notes: HashMap<&'m str, &'m [Entry]>,
    pub is_pytorch: bool,
    pub is_tensorflow: bool,
}

/// The items of a Python list of strings.
fn quoted(list: &str) -> impl DoubleEndedIterator<Item = &str> {
    Vec::from_iter(list.split('\'').skip(1).step_by(2)).into_iter()
}

/// Whether an exporter made the name up, for what it computed.
pub fn is_made_up(name: &str) -> bool {
    ["onnx::", "val_", "const_fold"].iter().any(|start| name.starts_with(start))
}

/// The layer of a tensor that Keras gave to PyTorch's exporter, such as `sequential/dense/kernel`.
pub fn keras_layer(name: &str) -> Option<&str> {
    name.split_once("_torch_params.")?.1.rsplit('/').nth(1)
}

/// The path of the module that a node is in, if PyTorch's default exporter recorded it.
pub fn module(node: &Node) -> Option<&str> {
    quoted(lookup(&node.metadata_props, SCOPES)?).nth_back(1)
}

impl<'m> Provenance<'m> {
    pub fn of(onnx: &'m Onnx) -> Self {
        let lines = lookup(&onnx.graph.metadata_props, SIGNATURE).unwrap_or_default().lines();
        let kind = |line: &'m str| Some((quoted(line).next()?, line.contains(": PARAMETER ")));
        let infos = onnx.graph.value_info.iter().chain(&onnx.graph.input);
        let mut provenance = Self {
            is_parameter: lines.filter_map(kind).collect(),
            notes: infos.map(|info| (&*info.name, &*info.metadata_props)).collect(),
            is_pytorch: onnx.header.producer_name == "pytorch",
            is_tensorflow: onnx.header.producer_name.contains("2onnx"),
        };
        // Keras gives the exporter all its weights as constants.
        if !onnx.graph.initializer.iter().any(|it| provenance.is_weight(it) == Some(true)) {
            provenance.is_parameter.clear();
        }
        provenance
    }

    pub fn has(&self, name: &str) -> bool {
        self.is_parameter.contains_key(name)
    }

    /// The module's tensors that an initializer is, or was computed from, if the file says.
    pub fn sources(&self, tensor: &'m Tensor) -> Option<Vec<&'m str>> {
        if self.has(&tensor.name) {
            return Some(vec![&tensor.name]);
        }
        let notes = self.notes.get(&*tensor.name).copied().unwrap_or_default();
        let mut entries = tensor.metadata_props.iter().chain(notes);
        let list = entries.find(|it| it.key.ends_with(".folded_from"))?;
        let sources = quoted(&list.value).filter(|name| self.has(name));
        (!self.is_parameter.is_empty()).then(|| sources.collect())
    }

    /// Whether an initializer comes from a parameter, if the file says.
    pub fn is_weight(&self, tensor: &'m Tensor) -> Option<bool> {
        Some(self.sources(tensor)?.iter().any(|name| self.is_parameter[name]))
    }

    /// The layer that a node is in, with dots between its parts.
    pub fn layer(&self, node: &Node) -> Option<String> {
        if let Some(module) = module(node) {
            return Some(module.to_owned()).filter(|it| !it.is_empty());
        }
        // Converters join the names of fused nodes with semicolons.
        let path = node.name.rsplit(';').next()?.rsplit_once('/')?.0;
        let parts = Vec::from_iter(path.split('/').filter(|part| !part.is_empty()));
        // PyTorch names a list's item after the list, and Keras starts with the model's name.
        let is_own = |at: &usize| {
            let rest = parts.get(at + 1).and_then(|next| next.strip_prefix(parts[*at]));
            !rest.is_some_and(|it| it.starts_with('.'))
        };
        let first = usize::from(self.is_tensorflow && parts.len() > 1);
        let own = Vec::from_iter((first..parts.len()).filter(is_own).map(|at| parts[at]));
        Some(own.join(".")).filter(|it| !it.is_empty())
    }
}
