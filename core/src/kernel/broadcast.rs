//! Elementwise arithmetic and reductions over axes, with NumPy's broadcasting.
//!
//! Each kernel does any range of the larger tensor's elements, so that work can be paused.

use core::ops::Range;

use super::{
    Isa, SMALL, dispatch,
    lanes::{Lanes, Scalar, Strips, in_strips},
    unary::{boolean, is_true},
    walk::{Walk, strides},
};
use crate::shape::Shape;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    /// `a / b`, but zero wherever `a` is, whatever `b` is.
    DivUnlessZero,
    /// The larger, or `a` at a tie. A NaN wins.
    Maximum,
    /// Gives a boolean.
    Greater,
    /// Gives a boolean.
    Equal,
    /// `b` where `a` is above zero or NaN, else zero. ReLU and its gradient are both this.
    Gate,
    /// `b` where the boolean `a` is true, else zero.
    When,
    /// `b` where the boolean `a` is false, else zero.
    Unless,
    /// The bits of both. Of a `When` and an `Unless`, that is a selection that keeps NaN and -0.
    Either,
    /// `a`, to broadcast it.
    First,
}

/// Rows up to this long, such as a pixel's channels, cost more to start than to do.
const SHORT: usize = 64;

#[inline(always)]
fn maximum(a: f32, b: f32) -> f32 {
    Scalar.maximum(a, b)
}

/// Computes `range` of `out`, which has the shape `full` that both operands broadcast to.
#[cfg_attr(target_os = "none", inline(never))]
pub(crate) fn binary(
    simd: Isa,
    op: Binary,
    [(a_shape, a), (b_shape, b)]: [(&Shape, &[f32]); 2],
    (full, out): (&Shape, &mut [f32]),
    range: Range<usize>,
) {
    let walk = Walk::new(full, &strides(a_shape, full.rank()), &strides(b_shape, full.rank()));
    if simd.has_vectors() && a.len() == out.len() && walk.repeats() && b.len() <= SHORT {
        return with_short_row(simd, op, [a, b], out, range);
    }
    let advances = [walk.steps()[0] != 0, walk.steps()[1] != 0];
    walk.runs(range, &mut |run, i, j| {
        pairwise(simd, op, advances, [&a[i..], &b[j..]], &mut out[run])
    });
}

/// Pairs each row of `a` with `row`, which is first repeated to make long runs.
#[inline(never)]
fn with_short_row(
    simd: Isa,
    op: Binary,
    [a, row]: [&[f32]; 2],
    out: &mut [f32],
    range: Range<usize>,
) {
    let mut repeated = [0.0; 8 * SHORT];
    let len = repeated.len() / row.len() * row.len();
    let mut from = range.start % row.len();
    for to in &mut repeated[..len.min(range.len())] {
        (*to, from) = (row[from], if from + 1 == row.len() { 0 } else { from + 1 });
    }
    let mut at = range.start;
    while at < range.end {
        let end = range.end.min(at + len);
        pairwise(simd, op, [true; 2], [&a[at..], &repeated], &mut out[at..end]);
        at = end;
    }
}

#[inline(never)]
fn pairwise(simd: Isa, op: Binary, advances: [bool; 2], [a, b]: [&[f32]; 2], out: &mut [f32]) {
    if SMALL {
        let (mut at, [i, j]) = (0, advances.map(usize::from));
        while at < out.len() {
            out[at] = op.of(a[at * i], b[at * j]);
            at += 1;
        }
        return;
    }
    macro_rules! a_loop_for_each {
        ($($name:ident)*) => {
            dispatch!(simd, _ => match op {
                $(Binary::$name => zip(advances, a, b, out, |a, b| Binary::$name.of(a, b)),)*
            })
        };
    }
    a_loop_for_each!(Add Sub Mul Div DivUnlessZero Maximum Greater Equal Gate When Unless Either First);
}

impl Binary {
    #[inline(always)]
    fn of(self, a: f32, b: f32) -> f32 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::DivUnlessZero => {
                if a == 0.0 {
                    0.0
                } else {
                    a / b
                }
            }
            Self::Maximum => maximum(a, b),
            Self::Greater => boolean(a > b),
            Self::Equal => boolean(a == b),
            Self::Gate => {
                if a <= 0.0 {
                    0.0
                } else {
                    b
                }
            }
            Self::When => {
                if is_true(a) {
                    b
                } else {
                    0.0
                }
            }
            Self::Unless => {
                if is_true(a) {
                    0.0
                } else {
                    b
                }
            }
            Self::Either => f32::from_bits(a.to_bits() | b.to_bits()),
            Self::First => a,
        }
    }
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

/// Folds `range` of `input` into `out`, whose shape broadcasts to the input's, by `Maximum` or else
/// by `Add`. The range that starts at zero clears `out` first.
#[cfg_attr(target_os = "none", inline(never))]
pub(crate) fn reduce(
    simd: Isa,
    op: Binary,
    (full, input): (&Shape, &[f32]),
    (shape, out): (&Shape, &mut [f32]),
    mut range: Range<usize>,
) {
    if range.start == 0 {
        out.fill(if op == Binary::Maximum { f32::NEG_INFINITY } else { 0.0 });
    }
    if range.is_empty() {
        return;
    }
    let strides = &strides(shape, full.rank());
    let walk = Walk::new(full, strides, strides);
    let advances = walk.steps()[0] != 0;
    let by_runs = |range, out: &mut [f32]| {
        walk.runs(range, &mut |run, to, _| {
            let (run, out) = (&input[run], &mut out[to..]);
            dispatch!(simd, _ => match op {
                Binary::Maximum => fold(advances, run, out, maximum),
                _ => fold(advances, run, out, |sum, x| sum + x),
            });
        });
    };
    if simd.has_vectors() && op != Binary::Maximum && walk.repeats() && out.len() <= SHORT {
        let start = range.start.next_multiple_of(out.len()).min(range.end);
        let end = range.end - (range.end - start) % out.len();
        by_runs(range.start..start, out);
        dispatch!(simd, lanes => for rows in input[start..end].chunks(SHORT * out.len()) {
            in_strips(lanes, out.len(), &mut ColumnSums { rows, sums: out });
        });
        range.start = end;
    }
    by_runs(range, out);
}

/// Adds whole rows to sums that stay in registers.
struct ColumnSums<'a> {
    rows: &'a [f32],
    sums: &'a mut [f32],
}

impl Strips for ColumnSums<'_> {
    #[inline(always)]
    fn strip<L: Lanes>(&mut self, lanes: L, column: usize) {
        let mut sum = lanes.load(&self.sums[column..]);
        for row in self.rows.chunks_exact(self.sums.len()) {
            sum = sum + lanes.load(&row[column..]);
        }
        lanes.store(sum, &mut self.sums[column..]);
    }
}

#[inline(always)]
fn fold(advances: bool, run: &[f32], out: &mut [f32], f: impl Fn(f32, f32) -> f32) {
    if advances {
        out.iter_mut().zip(run).for_each(|(out, &x)| *out = f(*out, x));
    } else {
        out[0] = run.iter().copied().fold(out[0], f);
    }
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
            operands().flat_map(|a| Isa::available().map(move |s| (a.clone(), s)))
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
            for simd in Isa::available() {
                let mut out = vec![f32::NAN; expected.len()];
                for range in [0..5, 5..70, 70..LEN] {
                    reduce(simd, Binary::Add, (&FULL, &input), (&shape, &mut out), range);
                }
                assert_eq!(bits(&out), bits(&expected), "{simd:?} {shape}");
            }
        }
    }
}
