//! The slice arithmetic of `tallygrad-core`, and the only code that uses vector instructions.
//!
//! This crate is private to the core, and has no stable API. It is a crate of its own so that a
//! build can optimise it for speed and all else for size, as the npm package does.
//!
//! Every kernel gives the same bits at every [`Isa`], because each output element goes
//! through the same roundings in the same order:
//!
//! - A product is rounded before it is added. Nothing is fused.
//! - Vectors run across independent outputs, never along a sum. Sums go in ascending index order.
//! - `exp` and `log` come from one pinned version of `libm`, or repeat its operations exactly.
//! - A maximum is a comparison and a selection, since `max` instructions disagree on NaN and zeros.
//!
//! A fused multiply-add would be slow on wasm and on small microcontrollers. All functions but `pow`
//! and the trigonometric ones are repeated in vectors. Products and 3x3 convolutions pass over zeros
//! only where the other operand is finite.
//!
//! No matrix library is both vectorised on all our targets and bit-identical across them, so the
//! product is our own.

#![no_std]
#![allow(missing_docs, missing_debug_implementations, reason = "only the core uses it")]

#[cfg(test)]
extern crate std;

pub mod columns;
pub mod conv;
pub mod functions;
pub mod int8;
mod isa;
pub mod lanes;
pub mod matmul;
pub mod mode;
pub mod overwrite;
pub mod pool;
pub mod scale;
mod scratch;
pub mod softmax;
pub mod sum;
pub mod transpose;
pub mod update;
pub mod window;

// For `dispatch!`.
#[doc(hidden)]
pub use fearless_simd::Simd as Token;
pub use isa::*;

/// Whether this is a microcontroller, where a plain loop is worth more than a quick one.
pub const SMALL: bool = cfg!(all(target_os = "none", not(target_pointer_width = "64")));

#[cfg(test)]
mod testing {
    use std::vec::Vec;

    /// Values of many magnitudes, so that a change in the order of a sum changes its bits.
    pub fn noise(seed: u64, len: usize) -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(seed);
        let scales = [0.0, 1.0, -1e-3, 37.0, 1e-21];
        (0..len).map(|_| (2.0 * random.f32() - 1.0) * scales[random.usize(..5)]).collect()
    }

    pub fn bits(values: &[f32]) -> Vec<u32> {
        values.iter().map(|value| value.to_bits()).collect()
    }
}
