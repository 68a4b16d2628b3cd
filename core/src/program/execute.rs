//! What each operation computes. Its work is cut into units, any run of which can be done alone.

use core::ops::Range;

use super::Op;
use crate::{
    error::{Error, Result},
    kernel::{
        Simd,
        broadcast::{binary, sum_to},
        matmul::{Matrix, matmul},
        softmax::{cross_entropy, softmax},
    },
    shape::Shape,
};

/// An instruction with its tensors found.
pub(super) struct Step<'a> {
    pub(super) op: Op,
    pub(super) simd: Simd,
    pub(super) rows: usize,
    pub(super) operands: [(Shape, &'a [f32]); 2],
    pub(super) shape: Shape,
    pub(super) result: &'a mut [f32],
}

/// About how many multiplications an exponential is worth.
const EXP_COST: usize = 16;

fn last_dim(shape: &Shape) -> usize {
    shape.dims().next_back().unwrap_or(1)
}

impl Step<'_> {
    /// How many units there are, and about how many operations each takes.
    pub(super) fn size(&self) -> (usize, usize) {
        let (a_shape, a) = &self.operands[0];
        let (len, width) = (self.result.len(), last_dim(&self.shape));
        let rows = len.checked_div(width).unwrap_or(0);
        match self.op {
            Op::Fill(_) | Op::Rows(_) | Op::Copy | Op::Binary(_) => (len, 1),
            Op::MatMul { .. } => (rows, self.operands[1].1.len()),
            Op::SumTo => (a.len(), 1),
            Op::Softmax => (rows, width.saturating_mul(EXP_COST)),
            Op::CrossEntropy => (len, last_dim(a_shape).saturating_mul(EXP_COST)),
            Op::OneHot => (a.len(), width),
        }
    }

    pub(super) fn execute(&mut self, units: Range<usize>) -> Result<()> {
        let [(a_shape, a), (b_shape, b)] = &self.operands;
        let (simd, out, width) = (self.simd, &mut *self.result, last_dim(&self.shape));
        let row = |index: usize, width: usize| index * width..(index + 1) * width;
        match self.op {
            Op::Fill(value) => out[units].fill(value),
            Op::Rows(factor) => out[units].fill((self.rows as u64 * u64::from(factor)) as f32),
            Op::Copy => out[units.clone()].copy_from_slice(&a[units]),
            Op::Binary(op) => {
                binary(simd, op, [(a_shape, a), (b_shape, b)], (&self.shape, out), units)
            }
            Op::MatMul { transpose_a, transpose_b } => {
                let depth = b_shape.dim(usize::from(transpose_b)).unwrap_or(0);
                let a = Matrix::new(a, last_dim(a_shape), transpose_a).skip(units.start, 0);
                let b = Matrix::new(b, last_dim(b_shape), transpose_b);
                matmul(simd, a, b, depth, width, &mut out[units.start * width..units.end * width]);
            }
            Op::SumTo => sum_to(simd, (a_shape, a), (&self.shape, out), units),
            Op::Softmax => {
                units.for_each(|at| softmax(&a[row(at, width)], &mut out[row(at, width)]))
            }
            Op::CrossEntropy => {
                let classes = last_dim(a_shape);
                for at in units {
                    out[at] = cross_entropy(&a[row(at, classes)], label(b[at], classes)?);
                }
            }
            Op::OneHot => {
                for at in units {
                    let out = &mut out[row(at, width)];
                    out.fill(0.0);
                    out[label(a[at], width)?] = 1.0;
                }
            }
        }
        Ok(())
    }
}

fn label(word: f32, classes: usize) -> Result<usize> {
    let label = word.to_bits() as i32;
    usize::try_from(label).ok().filter(|&label| label < classes).ok_or_else(|| {
        Error::invalid("the label {} is not one of the {} classes")
            .numbers([label.into(), classes as i64])
    })
}
