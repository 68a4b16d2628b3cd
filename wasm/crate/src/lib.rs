//! The core's machines as wasm-bindgen functions. They are private: `wasm/src` checks the arguments'
//! JavaScript types, and adds promises and timers.
//!
//! There is no `std`, whose panic messages and formatting would be a tenth of the package.

#![no_std]
#![cfg_attr(
    not(feature = "main"),
    allow(dead_code, unused_imports, reason = "the wire needs only some helpers")
)]

extern crate alloc;

#[cfg(feature = "main")]
mod accumulator;
#[cfg(feature = "main")]
mod builder;
mod call;
#[cfg(feature = "main")]
mod examples;
mod host;
#[cfg(feature = "main")]
mod launcher;
#[cfg(feature = "main")]
mod model;
#[cfg(feature = "main")]
mod outfeed;
#[cfg(feature = "main")]
mod program;
mod settings;
#[cfg(feature = "main")]
mod sum;
mod tensor;
#[cfg(feature = "main")]
mod train;
#[cfg(feature = "wire")]
mod wire;
