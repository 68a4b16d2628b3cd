//! Several sums that accept or refuse a contribution together.

#[cfg(feature = "alloc")]
use alloc::vec::Vec;

use super::sum::{Held, Sum};
use crate::error::{Error, Result, Subject};

/// An array, a `&mut` slice or a `Vec` of (name, sum). Nobody outside can name this trait.
pub trait List: AsRef<[(Self::Name, Self::Sum)]> + AsMut<[(Self::Name, Self::Sum)]> {
    type Name: AsRef<str>;
    type Sum: Sum;
}

impl<N: AsRef<str>, K: Sum, const LEN: usize> List for [(N, K); LEN] {
    type Name = N;
    type Sum = K;
}

impl<N: AsRef<str>, K: Sum> List for &mut [(N, K)] {
    type Name = N;
    type Sum = K;
}

#[cfg(feature = "alloc")]
impl<N: AsRef<str>, K: Sum> List for Vec<(N, K)> {
    type Name = N;
    type Sum = K;
}

/// Gradients by name, in any order. A reference to a slice, an array or a `Vec` of (name, gradient)
/// converts into one.
#[derive(Clone, Copy, Debug)]
pub struct NamedGradient<'a, G>(&'a [(&'a str, G)]);

impl<'a, G, A: AsRef<[(&'a str, G)]> + ?Sized> From<&'a A> for NamedGradient<'a, G> {
    fn from(gradients: &'a A) -> Self {
        Self(gradients.as_ref())
    }
}

/// A sum for each of several tensors. A contribution may leave some out, and is accepted or refused
/// whole. A dense tensor's mean divides by the round's whole weight.
///
/// ```
/// use tallygrad_core::{Shape, accumulator::*};
///
/// let tensor = |len| Dense::new(Shape::new([len]), [0.0_f32; 2]);
/// let mut accumulator = Accumulator::new(Named::new([("w", tensor(2)), ("b", tensor(1))]));
/// accumulator.apply(&[("w", Gradient::from(&[2.0, 4.0]))], Contribution::at(0))?;
///
/// let ticket = accumulator.take(Take::in_place(1))?;
/// let core::task::Poll::Ready(Ok(round)) = accumulator.poll_take(ticket) else { unreachable!() };
/// assert_eq!(round.get("w").map(Dense::values), Some(&[2.0, 4.0][..]));
/// assert!(round.get("b").is_none());
/// # Ok::<(), tallygrad_core::Error>(())
/// ```
///
/// A pair of sums is a sum too, which puts dense and sparse tensors in one contribution.
#[derive(Clone, Debug, Default)]
pub struct Named<L>(L);

impl<L> Named<L> {
    /// The sums in an array, a `&mut` slice or a `Vec` of (name, sum), with distinct names.
    pub const fn new(tensors: L) -> Self {
        Self(tensors)
    }

    /// The names and sums, absent ones included.
    pub fn into_list(self) -> L {
        self.0
    }
}

impl<L: List> Named<L> {
    /// The sum called `name`, or `None` if nobody sent that tensor.
    pub fn get(&self, name: &str) -> Option<&L::Sum> {
        self.iter().find(|&(other, _)| other == name).map(|(_, sum)| sum)
    }

    /// The tensors that somebody sent, in the order they were declared.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &L::Sum)> {
        let sent = self.0.as_ref().iter().filter(|(_, sum)| !sum.is_empty());
        sent.map(|(name, sum)| (name.as_ref(), sum))
    }

    /// Looks from `start` on, so that gradients in the declared order are each found at once.
    fn find(&self, name: &str, start: usize) -> Option<usize> {
        let list = self.0.as_ref();
        (start..list.len()).chain(0..start).find(|&at| list[at].0.as_ref() == name)
    }
}

impl<L: List> Held for Named<L> {
    fn clear(&mut self) {
        self.0.as_mut().iter_mut().for_each(|(_, sum)| sum.clear());
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        self.iter().any(|(_, sum)| sum.overflowed(divisor))
    }

    fn can_replace(&self, other: &Self) -> bool {
        let (new, old) = (self.0.as_ref(), other.0.as_ref());
        new.len() == old.len()
            && core::iter::zip(new, old).all(|((name, sum), (old_name, old_sum))| {
                name.as_ref() == old_name.as_ref() && sum.can_replace(old_sum)
            })
    }
}

impl<L: List> Sum for Named<L> {
    type Gradient<'a> = NamedGradient<'a, <L::Sum as Sum>::Gradient<'a>>;

    fn prepare(&mut self, all: Self::Gradient<'_>, weight: f64, guards: bool) -> Result<()> {
        let (mut next, mut in_order) = (0, true);
        for (position, &(name, gradient)) in all.0.iter().enumerate() {
            let about = |error: Error| error.about(Subject::Tensor, position).named(name);
            let found = self.find(name, next);
            let at = found.ok_or_else(|| about(Error::invalid("no tensor has this name")))?;
            in_order &= at >= next;
            if !in_order && all.0[..position].iter().any(|&(earlier, _)| earlier == name) {
                return Err(about(Error::invalid("the contribution has this tensor twice")));
            }
            self.0.as_mut()[at].1.prepare(gradient, weight, guards).map_err(about)?;
            next = at + 1;
        }
        Ok(())
    }

    fn add(&mut self, all: Self::Gradient<'_>, weight: f64) {
        let mut next = 0;
        for &(name, gradient) in all.0 {
            if let Some(at) = self.find(name, next) {
                self.0.as_mut()[at].1.add(gradient, weight);
                next = at + 1;
            }
        }
    }

    fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        self.0.as_mut().iter_mut().for_each(|(_, sum)| sum.finish(divisor));
    }
}

impl<A: Sum, B: Sum> Held for (A, B) {
    fn clear(&mut self) {
        self.0.clear();
        self.1.clear();
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        self.0.overflowed(divisor) || self.1.overflowed(divisor)
    }

    fn can_replace(&self, other: &Self) -> bool {
        self.0.can_replace(&other.0) && self.1.can_replace(&other.1)
    }
}

impl<A: Sum, B: Sum> Sum for (A, B) {
    type Gradient<'a> = (A::Gradient<'a>, B::Gradient<'a>);

    fn prepare(&mut self, (a, b): Self::Gradient<'_>, weight: f64, guards: bool) -> Result<()> {
        self.0.prepare(a, weight, guards)?;
        self.1.prepare(b, weight, guards)
    }

    fn add(&mut self, (a, b): Self::Gradient<'_>, weight: f64) {
        self.0.add(a, weight);
        self.1.add(b, weight);
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty() && self.1.is_empty()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        self.0.finish(divisor);
        self.1.finish(divisor);
    }
}
