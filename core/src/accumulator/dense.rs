//! The sum of dense tensors.

use super::sum::{
    Batch, Held, Sum, Values, add_first, check_weight, divisor_overflows, not_finite,
};
use crate::{
    buffer::{Buffer, can_replace},
    error::{Error, Result},
    kernel::{
        Float, Isa, SMALL,
        sum::{Arithmetic, add_and_divide},
    },
    shape::Shape,
};

/// A dense gradient. A reference to a slice, an array or a `Vec` converts into one.
#[derive(Clone, Copy, Debug)]
pub struct Gradient<'a, T> {
    values: Values<'a, T>,
    shape: Option<Shape>,
}

impl<'a, T: Float> Gradient<'a, T> {
    /// A gradient with its own shape. Without one, it has the declared shape if that is fully
    /// known, and is a vector otherwise.
    pub fn shaped(shape: impl Into<Shape>, values: impl Into<Values<'a, T>>) -> Self {
        Self { values: values.into(), shape: Some(shape.into()) }
    }
}

impl<'a, T: Float> From<Values<'a, T>> for Gradient<'a, T> {
    fn from(values: Values<'a, T>) -> Self {
        Self { values, shape: None }
    }
}

impl<'a, T: Float, A: AsRef<[T]> + ?Sized> From<&'a A> for Gradient<'a, T> {
    fn from(values: &'a A) -> Self {
        Values::from(values).into()
    }
}

/// A sum of dense tensors, kept in the buffer `B`.
///
/// Its elements are `f16`, `f32` or `f64`. An `f16` sum rounds at every addition, so give
/// half-precision gradients to an `f32` sum, as [`Values::f16`] or [`Values::bf16`].
#[derive(Clone, Debug)]
pub struct Dense<B> {
    buffer: B,
    /// `None` if even the rank is unknown.
    declared: Option<Shape>,
    /// The shape of the round's first gradient.
    shape: Option<Shape>,
    /// The elements in that shape. It outlasts the round, which spares the next one a check.
    len: usize,
    /// Whether `len` is that of a declared shape that is fully known, and that there is room for.
    len_is_declared: bool,
    finite: bool,
    /// Whether the last pass also did the mean's division.
    divided: bool,
}

impl<B> Dense<B> {
    /// A sum of tensors of `shape`, in which a dimension may be [`Shape::ANY`]. The buffer's length
    /// is the most elements that a gradient can have.
    pub const fn new(shape: Shape, buffer: B) -> Self {
        Self::declaring(Some(shape), buffer)
    }

    /// A sum of tensors of any rank. Each round's first gradient fixes that round's shape.
    pub const fn any_shape(buffer: B) -> Self {
        Self::declaring(None, buffer)
    }

    const fn declaring(declared: Option<Shape>, buffer: B) -> Self {
        let (len, len_is_declared) = (0, false);
        Self { buffer, declared, shape: None, len, len_is_declared, finite: true, divided: false }
    }

    /// The shape of the tensors that were summed, or `None` if there were none.
    pub fn shape(&self) -> Option<Shape> {
        self.shape
    }

    /// The storage. Its first elements are [`Dense::values`].
    pub fn into_buffer(self) -> B {
        self.buffer
    }
}

impl<T: Float, B: Buffer<Element = T>> Dense<B> {
    /// The elements, row-major.
    pub fn values(&self) -> &[T] {
        &self.buffer.as_ref()[..self.len()]
    }

    fn len(&self) -> usize {
        if self.shape.is_some() { self.len } else { 0 }
    }

    /// Whether `gradient` is a plain slice of the declared length, and so passes [`Dense::check`].
    fn is_usual(&self, gradient: &Gradient<T>) -> bool {
        self.len_is_declared && gradient.shape.is_none() && gradient.values.len() == self.len
    }

    /// Takes the round's shape from its first gradient.
    fn start_round(&mut self, gradient: &Gradient<T>) {
        if self.is_usual(gradient) {
            self.shape = self.declared;
        } else {
            self.shape = Some(self.shape_of(gradient));
            self.len = gradient.values.len();
            self.len_is_declared = self.shape == self.declared;
        }
    }

