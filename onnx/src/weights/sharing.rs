//! Undoes what exporters do to sharing. They store tensors once if they happen to be equal, and a
//! tied one again for each use that they transpose or reorder it for.

use std::collections::{HashMap, HashSet};

use tallygrad_core::{Result, program::covers};

use super::{
    exporters::{Provenance, is_made_up, module},
    guess::is_uniform,
    uses::{Use, uses},
};
use crate::{
    Onnx,
    message::ensure,
    names::Names,
    proto::{Graph, Node, Tensor},
};

/// The most elements in a tensor that the default exporter and converters merge with an equal one.
const MOST_MERGED: usize = 1024;

impl Onnx {
    /// Gives every tensor of the original model an initializer of its own, in the main graph.
    pub(crate) fn separate(&mut self) -> Result<()> {
        self.check_copies()?;
        let mut names = self.hoist();
        match &*self.header.producer_name {
            "pytorch" => self.store_copies(),
            "tallygrad" => {}
            _ => self.store_constants(),
        }
        self.split_merged(&mut names);
        Ok(())
    }

    /// Moves the subgraphs' initializers to the main graph, and gives the names that are then taken.
    pub(crate) fn hoist(&mut self) -> Names {
        let (mut names, mut hoisted) = (Names::of_values(&self.graph), Vec::new());
        self.graph.subgraphs_mut().for_each(|graph| hoist(graph, &mut names, &mut hoisted));
        self.graph.initializer.extend(hoisted);
        names
    }

    /// Refuses a model that would be too large with every copy that could be made here.
    fn check_copies(&self) -> Result<()> {
        let stored = self.graph.stored();
        let bytes = |node: &Node, name: &String| match stored.get(&**name).map(|it| it.len()) {
            Some(len) if len <= MOST_MERGED || node.is(&["Identity"]) => len.saturating_mul(4),
            _ => 0,
        };
        let all =
            self.graph.node.iter().flat_map(|node| node.input.iter().map(|it| bytes(node, it)));
        let fits = all.fold(0, usize::saturating_add) <= Self::MAX_BYTES;
        ensure!(fits, "the copies of its tensors come to more than the limit of 2 GiB");
        Ok(())
    }

    /// Some tools write weights as `Constant` nodes. In PyTorch's files and ours those are constants.
    fn store_constants(&mut self) {
        let uses = uses(&self.graph);
        let weight = |node: &Node| {
            let (name, value) = (node.first_output(), node.attribute("value")?.t.as_deref()?);
            let is_layers = node.is(&["Constant"]) && uses.get(name)?.0 >= Use::Statistic;
            let is_stored = is_layers && node.attribute.len() == 1 && value.element().is_float();
            is_stored.then(|| Tensor { name: name.into(), ..value.clone() })
        };
        self.store(self.graph.node.iter().filter_map(weight).collect());
    }

    /// Puts initializers in place of the nodes that made tensors of their names.
    fn store(&mut self, tensors: Vec<Tensor>) {
        let names = HashSet::<&str>::from_iter(tensors.iter().map(|it| &*it.name));
        self.graph.node.retain(|node| !names.contains(node.first_output()));
        self.graph.initializer.extend(tensors);
    }

    /// PyTorch's older exporter writes a tensor that equals another as an `Identity` of that.
    fn store_copies(&mut self) {
        let (stored, mut copies) = (self.graph.stored(), Vec::new());
        for node in self.graph.node.iter().filter(|node| node.is(&["Identity"])) {
            let name = node.first_output();
            let is_named = !name.starts_with('/') && self.graph.output_names().all(|it| it != name);
            let copy = |&tensor: &&Tensor| Tensor { name: name.into(), ..tensor.clone() };
            copies.extend(stored.get(node.input(0)).filter(|_| is_named).map(copy));
        }
        // With a name made up, it can as well be one tensor that was transposed for two uses. It is
        // taken for that, unless it is blank or whole layers are copies.
        let is_blank = |it: &Tensor| is_uniform(&it.values());
        if copies.iter().all(|it| is_made_up(&it.name) || is_blank(it)) {
            copies.retain(is_blank);
        }
        self.store(copies);
    }

