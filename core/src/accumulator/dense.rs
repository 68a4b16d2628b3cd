//! The sum of dense tensors.

use super::{
    Values,
    sum::{Batch, Held, NOT_FINITE, Sum, add_first, check_weight, divisor_overflows},
};
use crate::{
    buffer::{Buffer, can_replace},
    error::{Error, Result},
    kernel::{
        Float, Simd,
        sum::{Arithmetic, add_terms},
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
#[derive(Clone, Debug)]
pub struct Dense<B> {
    buffer: B,
    /// `None` if even the rank is unknown.
    declared: Option<Shape>,
    /// The shape of the round's first gradient.
    shape: Option<Shape>,
    finite: bool,
}

impl<B> Dense<B> {
    /// A sum of tensors of `shape`, in which a dimension may be [`Shape::ANY`]. The buffer's length
    /// is the most elements that a gradient can have.
    pub const fn new(shape: Shape, buffer: B) -> Self {
        Self { buffer, declared: Some(shape), shape: None, finite: true }
    }

    /// A sum of tensors of any rank. Each round's first gradient fixes that round's shape.
    pub const fn any_shape(buffer: B) -> Self {
        Self { buffer, declared: None, shape: None, finite: true }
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
        self.shape.and_then(|shape| shape.elements()).unwrap_or(0)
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
            return Err(Error::invalid("expected the shape {}, found {}").shapes(expected, shape));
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
        (self.shape, self.finite) = (None, true);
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
        if guards && !gradient.values.all_finite(Simd::best()) { Err(NOT_FINITE) } else { Ok(()) }
    }

    fn add(&mut self, gradient: Gradient<T>, weight: f64) {
        let fresh = self.shape.replace(self.shape_of(&gradient)).is_none();
        let sum = &mut self.buffer.as_mut()[..gradient.values.len()];
        self.finite &= gradient.values.add_to(Simd::best(), sum, fresh, T::nearest(weight), 0);
    }

    fn add_some(&mut self, batch: &Batch<Self>, guards: bool) -> Result<usize> {
        let (simd, fresh, mut shape) = (Simd::best(), self.shape.is_none(), self.shape);
        let fusable = batch.iter().take_while(|(gradient, contribution)| {
            gradient.values.unconverted().is_some()
                && T::positive(contribution.weight).is_some()
                && self.check(shape, gradient).map(|found| shape = Some(found)).is_ok()
        });
        let mut fused = &batch[..fusable.count()];
        let len = fused.first().map_or(0, |(gradient, _)| gradient.values.len());
        let mut add = |fused: &Batch<Self>| {
            let terms = fused.iter().filter_map(|(gradient, contribution)| {
                Some((T::nearest(contribution.weight), gradient.values.unconverted()?))
            });
            add_terms(simd, &mut self.buffer.as_mut()[..len], fresh, terms)
        };
        // An empty sum has nothing to spoil, and a finite result proves that every term was finite.
        // Only otherwise do the guards cost a pass of their own.
        let mut finite = guards && fresh && add(fused);
        if !finite {
            let clean = fused
                .iter()
                .take_while(|(gradient, _)| !guards || gradient.values.all_finite(simd));
            fused = &fused[..clean.count()];
            finite = add(fused);
        }
        if fused.is_empty() {
            return add_first(self, batch, guards);
        }
        (self.shape, self.finite) = (shape, self.finite && finite);
        Ok(fused.len())
    }

    fn is_empty(&self) -> bool {
        self.shape.is_none()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        let (Some(weight), len) = (divisor, self.len()) else { return };
        Arithmetic::divide(Simd::best(), &mut self.buffer.as_mut()[..len], T::nearest(weight));
    }
}
