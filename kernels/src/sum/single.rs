//! Sums of `f32`, whose terms meet in registers.
//!
//! A plain total of many values is finite only if each of them is, so one addition for each vector
//! checks them all. That total can also overflow, so only an alarm needs a closer look.

use core::ops::Range;

use super::{GROUP, Term, each_finite};
use crate::{
    Isa, dispatch,
    lanes::{Divisor, Lanes, Scalar},
};

/// The vectors in one turn of a loop.
const UNROLL: usize = 4;

/// An order in which to read a long slice: as several parts, side by side. A core fetches only so far
/// ahead of each place that it is reading, so one place alone leaves memory idle part of the time.
#[derive(Clone, Copy)]
struct Streams {
    /// The turns in each part.
    turns: usize,
}

impl Streams {
    const COUNT: usize = 8;
    /// The elements that are read from one part before the next has its turn.
    const TURN: usize = 64;
    /// A shorter slice is likely to be in the second-level cache.
    const SHORTEST: usize = 1 << 18;

    /// Narrow vectors are not held up by memory, and so go without.
    #[inline(always)]
    fn of<L: Lanes>(_: L, len: usize) -> Option<Self> {
        // An odd number keeps the parts from competing for the same sets of a cache.
        (L::LEN >= 8 && len >= Self::SHORTEST)
            .then(|| Self { turns: (len / (Self::COUNT * Self::TURN) - 1) | 1 })
    }

    /// The elements from here on are in no part.
    #[inline(always)]
    fn end(self) -> usize {
        Self::COUNT * self.turns * Self::TURN
    }

    #[inline(always)]
    fn pieces(self) -> impl DoubleEndedIterator<Item = Range<usize>> {
        (0..Self::COUNT * self.turns).map(move |piece| {
            let start = (piece % Self::COUNT * self.turns + piece / Self::COUNT) * Self::TURN;
            start..start + Self::TURN
        })
    }
}

pub(super) fn all_finite(isa: Isa, values: &[f32]) -> bool {
    !crate::SMALL && dispatch!(isa, lanes => surely_finite_backwards(lanes, values))
        || each_finite(isa, values)
}

/// What is checked is about to be added from its start, so that is left in the cache.
#[inline(always)]
fn surely_finite_backwards<L: Lanes>(lanes: L, values: &[f32]) -> bool {
    let (mut finite, mut rest) = (true, values);
    if let Some(streams) = Streams::of(lanes, values.len()) {
        for piece in streams.pieces().rev() {
            finite &= surely_finite(lanes, &values[piece]);
        }
        rest = &values[streams.end()..];
    }
    for stretch in rest.chunks(1 << 15).rev() {
        finite &= surely_finite(lanes, stretch);
    }
    finite
}

/// True only if all are finite. It can be false for finite values near the largest.
#[inline(always)]
pub(crate) fn surely_finite<L: Lanes>(lanes: L, values: &[f32]) -> bool {
    let (mut totals, groups) = ([lanes.splat(0.0); UNROLL], values.chunks_exact(UNROLL * L::LEN));
    // The last vector overlaps the one before it, which does no harm.
    let Some(last) = values.len().checked_sub(L::LEN) else {
        return values.iter().all(|value| value.is_finite());
    };
    let mut total = lanes.load(&values[last..]);
    for vector in groups.remainder().chunks_exact(L::LEN) {
        total = total + lanes.load(vector);
    }
    for group in groups {
        for (total, vector) in totals.iter_mut().zip(group.chunks_exact(L::LEN)) {
            *total = *total + lanes.load(vector);
        }
    }
    is_finite(lanes, total + (totals[0] + totals[1]) + (totals[2] + totals[3]))
}

#[inline(always)]
fn is_finite<L: Lanes>(lanes: L, vector: L::V) -> bool {
    lanes.nonzero(vector * lanes.splat(0.0)) == 0
}

