//! What each operation computes. Its work is cut into units, which are done in order.

use core::ops::Range;

use super::{
    Program,
    format::Section,
    op::{Kind, Op, convolution},
    parts::{ARRANGING, DROPOUT, TABLES, UNARY, WINDOWS, has},
};
use crate::{
    error::{Error, Result},
    kernel::{
        Isa,
        broadcast::{binary, reduce},
        conv::convolve,
        matmul::{Matrix, matmul},
        pool::max_pool,
        softmax::{cross_entropy, softmax},
        unary::{integer, unary},
        walk::{copy, strides},
        window::Axis,
    },
    random::{Key, Stream},
    shape::Shape,
};

/// An instruction with its tensors found.
pub(super) struct Step<'a> {
    pub(super) op: Op,
    pub(super) program: &'a Program<'a>,
    pub(super) simd: Isa,
    pub(super) seed: u64,
    pub(super) rows: usize,
    pub(super) operands: [(Shape, &'a [f32]); 2],
    pub(super) shape: Shape,
    pub(super) result: &'a mut [f32],
}

/// About how many multiplications an exponential is worth.
const EXP_COST: usize = 16;

/// The elements in one row of a table.
fn row_len(table: &Shape) -> usize {
    (1..table.rank()).fold(1, |len, axis| len.wrapping_mul(table.at(axis)))
}

fn row(index: usize, width: usize) -> Range<usize> {
    index * width..(index + 1) * width
}

impl Step<'_> {
    /// How many units there are, and about how many operations each takes.
    pub(super) fn size(&self) -> (usize, usize) {
        let [(a_shape, a), (_, b)] = &self.operands;
        let (len, width) = (self.result.len(), self.shape.before_last(0));
        let rows = len.checked_div(width).unwrap_or(0);
        match self.op.kind {
            Kind::Fill
            | Kind::Rows
            | Kind::Constant
            | Kind::Copy
            | Kind::Binary(_)
            | Kind::Transpose
            | Kind::Slice => (len, 1),
            Kind::Unary(_) | Kind::DropoutMask => (len, EXP_COST),
            Kind::Reduce(_) | Kind::Paste => (a.len(), 1),
            Kind::MatMul => (rows, b.len()),
            Kind::Softmax => (rows, width.saturating_mul(EXP_COST)),
            Kind::CrossEntropy => (len, a_shape.before_last(0).saturating_mul(EXP_COST)),
            Kind::OneHot => (a.len(), width),
            Kind::Gather => (b.len(), row_len(a_shape)),
            Kind::Scatter => (b.len(), row_len(&self.shape)),
            Kind::Conv(_) | Kind::MaxPool | Kind::MaxPoolGradient => {
                let ([down, across], [inputs, outputs], count) = self.windows();
                let outputs = if matches!(self.op.kind, Kind::Conv(_)) { outputs } else { 1 };
                let taps = down.window.saturating_mul(across.window);
                let cost = taps
                    .saturating_mul(across.output)
                    .saturating_mul(inputs.saturating_mul(outputs));
                (if cost == 0 { 0 } else { count * down.output }, cost)
            }
            Kind::Outfeed => (0, 0),
        }
    }

    pub(super) fn execute<const PARTS: u32>(&mut self, units: Range<usize>) -> Result<()> {
        let [(a_shape, a), (b_shape, b)] = &self.operands;
        let (simd, at, width) = (self.simd, self.op.attributes(), self.shape.before_last(0));
        if let Kind::Conv(_) | Kind::MaxPool | Kind::MaxPoolGradient = self.op.kind
            && has(PARTS, WINDOWS)
        {
            let (axes, channels, _) = self.windows();
            match self.op.kind {
                Kind::Conv(pass) => {
                    convolve(simd, pass, (axes, channels), [a, b], self.result, units)
                }
                kind => max_pool(
                    simd,
                    (axes, channels[0]),
                    a,
                    matches!(kind, Kind::MaxPoolGradient).then_some(b),
                    self.result,
                    units,
                ),
            }
            return Ok(());
        }
        let (shape, out) = (&self.shape, &mut *self.result);
        match self.op.kind {
            Kind::Reduce(op) => reduce(simd, op, (a_shape, a), (shape, out), units),
            Kind::Scatter if has(PARTS, TABLES) => {
                let (width, rows) = (row_len(shape), shape.at(0));
                if units.start == 0 {
                    out.fill(0.0);
                }
                for at in units {
                    let sums = &mut out[row(index(b[at], rows)?, width)];
                    sums.iter_mut().zip(&a[row(at, width)]).for_each(|(sum, x)| *sum += x);
                }
            }
            _ if units.is_empty() => {}
            Kind::Fill => out[units].fill(f32::from_bits(self.op.attributes[0])),
            Kind::Rows => out[units].fill((self.rows as u64 * at[0] as u64) as f32),
            Kind::Constant => {
                let words = self.program.words(Section::Constants, (at[0] + units.start) as u32);
                out[units]
                    .iter_mut()
                    .zip(words)
                    .for_each(|(out, word)| *out = f32::from_bits(word));
            }
            Kind::DropoutMask if has(PARTS, DROPOUT) => {
                let (rate, key) = (
                    f32::from_bits(self.op.attributes[0]),
                    Key::new(self.seed, Stream::Dropout).fold(at[1] as u64),
                );
                let is_kept = |at: usize| key.signed_unit(at as u64) >= 2.0 * rate - 1.0;
                units.for_each(|at| out[at] = if is_kept(at) { 1.0 / (1.0 - rate) } else { 0.0 });
            }
            Kind::Copy => out[units.clone()].copy_from_slice(&a[units]),
            Kind::Unary(op) if has(PARTS, UNARY) => unary(op, &a[units.clone()], &mut out[units]),
            Kind::Binary(op) => binary(simd, op, [(a_shape, a), (b_shape, b)], (shape, out), units),
            Kind::MatMul => {
                let depth = b_shape.at(usize::from(at[1] != 0));
                let a = Matrix::new(a, a_shape.before_last(0), at[0] != 0).skip(units.start, 0);
                let b = Matrix::new(b, b_shape.before_last(0), at[1] != 0);
                matmul(simd, a, b, depth, width, &mut out[units.start * width..units.end * width]);
            }
            Kind::Softmax => {
                units.for_each(|at| softmax(simd, &a[row(at, width)], &mut out[row(at, width)]))
            }
            Kind::CrossEntropy => {
                let classes = a_shape.before_last(0);
                for at in units {
                    out[at] = cross_entropy(simd, &a[row(at, classes)], label(b[at], classes)?);
                }
            }
            Kind::OneHot => {
                for at in units {
                    let out = &mut out[row(at, width)];
                    out.fill(0.0);
                    out[label(a[at], width)?] = 1.0;
                }
            }
            kind @ (Kind::Transpose | Kind::Slice | Kind::Paste) if has(PARTS, ARRANGING) => {
                let (own, to) = (strides(a_shape, shape.rank()), strides(shape, shape.rank()));
                let (mut from, mut skipped, mut start) = (own, 0, 0);
                for axis in 0..shape.rank() {
                    match kind {
                        Kind::Transpose => from[axis] = own[at[axis]],
                        Kind::Slice => skipped += at[axis] * own[axis],
                        _ => start += at[axis] * to[axis],
                    }
                }
                let walked = if matches!(kind, Kind::Paste) { a_shape } else { shape };
                copy(walked, (&a[skipped..], &from), (&mut out[start..], &to), units);
            }
            Kind::Gather if has(PARTS, TABLES) => {
                let (width, rows) = (row_len(a_shape), a_shape.at(0));
                for at in units {
                    out[row(at, width)].copy_from_slice(&a[row(index(b[at], rows)?, width)]);
                }
            }
            // These are done elsewhere, or were left out, in which case loading has refused them.
            _ => {}
        }
        Ok(())
    }

    /// Of a convolution or a pooling: the two axes, the channels in and out, and the images.
    fn windows(&self) -> ([Axis; 2], [usize; 2], usize) {
        let ([(a, _), (b, _)], at) = (&self.operands, &self.op.attributes);
        let (input, window, output) = match self.op.kind {
            Kind::Conv(pass) => {
                let [input, filter, output] = convolution(pass, [a, b, &self.shape]);
                (input, [filter.at(0), filter.at(1)], output)
            }
            kind => {
                let output = if matches!(kind, Kind::MaxPool) { &self.shape } else { b };
                (a, [at[4] as usize, at[5] as usize], output)
            }
        };
        let axis = |i: usize| Axis {
            input: input.at(1 + i),
            output: output.at(1 + i),
            window: window[i],
            stride: at[i] as usize,
            pad: at[2 + i] as usize,
        };
        ([axis(0), axis(1)], [input.at(3), output.at(3)], input.at(0))
    }
}

fn label(word: f32, classes: usize) -> Result<usize> {
    below(word, classes, "the label {} is not one of the {} classes")
}

fn index(word: f32, rows: usize) -> Result<usize> {
    below(word, rows, "the gather index {} is not one of the table's {} rows")
}

fn below(word: f32, limit: usize, message: &'static str) -> Result<usize> {
    let value = usize::try_from(integer(word)).ok().filter(|&value| value < limit);
    value.ok_or_else(|| Error::invalid(message).numbers([integer(word).into(), limit as i64]))
}
