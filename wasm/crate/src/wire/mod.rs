//! Both ends of a run across machines. Each has the methods of `Machine` in `src/mqtt/link.ts`.

mod client;
mod server;

use tallygrad_core::train::Examples;
use wasm_bindgen::prelude::*;

use crate::{failure::Result, tensor::copy_in};

/// The rows that a worker or a coordinator brings.
#[wasm_bindgen]
pub struct Rows(Examples<'static>);

#[wasm_bindgen]
impl Rows {
    /// `kind` is 0 for numbers with classes, 1 for bytes with classes, and 2 for a regression.
    #[wasm_bindgen(constructor)]
    pub fn new(
        kind: u32,
        width: usize,
        features: &JsValue,
        len: usize,
        labels: &JsValue,
        rows: usize,
    ) -> Result<Self> {
        let (floats, classes) = (|| copy_in::<f32>(features, len), || copy_in::<i32>(labels, rows));
        Ok(Self(match kind {
            0 => Examples::floats(width, floats()?, classes()?),
            1 => Examples::bytes(width, copy_in::<u8>(features, len)?, classes()?),
            _ => Examples::regression(width, floats()?, copy_in::<f32>(labels, rows)?),
        }?))
    }
}