pub(super) fn weighted_sum(
    isa: Isa,
    sum: &mut [f32],
    fresh: bool,
    terms: &[Term<f32>],
    divisor: Option<f32>,
) -> bool {
    let Some((&first, rest)) = terms.split_first() else { return each_finite(isa, sum) };
    let pass = Pass { first, rest, fresh, divisor: divisor.map(Divisor::new) };
    let finite = dispatch!(isa, lanes => pass.all(lanes, sum));
    finite || each_finite(isa, sum)
}

#[derive(Clone, Copy)]
struct Pass<'a> {
    first: Term<'a, f32>,
    rest: &'a [Term<'a, f32>],
    fresh: bool,
    divisor: Option<Divisor>,
}

impl Pass<'_> {
    #[inline(always)]
    fn all<L: Lanes>(&self, lanes: L, sum: &mut [f32]) -> bool {
        let (mut at, mut finite) = (0, true);
        // Several gradients are several streams already.
        if let ([], Some(streams)) = (self.rest, Streams::of(lanes, sum.len())) {
            let alone = Self { rest: &[], ..*self };
            for Range { mut start, end } in streams.pieces() {
                finite &= alone.groups::<L, UNROLL>(lanes, &mut sum[..end], &mut start);
            }
            at = streams.end();
        }
        if L::LEN > 1 {
            finite &= match self {
                // The commonest pass gets a loop with no decisions in it.
                Self { rest: [], fresh: false, divisor: None, .. } => {
                    Self { rest: &[], fresh: false, divisor: None, ..*self }
                        .groups::<L, UNROLL>(lanes, sum, &mut at)
                }
                // With a known count each gradient is read by instructions of its own, which the
                // CPU's prefetcher follows better.
                Self { rest, .. } if L::LEN >= 8 && rest.len() == GROUP - 1 => {
                    let mut cut = [self.first; GROUP - 1];
                    for (cut, &(weight, gradient)) in cut.iter_mut().zip(*rest) {
                        *cut = (weight, &gradient[..sum.len()]);
                    }
                    Pass { rest: &cut, ..*self }.groups::<L, UNROLL>(lanes, sum, &mut at)
                }
                _ => self.groups::<L, UNROLL>(lanes, sum, &mut at),
            };
            finite &= self.groups::<_, 1>(lanes.eight(), sum, &mut at);
        }
        finite & (at == sum.len() || self.singly(sum, at))
    }

    #[inline(never)]
    fn singly(&self, sum: &mut [f32], mut at: usize) -> bool {
        self.groups::<_, 1>(Scalar, sum, &mut at)
    }

    /// Does as many groups of `N` vectors as there are from `at` on, and moves it past them.
    #[inline(always)]
    fn groups<L: Lanes, const N: usize>(self, lanes: L, sum: &mut [f32], at: &mut usize) -> bool {
        let (width, mut totals) = (N * L::LEN, [lanes.splat(0.0); N]);
        let (weight, firsts) = (lanes.splat(self.first.0), &self.first.1[*at..sum.len()]);
        for (group, first) in sum[*at..].chunks_exact_mut(width).zip(firsts.chunks_exact(width)) {
            let mut sums = [weight; N];
            for (v, sum) in sums.iter_mut().enumerate() {
                *sum = weight * lanes.load(&first[v * L::LEN..]);
                // A fresh sum does not start from zero, which would lose the sign of a negative zero.
                if !self.fresh {
                    *sum = lanes.load(&group[v * L::LEN..]) + *sum;
                }
            }
            for &(weight, gradient) in self.rest {
                let gradient = &gradient[*at..*at + width];
                for (v, sum) in sums.iter_mut().enumerate() {
                    *sum = *sum + lanes.splat(weight) * lanes.load(&gradient[v * L::LEN..]);
                }
            }
            for (v, (mut sum, total)) in sums.into_iter().zip(&mut totals).enumerate() {
                *total = *total + sum;
                if let Some(divisor) = self.divisor {
                    sum = divisor.divide(lanes, sum);
                }
                lanes.store(sum, &mut group[v * L::LEN..]);
            }
            *at += width;
        }
        let mut total = totals[0];
        for &other in &totals[1..] {
            total = total + other;
        }
        is_finite(lanes, total)
    }
}
