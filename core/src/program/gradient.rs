//! Reverse-mode differentiation. Each rule adds ordinary operations to the graph.

use alloc::{vec, vec::Vec};

use super::{
    Builder, Op, Value,
    builder::{Source, shape_of},
};
use crate::{
    error::{Error, Result},
    kernel::broadcast::Binary,
    shape::Shape,
};

impl Builder {
    /// The gradient of the scalar `loss` with respect to each of `values`: zeros if the loss does
    /// not depend on it. The operations that were already in the graph stay as they were.
    pub fn gradients(&mut self, loss: Value, values: &[Value]) -> Result<Vec<Value>> {
        let shape = self.floats("gradients", loss)?;
        if shape.elements() != Some(1) {
            return Err(Error::invalid("the loss must be one number, not {}").shapes(shape, shape));
        }
        let shapes: Vec<Shape> =
            values.iter().map(|&value| self.floats("gradients", value)).collect::<Result<_>>()?;

        let mut wanted = vec![false; self.nodes.len()];
        values.iter().for_each(|value| wanted[value.0] = true);
        for (index, node) in self.nodes.iter().enumerate() {
            wanted[index] |= node.operands().iter().any(|operand| wanted[operand.0]);
        }

        let mut gradients = vec![None; self.nodes.len()];
        gradients[loss.0] = Some(self.fill(shape, 1.0)?);
        for index in (0..=loss.0).rev() {
            let Some(incoming) = gradients[index] else { continue };
            for (position, operand) in self.nodes[index].operands().to_vec().into_iter().enumerate()
            {
                if wanted[operand.0]
                    && let Some(term) = self.rule(Value(index), position, incoming)?
                {
                    let term = self.sum_to(term, self.ty(operand)?.shape)?;
                    gradients[operand.0] =
                        Some(gradients[operand.0].map_or(Ok(term), |sum| self.add(sum, term))?);
                }
            }
        }
        let found = values.iter().zip(shapes);
        found
            .map(|(value, shape)| gradients[value.0].map_or_else(|| self.fill(shape, 0.0), Ok))
            .collect()
    }

    /// What the gradient `g` of `y` adds to that of its operand at `position`, before broadcasting is
    /// undone.
    fn rule(&mut self, y: Value, position: usize, g: Value) -> Result<Option<Value>> {
        let (op, [a, b]) = match self.nodes[y.0].source {
            Source::Reshape(x) => return self.reshape(g, self.ty(x)?.shape).map(Some),
            Source::Op(op, Some(operands)) => (op, operands),
            _ => return Ok(None),
        };
        let shape = self.ty(a)?.shape;
        Ok(Some(match (op, position) {
            (Op::Binary(Binary::Add), _) | (Op::Binary(Binary::Sub | Binary::First), 0) => g,
            (Op::Binary(Binary::Sub), _) => self.negate(g)?,
            (Op::Binary(Binary::Mul), _) => self.mul(g, [b, a][position])?,
            (Op::Binary(Binary::Div), 0) => self.div(g, b)?,
            (Op::Binary(Binary::Div), _) => {
                let product = self.mul(g, y)?;
                let quotient = self.div(product, b)?;
                self.negate(quotient)?
            }
            // ReLU's result is positive where its operand is, and is needed later anyway.
            (Op::Binary(Binary::Gate), 1) => {
                self.binary("relu", Binary::Gate, if a == b { y } else { a }, g)?
            }
            (Op::MatMul { transpose_a: ta, transpose_b: tb }, _) => match (position, ta, tb) {
                (0, false, _) => self.matmul_transposed(g, false, b, !tb)?,
                (0, true, _) => self.matmul_transposed(b, tb, g, true)?,
                (_, _, false) => self.matmul_transposed(a, !ta, g, false)?,
                (_, _, true) => self.matmul_transposed(g, true, a, ta)?,
            },
            (Op::SumTo, 0) => self.op(Op::Binary(Binary::First), [g, g], shape)?,
            (Op::Softmax, 0) => {
                let product = self.mul(g, y)?;
                let last = shape.rank().checked_sub(1);
                let total = self.reduce_sum(product, last.as_slice(), true)?;
                let centred = self.sub(g, total)?;
                self.mul(centred, y)?
            }
            (Op::CrossEntropy, 0) => {
                let (predicted, actual) = (self.softmax(a)?, self.op(Op::OneHot, [b, b], shape)?);
                let error = self.sub(predicted, actual)?;
                let column = self.reshape(g, shape_of(self.ty(g)?.shape.dims().chain([1])))?;
                self.mul(error, column)?
            }
            _ => return Ok(None),
        }))
    }

    fn negate(&mut self, x: Value) -> Result<Value> {
        let minus_one = self.fill(Shape::SCALAR, -1.0)?;
        self.mul(x, minus_one)
    }
}
