//! The program builder. JavaScript names a value by its place in a table.

use alloc::{string::String, vec::Vec};
use core::cell::RefCell;

use tallygrad_core::{
    program::{self, Init, Optionals, Padding, Value},
    train,
};
use wasm_bindgen::prelude::*;

use crate::{
    failure::{Result, invalid, thrown},
    host::{self, tuple},
    model::Model,
    program::Program,
    tensor::{DTYPES, shape, tensors, type_to_js, types},
};

/// Branches call back into it, so its methods take `&self`.
#[wasm_bindgen]
pub struct Builder {
    graph: RefCell<program::Builder>,
    values: RefCell<Vec<Value>>,
}

fn layout(on: bool) -> Optionals {
    if on { Optionals::On } else { Optionals::Off }
}

/// The setting of this instance, given the environment's variable.
#[wasm_bindgen]
pub fn optionals(variable: Option<String>) -> bool {
    Optionals::global(|| variable) == Optionals::On
}

#[wasm_bindgen]
pub fn set_optionals(on: bool) {
    layout(on).set_global();
}

/// 0 is a constant, 1 uniform, 2 Glorot and 3 stored.
pub fn init(kind: usize, value: f32) -> Init {
    [Init::Constant(value), Init::Uniform(value), Init::Glorot, Init::Stored][kind]
}

#[wasm_bindgen]
impl Builder {
    #[wasm_bindgen(constructor)]
    pub fn new(optionals: bool) -> Self {
        Self { graph: program::Builder::new(layout(optionals)).into(), values: Vec::new().into() }
    }

    pub fn set_optionals(&self, on: bool) {
        self.graph.borrow_mut().set_optionals(layout(on));
    }

    pub fn ty(&self, value: u32) -> Result<JsValue> {
        Ok(type_to_js(self.graph.borrow().ty(self.get(&[value])[0])?))
    }

    pub fn constant(&self, ty: &[usize], array: JsValue) -> Result<u32> {
        Ok(self.put(self.graph.borrow_mut().constant(tensors(ty, &[array])?[0].view()?)?))
    }

    /// Adds the operation `op`. It takes what it needs of whole numbers `n`, `name` and `real`.
    pub fn op(
        &self,
        op: &str,
        operands: &[u32],
        n: &[usize],
        name: &str,
        real: f32,
    ) -> Result<u32> {
        let (g, operands) = (&mut *self.graph.borrow_mut(), self.get(operands));
        let (flag, pair) = (|at: usize| n[at] != 0, |at: usize| [n[at], n[at + 1]]);
        let padding = || if flag(0) { Padding::Same } else { Padding::Valid };
        Ok(self.put(match (op, &operands[..]) {
            ("concat", parts) => g.concat(parts, n[0]),
            ("input", []) => g.input(types(n)?[0]),
            ("parameter", []) => g.parameter(name, shape(&n[1..])?, init(n[0], real)),
            ("fill", []) => g.fill(shape(n)?, real),
            ("neg", &[x]) => g.neg(x),
            ("exp", &[x]) => g.exp(x),
            ("log", &[x]) => g.log(x),
            ("sqrt", &[x]) => g.sqrt(x),
            ("tanh", &[x]) => g.tanh(x),
            ("sigmoid", &[x]) => g.sigmoid(x),
            ("relu", &[x]) => g.relu(x),
            ("softmax", &[x]) => g.softmax(x),
            ("flatten", &[x]) => g.flatten(x),
            ("stopGradient", &[x]) => g.stop_gradient(x),
            ("cast", &[x]) => g.cast(x, DTYPES[n[0]]),
            ("reduceSum", &[x]) => g.reduce_sum(x, &n[1..], flag(0)),
            ("reduceMean", &[x]) => g.reduce_mean(x, &n[1..], flag(0)),
            ("reduceMax", &[x]) => g.reduce_max(x, &n[1..], flag(0)),
            ("reshape", &[x]) => g.reshape(x, shape(n)?),
            ("transpose", &[x]) => g.transpose(x, n),
            ("slice", &[x]) => g.slice(x, &n[1..][..n[0]], shape(&n[1 + n[0]..])?),
            ("maxPool", &[x]) => g.max_pool(x, pair(3), pair(1), padding()),
            ("dense", &[x]) => g.dense(name, x, n[0]),
            ("conv", &[x]) => g.conv(name, x, n[0], n[1]),
            ("embedding", &[x]) => g.embedding(name, x, n[0], n[1]),
            ("dropout", &[x]) => g.dropout(x, real),
            ("outfeed", &[x]) => g.outfeed(n[0] as u32, x).map(|()| x),
            ("add", &[a, b]) => g.add(a, b),
            ("sub", &[a, b]) => g.sub(a, b),
            ("mul", &[a, b]) => g.mul(a, b),
            ("div", &[a, b]) => g.div(a, b),
            ("maximum", &[a, b]) => g.maximum(a, b),
            ("greater", &[a, b]) => g.greater(a, b),
            ("gather", &[a, b]) => g.gather(a, b),
            ("matmul", &[a, b]) => g.matmul_transposed(a, flag(0), b, flag(1)),
            ("conv2d", &[a, b]) => g.conv2d(a, b, pair(1), padding()),
            ("softmaxCrossEntropy", &[a, b]) => g.softmax_cross_entropy(a, b),
            ("crossEntropyLoss", &[a, b]) => g.cross_entropy_loss(a, b),
            ("squaredErrorLoss", &[a, b]) => g.squared_error_loss(a, b),
            ("select", &[mask, a, b]) => g.select(mask, a, b),
            _ => return Err(invalid("there is no such operation")),
        }?))
    }

