//! One sum that stands for every kind and element type, since JavaScript chooses those at run time,
//! and may mix them in one accumulator.

use alloc::{boxed::Box, string::String, vec::Vec};

use js_sys::{Float32Array, Float64Array};
use tallygrad_core::{
    Buffer, Float, Result, Shape,
    accumulator::{self, Dense, Held, Row, Sparse, SparseGradient, Sum, Values},
    bf16, f16,
};
use wasm_bindgen::prelude::*;

use crate::{
    js::{Elements, Record, array},
    tensor::JsShape,
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Declaration {
  name: string; dtype: "f32" | "f64"; shape: Shape | undefined;
  sparse: boolean; wholeRoundMean: boolean; capacity: number;
}
export interface Gradient {
  tensor: number; dtype: "f16" | "bf16" | "f32" | "f64"; data: ArrayBufferView;
  shape: Shape | undefined; indices: BigInt64Array | undefined; denseShape: Shape | undefined;
}
export interface Sum { data: Float32Array | Float64Array; shape: number[]; indices?: number[]; denseShape?: Shape }
"#;

#[wasm_bindgen]
#[derive(Clone, Copy)]
pub enum FloatType {
    F16 = "f16",
    Bf16 = "bf16",
    F32 = "f32",
    F64 = "f64",
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Declaration")]
    pub type JsDeclaration;

    #[wasm_bindgen(method, getter)]
    fn name(this: &JsDeclaration) -> String;
    #[wasm_bindgen(method, getter)]
    fn dtype(this: &JsDeclaration) -> FloatType;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &JsDeclaration) -> Option<JsShape>;
    #[wasm_bindgen(method, getter)]
    fn sparse(this: &JsDeclaration) -> bool;
    #[wasm_bindgen(method, getter = wholeRoundMean)]
    fn whole_round_mean(this: &JsDeclaration) -> bool;
    #[wasm_bindgen(method, getter)]
    fn capacity(this: &JsDeclaration) -> usize;

    #[wasm_bindgen(typescript_type = "Gradient")]
    pub type JsGradient;

    #[wasm_bindgen(method, getter)]
    fn tensor(this: &JsGradient) -> usize;
    #[wasm_bindgen(method, getter)]
    fn dtype(this: &JsGradient) -> FloatType;
    #[wasm_bindgen(method, getter)]
    fn data(this: &JsGradient) -> Elements;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &JsGradient) -> Option<JsShape>;
    #[wasm_bindgen(method, getter)]
    fn indices(this: &JsGradient) -> Option<Elements>;
    #[wasm_bindgen(method, getter = denseShape)]
    fn dense_shape(this: &JsGradient) -> Option<JsShape>;
}

/// One tensor of an accumulator.
pub struct Declaration {
    pub name: Box<str>,
    dtype: FloatType,
    shape: Option<Shape>,
    sparse: bool,
    whole_round_mean: bool,
    capacity: usize,
}

impl JsDeclaration {
    pub fn read(&self) -> Declaration {
        Declaration {
            name: self.name().into(),
            dtype: self.dtype(),
            shape: self.shape().map(|shape| shape.read()),
            sparse: self.sparse(),
            whole_round_mean: self.whole_round_mean(),
            capacity: self.capacity(),
        }
    }
}

/// One tensor of a contribution.
pub struct Gradient {
    /// The position of its declaration.
    pub tensor: usize,
    floats: Floats,
    shape: Option<Shape>,
    indices: Vec<i64>,
    dense_shape: Option<Shape>,
}

