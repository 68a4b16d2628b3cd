//! Matrix products. Each element is `0 + a0*b0 + a1*b1 + ...`, rounded after every operation.
//!
//! Part of the result stays in registers while the inner dimension goes by. Vectors run across
//! its columns, and a long inner dimension is cut into blocks whose partial sums wait in the
//! output, so neither changes the order of any element's sum.

mod dense;
mod sparse;

pub(crate) use self::sparse::nonzeros_down;
use crate::{Isa, dispatch, lanes::Lanes, scratch::Scratch, transpose::transpose};

/// A matrix whose element (i, j) is `data[i * row_stride + j * column_stride]`.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    data: &'a [f32],
    row_stride: usize,
    column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// Row-major `data` with `columns` to a row as stored, read transposed or not.
    pub fn new(data: &'a [f32], columns: usize, transposed: bool) -> Self {
        let (row_stride, column_stride) = if transposed { (1, columns) } else { (columns, 1) };
        Self { data, row_stride, column_stride }
    }

    /// The part from element (`row`, `column`) on.
    #[inline(always)]
    pub fn skip(self, row: usize, column: usize) -> Self {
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

/// The rows of `a` that are judged sparse or dense together.
const BAND: usize = 64;
/// The columns of a block of `b`, and the elements in a cache line.
const PANEL: usize = 64;
const LINE: usize = 16;
/// Below so many elements of `b` or of the result, tiles take longer to start than a plain loop does
/// to finish.
const FEW_TERMS: usize = 32;

/// `out = a * b`, where `b` is `depth` by `columns` and `out` is row-major.
pub fn matmul(isa: Isa, a: Matrix, b: Matrix, depth: usize, columns: usize, out: &mut [f32]) {
    if crate::SMALL {
        return plainly(a, b, depth, columns, out);
    }
    Multiplier::new(isa).multiply(a, b, depth, columns, out);
}

/// Does one product after another. They share the room for a block of `b`.
pub struct Multiplier {
    isa: Isa,
    packed: Scratch,
}

impl Multiplier {
    #[inline(always)]
    pub fn new(isa: Isa) -> Self {
        Self { isa, packed: Scratch::new() }
    }

    /// As [`matmul`].
    pub fn multiply(
        &mut self,
        a: Matrix,
        b: Matrix,
        depth: usize,
        columns: usize,
        out: &mut [f32],
    ) {
        if crate::SMALL {
            plainly(a, b, depth, columns, out);
        } else if out.is_empty() || depth == 0 {
            out.fill(0.0);
        } else if out.len().max(depth * columns) < FEW_TERMS {
            out.fill(0.0);
            self.add(a, b, [out.len() / columns, depth, columns], (out, columns));
        } else {
            self.in_blocks(a, Block { b, depth, columns, first: true }, out, columns);
        }
    }

    /// Adds the terms of `a * b` to the start of the rows of `out`, which are `stride` apart. No
    /// size may be zero.
    pub fn add(
        &mut self,
        a: Matrix,
        b: Matrix,
        [rows, depth, columns]: [usize; 3],
        (out, stride): (&mut [f32], usize),
    ) {
        let out = &mut out[..(rows - 1) * stride + columns];
        if !crate::SMALL && rows.min(depth) * columns >= FEW_TERMS {
            return self.in_blocks(a, Block { b, depth, columns, first: false }, out, stride);
        }
        for i in 0..rows {
            let row = &a.data[i * a.row_stride..];
            for (j, sum) in out[i * stride..][..columns].iter_mut().enumerate() {
                let term =
                    |k| row[k * a.column_stride] * b.data[k * b.row_stride + j * b.column_stride];
                *sum = (0..depth).fold(*sum, |sum, k| sum + term(k));
            }
        }
    }

    #[inline(never)]
    fn in_blocks(&mut self, a: Matrix, whole: Block, out: &mut [f32], stride: usize) {
        dispatch!(self.isa, lanes => self.product(lanes, a, whole, out, stride));
    }
}

/// It counts by hand, since iterators are not inlined when optimising for size.
#[inline(never)]
fn plainly(a: Matrix, b: Matrix, depth: usize, columns: usize, out: &mut [f32]) {
    for (at, out) in out.iter_mut().enumerate() {
        let (mut in_a, mut in_b) = (at / columns * a.row_stride, at % columns * b.column_stride);
        let (mut sum, mut left) = (0.0, depth);
        while left > 0 {
            sum += a.data[in_a] * b.data[in_b];
            (in_a, in_b, left) = (in_a + a.column_stride, in_b + b.row_stride, left - 1);
        }
        *out = sum;
    }
}

impl Multiplier {
    #[inline(always)]
    fn product<L: Lanes>(
        &mut self,
        lanes: L,
        a: Matrix,
        whole: Block,
        out: &mut [f32],
        stride: usize,
    ) {
        let Block { b, depth, columns, first } = whole;
        if L::LEN == 1 {
            // Single elements can be read from anywhere.
            return whole.dense(lanes, a, &mut Ahead::nothing(b), out, stride);
        }
        let rows = out.len().div_ceil(stride);
        // A few rows read `b` once, which is quicker than copying it or checking that it is finite.
        let is_few = rows <= dense::TILE_ROWS;
        let is_sparse = !is_few
            && columns >= sparse::narrowest::<L>()
            && sparse::seems_sparse(a, [rows, depth]);
        // CPUs with the widest vectors have larger or quicker caches, and gain from larger blocks.
        let (width, room) = match L::LEN {
            16 if is_sparse || columns == 2 * PANEL => (2 * PANEL, 2 * PANEL * PANEL),
            16 => (PANEL, 2 * PANEL * PANEL),
            _ => (PANEL, PANEL * PANEL),
        };
        for column in (0..columns).step_by(width) {
            let used = width.min(columns - column);
            let padded = dense::padded::<L>(used);
            let most = if is_sparse { sparse::DEEPEST } else { room / padded };
            // A copy pays if it is read often, and is closer together or better aligned.
            let is_aligned = b.data.as_ptr().addr().is_multiple_of(4 * L::LEN);
            let is_as_good = b.row_stride == padded && (is_aligned || !is_sparse);
            let in_place = (b.column_stride, used) == (1, padded) && (is_as_good || is_few);
            for start in (0..depth).step_by(most) {
                let ahead = &mut Ahead::after(&whole, [start, column], [most, width]);
                let (depth, mut b) = (most.min(depth - start), b.skip(start, column));
                if !in_place {
                    let packed = self.packed.first(depth * padded);
                    if (b.column_stride, used) == (1, PANEL) {
                        for (k, row) in packed.chunks_exact_mut(PANEL).enumerate() {
                            row.copy_from_slice(&b.data[k * b.row_stride..][..PANEL]);
                        }
                    } else if b.column_stride == 1 {
                        copy_rows((b.data, b.row_stride), (packed, padded), [depth, used]);
                    } else {
                        transpose(
                            self.isa,
                            (b.data, b.column_stride),
                            (packed, padded),
                            [used, depth],
                        );
                    }
                    b = Matrix::new(packed, padded, false);
                }
                let b = Matrix { column_stride: 1, ..b };
                let block = Block { b, depth, columns: used, first: first && start == 0 };
                block.multiply(
                    lanes,
                    a.skip(0, start),
                    is_sparse,
                    ahead,
                    &mut out[column..],
                    stride,
                );
            }
        }
    }
}

/// Copies the first `columns` of so many `rows` between matrices, each given with its stride.
#[inline(never)]
fn copy_rows(from: (&[f32], usize), to: (&mut [f32], usize), [rows, columns]: [usize; 2]) {
    for i in 0..rows {
        let (from, to) = (&from.0[i * from.1..][..columns], &mut to.0[i * to.1..][..columns]);
        // Most classifiers' logits are too few to be worth a call.
        if (8..=16).contains(&columns) {
            to[..8].copy_from_slice(&from[..8]);
            to[columns - 8..].copy_from_slice(&from[columns - 8..]);
        } else {
            to.copy_from_slice(from);
        }
    }
}

/// The part of `b` that is needed next. The first tiles of a block each ask for a cache line of it at
/// every term, so that weights come from memory while the arithmetic goes on.
struct Ahead {
    start: *const f32,
    /// How far apart one tile's lines are, and how far on the next tile's start.
    steps: [usize; 2],
    tiles: usize,
}

impl Ahead {
    #[inline(always)]
    fn nothing(b: Matrix) -> Self {
        Self { start: b.data.as_ptr(), steps: [0; 2], tiles: 0 }
    }

    /// What follows the block of this size at (`row`, `column`).
    #[inline(always)]
    fn after(whole: &Block, [row, column]: [usize; 2], [depth, width]: [usize; 2]) -> Self {
        let (b, tiles) = (whole.b, width / LINE + 1);
        if b.column_stride == 1 && row + depth < whole.depth {
            Self {
                start: b.skip(row + depth, column).data.as_ptr(),
                steps: [b.row_stride, LINE],
                tiles,
            }
        } else if column + width >= whole.columns {
            Self::nothing(b)
        } else if b.column_stride == 1 {
            Self {
                start: b.skip(0, column + width).data.as_ptr(),
                steps: [b.row_stride, LINE],
                tiles,
            }
        } else {
            // The next columns are all in one piece, and each block of these takes its share.
            let start = b.skip(0, column + width).data.as_ptr().wrapping_add(row * width);
            Self { start, steps: [LINE, LINE * depth.min(whole.depth - row)], tiles: tiles - 1 }
        }
    }

    /// The first line for one more tile, and the step to each of its others.
    #[inline(always)]
    fn take(&mut self) -> (*const f32, usize) {
        if self.tiles == 0 {
            return (self.start, 0);
        }
        let start = self.start;
        self.tiles -= 1;
        if self.tiles > 0 {
            self.start = start.wrapping_add(self.steps[1]);
        }
        (start, self.steps[0])
    }
}

/// A part of `b` that stays in the first-level cache while every row of `a` goes by.
struct Block<'a> {
    b: Matrix<'a>,
    depth: usize,
    columns: usize,
    /// Whether the sums start here, rather than go on from the output.
    first: bool,
}

