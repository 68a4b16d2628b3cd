//! Says when rows lie far outside those that a model was trained on, which its scaling shows.
//!
//! A notice names a column if a cell is over 8 deviations from the training mean, or half as far
//! again as training's own went, or if most cells are over 4, as in another unit. A marker that is
//! so far off is read as missing, but one that could be real only if it is twice as far (-99) or 8
//! times (999).
//!
//! A model from an earlier release gives a constant column an effect, and does not record how far
//! its rows went. It predicts as it did, with a notice wherever either may matter.

use tallygrad_core::train::{Dataset, Distance, Examples, Scaling};

use crate::{
    message::{count, counted, listed, quote},
    schema::{Kind, Schema, Target},
};

/// A column whose training rows went farther than so many deviations has that in its schema.
const TAIL: f64 = 6.0;

/// Where one column's numbers lay in training, and where they lie now.
pub struct Range {
    mean: f64,
    deviation: f64,
    /// The deviations past which a number is far.
    reach: f32,
    /// Whether it may have been constant: earlier releases only shifted such a column.
    is_unscaled: bool,
    distance: Distance,
    /// The line of the first cell that is far, and that cell.
    first: Option<(usize, String)>,
    /// The numbers that are not the mean.
    others: usize,
}

impl Range {
    /// One for each of a table's columns that has numbers, if the model shows where they lay.
    pub fn of_columns(schema: &Schema, scaling: Option<&Scaling>) -> Vec<Option<Self>> {
        let mut first = 0;
        let ranges = schema.columns.iter().enumerate().map(|(index, column)| {
            let at = first;
            first += column.kind.width();
            let (mean, deviation) = match (&column.kind, scaling, &schema.target) {
                (Kind::Number { .. }, Some(Scaling::PerFeature { shifts, divisors }), _) => {
                    ((*shifts.get(at)?).into(), (*divisors.get(at)?).into())
                }
                (Kind::Label, _, &Target::Regression { shift, divisor, .. }) if divisor != 1.0 => {
                    (shift, divisor)
                }
                _ => return None,
            };
            let tail = schema.tails.iter().find(|&&[column, _]| column as usize == index);
            let reach = tail.map_or(Distance::REACH, |&[_, tail]| 1.5 * tail as f32);
            let (distance, first, others) = Default::default();
            let is_unscaled = deviation == 1.0 && tail.is_none();
            Some(Self { mean, deviation, reach, is_unscaled, distance, first, others })
        });
        ranges.collect()
    }

    fn scaled(&self, x: f64) -> f32 {
        ((x - self.mean) / self.deviation) as f32
    }

    /// How far a number is, where 1 is the reach.
    pub fn reaches(&self, x: f64) -> f32 {
        self.scaled(x).abs() / self.reach
    }

    pub fn add(&mut self, x: f64, line: usize, cell: &str) {
        self.others += usize::from(x as f32 != self.mean as f32);
        if self.distance.add(self.scaled(x), self.reach) {
            self.first.get_or_insert_with(|| (line, cell.into()));
        }
    }

    pub fn notice(&self, column: &str) -> Option<String> {
        let (Self { mean, distance, .. }, others) = (self, counted(self.others, "row"));
        let mean = *mean as f32;
        if self.deviation as f32 == Scaling::CONSTANT {
            return (self.others > 0).then(|| {
                format!("{column} was constant in training, so it has no effect, though it differs in {others} here")
            });
        }
        // One that came standardised looks the same.
        if self.is_unscaled && self.others > 0 && (mean == 0.0 || mean.abs() > 1e-3) {
            return Some(format!(
                "{column} seems to have been constant in training, at {mean}, and differs in {others} here, whose predictions cannot be trusted; train the model afresh"
            ));
        }
        if let Some(deviations) = distance.shift() {
            return Some(shifted(column, deviations));
        }
        let (line, cell) = self.first.as_ref()?;
        Some(format!(
            "{column} has {} far outside the training range, up to {} deviations from its mean; the first is {} at line {line} (see --missing)",
            counted(distance.far, "cell"),
            rounded(distance.farthest),
            quote(cell)
        ))
    }
}

