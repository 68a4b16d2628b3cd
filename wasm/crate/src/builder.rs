//! The program builder. A value crosses as its number, and JavaScript has checked that it is the
//! builder's own.

use alloc::{string::String, vec::Vec};

use js_sys::Array;
use tallygrad_core::{
    View,
    program::{self, Norm, Optionals, Padding, Value, Window},
    train,
};
use wasm_bindgen::prelude::*;

use crate::{
    error::Result,
    js::{Record, array},
    model::{JsInit, Model, Task},
    program::Program,
    tensor::{JsDType, JsShape, JsTensor, JsType, Tensor},
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Window { strides: Uint32Array; padding: "valid" | "same" }
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Window")]
    pub type JsWindow;

    #[wasm_bindgen(method, getter)]
    fn strides(this: &JsWindow) -> Vec<usize>;
    #[wasm_bindgen(method, getter)]
    fn padding(this: &JsWindow) -> String;
}

impl JsWindow {
    fn read(&self) -> ([usize; 2], Padding) {
        let padding = if self.padding() == "same" { Padding::Same } else { Padding::Valid };
        (pair(&self.strides()), padding)
    }
}

fn pair(sizes: &[usize]) -> [usize; 2] {
    [sizes[0], sizes[1]]
}

/// The strides, the dilations, the padding and the groups, one after another.
fn window(words: &[usize]) -> Window {
    let (pairs, mut window) = (words.as_chunks().0, Window::default());
    (window.strides, window.dilations) = (pairs[0], pairs[1]);
    (window.padding, window.groups) = ([pairs[2], pairs[3]], words[8]);
    window
}

fn norm(epsilon: Option<f32>, momentum: Option<f32>) -> Norm {
    let mut norm = Norm::default();
    norm.epsilon = epsilon.unwrap_or(norm.epsilon);
    norm.momentum = momentum.unwrap_or(norm.momentum);
    norm
}

fn at(number: usize) -> Value {
    Value::from_bits(number)
}

fn all_at(numbers: &[usize]) -> Vec<Value> {
    numbers.iter().copied().map(at).collect()
}

fn number(made: tallygrad_core::Result<Value>) -> Result<usize> {
    Ok(made?.to_bits())
}

fn layout(optionals: bool) -> Optionals {
    if optionals { Optionals::On } else { Optionals::Off }
}

/// The setting of this instance, given the environment's variable.
#[wasm_bindgen]
pub fn optionals(variable: Option<String>) -> bool {
    Optionals::global(|| variable.as_deref()) == Optionals::On
}

#[wasm_bindgen]
pub fn set_optionals(optionals: bool) {
    layout(optionals).set_global();
}

#[wasm_bindgen]
pub struct Builder(program::Builder);

/// A `cond` or a `case` whose branches are being built.
#[wasm_bindgen]
pub struct Conditional(program::Conditional);

/// Exports the operations that take nothing but values.
macro_rules! operations {
    ($($name:ident($($operand:ident),*);)*) => {
        #[wasm_bindgen]
        impl Builder {
            $(pub fn $name(&mut self, $($operand: usize),*) -> Result<usize> {
                number(self.0.$name($(at($operand)),*))
            })*
        }
    };
}

operations! {
    neg(x);
    exp(x);
    log(x);
    sqrt(x);
    tanh(x);
    sigmoid(x);
    relu(x);
    softmax(x);
    abs(x);
    erf(x);
    sin(x);
    cos(x);
    atan(x);
    floor(x);
    round(x);
    softplus(x);
    gelu(x);
    gelu_tanh(x);
    silu(x);
    hard_swish(x);
    global_average_pool(x);
    global_max_pool(x);
    flatten(x);
    stop_gradient(x);
    add(a, b);
    sub(a, b);
    mul(a, b);
    div(a, b);
    maximum(a, b);
    greater(a, b);
    equal(a, b);
    gate(a, b);
    pow(a, b);
    gather(table, indices);
    softmax_cross_entropy(logits, classes);
    cross_entropy_loss(logits, classes);
    squared_error_loss(predicted, actual);
    select(mask, a, b);
}

/// The operations with attributes.
#[wasm_bindgen]
impl Builder {
    pub fn input(&mut self, ty: &JsType) -> Result<usize> {
        number(self.0.input(ty.read()))
    }

    pub fn parameter(&mut self, name: &str, shape: &JsShape, init: &JsInit) -> Result<usize> {
        number(self.0.parameter(name, shape.read(), init.read()))
    }

    pub fn constant(&mut self, tensor: &JsTensor) -> Result<usize> {
        let Tensor { ty, words } = Tensor::copy_of(tensor)?;
        number(self.0.constant(View::from_words(ty, &words)?))
    }

    pub fn fill(&mut self, shape: &JsShape, value: f32) -> Result<usize> {
        number(self.0.fill(shape.read(), value))
    }

    pub fn iota(&mut self, shape: &JsShape) -> Result<usize> {
        number(self.0.iota(shape.read()))
    }

