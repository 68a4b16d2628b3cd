//! The gradient of every operation. Each rule adds ordinary operations, which have rules themselves.

use alloc::{vec, vec::Vec};

use super::{Builder, Source, Value, refuse};
use crate::{
    error::Result,
    kernel::{broadcast::Binary as B, conv::Pass, unary::Unary as U},
    program::op::{Kind, Op, shape_of},
    shape::Shape,
};

impl Builder {
    /// What the gradient `g` of `y` adds to that of its operand at `position`, before broadcasting is
    /// undone. The operands are `a` and `b`.
    pub(super) fn rule(&mut self, y: Value, position: usize, g: Value) -> Result<Option<Value>> {
        use Kind::{Binary, Conv, Reduce, Unary};
        let node = &self.nodes[y.0];
        let (a, b, shape) = (
            node.operands[0],
            node.operands[node.operands.len() - 1],
            self.ty(node.operands[position])?.shape,
        );
        let op = match &node.source {
            Source::Alias { stops_gradient: false } => return self.reshape(g, shape).map(Some),
            Source::Assemble { pastes, .. } => pastes[position],
            Source::Op(op) => *op,
            _ => return Ok(None),
        };
        let attributes: [u32; 8] = op.attributes;
        let (like, at) = (|kind| Op { kind, attributes }, op.attributes());
        Ok(Some(match (op.kind, position) {
            (Binary(B::Add | B::Either), _) | (Binary(B::Sub | B::First), 0) => g,
            (Binary(B::Sub), _) | (Unary(U::Neg), _) => self.neg(g)?,
            (Binary(B::Mul), _) => self.mul(g, [b, a][position])?,
            (Binary(div @ (B::Div | B::DivUnlessZero)), 0) => self.binary(div, g, b)?,
            (Binary(div @ (B::Div | B::DivUnlessZero)), _) => {
                self.mul(g, y).and_then(|gy| self.binary(div, gy, b)).and_then(|x| self.neg(x))?
            }
            (Binary(B::Maximum), _) => self
                .greater(b, a)
                .and_then(|mask| self.binary([B::Unless, B::When][position], mask, g))?,
            // ReLU's result is positive where its operand is, and is needed later anyway.
            (Binary(B::Gate), 1) => self.binary(B::Gate, if a == b { y } else { a }, g)?,
            (Binary(mask @ (B::When | B::Unless)), 1) => self.binary(mask, a, g)?,
            (Unary(U::Exp), _) => self.mul(g, y)?,
            (Unary(U::Log), _) => self.div(g, a)?,
            (Unary(U::Sqrt), _) => {
                self.add(y, y).and_then(|twice| self.binary(B::DivUnlessZero, g, twice))?
            }
            (Unary(U::Tanh), _) => {
                self.mul(y, y).and_then(|square| self.times_one_minus(g, square))?
            }
            (Unary(U::Sigmoid), _) => self.mul(g, y).and_then(|gy| self.times_one_minus(gy, y))?,
            (Reduce(B::Add), _) => self.op(Binary(B::First), &[g, g], shape)?,
            (Reduce(_), _) => {
                let (is_largest, one) =
                    (self.binary(B::Equal, a, y)?, self.fill(Shape::SCALAR, 1.0)?);
                let ones = self.binary(B::When, is_largest, one)?;
                let ties = self.reduce_to(B::Add, ones, self.ty(y)?.shape)?;
                self.div(g, ties).and_then(|share| self.binary(B::When, is_largest, share))?
            }
            (Kind::MatMul, _) => match (position, at[0] != 0, at[1] != 0) {
                (0, false, tb) => self.matmul_transposed(g, false, b, !tb)?,
                (0, true, tb) => self.matmul_transposed(b, tb, g, true)?,
                (_, ta, false) => self.matmul_transposed(a, !ta, g, false)?,
                (_, ta, true) => self.matmul_transposed(g, true, a, ta)?,
            },
            (Kind::Softmax, _) => {
                let (gy, last) = (self.mul(g, y)?, shape.rank().checked_sub(1));
                let total = self.reduce_sum(gy, last.as_slice(), true)?;
                self.sub(g, total).and_then(|centred| self.mul(centred, y))?
            }
            (Kind::CrossEntropy, 0) => {
                let (predicted, actual) = (self.softmax(a)?, self.op(Kind::OneHot, &[b], shape)?);
                let column = self
                    .reshape(g, shape_of(self.ty(g)?.shape.dims().chain([1])).unwrap_or(shape))?;
                self.sub(predicted, actual).and_then(|error| self.mul(error, column))?
            }
            (Kind::Transpose, _) => {
                let inverse =
                    (0..shape.rank()).filter_map(|axis| at.iter().position(|&from| from == axis));
                self.transpose(g, &Vec::from_iter(inverse))?
            }
            (Kind::Slice, _) => self.push(
                Source::Assemble { pastes: vec![like(Kind::Paste)], covered: false },
                &[g],
                self.ty(a)?,
            )?,
            (Kind::Paste, _) => self.op(like(Kind::Slice), &[g], shape)?,
            (Kind::Gather, 0) => self.op(Kind::Scatter, &[g, b], shape)?,
            (Kind::Scatter, 0) => self.gather(g, b)?,
            (Conv(Pass::Forward), 0) => self
                .transpose(b, &[0, 1, 3, 2])
                .and_then(|filter| self.op(like(Conv(Pass::ToImage)), &[g, filter], shape))?,
            (Conv(Pass::Forward), _) => self.op(like(Conv(Pass::ToFilter)), &[a, g], shape)?,
            (Kind::MaxPool, _) => self.op(like(Kind::MaxPoolGradient), &[a, g], shape)?,
            (Conv(_) | Kind::MaxPoolGradient, _) => {
                return Err(refuse(
                    op.kind.name(),
                    format_args!("convolution and pooling have no second derivative"),
                ));
            }
            _ => return Ok(None),
        }))
    }

    /// `a * (1 - b)`.
    fn times_one_minus(&mut self, a: Value, b: Value) -> Result<Value> {
        let one = self.fill(Shape::SCALAR, 1.0)?;
        self.sub(one, b).and_then(|rest| self.mul(a, rest))
    }
}
