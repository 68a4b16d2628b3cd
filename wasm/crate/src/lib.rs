//! The core's machines as wasm-bindgen classes. They are private: `wasm/src` checks the arguments'
//! JavaScript types, and adds promises and timers.
//!
//! There is no `std`, whose panic messages and formatting would be a tenth of the package.

#![no_std]

extern crate alloc;

mod accumulator;
mod builder;
mod examples;
mod failure;
mod host;
mod launcher;
mod model;
mod outfeed;
mod program;
mod sum;
mod tensor;
mod train;
