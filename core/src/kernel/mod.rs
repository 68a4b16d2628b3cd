//! Slice arithmetic, and the only code that uses vector instructions.
//!
//! Every kernel gives the same bits at every [`Simd`] level, because each output element goes
//! through the same roundings in the same order:
//!
//! - A product is rounded before it is added. Nothing is fused.
//! - Vectors run across independent outputs, never along a sum. Sums go in ascending index order.
//! - `exp` and `log` come from one pinned version of `libm`, or repeat its operations exactly.
//! - A maximum is a comparison and a selection, since `max` instructions disagree on NaN and zeros.

pub(crate) mod broadcast;
pub(crate) mod conv;
mod exp;
pub(crate) mod lanes;
pub(crate) mod matmul;
pub(crate) mod pool;
pub(crate) mod scale;
mod simd;
pub(crate) mod softmax;
pub(crate) mod sum;
pub(crate) mod unary;
pub(crate) mod update;
pub(crate) mod walk;
pub(crate) mod window;

pub use simd::Simd;
pub use sum::Float;

/// Whether this is a microcontroller, where a plain loop is worth more than a quick one.
pub(crate) const SMALL: bool = cfg!(all(target_os = "none", not(target_pointer_width = "64")));

#[cfg(test)]
pub(crate) mod testing {
    use crate::random::{Key, Stream};
    use std::vec::Vec;

    /// Values of many magnitudes, so that a change in the order of a sum changes its bits.
    pub(crate) fn noise(seed: u64, len: usize) -> Vec<f32> {
        let key = Key::new(seed, Stream::Initialise);
        let scale = |at| [0.0, 1.0, -1e-3, 37.0, 1e-21][key.fold(1).bits(at) as usize % 5];
        (0..len as u64).map(|at| key.signed_unit(at) * scale(at)).collect()
    }

    pub(crate) fn bits(values: &[f32]) -> Vec<u32> {
        values.iter().map(|value| value.to_bits()).collect()
    }
}
