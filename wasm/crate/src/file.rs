//! The model file. Its bytes stay in JavaScript's heap.

use alloc::{string::String, vec::Vec};

use js_sys::{Array, Float32Array, Uint8Array};
use tallygrad_core::train::ModelFile;
use wasm_bindgen::prelude::*;

use crate::{
    error::Result,
    js::{Elements, Record, array, written},
    model::Model,
    settings::JsScaling,
};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Contents {
  weights: Float32Array; scaling: Scaling | undefined; classes: string[];
  splitSeed: bigint | undefined; schema: string | undefined; origin: Uint8Array | undefined;
}
export interface ModelFile extends Contents { model: Model; metadata: [string, string][] }
"#;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(typescript_type = "Contents")]
    pub type JsContents;

    #[wasm_bindgen(method, getter)]
    fn weights(this: &JsContents) -> Elements;
    #[wasm_bindgen(method, getter)]
    fn scaling(this: &JsContents) -> Option<JsScaling>;
    #[wasm_bindgen(method, getter)]
    fn classes(this: &JsContents) -> Vec<String>;
    #[wasm_bindgen(method, getter = splitSeed)]
    fn split_seed(this: &JsContents) -> Option<u64>;
    #[wasm_bindgen(method, getter)]
    fn schema(this: &JsContents) -> Option<String>;
    #[wasm_bindgen(method, getter)]
    fn origin(this: &JsContents) -> Option<Elements>;
}

/// The `metadata` is each key, and then its text.
#[wasm_bindgen(unchecked_return_type = "Uint8Array<ArrayBuffer>")]
pub fn encode_model_file(
    model: &Model,
    contents: &JsContents,
    metadata: Vec<String>,
) -> Result<Uint8Array> {
    let mut file = ModelFile::new(model.built()?.clone(), contents.weights().copy()?);
    file.scaling = contents.scaling().map(|scaling| scaling.read());
    file.classes = contents.classes();
    file.split_seed = contents.split_seed();
    file.schema = contents.schema();
    file.origin = contents.origin().map(|origin| origin.copy()).transpose()?;
    let mut metadata = metadata.into_iter();
    while let (Some(key), Some(text)) = (metadata.next(), metadata.next()) {
        file.metadata.insert(key, text);
    }
    written(file.encoded_len()? as usize, |write| file.write(write))
}

#[wasm_bindgen(unchecked_return_type = "ModelFile")]
pub fn load_model_file(bytes: &Elements) -> Result<Record> {
    let mut start = 0;
    let file = ModelFile::read(bytes.len()? as u64, |piece| {
        start += piece.len();
        bytes.copy_to(start - piece.len(), piece)
    })?;
    let metadata = file.metadata.iter().map(|(key, text)| Array::of2(&key.into(), &text.into()));
    Ok(Record::new()
        .with("metadata", array(metadata))
        .with("model", Model::from(file.model))
        .with("weights", Float32Array::from(&file.weights[..]))
        .with("scaling", file.scaling.as_ref().map(JsScaling::new))
        .with("classes", array(file.classes))
        .with("splitSeed", file.split_seed)
        .with("schema", file.schema)
        .with("origin", file.origin.as_deref().map(Uint8Array::from)))
}
