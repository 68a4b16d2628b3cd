//! A model: what it takes and gives, its loss, and its scores.

use alloc::{
    boxed::Box,
    string::{String, ToString},
    vec::Vec,
};
use core::mem::take;

use js_sys::{Array, Float32Array};
use tallygrad_core::{
    program::{self, Init, Parameters},
    train::{self, Objective, WeightsHash},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::{Result, invalid},
    examples::{Data, Examples},
    js::{Elements, Record, array, zeros},
    program::Program,
    scores,
    tensor::{JsShape, JsType},
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Init { constant?: number; uniform?: number }
/** It has a task only if its loss is a usual one, and that is never "binary". */
export interface Form { features: CheckedType[]; targets: CheckedType[]; outputs: number; task: Objective | undefined }
"#;

#[wasm_bindgen(js_name = Objective)]
#[derive(Clone, Copy)]
pub enum Task {
    Classification = "classification",
    Binary = "binary",
    MultiLabel = "multilabel",
    Regression = "regression",
}

impl From<Task> for Objective {
    fn from(task: Task) -> Self {
        match task {
            Task::Binary => Self::Binary,
            Task::MultiLabel => Self::MultiLabel,
            Task::Regression => Self::Regression,
            _ => Self::Classification,
        }
    }
}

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
    pub fn built(&self) -> Result<&train::Model> {
        match &self.0 {
            Kind::Built(model) => Ok(model),
            Kind::Own(_) => Err(invalid("the model is your own code, and has no program").into()),
        }
    }

    pub fn declared(&self) -> &Parameters {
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
    pub fn mlp(task: Task, features: usize, hidden: &[usize], outputs: usize) -> Result<Self> {
        Ok(train::Model::mlp_for(task.into(), features, hidden, outputs)?.into())
    }

    pub fn cnn(
        task: Task,
        height: usize,
        width: usize,
        channels: usize,
        outputs: usize,
    ) -> Result<Self> {
        Ok(train::Model::cnn_for(task.into(), [height, width, channels], outputs)?.into())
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

    #[wasm_bindgen(unchecked_return_type = "Form")]
    pub fn form(&self) -> Result<Record> {
        let model = self.built()?;
        let (prediction, training) = (model.prediction(), model.training());
        let targets = training.arguments().skip(prediction.arguments().count());
        let outputs = prediction.outputs().next().and_then(|ty| ty.with_rows(1).shape.elements());
        let task = model.objective().map(|objective| match objective {
            Objective::MultiLabel => Task::MultiLabel,
            Objective::Regression => Task::Regression,
            _ => Task::Classification,
        });
        Ok(Record::new()
            .with("features", array(prediction.arguments().skip(1).map(JsType::new)))
            .with("targets", array(targets.map(JsType::new)))
            .with("outputs", outputs)
            .with("task", task))
    }

    /// The model of one run.
    pub fn changed(
        &self,
        loss: &Loss,
        freeze: Option<Vec<String>>,
        only: Option<Vec<String>>,
    ) -> Result<Self> {
        let mut model = self.built()?.with_loss(&loss.0)?;
        if let Some(names) = only {
            model = model.train_only(&names)?;
        }
        if let Some(names) = freeze.filter(|names| !names.is_empty()) {
            model = model.freeze_named(&names)?;
        }
        Ok(model.into())
    }

    #[wasm_bindgen(unchecked_return_type = "Scores")]
    pub fn evaluate(&self, weights: &Elements, data: &Data, unit: f64) -> Result<Record> {
        Ok(scores::evaluation(&self.built()?.score(&weights.copy()?, data)?, unit))
    }

    #[wasm_bindgen(unchecked_return_type = "Score")]
    pub fn score(&self, weights: &Elements, data: &Data) -> Result<Record> {
        Ok(scores::score(self.built()?.score(&weights.copy()?, data)?.score()))
    }
}

#[wasm_bindgen]
pub struct Loss(train::Loss);

#[wasm_bindgen]
impl Loss {
    #[wasm_bindgen(constructor)]
    pub fn new(smoothing: f32) -> Self {
        Self(train::Loss::new().label_smoothing(smoothing))
    }

    pub fn weigh(&mut self, weights: Vec<f32>) {
        self.0 = take(&mut self.0).class_weights(weights);
    }

    pub fn balance(&mut self, examples: &Examples) {
        self.0 = take(&mut self.0).balanced(&examples.0);
    }
}

/// For each row of so many `outputs`, of which the first are `used`: its probabilities or its
/// quantities, and which classes or labels it has.
#[wasm_bindgen(unchecked_return_type = "[values: number[], chosen: number[]][]")]
pub fn answers(task: Task, all: &Elements, outputs: usize, used: usize) -> Result<Array> {
    let objective = task.into();
    Ok(array(all.copy::<f32>()?.chunks_mut(outputs).map(|row| {
        let row = &mut row[..used];
        let chosen = match objective {
            Objective::MultiLabel => array((0..used).filter(|&at| row[at] > 0.0)),
            _ => array(train::best_class(row)),
        };
        train::probabilities(objective, row);
        Array::of2(&array(row.iter().copied()), &chosen)
    })))
}

#[wasm_bindgen]
pub fn covers(pattern: &str, name: &str) -> bool {
    program::covers(pattern, name)
}

#[wasm_bindgen]
pub fn weights_sha256(weights: &Elements) -> Result<String> {
    Ok(WeightsHash::of(&weights.copy()?).to_string())
}
