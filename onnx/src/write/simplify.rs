//! Finds again what the builder made of several operations, where ONNX has one.

use std::collections::{BTreeMap, BTreeSet};

use tallygrad_core::{
    DType,
    program::lifted::{Lifted, Node, Step},
};

pub(super) fn simplify(lifted: &mut Lifted) {
    share(lifted);
    for at in 0..lifted.nodes.len() {
        let (before, [node, ..]) = lifted.nodes.split_at_mut(at) else { break };
        for step in &mut node.steps {
            if let Some((name, operands)) = simpler(before, step) {
                (step.name, step.operands) = (name, operands);
            }
        }
    }
    prune(lifted);
}

/// Empties the nodes that nothing reads any more.
fn prune(Lifted { nodes, branches, outputs }: &mut Lifted) {
    let mut read = BTreeSet::from_iter(branches.iter().map(|branch| branch.selector));
    read.extend(&*outputs);
    for (at, node) in nodes.iter_mut().enumerate().rev() {
        if !read.contains(&at) {
            node.steps.clear();
        }
        read.extend(node.steps.iter().flat_map(|step| &step.operands));
    }
}

/// Each read of an argument, or under another shape, is a node. This makes equal ones the same.
fn share(Lifted { nodes, branches, outputs }: &mut Lifted) {
    let (mut firsts, mut same) = (BTreeMap::new(), Vec::new());
    for (at, Node { ty, steps }) in nodes.iter_mut().enumerate() {
        steps.iter_mut().flat_map(|step| &mut step.operands).for_each(|it| *it = same[*it]);
        same.push(match &steps[..] {
            [Step { name: "argument" | "reshape", words, operands, .. }] => {
                *firsts.entry((words.clone(), operands.clone(), ty.to_string())).or_insert(at)
            }
            _ => at,
        });
    }
    let selectors = branches.iter_mut().map(|branch| &mut branch.selector);
    selectors.chain(outputs).for_each(|it| *it = same[*it]);
}

/// The operands of a node, if it is just the operation of this name.
pub(super) fn operands_of<'a>(node: &'a Node, name: &str) -> Option<&'a [usize]> {
    match &node.steps[..] {
        [step] if step.name == name => Some(&step.operands),
        _ => None,
    }
}

fn simpler(nodes: &[Node], step: &Step) -> Option<(&'static str, Vec<usize>)> {
    match (step.name, &step.operands[..]) {
        ("relu", &[a, b]) if a == b => Some(("relu", vec![a])),
        ("either", &[a, b]) => {
            match (operands_of(&nodes[a], "when")?, operands_of(&nodes[b], "unless")?) {
                (&[mask, a], &[other, b]) if mask == other => Some(("select", vec![mask, a, b])),
                _ => None,
            }
        }
        ("conv2d_image_gradient" | "grouped_conv_image_gradient", &[images, filter]) => {
            let source = operands_of(&nodes[filter], "transpose")?[0];
            let is_swap = nodes[filter].steps[0].words.starts_with(&[0, 1, 3, 2]);
            is_swap.then(|| ("conv_transposed", vec![images, source]))
        }
        ("not", &[x]) => match operands_of(&nodes[x], "not")? {
            &[mask] if nodes[mask].ty.dtype == DType::Bool => Some(("cast", vec![mask])),
            _ => None,
        },
        _ => None,
    }
}
