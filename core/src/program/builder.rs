//! Builds a graph of operations, and checks their types as they are added.

use alloc::{string::String, vec::Vec};

use super::{Init, Op, Parameters};
use crate::{
    error::{Error, Result},
    kernel::broadcast::Binary,
    shape::Shape,
    tensor::{DType, TensorType},
};

/// A tensor in a [`Builder`]'s graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(pub(super) usize);

#[derive(Clone, Debug)]
pub(super) enum Source {
    Input,
    Parameter(String),
    /// The operand's elements, under another shape.
    Reshape(Value),
    Op(Op, Option<[Value; 2]>),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub(super) source: Source,
    pub(super) ty: TensorType,
}

impl Node {
    pub(super) fn operands(&self) -> &[Value] {
        match &self.source {
            Source::Reshape(operand) => core::slice::from_ref(operand),
            Source::Op(_, Some(operands)) => operands,
            _ => &[],
        }
    }
}

/// A graph under construction. An operation whose operands do not fit fails with `InvalidArgument`,
/// naming itself and the shapes, and leaves the graph usable.
///
/// One dimension of a tensor may be [`Shape::ANY`], the row count that each run is given.
#[derive(Clone, Debug, Default)]
pub struct Builder {
    pub(super) nodes: Vec<Node>,
    pub(super) parameters: Parameters,
}

impl Builder {
    /// An empty graph.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tensor that each run is given.
    pub fn input(&mut self, ty: TensorType) -> Result<Value> {
        self.push(Source::Input, ty)
    }

    /// A tensor to train.
    pub fn parameter(&mut self, name: &str, shape: impl Into<Shape>, init: Init) -> Result<Value> {
        let shape = shape.into();
        self.parameters.add(name, shape, init)?;
        self.push(Source::Parameter(name.into()), TensorType::f32(shape))
    }

    /// The parameters so far.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The type of a value.
    pub fn ty(&self, value: Value) -> Result<TensorType> {
        let node =
            self.nodes.get(value.0).ok_or(Error::invalid("the value is from another builder"))?;
        Ok(node.ty)
    }

    /// A tensor whose elements are all `value`.
    pub fn fill(&mut self, shape: impl Into<Shape>, value: f32) -> Result<Value> {
        self.push(Source::Op(Op::Fill(value), None), TensorType::f32(shape))
    }

    /// `a + b`, with NumPy's broadcasting.
    pub fn add(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary("add", Binary::Add, a, b)
    }

    /// `a - b`, with broadcasting.
    pub fn sub(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary("sub", Binary::Sub, a, b)
    }

    /// `a * b`, with broadcasting.
    pub fn mul(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary("mul", Binary::Mul, a, b)
    }

    /// `a / b`, with broadcasting.
    pub fn div(&mut self, a: Value, b: Value) -> Result<Value> {
        self.binary("div", Binary::Div, a, b)
    }

    /// `x` where it is above zero, and zero elsewhere.
    pub fn relu(&mut self, x: Value) -> Result<Value> {
        self.binary("relu", Binary::Gate, x, x)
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
        let shapes = [self.floats("matmul", a)?, self.floats("matmul", b)?];
        let read = |shape: Shape, transposed: bool| match shape.dims().collect::<Vec<_>>()[..] {
            [rows, columns] => Some(if transposed { (columns, rows) } else { (rows, columns) }),
            _ => None,
        };
        match (read(shapes[0], transpose_a), read(shapes[1], transpose_b)) {
            (Some((rows, inner)), Some((depth, columns))) if inner == depth => {
                self.op(Op::MatMul { transpose_a, transpose_b }, [a, b], [rows, columns].into())
            }
            _ => Err(mismatch("matmul", "cannot multiply {} by {}", shapes)),
        }
    }

    /// The same elements under another shape.
    pub fn reshape(&mut self, x: Value, shape: impl Into<Shape>) -> Result<Value> {
        let (ty, shape) = (self.ty(x)?, shape.into());
        let size = |shape: Shape| (shape.is_known(), shape.with_rows(1).elements());
        if size(ty.shape) != size(shape) {
            return Err(mismatch("reshape", "cannot turn {} into {}", [ty.shape, shape]));
        }
        if ty.shape == shape {
            Ok(x)
        } else {
            self.push(Source::Reshape(x), TensorType { shape, ..ty })
        }
    }

    /// The sum over `axes`, which stay with length 1 if `keep_dims`.
    pub fn reduce_sum(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        let shape = self.floats("reduce_sum", x)?;
        if let Some(&axis) = axes.iter().find(|&&axis| axis >= shape.rank()) {
            let error =
                Error::invalid("there is no axis {} at rank {}").numbers([axis, shape.rank()]);
            return Err(error.named("reduce_sum"));
        }
        let dims =
            || shape.dims().enumerate().map(|(axis, dim)| (!axes.contains(&axis)).then_some(dim));
        let sum = self.sum_to(x, shape_of(dims().map(|dim| dim.unwrap_or(1))))?;
        if keep_dims { Ok(sum) } else { self.reshape(sum, shape_of(dims().flatten())) }
    }

