//! What gradient rules are written in. Arithmetic on an [`Expr`] adds operations to a graph, so a
//! rule reads as its formula, and what it adds can be differentiated in turn.

use core::ops;

use super::{Op, elementwise, reduce::ReduceSum, sources::Fill};
use crate::{error::Error, shape::Shape};

/// A graph that gradients are being added to, whose nodes are known by number. It keeps the first
/// failure for the end, and until then gives any node in place of one that could not be made.
pub(crate) trait Tape {
    /// Adds an operation, and gives its first result. The others have the next numbers.
    fn apply(&self, op: Op, operands: &[usize]) -> usize;
    fn reshape(&self, node: usize, shape: Shape) -> usize;
    fn shape(&self, node: usize) -> Shape;
    fn fail(&self, error: Error);
}

/// What a gradient rule is asked: `g` is the gradient of the result at `from`, and the rule gives
/// its share of the gradient of the operand at `to`.
pub(crate) struct Edge<'t, const IN: usize, const OUT: usize = 1> {
    pub(crate) operands: [Expr<'t>; IN],
    pub(crate) results: [Expr<'t>; OUT],
    pub(crate) g: Expr<'t>,
    pub(crate) from: usize,
    pub(crate) to: usize,
}

/// A node on a [`Tape`].
#[derive(Clone, Copy)]
pub(crate) struct Expr<'t> {
    pub(crate) tape: &'t dyn Tape,
    pub(crate) node: usize,
}

impl Expr<'_> {
    pub(crate) fn shape(self) -> Shape {
        self.tape.shape(self.node)
    }

    pub(crate) fn reshape(self, shape: Shape) -> Self {
        Self { node: self.tape.reshape(self.node, shape), ..self }
    }

    /// `op` of any `operands` on this tape.
    pub(crate) fn apply<const N: usize>(self, op: impl Into<Op>, operands: [Self; N]) -> Self {
        Self { node: self.tape.apply(op.into(), &operands.map(|it| it.node)), ..self }
    }

    /// `op` of this.
    pub(crate) fn map(self, op: impl Into<Op>) -> Self {
        self.apply(op, [self])
    }

    /// `op` of this and `other`.
    pub(crate) fn with(self, op: impl Into<Op>, other: Self) -> Self {
        self.apply(op, [self, other])
    }

    /// A number on this tape.
    pub(crate) fn scalar(self, value: f32) -> Self {
        self.apply(Fill { value, shape: Shape::SCALAR }, [])
    }

    /// This, summed down to a `shape` that broadcasts to its own.
    pub(crate) fn sum_to(self, shape: Shape) -> Self {
        if self.shape() == shape { self } else { self.map(ReduceSum { shape }) }
    }
}

macro_rules! operators {
    ($($op:ident $method:ident),*) => {
        $(impl ops::$op for Expr<'_> {
            type Output = Self;

            fn $method(self, other: Self) -> Self {
                self.with(elementwise::$op {}, other)
            }
        })*
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);

impl ops::Neg for Expr<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(elementwise::Neg {})
    }
}

impl<'t> ops::Sub<Expr<'t>> for f32 {
    type Output = Expr<'t>;

    fn sub(self, other: Expr<'t>) -> Expr<'t> {
        other.scalar(self) - other
    }
}
