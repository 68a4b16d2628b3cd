//! What one cell holds: a number as a spreadsheet shows it, nothing, or a name.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use super::plain::Plain;
use crate::schema::Mark;

/// Whether a cell of any column stands for no value.
pub fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 8] = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null"];
    cell.len() <= 4 && WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The same for a column of numbers. Elsewhere, these further words could be categories.
pub fn is_missing_number(cell: &str) -> bool {
    const WORDS: [&str; 22] = [
        "-", "--", "---", "–", "—", ".", "None", "none", "\\N", "#DIV/0!", "#VALUE!", "#NUM!",
        "#REF!", "#NAME?", "#NULL!", "#SPILL!", "#CALC!", "#NV", "#N/D", "#WERT!", "#ZAHL!",
        "#BEZUG!",
    ];
    let bare = cell.strip_prefix(['-', '+']).unwrap_or(cell);
    // As the C libraries print it: `-nan`, `nan(ind)`, `NaNQ`, `-1.#IND00` and `1.#QNAN`.
    let is_nan = ["nan", "nanq", "nans", "qnan", "snan"]
        .iter()
        .any(|it| bare.eq_ignore_ascii_case(it))
        || bare.ends_with(')') && bare.get(..4).is_some_and(|it| it.eq_ignore_ascii_case("nan("))
        || bare.starts_with("1.#")
        || bare.starts_with("1,#");
    is_missing(cell) || is_nan || is_infinite(cell) || WORDS.contains(&cell)
}

/// Whether a cell is past every number, as C and Arduino print that.
pub fn is_infinite(cell: &str) -> bool {
    let bare = cell.strip_prefix(['-', '+']).unwrap_or(cell);
    ["inf", "infinity", "ovf", "∞"].iter().any(|word| bare.eq_ignore_ascii_case(word))
        || bare.starts_with("1.#INF")
}

/// What a number shows of its column's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shown {
    Nothing,
    Mark(Mark),
    /// It depends on the mark, as `1,234` does.
    Doubt,
}

/// It is `None` if the cell is no number with either mark.
#[inline]
pub fn shown(cell: &str) -> Option<Shown> {
    match Plain::of(cell) {
        Some(Plain { mark: None, .. }) => Some(Shown::Nothing),
        Some(Plain { mark: Some(mark), decimals, .. }) => {
            let size = cell.trim_start_matches('-');
            let could_be_grouped =
                decimals == 3 && (5..=7).contains(&size.len()) && !size.starts_with('0');
            Some(if could_be_grouped { Shown::Doubt } else { Shown::Mark(mark) })
        }
        None => shown_slowly(cell),
    }
}

fn shown_slowly(cell: &str) -> Option<Shown> {
    if cell.is_empty() || cell.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return None;
    }
    let point = parse(cell, Mark::Point);
    // Thousands are followed by three digits, and no more.
    let is_long = |(_, rest): (&str, &str)| rest.get(..4).is_some_and(are_digits);
    if point.is_some() && cell.split_once('.').is_some_and(is_long) {
        return Some(Shown::Mark(Mark::Point));
    }
    match (point, if cell.contains(['.', ',']) { parse(cell, Mark::Comma) } else { point }) {
        (None, None) => None,
        (Some(_), None) => Some(Shown::Mark(Mark::Point)),
        (None, Some(_)) => Some(Shown::Mark(Mark::Comma)),
        (point, comma) => Some(if point == comma { Shown::Nothing } else { Shown::Doubt }),
    }
}

/// Whether a cell is a number with either mark.
pub fn is_number(cell: &str) -> bool {
    parse(cell, Mark::Point).or_else(|| parse(cell, Mark::Comma)).is_some()
}

/// The number in a cell. It may have thousands separators, a currency sign, a
/// percent sign, or the brackets of accounts.
#[inline(always)]
pub fn parse(cell: &str, mark: Mark) -> Option<f64> {
    match Plain::of(cell) {
        Some(plain) if plain.mark.is_none_or(|own| own == mark) => Some(plain.value()),
        _ => parse_slowly(cell, mark),
    }
}

