//! The arithmetic of accumulators: weighted sums that notice a non-finite result as they go.

mod single;

use core::ops::{Add, Div, Mul};

use half::f16;

pub(crate) use self::single::surely_finite;
use crate::{Isa, dispatch};

/// The kernels are its methods so that they are compiled here, with this crate's optimisation level,
/// and not in each user's crate.
pub trait Arithmetic:
    Copy + Default + 'static + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// The nearest value, if it is finite and above zero.
    fn positive(value: f64) -> Option<Self>;
    fn nearest(value: f64) -> Self;
    /// The magnitude's place in the order of all magnitudes, where infinity follows the finite ones.
    type Rank: Ord + Copy + Default;
    const INFINITE: Self::Rank;
    fn rank(&self) -> Self::Rank;

    fn all_finite(isa: Isa, values: &[Self]) -> bool;
    /// `sum += w0*g0 + w1*g1 + ...`, or `=` if `fresh`, and then `sum /= divisor`, which must be at
    /// least 1. Says whether the result is finite. No slice may be shorter than `sum`.
    fn weighted_sum(
        isa: Isa,
        sum: &mut [Self],
        fresh: bool,
        terms: &[Term<Self>],
        divisor: Option<Self>,
    ) -> bool;
    fn divide(isa: Isa, values: &mut [Self], divisor: Self);
}

/// The most terms that meet in registers.
const GROUP: usize = 8;

/// A weight and its gradient.
pub type Term<'a, T> = (T, &'a [T]);

/// [`Arithmetic::weighted_sum`] of any number of terms, in one pass over memory.
#[inline]
pub fn add_terms<'a, T: Arithmetic>(
    isa: Isa,
    sum: &mut [T],
    fresh: bool,
    terms: impl Iterator<Item = Term<'a, T>> + Clone,
) -> bool {
    add_and_divide(isa, sum, fresh, terms, None)
}

/// [`add_terms`] of one.
#[inline]
pub fn add_term<T: Arithmetic>(isa: Isa, sum: &mut [T], fresh: bool, term: Term<T>) -> bool {
    if crate::SMALL {
        return add_terms(isa, sum, fresh, core::iter::once(term));
    }
    T::weighted_sum(isa, sum, fresh, &[term], None)
}

/// [`add_terms`], with a division at the end of the same pass.
#[inline]
pub fn add_and_divide<'a, T: Arithmetic>(
    isa: Isa,
    sum: &mut [T],
    fresh: bool,
    terms: impl Iterator<Item = Term<'a, T>> + Clone,
    divisor: Option<T>,
) -> bool {
    /// Small enough to stay in the second-level cache from one group of terms to the next.
    const STRETCH: usize = 1 << 14;
    if crate::SMALL {
        let mut fresh = fresh;
        for (weight, gradient) in terms {
            for (sum, &g) in sum.iter_mut().zip(gradient) {
                *sum = if fresh { weight * g } else { *sum + weight * g };
            }
            fresh = false;
        }
        let finite = each_finite(isa, sum);
        divisor.into_iter().for_each(|divisor| T::divide(isa, sum, divisor));
        return finite;
    }
    let mut few = terms.clone();
    if let (Some(only), None) = (few.next(), few.next()) {
        return T::weighted_sum(isa, sum, fresh, &[only], divisor);
    }
    let (mut finite, mut start) = (true, 0);
    for stretch in sum.chunks_mut(STRETCH) {
        let (mut group, mut len, mut fresh) = ([(T::default(), &[][..]); GROUP], 0, fresh);
        for (weight, gradient) in terms.clone() {
            if len == GROUP {
                finite &= T::weighted_sum(isa, stretch, fresh, &group, None);
                (len, fresh) = (0, false);
            }
            (group[len], len) = ((weight, &gradient[start..]), len + 1);
        }
        finite &= len == 0 || T::weighted_sum(isa, stretch, fresh, &group[..len], divisor);
        start += STRETCH;
    }
    finite
}

#[inline(never)]
fn each_finite<T: Arithmetic>(isa: Isa, values: &[T]) -> bool {
    // Unlike a search, an integer maximum vectorises.
    dispatch!(isa, _ => {
        values.iter().fold(T::Rank::default(), |most, value| value.rank().max(most)) < T::INFINITE
    })
}

/// Adds the terms piece by piece, so that the sum stays in the first-level cache between them.
fn piecewise<T: Arithmetic>(
    isa: Isa,
    sum: &mut [T],
    fresh: bool,
    terms: &[Term<T>],
    divisor: Option<T>,
) -> bool {
    const PIECE: usize = 512;
    let mut finite = true;
    for (index, piece) in sum.chunks_mut(PIECE).enumerate() {
        dispatch!(isa, _ => for (number, &(weight, gradient)) in terms.iter().enumerate() {
            let pairs = piece.iter_mut().zip(&gradient[index * PIECE..]);
            // A fresh sum does not start from zero, which would lose the sign of a negative zero.
            if fresh && number == 0 {
                pairs.for_each(|(sum, &g)| *sum = weight * g);
            } else {
                pairs.for_each(|(sum, &g)| *sum = *sum + weight * g);
            }
        });
        finite &= each_finite(isa, piece);
        divisor.into_iter().for_each(|divisor| T::divide(isa, piece, divisor));
    }
    finite
}

