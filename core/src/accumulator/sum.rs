//! What all sums share: what the machine asks of them, which is not for users to implement, and a
//! gradient's elements, which may be narrower than the sum's.

use half::{bf16, f16};

use super::Contribution;
use crate::{
    error::{Code, Error, Result},
    kernel::{Float, Isa, sum::add_term},
};

/// How many elements are worked on at once on the stack.
pub(super) const PIECE: usize = 64;

/// A running sum with its storage: [`Dense`](super::Dense), [`Sparse`](super::Sparse),
/// [`Named`](super::Named), or a pair of sums.
pub trait Sum: Held {
    /// What can be added to it.
    type Gradient<'a>: Copy + 'a;

    /// Whether [`Sum::add_some`] ever adds more than one gradient.
    #[doc(hidden)]
    const FUSES: bool = false;

    /// Checks that `gradient` can be added. Nothing that a take could see changes.
    #[doc(hidden)]
    fn prepare(&mut self, gradient: Self::Gradient<'_>, weight: f64, guards: bool) -> Result<()>;

    /// Adds the gradient that was last prepared.
    #[doc(hidden)]
    fn add(&mut self, gradient: Self::Gradient<'_>, weight: f64);

    /// Adds the first gradient, and as many after it as it can in the same pass. Says how many, or
    /// why the first is refused.
    #[doc(hidden)]
    fn add_some(&mut self, batch: &Batch<'_, Self>, guards: bool) -> Result<usize> {
        add_first(self, batch, guards)
    }

    /// [`Sum::add_some`] of a batch that, if it is added whole, is sure to be followed by
    /// [`Sum::finish`] with this `divisor`. The sum may then divide in the same pass.
    #[doc(hidden)]
    fn add_last(&mut self, batch: &Batch<'_, Self>, guards: bool, _divisor: f64) -> Result<usize> {
        self.add_some(batch, guards)
    }

    /// Whether nothing has been added.
    #[doc(hidden)]
    fn is_empty(&self) -> bool;

    /// Turns the sum into the result: the mean, if there is a `divisor`. The taker does this, once.
    #[doc(hidden)]
    fn finish(&mut self, divisor: Option<f64>);
}

/// Gradients to add in order.
pub type Batch<'a, K> = [(<K as Sum>::Gradient<'a>, Contribution)];

/// The bookkeeping half of a sum. These run under the lock, so none may touch the elements.
pub trait Held: Sized {
    /// Forgets what has been added.
    fn clear(&mut self);
    /// Whether the sum, or the `divisor` of a mean, is too large for the element type.
    fn overflowed(&self, divisor: Option<f64>) -> bool;
    /// Whether this has the declaration of `other`, and as much room.
    fn can_replace(&self, other: &Self) -> bool;
}

pub(super) fn add_first<K: Sum>(sum: &mut K, batch: &Batch<K>, guards: bool) -> Result<usize> {
    let Some(&(gradient, Contribution { weight, .. })) = batch.first() else { return Ok(0) };
    sum.prepare(gradient, weight, guards)?;
    sum.add(gradient, weight);
    Ok(1)
}

pub(super) fn not_finite() -> Error {
    Error::new(Code::NotFinite, "the gradient has a NaN or an infinity")
}

pub(super) fn check_weight<T: Float>(weight: f64) -> Result<T> {
    T::positive(weight)
        .ok_or_else(|| Error::invalid("the weight is out of the element type's range"))
}

pub(super) fn divisor_overflows<T: Float>(divisor: Option<f64>) -> bool {
    divisor.is_some_and(|divisor| T::positive(divisor).is_none())
}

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

    pub(super) fn all_finite(self, isa: Isa) -> bool {
        match self.0 {
            Elements::Same(values) => T::all_finite(isa, values),
            Elements::F16(values) => values.iter().all(|value| value.is_finite()),
            Elements::Bf16(values) => values.iter().all(|value| value.is_finite()),
        }
    }

    fn widened(self, at: usize) -> T {
        match self.0 {
            Elements::Same(values) => values[at],
            Elements::F16(values) => T::nearest(values[at].to_f32_const().into()),
            Elements::Bf16(values) => T::nearest(values[at].to_f32_const().into()),
        }
    }

    /// Adds `weight` times the elements from `start` on to `sum`. Says whether it is still finite.
    pub(super) fn add_to(
        self,
        isa: Isa,
        sum: &mut [T],
        fresh: bool,
        weight: T,
        start: usize,
    ) -> bool {
        if let Some(values) = self.unconverted() {
            return add_term(isa, sum, fresh, (weight, &values[start..]));
        }
        let mut finite = true;
        let mut wide = [T::default(); PIECE];
        for (piece, start) in sum.chunks_mut(PIECE).zip((start..).step_by(PIECE)) {
            for (wide, at) in wide[..piece.len()].iter_mut().zip(start..) {
                *wide = self.widened(at);
            }
            finite &= add_term(isa, piece, fresh, (weight, &wide));
        }
        finite
    }
}
