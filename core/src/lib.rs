//! The `no_std` core of tallygrad.
#![no_std]
#![allow(dead_code)]

#[cfg(any(feature = "alloc", test))]
extern crate alloc;
#[cfg(test)]
extern crate std;

mod error;
mod kernel;
mod pool;
mod random;
mod shape;
mod table;
mod tensor;
mod time;

pub use error::{Code, Error, Origin, Result};
pub use kernel::{Float, Simd};
pub use shape::Shape;
#[cfg(feature = "alloc")]
pub use table::Heap;
pub use table::{Fixed, Tables};
pub use tensor::{DType, TensorType, View, ViewMut};
pub use time::Instant;
