//! Operators that make a tensor of numbers and shapes alone.

use tallygrad_core::Result;

use super::{Operator, one};
use crate::{
    Element,
    array::sizes,
    lower::{Call, Tensor},
    message::{bail, ensure},
};

pub const OPERATORS: &[Operator] = &[
    one("Constant", "value:t value_float:f value_floats:fs value_int:i value_ints:is", constant),
    one("ConstantOfShape", "value:t", filled),
    one("Range", "stash_type=1", range),
    one("Shape", "start:i end:i", shape),
    one("Size", "", |c| c.graph.integers([c.x()?.len()].into_iter())?.reshape(&[])),
    one("EyeLike", "dtype:i k:i", |c| {
        let element = c.element("dtype").unwrap_or(c.x()?.element).supported()?;
        Ok(diagonals(c.x()?)?.equal(c.int("k", 0) as f32)?.typed(element))
    }),
];

fn constant<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let [value] = &c.node.attribute[..] else { bail!("it must have one value") };
    c.graph.spend(value.ints.len() + value.floats.len())?;
    let integers = Vec::from_iter(value.ints.iter().map(|&it| it as f32));
    match (&*value.name, &value.t) {
        ("value", Some(tensor)) => {
            c.graph.spend(tensor.len())?;
            c.graph.constant(tensor.element(), &tensor.check()?, &tensor.values())
        }
        ("value_float", _) => c.graph.fill(&[], c.float("value_float", 0.0)),
        ("value_int", _) => c.graph.constant(Element::I64, &[], &[c.int("value_int", 0) as f32]),
        ("value_floats", _) => c.graph.constant(Element::F32, &[value.floats.len()], &value.floats),
        _ => c.graph.constant(Element::I64, &[integers.len()], &integers),
    }
}

fn filled<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let dims = sizes(&c.list(0, "")?.unwrap_or_default())?;
    let Some(tensor) = c.node.attribute("value").and_then(|it| it.t.as_ref()) else {
        return c.graph.fill(&dims, 0.0);
    };
    tensor.check()?;
    let [value] = tensor.values()[..] else { bail!("its value must be one number") };
    Ok(c.graph.fill(&dims, value)?.typed(tensor.element()))
}

fn range<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (Some(start), Some(limit), Some(step)) = (c.number(0)?, c.number(1)?, c.number(2)?) else {
        bail!("it needs a start, a limit and a step");
    };
    ensure!(step != 0.0, "its step is zero");
    let len = (f64::from(limit - start) / f64::from(step)).ceil() as usize;
    Ok(c.graph.positions(len, 1)?.mul(step)?.add(start)?.typed(c.x()?.element))
}

fn shape<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let (dims, rank) = (&c.x()?.dims, c.x()?.rank() as i64);
    let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let part = dims.get(bound(c.int("start", 0))..bound(c.int("end", rank))).unwrap_or_default();
    c.graph.integers(part.iter().copied())
}

/// The column minus the row, for each element of the last two axes of `x`.
pub fn diagonals<'g>(x: &Tensor<'g>) -> Result<Tensor<'g>> {
    let (rows, columns) = (x.dims[x.axis(-2)?], x.dims[x.axis(-1)?]);
    x.graph.positions(columns, 1)?.sub(x.graph.positions(rows, 2)?)
}
