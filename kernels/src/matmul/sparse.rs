//! The product of a block row by row, passing over the zeros of `a`: images and the outputs of ReLU
//! are about half zeros.
//!
//! No bit changes. A sum that starts at +0 is never -0, so adding a zero of either sign leaves it as
//! it was, and zero times a finite number is a zero.

use super::{BAND, Block, Matrix};
use crate::{lanes::Lanes, sum::surely_finite};

/// The most terms in a block, which are the bits of a mask.
pub(super) const DEEPEST: usize = u64::BITS as usize;

/// The fewest columns whose sums keep the adders busy: eight vectors, or four of the widest.
#[inline(always)]
pub(super) fn narrowest<L: Lanes>() -> usize {
    (8 * L::LEN).min(64)
}

/// Whether a sample of `a` has enough zeros for it to be worth finding the rest.
#[inline(never)]
pub(super) fn seems_sparse(a: Matrix, [rows, depth]: [usize; 2]) -> bool {
    const SAMPLE: usize = 32;
    let is_zero = |&at: &usize| {
        let (i, k) = (at as u64 * rows as u64, (at * 13 % SAMPLE) as u64 * depth as u64);
        let [i, k] = [i, k].map(|scaled| (scaled / SAMPLE as u64) as usize);
        a.data[i * a.row_stride + k * a.column_stride] == 0.0
    };
    (0..SAMPLE).filter(is_zero).count() >= SAMPLE / 8
}

/// Sets bit `k` of mask `i` unless element `i` of row `k` is zero, for up to 64 rows of a matrix.
#[inline(always)]
pub(crate) fn nonzeros_down((data, stride): (&[f32], usize), rows: usize, masks: &mut [u64]) {
    let (groups, rest) = masks.as_chunks_mut::<16>();
    for (index, group) in groups.iter_mut().enumerate() {
        // Halves are as wide as the elements, so that they stay in the same lanes.
        let mut halves = [[0_u32; 16]; 2];
        for (half, bits) in halves.iter_mut().enumerate() {
            let mut found = [0; 16];
            for k in 32 * half..rows.min(32 * half + 32) {
                let (row, bit) = (&data[k * stride + 16 * index..][..16], 1 << (k % 32));
                for i in 0..16 {
                    found[i] |= if row[i] == 0.0 { 0 } else { bit };
                }
            }
            *bits = found;
        }
        *group = core::array::from_fn(|i| u64::from(halves[1][i]) << 32 | u64::from(halves[0][i]));
    }
    for (mask, i) in rest.iter_mut().zip(16 * groups.len()..) {
        *mask = (0..rows).fold(0, |mask, k| mask | u64::from(data[k * stride + i] != 0.0) << k);
    }
}

/// Bit `k` of element `i` is set if `a` is not zero at (i, k).
type Nonzeros = [u64; BAND];

impl Block<'_> {
    /// Where the first `rows` of `a` are not zero, if few enough are for that to be quicker.
    #[inline(always)]
    pub(super) fn nonzeros<L: Lanes>(&self, lanes: L, a: Matrix, rows: usize) -> Option<Nonzeros> {
        let mut masks = [0; BAND];
        if a.column_stride == 1 {
            for (i, mask) in masks[..rows].iter_mut().enumerate() {
                let vectors = a.data[i * a.row_stride..][..self.depth].chunks_exact(L::LEN);
                for (k, &x) in (self.depth / L::LEN * L::LEN..).zip(vectors.remainder()) {
                    *mask |= u64::from(x != 0.0) << k;
                }
                for (index, vector) in vectors.enumerate() {
                    *mask |= lanes.nonzero(lanes.load(vector)) << (index * L::LEN);
                }
            }
        } else {
            nonzeros_down((a.data, a.column_stride), self.depth, &mut masks[..rows]);
        }
        let count: u32 = masks.iter().map(|mask| mask.count_ones()).sum();
        (count as usize * 4 <= rows * self.depth * 3).then_some(masks)
    }

    #[inline(always)]
    pub(super) fn can_skip<L: Lanes>(&self, lanes: L) -> bool {
        // Where `b` is read in place, this would go over the other blocks' columns too.
        self.b.row_stride == self.columns
            && self.columns.is_multiple_of(narrowest::<L>())
            && surely_finite(lanes, &self.b.data[..self.depth * self.columns])
    }

    #[inline(always)]
    pub(super) fn sparse<L: Lanes>(
        &self,
        lanes: L,
        a: Matrix,
        nonzeros: &Nonzeros,
        out: &mut [f32],
        stride: usize,
    ) {
        match self.columns {
            64 if const { L::LEN == 16 } => self.rows::<L, 4>(lanes, a, nonzeros, out, stride),
            _ => self.rows::<L, 8>(lanes, a, nonzeros, out, stride),
        }
    }

    #[inline(always)]
    #[expect(
        unsafe_code,
        reason = "bounds checks would be half of the innermost loop's instructions"
    )]
    fn rows<L: Lanes, const VECTORS: usize>(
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