    /// The mean over `axes`, which stay with length 1 if `keep_dims`.
    pub fn reduce_mean(&mut self, x: Value, axes: &[usize], keep_dims: bool) -> Result<Value> {
        let sum = self.reduce_sum(x, axes, keep_dims)?;
        let dims = self.ty(x)?.shape;
        let reduced = shape_of(
            dims.dims().enumerate().filter(|(axis, _)| axes.contains(axis)).map(|(_, dim)| dim),
        );
        let factor = reduced.with_rows(1).len()?;
        let op = if reduced.is_known() { Op::Fill(factor as f32) } else { Op::Rows(factor as u32) };
        let count = self.push(Source::Op(op, None), TensorType::f32(Shape::SCALAR))?;
        self.div(sum, count)
    }

    /// The softmax along the last axis.
    pub fn softmax(&mut self, x: Value) -> Result<Value> {
        let shape = self.floats("softmax", x)?;
        self.op(Op::Softmax, [x, x], shape)
    }

    /// One loss for each row of `logits`, whose class is the `i32` in `labels`. A label that is out
    /// of range fails the run.
    pub fn softmax_cross_entropy(&mut self, logits: Value, labels: Value) -> Result<Value> {
        const NAME: &str = "softmax_cross_entropy";
        let (shape, ty) = (self.floats(NAME, logits)?, self.ty(labels)?);
        if ty.dtype != DType::I32 {
            return Err(Error::invalid("the labels must be i32").named(NAME));
        }
        if shape.rank() != ty.shape.rank() + 1
            || !shape.dims().zip(ty.shape.dims()).all(|(a, b)| a == b)
        {
            return Err(mismatch(
                NAME,
                "logits of {} do not go with labels of {}",
                [shape, ty.shape],
            ));
        }
        self.op(Op::CrossEntropy, [logits, labels], ty.shape)
    }

    pub(super) fn binary(&mut self, name: &str, op: Binary, a: Value, b: Value) -> Result<Value> {
        let shapes = [self.floats(name, a)?, self.floats(name, b)?];
        let rank = shapes[0].rank().max(shapes[1].rank());
        let dim = |shape: Shape, axis: usize| {
            (axis + shape.rank()).checked_sub(rank).and_then(|axis| shape.dim(axis)).unwrap_or(1)
        };
        let dims = (0..rank).map(|axis| match shapes.map(|shape| dim(shape, axis)) {
            [1, dim] | [dim, 1] => Ok(dim),
            [a, b] if a == b => Ok(a),
            _ => Err(mismatch(name, "cannot broadcast {} with {}", shapes)),
        });
        let shape = shape_of(dims.collect::<Result<Vec<_>>>()?);
        self.op(Op::Binary(op), [a, b], shape)
    }

    /// Sums `x` down to a shape that broadcasts to its own.
    pub(super) fn sum_to(&mut self, x: Value, shape: Shape) -> Result<Value> {
        if self.ty(x)?.shape == shape { Ok(x) } else { self.op(Op::SumTo, [x, x], shape) }
    }

    pub(super) fn op(&mut self, op: Op, operands: [Value; 2], shape: Shape) -> Result<Value> {
        self.push(Source::Op(op, Some(operands)), TensorType::f32(shape))
    }

    fn push(&mut self, source: Source, ty: TensorType) -> Result<Value> {
        if ty.shape.dims().filter(|&dim| dim == Shape::ANY).count() > 1 {
            return Err(
                Error::invalid("the shape {} has the row count twice").shapes(ty.shape, ty.shape)
            );
        }
        ty.shape.with_rows(1).len()?;
        self.nodes.push(Node { source, ty });
        Ok(Value(self.nodes.len() - 1))
    }

    /// The shape of an operand that must be `f32`.
    pub(super) fn floats(&self, name: &str, value: Value) -> Result<Shape> {
        match self.ty(value)? {
            TensorType { dtype: DType::F32, shape } => Ok(shape),
            _ => Err(Error::invalid("the operand must be f32").named(name)),
        }
    }
}

fn mismatch(name: &str, message: &'static str, [a, b]: [Shape; 2]) -> Error {
    Error::invalid(message).shapes(a, b).named(name)
}

/// A shape from no more dimensions than another shape has.
pub(super) fn shape_of(dims: impl IntoIterator<Item = usize>) -> Shape {
    Shape::from_slice(&dims.into_iter().collect::<Vec<_>>()).unwrap_or(Shape::SCALAR)
}
