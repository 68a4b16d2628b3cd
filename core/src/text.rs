//! The pieces of error messages. The standard library's formatters of numbers and strings can pad
//! and align, which would be most of the code that a message links.

use core::fmt::{self, Formatter};

/// A string as it is.
pub(crate) struct Plain<'a>(pub(crate) &'a str);

impl fmt::Display for Plain<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// A count or an index, in decimal.
pub(crate) struct Number(pub(crate) usize);

impl fmt::Display for Number {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        digits(f, self.0 as u64)
    }
}

pub(crate) fn digits(f: &mut Formatter<'_>, number: u64) -> fmt::Result {
    if number >= 10 {
        digits(f, number / 10)?;
    }
    let last = (number % 10) as usize;
    f.write_str("0123456789".get(last..last + 1).unwrap_or_default())
}

/// Writes `[a, b]`, where `item` writes the one at a position.
pub(crate) fn list(
    f: &mut Formatter<'_>,
    len: usize,
    item: &dyn Fn(&mut Formatter<'_>, usize) -> fmt::Result,
) -> fmt::Result {
    f.write_str("[")?;
    for at in 0..len {
        f.write_str(if at == 0 { "" } else { ", " })?;
        item(f, at)?;
    }
    f.write_str("]")
}
