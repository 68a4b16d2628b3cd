//! The arithmetic of federated training. In a *round*, each worker takes some steps of ordinary
//! training on its own data ([`Local`]). The coordinator combines their changes to the weights, and
//! gives the result to its own optimizer as if it were a gradient ([`Average`]).

#[cfg(feature = "alloc")]
mod average;
#[cfg(feature = "alloc")]
mod combine;
mod local;

#[cfg(feature = "alloc")]
pub(crate) use self::average::Average;
pub(crate) use self::local::Local;
