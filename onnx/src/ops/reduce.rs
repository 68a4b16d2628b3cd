//! Reductions, and the other operators that work along an axis.

use tallygrad_core::{
    Result,
    program::{Builder, Value},
};

use super::{Operator, elementwise::whole, one};
use crate::{
    Element,
    array::count,
    lower::{Call, Tensor, in_order},
    message::{ensure, invalid},
};

const REDUCE: &str = "axes:is keepdims=0|1 noop_with_empty_axes=0|1";
const CHOOSE: &str = "axis:i keepdims=0|1 select_last_index=0|1";

pub const OPERATORS: &[Operator] = &[
    one("ReduceSum", REDUCE, |c| reduce(c, |r, x| r.sum(x))),
    one("ReduceMean", REDUCE, |c| reduce(c, |r, x| whole(r.fold(Builder::reduce_mean, x)?))),
    one("ReduceMax", REDUCE, |c| reduce(c, |r, x| r.max(x))),
    one("ReduceMin", REDUCE, |c| reduce(c, |r, x| r.max(&x.neg()?)?.neg())),
    one("ReduceSumSquare", REDUCE, |c| reduce(c, |r, x| r.sum(&x.square()?))),
    one("ReduceL1", REDUCE, |c| reduce(c, |r, x| r.sum(&x.abs()?))),
    one("ReduceL2", REDUCE, |c| reduce(c, |r, x| r.sum(&x.square()?)?.sqrt())),
    one("ReduceLogSum", REDUCE, |c| reduce(c, |r, x| r.sum(x)?.log())),
    one("ReduceLogSumExp", REDUCE, |c| reduce(c, |r, x| x.log_sum_exp(r.own()?))),
    one("ReduceProd", REDUCE, |c| {
        reduce(c, |r, x| r.own()?.iter().try_fold(x.clone(), |x, &axis| product(x, axis)))
    }),
    one("ArgMax", CHOOSE, |c| choose(c, c.x()?)),
    one("ArgMin", CHOOSE, |c| choose(c, &c.x()?.neg()?)),
    one("Softmax", "axis:i", |c| scores(c, Tensor::softmax)),
    one("LogSoftmax", "axis:i", |c| {
        scores(c, |x, axis| {
            let shifted = x.sub(x.max(&[axis])?.stop_gradient()?)?;
            shifted.sub(shifted.exp()?.sum(&[axis])?.log()?)
        })
    }),
    one("Hardmax", "axis:i", |c| {
        scores(c, |x, axis| Ok(places(x, axis)?.equal(largest(x, axis, false)?)?.typed(x.element)))
    }),
    one("CumSum", "exclusive=0|1 reverse=0|1", running_sum),
];

struct Reduction {
    axes: Vec<usize>,
    across_rows: bool,
}

impl Reduction {
    fn fold<'g>(
        &self,
        fold: fn(&mut Builder, Value, &[usize], bool) -> Result<Value>,
        x: &Tensor<'g>,
    ) -> Result<Tensor<'g>> {
        x.reduce(fold, &self.axes, self.across_rows)
    }

    fn sum<'g>(&self, x: &Tensor<'g>) -> Result<Tensor<'g>> {
        self.fold(Builder::reduce_sum, x)
    }

    fn max<'g>(&self, x: &Tensor<'g>) -> Result<Tensor<'g>> {
        ensure!(x.len() > 0 || x.element.is_float(), "it has no integers to choose from");
        self.fold(Builder::reduce_max, x)
    }

    /// Its axes, for a reduction that cannot take in the rows.
    fn own(&self) -> Result<&[usize]> {
        if self.across_rows { Err(crate::lower::mixing()) } else { Ok(&self.axes) }
    }
}

fn reduce<'g>(
    c: &Call<'_, 'g>,
    apply: fn(&Reduction, &Tensor<'g>) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    let x = c.x()?;
    let mut axes = x.axes(&c.list(1, "axes")?.unwrap_or_default())?;
    if axes.is_empty() && !c.flag("noop_with_empty_axes") {
        axes = in_order(x.rank());
    }
    let reduction = Reduction { across_rows: c.spans_rows(&axes)?, axes };
    kept(c, apply(&reduction, x)?, &reduction.axes)
}

fn kept<'g>(c: &Call<'_, 'g>, y: Tensor<'g>, axes: &[usize]) -> Result<Tensor<'g>> {
    let stays = |axis: &usize| c.int("keepdims", 1) == 1 || !axes.contains(axis);
    y.reshape(&Vec::from_iter((0..y.rank()).filter(stays).map(|axis| y.dims[axis])))
}

/// It multiplies one half by the other until one element is left.
fn product(mut x: Tensor, axis: usize) -> Result<Tensor> {
    let one = x.graph.fill(&[], 1.0)?;
    while let len @ (0 | 2..) = x.dims[axis] {
        let missing = len.max(2).next_multiple_of(2) - len;
        let [first, second] = x.pad(axis, [0, missing], &one)?.chunks(axis)?;
        x = first.mul(second)?;
    }
    Ok(x)
}

/// Each element's index along an axis of `x`.
pub fn places<'g>(x: &Tensor<'g>, axis: usize) -> Result<Tensor<'g>> {
    x.graph.positions(x.dims[axis], 1)?.along(axis, x.rank())
}

/// The index of the first largest element along an axis, or of the last.
fn largest<'g>(x: &Tensor<'g>, axis: usize, is_last: bool) -> Result<Tensor<'g>> {
    let sign = if is_last { 1.0 } else { -1.0 };
    let is_largest = x.equal(x.max(&[axis])?)?;
    let ranks = is_largest.select(places(x, axis)?.mul(sign)?, -(x.dims[axis] as f32))?;
    ranks.max(&[axis])?.abs()
}

fn choose<'g>(c: &Call<'_, 'g>, x: &Tensor<'g>) -> Result<Tensor<'g>> {
    let axis = c.axis(0)?;
    kept(c, largest(x, axis, c.flag("select_last_index"))?.typed(Element::I64), &[axis])
}

/// Before opset 13, these worked on all the axes from `axis` on, as one.
fn scores<'g>(
    c: &Call<'_, 'g>,
    apply: fn(&Tensor<'g>, usize) -> Result<Tensor<'g>>,
) -> Result<Tensor<'g>> {
    let (x, axis) = (c.x()?, c.axis(if c.opset < 13 { 1 } else { -1 })?);
    c.within_rows(&[axis])?;
    if c.opset >= 13 {
        return apply(x, axis);
    }
    let flat = x.reshape(&[&x.dims[..axis], &[count(&x.dims[axis..])]].concat())?;
    apply(&flat, axis)?.reshape(&x.dims)
}

/// Each round adds the sums that end twice as far back as in the last.
fn running_sum<'g>(c: &Call<'_, 'g>) -> Result<Tensor<'g>> {
    let mut x = c.x()?.clone();
    let axis = x.axis(c.number(1)?.ok_or_else(|| invalid("it has no axis"))? as i64)?;
    c.within_rows(&[axis])?;
    let (len, zero) = (x.dims[axis], c.graph.fill(&[], 0.0)?);
    let shifted = |x: &Tensor<'g>, by: usize| match c.flag("reverse") {
        true => x.slice(axis, by..len)?.pad(axis, [0, by], &zero),
        false => x.slice(axis, 0..len - by)?.pad(axis, [by, 0], &zero),
    };
    if c.flag("exclusive") && len > 0 {
        x = shifted(&x, 1)?;
    }
    for by in (0..31).map(|round| 1 << round).take_while(|&by| by < len) {
        x = x.add(shifted(&x, by)?)?;
    }
    Ok(x)
}
