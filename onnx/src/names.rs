//! Names for new values and nodes, which ONNX wants to be unlike all others.

use std::collections::{BTreeMap, BTreeSet};

use crate::proto::Graph;

/// The names that are taken, each with the last number that was put after it.
pub struct Names(BTreeMap<String, usize>);

impl Names {
    pub fn new(taken: impl IntoIterator<Item = String>) -> Self {
        Self(taken.into_iter().map(|name| (name, 0)).collect())
    }

    /// Those of a graph's values and nodes.
    pub fn of(graph: &Graph) -> Self {
        Self::new(names_in(graph))
    }

    /// Only those of its own values. A tensor may share a name with a node, and keeps its name when it
    /// comes out of a subgraph.
    pub fn of_values(graph: &Graph) -> Self {
        let inputs = graph.input.iter().map(|input| &*input.name);
        let all = graph.makers().into_keys().chain(graph.stored().into_keys()).chain(inputs);
        Self::new(all.map(String::from))
    }

    /// Takes `stem`, or else `stem_1`, `stem_2` and so on.
    pub fn fresh(&mut self, stem: &str) -> String {
        let mut name = stem.to_owned();
        while self.0.contains_key(&name) {
            let count = self.0.entry(stem.to_owned()).or_default();
            *count += 1;
            name = format!("{stem}_{count}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}

/// The names of all the values and nodes in a graph, and in the graphs inside it.
fn names_in(graph: &Graph) -> BTreeSet<String> {
    let mut names = BTreeSet::from_iter(graph.input.iter().map(|input| input.name.clone()));
    names.extend(graph.initializer.iter().map(|tensor| tensor.name.clone()));
    for node in &graph.node {
        names.extend(node.output.iter().chain([&node.name]).cloned());
        names.extend(node.graphs().flat_map(names_in));
    }
    names
}
