//! The arithmetic of federated training: a worker's local steps, and the average of their results.

#[cfg(feature = "alloc")]
mod average;
mod local;

#[cfg(feature = "alloc")]
pub(crate) use self::average::Average;
pub(crate) use self::local::Local;
