//! A capture starts and stops anywhere. This tells a cell that was cut from the whole ones of its column.

use std::collections::HashSet;

use super::cell::{is_missing_number, parse};
use crate::schema::Mark;

/// So many cells must agree on a form.
const ENOUGH: usize = 30;

/// What the whole cells of a column have in common.
#[derive(Default)]
pub struct Ending {
    /// The digits after the decimal mark.
    decimals: Option<usize>,
    /// The length of a time or an id.
    len: Option<usize>,
    /// The words, if they are few.
    words: HashSet<String>,
}

impl Ending {
    pub fn of(cells: &[&str]) -> Self {
        let cells = Vec::from_iter(cells.iter().copied().filter(|cell| !is_missing_number(cell)));
        let common = |form: fn(&str) -> Option<usize>| {
            let first = form(cells.first()?)?;
            cells.iter().all(|cell| form(cell) == Some(first)).then_some(first)
        };
        let mut words = HashSet::from_iter(cells.iter().map(|&cell| cell.to_owned()));
        if 4 * words.len() > cells.len() || cells.iter().any(|cell| number(cell).is_some()) {
            words.clear();
        }
        Self {
            decimals: common(decimals).filter(|&decimals| decimals * cells.len() >= ENOUGH),
            len: common(|cell| Some(cell.len())).filter(|&len| len > 5 && cells.len() >= ENOUGH),
            words,
        }
    }

    /// Whether a cell lacks its end.
    pub fn is_cut(&self, cell: &str) -> bool {
        let is_short = |all| number(cell).is_some() && decimals(cell).unwrap_or(0) < all;
        !is_missing_number(cell)
            && (self.decimals.is_some_and(is_short)
                || self.is_part(cell, |word| word.starts_with(cell)))
    }

    fn is_part(&self, cell: &str, is_of: impl Fn(&str) -> bool) -> bool {
        match self.words.is_empty() {
            true => self.len.is_some_and(|len| cell.len() < len) && self.decimals.is_none(),
            false => !self.words.contains(cell) && self.words.iter().any(|word| is_of(word)),
        }
    }
}

/// Whether the first cell of a column lacks its start, to judge by those `below`.
pub fn lacks_start(cell: &str, below: &[&str]) -> bool {
    let form = Ending::of(below);
    let numbers = Vec::from_iter(below.iter().filter_map(|cell| number(cell)));
    let Some(value) = number(cell).filter(|_| !numbers.is_empty()) else {
        let is_word = numbers.is_empty() && !is_missing_number(cell);
        return is_word && form.is_part(cell, |word| word.ends_with(cell));
    };
    let low = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let high = numbers.iter().copied().fold(low, f64::max);
    let is_bare = |cell: &str| cell.starts_with(['.', ',']);
    let is_fraction = form.decimals.is_some_and(|all| match decimals(cell) {
        Some(_) => is_bare(cell) && !below.iter().any(|cell| is_bare(cell)),
        None => cell.len() <= all && cell != "0" && !(low..=high).contains(&value),
    });
    // Without its first digit, a number is both shorter and far smaller than all the others.
    let is_small = numbers.len() >= ENOUGH
        && below.iter().all(|other| is_missing_number(other) || other.len() > cell.len())
        && value > 0.0
        && low - value > (high - low) / 2.0;
    is_fraction || is_small
}

fn number(cell: &str) -> Option<f64> {
    parse(cell, Mark::Point).or_else(|| parse(cell, Mark::Comma))
}

fn decimals(cell: &str) -> Option<usize> {
    let (_, fraction) = cell.rsplit_once(['.', ','])?;
    let is_plain = fraction.bytes().all(|byte| byte.is_ascii_digit()) && number(cell).is_some();
    is_plain.then_some(fraction.len())
}
