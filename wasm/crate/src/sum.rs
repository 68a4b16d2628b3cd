//! One sum that stands for every kind and element type, so that the accumulator is compiled once.

use alloc::{boxed::Box, vec::Vec};

use bytemuck::{Pod, cast_slice};
use tallygrad_core::{
    Buffer, Float, Shape,
    accumulator::{self, Dense, Held, Row, Sparse, SparseGradient, Sum, Values},
};

use crate::call::{Argument, Call, Elements, Reply, Result, bytes, list, tuple};

/// A `Vec` that grows up to a limit.
struct Capped<T>(Vec<T>, usize);

impl<T> AsRef<[T]> for Capped<T> {
    fn as_ref(&self) -> &[T] {
        &self.0
    }
}

impl<T> AsMut<[T]> for Capped<T> {
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Clone + Default> Buffer for Capped<T> {
    type Element = T;
    const GROWS: bool = true;

    fn make_room(&mut self, len: usize) -> bool {
        self.0.make_room(len.min(self.1)) && len <= self.1
    }
}

/// One tensor of a contribution.
#[derive(Clone, Copy)]
pub struct Gradient<'a> {
    elements: &'a [u8],
    /// 0 if the elements are those of the sum, 1 for f16 and 2 for bf16.
    encoding: u32,
    shape: Option<Shape>,
    indices: &'a [i64],
    dense_shape: Option<Shape>,
}

impl<'a> Argument<'a> for Gradient<'a> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(Self {
            elements: Elements::pull(call)?.get(),
            encoding: Argument::pull(call)?,
            shape: Argument::pull(call)?,
            indices: Option::<Elements<i64>>::pull(call)?.map_or(&[], Elements::get),
            dense_shape: Argument::pull(call)?,
        })
    }
}

impl Gradient<'_> {
    fn dense<T: Element>(&self) -> accumulator::Gradient<'_, T> {
        let values = T::values(self);
        self.shape.map_or(values.into(), |shape| accumulator::Gradient::shaped(shape, values))
    }

    fn sparse<T: Element>(&self) -> SparseGradient<'_, T> {
        let gradient = SparseGradient::new(self.indices, T::values(self));
        let gradient = self.shape.map_or(gradient, |shape| gradient.shaped(shape));
        self.dense_shape.map_or(gradient, |shape| gradient.within(shape))
    }
}

trait Element: Float + Pod {
    fn values<'a>(gradient: &Gradient<'a>) -> Values<'a, Self> {
        cast_slice::<_, Self>(gradient.elements).into()
    }
}

impl Element for f64 {}

impl Element for f32 {
    fn values<'a>(&Gradient { elements, encoding, .. }: &Gradient<'a>) -> Values<'a, Self> {
        match encoding {
            0 => cast_slice::<_, Self>(elements).into(),
            1 => Values::f16(cast_slice(elements)),
            _ => Values::bf16(cast_slice(elements)),
        }
    }
}

/// [`Sum`] and [`Held`] in a form that can be boxed.
trait Kind {
    fn clear(&mut self);
    fn overflowed(&self, divisor: Option<f64>) -> bool;
    fn prepare(&mut self, gradient: &Gradient, weight: f64, guards: bool) -> Result<()>;
    fn add(&mut self, gradient: &Gradient, weight: f64);
    fn is_empty(&self) -> bool;
    fn finish(&mut self, divisor: Option<f64>);
    fn send(&self);
}

macro_rules! kind {
    ($sum:ty, $gradient:ident, |$it:ident| $send:expr) => {
        impl<T: Element> Kind for $sum {
            fn clear(&mut self) {
                Held::clear(self);
            }
            fn overflowed(&self, divisor: Option<f64>) -> bool {
                Held::overflowed(self, divisor)
            }
            fn prepare(&mut self, gradient: &Gradient, weight: f64, guards: bool) -> Result<()> {
                Sum::prepare(self, gradient.$gradient(), weight, guards)
            }
            fn add(&mut self, gradient: &Gradient, weight: f64) {
                Sum::add(self, gradient.$gradient(), weight);
            }
            fn is_empty(&self) -> bool {
                Sum::is_empty(self)
            }
            fn finish(&mut self, divisor: Option<f64>) {
                Sum::finish(self, divisor);
            }
            fn send(&self) {
                let $it = self;
                $send;
            }
        }
    };
}

kind!(Dense<Capped<T>>, dense, |sum| tuple![bytes(sum.values()), sum.shape().as_ref()]);

kind!(Sparse<Capped<T>, Vec<Row>>, sparse, |sum| tuple![
    bytes(sum.values()),
    sum.shape().as_ref(),
    list(sum.indices().map(|index| index as f64)),
    sum.dense_shape().as_ref()
]);

pub struct AnySum(Box<dyn Kind>);

impl Argument<'_> for AnySum {
    /// Whether it is of `f64`, and then what [`declare`] takes.
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        let declare = if bool::pull(call)? { declare::<f64> } else { declare::<f32> };
        let shape = Argument::pull(call)?;
        Ok(declare(&shape, Argument::pull(call)?, Argument::pull(call)?, Argument::pull(call)?))
    }
}

fn declare<T: Element>(
    shape: &Option<Shape>,
    sparse: bool,
    whole_round_mean: bool,
    capacity: usize,
) -> AnySum {
    let buffer = Capped::<T>(Vec::new(), capacity);
    AnySum(if sparse {
        let sum = Sparse::new(shape.unwrap_or(Shape::SCALAR), buffer, Vec::new());
        Box::new(if whole_round_mean { sum.whole_round_mean() } else { sum })
    } else {
        Box::new(match *shape {
            Some(shape) => Dense::new(shape, buffer),
            None => Dense::any_shape(buffer),
        })
    })
}

/// `[values, type]`, and then `indices, whole type` if it is sparse.
impl Reply for &AnySum {
    fn send(self) {
        self.0.send();
    }
}

impl Held for AnySum {
    fn clear(&mut self) {
        self.0.clear();
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        self.0.overflowed(divisor)
    }

    /// An accumulator's spares are all made from its own declarations.
    fn can_replace(&self, _: &Self) -> bool {
        true
    }
}

impl Sum for AnySum {
    type Gradient<'a> = &'a Gradient<'a>;

    fn prepare(&mut self, gradient: &Gradient, weight: f64, guards: bool) -> Result<()> {
        self.0.prepare(gradient, weight, guards)
    }

    fn add(&mut self, gradient: &Gradient, weight: f64) {
        self.0.add(gradient, weight);
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        self.0.finish(divisor);
    }
}
