//! The wording of errors.

use std::fmt::Display;

use tallygrad_core::{Code, Error};

macro_rules! bail {
    ($($message:tt)+) => {
        return Err($crate::message::invalid(format!($($message)+)))
    };
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            $crate::message::bail!($($message)+)
        }
    };
}

pub(crate) use {bail, ensure};

pub fn invalid(cause: impl Display) -> Error {
    Error::with_cause(Code::InvalidArgument, cause.to_string())
}

/// The error for a model that cannot be run a row at a time, though it can as a whole.
pub fn not_by_rows(cause: impl Display) -> Error {
    Error::with_cause(Code::FailedPrecondition, cause.to_string())
}

/// Some names, cut short if they are many.
pub fn list(names: impl IntoIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 12;
    let mut names = names.into_iter();
    let shown = Vec::from_iter(names.by_ref().take(SHOWN).map(|name| name.to_string())).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
