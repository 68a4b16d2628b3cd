//! Parameters, with the programs that use them unless the model is the user's own code.

use tallygrad_core::{
    launch::{Executable, Form, Frame, Signature, Status, Trainable},
    program::{self, Interpreter, Parameters},
    train::{self, WeightsHash},
};
use wasm_bindgen::prelude::*;

use crate::{
    builder::init,
    examples::Data,
    failure::{Result, invalid},
    host::{self, tuple},
    program::Program,
    tensor::{copy_in, shape, type_to_js, zeros},
};

#[wasm_bindgen]
#[derive(Clone, Default)]
pub struct Model {
    parameters: Parameters,
    /// For training, and for prediction.
    programs: Option<[program::Program<'static>; 2]>,
}

impl From<train::Model> for Model {
    fn from(model: train::Model) -> Self {
        let programs = Some([model.training().clone(), model.prediction().clone()]);
        Self { parameters: model.parameters().clone(), programs }
    }
}

#[wasm_bindgen]
pub fn weights_hash(weights: &JsValue, len: usize) -> Result<JsValue> {
    Ok(host::copy(&WeightsHash::of(&copy_in(weights, len)?).0))
}

#[wasm_bindgen]
impl Model {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn mlp(features: usize, hidden: &[usize], classes: usize) -> Result<Self> {
        Ok(train::Model::mlp(features, hidden, classes)?.into())
    }

    pub fn cnn(height: usize, width: usize, channels: usize, classes: usize) -> Result<Self> {
        Ok(train::Model::cnn([height, width, channels], classes)?.into())
    }

    pub fn add(&mut self, name: &str, dims: &[usize], kind: usize, value: f32) -> Result<()> {
        Ok(self.parameters.add(name, shape(dims)?, init(kind, value))?)
    }

    pub fn set_programs(&mut self, training: &Program, prediction: &Program) {
        self.programs = Some([training.0.clone(), prediction.0.clone()]);
    }

    pub fn program(&self, index: usize) -> Option<Program> {
        Some(self.programs.as_ref()?[index].clone().into())
    }

    /// `[name, type, start, end][]`, in name order.
    pub fn parameters(&self) -> JsValue {
        host::array(&mut self.parameters.iter().map(|parameter| {
            let (ty, at) = (tallygrad_core::TensorType::f32(parameter.shape), &parameter.range);
            tuple![parameter.name.as_str(), type_to_js(ty), at.start as f64, at.end as f64]
        }))
    }

    pub fn initialise(&self, seed: u64) -> Result<JsValue> {
        let mut weights = zeros(self.elements())?;
        self.parameters.initialise(seed, &mut weights)?;
        Ok(host::copy(bytemuck::cast_slice(&weights)))
    }

    /// The rows that a classifier gets right.
    pub fn evaluate(&self, weights: &JsValue, data: &Data) -> Result<usize> {
        const SCRATCH: usize = 1 << 20;
        let [_, program] = self.programs.as_ref().ok_or_else(|| invalid("it has no program"))?;
        let mut scratch = zeros(SCRATCH.max(program.arena_len(1)?.saturating_mul(2)))?;
        let weights = copy_in(weights, self.elements())?;
        Ok(train::evaluate(program, &weights, data, &mut scratch)?.correct)
    }
}

impl Model {
    pub fn elements(&self) -> usize {
        self.parameters.elements()
    }

    fn interpreter(&self) -> Option<Interpreter<'static>> {
        Some(Interpreter::new(self.programs.as_ref()?[0].clone()))
    }
}

/// What a dispatcher asks of the executable that its peers run. The user's own code may leave out
/// any tensor's gradient, so for that every tensor is optional.
impl Executable for Model {
    fn arena_len(&self, signature: &Signature<'_>) -> tallygrad_core::Result<usize> {
        self.interpreter().map_or(Ok(0), |interpreter| interpreter.arena_len(signature))
    }

    fn trainable(&self, index: usize) -> Option<Trainable> {
        match self.interpreter() {
            Some(interpreter) => interpreter.trainable(index),
            None => {
                let weights = self.parameters.iter().nth(index)?.range.clone();
                Some(Trainable { weights, form: Form::Optional })
            }
        }
    }

    fn poll(&mut self, _: &mut Frame<'_, '_>, _: usize) -> tallygrad_core::Result<Status> {
        Err(tallygrad_core::Error::new(tallygrad_core::Code::Internal, "only peers run replicas"))
    }
}
