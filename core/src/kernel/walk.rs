//! Visits a shape's elements in order, and keeps track of where each is in two other tensors.

use core::ops::Range;

use super::{Isa, SMALL, transpose::transpose};
use crate::shape::Shape;

/// How far a tensor's index moves for one step along each axis of the shape that is walked.
pub(crate) type Strides = [usize; Shape::MAX_RANK];

/// The strides of `shape` when it is broadcast to `rank` axes. Along one of length 1 it stays put.
pub(crate) fn strides(shape: &Shape, rank: usize) -> Strides {
    let (mut strides, mut size) = ([0; Shape::MAX_RANK], 1_usize);
    for back in 0..shape.rank() {
        let dim = shape.before_last(back);
        (strides[rank - 1 - back], size) =
            (if dim == 1 { 0 } else { size }, size.saturating_mul(dim));
    }
    strides
}

#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    strides: [usize; 2],
}

pub(super) struct Walk {
    /// Innermost first, with neighbours merged where both tensors allow it.
    axes: [Axis; Shape::MAX_RANK],
    rank: usize,
}

impl Walk {
    pub(super) fn new(shape: &Shape, a: &Strides, b: &Strides) -> Self {
        let mut walk = Self { axes: [Axis { len: 1, strides: [1; 2] }; Shape::MAX_RANK], rank: 0 };
        for axis in (0..shape.rank()).rev() {
            let (len, strides) = (shape.at(axis), [a[axis], b[axis]]);
            match walk.axes[..walk.rank].last_mut() {
                _ if len <= 1 => {}
                Some(Axis { len: inner, strides: [i, j] })
                    if i.wrapping_mul(*inner) == a[axis] && j.wrapping_mul(*inner) == b[axis] =>
                {
                    *inner = inner.saturating_mul(len);
                }
                _ => (walk.axes[walk.rank], walk.rank) = (Axis { len, strides }, walk.rank + 1),
            }
        }
        walk
    }

    /// Each tensor's stride along a run.
    pub(super) fn steps(&self) -> [usize; 2] {
        self.axes[0].strides
    }

    /// Whether the second tensor is one row, which every run goes through again.
    pub(super) fn repeats(&self) -> bool {
        self.rank == 2 && (self.axes[0].strides[1], self.axes[1].strides[1]) == (1, 0)
    }

    /// The outer axis along which the first tensor's elements are neighbours.
    fn along_first(&self) -> Option<usize> {
        (1..self.rank).find(|&axis| self.axes[axis].strides[0] == 1)
    }

    /// The length of a run, if each goes to the next element of the second tensor.
    pub(super) fn folded_rows(&self) -> Option<usize> {
        let folds = self.rank == 2 && (self.axes[0].strides[1], self.axes[1].strides[1]) == (0, 1);
        folds.then_some(self.axes[0].len)
    }

    /// Visits the runs of the innermost axis within `range`, with where each starts in each tensor.
    #[inline(never)]
    pub(super) fn runs(
        &self,
        range: Range<usize>,
        visit: &mut dyn FnMut(Range<usize>, usize, usize),
    ) {
        let [Axis { len: inner, .. }, Axis { len: outer, strides: [di, dj] }, ..] = self.axes;
        let (mut at, mut i, mut j, mut left) = (range.start, 0, 0, 0);
        while at < range.end {
            let mut len = inner;
            // Dividing is slow, so that is left for when an axis beyond the second moves.
            if left > 0 {
                (i, j, left) = (i + di, j + dj, left - 1);
            } else {
                let mut rest = at;
                (i, j, len) = (0, 0, inner - at % inner);
                for &Axis { len, strides: [di, dj] } in &self.axes[..self.rank] {
                    (i, j, rest) = (i + rest % len * di, j + rest % len * dj, rest / len);
                }
                left = if len == inner { outer - 1 - at / inner % outer } else { 0 };
            }
            let end = range.end.min(at + len);
            visit(at..end, i, j);
            at = end;
        }
    }
}

/// Copies `range` of the elements of `shape` between two tensors that each have their own strides.
/// The elements are counted in an order of its choosing.
pub(crate) fn copy(
    isa: Isa,
    shape: &Shape,
    (from, from_strides): (&[f32], &Strides),
    (to, to_strides): (&mut [f32], &Strides),
    range: Range<usize>,
) {
    let walk = Walk::new(shape, from_strides, to_strides);
    match walk.steps() {
        [1, 1] if !SMALL => walk.runs(range, &mut |run, i, j| {
            to[j..][..run.len()].copy_from_slice(&from[i..][..run.len()]);
        }),
        [_, 1] if !SMALL && let Some(axis) = walk.along_first() => {
            in_planes(isa, walk, axis, from, to, range);
        }
        [from_step, to_step] => walk.runs(range, &mut |run, i, j| {
            (0..run.len()).for_each(|at| to[j + at * to_step] = from[i + at * from_step]);
        }),
    }
}

/// Runs are rows of `to`, and columns of `from` along another `axis`. The two make a matrix to transpose.
fn in_planes(
    isa: Isa,
    mut walk: Walk,
    axis: usize,
    from: &[f32],
    to: &mut [f32],
    range: Range<usize>,
) {
    walk.axes.swap(1, axis);
    let ([inner, outer, ..], mut at) = (walk.axes, range.start);
    while at < range.end {
        let (run, done) = (at / inner.len, at % inner.len);
        let len = (inner.len - done).min(range.end - at);
        let whole = ((range.end - at) / inner.len).min(outer.len - run % outer.len);
        let runs = if len == inner.len { whole } else { 1 };
        walk.runs(at..at + 1, &mut |_, i, j| {
            let (from, to) = ((&from[i..], inner.strides[0]), (&mut to[j..], outer.strides[1]));
            transpose(isa, from, to, [len, runs]);
        });
        at += len * runs;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{vec, vec::Vec};

    #[test]
    fn copies_in_any_order_of_axes_and_in_any_pieces() {
        let (dims, own) = ([201, 21, 16], [21 * 16, 16, 1]);
        let from = Vec::from_iter((0..201 * 21 * 16).map(|at| at as f32));
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let (dims, mut steps) = (order.map(|axis| dims[axis]), Strides::default());
            steps[..3].copy_from_slice(&order.map(|axis| own[axis]));
            let (shape, mut to) = (Shape::new(dims), vec![-1.0; from.len()]);
            for range in [0..3, 3..3, 3..700, 700..701, 701..from.len()] {
                copy(Isa::best(), &shape, (&from, &steps), (&mut to, &strides(&shape, 3)), range);
            }
            for (at, &found) in to.iter().enumerate() {
                let [i, j, k] = [at / dims[2] / dims[1], at / dims[2] % dims[1], at % dims[2]];
                assert_eq!(found, from[i * steps[0] + j * steps[1] + k * steps[2]], "{order:?}");
            }
        }
    }
}
