//! JavaScript's plain objects and arrays.

use js_sys::{Array, Object};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// A plain object. The export that returns one declares its fields to TypeScript.
    pub type Record;

    #[wasm_bindgen(method, indexing_setter)]
    fn set(this: &Record, key: &str, value: JsValue);
}

impl Record {
    pub fn new() -> Self {
        Object::new().unchecked_into()
    }

    pub fn with(self, key: &str, value: impl Into<JsValue>) -> Self {
        self.set(key, value.into());
        self
    }

    /// With no value, it has no such field.
    pub fn with_some(self, key: &str, value: Option<impl Into<JsValue>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }
}

pub fn array(elements: impl IntoIterator<Item: Into<JsValue>>) -> Array {
    let array = Array::new();
    for element in elements {
        array.push(&element.into());
    }
    array
}
