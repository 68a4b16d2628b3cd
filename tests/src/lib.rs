//! What tallygrad's cross-crate tests and tools share.

pub mod fixtures;
pub mod formats;
pub mod replay;
pub mod simulation;
pub mod tensors;

/// The Rust in the manual is compiled and run.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/training.md")]
#[doc = include_str!("../../docs/validation.md")]
#[doc = include_str!("../../docs/onnx.md")]
#[doc = include_str!("../../docs/privacy.md")]
struct Manual;