macro_rules! float {
    ($float:ty, $bits:ty, $nearest:expr, $all_finite:path, $weighted_sum:path) => {
        impl Arithmetic for $float {
            #[inline]
            fn positive(value: f64) -> Option<Self> {
                Some(Self::nearest(value)).filter(|&x| x.is_finite() && x > Self::default())
            }

            #[inline]
            fn nearest(value: f64) -> Self {
                $nearest(value)
            }

            type Rank = $bits;
            const INFINITE: $bits = Self::INFINITY.to_bits() << 1;

            #[inline(always)]
            fn rank(&self) -> $bits {
                self.to_bits() << 1
            }

            fn all_finite(isa: Isa, values: &[Self]) -> bool {
                $all_finite(isa, values)
            }

            fn weighted_sum(
                isa: Isa,
                sum: &mut [Self],
                fresh: bool,
                terms: &[Term<Self>],
                divisor: Option<Self>,
            ) -> bool {
                $weighted_sum(isa, sum, fresh, terms, divisor)
            }

            fn divide(isa: Isa, values: &mut [Self], divisor: Self) {
                dispatch!(isa, _ => values.iter_mut().for_each(|value| *value /= divisor));
            }
        }
    };
}

/// `f16::from_f64` rounds twice on CPUs that convert in hardware. `from_f64_const` ignores the low 32
/// bits, so that a value just above a tie rounds as the tie does, unless they are folded into the next.
fn nearest_f16(value: f64) -> f16 {
    let bits = value.to_bits();
    f16::from_f64_const(f64::from_bits(bits | u64::from(bits as u32 != 0) << 32))
}

float!(f16, u16, nearest_f16, each_finite, piecewise);
float!(f32, u32, |value| value as f32, single::all_finite, single::weighted_sum);
float!(f64, u64, |value| value, each_finite, piecewise);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{bits, noise};
    use std::{vec, vec::Vec};

    /// Long enough to be read in several streams, with some left over.
    const LONG: usize = (1 << 18) + 77;

    #[test]
    fn every_level_adds_the_terms_in_order() {
        for (len, count) in [(0, 1), (1, 2), (33, 8), (513, 9), (17_000, 19), (LONG, 1)] {
            let gradients: Vec<_> = (0..count).map(|seed| noise(seed, len)).collect();
            let terms = (1..).zip(&gradients).map(|(n, g)| (0.3 * n as f32, &g[..]));
            for fresh in [true, false] {
                let old = if fresh { vec![f32::NAN; len] } else { noise(99, len) };
                let element = |at: usize| {
                    let products = terms.clone().map(|(weight, g)| weight * g[at]);
                    (!fresh).then_some(old[at]).into_iter().chain(products).reduce(f32::add)
                };
                let expected: Vec<f32> = (0..len).filter_map(element).collect();
                for isa in Isa::available() {
                    let mut sum = old.clone();
                    assert!(add_terms(isa, &mut sum, fresh, terms.clone()));
                    assert_eq!(bits(&sum), bits(&expected), "{isa:?} {len}");
                    for divisor in [3.0, 8.0, 2.0_f32.powi(127)] {
                        let mut mean = old.clone();
                        assert!(add_and_divide(
                            isa,
                            &mut mean,
                            fresh,
                            terms.clone(),
                            Some(divisor)
                        ));
                        let divided = Vec::from_iter(sum.iter().map(|sum| sum / divisor));
                        assert_eq!(bits(&mean), bits(&divided), "{isa:?} {len} {divisor}");
                    }
                }
            }
        }
    }

    #[test]
    fn one_bad_element_is_noticed_in_every_stream_and_after_them() {
        let (mut values, mut sum) = (noise(1, LONG), vec![0.0; LONG]);
        let part = 511 * 64;
        for at in (1..=8).flat_map(|n| [n * part - 1, n * part]).chain([0, LONG - 1]) {
            let good = core::mem::replace(&mut values[at], f32::NAN);
            for isa in Isa::available() {
                assert!(!f32::all_finite(isa, &values), "{isa:?} {at}");
                assert!(!add_term(isa, &mut sum, true, (1.0, &values)), "{isa:?} {at}");
            }
            values[at] = good;
        }
        assert!(Isa::available().all(|isa| f32::all_finite(isa, &values)));
    }

    #[test]
    fn rounding_to_f16_sees_every_bit() {
        let tie = 1.0 + 0.5 / 1024.0;
        assert_eq!([tie, tie + 1e-12].map(|x| f16::nearest(x).to_bits()), [0x3c00, 0x3c01]);
    }

    #[test]
    fn one_bad_element_is_noticed_wherever_it_is() {
        for isa in Isa::available() {
            assert!(f32::all_finite(isa, &[f32::MAX, f32::MIN, -0.0]));
            let (large, mut sum) = ([f32::MAX; 200], [0.0; 200]);
            assert!(f32::all_finite(isa, &large));
            assert!(f32::weighted_sum(isa, &mut sum, true, &[(1.0, &large)], None));
            for at in [0, 7, 511, 512, 580, 599, 602] {
                for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                    let mut values = noise(1, 603);
                    values[at] = bad;
                    assert!(!f32::all_finite(isa, &values));
                    let terms = [(1.0, &values[..])];
                    assert!(!f32::weighted_sum(isa, &mut [0.0; 603], true, &terms, None));
                }
            }
        }
    }
}
