//! The core's machines as wasm-bindgen classes. They are private: `wasm/src` checks the arguments'
//! JavaScript types, and adds promises and timers.
//!
//! An exception must not pass through Rust, which would not unwind. So an argument is a number, a
//! string or a record that `wasm/src` has made, and never an object of the user's, whose getters
//! could throw. The user's typed arrays are read with [`js::Elements::copy`], which catches.
//!
//! There is no `std`, so that a panic is a bare trap and its messages are left out of the module.

#![no_std]
#![cfg_attr(not(feature = "main"), allow(dead_code, reason = "the wire needs only some helpers"))]

extern crate alloc;

mod error;
mod js;
mod record;
mod scores;
mod settings;
mod tensor;

#[cfg(feature = "main")]
mod accumulator;
#[cfg(feature = "main")]
mod builder;
#[cfg(feature = "main")]
mod examples;
#[cfg(feature = "main")]
mod file;
#[cfg(feature = "main")]
mod launcher;
#[cfg(feature = "main")]
mod model;
#[cfg(feature = "main")]
mod outfeed;
#[cfg(feature = "main")]
mod program;
#[cfg(feature = "main")]
mod sum;
#[cfg(feature = "main")]
mod train;
#[cfg(feature = "wire")]
mod wire;
