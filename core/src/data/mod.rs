//! Where training rows come from: the trait, and the usual data set.

#[cfg(feature = "alloc")]
mod categories;
pub(crate) mod dataset;
mod examples;
#[cfg(feature = "alloc")]
mod split;
#[cfg(feature = "alloc")]
mod spread;

#[cfg(feature = "alloc")]
pub use self::{categories::Field, dataset::checksum, spread::Distance};
pub use self::{
    dataset::{Dataset, MAX_COLUMNS, Rows},
    examples::{Examples, Scaling},
};
