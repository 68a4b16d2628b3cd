//! A gradient's elements, which may be narrower than the sum's.

use half::{bf16, f16};

use crate::kernel::{Float, Simd, sum::add_term};

/// Borrowed elements for a sum of `T`: a slice of `T` or, for a sum of `f32`, of `f16` or `bf16`.
#[derive(Clone, Copy, Debug)]
pub struct Values<'a, T>(Elements<'a, T>);

#[derive(Clone, Copy, Debug)]
enum Elements<'a, T> {
    Same(&'a [T]),
    F16(&'a [f16]),
    Bf16(&'a [bf16]),
}

impl<'a, T: Float, A: AsRef<[T]> + ?Sized> From<&'a A> for Values<'a, T> {
    fn from(values: &'a A) -> Self {
        Self(Elements::Same(values.as_ref()))
    }
}

impl<'a> Values<'a, f32> {
    /// Half-precision elements, widened exactly as they are added.
    pub fn f16(values: &'a [f16]) -> Self {
        Self(Elements::F16(values))
    }

    /// Brain-float elements, widened exactly as they are added.
    pub fn bf16(values: &'a [bf16]) -> Self {
        Self(Elements::Bf16(values))
    }
}

impl<'a, T: Float> Values<'a, T> {
    pub(super) fn len(self) -> usize {
        match self.0 {
            Elements::Same(values) => values.len(),
            Elements::F16(values) => values.len(),
            Elements::Bf16(values) => values.len(),
        }
    }

    pub(super) fn unconverted(self) -> Option<&'a [T]> {
        match self.0 {
            Elements::Same(values) => Some(values),
            _ => None,
        }
    }

    pub(super) fn all_finite(self, simd: Simd) -> bool {
        match self.0 {
            Elements::Same(values) => T::all_finite(simd, values),
            _ => T::TAKES_HALVES && (0..self.len()).all(|at| self.half(at).is_finite()),
        }
    }

    fn half(self, at: usize) -> f32 {
        match self.0 {
            Elements::Same(_) => f32::NAN,
            Elements::F16(values) => values[at].to_f32_const(),
            Elements::Bf16(values) => values[at].to_f32_const(),
        }
    }

    /// Adds `weight` times the elements from `start` on to `sum`. Says whether it is still finite.
    pub(super) fn add_to(
        self,
        simd: Simd,
        sum: &mut [T],
        fresh: bool,
        weight: T,
        start: usize,
    ) -> bool {
        if let Some(values) = self.unconverted() {
            return add_term(simd, sum, fresh, (weight, &values[start..]));
        }
        let (mut wide, mut finite, mut at) = ([T::default(); 64], true, start);
        for piece in sum.chunks_mut(wide.len()).filter(|_| T::TAKES_HALVES) {
            for wide in &mut wide[..piece.len()] {
                (*wide, at) = (T::nearest(self.half(at).into()), at + 1);
            }
            finite &= add_term(simd, piece, fresh, (weight, &wide));
        }
        finite
    }
}
