//! Matrix products. Each element is `0 + a0*b0 + a1*b1 + ...`, rounded after every operation.
//!
//! A tile of the result stays in registers while the inner dimension goes by. Vectors run across
//! its columns, and a long inner dimension is cut into blocks whose partial sums wait in the
//! output, so neither changes the order of any element's sum.

use super::{
    lanes::Lanes,
    simd::{Simd, dispatch},
};

/// A matrix whose element (i, j) is `data[i * row_stride + j * column_stride]`.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    data: &'a [f32],
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// Row-major `data` with `columns` to a row as stored, read transposed or not.
    pub(crate) fn new(data: &'a [f32], columns: usize, transposed: bool) -> Self {
        let (row_stride, column_stride) = if transposed { (1, columns) } else { (columns, 1) };
        Self { data, row_stride, column_stride }
    }

    /// The part from element (`row`, `column`) on.
    #[inline(always)]
    pub(crate) fn skip(self, row: usize, column: usize) -> Self {
        let start = row * self.row_stride + column * self.column_stride;
        Self { data: self.data.get(start..).unwrap_or_default(), ..self }
    }

    /// Whether the first `rows` by `columns` elements, at least one of each, are all in `data`.
    #[inline(always)]
    fn covers(&self, rows: usize, columns: usize) -> bool {
        let down = (rows - 1).saturating_mul(self.row_stride);
        down.saturating_add((columns - 1).saturating_mul(self.column_stride)) < self.data.len()
    }
}

/// A tile is two vectors wide. With six rows, its twelve sums, two vectors of `b`, one of `a` and
/// one product fill the sixteen registers of SSE2 and AVX2.
const VECTORS: usize = 2;
const TILE_ROWS: usize = 6;
const WIDEST_TILE: usize = VECTORS * 16;
/// Elements in a packed block of `b`: half of a typical first-level cache.
const PACKED: usize = 4096;

#[repr(align(64))]
struct Aligned<const N: usize>([f32; N]);

/// `out = a * b`, where `b` is `depth` by `columns` and `out` is row-major.
pub(crate) fn matmul(
    simd: Simd,
    a: Matrix,
    b: Matrix,
    depth: usize,
    columns: usize,
    out: &mut [f32],
) {
    if out.is_empty() || depth == 0 {
        return out.fill(0.0);
    }
    dispatch!(simd, lanes => product(lanes, a, b, depth, columns, out));
}

#[inline(always)]
fn product<L: Lanes>(
    lanes: L,
    a: Matrix,
    b: Matrix,
    depth: usize,
    columns: usize,
    out: &mut [f32],
) {
    let width = VECTORS * L::LEN;
    if L::LEN == 1 {
        // Single elements can be read from anywhere, so a microcontroller's stack is spared the copy.
        for column in (0..columns).step_by(width) {
            let (b, used) = (b.skip(0, column), width.min(columns - column));
            let step = if used == width { b.column_stride } else { 0 };
            let block = Block { b: Matrix { column_stride: step, ..b }, depth, used, first: true };
            block.multiply(lanes, a, &mut out[column..], columns);
        }
        return;
    }
    let packed = &mut Aligned([0.0; PACKED]).0;
    let most = depth.div_ceil(depth.div_ceil(PACKED / width));
    for start in (0..depth).step_by(most) {
        let depth = most.min(depth - start);
        for column in (0..columns).step_by(width) {
            let used = width.min(columns - column);
            pack(b.skip(start, column), used, width, &mut packed[..depth * width]);
            let b = Matrix { data: packed, row_stride: width, column_stride: 1 };
            let block = Block { b, depth, used, first: start == 0 };
            block.multiply(lanes, a.skip(0, start), &mut out[column..], columns);
        }
    }
}

/// Copies `used` columns of `b` into rows of `width`, padded with zeros.
#[inline(always)]
fn pack(b: Matrix, used: usize, width: usize, packed: &mut [f32]) {
    for (k, row) in packed.chunks_exact_mut(width).enumerate() {
        let from = &b.data[k * b.row_stride..];
        if used == width && b.column_stride == 1 {
            row.copy_from_slice(&from[..width]);
        } else {
            row.fill(0.0);
            row[..used].iter_mut().enumerate().for_each(|(j, to)| *to = from[j * b.column_stride]);
        }
    }
}