enum Floats {
    F16(Vec<f16>),
    Bf16(Vec<bf16>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl JsGradient {
    pub fn read(&self) -> crate::error::Result<Gradient> {
        let data = self.data();
        Ok(Gradient {
            tensor: self.tensor(),
            floats: match self.dtype() {
                FloatType::F16 => Floats::F16(data.copy()?),
                FloatType::Bf16 => Floats::Bf16(data.copy()?),
                FloatType::F64 => Floats::F64(data.copy()?),
                _ => Floats::F32(data.copy()?),
            },
            shape: self.shape().map(|shape| shape.read()),
            indices: self.indices().map_or(Ok(Vec::new()), |indices| indices.copy())?,
            dense_shape: self.dense_shape().map(|shape| shape.read()),
        })
    }
}

impl Gradient {
    fn dense<T: Element>(&self) -> accumulator::Gradient<'_, T> {
        let values = T::values(&self.floats);
        self.shape.map_or(values.into(), |shape| accumulator::Gradient::shaped(shape, values))
    }

    fn sparse<T: Element>(&self) -> SparseGradient<'_, T> {
        let gradient = SparseGradient::new(&self.indices, T::values(&self.floats));
        let gradient = self.shape.map_or(gradient, |shape| gradient.shaped(shape));
        self.dense_shape.map_or(gradient, |shape| gradient.within(shape))
    }
}

/// What a sum can be of. JavaScript has checked that a gradient's dtype suits its sum.
trait Element: Float {
    fn values(floats: &Floats) -> Values<'_, Self>;
    fn typed_array(values: &[Self]) -> JsValue;
}

impl Element for f32 {
    fn values(floats: &Floats) -> Values<'_, Self> {
        match floats {
            Floats::F16(values) => Values::f16(values),
            Floats::Bf16(values) => Values::bf16(values),
            Floats::F32(values) => values[..].into(),
            Floats::F64(_) => unreachable!("an f32 sum takes no f64"),
        }
    }

    fn typed_array(values: &[Self]) -> JsValue {
        Float32Array::from(values).into()
    }
}

impl Element for f64 {
    fn values(floats: &Floats) -> Values<'_, Self> {
        let Floats::F64(values) = floats else { unreachable!("an f64 sum takes only f64") };
        values[..].into()
    }

    fn typed_array(values: &[Self]) -> JsValue {
        Float64Array::from(values).into()
    }
}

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

/// [`Sum`] and [`Held`] in a form that can be boxed.
trait Kind {
    fn clear(&mut self);
    fn overflowed(&self, divisor: Option<f64>) -> bool;
    fn prepare(&mut self, gradient: &Gradient, weight: f64, guards: bool) -> Result<()>;
    fn add(&mut self, gradient: &Gradient, weight: f64);
    fn is_empty(&self) -> bool;
    fn finish(&mut self, divisor: Option<f64>);
    fn to_js(&self) -> Record;
}

macro_rules! kind {
    ($sum:ty, $gradient:ident, |$it:ident| $to_js:expr) => {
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
            fn to_js(&self) -> Record {
                let $it = self;
                $to_js
            }
        }
    };
}

kind!(Dense<Capped<T>>, dense, |sum| record(sum.values(), sum.shape()));

kind!(Sparse<Capped<T>, Vec<Row>>, sparse, |sum| {
    record(sum.values(), sum.shape())
        .with("indices", array(sum.indices().map(|index| index as f64)))
        .with("denseShape", sum.dense_shape().as_ref().map(JsShape::new))
});

fn record<T: Element>(values: &[T], shape: Option<Shape>) -> Record {
    Record::new()
        .with("data", T::typed_array(values))
        .with("shape", shape.as_ref().map(JsShape::new))
}

pub struct AnySum(Box<dyn Kind>);

impl AnySum {
    pub fn new(declared: &Declaration) -> Self {
        match declared.dtype {
            FloatType::F64 => Self::of::<f64>(declared),
            _ => Self::of::<f32>(declared),
        }
    }

    fn of<T: Element>(declared: &Declaration) -> Self {
        let buffer = Capped::<T>(Vec::new(), declared.capacity);
        Self(if declared.sparse {
            let sum = Sparse::new(declared.shape.unwrap_or(Shape::SCALAR), buffer, Vec::new());
            Box::new(if declared.whole_round_mean { sum.whole_round_mean() } else { sum })
        } else {
            Box::new(match declared.shape {
                Some(shape) => Dense::new(shape, buffer),
                None => Dense::any_shape(buffer),
            })
        })
    }

    /// A copy, as the `Sum` that is declared above.
    pub fn to_js(&self) -> Record {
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

    /// An accumulator's spares are all made from its own declarations.
    fn can_replace(&self, _: &Self) -> bool {
        true
    }
}

impl Sum for AnySum {
    type Gradient<'a> = &'a Gradient;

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
