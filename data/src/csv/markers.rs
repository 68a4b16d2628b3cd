//! Markers are the values that stand for none, such as a logger's -9999. The user can name them, and
//! a column's extremes can show them.

use std::ops::RangeInclusive;

use tallygrad_core::Result;

use super::{cell::parse, table::Table};
use crate::{
    message::{counted, ensure, quote},
    schema::Mark,
    source::Options,
};

/// What the user or a schema has said of one column's cells.
#[derive(Clone, Default)]
pub struct Declared {
    /// The markers, as they were given.
    pub missing: Vec<String>,
    numbers: Vec<f64>,
    /// What is a value, though it looks like a marker.
    kept: Vec<String>,
}

impl Declared {
    /// What the options say of each of a table's columns.
    pub fn all(table: &Table, options: &Options) -> Result<Vec<Self>> {
        let mut all = vec![Self::default(); table.width];
        for (flag, lists) in
            [("--missing", &options.missing), ("--not-missing", &options.not_missing)]
        {
            for entry in lists.iter().flat_map(|list| list.split(',')) {
                let (columns, value) = match entry.split_once('=') {
                    Some((name, value)) => {
                        (table.find(flag, name).map(|at| at..at + 1)?, value.trim())
                    }
                    None => (0..table.width, entry.trim()),
                };
                ensure!(!value.is_empty(), "{flag}: an empty cell is always missing");
                for column in &mut all[columns] {
                    if flag == "--missing" {
                        column.add(value)
                    } else {
                        column.kept.push(value.into())
                    }
                }
            }
        }
        Ok(all)
    }

    pub fn add(&mut self, marker: &str) {
        if !self.is_kept(marker) && !self.missing.iter().any(|known| known == marker) {
            self.missing.push(marker.into());
            self.numbers.extend(parse(marker, Mark::Point));
        }
    }

    #[inline]
    pub fn is_missing_word(&self, cell: &str) -> bool {
        self.missing.iter().any(|marker| marker.eq_ignore_ascii_case(cell))
    }

    /// A huge marker is spelled with any number of digits.
    #[inline]
    pub fn is_missing_number(&self, x: f64) -> bool {
        self.numbers.iter().any(|&it| it == x || it.abs() >= HUGE && it as f32 == x as f32)
    }

    pub fn is_missing(&self, cell: &str, mark: Mark) -> bool {
        self.is_missing_word(cell)
            || !self.numbers.is_empty()
                && parse(cell, mark).is_some_and(|x| self.is_missing_number(x))
    }

    pub fn is_kept(&self, cell: &str) -> bool {
        self.kept.iter().any(|kept| kept.eq_ignore_ascii_case(cell))
    }

    fn keeps(&self, x: f64) -> bool {
        self.kept.iter().any(|kept| parse(kept, Mark::Point) == Some(x))
    }

    /// How likely a number is to be a marker, if it lies apart from its column.
    pub fn suspicion(&self, x: f64) -> Option<Suspicion> {
        const USUAL: [f64; 9] = [
            -127.0,
            65535.0,
            32767.0,
            2147483647.0,
            4294967295.0,
            -6999.0,
            6999.0,
            -7999.0,
            7999.0,
        ];
        // As an `f32`, -999.9 is written -999.900024.
        let digits = if x.abs() < 1e7 { (x as f32).to_string() } else { x.to_string() };
        let are_nines = digits.bytes().all(|byte| b"-.9".contains(&byte));
        if self.keeps(x) {
            None
        } else if x.abs() >= HUGE
            || are_nines && x <= -999.0
            || [-32768.0, -32767.0, -2147483648.0].contains(&x)
        {
            Some(Suspicion::Strong)
        } else {
            (are_nines && (x <= -99.0 || x >= 999.0) || USUAL.contains(&x))
                .then_some(Suspicion::Weak)
        }
    }
}

const HUGE: f64 = 1e20;

#[derive(Clone, Copy, PartialEq)]
pub enum Suspicion {
    /// Something could really measure so much, as 999 or 65535.
    Weak,
    Strong,
}

/// How many times farther off a weak suspect must be if it is high: prices and counts have long tails,
/// and end in nines.
pub fn caution(x: f64) -> f64 {
    if x > 0.0 { 4.0 } else { 1.0 }
}

/// A number as `--missing` takes it.
pub fn spelled(x: f64) -> String {
    if x.abs() >= HUGE { format!("{x:e}") } else { x.to_string() }
}

/// The lowest and the highest few of a column's different numbers.
#[derive(Default)]
pub struct Extremes {
    /// With their counts, from the outermost in. The highest are negated.
    ends: [Vec<(f64, usize)>; 2],
    /// What lies between them.
    middle: std::ops::Range<f64>,
    rows: usize,
}

/// What a column's extremes show.
#[derive(Default)]
pub struct Verdict {
    pub markers: Vec<f64>,
    /// The lowest and the highest of the other numbers.
    pub range: Option<[f64; 2]>,
    /// What to subtract, so that an `f32` keeps their differences.
    pub offset: Option<f64>,
}

impl Extremes {
    const KEPT: usize = 6;

    #[inline]
    pub fn add(&mut self, x: f64) {
        self.rows += 1;
        if !self.middle.contains(&x) {
            self.add_outer(x);
        }
    }

