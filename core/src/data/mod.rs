//! Where training rows come from: the trait, and the usual data set.

pub(crate) mod dataset;
mod examples;
#[cfg(feature = "alloc")]
mod split;

#[cfg(feature = "alloc")]
pub use self::dataset::checksum;
pub use self::{
    dataset::{Dataset, MAX_COLUMNS, Rows},
    examples::{Examples, Scaling},
};
