//! What the machine asks of a sum. Both halves are hidden, and not for users to implement.

use super::Contribution;
use crate::{
    error::{Code, Error, Result},
    kernel::Float,
};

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