fn shifted(what: &str, deviations: f32) -> String {
    format!(
        "{what} is far outside the training range, about {} deviations from its mean; is it in another unit?",
        rounded(deviations)
    )
}

fn rounded(deviations: f32) -> String {
    if deviations < 1e9 { count(deviations.round() as usize) } else { format!("{deviations:.0e}") }
}

/// For each of a schema's columns whose `ranges` have a long tail, its index and the deviations. One
/// whose deviation is 1 is listed too, which tells it from an earlier release's constant.
pub fn tails(schema: &Schema, scaling: &Scaling, ranges: &[(usize, [f64; 2])]) -> Vec<[u32; 2]> {
    let columns = Range::of_columns(schema, Some(scaling));
    let tail = |&(index, ends): &(usize, [f64; 2])| {
        let offset = schema.columns[index].kind.offset();
        let [low, high] = ends.map(|end| Some(columns[index].as_ref()?.scaled(end - offset).abs()));
        let tail = f64::from(low?.max(high?));
        (tail > TAIL || columns[index].as_ref()?.is_unscaled)
            .then(|| [index as u32, tail.max(TAIL).ceil() as u32])
    };
    ranges.iter().filter_map(tail).collect()
}

/// The notice of the features that never varied in the training rows, by their names.
pub fn constants(names: Vec<String>) -> Option<String> {
    let (is, it) = if names.len() == 1 { ("is", "it has") } else { ("are", "they have") };
    (!names.is_empty()).then(|| {
        let names = listed(names.into_iter());
        format!("{names} {is} constant in the training rows, so {it} no effect on the model")
    })
}

/// What to say of rows of arrays, by the scaling that they will be given. A pixel that is seldom lit
/// is far whenever it is, so a few far numbers count only among few features.
pub fn of_arrays(rows: &Examples<'static>, scaling: Option<&Scaling<'static>>) -> Option<String> {
    const FEW: usize = 32;
    let distances = rows.clone().scaled(scaling?.clone()).ok()?.distances();
    let mut shifts = distances.iter().enumerate().filter_map(|(at, it)| Some((at, it.shift()?)));
    if let Some((at, deviations)) = shifts.next() {
        let more = crate::message::and_more(shifts.count());
        return Some(shifted(&format!("feature {at} (from 0){more}"), deviations));
    }
    let (at, far) = distances.iter().enumerate().find(|(_, it)| it.far > 0)?;
    (distances.len() <= FEW).then(|| {
        format!(
            "feature {at} (from 0) is far outside the training range in {} of {}, by up to {} deviations from its mean",
            count(far.far),
            counted(rows.rows(), "row"),
            rounded(far.farthest)
        )
    })
}

/// What to say of the standard scaling of arrays, which had 64-bit floats if they are `wide`.
pub fn of_new_arrays(scaling: &Scaling, is_wide: bool) -> Vec<String> {
    let Scaling::PerFeature { shifts, divisors } = scaling else { return Vec::new() };
    let those = |is: &dyn Fn(f32, f32) -> bool| {
        let features = (0..shifts.len()).filter(|&at| is(shifts[at], divisors[at]));
        Vec::from_iter(features.map(|at| format!("feature {at}")))
    };
    let is_coarse = |shift: f32, divisor: f32| match divisor {
        Scaling::CONSTANT => shift.abs() > 1e7,
        _ => shift.abs() > 16384.0 * divisor,
    };
    let coarse = Some(those(&is_coarse)).filter(|it| is_wide && !it.is_empty()).map(|names| {
        let names = listed(names.into_iter());
        format!("a 32-bit float loses the differences in {names}; subtract the large offset before saving the array")
    });
    coarse.into_iter().chain(constants(those(&|_, divisor| divisor == Scaling::CONSTANT))).collect()
}
