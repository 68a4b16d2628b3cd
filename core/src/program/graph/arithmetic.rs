//! Elementwise operations, reductions and products.

use alloc::vec::Vec;

use super::{Builder, Source, Value, refuse};
use crate::{
    error::Result,
    kernel::{broadcast::Binary, unary::Unary},
    program::op::{Kind, Op, labels, product, shape_of},
    shape::Shape,
    tensor::{DType, TensorType},
};

/// Operations on two tensors broadcast them as NumPy does.
impl Builder {
    /// `a + b`.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(Binary::Add, a, b)
    }

    /// `a - b`.
    pub fn sub(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(Binary::Sub, a, b)
    }

    /// `a * b`.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(Binary::Mul, a, b)
    }

    /// `a / b`.
    pub fn div(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(Binary::Div, a, b)
    }

    /// The larger of each pair. At a tie, the gradient goes to `a`.
    pub fn maximum(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(Binary::Maximum, a, b)
    }

    /// The booleans `a > b`.
    pub fn greater(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary(Binary::Greater, a, b)
    }

    /// `a` where the boolean `mask` is true, and `b` elsewhere. Both are computed, so a NaN in the
    /// gradient of either can spread: use [`Builder::cond`] to run only one.
    pub fn select(&mut self, mask: Value, a: Value, b: Value) -> Result<Value> {
        const NAME: &str = "select";
        let both = broadcast(NAME, self.floats(NAME, a)?, self.floats(NAME, b)?)?;
        broadcast(NAME, self.expect(NAME, mask, DType::Bool)?, both)?;
        let (a, b) = (self.binary(Binary::When, mask, a)?, self.binary(Binary::Unless, mask, b)?);
        self.binary(Binary::Either, a, b)
    }

    /// `-x`.
    pub fn neg(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Neg, x)
    }

    /// `e` to the power of `x`.
    pub fn exp(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Exp, x)
    }

    /// The natural logarithm.
    pub fn log(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Log, x)
    }

    /// The square root. Its gradient is zero wherever the incoming gradient is.
    pub fn sqrt(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Sqrt, x)
    }

    /// The hyperbolic tangent.
    pub fn tanh(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Tanh, x)
    }

    /// `1 / (1 + exp(-x))`.
    pub fn sigmoid(&mut self, x: Value) -> Result<Value> {
        self.unary(Unary::Sigmoid, x)
    }

    /// `x` where it is above zero, and zero elsewhere. Its gradient at zero is zero.
    pub fn relu(&mut self, x: Value) -> Result<Value> {
        self.binary(Binary::Gate, x, x)
    }

    /// `x` with another element type, and no gradient. Fractions are cut off, and a number is true
    /// unless it is zero.
    pub fn cast(&mut self, x: Value, dtype: DType) -> Result<Value> {
        let TensorType { dtype: from, shape } = self.ty(x)?;
        let convert = |graph: &mut Self, op, x| {
            graph.push(Source::Op(Kind::Unary(op).into()), &[x], TensorType { dtype, shape })
        };
        match (from, dtype) {
            _ if from == dtype => Ok(x),
            (DType::F32, DType::I32) => convert(self, Unary::FloatToInteger, x),
            (DType::I32, DType::F32) => convert(self, Unary::IntegerToFloat, x),
            (DType::Bool, DType::F32) => self.cast(x, DType::I32).and_then(|x| self.cast(x, dtype)),
            _ => self.is_zero(x).and_then(|is_zero| convert(self, Unary::Not, is_zero)),
        }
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
        let (x, y) = (self.floats("matmul", a)?, self.floats("matmul", b)?);
        let [tx, ty] = [transpose_a, transpose_b]
            .map(|transposed| if transposed { " transposed" } else { "" });
        let shape = product(&x, transpose_a, &y, transpose_b)
            .ok_or_else(|| refuse("matmul", format_args!("cannot multiply {x}{tx} by {y}{ty}")))?;
        self.op(Op::new(Kind::MatMul, [transpose_a.into(), transpose_b.into()]), &[a, b], shape)
    }

    /// The sum over `axes`, which stay with length 1 if `keep_dims`.
    pub fn reduce_sum(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        self.reduce("reduce_sum", Binary::Add, x, axes, keep_dims)
    }

    /// The largest over `axes`. Elements that tie share the gradient evenly.
    pub fn reduce_max(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        self.reduce("reduce_max", Binary::Maximum, x, axes, keep_dims)
    }

    /// The mean over `axes`.
    pub fn reduce_mean(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        let (sum, shape) =
            (self.reduce("reduce_mean", Binary::Add, x, axes, keep_dims)?, self.ty(x)?.shape);
        let reduced =
            || shape.dims().enumerate().filter(|(axis, _)| axes.contains(axis)).map(|(_, dim)| dim);
        let factor: usize = reduced().filter(|&dim| dim != Shape::ANY).product();
        let count = if reduced().any(|dim| dim == Shape::ANY) {
            self.op(Op::new(Kind::Rows, [factor]), &[], Shape::SCALAR)?
        } else {
            self.fill(Shape::SCALAR, factor as f32)?
        };
        self.div(sum, count)
    }

    /// The softmax along the last axis.
    pub fn softmax(&mut self, x: Value) -> Result<Value> {
        self.op(Kind::Softmax, &[x], self.floats("softmax", x)?)
    }

    /// One loss for each row of `logits`, whose class is the `i32` in `classes`. A class that is out
    /// of range fails the run.
    pub fn softmax_cross_entropy(&mut self, logits: Value, classes: Value) -> Result<Value> {
        let name = Kind::CrossEntropy.name();
        let (scores, shape) = (self.floats(name, logits)?, self.expect(name, classes, DType::I32)?);
        if !labels(&shape, &scores) {
            return Err(refuse(
                name,
                format_args!("logits of {scores} do not go with labels of {shape}"),
            ));
        }
        self.op(Kind::CrossEntropy, &[logits, classes], shape)
    }

    /// The booleans that say where `x`, of any element type, is zero.
    pub(super) fn is_zero(&mut self, x: Value) -> Result<Value> {
        match self.ty(x)? {
            TensorType { dtype: DType::F32, .. } => {
                self.fill(Shape::SCALAR, 0.0).and_then(|zero| self.binary(Binary::Equal, x, zero))
            }
            ty => self.push(
                Source::Op(Kind::Unary(Unary::Not).into()),
                &[x],
                TensorType::bool(ty.shape),
            ),
        }
    }

    fn unary(&mut self, op: Unary, x: Value) -> Result<Value> {
        self.op(Kind::Unary(op), &[x], self.floats(Kind::Unary(op).name(), x)?)
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Value> {
        let name = Kind::Binary(op).name();
        let first =
            if matches!(op, Binary::When | Binary::Unless) { DType::Bool } else { DType::F32 };
        let dtype =
            if matches!(op, Binary::Greater | Binary::Equal) { DType::Bool } else { DType::F32 };
        let shape = broadcast(name, self.expect(name, a, first)?, self.floats(name, b)?)?;
        self.push(Source::Op(Kind::Binary(op).into()), &[a, b], TensorType { dtype, shape })
    }

    fn reduce(
        &mut self,
        name: &str,
        op: Binary,
        x: Value,
        axes: &[usize],
        keep_dims: bool,
    ) -> Result<Value> {
        let shape = self.floats(name, x)?;
        if let Some(axis) = axes.iter().find(|&&axis| axis >= shape.rank()) {
            return Err(refuse(name, format_args!("{shape} has no axis {axis}")));
        }
        let dims =
            || shape.dims().enumerate().map(|(axis, dim)| (!axes.contains(&axis)).then_some(dim));
        let kept =
            self.reduce_to(op, x, shape_of(dims().map(|dim| dim.unwrap_or(1))).unwrap_or(shape))?;
        if keep_dims {
            Ok(kept)
        } else {
            self.reshape(kept, shape_of(dims().flatten()).unwrap_or(shape))
        }
    }

    /// Folds `x` down to a shape that broadcasts to its own.
    pub(super) fn reduce_to(&mut self, op: Binary, x: Value, shape: Shape) -> Result<Value> {
        if self.ty(x)?.shape == shape { Ok(x) } else { self.op(Kind::Reduce(op), &[x], shape) }
    }
}

fn broadcast(name: &str, a: Shape, b: Shape) -> Result<Shape> {
    let rank = a.rank().max(b.rank());
    let dim = |shape: Shape, axis: usize| {
        (axis + shape.rank()).checked_sub(rank).and_then(|axis| shape.dim(axis)).unwrap_or(1)
    };
    let dims = (0..rank).map(|axis| match [dim(a, axis), dim(b, axis)] {
        [1, dim] | [dim, 1] => Some(dim),
        [x, y] => (x == y).then_some(x),
    });
    dims.collect::<Option<Vec<_>>>()
        .and_then(shape_of)
        .ok_or_else(|| refuse(name, format_args!("cannot broadcast {a} with {b}")))
}
