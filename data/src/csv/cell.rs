//! What one cell holds: a number as a spreadsheet shows it, nothing, or a name.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::schema::Mark;

/// Whether a cell of any column stands for no value.
pub fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 8] = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"];
    cell.len() <= 4 && WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The same for a column of numbers. Elsewhere, these further words could be categories.
pub fn is_missing_number(cell: &str) -> bool {
    !cell.starts_with(|c: char| c.is_ascii_digit())
        && (is_missing(cell) || ["-", "--", "–", "—", ".", "None", "none", "\\N"].contains(&cell))
}

/// Whether a cell is a number with either mark.
pub fn is_number(cell: &str) -> bool {
    parse(cell, Mark::Point).or_else(|| parse(cell, Mark::Comma)).is_some()
}

/// The number in a cell, which may be infinite. It may have thousands separators, a currency sign, a
/// percent sign, or the brackets of accounts.
pub fn parse(cell: &str, mark: Mark) -> Option<f64> {
    if (mark == Mark::Point || !cell.contains('.'))
        && let Ok(number) = cell.parse::<f64>()
    {
        return (!number.is_nan()).then_some(number);
    }
    // East Asian keyboards type digits at twice the width.
    if cell.contains(|c| ('０'..='９').contains(&c)) {
        return parse(&String::from_iter(cell.nfkc()), mark);
    }
    let money = |c: char| matches!(c, '$' | '€' | '£' | '¥' | '₹') || c.is_whitespace();
    // Spreadsheets mark a number as text with an apostrophe.
    let cell = cell.strip_prefix('\'').unwrap_or(cell).trim_matches(money);
    let bracketed = cell.strip_prefix('(').and_then(|cell| cell.strip_suffix(')'));
    let negative = bracketed.or(cell.strip_prefix(['-', '−', '–'])).or(cell.strip_suffix('-'));
    let size = negative.or(cell.strip_prefix('+')).unwrap_or(cell).trim_matches(money);
    let (size, exponent) = match (size.strip_suffix('%'), size.split_once(['e', 'E'])) {
        (Some(size), _) => (size.trim_end(), "-2"),
        (None, parts) => parts.unwrap_or((size, "0")),
    };
    let (decimal, thousands) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let (whole, fraction) = size.split_once(decimal).unwrap_or((size, ""));
    let separates = |c: char| c == thousands || c == '\'' || c == '’' || c.is_whitespace();
    if !are_digits(fraction) || !(are_digits(whole) || is_grouped(whole, separates)) {
        return None;
    }
    let sign = if negative.is_some() { "-" } else { "" };
    format!("{sign}{}.{fraction}e{exponent}", whole.replace(separates, "")).parse().ok()
}

fn are_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Digits in threes or, as in India, in twos before the last three.
fn is_grouped(whole: &str, separates: impl Fn(char) -> bool) -> bool {
    let mut groups = whole.split(&separates);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && groups.all(|group| (2..=3).contains(&group.len()))
        && whole.split(&separates).all(are_digits)
}

/// The name of the category or class in a cell. `7`, `07` and `7.0` are all `7`, and an accent is the
/// same however it is encoded.
pub fn category(cell: &str, mark: Mark) -> Cow<'_, str> {
    let starts = |c: char| matches!(c, '0'..='9' | '+' | '-' | '.' | ',');
    let is_bare = cell.starts_with(starts) && cell.chars().all(|c| starts(c) || "eE".contains(c));
    match is_bare.then(|| parse(cell, mark)).flatten().filter(|number| number.abs() < 1e15) {
        Some(number) => (number + 0.0).to_string().into(),
        None if cell.is_ascii() => cell.into(),
        None => String::from_iter(cell.nfc()).into(),
    }
}

/// A name without its case, its runs of spaces and the differences between forms of one letter.
pub fn folded(name: &str) -> String {
    // By way of capitals, so that `ß` matches `SS`, and `ς` matches `Σ`.
    let name = Vec::from_iter(name.split_whitespace()).join(" ").to_lowercase();
    name.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfkc().collect()
}

pub fn same_name(a: &str, b: &str) -> bool {
    a == b || folded(a) == folded(b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_spreadsheets_show_them() {
        for (cell, point, comma) in [
            ("-1.5e3", Some(-1500.0), None),
            ("1,5E-01", None, Some(0.15)),
            (",5", None, Some(0.5)),
            ("1,234", Some(1234.0), Some(1.234)),
            ("0,234", None, Some(0.234)),
            ("1.234,5", None, Some(1234.5)),
            ("12,34,567.5", Some(1_234_567.5), None),
            ("1\u{a0}234,5 €", None, Some(1234.5)),
            ("1'234.5", Some(1234.5), None),
            ("($1,200.00)", Some(-1200.0), None),
            ("−3", Some(-3.0), Some(-3.0)),
            ("５．５", Some(5.5), None),
            ("12.5 %", Some(0.125), None),
        ] {
            assert_eq!([Mark::Point, Mark::Comma].map(|mark| parse(cell, mark)), [point, comma]);
        }
        for text in ["", "-", "$", "e", "1e", "1 2", "1.2.3", "--1", "2024-01-05", "5 kg", "NaN"] {
            assert!(!is_number(text), "{text}");
        }
    }
}
