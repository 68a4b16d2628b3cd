//! The names of a column's classes or categories, and which of them a cell is.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use tallygrad_core::Result;

use super::{
    cell::{by_value, folded, is_missing, is_missing_number, parse, spelling},
    markers::{Suspicion, spelled},
    survey::{Counted, Survey},
    table::Table,
};
use crate::{
    message::{bail, quote},
    schema::Mark,
};

/// The different values in a column, each with its rows. Numbers come first, by value, so that the
/// order of the rows does not matter.
pub struct Names {
    pub at: usize,
    pub mark: Mark,
    pub counts: Vec<(String, usize)>,
    /// Whether there are more than were counted.
    pub is_endless: bool,
}

impl Names {
    pub fn of(table: &Table, survey: &Survey, at: usize, is_label: bool) -> Result<Self> {
        let (tally, mark) = (&survey.columns[at], survey.decimal(table, at)?.mark());
        if let Some(line) = tally.runs_on.filter(|_| is_label) {
            let place = table.place(line, at);
            bail!("{place}: the label runs over several lines; is a quote left open?");
        }
        let is_numeric = is_label && tally.words.count == 0;
        let is_value = |cell: &str| {
            let is_gap = if is_numeric { is_missing_number(cell) } else { is_missing(cell) };
            !is_gap || tally.declared.is_kept(cell) || tally.counted == Counted::Tags
        };
        let mut cells = Vec::from_iter(tally.spellings.iter().map(|(cell, &rows)| (&**cell, rows)));
        cells.retain(|(cell, _)| !tally.declared.is_missing(cell, mark));
        cells.sort_by_key(|&(cell, rows)| (Reverse(rows), cell.len(), cell));
        let (mut cells, gaps): (Vec<_>, Vec<_>) =
            cells.iter().partition(|(cell, _)| is_value(cell));
        let peers = Vec::from_iter(cells.iter().map(|&(cell, _)| cell));
        for (word, rows) in
            gaps.into_iter().filter(|(word, _)| !is_numeric && is_name(word, &peers, is_label))
        {
            table.notice(format!(
                "{}: {} is read as a name like the others; if it means no value, pass --missing {}={word}",
                table.column(at),
                quote(word),
                table.argument(at)
            ));
            cells.push((word, rows));
        }
        // The commonest spelling of a name comes first, and stands for it.
        let mut names = BTreeMap::<_, (String, usize)>::new();
        for (cell, rows) in cells {
            let name = spelling(cell);
            names.entry(whole(&name, mark).to_owned()).or_insert((name.into(), 0)).1 += rows;
        }
        let mut counts = Vec::from_iter(names.into_values());
        counts.sort_by_cached_key(|(name, _)| by_value(name, mark).into_owned());
        let value = |name: &str| {
            by_value(name, mark)
                .parse()
                .ok()
                .filter(|x: &f64| x.is_finite())
                .unwrap_or(f64::INFINITY)
        };
        let mut ranked = Vec::from_iter(counts.into_iter().map(|it| (value(&it.0), it)));
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        let counts = ranked.into_iter().map(|(_, it)| it).collect();
        Ok(Self { at, mark, counts, is_endless: tally.is_past_counting() })
    }

    pub fn rows(&self) -> usize {
        self.counts.iter().map(|(_, rows)| rows).sum()
    }

    pub fn is_past(&self, limit: usize) -> bool {
        self.is_endless || self.counts.len() > limit
    }

    /// Takes out the classes such as -9999 among numbers from 0, and gives them.
    pub fn take_markers(&mut self, table: &Table, survey: &Survey) -> Vec<String> {
        let (declared, mark) = (&survey.columns[self.at].declared, self.mark);
        let marker = |name: &str| {
            parse(name, mark).filter(|&x| declared.suspicion(x) == Some(Suspicion::Strong))
        };
        let is_small = |name: &str| parse(name, mark).is_none_or(|x| x.abs() < 500.0);
        if !self.counts.iter().all(|(name, _)| is_small(name) || marker(name).is_some()) {
            return Vec::new();
        }
        let markers =
            Vec::from_iter(self.counts.iter().filter_map(|it| marker(&it.0)).map(spelled));
        self.counts.retain(|(name, _)| marker(name).is_none());
        for marker in &markers {
            table.notice(format!(
                "{}: {marker} is read as missing; if it is a value, pass --not-missing {marker}",
                table.column(self.at)
            ));
        }
        markers
    }

