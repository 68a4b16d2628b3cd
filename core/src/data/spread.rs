//! Where features lie: the scaling that centres some rows, and how far other rows are from that.

use alloc::{vec, vec::Vec};

use super::{
    Dataset, Examples, Scaling,
    categories::{Cell, Field},
};
use crate::kernel::scale::Row;

impl Scaling<'_> {
    /// The divisor of a feature that never varied in training. No weight has learned what to make of
    /// another value, so any value comes out as good as zero.
    pub const CONSTANT: f32 = 1e30;
}

/// How far one feature's values lie from its mean in training, in standard deviations.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Distance {
    /// The values so far.
    pub rows: usize,
    /// Those past the reach.
    pub far: usize,
    /// The largest distance.
    pub farthest: f32,
    outside: usize,
    total: f64,
}

impl Distance {
    /// The reach of a feature, unless its training rows are known to have gone farther.
    pub const REACH: f32 = 8.0;
    /// At most a sixteenth of any training rows are farther than this.
    const OUTSIDE: f32 = 4.0;

    /// Counts a value that has been scaled, and says whether it is past `reach`.
    pub fn add(&mut self, scaled: f32, reach: f32) -> bool {
        let distance = scaled.abs();
        self.rows += 1;
        if distance > Self::OUTSIDE {
            self.outside += 1;
            self.total += f64::from(distance);
            self.far += usize::from(distance > reach);
        }
        self.farthest = self.farthest.max(distance);
        distance > reach
    }

    /// If most values are far off, as in another unit, their mean distance.
    pub fn shift(&self) -> Option<f32> {
        (self.rows >= 5 && 2 * self.outside > self.rows)
            .then(|| (self.total / self.outside as f64) as f32)
    }
}

impl Examples<'_> {
    /// The scaling that gives each feature a mean of 0 and a variance of 1 over these examples. A
    /// feature that never varies gets the divisor [`Scaling::CONSTANT`].
    pub fn standard_scaling(&self) -> Scaling<'static> {
        let _mode = crate::FloatMode::standard();
        let shifts =
            Vec::from_iter(self.means(&vec![0.0; self.width()], |x| x).map(|it| it as f32));
        let deviations = self.means(&shifts, |x| x * x).map(|variance| libm::sqrt(variance) as f32);
        let constant = if self.rows() > 0 { Scaling::CONSTANT } else { 1.0 };
        let divisors =
            Vec::from_iter(deviations.map(|sd| if sd.is_normal() { sd } else { constant }));
        Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() }
    }

    /// How far each feature lies from the rows that its scaling was fitted to. There are none unless
    /// that has shifts, and a category has no distance.
    pub fn distances(&self) -> Vec<Distance> {
        let Scaling::PerFeature { shifts, divisors } = self.scaling() else { return Vec::new() };
        let (mut distances, places) = (vec![Distance::default(); self.width()], self.places());
        self.each_row(|row| {
            for (stored, &(at, field)) in places.iter().enumerate() {
                if let Field::Number = field {
                    distances[at]
                        .add((row.get(stored) - shifts[at]) / divisors[at], Distance::REACH);
                }
            }
        });
        distances
    }

    /// For each feature, the mean over the rows of `term(x - shift)`.
    fn means(&self, shifts: &[f32], term: impl Fn(f64) -> f64) -> impl Iterator<Item = f64> {
        let term = |x: f32, shift: f32| term(f64::from(x) - f64::from(shift));
        let mut sums = vec![0.0; self.width()];
        if self.fields().is_none() {
            self.each_row(|row| {
                let pairs = sums.iter_mut().zip(shifts);
                match row {
                    Row::Floats(row) => {
                        pairs.zip(row).for_each(|((sum, &s), &x)| *sum += term(x, s))
                    }
                    Row::Bytes(row) => {
                        pairs.zip(row).for_each(|((sum, &s), &x)| *sum += term(x.into(), s));
                    }
                }
            });
        } else {
            // A category's features have three values, so its rows only need counting.
            let (places, mut hot) = (self.places(), vec![0_u32; self.width()]);
            let mut filled = vec![0_u32; places.len()];
            self.each_row(|row| {
                for (stored, &(at, field)) in places.iter().enumerate() {
                    match field.cell(row.get(stored)) {
                        Cell::Number(x) => sums[at] += term(x, shifts[at]),
                        Cell::Hot(index) => hot[at + index] += 1,
                        Cell::Filled(_) => filled[stored] += 1,
                    }
                }
            });
            for (&(first, field), filled) in places.iter().zip(filled) {
                let Field::Category(fill) = field else { continue };
                for (at, &fill) in (first..).zip(fill.iter()) {
                    let cold = self.rows() as u32 - hot[at] - filled;
                    let terms = [(hot[at], 1.0), (cold, 0.0), (filled, fill)];
                    sums[at] = terms.iter().map(|&(n, x)| f64::from(n) * term(x, shifts[at])).sum();
                }
            }
        }
        let rows = self.rows().max(1) as f64;
        sums.into_iter().map(move |sum| sum / rows)
    }

    /// Each stored number's first feature, and its field.
    fn places(&self) -> Vec<(usize, &Field<'_>)> {
        let Some(fields) = self.fields() else {
            return (0..self.width()).map(|at| (at, &Field::Number)).collect();
        };
        let mut end = 0;
        Vec::from_iter(fields.iter().map(|field| {
            end += field.width();
            (end - field.width(), field)
        }))
    }

    /// Passes the stored rows in order. They are shuffled, so several are fetched at once.
    fn each_row(&self, mut each: impl FnMut(Row<'_>)) {
        let (mut rows, mut some) = (self.stored_rows().map(|row| self.features(row)), Vec::new());
        while rows.len() > 0 {
            some.extend(rows.by_ref().take(16).inspect(|row| row.prefetch()));
            some.drain(..).for_each(&mut each);
        }
    }
}
