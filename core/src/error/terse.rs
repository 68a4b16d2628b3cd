//! The error of the feature `terse-errors`: only a code, so it is returned in a register and no
//! message is linked.

use core::fmt;

use super::{Code, Origin, Shortfall, Subject};
use crate::shape::Shape;

/// A failure's [`Code`]. The feature `terse-errors` has left out its message, origin and details.
#[derive(Clone)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Error(Code);

#[expect(missing_docs, reason = "they are documented on the full error")]
impl Error {
    #[inline(always)]
    pub const fn new(code: Code, _message: &'static str) -> Self {
        Self(code)
    }

    #[inline(always)]
    pub(crate) fn numbers<T: TryInto<i64>, const N: usize>(self, _: [T; N]) -> Self {
        self
    }

    #[inline(always)]
    pub(crate) fn shapes(self, _: &Shape, _: &Shape) -> Self {
        self
    }

    #[inline(always)]
    pub(crate) fn about(self, _: Subject, _: usize) -> Self {
        self
    }

    #[inline(always)]
    pub(crate) fn named(self, _: &str) -> Self {
        self
    }

    #[inline(always)]
    pub(crate) fn short_of(_: Shortfall) -> Self {
        Self(Code::DeadlineExceeded)
    }

    #[inline(always)]
    #[must_use]
    pub fn at(self, _device: u32, _replica: Option<u32>) -> Self {
        self
    }

    pub fn code(&self) -> Code {
        self.0
    }

    pub fn origin(&self) -> Option<Origin> {
        None
    }

    pub fn shortfall(&self) -> Option<&Shortfall> {
        None
    }

    pub fn cause(&self) -> Option<&(dyn core::error::Error + Send + Sync + 'static)> {
        None
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}
