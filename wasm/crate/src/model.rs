//! A model, and its file.

use alloc::{
    boxed::Box,
    string::{String, ToString},
    vec::Vec,
};

use js_sys::{Array, Float32Array, Uint8Array};
use tallygrad_core::{
    program::{Init, Parameters},
    train::{self, ModelFile, WeightsHash},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::{Result, invalid},
    examples::Examples,
    js::{Elements, Record, array, zeros},
    program::Program,
    settings::JsScaling,
    tensor::JsShape,
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Init { constant?: number; uniform?: number }
export interface ModelFile {
  model: Model; weights: Float32Array; scaling: Scaling | undefined; classes: string[];
  splitSeed: bigint | undefined; schema: string | undefined; origin: Uint8Array | undefined;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// With neither field, it is Glorot's.
    #[wasm_bindgen(typescript_type = "Init")]
    pub type JsInit;

    #[wasm_bindgen(method, getter)]
    fn constant(this: &JsInit) -> Option<f32>;
    #[wasm_bindgen(method, getter)]
    fn uniform(this: &JsInit) -> Option<f32>;
}

impl JsInit {
    pub fn read(&self) -> Init {
        match (self.constant(), self.uniform()) {
            (Some(value), _) => Init::Constant(value),
            (_, Some(limit)) => Init::Uniform(limit),
            _ => Init::Glorot,
        }
    }
}

#[wasm_bindgen]
pub struct Model(pub(crate) Kind);

pub enum Kind {
    Built(Box<train::Model>),
    /// The user's own code computes the gradients.
    Own(Parameters),
}

impl From<train::Model> for Model {
    fn from(model: train::Model) -> Self {
        Self(Kind::Built(Box::new(model)))
    }
}

impl Model {
    fn built(&self) -> Result<&train::Model> {
        match &self.0 {
            Kind::Built(model) => Ok(model),
            Kind::Own(_) => Err(invalid("the model is your own code, and has no program").into()),
        }
    }

    fn declared(&self) -> &Parameters {
        match &self.0 {
            Kind::Built(model) => model.parameters(),
            Kind::Own(parameters) => parameters,
        }
    }
}

/// The parameters of a model that is the user's own code, while they are being declared.
#[wasm_bindgen]
#[derive(Default)]
pub struct OwnParameters(Parameters);

#[wasm_bindgen]
impl OwnParameters {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// With no `init`, its first values must be given.
    pub fn add(&mut self, name: &str, shape: &JsShape, init: Option<JsInit>) -> Result<()> {
        Ok(self.0.add(name, shape.read(), init.map_or(Init::Stored, |init| init.read()))?)
    }

    pub fn model(&self) -> Model {
        Model(Kind::Own(self.0.clone()))
    }
}

#[wasm_bindgen]
impl Model {
    pub fn mlp(features: usize, hidden: &[usize], classes: usize) -> Result<Self> {
        Ok(train::Model::mlp(features, hidden, classes)?.into())
    }

    pub fn cnn(height: usize, width: usize, channels: usize, classes: usize) -> Result<Self> {
        Ok(train::Model::cnn([height, width, channels], classes)?.into())
    }

    /// In name order.
    #[wasm_bindgen(unchecked_return_type = "import('../src/gradients.js').Parameter[]")]
    pub fn parameters(&self) -> Array {
        array(self.declared().iter().map(|parameter| {
            Record::new()
                .with("name", &parameter.name)
                .with("shape", JsShape::new(&parameter.shape))
                .with("start", parameter.range.start)
                .with("end", parameter.range.end)
        }))
    }

    pub fn training(&self) -> Result<Program> {
        Ok(Program(self.built()?.training().clone()))
    }

    pub fn prediction(&self) -> Result<Program> {
        Ok(Program(self.built()?.prediction().clone()))
    }

    #[wasm_bindgen(unchecked_return_type = "Float32Array<ArrayBuffer>")]
    pub fn initialise(&self, seed: u64) -> Result<Float32Array> {
        let mut weights = zeros(self.declared().elements())?;
        self.declared().initialise(seed, &mut weights)?;
        Ok(weights[..].into())
    }

    #[wasm_bindgen(unchecked_return_type = "{ correct: number; rows: number; accuracy: number }")]
    pub fn evaluate(&self, weights: &Elements, examples: &Examples) -> Result<Record> {
        let result = self.built()?.evaluate(&weights.copy()?, &examples.0)?;
        Ok(Record::new()
            .with("correct", result.correct)
            .with("rows", result.rows)
            .with("accuracy", result.accuracy()))
    }

    /// The model file.
    #[wasm_bindgen(unchecked_return_type = "Uint8Array<ArrayBuffer>")]
    pub fn encode(
        &self,
        weights: &Elements,
        scaling: Option<JsScaling>,
        classes: Vec<String>,
        split_seed: Option<u64>,
        schema: Option<String>,
        origin: Option<Elements>,
    ) -> Result<Uint8Array> {
        let mut file = ModelFile::new(self.built()?.clone(), weights.copy()?);
        file.scaling = scaling.map(|scaling| scaling.read());
        file.classes = classes;
        file.split_seed = split_seed;
        file.schema = schema;
        file.origin = origin.map(|origin| origin.copy()).transpose()?;
        Ok(file.encode()?[..].into())
    }
}

#[wasm_bindgen(unchecked_return_type = "ModelFile")]
pub fn load_model_file(bytes: &Elements) -> Result<Record> {
    let file = ModelFile::load(&bytes.copy()?)?;
    Ok(Record::new()
        .with("model", Model::from(file.model))
        .with("weights", Float32Array::from(&file.weights[..]))
        .with("scaling", file.scaling.as_ref().map(JsScaling::new))
        .with("classes", array(file.classes))
        .with("splitSeed", file.split_seed)
        .with("schema", file.schema)
        .with("origin", file.origin.as_deref().map(Uint8Array::from)))
}

#[wasm_bindgen]
pub fn weights_sha256(weights: &Elements) -> Result<String> {
    Ok(WeightsHash::of(&weights.copy()?).to_string())
}