    #[inline]
    fn add_fused(
        &mut self,
        batch: &Batch<Self>,
        guards: bool,
        divisor: Option<T>,
    ) -> Result<usize> {
        if SMALL {
            return add_first(self, batch, guards);
        }
        let (isa, fresh) = (Isa::best(), self.is_empty());
        let mut fused = &batch[..self.fusable(batch)];
        let len = fused.first().map_or(0, |(gradient, _)| gradient.values.len());
        let divisor_of = |fused: &Batch<Self>| divisor.filter(|_| fused.len() == batch.len());
        let mut add = |fused: &Batch<Self>| {
            let terms = fused.iter().filter_map(|(gradient, contribution)| {
                Some((T::nearest(contribution.weight), gradient.values.unconverted()?))
            });
            add_and_divide(isa, &mut self.buffer.as_mut()[..len], fresh, terms, divisor_of(fused))
        };
        // An empty sum has nothing to spoil, and a finite result proves that every term was finite.
        // Only otherwise do the guards cost a pass of their own.
        let mut finite = guards && fresh && add(fused);
        if !finite {
            let clean =
                fused.iter().take_while(|(gradient, _)| !guards || gradient.values.all_finite(isa));
            fused = &fused[..clean.count()];
            finite = add(fused);
        }
        let Some((first, _)) = fused.first() else { return add_first(self, batch, guards) };
        if fresh {
            self.start_round(first);
        }
        self.finite &= finite;
        self.divided = divisor_of(fused).is_some();
        Ok(fused.len())
    }

    /// How many gradients at the front of `batch` pass every check but that of their values, and
    /// need no conversion.
    #[inline]
    fn fusable(&mut self, batch: &Batch<Self>) -> usize {
        let mut first = None;
        for (position, (gradient, contribution)) in batch.iter().enumerate() {
            if gradient.values.unconverted().is_none() || T::positive(contribution.weight).is_none()
            {
                return position;
            }
            if !self.is_usual(gradient) {
                let Ok(shape) = self.check(self.shape.or(first), gradient) else { return position };
                first = Some(shape);
            }
        }
        batch.len()
    }

    fn shape_of(&self, gradient: &Gradient<T>) -> Shape {
        let declared = self.declared.filter(Shape::is_known);
        gradient.shape.or(declared).unwrap_or(Shape::new([gradient.values.len()]))
    }

    /// Checks everything but the values, against a round whose shape is `round`.
    fn check(&mut self, round: Option<Shape>, gradient: &Gradient<T>) -> Result<Shape> {
        let (shape, len) = (self.shape_of(gradient), gradient.values.len());
        if let Some(expected) = round.or(self.declared).filter(|expected| !expected.admits(&shape))
        {
            return Err(Error::invalid("expected the shape {}, found {}").shapes(&expected, &shape));
        }
        shape.check_len(len)?;
        if !self.buffer.make_room(len) {
            return Err(Error::exhausted("the gradient has {} elements, but there is room for {}")
                .numbers([len, self.buffer.as_ref().len()]));
        }
        Ok(shape)
    }
}

impl<T: Float, B: Buffer<Element = T>> Held for Dense<B> {
    fn clear(&mut self) {
        (self.shape, self.finite, self.divided) = (None, true, false);
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        !self.finite || divisor_overflows::<T>(divisor)
    }

    fn can_replace(&self, other: &Self) -> bool {
        self.declared == other.declared && can_replace(&self.buffer, &other.buffer)
    }
}

impl<T: Float, B: Buffer<Element = T>> Sum for Dense<B> {
    type Gradient<'a> = Gradient<'a, T>;
    const FUSES: bool = true;

    fn prepare(&mut self, gradient: Gradient<T>, weight: f64, guards: bool) -> Result<()> {
        check_weight::<T>(weight)?;
        self.check(self.shape, &gradient)?;
        if guards && !gradient.values.all_finite(Isa::best()) { Err(not_finite()) } else { Ok(()) }
    }

    fn add(&mut self, gradient: Gradient<T>, weight: f64) {
        let fresh = self.is_empty();
        if fresh {
            self.start_round(&gradient);
        }
        let sum = &mut self.buffer.as_mut()[..gradient.values.len()];
        self.finite &= gradient.values.add_to(Isa::best(), sum, fresh, T::nearest(weight), 0);
    }

    #[inline]
    fn add_some(&mut self, batch: &Batch<Self>, guards: bool) -> Result<usize> {
        self.add_fused(batch, guards, None)
    }

    fn add_last(&mut self, batch: &Batch<Self>, guards: bool, divisor: f64) -> Result<usize> {
        // A smaller divisor could make a finite sum look as if it had overflowed.
        self.add_fused(batch, guards, T::positive(divisor).filter(|_| divisor >= 1.0))
    }

    fn is_empty(&self) -> bool {
        self.shape.is_none()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        let divisor = divisor.filter(|_| !core::mem::take(&mut self.divided));
        let (Some(weight), len) = (divisor, self.len()) else { return };
        Arithmetic::divide(Isa::best(), &mut self.buffer.as_mut()[..len], T::nearest(weight));
    }
}
