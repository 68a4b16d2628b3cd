//! The product of two matrices.

use super::{Edge, Expr, Input, Operation, Output, Step, Work, attributes, ensure};
use crate::{
    error::Result,
    kernel::matmul::{Matrix, matmul},
    tensor::TensorType,
};

attributes! {
    /// `a` times `b`, either of which can be read transposed.
    MatMul { transposed: [bool; 2] }
}

impl Operation<2> for MatMul {
    fn types(&self, [a, b]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        let ([i, j], a, b) = (self.transposed.map(usize::from), &a.shape, &b.shape);
        let notes = ["", " transposed"];
        let fits = a.rank() == 2 && b.rank() == 2 && a.at(1 - i) == b.at(j);
        ensure!(fits, "cannot multiply {a}{} by {b}{}", notes[i], notes[j]);
        Ok([TensorType::f32([a.at(i), b.at(1 - j)])])
    }

    /// A unit is a row of the result.
    fn work(&self, [_, b]: &[Input; 2], [y]: &[Output; 1]) -> Work {
        Work { units: y.data.len().checked_div(y.width()).unwrap_or(0), cost: b.data.len() }
    }

    fn run(&self, Step { operands: [a, b], results: [y], units, context }: Step<2>) -> Result<()> {
        let [transpose_a, transpose_b] = self.transposed;
        let (depth, width) = (b.shape.at(transpose_b.into()), y.width());
        let a = Matrix::new(a.data, a.width(), transpose_a).skip(units.start, 0);
        let b = Matrix::new(b.data, b.width(), transpose_b);
        let rows = &mut y.data[units.start * width..units.end * width];
        matmul(context.simd, a, b, depth, width, rows);
        Ok(())
    }

    fn gradient<'t>(&self, Edge { operands: [a, b], g, to, .. }: Edge<'t, 2>) -> Option<Expr<'t>> {
        let product = |x: Expr<'t>, y, transposed| x.with(Self { transposed }, y);
        Some(match (to, self.transposed) {
            (0, [false, transpose_b]) => product(g, b, [false, !transpose_b]),
            (0, [true, transpose_b]) => product(b, g, [transpose_b, true]),
            (_, [transpose_a, false]) => product(a, g, [!transpose_a, false]),
            (_, [transpose_a, true]) => product(g, a, [true, transpose_a]),
        })
    }
}
