//! Questions about a file's graph, and small edits to it.

use std::collections::{HashMap, HashSet};

use crate::proto::{Entry, Graph, Node, Tensor, ValueInfo};

pub fn lookup<'a>(entries: &'a [Entry], key: &str) -> Option<&'a str> {
    entries.iter().find(|entry| entry.key == key).map(|entry| &*entry.value)
}

impl Node {
    /// The name of an input, which is empty if it is left out.
    pub fn input(&self, index: usize) -> &str {
        self.input.get(index).map_or("", String::as_str)
    }

    pub fn first_output(&self) -> &str {
        self.output.first().map_or("", String::as_str)
    }

    pub fn is(&self, ops: &[&str]) -> bool {
        ops.contains(&&*self.op_type)
    }

    /// What a message calls it.
    pub fn label(&self) -> &str {
        if self.name.is_empty() { self.first_output() } else { &self.name }
    }

    /// The tensors that it reads, in its graphs too.
    pub fn reads(&self) -> Vec<&str> {
        let mut names = Vec::from_iter(self.input.iter().map(String::as_str));
        for graph in self.graphs() {
            names.extend(graph.node.iter().flat_map(Node::reads));
            names.extend(graph.output_names());
        }
        names.retain(|name| !name.is_empty());
        names
    }
}

impl Graph {
    /// Every node. Those of a subgraph come before the node that holds it.
    pub fn nodes(&self) -> Vec<&Node> {
        self.node
            .iter()
            .flat_map(|node| node.graphs().flat_map(Self::nodes).chain([node]))
            .collect()
    }

    /// Visits this graph, and then each within it.
    pub fn each_mut<E>(
        &mut self,
        visit: &mut impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        visit(self)?;
        self.subgraphs_mut().try_for_each(|graph| graph.each_mut(visit))
    }

    pub fn subgraphs_mut(&mut self) -> impl Iterator<Item = &mut Self> {
        let attributes = self.node.iter_mut().flat_map(|node| &mut node.attribute);
        attributes.filter_map(|attribute| attribute.g.as_deref_mut())
    }

    /// The inputs that must be given. Old files list their initializers as inputs too.
    pub fn given(&self) -> Vec<&ValueInfo> {
        let stored = self.stored();
        self.input.iter().filter(|input| !stored.contains_key(&*input.name)).collect()
    }

    pub fn stored(&self) -> HashMap<&str, &Tensor> {
        self.initializer.iter().map(|tensor| (&*tensor.name, tensor)).collect()
    }

    /// The node that makes each tensor.
    pub fn makers(&self) -> HashMap<&str, &Node> {
        let nodes = self.nodes().into_iter();
        let made = nodes.flat_map(|node| node.output.iter().map(move |name| (&**name, node)));
        made.filter(|(name, _)| !name.is_empty()).collect()
    }

    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.output.iter().map(|output| &*output.name)
    }

    /// The tensors that go into making the `wanted` ones, and those too.
    pub fn needed<'a>(&'a self, wanted: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
        self.needed_through(wanted, |_| true)
    }

    /// The same, by way of only those nodes that `pass`.
    pub fn needed_through<'a>(
        &'a self,
        wanted: impl IntoIterator<Item = &'a str>,
        pass: impl Fn(&Node) -> bool,
    ) -> HashSet<&'a str> {
        let mut needed = HashSet::from_iter(wanted);
        for node in self.node.iter().rev().filter(|node| pass(node)) {
            if node.output.iter().any(|name| needed.contains(&**name)) {
                needed.extend(node.reads());
            }
        }
        needed
    }

    /// The tensors whose values depend on the inputs' values, and not just on their shapes.
    pub fn varying(&self) -> HashSet<&str> {
        let mut varying = HashSet::from_iter(self.given().into_iter().map(|input| &*input.name));
        // What a loop carries is taken to vary. Its first two inputs count and end its turns.
        let bodies = self.nodes().into_iter().flat_map(Node::graphs);
        varying.extend(bodies.flat_map(|body| body.input.iter().skip(2).map(|it| &*it.name)));
        for node in self.nodes().into_iter().filter(|node| !node.is(&["Shape", "Size"])) {
            let reads = node.reads();
            let count = if node.is(&["CastLike"]) { 1 } else { reads.len() };
            if reads.iter().take(count).any(|name| varying.contains(name)) {
                varying.extend(node.output.iter().map(String::as_str).filter(|it| !it.is_empty()));
            }
        }
        varying
    }

    /// The tensors that reach a recurrent layer with their axes in place, and so have the batch second.
    pub fn time_major(&self) -> HashSet<&str> {
        const IN_PLACE: &[&str] = &[
            "Identity",
            "Cast",
            "Add",
            "Sub",
            "Mul",
            "Div",
            "MatMul",
            "Relu",
            "Tanh",
            "LayerNormalization",
        ];
        let (stored, mut names) = (self.stored(), HashSet::new());
        for node in self.node.iter().rev() {
            let is_embedding = node.is(&["Gather"]) && stored.contains_key(node.input(0));
            if node.is(&["RNN", "GRU", "LSTM"]) {
                let is_time_major = node.attribute("layout").is_none_or(|it| it.i != Some(1));
                names.extend(
                    [0, 5, 6].map(|at| node.input(at)).into_iter().filter(|_| is_time_major),
                );
            } else if (node.is(IN_PLACE) || is_embedding) && names.contains(node.first_output()) {
                names.extend(node.input.iter().map(String::as_str));
            }
        }
        names
    }

    /// Takes out what no output needs.
    pub fn prune(&mut self) {
        let given = self.given().into_iter().map(|input| &*input.name);
        let needed = self.needed(self.output_names().chain(given));
        let needed = HashSet::<String>::from_iter(needed.into_iter().map(String::from));
        self.node.retain(|node| node.output.iter().any(|name| needed.contains(name)));
        self.initializer.retain(|tensor| needed.contains(&tensor.name));
        self.input.retain(|input| needed.contains(&input.name));
        self.value_info.retain(|info| needed.contains(&info.name));
    }
}
