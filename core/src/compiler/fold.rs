//! Does now what is the same in every run, with the kernels that would have done it then.

use alloc::{vec, vec::Vec};

use super::{
    Function,
    evaluate::run,
    graph::{Graph, Value},
};
use crate::{
    ops::{Input, Op, sources::Fill},
    tensor::DType,
};

/// The most elements that folding reads from one tensor, and that it adds to a program in all.
const BUDGET: usize = 1 << 16;

pub(super) fn fold(Function { graph, .. }: &mut Function) {
    let full = graph.constants().len() + BUDGET;
    for value in graph.values() {
        let ty = graph[value].ty;
        if let Some(words) = evaluate(graph, value, full - graph.constants().len()) {
            let op: Op = match words[..] {
                [value] if ty.dtype == DType::F32 => Fill { value, shape: ty.shape }.into(),
                _ => graph.store(ty, &words).into(),
            };
            graph[value].replace(op, &[]);
        } else if let Some(factor) = times_one(graph, value) {
            graph[value].alias(factor);
        }
        // No later pass has to follow a chain of aliases.
        let owner = graph.owner(value);
        if owner != value {
            graph[value].alias(owner);
        }
    }
}

/// The elements of a node whose operands are all known, unless they are more than those, or than
/// there is `room` for. An operation that fails is left to fail in the run.
fn evaluate(graph: &Graph, value: Value, room: usize) -> Option<Vec<f32>> {
    let node = &graph[value];
    let op = node.op().filter(|_| !node.operands.is_empty() && !node.has_effect())?;
    let known = node.operands.iter().map(|&it| known(graph, it)).collect::<Option<Vec<_>>>()?;
    let len = node
        .ty
        .shape
        .elements()
        .filter(|&len| len <= room.min(known.iter().map(Vec::len).sum()))?;

    let mut words = vec![0.0; len];
    let operands = node.operands.iter().zip(&known);
    let operands = operands.map(|(&operand, words)| Input::new(graph[operand].ty, &words[..]));
    run(graph, op, operands, (node.ty, &mut words), None)?;
    Some(words)
}

/// The elements of a constant.
fn known(graph: &Graph, value: Value) -> Option<Vec<f32>> {
    match graph[graph.owner(value)].op()? {
        Op::Fill(Fill { value, shape }) if shape.elements() == Some(1) => Some(vec![value]),
        Op::Constant(it) if it.shape.per_row() <= BUDGET => {
            Some(it.words(graph.constants())?.iter(0).map(f32::from_bits).collect())
        }
        _ => None,
    }
}

/// The other factor of a product with ones. Every gradient starts as one, and dropout is one in a
/// prediction.
fn times_one(graph: &Graph, value: Value) -> Option<Value> {
    let node = &graph[value];
    let (Op::Mul(_), &[a, b]) = (node.op()?, &node.operands[..]) else { return None };
    let is_one =
        |it| matches!(graph[graph.owner(it)].op(), Some(Op::Fill(Fill { value: 1.0, .. })));
    let mut orders = [(a, b), (b, a)].into_iter();
    orders.find(|&(x, one)| is_one(one) && graph[x].ty == node.ty).map(|(x, _)| x)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        View,
        compiler::testing::{Compared, builder, compare, compare_at_random},
    };

    #[test]
    fn constants_are_computed_once_and_ones_are_dropped() {
        let Compared { before, after, .. } = compare(fold, |g, x| {
            let scales = g.constant(View::f32([4], &[0.5, 2.0, 3.0, 7.0])?)?;
            let (scales, ones) = (g.sqrt(scales)?, g.fill([4], 1.0)?);
            g.div(x, scales).and_then(|y| g.mul(ones, y))
        });
        assert_eq!(before, "constant sqrt fill div mul");
        assert_eq!(after, "constant constant fill div");
    }

    #[test]
    fn it_adds_no_more_than_its_budget_to_a_program() -> crate::Result<()> {
        let mut g = builder();
        let table = g.constant(View::f32([BUDGET], &vec![0.5; BUDGET])?)?;
        let outputs = [g.exp(table)?, g.neg(table)?, g.sqrt(table)?];
        assert_eq!(g.compile(&[], &outputs)?.constants().len(), 2 * BUDGET);
        Ok(())
    }

    #[test]
    fn it_changes_no_bit() {
        compare_at_random(fold);
    }
}
