//! The product of a block row by row, passing over the zeros of `a`: images and the outputs of ReLU
//! are about half zeros.
//!
//! No bit changes. A sum that starts at +0 is never -0, so adding a zero of either sign leaves it as
//! it was, and zero times a finite number is a zero.

use super::{BAND, Block, Matrix};
use crate::{lanes::Lanes, sum::surely_finite};

/// One row's sums in so many vectors are enough to keep the adders busy.
const VECTORS: usize = 8;

/// Bit `k` of element `i` is set if `a` is not zero at (i, k).
type Nonzeros = [u64; BAND];

impl Block<'_> {
    /// Where the first `rows` of `a` are not zero, if few enough are for that to be quicker.
    #[inline(always)]
    pub(super) fn nonzeros<L: Lanes>(&self, lanes: L, a: Matrix, rows: usize) -> Option<Nonzeros> {
        if L::LEN == 1 || self.depth > 64 || !self.columns.is_multiple_of(VECTORS * L::LEN) {
            return None;
        }
        let mut masks = [0; BAND];
        if a.column_stride == 1 {
            for (i, mask) in masks[..rows].iter_mut().enumerate() {
                let vectors = a.data[i * a.row_stride..][..self.depth].chunks_exact(L::LEN);
                let rest = vectors
                    .remainder()
                    .iter()
                    .rev()
                    .fold(0, |rest, &x| rest << 1 | u64::from(x != 0.0));
                *mask = vectors.rev().fold(
                    rest,
                    #[inline(always)]
                    |mask, x| mask << L::LEN | lanes.nonzero(lanes.load(x)),
                );
            }
        } else {
            for k in 0..self.depth {
                let column = &a.data[k * a.column_stride..][..rows];
                masks
                    .iter_mut()
                    .zip(column)
                    .for_each(|(mask, &x)| *mask |= u64::from(x != 0.0) << k);
            }
        }
        let count: u32 = masks.iter().map(|mask| mask.count_ones()).sum();
        (count as usize * 4 <= rows * self.depth * 3).then_some(masks)
    }

    #[inline(always)]
    pub(super) fn is_finite<L: Lanes>(&self, lanes: L) -> bool {
        surely_finite(lanes, &self.b.data[..(self.depth - 1) * self.b.row_stride + self.columns])
    }

    #[inline(always)]
    #[expect(
        unsafe_code,
        reason = "bounds checks would be half of the innermost loop's instructions"
    )]
    pub(super) fn sparse<L: Lanes>(
        &self,
        lanes: L,
        a: Matrix,
        nonzeros: &Nonzeros,
        out: &mut [f32],
        stride: usize,
    ) {
        let (width, b) = (VECTORS * L::LEN, self.b);
        let rows = out.len().div_ceil(stride);
        assert!((1..=64).contains(&self.depth) && b.column_stride == 1);
        assert!(a.covers(rows, self.depth) && b.covers(self.depth, self.columns));
        for (i, &mask) in nonzeros[..rows].iter().enumerate() {
            for (strip, out) in
                out[i * stride..][..self.columns].chunks_exact_mut(width).enumerate()
            {
                let mut sums = [lanes.splat(0.0); VECTORS];
                if !self.first {
                    for (sum, old) in sums.iter_mut().zip(out.chunks_exact(L::LEN)) {
                        *sum = lanes.load(old);
                    }
                }
                let mut mask = mask & u64::MAX >> (64 - self.depth);
                while mask != 0 {
                    let k = mask.trailing_zeros() as usize;
                    let (in_a, in_b) =
                        (i * a.row_stride + k * a.column_stride, k * b.row_stride + strip * width);
                    // SAFETY: `i < rows`, `k < depth` and the strip is within `columns`, all of which
                    // `a` and `b` cover by the assertions above.
                    let (from_a, row) = unsafe {
                        (*a.data.get_unchecked(in_a), b.data.get_unchecked(in_b..in_b + width))
                    };
                    for (sum, from_b) in sums.iter_mut().zip(row.chunks_exact(L::LEN)) {
                        *sum = *sum + lanes.splat(from_a) * lanes.load(from_b);
                    }
                    mask &= mask - 1;
                }
                for (&sum, out) in sums.iter().zip(out.chunks_exact_mut(L::LEN)) {
                    lanes.store(sum, out);
                }
            }
        }
    }
}