    pub fn freeze(&self, name: &str) -> Result<()> {
        Ok(self.graph.borrow_mut().freeze(name)?)
    }

    /// A `case` of `count` branches, or a `cond` if there is no count. `build` is given a branch's
    /// index and returns its values.
    pub fn branch(&self, selector: u32, count: Option<usize>, build: &JsValue) -> Result<Vec<u32>> {
        let branch = |graph: &mut program::Builder, index: usize| {
            // For the length of the call, the graph is back where the other methods look for it.
            core::mem::swap(graph, &mut self.graph.borrow_mut());
            let built = host::call(build, (index as f64).into());
            core::mem::swap(graph, &mut self.graph.borrow_mut());
            built.map(|values| self.get(&host::words(values))).map_err(thrown)
        };
        let selector = self.get(&[selector])[0];
        let mut graph = self.graph.replace(program::Builder::new(Optionals::On));
        let values = match count {
            Some(count) => graph.case(selector, count, branch),
            None => graph.cond(selector, |graph| branch(graph, 0), |graph| branch(graph, 1)),
        };
        self.graph.replace(graph);
        Ok(values?.iter().map(|&value| self.put(value)).collect())
    }

    /// For each value: `[]`, `[gradient]` or `[gradient, present]`.
    pub fn gradients(&self, loss: u32, values: &[u32]) -> Result<JsValue> {
        let all = self.graph.borrow_mut().gradients(self.get(&[loss])[0], &self.get(values))?;
        let put = |value| f64::from(self.put(value));
        Ok(host::array(&mut all.iter().map(|gradient| match gradient {
            None => host::list(),
            Some(g) => {
                g.present.map_or_else(|| tuple![put(g.value)], |p| tuple![put(g.value), put(p)])
            }
        })))
    }

    pub fn compile(&self, inputs: &[u32], outputs: &[u32]) -> Result<Program> {
        Ok(self.graph.borrow().compile(&self.get(inputs), &self.get(outputs))?.into())
    }

    /// `ends` are the prediction and the loss.
    pub fn model(&self, features: &[u32], targets: &[u32], ends: &[u32]) -> Result<Model> {
        let (features, targets, ends) = (self.get(features), self.get(targets), self.get(ends));
        Ok(train::Model::new(&self.graph.borrow(), &features, &targets, ends[0], ends[1])?.into())
    }

    #[inline(never)]
    fn get(&self, places: &[u32]) -> Vec<Value> {
        places.iter().map(|&place| self.values.borrow()[place as usize]).collect()
    }

    #[inline(never)]
    fn put(&self, value: Value) -> u32 {
        let mut values = self.values.borrow_mut();
        values.push(value);
        values.len() as u32 - 1
    }
}
