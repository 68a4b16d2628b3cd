//! What fixes a run's weights, as `src/settings.ts` has checked it: the settings, the rows and their
//! scaling.

use alloc::vec::Vec;

use tallygrad_core::{
    Result,
    train::{Examples, Optimizer, Scaling, Settings},
};
use wasm_bindgen::prelude::*;

use crate::js::{Elements, Record, array};

#[wasm_bindgen(typescript_custom_section)]
const IMPORTS: &str = r#"
import type { CheckedOptimizer, CheckedRows, CheckedSettings, Scaling } from "../src/settings.js";
"#;

#[wasm_bindgen]
pub enum RowKind {
    Bytes = "bytes",
    Floats = "floats",
    Regression = "regression",
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "CheckedOptimizer")]
    pub type JsOptimizer;

    #[wasm_bindgen(method, getter)]
    fn rate(this: &JsOptimizer) -> f32;
    #[wasm_bindgen(method, getter)]
    fn clip(this: &JsOptimizer) -> f32;
    /// Only SGD has one, and only Adam has the rest.
    #[wasm_bindgen(method, getter)]
    fn momentum(this: &JsOptimizer) -> Option<f32>;
    #[wasm_bindgen(method, getter)]
    fn beta1(this: &JsOptimizer) -> f32;
    #[wasm_bindgen(method, getter)]
    fn beta2(this: &JsOptimizer) -> f32;
    #[wasm_bindgen(method, getter)]
    fn epsilon(this: &JsOptimizer) -> f32;
    #[wasm_bindgen(method, getter = weightDecay)]
    fn weight_decay(this: &JsOptimizer) -> f32;

    #[wasm_bindgen(typescript_type = "CheckedSettings")]
    pub type JsSettings;

    #[wasm_bindgen(method, getter)]
    fn optimizer(this: &JsSettings) -> JsOptimizer;
    #[wasm_bindgen(method, getter)]
    fn batch(this: &JsSettings) -> usize;
    #[wasm_bindgen(method, getter)]
    fn epochs(this: &JsSettings) -> u32;
    #[wasm_bindgen(method, getter)]
    fn replicas(this: &JsSettings) -> u32;
    #[wasm_bindgen(method, getter)]
    fn seed(this: &JsSettings) -> u64;

    #[wasm_bindgen(typescript_type = "Scaling")]
    pub type JsScaling;

    /// It has either this or the other two.
    #[wasm_bindgen(method, getter)]
    fn divisor(this: &JsScaling) -> Option<f32>;
    #[wasm_bindgen(method, getter)]
    fn shifts(this: &JsScaling) -> Vec<f32>;
    #[wasm_bindgen(method, getter)]
    fn divisors(this: &JsScaling) -> Vec<f32>;

    #[wasm_bindgen(typescript_type = "CheckedRows")]
    pub type JsRows;

    #[wasm_bindgen(method, getter)]
    fn kind(this: &JsRows) -> RowKind;
    #[wasm_bindgen(method, getter)]
    fn width(this: &JsRows) -> usize;
    #[wasm_bindgen(method, getter)]
    fn features(this: &JsRows) -> Elements;
    #[wasm_bindgen(method, getter)]
    fn labels(this: &JsRows) -> Elements;
    /// Only a regression has them.
    #[wasm_bindgen(method, getter)]
    fn outputs(this: &JsRows) -> usize;
}

impl JsOptimizer {
    pub fn read(&self) -> Optimizer {
        let optimizer = match self.momentum() {
            Some(momentum) => Optimizer::sgd_with_momentum(self.rate(), momentum),
            None => Optimizer::adamw_with(
                self.rate(),
                self.beta1(),
                self.beta2(),
                self.epsilon(),
                self.weight_decay(),
            ),
        };
        optimizer.clipped(self.clip())
    }
}

impl JsSettings {
    pub fn read(&self) -> Settings {
        Settings::new(self.optimizer().read())
            .batch(self.batch())
            .epochs(self.epochs())
            .replicas(self.replicas())
            .seed(self.seed())
    }
}

impl JsScaling {
    pub fn new(scaling: &Scaling<'_>) -> Self {
        let record = match scaling {
            Scaling::Divide(divisor) => Record::new().with("divisor", *divisor),
            Scaling::PerFeature { shifts, divisors } => Record::new()
                .with("shifts", array(shifts.iter().copied()))
                .with("divisors", array(divisors.iter().copied())),
            _ => unreachable!("the core makes no other scaling"),
        };
        record.unchecked_into()
    }

    pub fn read(&self) -> Scaling<'static> {
        match self.divisor() {
            Some(divisor) => Scaling::Divide(divisor),
            None => Scaling::PerFeature {
                shifts: self.shifts().into(),
                divisors: self.divisors().into(),
            },
        }
    }
}

impl JsRows {
    pub fn read(&self) -> Result<Examples<'static>> {
        let (width, features, labels) = (self.width(), self.features(), self.labels());
        match self.kind() {
            RowKind::Bytes => Examples::bytes(width, features.copy()?, labels.copy()?),
            RowKind::Floats => Examples::floats(width, features.copy()?, labels.copy()?),
            _ => {
                Examples::vector_regression(width, features.copy()?, self.outputs(), labels.copy()?)
            }
        }
    }
}
