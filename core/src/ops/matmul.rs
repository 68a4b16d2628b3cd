//! The product of two matrices, or of each pair in two batches of them.

use super::{Edge, Expr, Input, Op, Operation, Output, Step, Work, attributes, ensure, row};
use crate::{
    error::Result,
    kernel::matmul::{Matrix, Multiplier, matmul},
    parts,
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
        if context.starts_afresh() {
            matmul(context.simd, a, b, depth, width, rows);
        } else if depth > 0 && !rows.is_empty() {
            Multiplier::new(context.simd).add(a, b, [units.len(), depth, width], (rows, width));
        }
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
        Some(gradient(|transposed| Self { transposed }.into(), self.transposed, edge))
    }
}

attributes! {
    /// [`MatMul`] in the last two axes, for each place along the others.
    BatchMatMul { transposed: [bool; 2] }
}

impl Operation<2> for BatchMatMul {
    const PART: u32 = parts::BATCHES;

    fn types(&self, [a, b]: &[TensorType; 2]) -> Result<[TensorType; 1]> {
        let ([i, j], a, b) = (self.transposed.map(usize::from), &a.shape, &b.shape);
        let (notes, rank) = (["", " transposed"], a.rank());
        let fits = rank > 2
            && b.rank() == rank
            && (0..rank - 2).all(|axis| a.at(axis) == b.at(axis))
            && a.before_last(i) == b.before_last(1 - j);
        ensure!(fits, "cannot multiply {a}{} by {b}{}", notes[i], notes[j]);
        let mut shape = *a;
        shape.set(rank - 2, a.before_last(1 - i));
        shape.set(rank - 1, b.before_last(j));
        Ok([TensorType::f32(shape)])
    }

    /// A unit is a row of one of the results.
    fn work(&self, [_, b]: &[Input; 2], [y]: &[Output; 1]) -> Work {
        let cost = b.width().saturating_mul(b.shape.before_last(1));
        Work { units: y.data.len().checked_div(y.width()).unwrap_or(0), cost }
    }

    fn run(&self, step: Step<2>) -> Result<()> {
        let Step { operands: [a, b], results: [y], mut units, context } = step;
        let [transpose_a, transpose_b] = self.transposed;
        let (height, width) = (y.shape.before_last(1), y.width());
        let depth = a.shape.before_last(transpose_a.into());
        let multiplier = &mut Multiplier::new(context.simd);
        while !units.is_empty() {
            let (index, first) = (units.start / height, units.start % height);
            let end = units.end.min((index + 1) * height);
            let a = Matrix::new(&a.data[row(index, height * depth)], a.width(), transpose_a);
            let b = Matrix::new(&b.data[row(index, depth * width)], b.width(), transpose_b);
            let rows = &mut y.data[units.start * width..end * width];
            multiplier.multiply(a.skip(first, 0), b, depth, width, rows);
            units.start = end;
        }
        Ok(())
    }

    fn gradient<'t>(&self, edge: Edge<'t, 2>) -> Option<Expr<'t>> {
        Some(gradient(|transposed| Self { transposed }.into(), self.transposed, edge))
    }
}

/// The gradient of either kind of product, as another of its `kind`.
fn gradient<'t>(kind: fn([bool; 2]) -> Op, transposed: [bool; 2], edge: Edge<'t, 2>) -> Expr<'t> {
    let Edge { operands: [a, b], g, to, .. } = edge;
    let product = |x: Expr<'t>, y, transposed| x.with(kind(transposed), y);
    match (to, transposed) {
        (0, [false, transpose_b]) => product(g, b, [false, !transpose_b]),
        (0, [true, transpose_b]) => product(b, g, [transpose_b, true]),
        (_, [transpose_a, false]) => product(a, g, [!transpose_a, false]),
        (_, [transpose_a, true]) => product(g, a, [true, transpose_a]),
    }
}
