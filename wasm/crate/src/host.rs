//! What JavaScript supplies, from `src/host.ts`. Slices are views that last only for the call.

use alloc::string::String;
use core::time::Duration;

use tallygrad_core::Instant;
use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "../src/host.js")]
extern "C" {
    /// An empty array.
    pub fn list() -> JsValue;
    pub fn push(list: &JsValue, value: JsValue);
    pub fn numbers(values: &[f64]) -> JsValue;
    /// A copy, as an `ArrayBuffer`.
    pub fn copy(bytes: &[u8]) -> JsValue;
    /// Fills `bytes` from the start of a typed array.
    pub fn read(array: &JsValue, bytes: &mut [u8]);
    #[wasm_bindgen(js_name = tensorType)]
    pub fn tensor_type(dtype: u32, dims: &[usize]) -> JsValue;
    pub fn tensor(ty: JsValue, bytes: &[u8]) -> JsValue;
    /// A `TallygradError`. `origin` is a device and a replica, or less. `shortfall` is had, needed,
    /// the number missing and the first of those, or empty.
    pub fn error(
        code: &str,
        message: &str,
        cause: JsValue,
        origin: &[u32],
        shortfall: &[u32],
    ) -> JsValue;
    /// The message of whatever was thrown.
    pub fn describe(thrown: &JsValue) -> String;
    #[wasm_bindgen(catch)]
    pub fn call(function: &JsValue, argument: JsValue) -> Result<JsValue, JsValue>;
    #[wasm_bindgen(js_name = identity)]
    pub fn words(array: JsValue) -> alloc::vec::Vec<u32>;
}

pub fn array(values: &mut dyn Iterator<Item = JsValue>) -> JsValue {
    let list = list();
    for value in values {
        push(&list, value);
    }
    list
}

/// An array of values of different types.
macro_rules! tuple {
    ($($value:expr),*) => {{
        let list = $crate::host::list();
        $($crate::host::push(&list, $value.into());)*
        list
    }};
}

pub(crate) use tuple;

/// Times cross as whole microseconds.
pub fn instant(micros: f64) -> Instant {
    Instant::from_micros(micros as u64)
}

pub fn duration(micros: f64) -> Duration {
    Duration::from_micros(micros as u64)
}

/// Infinity stands for never.
pub fn micros(at: Option<Instant>) -> f64 {
    let since = at.map(|at| at.since(Instant::ZERO));
    since.map_or(f64::INFINITY, |t| t.as_secs() as f64 * 1e6 + f64::from(t.subsec_micros()))
}
