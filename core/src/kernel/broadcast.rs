//! Elementwise arithmetic and sums over axes, with NumPy's broadcasting.
//!
//! Each kernel does any range of the larger tensor's elements, so that work can be paused.

use core::ops::Range;

use super::simd::{Simd, dispatch};
use crate::shape::Shape;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// `b` where `a` is above zero or NaN, else zero. ReLU and its gradient are both this.
    Gate,
    /// `a`, to broadcast it.
    First,
}

/// Visits a full shape in runs, along which each of `N` operands either advances or stays.
struct Walk<const N: usize> {
    /// Innermost first, with neighbours merged where every operand allows it.
    axes: heapless::Vec<(usize, [usize; N]), { Shape::MAX_RANK }>,
}

impl<const N: usize> Walk<N> {
    fn new(full: &Shape, operands: [&Shape; N]) -> Self {
        let mut axes = heapless::Vec::<(usize, [usize; N]), _>::new();
        let mut dims = operands.map(|shape| shape.dims().rev());
        let mut sizes = [1; N];
        for len in full.dims().rev() {
            let strides = core::array::from_fn(|i| {
                let dim = dims[i].next().unwrap_or(1);
                let stride = if dim == 1 { 0 } else { sizes[i] };
                sizes[i] *= dim;
                stride
            });
            match axes.last_mut() {
                _ if len == 1 => {}
                Some((inner, steps)) if steps.map(|step| step * *inner) == strides => *inner *= len,
                // There is room, since a shape has no more axes than this.
                _ => drop(axes.push((len, strides))),
            }
        }
        Self { axes }
    }

    /// Whether each operand advances along a run.
    #[inline(always)]
    fn advances(&self) -> [bool; N] {
        self.axes.first().map_or([true; N], |(_, strides)| strides.map(|stride| stride != 0))
    }

    /// The run that starts at element `at`: its length, and where it starts in each operand.
    #[inline(always)]
    fn run(&self, at: usize, end: usize) -> (usize, [usize; N]) {
        let mut starts = [0; N];
        let mut rest = at;
        for &(len, strides) in &self.axes {
            starts
                .iter_mut()
                .zip(strides)
                .for_each(|(start, stride)| *start += rest % len * stride);
            rest /= len;
        }
        let len = self.axes.first().map_or(1, |&(len, _)| len - at % len);
        (len.min(end - at), starts)
    }
}

/// Computes `range` of `out`, which has the shape `full` that both operands broadcast to.
pub(crate) fn binary(
    simd: Simd,
    op: Binary,
    [(a_shape, a), (b_shape, b)]: [(&Shape, &[f32]); 2],
    (full, out): (&Shape, &mut [f32]),
    range: Range<usize>,
) {
    let walk = Walk::new(full, [a_shape, b_shape]);
    dispatch!(simd, _ => {
        let (advances, mut at) = (walk.advances(), range.start);
        while at < range.end {
            let (len, [i, j]) = walk.run(at, range.end);
            let (a, b, out) = (&a[i..], &b[j..], &mut out[at..at + len]);
            match op {
                Binary::Add => zip(advances, a, b, out, |a, b| a + b),
                Binary::Sub => zip(advances, a, b, out, |a, b| a - b),
                Binary::Mul => zip(advances, a, b, out, |a, b| a * b),
                Binary::Div => zip(advances, a, b, out, |a, b| a / b),
                Binary::Gate => zip(advances, a, b, out, |a, b| if a <= 0.0 { 0.0 } else { b }),
                Binary::First => zip(advances, a, b, out, |a, _| a),
            }
            at += len;
        }
    });
}

#[inline(always)]
fn zip(advances: [bool; 2], a: &[f32], b: &[f32], out: &mut [f32], f: impl Fn(f32, f32) -> f32) {
    match advances {
        [true, true] => out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = f(a, b)),
        [true, false] => out.iter_mut().zip(a).for_each(|(out, &a)| *out = f(a, b[0])),
        [false, true] => out.iter_mut().zip(b).for_each(|(out, &b)| *out = f(a[0], b)),
        [false, false] => out.fill(f(a[0], b[0])),
    }
}

/// Adds `range` of `input` to `out`, whose shape broadcasts to the input's. The range that starts
/// at zero clears `out` first.
pub(crate) fn sum_to(
    simd: Simd,
    (full, input): (&Shape, &[f32]),
    (shape, out): (&Shape, &mut [f32]),
    range: Range<usize>,
) {
    if range.start == 0 {
        out.fill(0.0);
    }
    let walk = Walk::new(full, [shape]);
    dispatch!(simd, _ => {
        let ([advances], mut at) = (walk.advances(), range.start);
        while at < range.end {
            let (len, [to]) = walk.run(at, range.end);
            let run = &input[at..at + len];
            if advances {
                out[to..].iter_mut().zip(run).for_each(|(sum, x)| *sum += x);
            } else {
                out[to] = run.iter().fold(out[to], |sum, x| sum + x);
            }
            at += len;
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::{bits, noise};
    use std::{vec, vec::Vec};

    const FULL: Shape = Shape::new([2, 3, 19]);
    const LEN: usize = 2 * 3 * 19;

    /// Every shape of rank 3 that broadcasts to `FULL`, with the index that each element reads.
    fn operands() -> impl Iterator<Item = (Shape, Vec<usize>)> {
        (0..8).map(|kept| {
            let [x, y, z] =
                [(1, 2), (2, 3), (4, 19)].map(|(bit, n)| if kept & bit > 0 { n } else { 1 });
            let index = |at| ((at / 57 % x) * y + at / 19 % 3 % y) * z + at % 19 % z;
            (Shape::new([x, y, z]), (0..LEN).map(index).collect())
        })
    }

    #[test]
    fn broadcasts_like_plain_indexing_in_any_pieces() {
        let (a, b) = (noise(1, LEN), noise(2, LEN));
        for ((a_shape, i), simd) in
            operands().flat_map(|a| Simd::available().map(move |s| (a.clone(), s)))
        {
            for (b_shape, j) in operands() {
                let expected: Vec<f32> = (0..LEN).map(|at| a[i[at]] - b[j[at]]).collect();
                let mut out = vec![f32::NAN; LEN];
                for range in [0..5, 5..70, 70..LEN] {
                    let operands = [(&a_shape, &a[..]), (&b_shape, &b[..])];
                    binary(simd, Binary::Sub, operands, (&FULL, &mut out), range);
                }
                assert_eq!(bits(&out), bits(&expected), "{simd:?} {a_shape} {b_shape}");
            }
        }
    }

    #[test]
    fn sums_in_ascending_order_in_any_pieces() {
        let input = noise(3, LEN);
        for (shape, index) in operands() {
            let mut expected = vec![0.0; shape.elements().unwrap()];
            index.iter().zip(&input).for_each(|(&to, x)| expected[to] += x);
            for simd in Simd::available() {
                let mut out = vec![f32::NAN; expected.len()];
                for range in [0..5, 5..70, 70..LEN] {
                    sum_to(simd, (&FULL, &input), (&shape, &mut out), range);
                }
                assert_eq!(bits(&out), bits(&expected), "{simd:?} {shape}");
            }
        }
    }
}
