//! JavaScript's plain values: typed arrays and times.

use alloc::vec::Vec;
use core::{mem::MaybeUninit, slice, time::Duration};

use bytemuck::Pod;
use js_sys::Uint8Array;
use tallygrad_core::{Instant, Result};
use wasm_bindgen::prelude::*;

use crate::error::{invalid, no_room};
pub use crate::record::{Record, array};

#[wasm_bindgen]
extern "C" {
    /// A typed array of any kind.
    #[wasm_bindgen(typescript_type = "ArrayBufferView")]
    pub type Elements;

    #[wasm_bindgen(catch, method, getter = byteLength)]
    fn byte_length(this: &Elements) -> Result<usize, JsValue>;
}

#[wasm_bindgen(raw_module = "../src/tensor.js")]
extern "C" {
    /// Fills all of `to` from the byte `start` on, or throws.
    #[wasm_bindgen(catch, js_name = copyBytes)]
    fn copy_bytes(from: &Elements, start: usize, to: &mut [MaybeUninit<u8>])
    -> Result<(), JsValue>;
}

impl Elements {
    /// Its bytes.
    pub fn len(&self) -> Result<usize> {
        self.byte_length().map_err(|_| invalid("an array has no length"))
    }

    /// Fills `to` with its bytes from `start` on.
    #[expect(unsafe_code, reason = "one import fills both cleared and fresh memory")]
    pub fn copy_to<T: Pod>(&self, start: usize, to: &mut [T]) -> Result<()> {
        // SAFETY: JavaScript writes only whole bytes, and any bytes are a `Pod`.
        let to = unsafe { slice::from_raw_parts_mut(to.as_mut_ptr().cast(), size_of_val(to)) };
        copy_bytes(self, start, to).map_err(|_| invalid("an array has a detached buffer"))
    }

    /// A copy of its bytes, as `T`s. This fails where a slice as an argument would trap or throw: if
    /// there is no memory, or its buffer has been detached.
    #[expect(unsafe_code, reason = "clearing the memory first would slow every large gradient")]
    pub fn copy<T: Pod>(&self) -> Result<Vec<T>> {
        let len = self.len()? / size_of::<T>();
        let mut copy = Vec::<T>::new();
        copy.try_reserve_exact(len).map_err(|_| no_room::<T>(len))?;
        // SAFETY: the vector has room for that many bytes.
        let room =
            unsafe { slice::from_raw_parts_mut(copy.as_mut_ptr().cast(), len * size_of::<T>()) };
        copy_bytes(self, 0, room).map_err(|_| invalid("an array has a detached buffer"))?;
        // SAFETY: they have all been written, and any bytes are a `Pod`.
        unsafe { copy.set_len(len) };
        Ok(copy)
    }
}

/// Fails where `vec!` would trap, for a length that is the user's.
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| no_room::<T>(len))
}

/// The `len` bytes that `encode` passes on in pieces. They are never all in wasm memory.
pub fn written(
    len: usize,
    encode: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
) -> crate::error::Result<Uint8Array> {
    let (bytes, mut end) = (Uint8Array::new_with_length(len as u32), 0);
    encode(&mut |piece| {
        let start = end;
        end += piece.len() as u32;
        bytes.subarray(start, end).copy_from(piece);
        Ok(())
    })?;
    Ok(bytes)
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
