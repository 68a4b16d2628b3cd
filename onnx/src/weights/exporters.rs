//! What exporters leave in a file about the model that it was.

use std::collections::HashMap;

use crate::{
    Onnx,
    graph::lookup,
    proto::{Entry, Graph, Node, Tensor},
};

const SIGNATURE: &str = "pkg.torch.export.ExportedProgram.graph_signature";
const SCOPES: &str = "pkg.torch.onnx.name_scopes";

/// What TensorFlow calls the steps within a layer.
const STEPS: &[&str] = &["BiasAdd", "Cast", "Conv2D", "MatMul", "Tensordot", "batchnorm", "while"];

pub struct Provenance<'m> {
    /// Whether each of a PyTorch module's tensors is a parameter, by its name.
    is_parameter: HashMap<&'m str, bool>,
    notes: HashMap<&'m str, &'m [Entry]>,
    /// The true path of each layer whose nodes' names show another.
    paths: HashMap<String, &'m str>,
    is_ours: bool,
    pub is_pytorch: bool,
    pub is_tensorflow: bool,
}

/// The items of a Python list of strings.
fn quoted(list: &str) -> impl DoubleEndedIterator<Item = &str> {
    Vec::from_iter(list.split('\'').skip(1).step_by(2)).into_iter()
}

/// A path with dots, and then those that it is in, up to a depth that real ones have.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| Some(path.rsplit_once('.')?.0)).take(32)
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
            paths: HashMap::new(),
            is_ours: onnx.header.producer_name == "tallygrad",
            is_pytorch: onnx.header.producer_name == "pytorch",
            is_tensorflow: onnx.header.producer_name.contains("2onnx"),
        };
        // Keras gives the exporter all its weights as constants.
        if !onnx.graph.initializer.iter().any(|it| provenance.is_weight(it) == Some(true)) {
            provenance.is_parameter.clear();
        }
        if provenance.is_pytorch {
            provenance.learn_paths(&onnx.graph);
        }
        provenance
    }

    /// The older exporter's node names skip modules that are never called, and do not show whether a
    /// list is in a module of its own name. A tensor that a node reads has the whole path.
    fn learn_paths(&mut self, graph: &'m Graph) {
        let stored = graph.stored();
        for node in graph.node.iter().filter(|node| module(node).is_none()) {
            let Some(scope) = self.scope(node) else { continue };
            for name in node.input.iter().filter(|name| stored.contains_key(&***name)) {
                let own = scope.rsplit('.').next();
                let path = ancestors(name).find(|it| it.rsplit('.').next() == own);
                for (shown, path) in ancestors(&scope).zip(path.into_iter().flat_map(ancestors)) {
                    if shown.rsplit('.').next() != path.rsplit('.').next() {
                        break;
                    }
                    self.paths.entry(shown.into()).or_insert(path);
                }
            }
        }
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
        if self.is_ours {
            // A fresh head's constants are named as its nodes are.
            return Some(!tensor.name.starts_with("/head/") && !tensor.name.contains(".running_"));
        }
        Some(self.sources(tensor)?.iter().any(|name| self.is_parameter[name]))
    }

    /// The layer that a node is in, with dots between its parts.
    pub fn layer(&self, node: &Node) -> Option<String> {
        if let Some(module) = module(node) {
            return Some(module.to_owned()).filter(|it| !it.is_empty());
        }
        let scope = self.scope(node)?;
        let known = ancestors(&scope).find_map(|it| Some((it.len(), self.paths.get(it)?)));
        Some(known.map_or(scope.clone(), |(len, path)| format!("{path}{}", &scope[len..])))
    }

    /// The layer that a node's name shows.
    fn scope(&self, node: &Node) -> Option<String> {
        // Converters join the names of fused nodes with semicolons.
        let path = node.name.rsplit(';').next()?.rsplit_once('/')?.0;
        let parts = Vec::from_iter(path.split('/').filter(|part| !part.is_empty()));
        // PyTorch names a list's item after the list, and Keras starts with the model's name.
        let is_own = |at: &usize| {
            let rest = parts.get(at + 1).and_then(|next| next.strip_prefix(parts[*at]));
            !rest.is_some_and(|it| it.starts_with('.'))
        };
        let first = usize::from(self.is_tensorflow && parts.len() > 1);
        let own = (first..parts.len()).filter(is_own).map(|at| parts[at]);
        let own = Vec::from_iter(own.take_while(|part| !STEPS.contains(part)));
        Some(own.join(".")).filter(|it| !it.is_empty())
    }
}
