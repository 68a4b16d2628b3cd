//! The gradient of every operation. Each rule adds ordinary operations, which have rules themselves.

use super::{Builder, Source, Value};
use crate::{
    error::{Error, Result},
    kernel::{broadcast::Binary as B, conv::Pass, unary::Unary as U},
    program::op::{Kind, Op},
    shape::Shape,
    tensor::DType,
};

/// A graph that gradients are being added to. It keeps the first failure for the end, and until then
/// gives any value in place of one that could not be made, so that a rule reads as its formula.
pub(super) struct Backward<'a> {
    pub(super) graph: &'a mut Builder,
    pub(super) failure: Option<Error>,
}

impl Backward<'_> {
    /// What the gradient `g` of `y` adds to that of its operand `x`, which is at `position`, before
    /// broadcasting is undone. The operands are `a` and `b`.
    pub(super) fn rule(&mut self, y: Value, position: usize, g: Value) -> Option<Value> {
        use Kind::{Binary, Conv, Reduce, Unary};
        let operands = self.graph.operands(y);
        let (a, b, x) = (operands[0], operands[operands.len() - 1], operands[position]);
        let (op, is_first) = (self.graph.op_for(y, position), position == 0);
        let at = &op.attributes();
        match self.graph.node(y).source {
            Source::Alias => return Some(self.reshape(g, x, false)),
            Source::Op | Source::Concat | Source::Pad => {}
            _ => return None,
        }
        Some(match op.kind {
            Binary(B::Add | B::Either) => g,
            Binary(B::Sub | B::First) if is_first => g,
            Binary(B::Sub) | Unary(U::Neg) => self.neg(g),
            Binary(B::Mul) => self.binary(B::Mul, g, if is_first { b } else { a }),
            Binary(div @ (B::Div | B::DivUnlessZero)) if is_first => self.binary(div, g, b),
            Binary(div @ (B::Div | B::DivUnlessZero)) => {
                let gy = self.binary(B::Mul, g, y);
                let quotient = self.binary(div, gy, b);
                self.neg(quotient)
            }
            Binary(B::Maximum) => {
                let mask = self.binary(B::Greater, b, a);
                self.binary(if is_first { B::Unless } else { B::When }, mask, g)
            }
            // ReLU's result is positive where its operand is, and is needed later anyway.
            Binary(B::Gate) if !is_first => self.binary(B::Gate, if a == b { y } else { a }, g),
            Binary(mask @ (B::When | B::Unless)) if !is_first => self.binary(mask, a, g),
            Unary(U::Exp) => self.binary(B::Mul, g, y),
            Unary(U::Log) => self.binary(B::Div, g, a),
            Unary(U::Sqrt) => {
                let twice = self.binary(B::Add, y, y);
                self.binary(B::DivUnlessZero, g, twice)
            }
            Unary(U::Tanh) => {
                let square = self.binary(B::Mul, y, y);
                self.times_one_minus(g, square)
            }
            Unary(U::Sigmoid) => {
                let gy = self.binary(B::Mul, g, y);
                self.times_one_minus(gy, y)
            }
            Reduce(B::Add) => self.op(Binary(B::First), &[], (g, g), x),
            Reduce(_) => {
                let (is_largest, one) = (self.binary(B::Equal, a, y), self.one());
                let ones = self.binary(B::When, is_largest, one);
                let ties = self.sum_like(y, ones);
                let share = self.binary(B::Div, g, ties);
                self.binary(B::When, is_largest, share)
            }
            Kind::MatMul => {
                let (operands, flags) = match (is_first, at[0], at[1]) {
                    (true, 0, tb) => ((g, b), [0, 1 - tb]),
                    (true, _, tb) => ((b, g), [tb, 1]),
                    (_, ta, 0) => ((a, g), [1 - ta, 0]),
                    (_, ta, _) => ((g, a), [1, ta]),
                };
                self.op(Kind::MatMul, &flags, operands, x)
            }
            Kind::Softmax => {
                let (gy, rank) = (self.binary(B::Mul, g, y), self.graph.shape(x).rank());
                let total = self.graph.reduce_sum(gy, &[rank.wrapping_sub(1)][..rank.min(1)], true);
                let total = self.keep(total);
                let centred = self.binary(B::Sub, g, total);
                self.binary(B::Mul, centred, y)
            }
            Kind::CrossEntropy if is_first => {
                let predicted = self.op(Kind::Softmax, &[], (a, a), x);
                let (actual, column) =
                    (self.op(Kind::OneHot, &[], (b, b), x), self.reshape(g, g, true));
                let error = self.binary(B::Sub, predicted, actual);
                self.binary(B::Mul, error, column)
            }
            Kind::Transpose => {
                let mut inverse = [0; Shape::MAX_RANK];
                (0..self.graph.shape(x).rank()).for_each(|axis| inverse[at[axis]] = axis);
                self.op(Kind::Transpose, &inverse, (g, g), x)
            }
            Kind::Slice => self.op(Kind::Paste, at, (g, g), x),
            Kind::Paste => self.op(Kind::Slice, at, (g, g), x),
            Kind::Gather if is_first => self.op(Kind::Scatter, at, (g, b), x),
            Kind::Scatter if is_first => self.op(Kind::Gather, at, (g, b), x),
            Conv(Pass::Forward) if is_first => {
                let filter = self.graph.transpose(b, &[0, 1, 3, 2]);
                let filter = self.keep(filter);
                self.op(Conv(Pass::ToImage), at, (g, filter), x)
            }
            Conv(Pass::Forward) => self.op(Conv(Pass::ToFilter), at, (a, g), x),
            Kind::MaxPool => self.op(Kind::MaxPoolGradient, at, (a, g), x),
            Conv(_) | Kind::MaxPoolGradient => {
                let error = Error::invalid("convolution and pooling have no second derivative");
                self.keep(Err(error.named(op.kind.name())))
            }
            _ => return None,
        })
    }

    #[inline(never)]
    pub(super) fn keep(&mut self, made: Result<Value>) -> Value {
        made.unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            Value(0)
        })
    }

    #[inline(never)]
    pub(super) fn binary(&mut self, op: B, a: Value, b: Value) -> Value {
        let made = self.graph.binary(op, a, b);
        self.keep(made)
    }

    /// An operation on as many of `operands` as it takes, whose result has the shape of `like`. A
    /// `Paste` is into zeros.
    pub(super) fn op(
        &mut self,
        kind: Kind,
        at: &[usize],
        (a, b): (Value, Value),
        like: Value,
    ) -> Value {
        let source = if matches!(kind, Kind::Paste) { Source::Pad } else { Source::Op };
        let (operands, shape) = (&[a, b][..kind.operands()], *self.graph.shape(like));
        let made = self.graph.add_node(source, &Op::new(kind, at), operands, DType::F32, &shape);
        self.keep(made)
    }

    pub(super) fn one(&mut self) -> Value {
        let made = self.graph.scalar(1.0);
        self.keep(made)
    }

    /// Sums `x` down to the shape of `like`.
    pub(super) fn sum_like(&mut self, like: Value, x: Value) -> Value {
        let made = self.graph.reduce_to(B::Add, x, &{ *self.graph.shape(like) });
        self.keep(made)
    }

    /// `x` in the shape of `like`, perhaps with a last dimension of 1 after that.
    fn reshape(&mut self, x: Value, like: Value, as_column: bool) -> Value {
        let mut shape = *self.graph.shape(like);
        _ = as_column && shape.push(1);
        let made = self.graph.reshape_to(x, &shape);
        self.keep(made)
    }

    fn neg(&mut self, x: Value) -> Value {
        self.op(Kind::Unary(U::Neg), &[], (x, x), x)
    }

    /// `a * (1 - b)`.
    fn times_one_minus(&mut self, a: Value, b: Value) -> Value {
        let one = self.one();
        let rest = self.binary(B::Sub, one, b);
        self.binary(B::Mul, a, rest)
    }
}