    pub fn broadcast(&mut self, x: usize, shape: &JsShape) -> Result<usize> {
        number(self.0.broadcast(at(x), shape.read()))
    }

    pub fn scatter_add(&mut self, rows: usize, indices: usize, shape: &JsShape) -> Result<usize> {
        number(self.0.scatter_add(at(rows), at(indices), shape.read()))
    }

    pub fn softmax_along(&mut self, x: usize, axis: usize) -> Result<usize> {
        number(self.0.softmax_along(at(x), axis))
    }

    pub fn log_softmax(&mut self, x: usize, axis: usize) -> Result<usize> {
        number(self.0.log_softmax(at(x), axis))
    }

    pub fn normalize(&mut self, x: usize, axes: &[usize], epsilon: f32) -> Result<usize> {
        number(self.0.normalize(at(x), axes, epsilon))
    }

    pub fn cast(&mut self, x: usize, dtype: JsDType) -> Result<usize> {
        number(self.0.cast(at(x), dtype.into()))
    }

    pub fn reduce_sum(&mut self, x: usize, axes: &[usize], keep_dims: bool) -> Result<usize> {
        number(self.0.reduce_sum(at(x), axes, keep_dims))
    }

    pub fn reduce_mean(&mut self, x: usize, axes: &[usize], keep_dims: bool) -> Result<usize> {
        number(self.0.reduce_mean(at(x), axes, keep_dims))
    }

    pub fn reduce_max(&mut self, x: usize, axes: &[usize], keep_dims: bool) -> Result<usize> {
        number(self.0.reduce_max(at(x), axes, keep_dims))
    }

    pub fn matmul(&mut self, a: usize, flip_a: bool, b: usize, flip_b: bool) -> Result<usize> {
        number(self.0.matmul_transposed(at(a), flip_a, at(b), flip_b))
    }

    pub fn batch_matmul(
        &mut self,
        a: usize,
        flip_a: bool,
        b: usize,
        flip_b: bool,
    ) -> Result<usize> {
        number(self.0.batch_matmul(at(a), flip_a, at(b), flip_b))
    }

    pub fn reshape(&mut self, x: usize, shape: &JsShape) -> Result<usize> {
        number(self.0.reshape(at(x), shape.read()))
    }

    pub fn transpose(&mut self, x: usize, axes: &[usize]) -> Result<usize> {
        number(self.0.transpose(at(x), axes))
    }

    pub fn slice(&mut self, x: usize, begin: &[usize], size: &JsShape) -> Result<usize> {
        number(self.0.slice(at(x), begin, size.read()))
    }

    pub fn concat(&mut self, parts: &[usize], axis: usize) -> Result<usize> {
        number(self.0.concat(&all_at(parts), axis))
    }

    #[wasm_bindgen(unchecked_return_type = "number[]")]
    pub fn split(&mut self, x: usize, axis: usize, sizes: &[usize]) -> Result<Array> {
        Ok(array(self.0.split(at(x), axis, sizes)?.into_iter().map(Value::to_bits)))
    }

    pub fn pad(&mut self, x: usize, padding: &[usize]) -> Result<usize> {
        number(self.0.pad(at(x), padding.as_chunks().0))
    }

    pub fn convolve(&mut self, images: usize, filter: usize, words: &[usize]) -> Result<usize> {
        number(self.0.convolve(at(images), at(filter), &window(words)))
    }

    pub fn convolve_transposed(
        &mut self,
        images: usize,
        filter: usize,
        words: &[usize],
        size: &[usize],
    ) -> Result<usize> {
        number(self.0.convolve_transposed(at(images), at(filter), &window(words), pair(size)))
    }

    pub fn max_pool_within(&mut self, x: usize, size: &[usize], words: &[usize]) -> Result<usize> {
        number(self.0.max_pool_within(at(x), pair(size), &window(words)))
    }

    pub fn average_pool(&mut self, x: usize, size: &[usize], words: &[usize]) -> Result<usize> {
        number(self.0.average_pool(at(x), pair(size), &window(words)))
    }

    pub fn conv2d(&mut self, images: usize, filter: usize, window: &JsWindow) -> Result<usize> {
        let (strides, padding) = window.read();
        number(self.0.conv2d(at(images), at(filter), strides, padding))
    }

    pub fn max_pool(&mut self, images: usize, size: &[usize], window: &JsWindow) -> Result<usize> {
        let (strides, padding) = window.read();
        number(self.0.max_pool(at(images), pair(size), strides, padding))
    }

    pub fn dropout(&mut self, x: usize, rate: f32) -> Result<usize> {
        number(self.0.dropout(at(x), rate))
    }

    pub fn outfeed(&mut self, consumer: u32, value: usize) -> Result<()> {
        Ok(self.0.outfeed(consumer, at(value))?)
    }
}

/// The layers.
#[wasm_bindgen]
impl Builder {
    pub fn dense(&mut self, name: &str, x: usize, units: usize) -> Result<usize> {
        number(self.0.dense(name, at(x), units))
    }

