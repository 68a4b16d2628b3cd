//! Convolution over NHWC images, and its two gradients. Vectors run across channels.
//!
//! The unit of work is one row of the smaller, convolved image. For each tap of the filter, all
//! three are a small matrix product that is added to the result, so no scratch memory is needed.

use core::ops::Range;

use super::{
    lanes::{Lanes, Scalar},
    simd::{Simd, dispatch},
};

/// How windows move along one axis of an image.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) window: usize,
    /// At least 1.
    pub(crate) stride: usize,
    /// The padding before the first element.
    pub(crate) pad: usize,
}

impl Axis {
    /// The outputs for which `tap` falls inside the input.
    #[inline(always)]
    fn outputs(&self, tap: usize) -> Range<usize> {
        let first =
            |position: usize| position.saturating_sub(tap).div_ceil(self.stride).min(self.output);
        first(self.pad)..first(self.input + self.pad)
    }

    /// Where `tap` falls for one of its [`Axis::outputs`].
    #[inline(always)]
    fn position(&self, output: usize, tap: usize) -> usize {
        output * self.stride + tap - self.pad
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pass {
    /// Of the image and an HWIO filter.
    Forward,
    /// Of the result's gradient and the filter as HWOI.
    ToImage,
    /// Of the image and the result's gradient.
    ToFilter,
}

/// Does some `rows` of the convolved images, counted across the batch. Row 0 comes first.
pub(crate) fn convolve(
    simd: Simd,
    pass: Pass,
    ([down, across], [inputs, outputs]): ([Axis; 2], [usize; 2]),
    [a, b]: [&[f32]; 2],
    out: &mut [f32],
    rows: Range<usize>,
) {
    if rows.start == 0 {
        out.fill(0.0);
    }
    dispatch!(simd, lanes => for row in rows {
        let (image, y) = (row / down.output, row % down.output);
        for tap_y in (0..down.window).filter(|&tap| down.outputs(tap).contains(&y)) {
            for tap_x in 0..across.window {
                let xs = across.outputs(tap_x);
                if xs.is_empty() {
                    continue;
                }
                let line = image * down.input + down.position(y, tap_y);
                let in_image = (line * across.input + across.position(xs.start, tap_x)) * inputs;
                let in_result = (row * across.output + xs.start) * outputs;
                let in_filter = (tap_y * across.window + tap_x) * inputs * outputs;
                let step = across.stride.saturating_mul(inputs);
                let (starts, product) = match pass {
                    Pass::Forward => ([in_image, in_filter, in_result], Product { size: [xs.len(), inputs, outputs], a: [step, 1], out: outputs }),
                    Pass::ToImage => ([in_result, in_filter, in_image], Product { size: [xs.len(), outputs, inputs], a: [outputs, 1], out: step }),
                    Pass::ToFilter => ([in_image, in_result, in_filter], Product { size: [inputs, xs.len(), outputs], a: [1, step], out: outputs }),
                };
                product.add(lanes.eight(), &a[starts[0]..], &b[starts[1]..], &mut out[starts[2]..]);
            }
        }
    });
}

/// `out += a * b`, where `b` is row-major.
struct Product {
    /// Rows, depth and columns.
    size: [usize; 3],
    /// The strides of `a`'s rows and columns.
    a: [usize; 2],
    /// The stride of `out`'s rows.
    out: usize,
}

impl Product {
    #[inline(always)]
    fn add<L: Lanes>(&self, lanes: L, a: &[f32], b: &[f32], out: &mut [f32]) {
        let mut column = 0;
        while column < self.size[2] {
            let (b, out) = (&b[column..], &mut out[column..]);
            column += match (self.size[2] - column) / L::LEN {
                0 => self.strip::<Scalar, 1>(Scalar, a, b, out),
                1 => self.strip::<L, 1>(lanes, a, b, out),
                _ => self.strip::<L, 2>(lanes, a, b, out),
            };
        }
    }

    /// Does so many vectors of columns, and says how many columns that was.
    #[inline(always)]
    fn strip<L: Lanes, const VECTORS: usize>(
        &self,
        lanes: L,
        a: &[f32],
        b: &[f32],
        out: &mut [f32],
    ) -> usize {
        let mut row = 0;
        while row < self.size[0] {
            let (a, out) = (&a[row * self.a[0]..], &mut out[row * self.out..]);
            row += match self.size[0] - row {
                1 => self.tile::<L, 1, VECTORS>(lanes, a, b, out),
                2 | 3 => self.tile::<L, 2, VECTORS>(lanes, a, b, out),
                _ => self.tile::<L, 4, VECTORS>(lanes, a, b, out),
            };
        }
        VECTORS * L::LEN
    }

    #[inline(always)]
    fn tile<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        a: &[f32],
        b: &[f32],
        out: &mut [f32],
    ) -> usize {
        let mut sums = [[lanes.splat(0.0); VECTORS]; ROWS];
        // Rows of one length share one bounds check.
        let (mut rows, len) = ([a; ROWS], (self.size[1] - 1) * self.a[1] + 1);
        for (i, (sums, row)) in sums.iter_mut().zip(&mut rows).enumerate() {
            *row = &a[i * self.a[0]..][..len];
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = lanes.load(&out[i * self.out + v * L::LEN..]);
            }
        }
        for k in 0..self.size[1] {
            let from_b = &b[k * self.size[2]..][..VECTORS * L::LEN];
            for (sums, row) in sums.iter_mut().zip(rows) {
                let from_a = lanes.splat(row[k * self.a[1]]);
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = *sum + from_a * lanes.load(&from_b[v * L::LEN..]);
                }
            }
        }
        for (i, sums) in sums.iter().enumerate() {
            for (v, &sum) in sums.iter().enumerate() {
                lanes.store(sum, &mut out[i * self.out + v * L::LEN..]);
            }
        }
        ROWS
    }
}
