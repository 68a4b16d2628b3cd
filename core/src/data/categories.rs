//! Rows in which a category takes one number, and becomes its features only in a batch.

use alloc::vec::Vec;

use crate::{
    buffer::Data,
    error::{Error, Result},
};

/// One of the numbers in a row of [`Examples::expanded`](super::Examples::expanded).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Field<'a> {
    /// One feature.
    Number,
    /// The index of a category, which becomes a feature for each: 1 for its own, and 0 for the others.
    /// A number that is no index, such as NaN, becomes these features.
    Category(Data<'a, f32>),
}

/// A stored number, with the features that it stands for.
pub(super) enum Cell<'a> {
    Number(f32),
    /// Which feature is 1.
    Hot(usize),
    Filled(&'a [f32]),
}

impl Field<'_> {
    pub(super) fn width(&self) -> usize {
        match self {
            Self::Number => 1,
            Self::Category(fill) => fill.len(),
        }
    }

    pub(super) fn cell(&self, x: f32) -> Cell<'_> {
        match self {
            Self::Number => Cell::Number(x),
            Self::Category(fill) if x >= 0.0 && (x as usize) < fill.len() => Cell::Hot(x as usize),
            Self::Category(fill) => Cell::Filled(fill),
        }
    }
}

/// The features that `fields` give, which must be one for each of so many `stored` numbers.
pub(super) fn width(fields: &[Field<'_>], stored: usize) -> Result<usize> {
    if fields.len() != stored {
        return Err(
            Error::invalid("there are {} fields for rows of {}").numbers([fields.len(), stored])
        );
    }
    let widths = Vec::from_iter(fields.iter().map(Field::width));
    if widths.contains(&0) {
        return Err(Error::invalid("a field of categories needs at least one"));
    }
    crate::Shape::new([widths.into_iter().fold(0, usize::saturating_add)]).len()
}

pub(super) fn expand(fields: &[Field<'_>], row: impl Fn(usize) -> f32, mut out: &mut [f32]) {
    for (at, field) in fields.iter().enumerate() {
        let features;
        (features, out) = out.split_at_mut(field.width());
        match field.cell(row(at)) {
            Cell::Number(x) => features[0] = x,
            Cell::Hot(index) => {
                features.fill(0.0);
                features[index] = 1.0;
            }
            Cell::Filled(fill) => features.copy_from_slice(fill),
        }
    }
}
