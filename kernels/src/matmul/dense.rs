//! The product of a block in tiles of several rows, which load each element of `b` once.

use super::{Ahead, Block, LINE, Matrix, copy_rows};
use crate::{isa::prefetch, lanes::Lanes};

/// A tile is usually two vectors wide. With six rows, its twelve sums, two vectors of `b`, one of `a`
/// and one product fill the sixteen registers of SSE2 and AVX2. AVX-512 has room for four vectors.
pub(super) const TILE_ROWS: usize = 6;
const WIDEST_TILE: usize = 2 * 16;

/// The columns that a block's rows must be padded to.
#[inline(always)]
pub(super) fn padded<L: Lanes>(columns: usize) -> usize {
    if is_narrow::<L>(columns) { L::LEN } else { columns.next_multiple_of(2 * L::LEN) }
}

/// Whether one vector holds a row, as that of AVX-512 holds most classifiers' logits.
#[inline(always)]
fn is_narrow<L: Lanes>(columns: usize) -> bool {
    L::LEN == 16 && columns <= L::LEN
}

impl Block<'_> {
    #[inline(always)]
    pub(super) fn dense<L: Lanes>(
        &self,
        lanes: L,
        a: Matrix,
        ahead: &mut Ahead,
        out: &mut [f32],
        stride: usize,
    ) {
        // One of the strides is 1. With a copy for each, the compiler knows which.
        if const { L::LEN == 1 } {
            self.all_rows(lanes, a, ahead, out, stride);
        } else if a.column_stride == 1 {
            self.all_rows(lanes, Matrix { column_stride: 1, ..a }, ahead, out, stride);
        } else {
            self.all_rows(lanes, Matrix { row_stride: 1, ..a }, ahead, out, stride);
        }
    }

    #[inline(always)]
    fn all_rows<L: Lanes>(
        &self,
        lanes: L,
        a: Matrix,
        ahead: &mut Ahead,
        out: &mut [f32],
        stride: usize,
    ) {
        let (rows, mut row) = (out.len().div_ceil(stride), 0);
        let is_wide = self.columns.is_multiple_of(4 * L::LEN);
        while row < rows {
            let (a, out) = (a.skip(row, 0), &mut out[row * stride..]);
            macro_rules! tiles {
                ($rows:expr, $vectors:expr) => {
                    self.tiles::<L, { $rows }, $vectors>(lanes, a, ahead, out, stride)
                };
            }
            row += match rows - row {
                8.. if const { L::LEN == 16 } && is_narrow::<L>(self.columns) => tiles!(8, 1),
                _ if const { L::LEN == 16 } && is_narrow::<L>(self.columns) => tiles!(1, 1),
                1..=3 if const { L::LEN == 16 } && is_wide => tiles!(1, 4),
                4 | 5 | 8 | 9 if const { L::LEN == 16 } && is_wide => tiles!(4, 4),
                _ if const { L::LEN == 16 } && is_wide => tiles!(TILE_ROWS, 4),
                1..=3 => tiles!(1, 2),
                // Two tiles of four keep the adders busier than six rows and two single ones.
                4 | 5 | 8 | 9 => tiles!(4, 2),
                _ => tiles!(TILE_ROWS, 2),
            };
        }
    }

    /// Does one row of tiles.
    #[inline(always)]
    fn tiles<L: Lanes, const ROWS: usize, const VECTORS: usize>(
        &self,
        lanes: L,
        a: Matrix,
        ahead: &mut Ahead,
        out: &mut [f32],
        stride: usize,
    ) -> usize {
        let width = VECTORS * L::LEN;
        for column in (0..self.columns).step_by(width) {
            let (out, used) = (&mut out[column..], width.min(self.columns - column));
            // The tile below is far away in a large result.
            for i in ROWS..2 * ROWS {
                for at in (0..width).step_by(LINE) {
                    prefetch(out.as_ptr().wrapping_add(i.wrapping_mul(stride)).wrapping_add(at));
                }
            }
            // Single elements are never packed and padded, so a last odd column is done twice.
            let apart = if L::LEN == 1 && used == 1 { 0 } else { L::LEN };
            let b = self.b.skip(0, column);
            let b = Matrix { column_stride: if apart == 0 { 0 } else { b.column_stride }, ..b };
            // A tile that overhangs the last column works in a copy.
            let mut copy = None;
            if L::LEN > 1 && VECTORS <= 2 && used < width {
                copy = Some([[0.0; WIDEST_TILE]; ROWS]);
            }
            let (tile, tile_stride) = match &mut copy {
                Some(copy) => {
                    if !self.first {
                        copy_rows(
                            (out, stride),
                            (copy.as_flattened_mut(), WIDEST_TILE),
                            [ROWS, used],
                        );
                    }
                    (copy.as_flattened_mut(), WIDEST_TILE)
                }
                None => (&mut *out, stride),
            };
            let mut sums = [[lanes.splat(0.0); VECTORS]; ROWS];
            if !self.first {
                for (i, sums) in sums.iter_mut().enumerate() {
                    for (v, sum) in sums.iter_mut().enumerate() {
                        *sum = lanes.load(&tile[i * tile_stride + v * apart..]);
                    }
                }
            }
            add_products(lanes, a, b, self.depth, ahead.take(), &mut sums);
            for (i, sums) in sums.iter().enumerate() {
                for (v, &sum) in sums.iter().enumerate() {
                    lanes.store(sum, &mut tile[i * tile_stride + v * apart..]);
                }
            }
            if let Some(copy) = &copy {
                copy_rows((copy.as_flattened(), WIDEST_TILE), (out, stride), [ROWS, used]);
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
fn add_products<L: Lanes, const ROWS: usize, const VECTORS: usize>(
    lanes: L,
    a: Matrix,
    b: Matrix,
    depth: usize,
    (mut line, step): (*const f32, usize),
    sums: &mut [[L::V; VECTORS]; ROWS],
) {
    assert!(depth > 0 && a.covers(ROWS, depth) && b.covers(depth, VECTORS * L::LEN));
    assert!(L::LEN == 1 || b.column_stride == 1);
    for k in 0..depth {
        prefetch(line);
        line = line.wrapping_add(step);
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