/// A part of `b` that is one tile wide.
struct Block<'a> {
    b: Matrix<'a>,
    depth: usize,
    /// How many of the tile's columns exist in the output.
    used: usize,
    /// Whether the sums start here, rather than go on from the output.
    first: bool,
}

impl Block<'_> {
    #[inline(always)]
    fn multiply<L: Lanes>(&self, lanes: L, a: Matrix, out: &mut [f32], stride: usize) {
        let rows = out.len().div_ceil(stride);
        let mut row = 0;
        while row < rows {
            let (a, out) = (a.skip(row, 0), &mut out[row * stride..]);
            row += match rows - row {
                1..=3 => self.tile::<L, 1>(lanes, a, out, stride),
                // Two tiles of four keep the adders busier than six rows and two single ones.
                4 | 5 | 8 | 9 => self.tile::<L, 4>(lanes, a, out, stride),
                _ => self.tile::<L, TILE_ROWS>(lanes, a, out, stride),
            };
        }
    }

    #[inline(always)]
    #[expect(unsafe_code, reason = "bounds checks in the innermost loop halve its speed")]
    fn tile<L: Lanes, const ROWS: usize>(
        &self,
        lanes: L,
        a: Matrix,
        out: &mut [f32],
        stride: usize,
    ) -> usize {
        let (b, width) = (self.b, VECTORS * L::LEN);
        let mut sums = [[lanes.splat(0.0); VECTORS]; ROWS];
        if !self.first {
            for (i, sums) in sums.iter_mut().enumerate() {
                *sums = load(lanes, &out[i * stride..], self.used);
            }
        }
        assert!(self.depth > 0 && a.covers(ROWS, self.depth) && b.covers(self.depth, width));
        assert!(L::LEN == 1 || b.column_stride == 1);
        for k in 0..self.depth {
            let mut from_b = [lanes.splat(0.0); VECTORS];
            for (v, vector) in from_b.iter_mut().enumerate() {
                let at = k * b.row_stride + v * L::LEN * b.column_stride;
                // SAFETY: these are columns `v * LEN..(v + 1) * LEN` of row `k`, which are adjacent
                // and within `b.data` by the assertions above.
                *vector = lanes.load(unsafe { b.data.get_unchecked(at..at + L::LEN) });
            }
            for (i, sums) in sums.iter_mut().enumerate() {
                // SAFETY: `i < ROWS` and `k < depth`, which `a` covers by the assertion above.
                let from_a =
                    unsafe { a.data.get_unchecked(i * a.row_stride + k * a.column_stride) };
                let from_a = lanes.splat(*from_a);
                for (sum, &from_b) in sums.iter_mut().zip(&from_b) {
                    *sum = *sum + from_a * from_b;
                }
            }
        }
        for (i, &sums) in sums.iter().enumerate() {
            store(lanes, sums, &mut out[i * stride..], self.used);
        }
        ROWS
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::{bits, noise};
    use std::{vec, vec::Vec};

    #[test]
    fn every_level_gives_the_bits_of_a_plain_loop() {
        let small = (0..=14).flat_map(|m| [(m, 3, 1), (m, 7, 33), (3, m, 17), (5, 2, m)]);
        let large = [(32, 784, 48), (13, 257, 10), (7, 1030, 35), (64, 32, 128)];
        for (m, k, n) in small.chain(large) {
            let (a, b) = (noise(1, m * k), noise(2, k * n));
            for (flip_a, flip_b) in [(false, false), (true, false), (false, true), (true, true)] {
                let term = |i: usize, j: usize, p: usize| {
                    a[if flip_a { p * m + i } else { i * k + p }]
                        * b[if flip_b { j * k + p } else { p * n + j }]
                };
                let expected: Vec<f32> = (0..m * n)
                    .map(|at| (0..k).fold(0.0, |sum, p| sum + term(at / n, at % n, p)))
                    .collect();
                let a = Matrix::new(&a, if flip_a { m } else { k }, flip_a);
                let b = Matrix::new(&b, if flip_b { k } else { n }, flip_b);
                for simd in Simd::available() {
                    let mut out = vec![f32::NAN; m * n];
                    matmul(simd, a, b, k, n, &mut out);
                    assert_eq!(bits(&out), bits(&expected), "{simd:?} {m}x{k}x{n}");
                }
            }
        }
    }
}
