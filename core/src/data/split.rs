//! Which rows are held out: whole groups, the latest, or any, but never the last of a class.

use alloc::{vec, vec::Vec};

use super::{Dataset, Examples};
use crate::{
    buffer::Data,
    error::{Error, Result},
    random::{Key, Stream},
};

/// What ties some stored rows together.
#[derive(Clone, Debug, Default)]
pub(super) struct Grouping<'a> {
    groups: Option<Data<'a, u32>>,
    times: Option<Data<'a, f64>>,
}

impl<'a> Examples<'a> {
    /// These examples with a group for each row that they were made of, such as its recording or its
    /// patient. [`Examples::hold_out`] keeps a group on one side. Fails for another number of rows.
    pub fn grouped(mut self, groups: impl Into<Data<'a, u32>>) -> Result<Self> {
        self.grouping.groups = Some(self.one_each("there are {} groups for {} rows", groups)?);
        Ok(self)
    }

    /// These examples with a time for each row that they were made of. [`Examples::hold_out`] takes
    /// the latest rows, or the groups that end last, and keeps equal times on one side. Fails for
    /// another number of rows, or if a time is not finite.
    pub fn timed(mut self, times: impl Into<Data<'a, f64>>) -> Result<Self> {
        let times = self.one_each("there are {} times for {} rows", times)?;
        if let Some(row) = times.iter().position(|time| !time.is_finite()) {
            return Err(Error::invalid("the time of row {} is not finite").numbers([row]));
        }
        self.grouping.times = Some(times);
        Ok(self)
    }

    /// These of the rows that the examples were made of, in this order, as [`Examples::stored_rows`]
    /// numbers them. Fails if there is no such row.
    pub fn select(&self, rows: Vec<u32>) -> Result<Self> {
        let all = self.stored_len();
        match rows.iter().find(|&&row| row as usize >= all) {
            Some(&row) => {
                Err(Error::invalid("there is no row {} among {}").numbers([row as usize, all]))
            }
            None => Ok(self.listing(rows)),
        }
    }

    /// The rows of each class, or those in which each output's label is 1. A regression has none.
    pub fn class_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.classes()];
        for class in self.stored_rows().flat_map(|row| self.classes_of(row)) {
            counts.get_mut(class).into_iter().for_each(|count| *count += 1);
        }
        counts
    }

    /// What [`Examples::grouped`] was given.
    pub fn groups(&self) -> Option<&[u32]> {
        self.grouping.groups.as_deref()
    }

    /// What [`Examples::timed`] was given.
    pub fn times(&self) -> Option<&[f64]> {
        self.grouping.times.as_deref()
    }

    fn one_each<T>(&self, error: &'static str, all: impl Into<Data<'a, T>>) -> Result<Data<'a, T>> {
        match all.into() {
            all if all.len() == self.stored_len() => Ok(all),
            all => Err(Error::invalid(error).numbers([all.len(), self.stored_len()])),
        }
    }

    /// [`Examples::split`], but it follows the groups and times, and every class keeps a row among
    /// the rest. It holds out as near to `rows` as that allows. Both parts keep the groups and times.
    ///
    /// Fails if there are fewer rows than that, or if none can be spared.
    pub fn hold_out(&self, rows: usize, seed: u64) -> Result<(Self, Self)> {
        let (rest, held) = self.split(rows, seed)?;
        let Grouping { groups, times } = &self.grouping;
        let is_plain = groups.is_none() && times.is_none();
        if rows == 0 || rest.rows() == 0 {
            return Ok((rest, held));
        }
        let order = rest.stored_rows().chain(held.stored_rows()).map(|row| row as u32);
        let order = Vec::from_iter(order);
        let mut choice = Choice::new(self, &order, rows);
        if is_plain {
            // The copies of a row that was selected several times stay together.
            let mut copies = vec![0_u32; self.stored_len()];
            order.iter().for_each(|&row| copies[row as usize] += 1);
            for &row in order.iter().rev() {
                if choice.held < rows && !choice.is_held[row as usize] {
                    choice.offer(&vec![row; copies[row as usize] as usize]);
                }
            }
        } else {
            let (members, starts) = self.grouping.units(&order, seed);
            let units = || starts.iter().map(|unit| &members[unit.clone()]);
            // A group that is too large is passed over, but the latest rows have no gap.
            for unit in units() {
                if choice.comes_nearer(unit) || times.is_some() && choice.held == 0 {
                    choice.offer(unit);
                } else if times.is_some() {
                    break;
                }
            }
            if choice.held == 0
                && let Some(smallest) =
                    units().filter(|unit| choice.can_spare(unit)).min_by_key(|unit| unit.len())
            {
                choice.offer(smallest);
            }
        }
        if choice.held == 0 {
            return Err(Error::invalid(match (groups, times) {
                (Some(_), _) => {
                    "no group can be held out: each has all the rows of some class, or is the only one"
                }
                (_, Some(_)) => {
                    "no time can be held out: each has all the rows of some class, or is the only one"
                }
                _ => "no row can be held out: each is the only one of its class",
            }));
        }
        let (held, rest) = order.iter().partition(|&&row| choice.is_held[row as usize]);
        Ok((self.listing(rest), self.listing(held)))
    }

    /// [`Examples::hold_out`] for a `share` of the rows, rounded down, but at least one. Fails as
    /// that does, or unless the share is above 0 and below 1 and there are two rows.
    pub fn hold_out_share(&self, share: f64, seed: u64) -> Result<(Self, Self)> {
        if !(share > 0.0 && share < 1.0) {
            return Err(Error::invalid("the share to hold out must be above 0 and below 1"));
        }
        if self.rows() < 2 {
            return Err(Error::invalid("there are too few rows to hold any out"));
        }
        // 0.29 of 100 is just under 29.
        let rows = (self.rows() as f64 * share + 1e-6) as usize;
        self.hold_out(rows.clamp(1, self.rows() - 1), seed)
    }
}

