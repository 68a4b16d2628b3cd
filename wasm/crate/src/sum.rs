//! One sum that stands for every kind and element type, so that the accumulator is compiled once.

use alloc::{boxed::Box, vec::Vec};

use bytemuck::{Pod, cast_slice};
use tallygrad_core::{
    Buffer, Float, Result, Shape, TensorType,
    accumulator::{Dense, Gradient, Held, Row, Sparse, SparseGradient, Sum, Values},
};
use wasm_bindgen::JsValue;

use crate::{
    host::{self, tuple},
    tensor::type_to_js,
};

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

/// How a gradient's elements relate to the sum's.
#[derive(Clone, Copy, Default)]
pub enum Encoding {
    #[default]
    Same,
    F16,
    Bf16,
}

/// One tensor of a contribution, copied into wasm memory.
#[derive(Default)]
pub struct Staged {
    /// Words, so that elements of any type are aligned.
    pub words: Vec<u64>,
    pub bytes: usize,
    pub encoding: Encoding,
    pub shape: Option<Shape>,
    pub indices: Vec<i64>,
    pub dense_shape: Option<Shape>,
}

impl Staged {
    fn elements<T: Pod>(&self) -> &[T] {
        cast_slice(&cast_slice::<_, u8>(&self.words)[..self.bytes])
    }

    fn dense<T: Element>(&self) -> Gradient<'_, T> {
        let values = T::values(self);
        self.shape.map_or(values.into(), |shape| Gradient::shaped(shape, values))
    }

    fn sparse<T: Element>(&self) -> SparseGradient<'_, T> {
        let gradient = SparseGradient::new(&self.indices, T::values(self));
        let gradient = self.shape.map_or(gradient, |shape| gradient.shaped(shape));
        self.dense_shape.map_or(gradient, |shape| gradient.within(shape))
    }
}

trait Element: Float + Pod {
    fn values(staged: &Staged) -> Values<'_, Self> {
        staged.elements().into()
    }
}

impl Element for f64 {}

impl Element for f32 {
    fn values(staged: &Staged) -> Values<'_, Self> {
        match staged.encoding {
            Encoding::Same => staged.elements().into(),
            Encoding::F16 => Values::f16(staged.elements()),
            Encoding::Bf16 => Values::bf16(staged.elements()),
        }
    }
}

/// [`Sum`] and [`Held`] in a form that can be boxed.
trait Kind {
    fn clear(&mut self);
    fn overflowed(&self, divisor: Option<f64>) -> bool;
    fn prepare(&mut self, gradient: &Staged, weight: f64, guards: bool) -> Result<()>;
    fn add(&mut self, gradient: &Staged, weight: f64);
    fn is_empty(&self) -> bool;
    fn finish(&mut self, divisor: Option<f64>);
    fn to_js(&self) -> JsValue;
}

macro_rules! kind {
    ($sum:ty, $gradient:ident, $to_js:expr) => {
        impl<T: Element> Kind for $sum {
            fn clear(&mut self) {
                Held::clear(self);
            }
            fn overflowed(&self, divisor: Option<f64>) -> bool {
                Held::overflowed(self, divisor)
            }
            fn prepare(&mut self, gradient: &Staged, weight: f64, guards: bool) -> Result<()> {
                Sum::prepare(self, gradient.$gradient(), weight, guards)
            }
            fn add(&mut self, gradient: &Staged, weight: f64) {
                Sum::add(self, gradient.$gradient(), weight);
            }
            fn is_empty(&self) -> bool {
                Sum::is_empty(self)
            }
            fn finish(&mut self, divisor: Option<f64>) {
                Sum::finish(self, divisor);
            }
            fn to_js(&self) -> JsValue {
                $to_js(self)
            }
        }
    };
}

fn shape_to_js(shape: Option<Shape>) -> JsValue {
    type_to_js(TensorType::f32(shape.unwrap_or(Shape::SCALAR)))
}

kind!(Dense<Capped<T>>, dense, |sum: &Self| {
    tuple![host::copy(cast_slice(sum.values())), shape_to_js(sum.shape())]
});

kind!(Sparse<Capped<T>, Vec<Row>>, sparse, |sum: &Self| {
    let (values, indices) = (sum.values(), Vec::from_iter(sum.indices().map(|at| at as f64)));
    let (shape, whole) = (shape_to_js(sum.shape()), shape_to_js(sum.dense_shape()));
    tuple![host::copy(cast_slice(values)), shape, host::numbers(&indices), whole]
});

/// What a sum is made from.
pub struct Declared {
    pub wide: bool,
    pub shape: Option<Shape>,
    pub sparse: bool,
    pub whole_round_mean: bool,
    /// The most elements.
    pub capacity: usize,
}

impl Declared {
    pub fn sum(&self) -> AnySum {
        if self.wide { self.sum_of::<f64>() } else { self.sum_of::<f32>() }
    }

    fn sum_of<T: Element>(&self) -> AnySum {
        let buffer = Capped::<T>(Vec::new(), self.capacity);
        AnySum(match self.shape {
            shape if self.sparse => {
                let sum = Sparse::new(shape.unwrap_or(Shape::SCALAR), buffer, Vec::new());
                Box::new(if self.whole_round_mean { sum.whole_round_mean() } else { sum })
            }
            Some(shape) => Box::new(Dense::new(shape, buffer)),
            None => Box::new(Dense::any_shape(buffer)),
        })
    }
}

pub struct AnySum(Box<dyn Kind>);

impl AnySum {
    /// `[values, type]`, and then `indices, whole type` if it is sparse.
    pub fn to_js(&self) -> JsValue {
        self.0.to_js()
    }
}

impl Held for AnySum {
    fn clear(&mut self) {
        self.0.clear();
    }

    fn overflowed(&self, divisor: Option<f64>) -> bool {
        self.0.overflowed(divisor)
    }

    /// An accumulator makes all its spares from its own declarations.
    fn can_replace(&self, _: &Self) -> bool {
        true
    }
}

impl Sum for AnySum {
    type Gradient<'a> = &'a Staged;

    fn prepare(&mut self, gradient: &Staged, weight: f64, guards: bool) -> Result<()> {
        self.0.prepare(gradient, weight, guards)
    }

    fn add(&mut self, gradient: &Staged, weight: f64) {
        self.0.add(gradient, weight);
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn finish(&mut self, divisor: Option<f64>) {
        self.0.finish(divisor);
    }
}
