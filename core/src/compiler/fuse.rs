//! Merges an operation into the one that reads it, where the reader can do both in one go. What is
//! left unread is for pruning to take out.

use super::{
    Function,
    graph::{Graph, Value},
};
use crate::ops::{Op, PerAxis, arrange::Transpose};

pub(super) fn fuse(Function { graph, .. }: &mut Function) {
    for value in graph.values() {
        for position in 0..graph[value].operands.len() {
            if let Some((op, source)) = merged(graph, value, position) {
                let mut operands = graph[value].operands.clone();
                operands[position] = source;
                graph.scope = graph[value].scope;
                if graph.infer(&op, &operands).is_ok_and(|types| types[0] == graph[value].ty) {
                    graph[value].replace(op, &operands);
                }
            }
        }
    }
}

/// An operation that does the work of `reader` and of its operand at `position`, and what it reads
/// in that operand's place. It is used only if it gives the same type.
fn merged(graph: &Graph, reader: Value, position: usize) -> Option<(Op, Value)> {
    let (outer, operand) = (graph[reader].op()?, graph[reader].operands[position]);
    let inner = &graph[graph.owner(operand)];
    let source = *inner.operands.first()?;
    let is_reshaped = inner.ty != graph[operand].ty;
    let op = match (outer, inner.op()?) {
        // x * broadcast(y) = x * y, and one number is the same under any shape.
        (_, Op::Broadcast(_)) if outer.broadcasts() => {
            (!is_reshaped || graph[source].ty.shape.elements() == Some(1)).then_some(outer)?
        }
        _ if is_reshaped => return None,
        // transpose(a) b reads `a` transposed.
        (Op::MatMul(mut product), Op::Transpose(first)) => {
            product.transposed[position] ^= first.axes.iter().eq([1, 0]);
            product.into()
        }
        (Op::BatchMatMul(mut product), Op::Transpose(first)) => {
            let last = first.axes.len() - 1;
            first.axes.iter().eq((0..last - 1).chain([last, last - 1])).then_some(())?;
            product.transposed[position] ^= true;
            product.into()
        }
        (Op::Transpose(second), Op::Transpose(first)) => {
            let axes = second.axes.iter().map(|axis| first.axes.get(axis));
            Transpose { axes: PerAxis::new(axes) }.into()
        }
        _ => return None,
    };
    Some((op, source))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::{
        prune::prune,
        testing::{Compared, compare, compare_at_random},
    };

    fn fuse_and_prune(function: &mut Function) {
        fuse(function);
        prune(function);
    }

    #[test]
    fn a_product_reads_through_transposes() {
        let Compared { before, after, .. } = compare(fuse_and_prune, |g, x| {
            let once = g.transpose(x, &[1, 0])?;
            let twice = g.transpose(once, &[1, 0])?;
            g.matmul(once, twice)
        });
        assert_eq!((&*before, &*after), ("transpose transpose matmul", "matmul"));
    }

    #[test]
    fn the_gradient_of_a_sum_is_not_written_out() {
        let Compared { before, after, .. } = compare(fuse_and_prune, |g, x| {
            let total = g.exp(x).and_then(|y| g.reduce_sum(y, &[0, 1], false))?;
            Ok(g.gradients(total, &[x])?[0].unwrap().value)
        });
        assert_eq!((&*before, &*after), ("exp reduce_sum fill broadcast mul", "exp fill mul"));
    }

    #[test]
    fn it_changes_no_bit() {
        compare_at_random(fuse);
    }
}
