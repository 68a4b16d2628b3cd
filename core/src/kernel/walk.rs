//! Visits a shape's elements in order, and keeps track of where each is in other tensors.

use core::ops::Range;

use crate::shape::Shape;

/// How far a tensor's index moves for one step along each axis of the shape that is walked.
pub(crate) type Strides = [usize; Shape::MAX_RANK];

pub(crate) fn strides(shape: &Shape) -> Strides {
    let (mut strides, mut size) = ([0; Shape::MAX_RANK], 1_usize);
    for (stride, dim) in strides[..shape.rank()].iter_mut().zip(shape.dims()).rev() {
        (*stride, size) = (size, size.saturating_mul(dim));
    }
    strides
}

/// The strides of `shape` when it is broadcast to `full`.
pub(super) fn broadcast_strides(shape: &Shape, full: &Shape) -> Strides {
    let (mut broadcast, own) = ([0; Shape::MAX_RANK], shape.dims().zip(strides(shape)));
    for (to, (dim, stride)) in broadcast[full.rank() - shape.rank()..].iter_mut().zip(own) {
        *to = if dim == 1 { 0 } else { stride };
    }
    broadcast
}

pub(super) struct Walk<const N: usize> {
    /// Lengths and strides, innermost first, with neighbours merged where every tensor allows it.
    axes: heapless::Vec<(usize, [usize; N]), { Shape::MAX_RANK }>,
}

impl<const N: usize> Walk<N> {
    pub(super) fn new(shape: &Shape, strides: [Strides; N]) -> Self {
        let mut axes = heapless::Vec::<(usize, [usize; N]), _>::new();
        for (axis, len) in shape.dims().enumerate().rev().filter(|&(_, len)| len > 1) {
            let strides = strides.each_ref().map(|strides| strides[axis]);
            match axes.last_mut() {
                Some((inner, steps))
                    if steps.map(|step| step.saturating_mul(*inner)) == strides =>
                {
                    *inner = inner.saturating_mul(len);
                }
                _ => axes.extend([(len, strides)]),
            }
        }
        Self { axes }
    }

    /// Each tensor's stride along a run.
    pub(super) fn steps(&self) -> [usize; N] {
        self.axes.first().map_or([1; N], |&(_, strides)| strides)
    }

    /// Whether tensor number `index` is one row, which every run goes through again.
    pub(super) fn repeats(&self, index: usize) -> bool {
        matches!(self.axes[..], [(_, inner), (_, outer)] if (inner[index], outer[index]) == (1, 0))
    }

    /// The runs of the innermost axis within `range`, and where each starts in each tensor.
    #[inline(always)]
    pub(super) fn runs(
        &self,
        range: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, [usize; N])> {
        let (inner, _) = self.axes.first().copied().unwrap_or((1, [0; N]));
        let (outer, strides) = self.axes.get(1).copied().unwrap_or((1, [0; N]));
        let (mut at, mut starts, mut left) = (range.start, [0; N], 0);
        core::iter::from_fn(move || {
            if at >= range.end {
                return None;
            }
            let mut len = inner;
            // Dividing is slow, so that is left for when an axis beyond the second moves.
            if left > 0 {
                starts.iter_mut().zip(strides).for_each(|(start, stride)| *start += stride);
                left -= 1;
            } else {
                (starts, len) = (self.locate(at), inner - at % inner);
                left = if len == inner { outer - 1 - at / inner % outer } else { 0 };
            }
            let run = at..range.end.min(at + len);
            at = run.end;
            Some((run, starts))
        })
    }

    fn locate(&self, mut at: usize) -> [usize; N] {
        let mut starts = [0; N];
        for &(len, strides) in &self.axes {
            starts.iter_mut().zip(strides).for_each(|(start, stride)| *start += at % len * stride);
            at /= len;
        }
        starts
    }
}

/// Copies `range` of the elements of `shape` between two tensors that each have their own strides.
pub(crate) fn copy(
    shape: &Shape,
    from: (&[f32], Strides),
    to: (&mut [f32], Strides),
    range: Range<usize>,
) {
    let walk = Walk::new(shape, [from.1, to.1]);
    let [from_step, to_step] = walk.steps().map(|step| step.max(1));
    for (run, [i, j]) in walk.runs(range) {
        let pairs =
            to.0[j..].iter_mut().step_by(to_step).zip(from.0[i..].iter().step_by(from_step));
        pairs.take(run.len()).for_each(|(to, &from)| *to = from);
    }
}
