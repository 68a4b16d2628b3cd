//! `If`, as the core's conditionals, and `Loop`, unrolled.

use tallygrad_core::{Result, program::Builder};

use super::{Operator, many};
use crate::{
    lower::{Call, Tensor, shape},
    message::{bail, ensure, invalid},
    proto::Graph,
};

pub const OPERATORS: &[Operator] =
    &[many("If", "then_branch:g else_branch:g", conditional), many("Loop", "body:g", unroll)];

/// What a turn of a loop counts as, in elements. It allows some 15,000 turns in a model.
const TURN_COST: usize = 1 << 12;

fn subgraph<'a>(c: &Call<'a, '_>, name: &str) -> Result<&'a Graph> {
    let graph = c.node.attribute(name).and_then(|it| it.g.as_deref());
    graph.ok_or_else(|| invalid(format!("it has no {name}")))
}

fn results<'g>(c: &Call<'_, 'g>, graph: &Graph) -> Result<Vec<Tensor<'g>>> {
    c.walk.lower(graph, graph.output_names());
    graph.output_names().map(|name| c.walk.get(name)).collect()
}

/// tf2onnx writes a recurrent layer so, if it does not know the cell.
fn unroll<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let (body, most) = (subgraph(c, "body")?, c.number(0)?.map_or(usize::MAX, |it| it as usize));
    let mut carried = vec![c.optional(1).cloned().map_or(c.graph.fill(&[], 1.0), Ok)?];
    for index in 2..c.node.input.len() {
        carried.push(c.input(index)?.clone());
    }
    let fits = body.input.len() == 1 + carried.len() && body.output.len() >= carried.len();
    ensure!(fits, "its body does not take and give what it carries");
    let mut scans = vec![Vec::new(); body.output.len() - carried.len()];
    for turn in 0..most {
        match carried[0].known().as_deref() {
            _ if c.optional(1).is_none() => {}
            Some([0.0]) => break,
            Some(_) => {}
            None => bail!("the number of its turns must be known when importing"),
        }
        c.graph.spend(TURN_COST)?;
        let turn = c.graph.integers([turn].into_iter())?.reshape(&[])?;
        for (port, tensor) in body.input.iter().zip([turn].into_iter().chain(carried)) {
            c.walk.bind("input", &port.name, Ok(tensor));
        }
        carried = results(c, body)?;
        for (all, next) in scans.iter_mut().zip(carried.split_off(body.input.len() - 1)) {
            all.push(next.ranked(next.rank() + 1)?);
        }
    }
    carried
        .into_iter()
        .skip(1)
        .map(Ok)
        .chain(scans.iter().map(|it| Tensor::concat(it, 0)))
        .collect()
}

/// Rows can differ in their condition. So each branch runs if any row takes it, and each row then
/// takes its own results.
fn conditional<'g>(c: &Call<'_, 'g>) -> Result<Vec<Tensor<'g>>> {
    let condition = c.x()?.reshape(&[])?;
    if let Some(known) = condition.known() {
        return branch(c, if known[0] != 0.0 { "then_branch" } else { "else_branch" });
    }
    let then = guarded(c, "then_branch", &condition)?;
    let otherwise = guarded(c, "else_branch", &condition.not()?)?;
    let select = |(a, b): (&Tensor<'g>, &Tensor<'g>)| {
        ensure!(a.dims == b.dims, "one branch gives {:?}, and the other {:?}", a.dims, b.dims);
        condition.select(a, b)
    };
    then.iter().zip(&otherwise).map(select).collect()
}

/// A branch's results.
fn branch<'g>(c: &Call<'_, 'g>, name: &str) -> Result<Vec<Tensor<'g>>> {
    let graph = subgraph(c, name)?;
    ensure!(graph.output.len() == c.node.output.len(), "its {name} has other outputs than it");
    results(c, graph)
}

/// A branch's results if any row `takes` it, and otherwise zeros.
fn guarded<'g>(c: &Call<'_, 'g>, name: &str, takes: &Tensor<'g>) -> Result<Vec<Tensor<'g>>> {
    let any = takes.reduce(Builder::reduce_max, &[], true)?.stored()?;
    let mut open = c.graph.build(|b| b.begin_cond(any))?;
    let mut build = || {
        let results = branch(c, name)?;
        let mut values = results.iter().map(Tensor::stored).collect::<Result<Vec<_>>>()?;
        c.graph.build(|b| {
            b.end_branch(&mut open, &mut values)?;
            for (value, result) in values.iter_mut().zip(&results) {
                *value = b.fill(shape(result.per_row, &result.stored_dims())?, 0.0)?;
            }
            b.end_branch(&mut open, &mut values)
        })?;
        Ok(results.iter().zip(values).map(|(result, value)| result.like(value)).collect())
    };
    let results = build();
    if results.is_err() {
        _ = c.graph.build(|b| {
            b.abandon(&mut open);
            Ok(())
        });
    }
    results
}
