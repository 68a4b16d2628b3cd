//! Both ends of a run across machines. Each has the functions of `Machine` in `src/mqtt/link.ts`.

mod client;
mod server;

use alloc::vec::Vec;

use crate::call::{Made, Result, exports};

/// The rows that a worker or a coordinator brings.
type Examples = tallygrad_core::train::Examples<'static>;

exports!(
    fn rows_of_bytes(width: usize, features: Vec<u8>, labels: Vec<i32>) -> Result<Made<Examples>> {
        Examples::bytes(width, features, labels).map(Made)
    }

    fn rows_of_floats(
        width: usize,
        features: Vec<f32>,
        labels: Vec<i32>,
    ) -> Result<Made<Examples>> {
        Examples::floats(width, features, labels).map(Made)
    }

    fn rows_of_regression(
        width: usize,
        features: Vec<f32>,
        labels: Vec<f32>,
    ) -> Result<Made<Examples>> {
        Examples::regression(width, features, labels).map(Made)
    }
);