impl Grouping<'_> {
    /// `rows` with those that go together side by side, and where each such unit is, in the order
    /// in which they are offered. How the groups are numbered makes no difference.
    fn units(&self, rows: &[u32], seed: u64) -> (Vec<u32>, Vec<core::ops::Range<usize>>) {
        let time = |row: u32| self.times.as_ref().map(|times| ordered(times[row as usize]));
        let group = |row: u32| self.groups.as_ref().map(|groups| groups[row as usize].into());
        let keyed = rows.iter().map(|&row| (group(row).or(time(row)).unwrap_or(0), row));
        let mut keyed = Vec::<(u64, u32)>::from_iter(keyed);
        keyed.sort_unstable();
        let members = Vec::from_iter(keyed.iter().map(|&(_, row)| row));

        // A unit is known by its first row.
        let (mut ranked, mut places, mut start) = (Vec::new(), Vec::new(), 0);
        places.resize(rows.iter().max().map_or(0, |&last| last as usize + 1), 0..0);
        for unit in keyed.chunk_by(|a, b| a.0 == b.0) {
            let (first, latest) = (unit[0].1, unit.iter().filter_map(|&(_, row)| time(row)).max());
            let random = Key::new(seed, Stream::Split).fold(1).bits(first.into());
            ranked.push((latest.map_or(random, |latest| !latest), first));
            places[first as usize] = start..start + unit.len();
            start += unit.len();
        }
        ranked.sort_unstable();
        (members, ranked.iter().map(|&(_, first)| places[first as usize].clone()).collect())
    }
}

/// An integer that sorts as `time` does.
fn ordered(time: f64) -> u64 {
    // Adding zero makes one time of 0 and -0.
    let bits = (time + 0.0).to_bits();
    if bits >> 63 == 1 { !bits } else { bits | 1 << 63 }
}

/// The rows that have been held out so far.
struct Choice<'e, 'a> {
    examples: &'e Examples<'a>,
    is_held: Vec<bool>,
    held: usize,
    wanted: usize,
    /// The rows of each class that are not held. It is empty for a regression.
    left: Vec<usize>,
}

impl<'e, 'a> Choice<'e, 'a> {
    fn new(examples: &'e Examples<'a>, rows: &[u32], wanted: usize) -> Self {
        let (is_held, left) = (vec![false; examples.stored_len()], vec![0; examples.classes()]);
        let mut choice = Self { examples, is_held, held: 0, wanted, left };
        choice.count(rows, 1);
        choice
    }

    fn comes_nearer(&self, unit: &[u32]) -> bool {
        (self.held + unit.len()).abs_diff(self.wanted) < self.held.abs_diff(self.wanted)
    }

    /// Holds a unit out, if more rows are wanted and it can be spared.
    fn offer(&mut self, unit: &[u32]) {
        if self.held < self.wanted && self.can_spare(unit) {
            self.count(unit, -1);
            self.held += unit.len();
            unit.iter().for_each(|&row| self.is_held[row as usize] = true);
        }
    }

    fn can_spare(&mut self, unit: &[u32]) -> bool {
        let keeps_classes = self.count(unit, -1);
        self.count(unit, 1);
        keeps_classes && self.held + unit.len() < self.examples.rows()
    }

    /// Changes the counts of these rows' classes, and says whether none came to zero.
    fn count(&mut self, rows: &[u32], change: isize) -> bool {
        let mut are_left = true;
        for class in rows.iter().flat_map(|&row| self.examples.classes_of(row as usize)) {
            if let Some(left) = self.left.get_mut(class) {
                *left = left.wrapping_add_signed(change);
                are_left &= *left > 0;
            }
        }
        are_left
    }
}
