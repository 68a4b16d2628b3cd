//! Folding axes away, and repeating along them. Each is the other's gradient.

use super::{
    Edge, Expr, Input, Operation, Output, Step, Work, attributes,
    elementwise::{Equal, When, common},
    ensure,
};
use crate::{
    error::Result,
    kernel::broadcast::{Fold, Pairwise, binary, pairwise, reduce},
    shape::Shape,
    tensor::TensorType,
};

attributes! {
    /// The operand, repeated to fill `shape`.
    Broadcast { shape: Shape }
}

impl Operation<1> for Broadcast {
    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        broadcasts(&x.shape, &self.shape).map(|()| [TensorType::f32(self.shape)])
    }

    fn run(&self, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
        let first: Pairwise = pairwise!(|x, _| x);
        binary(context.simd, first, [(&x.shape, x.data); 2], (&y.shape, y.data), units);
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 1>) -> Option<Expr<'t>> {
        Some(edge.g)
    }
}

attributes! {
    /// The sum over the axes along which `shape` would be broadcast.
    ReduceSum { shape: Shape }
}

impl Operation<1> for ReduceSum {
    fn types(&self, [x]: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        broadcasts(&self.shape, &x.shape).map(|()| [TensorType::f32(self.shape)])
    }

    fn work(&self, [x]: &[Input; 1], _: &[Output; 1]) -> Work {
        Work { units: x.data.len(), cost: 1 }
    }

    fn run(&self, step: Step<1>) -> Result<()> {
        fold(Fold::Sum, step)
    }

    fn gradient<'t>(&self, Edge { operands: [x], g, .. }: Edge<'t, 1>) -> Option<Expr<'t>> {
        Some(g.map(Broadcast { shape: x.shape() }))
    }
}

attributes! {
    /// The largest over the axes along which `shape` would be broadcast.
    ReduceMax { shape: Shape }
}

impl Operation<1> for ReduceMax {
    fn types(&self, operands: &[TensorType; 1]) -> Result<[TensorType; 1]> {
        ReduceSum { shape: self.shape }.types(operands)
    }

    fn work(&self, [x]: &[Input; 1], _: &[Output; 1]) -> Work {
        Work { units: x.data.len(), cost: 1 }
    }

    fn run(&self, step: Step<1>) -> Result<()> {
        fold(Fold::Largest, step)
    }

    /// Elements that tie share it evenly.
    fn gradient<'t>(&self, edge: Edge<'t, 1>) -> Option<Expr<'t>> {
        let Edge { operands: [x], results: [y], g, .. } = edge;
        let is_largest = x.with(Equal {}, y);
        let ties = is_largest.with(When {}, g.scalar(1.0)).sum_to(self.shape);
        Some(is_largest.with(When {}, g / ties))
    }
}

fn broadcasts(from: &Shape, to: &Shape) -> Result<()> {
    ensure!(common(from, to)? == *to, "cannot broadcast {from} to {to}");
    Ok(())
}

fn fold(fold: Fold, Step { operands: [x], results: [y], units, context }: Step<1>) -> Result<()> {
    if units.start == 0 && context.starts_afresh() {
        y.data.fill(if fold == Fold::Largest { f32::NEG_INFINITY } else { 0.0 });
    }
    reduce(context.simd, fold, (&x.shape, x.data), (&y.shape, y.data), units);
    Ok(())
}