    /// Others leave no mark. But layers share by chance what is still all zeros or all ones, and what
    /// the layers of one list were copied with.
    fn split_merged(&mut self, names: &mut Names) {
        let (provenance, uses) = (Provenance::of(self), uses(&self.graph));
        let (stored, mut first_readers) = (self.graph.stored(), HashMap::new());
        let (mut copies, mut renamed) = (HashMap::<_, Tensor>::new(), Vec::new());
        for (index, node) in self.graph.node.iter().enumerate() {
            let Some(layer) = module(node).or(provenance.is_tensorflow.then(|| node.label()))
            else {
                continue;
            };
            for (at, name) in node.input.iter().enumerate() {
                let is_small = |it: &&&Tensor| it.element().is_float() && it.len() <= MOST_MERGED;
                let Some(&tensor) = stored.get(&**name).filter(is_small) else { continue };
                let is_layers = match provenance.is_weight(tensor) {
                    Some(true) => true,
                    _ => uses.get(&**name).is_some_and(|it| it.0 >= Use::Statistic),
                };
                let first = *first_readers.entry(name).or_insert((layer, at));
                let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
                let is_sibling = provenance.is_pytorch && letters(first.0) == letters(layer);
                // A merged tensor has the first of its names, and a tied one the last.
                let sources = provenance.sources(tensor).unwrap_or_default();
                let is_tied = first.0 != layer && sources.iter().any(|it| !covers(first.0, it));
                let is_chance = || is_sibling && first.0 != layer || is_uniform(&tensor.values());
                if is_layers && first != (layer, at) && !is_tied && is_chance() {
                    let copy = copies.entry((name, layer, at)).or_insert_with(|| {
                        let own = format!("{layer}.{}", name.rsplit('.').next().unwrap_or(name));
                        let name = names.fresh(if provenance.has(&own) { &own } else { name });
                        Tensor { name, ..tensor.clone() }
                    });
                    renamed.push((index, at, copy.name.clone()));
                }
            }
        }
        let mut copies = Vec::from_iter(copies.into_values());
        copies.sort_by(|a, b| a.name.cmp(&b.name));
        self.graph.initializer.extend(copies);
        for (index, at, name) in renamed {
            self.graph.node[index].input[at] = name;
        }
    }
}

/// Takes the initializers out of a subgraph. Their names need not be unique until then.
fn hoist(graph: &mut Graph, names: &mut Names, hoisted: &mut Vec<Tensor>) {
    let mut renamed = HashMap::new();
    for mut tensor in std::mem::take(&mut graph.initializer) {
        let name = names.fresh(&tensor.name);
        renamed.insert(std::mem::replace(&mut tensor.name, name.clone()), name);
        hoisted.push(tensor);
    }
    graph.subgraphs_mut().for_each(|inner| hoist(inner, names, hoisted));
    let Ok(()) = graph.each_mut::<std::convert::Infallible>(&mut |graph| {
        let outputs = graph.output.iter_mut().map(|output| &mut output.name);
        for name in graph.node.iter_mut().flat_map(|node| &mut node.input).chain(outputs) {
            if let Some(new) = renamed.get(name) {
                name.clone_from(new);
            }
        }
        Ok(())
    });
}

/// A matrix of `columns`, transposed.
pub fn transpose(values: &[f32], columns: usize) -> Vec<f32> {
    (0..columns).flat_map(|column| values.iter().skip(column).step_by(columns)).copied().collect()
}

/// Those of the `weights` that an exporter computed from the same tensor as another. Each has that
/// other's name, and whether it is its transpose.
pub fn ties<'m>(
    mut weights: Vec<&'m Tensor>,
    provenance: &Provenance<'m>,
) -> HashMap<&'m str, (&'m str, bool)> {
    weights.sort_by_key(|it| is_made_up(&it.name));
    let (mut alike, mut ties) = (HashMap::<_, Vec<&Tensor>>::new(), HashMap::new());
    for weight in weights {
        let (values, sources) = (weight.values(), provenance.sources(weight));
        let tie = |first: &&'m Tensor| {
            let is_same = sources.as_ref().zip(provenance.sources(first)).map(|(a, b)| *a == b);
            let is_equal = weight.dims == first.dims && values == first.values();
            let is_turned = || match weight.dims[..] {
                [rows, columns] if first.dims == [columns, rows] => {
                    transpose(&values, columns as usize) == first.values()
                }
                _ => false,
            };
            // Layers can be equal by chance, but one is hardly another's transpose.
            let is_tied = if is_equal {
                is_same == Some(true)
            } else {
                is_same != Some(false) && is_turned()
            };
            is_tied.then_some((&*first.name, !is_equal))
        };
        let sum = values.iter().map(|it| u64::from(it.to_bits())).fold(0, u64::wrapping_add);
        let earlier = alike.entry((values.len(), sum)).or_default();
        match earlier.iter().rev().take(64).filter(|_| is_made_up(&weight.name)).find_map(tie) {
            Some(tie) => _ = ties.insert(&*weight.name, tie),
            None => earlier.push(weight),
        }
    }
    ties
}