    fn add_outer(&mut self, x: f64) {
        for (end, x) in self.ends.iter_mut().zip([x, -x]) {
            if end.get(Self::KEPT - 1).is_none_or(|&(last, _)| x <= last) {
                match end.iter().position(|&(other, _)| x <= other).unwrap_or(end.len()) {
                    at if end.get(at).is_some_and(|it| it.0 == x) => end[at].1 += 1,
                    at => {
                        end.insert(at, (x, 1));
                        end.truncate(Self::KEPT);
                    }
                }
            }
        }
        if let [Some((low, _)), Some((high, _))] =
            self.ends.each_ref().map(|it| it.get(Self::KEPT - 1))
        {
            self.middle = low.next_up()..-high;
        }
    }

    /// Where the numbers lie, but for the few at either end that are far from the rest. Those are
    /// set aside together, since one marker would hide another, as -9998 does -9999.
    fn bulk(&self, all: &[(f64, usize)], is_varied: bool) -> RangeInclusive<f64> {
        const FEW: usize = 3;
        let are_far = |outer: &[(f64, usize)], low: f64, high: f64| {
            let cells: usize = outer.iter().map(|it| it.1).sum();
            let are_rare = match is_varied {
                true => outer.len() == 1 || 5 * cells <= self.rows,
                false => 10 * cells <= self.rows,
            };
            let spans = if is_varied && cells > outer.len() { 3.0 } else { 10.0 };
            are_rare && outer.iter().all(|(x, _)| (low - x).max(x - high) > spans * (high - low))
        };
        let cuts = (0..=FEW).flat_map(|below| (0..=FEW).map(move |above| (below, above)));
        let ranges = cuts.filter(|(below, above)| below + FEW + above <= all.len());
        let ranges = ranges.filter_map(|(below, above)| {
            let end = all.len() - above;
            let (low, high) = (all[below].0, all[end - 1].0);
            (are_far(&all[..below], low, high) && are_far(&all[end..], low, high))
                .then_some((below + above, low..=high))
        });
        ranges.max_by_key(|it| it.0).map_or(f64::NEG_INFINITY..=f64::INFINITY, |it| it.1)
    }

    /// Tells the table of what lies far outside the rest of a column.
    pub fn judge(&self, table: &Table, column: usize, declared: &Declared) -> Verdict {
        let highs = self.ends[1].iter().map(|&(x, count)| (-x, count));
        let mut all = Vec::from_iter(self.ends[0].iter().copied().chain(highs));
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all.dedup_by(|a, b| a.0 == b.0);
        // Among a few values, one that lies apart is as likely to be a code.
        let is_varied = all.len() >= 8;
        let is_vast = all.iter().filter(|(x, _)| x.abs() >= HUGE).count() > 3;
        let bulk = self.bulk(&all, is_varied);
        let is_plain =
            |&(x, _): &(f64, usize)| bulk.contains(&x) && declared.suspicion(x).is_none();
        let (name, argument) = (table.column(column), table.argument(column));
        let mut markers = Vec::new();
        if let Some((low, high)) =
            all.iter().copied().find(is_plain).zip(all.iter().copied().rfind(is_plain))
        {
            let (low, high) = (low.0, high.0);
            all.retain(|&(x, count)| {
                let (gap, span) = ((low - x).max(x - high), high - low);
                let is_marker = match declared.suspicion(x) {
                    Some(Suspicion::Strong) if x.abs() >= HUGE => !is_vast && x.abs() > 1e6 * low.abs().max(high.abs()),
                    Some(Suspicion::Strong) => gap > span || low >= 0.0,
                    Some(Suspicion::Weak) => is_varied && gap > 2.0 * caution(x) * span && 2 * count <= self.rows,
                    None => false,
                };
                if is_marker {
                    let (cells, marker) = (counted(count, "cell"), spelled(x));
                    table.notice(format!(
                        "{name} has {cells} of {marker}, far outside the rest, so that is read as missing, as with --missing {argument}={marker}; if it is a value, pass --not-missing {marker}"
                    ));
                    markers.push(x);
                }
                !is_marker
            });
        }
        let (Some(&(low, _)), Some(&(high, _))) = (all.first(), all.last()) else {
            return Verdict::default();
        };
        let bulk = self.bulk(&all, is_varied);
        let is_apart = |x: f64| matches!(all[..], [_, (low, _), .., (high, _), _] if (low - x).max(x - high) > high - low);
        for &(x, count) in all.iter().filter(|it| !declared.keeps(it.0)) {
            if !bulk.contains(&x) || declared.suspicion(x).is_some() && is_apart(x) {
                let (cells, marker) = (counted(count, "cell"), spelled(x));
                table.notice(format!(
                    "{name} has {cells} of {marker}, far outside the rest, which distorts its scaling; if {} means no value, pass --missing {argument}={marker}",
                    quote(&marker)
                ));
            }
        }
        let offset = all.iter().any(|&(x, _)| is_lost(x)).then(|| offset(low, high)).flatten();
        Verdict { markers, range: Some([low, high]), offset }
    }
}

/// Whether an `f32` lacks some of a number's digits.
fn is_lost(x: f64) -> bool {
    f64::from(x as f32) != x && (x as f32).to_string().parse() != Ok(x)
}

/// A round number near `low`, if an `f32` has but a few thousand steps from there to `high`.
fn offset(low: f64, high: f64) -> Option<f64> {
    let (span, size) = (high - low, low.abs().max(high.abs()));
    // A smaller span is the rounding of whatever computed the column.
    if !(size * 1e-14..size / 2048.0).contains(&span) {
        return None;
    }
    // By way of the digits, since powers and logarithms differ between machines.
    let exponent = format!("{span:e}").split_once('e')?.1.parse::<i32>().ok()? + 1;
    let step: f64 = format!("1e{exponent}").parse().ok()?;
    format!("{}e{exponent}", (low / step).trunc()).parse().ok()
}
