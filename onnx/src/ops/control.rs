//! `If`, as the core's conditionals.

use tallygrad_core::{Result, program::Builder};

use super::{Operator, many};
use crate::{
    lower::{Call, Tensor, shape},
    message::{bail, ensure},
};

pub const OPERATORS: &[Operator] = &[many("If", "then_branch:g else_branch:g", conditional)];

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
    let Some(graph) = c.node.attribute(name).and_then(|it| it.g.as_deref()) else {
        bail!("it has no {name}");
    };
    ensure!(graph.output.len() == c.node.output.len(), "its {name} has other outputs than it");
    c.walk.lower(graph, graph.output_names());
    graph.output_names().map(|name| c.walk.get(name)).collect()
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
        _ = c.graph.build(|b| Ok(b.abandon(&mut open)));
    }
    results
}
