//! The wording of errors and notices.

use std::fmt::Display;

use tallygrad_core::{Code, Error, Result};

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

/// Puts `name` before any error of `read`.
pub fn about<T>(name: impl Display, read: impl FnOnce() -> Result<T>) -> Result<T> {
    read().map_err(|error| Error::with_cause(error.code(), format!("{name}: {error}")))
}

/// A cell in quotes, cut short if it is long.
pub fn quote(cell: &str) -> String {
    let shown: String = cell.chars().take(40).collect();
    format!("\"{shown}{}\"", if shown.len() < cell.len() { "..." } else { "" })
}

/// `1234567` as `1,234,567`.
pub fn count(number: usize) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", count(thousands), number % 1000),
    }
}

/// `1 row` or `2 rows`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// What follows a list that leaves out so many items.
pub fn and_more(more: usize) -> String {
    if more == 0 { String::new() } else { format!(" and {more} more") }
}

/// The first few of some items, and how many more there are.
pub fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let more = and_more(items.len().saturating_sub(SHOWN));
    Vec::from_iter(items.take(SHOWN)).join(", ") + &more
}

/// Notices, each after the `name` of the data.
pub fn named(name: &str, notices: Vec<String>) -> Vec<String> {
    notices.iter().map(|notice| format!("{name}: {notice}")).collect()
}
