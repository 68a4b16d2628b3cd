//! Importing and exporting ONNX, for `wasm/src/onnx.ts`. It needs `std`.
//!
//! Models cross as model files, and run in the main module. So nothing is kept between calls, and
//! each has a fresh instance, whose memory is given back afterwards.

extern crate alloc;

#[expect(dead_code, reason = "it is the main module's")]
#[path = "../../crate/src/error.rs"]
mod error;
#[expect(dead_code, reason = "it is the main module's")]
#[path = "../../crate/src/js.rs"]
mod js;
#[allow(dead_code, reason = "it is the main module's")]
#[path = "../../crate/src/record.rs"]
mod record;

use std::path::{Component, Path};

use js_sys::{Array, Float32Array, Uint8Array};
use serde::Deserialize;
use tallygrad_core::train::ModelFile;
use tallygrad_onnx::{Dim, Input, Onnx, Options, Port, Stored, Task};
use wasm_bindgen::prelude::*;

use self::{
    error::{Result, invalid},
    js::{Elements, Record, array},
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
import type { ImportedOnnx, Inspected, OnnxPredictor } from "../src/onnx.js";
export interface Source { bytes: Uint8Array; names: string[]; files: Uint8Array[] }
export type Imported = Pick<ImportedOnnx, "inputs" | "outputShape" | "tensors" | "frozen" | "notices"> & { file: Uint8Array };
export type Predictor = Pick<OnnxPredictor, "inputs" | "outputShape"> & { program: Uint8Array; weights: Float32Array };
"#;

#[wasm_bindgen]
extern "C" {
    /// A model, and its files of external data with their names.
    #[wasm_bindgen(typescript_type = "Source")]
    pub type Source;

    #[wasm_bindgen(method, getter)]
    fn bytes(this: &Source) -> Elements;
    #[wasm_bindgen(method, getter)]
    fn names(this: &Source) -> Vec<String>;
    #[wasm_bindgen(method, getter)]
    fn files(this: &Source) -> Vec<Elements>;
}

impl Source {
    fn read(&self) -> Result<Onnx> {
        fn parts(name: &str) -> impl Iterator<Item = Component<'_>> {
            Path::new(name).components().filter(|part| *part != Component::CurDir)
        }
        let files = Vec::from_iter(self.names().into_iter().zip(self.files()));
        Ok(Onnx::decode(self.bytes().copy()?, &mut |wanted| {
            let file = files.iter().find(|(name, _)| parts(name).eq(parts(wanted)));
            file.ok_or_else(|| invalid("it is not in `externalData`"))?.1.copy()
        })?)
    }
}

/// The options, as `checkOptions` writes them.
#[derive(Deserialize)]
struct Checked {
    task: Option<String>,
    dims: Vec<(String, usize)>,
    shapes: Vec<(String, Vec<usize>)>,
    head: Option<usize>,
    lora: Option<usize>,
    only: Vec<String>,
    freeze: Vec<String>,
    train_statistics: bool,
}

fn options(json: &str, seed: u64) -> Result<Options> {
    let given: Checked =
        serde_json::from_str(json).map_err(|_| invalid("a name is not Unicode"))?;
    let mut options = Options::default();
    options.task = given.task.map(|task| match &*task {
        "regression" => Task::Regression,
        "multilabel" => Task::MultiLabel,
        _ => Task::Classification,
    });
    (options.dims, options.shapes) = (given.dims, given.shapes);
    (options.head, options.lora) = (given.head, given.lora);
    (options.only, options.freeze) = (given.only, given.freeze);
    (options.train_statistics, options.seed) = (given.train_statistics, seed);
    Ok(options)
}

fn port(Port { name, element, dims, .. }: Port) -> Record {
    let dim = |dim| match dim {
        Dim::Fixed(size) => size.into(),
        Dim::Named(name) => name.into(),
        _ => JsValue::NULL,
    };
    let shape = dims.map(|dims| array(dims.into_iter().map(dim)));
    Record::new().with("name", name).with("dtype", element.to_string()).with("shape", shape)
}

fn inputs(inputs: &[Input]) -> Array {
    array(inputs.iter().map(|Input { name, element, shape, .. }| {
        let input = Record::new().with("name", name).with("dtype", element.to_string());
        input.with("shape", array(shape.iter().copied()))
    }))
}

fn tensor(Stored { name, layer, element, shape, role, .. }: Stored) -> Record {
    Record::new()
        .with("name", name)
        .with("layer", layer)
        .with("dtype", element.to_string())
        .with("shape", array(shape))
        .with("role", format!("{role:?}").to_ascii_lowercase())
}

#[wasm_bindgen(
    unchecked_return_type = "Omit<Inspected, 'operations'> & { operations: [string, number][] }"
)]
pub fn inspect(source: &Source) -> Result<Record> {
    let onnx = source.read()?;
    let counts =
        onnx.operations().into_iter().map(|(name, count)| Array::of2(&name.into(), &count.into()));
    Ok(Record::new()
        .with("opset", onnx.opset() as f64)
        .with("inputs", array(onnx.inputs().into_iter().map(port)))
        .with("outputs", array(onnx.outputs().into_iter().map(port)))
        .with("operations", array(counts)))
}

#[wasm_bindgen(unchecked_return_type = "Imported")]
pub fn import_model(source: &Source, json: &str, seed: u64) -> Result<Record> {
    let mut imported = source.read()?.import(&options(json, seed)?)?;
    imported.file.model = imported.model()?;
    Ok(Record::new()
        .with("file", Uint8Array::from(&imported.file.encode()?[..]))
        .with("inputs", inputs(&imported.inputs))
        .with("outputShape", array(imported.outputs))
        .with("tensors", array(imported.tensors.into_iter().map(tensor)))
        .with("frozen", array(imported.frozen))
        .with("notices", array(imported.notices)))
}

#[wasm_bindgen(unchecked_return_type = "Predictor")]
pub fn predictor(source: &Source, json: &str) -> Result<Record> {
    let predictor = source.read()?.predictor(&options(json, 0)?)?;
    Ok(Record::new()
        .with("program", Uint8Array::from(predictor.program().as_bytes()))
        .with("weights", Float32Array::from(predictor.weights()))
        .with("inputs", inputs(&predictor.inputs))
        .with("outputShape", array(predictor.outputs)))
}

#[wasm_bindgen(unchecked_return_type = "Uint8Array<ArrayBuffer>")]
pub fn export_model(file: &Elements) -> Result<Uint8Array> {
    // Each copy of the weights is dropped as soon as the next has been made.
    let file = ModelFile::load(&file.copy()?)?;
    let onnx = Onnx::export(&file)?;
    drop(file);
    Ok(onnx.encode()?[..].into())
}