impl Block<'_> {
    /// Adds this block's terms to the columns at the start of each row of `out`.
    #[inline(always)]
    fn multiply<L: Lanes>(
        &self,
        lanes: L,
        a: Matrix,
        is_sparse: bool,
        ahead: &mut Ahead,
        out: &mut [f32],
        stride: usize,
    ) {
        let can_skip = is_sparse && self.can_skip(lanes);
        let band = if can_skip { stride.saturating_mul(BAND) } else { out.len() };
        for (index, out) in out.chunks_mut(band).enumerate() {
            let a = a.skip(index * BAND, 0);
            if can_skip && let Some(nonzeros) = self.nonzeros(lanes, a, out.len().div_ceil(stride))
            {
                self.sparse(lanes, a, &nonzeros, out, stride);
            } else {
                self.dense(lanes, a, ahead, out, stride);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{bits, noise};
    use std::{vec, vec::Vec};

    #[test]
    fn zeros_are_skipped_only_where_that_changes_no_bit() {
        let (m, k, n) = (70, 70, 128 + 64 + 5);
        let mut a = noise(1, m * k);
        a.iter_mut().step_by(3).for_each(|x| *x = -0.0);
        a[..k].fill(0.0);
        for (special, flip) in [(1.0, false), (1.0, true), (f32::INFINITY, false), (f32::NAN, true)]
        {
            let mut b = noise(2, k * n);
            b[60 * n + 5] = special;
            let run = |isa| {
                let (a, mut out) =
                    (Matrix::new(&a, if flip { m } else { k }, flip), vec![7.0; m * n]);
                matmul(isa, a, Matrix::new(&b, n, false), k, n, &mut out);
                Vec::from_iter(out.into_iter().map(|x| (!x.is_nan()).then_some(x.to_bits())))
            };
            let plain = run(Isa::Scalar);
            assert_eq!(plain.contains(&None), !special.is_finite());
            Isa::available().for_each(|isa| assert_eq!(run(isa), plain, "{isa:?}"));
        }
    }

    #[test]
    fn every_level_gives_the_bits_of_a_plain_loop() {
        let small = (0..=14).flat_map(|m| [(m, 3, 1), (m, 7, 33), (3, m, 17), (5, 2, m)]);
        let large = [
            (32, 784, 48),
            (13, 257, 10),
            (7, 1030, 35),
            (64, 32, 128),
            (9, 50, 300),
            (21, 150, 64),
            (8, 140, 200),
        ];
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
                for isa in Isa::available() {
                    let mut out = vec![f32::NAN; m * n];
                    matmul(isa, a, b, k, n, &mut out);
                    assert_eq!(bits(&out), bits(&expected), "{isa:?} {m}x{k}x{n}");
                    if m * n > 0 && k > 1 {
                        let (multiplier, half) = (&mut Multiplier::new(isa), k / 2);
                        multiplier.multiply(a, b, half, n, &mut out);
                        multiplier.add(
                            a.skip(0, half),
                            b.skip(half, 0),
                            [m, k - half, n],
                            (&mut out, n),
                        );
                        assert_eq!(bits(&out), bits(&expected), "{isa:?} {m}x{k}x{n} in halves");
                    }
                }
            }
        }
    }
}
