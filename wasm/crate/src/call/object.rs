//! Values that JavaScript holds by their address, as a `Pointer` of `src/host.ts`.
//!
//! This is sound because of what that side does: it passes only an address that it was given and
//! has not freed, it keeps each in an instance of its own class, and no export takes two of one
//! type if either is `Mut`.

#![expect(unsafe_code, reason = "a class of wasm-bindgen checks the same again in each method")]

use alloc::boxed::Box;

use wasm_bindgen::prelude::wasm_bindgen;

use super::{Argument, Call, Reply, Result};
use crate::host;

/// A new object, which JavaScript frees.
pub struct Made<T>(pub T);
pub type Ref<'a, T> = &'a T;
pub type Mut<'a, T> = &'a mut T;

type Free = unsafe fn(usize);

#[repr(C)]
struct Object<T> {
    free: Free,
    value: T,
}

/// # Safety
///
/// The address must be that of a live `Object<T>`, and is not to be used again.
unsafe fn free_as<T>(address: usize) {
    // SAFETY: `send` made it from such a box.
    drop(unsafe { Box::from_raw(address as *mut Object<T>) });
}

#[wasm_bindgen(skip_typescript)]
pub fn object_free(address: usize) {
    // SAFETY: every object starts with the function for its own type.
    unsafe { (*(address as *const Free))(address) }
}

impl<T> Reply for Made<T> {
    #[inline(always)]
    fn send(self) {
        let object = Box::new(Object { free: free_as::<T>, value: self.0 });
        host::put_object(Box::into_raw(object) as usize);
    }
}

impl<'a, T> Argument<'a> for Mut<'a, T> {
    #[inline(always)]
    fn pull(_: &'a Call) -> Result<Self> {
        // SAFETY: see the top of this file.
        Ok(unsafe { &mut (*(host::word() as usize as *mut Object<T>)).value })
    }
}

impl<'a, T> Argument<'a> for Ref<'a, T> {
    #[inline(always)]
    fn pull(_: &'a Call) -> Result<Self> {
        // SAFETY: see the top of this file.
        Ok(unsafe { &(*(host::word() as usize as *const Object<T>)).value })
    }
}
