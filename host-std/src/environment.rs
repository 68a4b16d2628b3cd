//! Settings from the environment, which the core never reads.

use tallygrad_core::program::{Builder, Optionals};

/// An empty graph, with the process's [`Optionals`]: on, unless `TALLYGRAD_OPTIONALS` is `0` or
/// [`Optionals::set_global`] has said otherwise.
pub fn builder() -> Builder {
    Builder::new(Optionals::global(|| std::env::var(Optionals::VARIABLE).ok()))
}
