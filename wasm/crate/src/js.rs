//! JavaScript's plain values: records, arrays, typed arrays and times.

use alloc::vec::Vec;
use core::{mem::MaybeUninit, slice, time::Duration};

use bytemuck::Pod;
use js_sys::{Array, Object};
use tallygrad_core::{Instant, Result};
use wasm_bindgen::prelude::*;

use crate::error::{invalid, out_of_memory};

#[wasm_bindgen]
extern "C" {
    /// A plain object. The export that returns one declares its fields to TypeScript.
    pub type Record;

    #[wasm_bindgen(method, indexing_setter)]
    fn set(this: &Record, key: &str, value: JsValue);

    /// A typed array of any kind.
    #[wasm_bindgen(typescript_type = "ArrayBufferView")]
    pub type Elements;

    #[wasm_bindgen(catch, method, getter = byteLength)]
    fn byte_length(this: &Elements) -> Result<usize, JsValue>;
}

#[wasm_bindgen(raw_module = "../src/tensor.js")]
extern "C" {
    /// Fills all of `to`, or throws.
    #[wasm_bindgen(catch, js_name = copyBytes)]
    fn copy_bytes(from: &Elements, to: &mut [MaybeUninit<u8>]) -> Result<(), JsValue>;
}

impl Record {
    pub fn new() -> Self {
        Object::new().unchecked_into()
    }

    pub fn with(self, key: &str, value: impl Into<JsValue>) -> Self {
        self.set(key, value.into());
        self
    }
}

pub fn array(elements: impl IntoIterator<Item: Into<JsValue>>) -> Array {
    let array = Array::new();
    for element in elements {
        array.push(&element.into());
    }
    array
}

impl Elements {
    /// A copy of its bytes, as `T`s. This fails where a slice as an argument would trap or throw: if
    /// there is no memory, or its buffer has been detached.
    #[expect(unsafe_code, reason = "clearing the memory first would slow every large gradient")]
    pub fn copy<T: Pod>(&self) -> Result<Vec<T>> {
        let len =
            self.byte_length().map_err(|_| invalid("an array has no length"))? / size_of::<T>();
        let mut copy = Vec::<T>::new();
        copy.try_reserve_exact(len).map_err(|_| out_of_memory())?;
        // SAFETY: the vector has room for that many bytes.
        let room =
            unsafe { slice::from_raw_parts_mut(copy.as_mut_ptr().cast(), len * size_of::<T>()) };
        copy_bytes(self, room).map_err(|_| invalid("an array has a detached buffer"))?;
        // SAFETY: they have all been written, and any bytes are a `Pod`.
        unsafe { copy.set_len(len) };
        Ok(copy)
    }
}

/// Fails where `vec!` would trap, for a length that is the user's.
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory())
}

/// Times cross as microseconds.
pub fn instant(micros: f64) -> Instant {
    Instant::from_micros(micros as u64)
}

/// An infinite time is no deadline.
pub fn deadline(micros: f64) -> Option<Instant> {
    micros.is_finite().then(|| instant(micros))
}

pub fn duration(micros: f64) -> Duration {
    Duration::from_micros(micros as u64)
}

pub fn micros(at: Instant) -> f64 {
    at.to_micros() as f64
}
