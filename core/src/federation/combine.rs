//! How a round's updates become one. The order in which they come changes no bit.

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};

use crate::{
    buffer::{room, zeros},
    error::{Code, Error, Result},
};

/// How a round's updates become one.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Aggregate {
    /// Their mean, each weighted by its rows. The sum is exact, so that their order changes no bit. That
    /// takes 16 bytes for each trained weight.
    Mean,
    /// For each weight, the median of their changes to it. Rows do not count.
    Median,
    /// For each weight, the mean of their changes without this share of the lowest, and as many of
    /// the highest. It must be below a half. Rows do not count.
    Trimmed(f32),
}

/// One worker's part of a round, for [`Run::combine`](crate::wire::Run::combine).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Update<'a> {
    /// The worker.
    pub name: &'a str,
    /// The rows behind it.
    pub rows: u32,
    /// `old - new` for each trained weight, in order, and then the new values of the model's state.
    pub values: &'a [f32],
}

/// The user's own way to make one update of many.
pub(crate) type OwnCombine = Box<dyn FnMut(&[Update<'_>], &mut [f32]) -> Result<()> + Send>;

/// A mean that hides each site. It is behind a trait so that a run without privacy links none of that.
pub(crate) trait PrivateMean: Send {
    /// Readies it for updates of `len` elements from a `population`, and gives the words of its mechanism.
    fn prepare(&mut self, len: usize, population: usize, rounds_done: u32) -> Result<[u32; 8]>;

    fn bytes(&self) -> usize;

    /// Whether this site is in the round.
    fn samples(&self, name: &str) -> bool;

    fn add(&mut self, name: &str, update: &[f32]) -> Result<()>;

    /// The sums of the round's [clipped](super::fixed::clipped) updates.
    fn sums(&mut self) -> &mut [i64];

    /// The norm that those are clipped to.
    fn clip(&self) -> f32;

    /// How many of a `population` every round samples, but for a chance of a thousandth of delta.
    fn least_sample(&self, population: usize) -> usize;

    /// Ends the round, which is charged for.
    fn release(&mut self, mean: &mut [f32]) -> Result<()>;
}

/// It takes finite vectors of one length.
pub(super) enum Combine {
    /// A sum of integers is exact, and so the same in any order.
    Sum { sums: Vec<i128>, rows: u64 },
    /// The updates, end to end, and the share to trim.
    Kept { updates: Vec<f32>, share: f32 },
    /// Each worker's rows and update, by its name.
    Own(BTreeMap<String, (u32, Vec<f32>)>, OwnCombine),
}

/// The integer that stands for 1. A term of at least 2^-32 loses nothing.
const ONE: f32 = (1_u64 << 56) as f32;
/// So many terms as a run has members, of at most this, fit in a sum.
const LARGEST: f32 = (1_u64 << 50) as f32;

impl Combine {
    /// For updates of `len` elements, of which a round has at `most` so many.
    pub(super) fn new(aggregate: Aggregate, len: usize, most: usize) -> Result<Self> {
        let share = match aggregate {
            Aggregate::Mean => return Ok(Self::Sum { sums: zeros(len)?, rows: 0 }),
            Aggregate::Median => 0.5,
            Aggregate::Trimmed(share) if (0.0..0.5).contains(&share) => share,
            Aggregate::Trimmed(_) => {
                return Err(Error::invalid("the share to trim must be at least 0 and below 0.5"));
            }
        };
        Ok(Self::Kept { updates: room(len.saturating_mul(most))?, share })
    }

    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Sum { sums, .. } => size_of_val(&sums[..]),
            Self::Kept { updates, .. } => 4 * updates.capacity(),
            Self::Own(..) => 0,
        }
    }

    /// Takes an update that has the weight of so many `rows`, or refuses it whole.
    pub(super) fn add(&mut self, name: &str, update: &[f32], rows: u32) -> Result<()> {
        match self {
            Self::Sum { sums, rows: all } => {
                let terms = update.iter().map(|&it| it * rows as f32);
                if terms.clone().any(|it| it.abs() > LARGEST) {
                    return Err(Error::new(
                        Code::ResourceExhausted,
                        "its update is huge: too large to be summed",
                    ));
                }
                sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += (term * ONE) as i128);
                *all += u64::from(rows);
            }
            Self::Kept { updates, .. } => updates.extend_from_slice(update),
            Self::Own(updates, _) => {
                let mut kept = room(update.len())?;
                kept.extend_from_slice(update);
                updates.insert(name.into(), (rows, kept));
            }
        }
        Ok(())
    }

    /// Writes what a round's updates come to. It must have one.
    pub(super) fn write(&mut self, combined: &mut [f32]) -> Result<()> {
        match self {
            Self::Own(updates, combine) => {
                let updates = updates.iter().map(|(name, (rows, values))| Update {
                    name,
                    rows: *rows,
                    values,
                });
                combined.fill(0.0);
                combine(&Vec::from_iter(updates), combined)?;
            }
            Self::Sum { sums, rows } => {
                combined
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(to, sum)| *to = *sum as f32 / ONE / *rows as f32);
            }
            Self::Kept { updates, share } => {
                let (len, mut column) = (combined.len(), Vec::new());
                for (at, to) in combined.iter_mut().enumerate() {
                    column.clear();
                    column.extend(updates[at..].iter().step_by(len));
                    column.sort_unstable_by(f32::total_cmp);
                    let cut = ((*share * column.len() as f32) as usize).min((column.len() - 1) / 2);
                    let middle = &column[cut..column.len() - cut];
                    *to = (middle.iter().map(|&it| f64::from(it)).sum::<f64>()
                        / middle.len() as f64) as f32;
                }
            }
        }
        Ok(())
    }

    pub(super) fn clear(&mut self) {
        match self {
            Self::Sum { sums, rows } => (_, *rows) = (sums.fill(0), 0),
            Self::Kept { updates, .. } => updates.clear(),
            Self::Own(updates, _) => updates.clear(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn combined(aggregate: Aggregate, updates: &[(f32, u32)]) -> f32 {
        let (mut combine, mut result) = (Combine::new(aggregate, 1, updates.len()).unwrap(), [0.0]);
        updates.iter().for_each(|&(update, rows)| combine.add("", &[update], rows).unwrap());
        combine.write(&mut result).unwrap();
        result[0]
    }

    #[test]
    fn a_mean_is_exact_in_any_order() {
        let mut updates = [(1e9, 1), (3e-4, 2), (-1e9, 1)];
        for _ in 0..3 {
            updates.rotate_left(1);
            assert_eq!(combined(Aggregate::Mean, &updates), 1.5e-4);
        }
    }

    #[test]
    fn the_ends_are_left_out_whatever_rows_they_claim() {
        let updates = [(7.0, 1), (1e9, 1000), (1.0, 1), (-5.0, 1), (4.0, 1)];
        assert_eq!(combined(Aggregate::Median, &updates), 4.0);
        assert_eq!(combined(Aggregate::Median, &updates[..4]), 4.0);
        assert_eq!(combined(Aggregate::Trimmed(0.2), &[&updates[..4], &[(1.0, 1)]].concat()), 3.0);
    }
}