fn parse_slowly(cell: &str, mark: Mark) -> Option<f64> {
    if (mark == Mark::Point || !cell.contains('.'))
        && let Ok(number) = cell.parse::<f64>()
    {
        return (number.is_finite() || cell.ends_with(char::is_numeric)).then_some(number);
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

/// A name in which an accent is the same however it was encoded.
pub fn spelling(cell: &str) -> Cow<'_, str> {
    if cell.is_ascii() { cell.into() } else { String::from_iter(cell.nfc()).into() }
}

/// The same, where `7`, `07` and `7.0` are all `7`.
pub fn by_value(cell: &str, mark: Mark) -> Cow<'_, str> {
    let starts = |c: char| matches!(c, '0'..='9' | '+' | '-' | '.' | ',');
    let is_bare = cell.starts_with(starts) && cell.chars().all(|c| starts(c) || "eE".contains(c));
    match is_bare.then(|| parse(cell, mark)).flatten().filter(|number| number.abs() < 1e15) {
        Some(number) => (number + 0.0).to_string().into(),
        None => spelling(cell),
    }
}

/// A name without its case, its runs of spaces and the differences between forms of one letter.
pub fn folded(name: &str) -> String {
    // By way of capitals, so that `ß` matches `SS`, and `ς` matches `Σ`.
    let name = Vec::from_iter(name.split_whitespace()).join(" ").to_lowercase();
    name.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfkc().collect()
}

/// A column's name, folded, and without the `#` that makes its header a comment.
pub fn name_key(name: &str) -> String {
    folded(after_comment_mark(name).filter(|rest| !rest.trim().is_empty()).unwrap_or(name))
}

pub fn same_name(a: &str, b: &str) -> bool {
    a == b || name_key(a) == name_key(b)
}

/// What follows the mark, if a text starts as a comment does.
#[inline]
pub fn after_comment_mark(text: &str) -> Option<&str> {
    match text.as_bytes() {
        [b'#' | b';' | b'%', ..] => Some(&text[1..]),
        [b'/', b'/', ..] => Some(&text[2..]),
        _ => None,
    }
}

/// Whether a cell looks like a unit, or like a logger's word for a statistic, and not like a name.
pub fn is_unit(cell: &str) -> bool {
    const WORDS: &str =
        "- TS RN Avg Smp Tot degC degF deg kg mV mA ms Hz Pa hPa kPa rpm ppm mm km kW";
    cell.starts_with(['[', '(']) && cell.ends_with([']', ')'])
        || cell.len() <= 6 && cell.contains(['%', '°', '/', '²', 'µ'])
        || WORDS.split(' ').any(|word| word == cell)
}

/// The tags in `cat|dog`, `cat; dog` or `['cat', 'dog']`.
pub fn tags(cell: &str) -> impl Iterator<Item = &str> {
    let inner = |[open, close]: [char; 2]| cell.strip_prefix(open)?.strip_suffix(close);
    let list = [['[', ']'], ['{', '}'], ['(', ')']].into_iter().find_map(inner);
    let tags = list.unwrap_or(cell).split(['|', ';', ',']).map(str::trim);
    tags.map(move |tag| if list.is_some() { tag.trim_matches(['\'', '"']) } else { tag })
        .filter(|tag| !tag.is_empty())
}

/// Whether a cell says yes, if it says yes or no.
pub fn flag(cell: &str) -> Option<bool> {
    let is = |words: [&str; 7]| words.iter().any(|word| cell.eq_ignore_ascii_case(word));
    let is_on = is(["1", "1.0", "1,0", "true", "yes", "t", "y"]);
    (is_on || is(["0", "0.0", "0,0", "false", "no", "f", "n"])).then_some(is_on)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_way_to_a_number_gives_the_bits_and_the_mark_of_the_slow_one() {
        let mut state = 1_u64;
        for _ in 0..20_000 {
            let mut next = |below: u64| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (state >> 33) % below
            };
            let len = next(17);
            let cell = String::from_iter(
                (0..len).map(|_| b"01234567890123456789.,-"[next(23) as usize] as char),
            );
            for mark in [Mark::Point, Mark::Comma] {
                let [quick, slow] = [parse(&cell, mark), parse_slowly(&cell, mark)];
                assert_eq!(quick.map(f64::to_bits), slow.map(f64::to_bits), "{cell}");
            }
            assert_eq!(shown(&cell), shown_slowly(&cell), "{cell}");
        }
    }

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
