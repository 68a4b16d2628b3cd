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
    /// `sum = start + w0*g0 + w1*g1 + ...`. Says whether the result is finite. No slice may be
    /// shorter than `sum`.
    fn weighted_sum(simd: Simd, sum: &mut [Self], start: Start<Self>, terms: &[Term<Self>])
    -> bool;
    fn divide(simd: Simd, values: &mut [Self], divisor: Self);
}

/// A weight and its gradient.
pub type Term<'a, T> = (T, &'a [T]);

/// What the terms are added to.
#[derive(Clone, Copy, Debug)]
pub enum Start<'a, T> {
    /// Nothing, not even zero, which would lose the sign of a negative zero.
    Empty,
    /// What the output holds.
    InPlace,
    /// Another buffer, which stays as it is.
    From(&'a [T]),
}

/// Terms are added piece by piece, so the sum stays in the first-level cache between them.
const PIECE: usize = 512;

#[inline(always)]
fn add_piece<T: Float>(sum: &mut [T], at: usize, start: Start<T>, terms: &[Term<T>]) {
    let mut start = start;
    for &(weight, gradient) in terms {
        let pairs = sum.iter_mut().zip(&gradient[at..]);
        match start {
            Start::Empty => pairs.for_each(|(sum, &g)| *sum = weight * g),
            Start::InPlace => pairs.for_each(|(sum, &g)| *sum = *sum + weight * g),
            Start::From(old) => {
                pairs.zip(&old[at..]).for_each(|((sum, &g), &old)| *sum = old + weight * g);
            }
        }
        start = Start::InPlace;
    }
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
                start: Start<Self>,
                terms: &[Term<Self>],
            ) -> bool {
                dispatch!(simd, _ => {
                    let mut finite = true;
                    for (index, piece) in sum.chunks_mut(PIECE).enumerate() {
                        add_piece(piece, index * PIECE, start, terms);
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

// `f16::from_f64` rounds twice on CPUs that convert in hardware, and once on the others.
float!(f16, f16::from_f64_const);
float!(f32, |value| value as f32);
float!(f64, |value| value);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::testing::{bits, noise};
    use std::{vec, vec::Vec};

    #[test]
    fn every_level_adds_the_terms_in_order() {
        for len in [0, 1, 15, 33, 511, 513, 1300] {
            let [old, a, b] = [1, 2, 3].map(|seed| noise(seed, len));
            let terms = [(3.0, &a[..]), (0.1, &b[..])];
            let fresh: Vec<f32> = (0..len).map(|i| 3.0 * a[i] + 0.1 * b[i]).collect();
            let added: Vec<f32> = (0..len).map(|i| old[i] + 3.0 * a[i] + 0.1 * b[i]).collect();
            for simd in Simd::available() {
                for (mut sum, start, expected) in [
                    (vec![f32::NAN; len], Start::Empty, &fresh),
                    (vec![f32::NAN; len], Start::From(&old), &added),
                    (old.clone(), Start::InPlace, &added),
                ] {
                    assert!(f32::weighted_sum(simd, &mut sum, start, &terms));
                    assert_eq!(bits(&sum), bits(expected), "{simd:?} {len}");
                }
            }
        }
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
                    assert!(!f32::weighted_sum(simd, &mut [0.0; 600], Start::Empty, &terms));
                }
            }
        }
    }
}
