//! The arithmetic of accumulators: weighted sums that notice a non-finite result as they go.

use core::{
    fmt::Debug,
    ops::{Add, Div, Mul},
};

use half::f16;

use super::simd::{Simd, dispatch};

/// An element type that gradients can be summed in: `half::f16`, `f32` or `f64`.
pub trait Float: Arithmetic + Copy + Debug + Default + Send + Sync + 'static {}

/// Nobody outside can name this trait, which seals [`Float`]. The kernels are its methods so that
/// they are compiled here, with this crate's optimisation level, and not in each user's crate.
pub trait Arithmetic: Sized + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self> {
    /// The nearest value, if it is finite and above zero.
    fn positive(value: f64) -> Option<Self>;
    fn nearest(value: f64) -> Self;
    fn all_finite(simd: Simd, values: &[Self]) -> bool;
    /// `sum += w0*g0 + w1*g1 + ...`, or `=` if `fresh`. Says whether the result is finite. No slice
    /// may be shorter than `sum`.
    fn weighted_sum(simd: Simd, sum: &mut [Self], fresh: bool, terms: &[Term<Self>]) -> bool;
    fn divide(simd: Simd, values: &mut [Self], divisor: Self);
}

/// A weight and its gradient.
pub type Term<'a, T> = (T, &'a [T]);

/// Terms are added piece by piece, so the sum stays in the first-level cache between them.
const PIECE: usize = 512;

#[inline(always)]
fn add_piece<T: Float>(sum: &mut [T], at: usize, mut fresh: bool, terms: &[Term<T>]) {
    for &(weight, gradient) in terms {
        let pairs = sum.iter_mut().zip(&gradient[at..]);
        // A fresh sum does not start from zero, which would lose the sign of a negative zero.
        if core::mem::take(&mut fresh) {
            pairs.for_each(|(sum, &g)| *sum = weight * g);
        } else {
            pairs.for_each(|(sum, &g)| *sum = *sum + weight * g);
        }
    }
}

/// [`Arithmetic::weighted_sum`] of any number of terms, in one pass over memory.
pub(crate) fn add_terms<'a, T: Float>(
    simd: Simd,
    sum: &mut [T],
    fresh: bool,
    terms: impl Iterator<Item = Term<'a, T>> + Clone,
) -> bool {
    /// Small enough to stay in the second-level cache from one group of terms to the next.
    const STRETCH: usize = 32 * PIECE;
    let mut finite = true;
    for (index, stretch) in sum.chunks_mut(STRETCH).enumerate() {
        let mut rest = terms.clone().map(|(weight, all)| (weight, &all[index * STRETCH..]));
        let mut fresh = fresh;
        loop {
            let group: heapless::Vec<_, 8> = rest.by_ref().take(8).collect();
            if group.is_empty() {
                break;
            }
            finite &= T::weighted_sum(simd, stretch, core::mem::take(&mut fresh), &group);
        }
    }
    finite
}

macro_rules! float {
    ($float:ty, $nearest:expr) => {
        impl Float for $float {}

        impl Arithmetic for $float {
            fn positive(value: f64) -> Option<Self> {
                Some(Self::nearest(value)).filter(|&x| x.is_finite() && x > Self::default())
            }

            fn nearest(value: f64) -> Self {
                $nearest(value)
            }

            fn all_finite(simd: Simd, values: &[Self]) -> bool {
                dispatch!(simd, _ => float!(@finite values))
            }

            fn weighted_sum(
                simd: Simd,
                sum: &mut [Self],
                fresh: bool,
                terms: &[Term<Self>],
            ) -> bool {
                dispatch!(simd, _ => {
                    let mut finite = true;
                    for (index, piece) in sum.chunks_mut(PIECE).enumerate() {
                        add_piece(piece, index * PIECE, fresh, terms);
                        finite &= float!(@finite piece);
                    }
                    finite
                })
            }

            fn divide(simd: Simd, values: &mut [Self], divisor: Self) {
                dispatch!(simd, _ => values.iter_mut().for_each(|value| *value /= divisor));
            }
        }
    };
    // With the sign shifted out, bits order as magnitudes do, and an integer maximum vectorises.
    (@finite $values:expr) => {
        $values.iter().fold(0, |most, value| (value.to_bits() << 1).max(most))
            < Self::INFINITY.to_bits() << 1
    };
}

/// `f16::from_f64` rounds twice on CPUs that convert in hardware. `from_f64_const` ignores the low 32
/// bits, so that a value just above a tie rounds as the tie does, unless they are folded into the next.
fn nearest_f16(value: f64) -> f16 {
    let bits = value.to_bits();
    f16::from_f64_const(f64::from_bits(bits | u64::from(bits as u32 != 0) << 32))
}

float!(f16, nearest_f16);
float!(f32, |value| value as f32);
float!(f64, |value| value);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::{bits, noise};
    use std::{vec, vec::Vec};

    #[test]
    fn every_level_adds_the_terms_in_order() {
        for (len, count) in [(0, 1), (1, 2), (33, 8), (513, 9), (17_000, 19)] {
            let gradients: Vec<_> = (0..count).map(|seed| noise(seed, len)).collect();
            let terms = (1..).zip(&gradients).map(|(n, g)| (0.3 * n as f32, &g[..]));
            for fresh in [true, false] {
                let old = if fresh { vec![f32::NAN; len] } else { noise(99, len) };
                let element = |at: usize| {
                    let products = terms.clone().map(|(weight, g)| weight * g[at]);
                    (!fresh).then_some(old[at]).into_iter().chain(products).reduce(f32::add)
                };
                let expected: Vec<f32> = (0..len).filter_map(element).collect();
                for simd in Simd::available() {
                    let mut sum = old.clone();
                    assert!(add_terms(simd, &mut sum, fresh, terms.clone()));
                    assert_eq!(bits(&sum), bits(&expected), "{simd:?} {len}");
                }
            }
        }
    }

    #[test]
    fn rounding_to_f16_sees_every_bit() {
        let tie = 1.0 + 0.5 / 1024.0;
        assert_eq!([tie, tie + 1e-12].map(|x| f16::nearest(x).to_bits()), [0x3c00, 0x3c01]);
    }

    #[test]
    fn one_bad_element_is_noticed_wherever_it_is() {
        for simd in Simd::available() {
            assert!(f32::all_finite(simd, &[f32::MAX, f32::MIN, -0.0]));
            for at in [0, 7, 511, 512, 599] {
                for bad in [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
                    let mut values = noise(1, 600);
                    values[at] = bad;
                    assert!(!f32::all_finite(simd, &values));
                    let terms = [(1.0, &values[..])];
                    assert!(!f32::weighted_sum(simd, &mut [0.0; 600], true, &terms));
                }
            }
        }
    }
}
