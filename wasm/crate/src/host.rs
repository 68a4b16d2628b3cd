//! What JavaScript supplies, from `src/host.ts`: the arguments of the call under way, and a place
//! for its reply. None of these calls back in. If one throws, the host resets the stack.

use core::mem::MaybeUninit;

use wasm_bindgen::prelude::*;

#[wasm_bindgen(raw_module = "../src/host.js")]
extern "C" {
    /// These take the next argument.
    pub fn word() -> i32;
    pub fn number() -> f64;
    pub fn long() -> i64;
    pub fn value() -> JsValue;
    /// Takes the next argument only if it is null or undefined, and says whether it was.
    pub fn absent() -> bool;
    /// Puts the elements of the next argument in its place, and counts them.
    pub fn spread() -> usize;
    /// The bytes in the next argument, a typed array or a string. `read` then takes it.
    pub fn size() -> usize;
    pub fn read(bytes: &mut [MaybeUninit<u8>]);

    /// These add to the reply.
    pub fn put_number(number: f64);
    pub fn put_long(long: u64);
    pub fn put_text(text: &str);
    pub fn put_value(value: &JsValue);
    pub fn put_bytes(bytes: &[u8]);
    pub fn put_object(address: usize);
    /// What is put between these two is an array.
    pub fn open();
    pub fn close();
    /// Like `close`, for a tensor type: a dtype, the elements if it is a tensor, and the dimensions.
    pub fn close_tensor();
    /// Starts the reply again, as that of an error.
    pub fn fail();
}
