//! Elementwise operations, reductions and products.

use super::{Builder, Value, refuse};
use crate::{
    error::Result,
    kernel::{broadcast::Binary, unary::Unary},
    program::op::{Kind, labels, product},
    shape::Shape,
    tensor::DType,
    text::{Number, Plain},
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
        broadcast(NAME, self.expect(NAME, mask, DType::Bool)?, &both)?;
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
        match (self.visible(x)?.dtype, dtype) {
            (from, _) if from == dtype => Ok(x),
            (DType::F32, DType::I32) => self.convert(Unary::FloatToInteger, x, dtype),
            (DType::I32, DType::F32) => self.convert(Unary::IntegerToFloat, x, dtype),
            (DType::Bool, DType::F32) => self.cast(x, DType::I32).and_then(|x| self.cast(x, dtype)),
            _ => self.is_zero(x).and_then(|is_zero| self.convert(Unary::Not, is_zero, dtype)),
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
        let Some(shape) = &product(x, transpose_a, y, transpose_b) else {
            let note = |transposed| Plain(if transposed { " transposed" } else { "" });
            let (tx, ty) = (note(transpose_a), note(transpose_b));
            return Err(refuse("matmul", format_args!("cannot multiply {x}{tx} by {y}{ty}")));
        };
        self.op(Kind::MatMul, &[transpose_a.into(), transpose_b.into()], &[a, b], DType::F32, shape)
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
        let sum = self.reduce("reduce_mean", Binary::Add, x, axes, keep_dims)?;
        let (mut factor, mut has_rows) = (1, false);
        for axis in (0..Shape::MAX_RANK).filter(|axis| axes.contains(axis)) {
            match self.shape(x).at(axis) {
                Shape::ANY => has_rows = true,
                dim => factor *= dim,
            }
        }
        let count = if has_rows {
            self.op(Kind::Rows, &[factor], &[], DType::F32, &Shape::SCALAR)?
        } else {
            self.scalar(factor as f32)?
        };
        self.div(sum, count)
    }

    /// The softmax along the last axis.
    pub fn softmax(&mut self, x: Value) -> Result<Value> {
        self.elementwise(Kind::Softmax, x)
    }

    /// One loss for each row of `logits`, whose class is the `i32` in `classes`. A class that is out
    /// of range fails the run.
    pub fn softmax_cross_entropy(&mut self, logits: Value, classes: Value) -> Result<Value> {
        let name = Kind::CrossEntropy.name();
        let (scores, shape) = (self.floats(name, logits)?, self.expect(name, classes, DType::I32)?);
        if !labels(shape, scores) {
            return Err(refuse(
                name,
                format_args!("logits of {scores} do not go with labels of {shape}"),
            ));
        }
        self.op(Kind::CrossEntropy, &[], &[logits, classes], DType::F32, &{ *shape })
    }

    /// The booleans that say where `x`, of any element type, is zero.
    pub(super) fn is_zero(&mut self, x: Value) -> Result<Value> {
        if self.visible(x)?.dtype == DType::F32 {
            self.scalar(0.0).and_then(|zero| self.binary(Binary::Equal, x, zero))
        } else {
            self.convert(Unary::Not, x, DType::Bool)
        }
    }

    fn convert(&mut self, op: Unary, x: Value, dtype: DType) -> Result<Value> {
        self.op(Kind::Unary(op), &[], &[x], dtype, &{ *self.shape(x) })
    }

    fn unary(&mut self, op: Unary, x: Value) -> Result<Value> {
        self.elementwise(Kind::Unary(op), x)
    }

    fn elementwise(&mut self, kind: Kind, x: Value) -> Result<Value> {
        self.op(kind, &[], &[x], DType::F32, &{ *self.floats(kind.name(), x)? })
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Result<Value> {
        let name = Kind::Binary(op).name();
        let first =
            if matches!(op, Binary::When | Binary::Unless) { DType::Bool } else { DType::F32 };
        let dtype =
            if matches!(op, Binary::Greater | Binary::Equal) { DType::Bool } else { DType::F32 };
        let (x, y) = (self.expect(name, a, first)?, self.floats(name, b)?);
        self.op(Kind::Binary(op), &[], &[a, b], dtype, &broadcast(name, x, y)?)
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
        if let Some(&axis) = axes.iter().find(|&&axis| axis >= shape.rank()) {
            return Err(refuse(name, format_args!("{shape} has no axis {}", Number(axis))));
        }
        let (mut kept, mut rest) = (*shape, Shape::SCALAR);
        for axis in 0..shape.rank() {
            _ = if axes.contains(&axis) { kept.set(axis, 1) } else { rest.push(shape.at(axis)) };
        }
        let reduced = self.reduce_to(op, x, &kept)?;
        self.reshape_to(reduced, if keep_dims { &kept } else { &rest })
    }

    /// Folds `x` down to a shape that broadcasts to its own.
    pub(super) fn reduce_to(&mut self, op: Binary, x: Value, shape: &Shape) -> Result<Value> {
        if self.shape(x) == shape {
            Ok(x)
        } else {
            self.op(Kind::Reduce(op), &[], &[x], DType::F32, shape)
        }
    }
}

fn broadcast(name: &str, a: &Shape, b: &Shape) -> Result<Shape> {
    let mut shape = Shape::SCALAR;
    for back in (0..a.rank().max(b.rank())).rev() {
        match (a.before_last(back), b.before_last(back)) {
            (1, dim) | (dim, 1) => shape.push(dim),
            (x, y) if x == y => shape.push(x),
            _ => return Err(refuse(name, format_args!("cannot broadcast {a} with {b}"))),
        };
    }
    Ok(shape)
}
