//! The builder's method for each operation.

use super::{Builder, Kind, Value, named};
use crate::{
    error::Result,
    ops::{
        Op,
        elementwise::*,
        ensure,
        matmul::{BatchMatMul, MatMul},
        outfeed::Outfeed,
        reduce::{Broadcast, ReduceMax, ReduceSum},
        softmax::{CrossEntropy, Softmax},
        sources::{Fill, Iota, Rows},
        tables::{Gather, Scatter},
    },
    shape::Shape,
    tensor::{DType, View},
};

/// Defines the methods of operations that have no attributes.
macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident($($operand:ident),*) = $op:ident;)*) => {
        $($(#[$doc])*
        pub fn $method(&mut self, $($operand: Value),*) -> Result<Value> {
            self.graph.apply($op {}, &[$($operand),*])
        })*
    };
}

/// Operations on two tensors broadcast them as NumPy does.
impl Builder {
    methods! {
        /// `a + b`.
        add(a, b) = Add;
        /// `a - b`.
        sub(a, b) = Sub;
        /// `a * b`.
        mul(a, b) = Mul;
        /// `a / b`.
        div(a, b) = Div;
        /// The larger of each pair. At a tie, the gradient goes to `a`.
        maximum(a, b) = Maximum;
        /// The booleans `a > b`.
        greater(a, b) = Greater;
        /// The booleans `a == b`.
        equal(a, b) = Equal;
        /// `b` where `a` is above zero or NaN, and zero elsewhere. No gradient goes to `a`.
        gate(a, b) = Gate;
        /// `a` to the power of `b`. The gradient of `a` is zero where `b` is, and that of `b` is zero
        /// where `a` is, unless `b` is negative.
        pow(a, b) = Pow;
        /// `-x`.
        neg(x) = Neg;
        /// `e` to the power of `x`.
        exp(x) = Exp;
        /// The natural logarithm.
        log(x) = Log;
        /// The square root. Its gradient is zero wherever the incoming gradient is.
        sqrt(x) = Sqrt;
        /// The hyperbolic tangent.
        tanh(x) = Tanh;
        /// `1 / (1 + exp(-x))`.
        sigmoid(x) = Sigmoid;
        /// `log(1 + exp(x))`, which does not overflow.
        softplus(x) = Softplus;
        /// The error function.
        erf(x) = Erf;
        /// The sine.
        sin(x) = Sin;
        /// The cosine.
        cos(x) = Cos;
        /// The inverse tangent.
        atan(x) = Atan;
        /// The largest integer that is not above `x`. No gradient goes through it.
        floor(x) = Floor;
        /// The nearest integer, or the even one at a tie. No gradient goes through it.
        round(x) = Round;
        /// The softmax along the last axis.
        softmax(x) = Softmax;
        /// One loss for each row of `logits`, whose class is the `i32` in `classes`. A class that is
        /// out of range fails the run.
        softmax_cross_entropy(logits, classes) = CrossEntropy;
        /// The rows of `table` at the `i32` `indices`. An index that is out of range fails the run.
        gather(table, indices) = Gather;
    }

    /// A tensor that is stored in the program.
    pub fn constant(&mut self, tensor: View<'_>) -> Result<Value> {
        let constant = self.graph.store(tensor.ty(), tensor.words());
        self.graph.apply(constant, &[])
    }

    /// A tensor whose elements are all `value`.
    pub fn fill(&mut self, shape: impl Into<Shape>, value: f32) -> Result<Value> {
        self.graph.apply(Fill { value, shape: shape.into() }, &[])
    }

    /// A tensor whose elements count up from 0, in their order. They are exact up to 2^24.
    pub fn iota(&mut self, shape: impl Into<Shape>) -> Result<Value> {
        self.graph.apply(Iota { shape: shape.into() }, &[])
    }

    /// `x`, repeated to fill `shape`.
    pub fn broadcast(&mut self, x: Value, shape: impl Into<Shape>) -> Result<Value> {
        let shape = shape.into();
        if named("broadcast", || self.floats(x))? == shape {
            return Ok(x);
        }
        self.graph.apply(Broadcast { shape }, &[x])
    }

    /// A table of zeros of this `shape`, with `rows` added at the `i32` `indices`. An index that is
    /// out of range fails the run.
    pub fn scatter_add(
        &mut self,
        rows: Value,
        indices: Value,
        shape: impl Into<Shape>,
    ) -> Result<Value> {
        self.graph.apply(Scatter { shape: shape.into() }, &[rows, indices])
    }

    /// `x` where it is above zero, and zero elsewhere. Its gradient at zero is zero.
    pub fn relu(&mut self, x: Value) -> Result<Value> {
        self.graph.apply(Gate {}, &[x, x])
    }

    /// `a` where the boolean `mask` is true, and `b` elsewhere. Both are computed, so a NaN in the
    /// gradient of either can spread: use [`Builder::cond`] to run only one.
    pub fn select(&mut self, mask: Value, a: Value, b: Value) -> Result<Value> {
        named("select", || {
            let both = common(&self.floats(a)?, &self.floats(b)?)?;
            common(&self.graph.expect(mask, DType::Bool)?, &both)
        })?;
        let a = self.graph.apply(When {}, &[mask, a])?;
        let b = self.graph.apply(Unless {}, &[mask, b])?;
        self.graph.apply(Either {}, &[a, b])
    }

