//! Takes out the nodes that no output and no outfeed needs.

use alloc::{vec, vec::Vec};

use super::{Function, Value};

pub(super) fn prune(Function { graph, flat, outputs, .. }: &mut Function) {
    let mut is_needed = vec![false; graph.nodes.len()];
    flat.iter().chain(&*outputs).for_each(|value| is_needed[value.0] = true);
    for value in graph.values().rev() {
        // An operation writes all of its results.
        if graph.results(value).any(|result| is_needed[result.0]) || graph[value].has_effect() {
            graph.results(value).chain(graph.reads(value)).for_each(|it| is_needed[it.0] = true);
        }
    }

    let mut kept_before = Vec::from([0]);
    for (index, &is_needed) in is_needed.iter().enumerate() {
        kept_before.push(kept_before[index] + usize::from(is_needed));
    }
    let renumber = |value: &mut Value| value.0 = kept_before[value.0];
    let mut is_needed = is_needed.into_iter();
    graph.nodes.retain(|_| is_needed.next() == Some(true));
    for node in &mut graph.nodes {
        node.operands.iter_mut().for_each(renumber);
        node.unshared_before = kept_before[node.unshared_before];
    }
    graph.branches.0.iter_mut().for_each(|branch| renumber(&mut branch.selector));
    flat.iter_mut().chain(outputs).for_each(renumber);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::testing::{Compared, compare, compare_at_random};

    #[test]
    fn it_leaves_only_what_the_outputs_need() {
        let Compared { before, after, .. } = compare(prune, |g, x| {
            let (unused, used) = (g.exp(x)?, g.neg(x)?);
            g.log(unused).and_then(|_| g.tanh(used))
        });
        assert_eq!((&*before, &*after), ("exp neg log tanh", "neg tanh"));
    }

    #[test]
    fn it_changes_no_bit() {
        compare_at_random(prune);
    }
}
