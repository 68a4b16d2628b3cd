//! The product of a block in tiles of several rows, which load each element of `b` once.

use super::{Block, Matrix};
use crate::kernel::lanes::Lanes;

/// A tile is two vectors wide. With six rows, its twelve sums, two vectors of `b`, one of `a` and
/// one product fill the sixteen registers of SSE2 and AVX2.
pub(super) const VECTORS: usize = 2;
const TILE_ROWS: usize = 6;
const WIDEST_TILE: usize = VECTORS * 16;

impl Block<'_> {
    #[inline(always)]
    pub(super) fn dense<L: Lanes>(&self, lanes: L, a: Matrix, out: &mut [f32], stride: usize) {
        // One of the strides is 1. With a copy for each, the compiler knows which.
        if L::LEN == 1 {
            self.all_rows(lanes, a, out, stride);
        } else if a.column_stride == 1 {
            self.all_rows(lanes, Matrix { column_stride: 1, ..a }, out, stride);
        } else {
            self.all_rows(lanes, Matrix { row_stride: 1, ..a }, out, stride);
        }
    }

    #[inline(always)]
    fn all_rows<L: Lanes>(&self, lanes: L, a: Matrix, out: &mut [f32], stride: usize) {
        let rows = out.len().div_ceil(stride);
        let mut row = 0;
        while row < rows {
            let (a, out) = (a.skip(row, 0), &mut out[row * stride..]);
            row += match rows - row {
                1..=3 => self.tiles::<L, 1>(lanes, a, out, stride),
                // Two tiles of four keep the adders busier than six rows and two single ones.
                4 | 5 | 8 | 9 => self.tiles::<L, 4>(lanes, a, out, stride),
                _ => self.tiles::<L, TILE_ROWS>(lanes, a, out, stride),
            };
        }
    }

    /// Does one row of tiles.
    #[inline(always)]
    fn tiles<L: Lanes, const ROWS: usize>(
        &self,
        lanes: L,
        a: Matrix,
        out: &mut [f32],
        stride: usize,
    ) -> usize {
        let width = VECTORS * L::LEN;
        for strip in 0..self.columns.div_ceil(width) {
            let (out, used) = (&mut out[strip * width..], width.min(self.columns - strip * width));
            let mut sums = [[lanes.splat(0.0); VECTORS]; ROWS];
            if !self.first {
                for (i, sums) in sums.iter_mut().enumerate() {
                    *sums = load(lanes, &out[i * stride..], used);
                }
            }
            // Single elements are never packed and padded, so a last odd column is read twice.
            let column_stride = if L::LEN == 1 && used == 1 { 0 } else { self.b.column_stride };
            let b = Matrix { column_stride, ..self.b.skip(0, strip * width) };
            tile(lanes, a, b, self.depth, &mut sums);
            for (i, &sums) in sums.iter().enumerate() {
                store(lanes, sums, &mut out[i * stride..], used);
            }
        }
        ROWS
    }
}

#[inline(always)]
#[expect(
    unsafe_code,
    reason = "bounds checks in the innermost loop would take registers that its sums need"
)]
fn tile<L: Lanes, const ROWS: usize>(
    lanes: L,
    a: Matrix,
    b: Matrix,
    depth: usize,
    sums: &mut [[L::V; VECTORS]; ROWS],
) {
    assert!(depth > 0 && a.covers(ROWS, depth) && b.covers(depth, VECTORS * L::LEN));
    assert!(L::LEN == 1 || b.column_stride == 1);
    for k in 0..depth {
        let mut from_b = [lanes.splat(0.0); VECTORS];
        for (v, vector) in from_b.iter_mut().enumerate() {
            let at = k * b.row_stride + v * L::LEN * b.column_stride;
            // SAFETY: these are columns `v * LEN..(v + 1) * LEN` of row `k`, which are adjacent
            // and within `b.data` by the assertions above.
            *vector = lanes.load(unsafe { b.data.get_unchecked(at..at + L::LEN) });
        }
        for (i, sums) in sums.iter_mut().enumerate() {
            // SAFETY: `i < ROWS` and `k < depth`, which `a` covers by the assertion above.
            let from_a = unsafe { a.data.get_unchecked(i * a.row_stride + k * a.column_stride) };
            let from_a = lanes.splat(*from_a);
            for (sum, &from_b) in sums.iter_mut().zip(&from_b) {
                *sum = *sum + from_a * from_b;
            }
        }
    }
}

#[inline(always)]
fn load<L: Lanes>(lanes: L, from: &[f32], used: usize) -> [L::V; VECTORS] {
    if used == VECTORS * L::LEN {
        return [lanes.load(from), lanes.load(&from[L::LEN..])];
    }
    let mut padded = [0.0; WIDEST_TILE];
    padded[..used].copy_from_slice(&from[..used]);
    [lanes.load(&padded), lanes.load(&padded[L::LEN..])]
}

#[inline(always)]
fn store<L: Lanes>(lanes: L, [left, right]: [L::V; VECTORS], to: &mut [f32], used: usize) {
    if used == VECTORS * L::LEN {
        lanes.store(left, to);
        return lanes.store(right, &mut to[L::LEN..]);
    }
    let mut padded = [0.0; WIDEST_TILE];
    lanes.store(left, &mut padded);
    lanes.store(right, &mut padded[L::LEN..]);
    to[..used].copy_from_slice(&padded[..used]);
}