    /// The names, of which a rare spelling is taken for a slip. Two common ones, such as `a` and `A`,
    /// may be meant to differ, and so may `1.1` and `1.10`.
    pub fn settle(&mut self, table: &Table) -> Vec<String> {
        let (column, counts) = (table.column(self.at), &mut self.counts);
        let mut order = Vec::from_iter(0..counts.len());
        order.sort_by_key(|&at| Reverse(counts[at].1));
        let (mut usual, mut apart, mut slip) = (HashMap::new(), None, None);
        for at in order {
            let key = folded(&by_value(&counts[at].0, self.mark));
            let common = *usual.entry(key).or_insert(at);
            if common == at {
                continue;
            }
            let (rare, meant) = (quote(&counts[at].0), quote(&counts[common].0));
            if 10 * counts[at].1 > counts[common].1
                || folded(&counts[at].0) != folded(&counts[common].0)
            {
                apart.get_or_insert(format!(
                    "{column} has both {meant} and {rare}, which are kept apart"
                ));
                continue;
            }
            slip.get_or_insert(format!(
                "{column}: rare spellings are read as the usual one, such as {rare} as {meant}"
            ));
            counts[common].1 += std::mem::take(&mut counts[at].1);
        }
        counts.retain(|&(_, rows)| rows > 0);
        apart.into_iter().chain(slip).for_each(|notice| table.notice(notice));
        counts.iter().map(|(name, _)| name.clone()).collect()
    }
}

/// Whether a word that usually means no value is plainly a name among its `peers`: North America
/// among regions, sodium among elements, or the second of a label's two classes.
fn is_name(word: &str, peers: &[&str], is_label: bool) -> bool {
    const REGIONS: [&str; 11] =
        ["EU", "EUW", "APAC", "APJ", "EMEA", "LATAM", "MEA", "ANZ", "ASIA", "OC", "OCE"];
    const ELEMENTS: [&str; 6] = ["K", "Ca", "Mg", "Cl", "Fe", "Li"];
    let has = |any: &[&str]| peers.iter().any(|peer| any.contains(peer));
    word == "NA" && (has(&REGIONS) || has(&["SA"]) && has(&["AF", "AS"]))
        || word == "Na" && has(&ELEMENTS)
        || is_label && peers.len() == 1 && word.starts_with(char::is_alphabetic)
}

/// A name without the `.0` that pandas puts after whole numbers, once their column has had a gap.
pub fn whole(name: &str, mark: Mark) -> &str {
    let is_whole = |&(digits, zeros): &(&str, &str)| {
        digits.parse::<i64>().is_ok() && !zeros.is_empty() && zeros.bytes().all(|it| it == b'0')
    };
    let parts = name.split_once(if mark == Mark::Point { '.' } else { ',' }).filter(is_whole);
    Some(parts.map_or(name, |(digits, _)| digits)).filter(|&it| it != "-0").unwrap_or("0")
}

/// Finds cells among a schema's names.
pub struct Lookup<'a> {
    pub names: &'a [String],
    exact: HashMap<&'a str, usize>,
    /// A value that two names have is neither's.
    values: HashMap<String, Option<usize>>,
    loose: HashMap<String, usize>,
}

impl<'a> Lookup<'a> {
    /// The names were spelled with this `mark`.
    pub fn new(names: &'a [String], mark: Mark) -> Self {
        let (numbered, mut values) =
            (|| names.iter().map(String::as_str).zip(0..names.len()), HashMap::new());
        for (name, at) in numbered() {
            values
                .entry(by_value(name, mark).into())
                .and_modify(|it| *it = None)
                .or_insert(Some(at));
        }
        let exact =
            numbered().map(|(name, at)| (whole(name, mark), at)).chain(numbered()).collect();
        let loose = numbered().rev().map(|(name, at)| (folded(name), at)).collect();
        Self { names, exact, values, loose }
    }

    /// The name's index, and whether only the values are alike, as of `001` and `1`.
    pub fn find(&self, cell: &str, mark: Mark) -> Option<(usize, bool)> {
        if let Some(&at) = self.exact.get(cell).or_else(|| self.exact.get(whole(cell, mark))) {
            return Some((at, false));
        } else if cell.is_empty() {
            return None;
        }
        let value = by_value(cell, mark);
        let alike = self.values.get(&*value).copied().flatten();
        let is_respelled = |at: usize| {
            cell.is_ascii() && cell.replace(',', ".") != self.names[at].replace(',', ".")
        };
        alike
            .map(|at| (at, is_respelled(at)))
            .or_else(|| Some((*self.loose.get(&folded(cell))?, false)))
    }
}