    pub fn conv(&mut self, name: &str, x: usize, size: usize, channels: usize) -> Result<usize> {
        number(self.0.conv(name, at(x), size, channels))
    }

    pub fn embedding(
        &mut self,
        name: &str,
        ids: usize,
        rows: usize,
        width: usize,
    ) -> Result<usize> {
        number(self.0.embedding(name, at(ids), rows, width))
    }

    pub fn conv_with(
        &mut self,
        name: &str,
        x: usize,
        size: &[usize],
        channels: usize,
        words: &[usize],
    ) -> Result<usize> {
        number(self.0.conv_with(name, at(x), pair(size), channels, &window(words)))
    }

    pub fn conv_transposed(
        &mut self,
        name: &str,
        x: usize,
        size: &[usize],
        channels: usize,
        words: &[usize],
    ) -> Result<usize> {
        number(self.0.conv_transposed(name, at(x), pair(size), channels, &window(words)))
    }

    pub fn attention(
        &mut self,
        name: &str,
        x: usize,
        memory: usize,
        heads: usize,
        mask: Option<usize>,
    ) -> Result<usize> {
        number(self.0.attention(name, at(x), at(memory), heads, mask.map(at)))
    }

    pub fn lstm(&mut self, name: &str, x: usize, units: usize) -> Result<usize> {
        number(self.0.lstm(name, at(x), units))
    }

    pub fn gru(&mut self, name: &str, x: usize, units: usize) -> Result<usize> {
        number(self.0.gru(name, at(x), units))
    }
}

/// Exports the layers that normalise. The settings that are not given have the core's defaults.
macro_rules! norms {
    ($($name:ident($($count:ident)?);)*) => {
        #[wasm_bindgen]
        impl Builder {
            $(pub fn $name(
                &mut self,
                name: &str,
                x: usize,
                $($count: usize,)?
                epsilon: Option<f32>,
                momentum: Option<f32>,
            ) -> Result<usize> {
                number(self.0.$name(name, at(x), $($count,)? &norm(epsilon, momentum)))
            })*
        }
    };
}

norms! {
    batch_norm();
    layer_norm();
    rms_norm();
    group_norm(groups);
    instance_norm();
}

#[wasm_bindgen]
impl Builder {
    #[wasm_bindgen(constructor)]
    pub fn new(optionals: bool) -> Self {
        Self(program::Builder::new(layout(optionals)))
    }

    pub fn set_optionals(&mut self, optionals: bool) {
        self.0.set_optionals(layout(optionals));
    }

    pub fn type_of(&self, value: usize) -> Result<JsType> {
        Ok(JsType::new(self.0.ty(at(value))?))
    }

    pub fn freeze(&mut self, name: &str) -> Result<()> {
        Ok(self.0.freeze(name)?)
    }

    pub fn begin_cond(&mut self, predicate: usize) -> Result<Conditional> {
        Ok(Conditional(self.0.begin_cond(at(predicate))?))
    }

    pub fn begin_case(&mut self, index: usize, count: usize) -> Result<Conditional> {
        Ok(Conditional(self.0.begin_case(at(index), count)?))
    }

    /// After the last branch, gives the conditional's results.
    #[wasm_bindgen(unchecked_return_type = "number[] | undefined")]
    pub fn end_branch(
        &mut self,
        open: &mut Conditional,
        values: &[usize],
    ) -> Result<Option<Array>> {
        let mut values = all_at(values);
        let was_last = self.0.end_branch(&mut open.0, &mut values)?;
        Ok(was_last.then(|| array(values.into_iter().map(Value::to_bits))))
    }

    pub fn abandon(&mut self, open: &mut Conditional) {
        self.0.abandon(&mut open.0);
    }

    #[wasm_bindgen(unchecked_return_type = "({ value: number; present?: number } | undefined)[]")]
    pub fn gradients(&mut self, loss: usize, values: &[usize]) -> Result<Array> {
        let gradients = self.0.gradients(at(loss), &all_at(values))?;
        Ok(array(gradients.iter().map(|gradient| {
            gradient.map(|gradient| {
                Record::new()
                    .with("value", gradient.value.to_bits())
                    .with("present", gradient.present.map(Value::to_bits))
            })
        })))
    }

    pub fn compile(&self, inputs: &[usize], outputs: &[usize]) -> Result<Program> {
        Ok(Program(self.0.compile(&all_at(inputs), &all_at(outputs))?))
    }

    pub fn model_for(&self, task: Task, features: &[usize], output: usize) -> Result<Model> {
        let (graph, features) = (self.0.clone(), all_at(features));
        Ok(train::Model::for_objective(task.into(), graph, &features, at(output))?.into())
    }

    pub fn model(
        &self,
        features: &[usize],
        targets: &[usize],
        prediction: usize,
        loss: usize,
    ) -> Result<Model> {
        let (features, targets) = (all_at(features), all_at(targets));
        Ok(train::Model::new(&self.0, &features, &targets, at(prediction), at(loss))?.into())
    }
}