    /// `x` with another element type, and no gradient. Fractions are cut off, and a number is true
    /// unless it is zero.
    pub fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        match (self.ty(x)?.dtype, dtype) {
            (from, _) if from == dtype => Ok(x),
            (DType::F32, DType::I32) => self.graph.apply(ToInteger {}, &[x]),
            (DType::I32, DType::F32) => self.graph.apply(ToFloat {}, &[x]),
            (DType::Bool, DType::F32) => self.cast(x, DType::I32).and_then(|x| self.cast(x, dtype)),
            _ => self.is_zero(x).and_then(|is_zero| self.graph.apply(Not { dtype }, &[is_zero])),
        }
    }

    /// The booleans that say where `x`, of any element type, is zero.
    pub(super) fn is_zero(&mut self, x: Value) -> Result<Value> {
        if self.ty(x)?.dtype != DType::F32 {
            return self.graph.apply(Not { dtype: DType::Bool }, &[x]);
        }
        let zero = self.fill(Shape::SCALAR, 0.0)?;
        self.graph.apply(Equal {}, &[x, zero])
    }

    /// The product of two matrices.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.matmul_transposed(a, false, b, false)
    }

    /// The product of two matrices, either of which is read transposed.
    pub fn matmul_transposed(
        &mut self,
        a: Value,
        transpose_a: bool,
        b: Value,
        transpose_b: bool,
    ) -> Result<Value> {
        self.graph.apply(MatMul { transposed: [transpose_a, transpose_b] }, &[a, b])
    }

    /// The products of the matrices in the last two axes, either of which is read transposed. There
    /// must be axes before those, and the same in both.
    pub fn batch_matmul(
        &mut self,
        a: Value,
        transpose_a: bool,
        b: Value,
        transpose_b: bool,
    ) -> Result<Value> {
        self.graph.apply(BatchMatMul { transposed: [transpose_a, transpose_b] }, &[a, b])
    }

    /// The sum over `axes`, which stay with length 1 if `keep_dims`.
    pub fn reduce_sum(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        self.reduce("reduce_sum", |shape| ReduceSum { shape }.into(), x, axes, keep_dims)
    }

    /// The largest over `axes`. Elements that tie share the gradient evenly.
    pub fn reduce_max(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        self.reduce("reduce_max", |shape| ReduceMax { shape }.into(), x, axes, keep_dims)
    }

    /// The mean over `axes`.
    pub fn reduce_mean(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        let sum =
            self.reduce("reduce_mean", |shape| ReduceSum { shape }.into(), x, axes, keep_dims)?;
        self.count(&self.floats(x)?, axes).and_then(|count| self.div(sum, count))
    }

    /// The number of places along some `axes` of a `shape`.
    pub(super) fn count(&mut self, shape: &Shape, axes: &[usize]) -> Result<Value> {
        let folded = shape.only(|axis| axes.contains(&axis));
        match folded.elements() {
            Some(count) => self.fill(Shape::SCALAR, count as f32),
            None => self.graph.apply(Rows { factor: folded.per_row(), shape: Shape::SCALAR }, &[]),
        }
    }

    fn reduce(
        &mut self,
        name: &str,
        op: fn(Shape) -> Op,
        x: Value,
        axes: &[usize],
        keep_dims: bool,
    ) -> Result<Value> {
        let shape = named(name, || self.floats(x))?;
        let mut kept = shape;
        for &axis in axes {
            ensure!(axis < shape.rank(), "{name}: {shape} has no axis {axis}");
            kept.set(axis, 1);
        }
        let reduced = if kept == shape { x } else { self.graph.apply(op(kept), &[x])? };
        self.reshape(reduced, if keep_dims { kept } else { shape.only(|it| !axes.contains(&it)) })
    }

    /// `x`, as a value that no gradient goes through.
    pub fn stop_gradient(&mut self, x: Value) -> Result<Value> {
        Ok(self.graph.push(Kind::Stop, &[x], self.graph.visible(x)?))
    }

    /// Sends `value` to `consumer` in each run that gets here, in the order of these calls. This
    /// fixes the consumer's type, which must have no unknown dimension. Consumer 0 is reserved. It
    /// works in a branch too. On threads, `Trainer::on_outfeed` receives the items.
    pub fn outfeed(&mut self, consumer: u32, value: Value) -> Result<()> {
        let (graph, ty) = (&self.graph, self.ty(value)?);
        ensure!(consumer != 0, "outfeed: consumer 0 is reserved for shutdown");
        let earlier = graph.nodes.iter().rfind(|node| {
            matches!(&node.kind, Kind::Op { op: Op::Outfeed(it), .. } if it.consumer == consumer)
        });
        let takes = earlier.map_or(ty, |node| graph[node.operands[0]].ty);
        ensure!(takes == ty, "outfeed: consumer {consumer} takes {takes}, not {ty}");
        self.graph.apply(Outfeed { consumer }, &[value]).map(drop)
    }
}
