//! A sparse gradient, and the shapes that it must have.

use super::Values;
use crate::{
    error::{Error, Result},
    kernel::Float,
    shape::Shape,
};

/// Some rows of a tensor: one row of values for each index. Indices may be unsorted or repeated.
#[derive(Clone, Copy, Debug)]
pub struct SparseGradient<'a, T> {
    pub(super) layout: Layout<'a>,
    pub(super) values: Values<'a, T>,
}

/// All of a gradient but its values, so that checking it is compiled once for all their types.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout<'a> {
    indices: Indices<'a>,
    shape: Option<Shape>,
    dense_shape: Option<Shape>,
}

#[derive(Clone, Copy, Debug)]
enum Indices<'a> {
    Wide(&'a [i64]),
    Narrow(&'a [i32]),
}

impl<'a, T: Float> SparseGradient<'a, T> {
    /// Rows of the declared shape if that is known, and otherwise one number for each index.
    pub fn new(indices: &'a [i64], values: impl Into<Values<'a, T>>) -> Self {
        Self::of(Indices::Wide(indices), values.into())
    }

    fn of(indices: Indices<'a>, values: Values<'a, T>) -> Self {
        Self { layout: Layout { indices, shape: None, dense_shape: None }, values }
    }

    /// Like [`SparseGradient::new`], for the indices that programs use.
    pub fn from_i32(indices: &'a [i32], values: impl Into<Values<'a, T>>) -> Self {
        Self::of(Indices::Narrow(indices), values.into())
    }

    /// States the shape of the values, whose first dimension is the number of indices.
    #[must_use]
    pub fn shaped(mut self, shape: impl Into<Shape>) -> Self {
        self.layout.shape = Some(shape.into());
        self
    }

    /// States the shape of the whole tensor, to have it checked against the declared one.
    #[must_use]
    pub fn within(mut self, dense_shape: impl Into<Shape>) -> Self {
        self.layout.dense_shape = Some(dense_shape.into());
        self
    }
}

impl Layout<'_> {
    /// The number of indices.
    pub(super) fn len(&self) -> usize {
        match self.indices {
            Indices::Wide(indices) => indices.len(),
            Indices::Narrow(indices) => indices.len(),
        }
    }

    pub(super) fn index(&self, position: usize) -> i64 {
        match self.indices {
            Indices::Wide(indices) => indices[position],
            Indices::Narrow(indices) => indices[position].into(),
        }
    }

    /// The shape of the values.
    pub(super) fn shape(&self, declared: &Shape) -> Shape {
        self.shape.unwrap_or_else(|| {
            let is_known = with_first(declared, 0).is_known();
            with_first(if is_known { declared } else { &Shape::SCALAR }, self.len())
        })
    }

    /// Checks a gradient of so many `values`, against a round whose first had the shape `round`.
    /// Gives the elements in one row.
    pub(super) fn check(
        &self,
        values: usize,
        declared: &Shape,
        round: Option<&Shape>,
    ) -> Result<usize> {
        let (shape, rows) = (&self.shape(declared), self.len());
        if shape.rank() == 0 || shape.at(0) != rows {
            return Err(Error::invalid("indices of shape {} do not go with values of shape {}")
                .shapes(&with_first(&Shape::SCALAR, rows), shape));
        }
        shape.check_len(values)?;
        let (width, dense) =
            (with_first(shape, 1).len()?, self.dense_shape.as_ref().unwrap_or(declared));
        if !starts_like(dense, declared) {
            return Err(
                Error::invalid("expected the dense shape {}, found {}").shapes(declared, dense)
            );
        }
        let expected = &with_first(round.unwrap_or(declared), Shape::ANY);
        if !if round.is_some() { expected.admits(shape) } else { starts_like(shape, expected) } {
            return Err(
                Error::invalid("expected values of shape {}, found {}").shapes(expected, shape)
            );
        }
        // Where the declared one is known, the two agree.
        let limit = dense.dim(0).filter(|&dim| dim != Shape::ANY).map(|dim| dim as i64);
        for position in 0..rows {
            return Err(match (self.index(position), limit) {
                (index @ ..0, _) => Error::invalid("the index {} is negative").numbers([index]),
                (index, Some(limit)) if index >= limit => {
                    Error::invalid("the index {} is not below {}").numbers([index, limit])
                }
                _ => continue,
            });
        }
        Ok(width)
    }
}

/// Whether `shape` has at least the rank of `declared`, and each of its known dimensions.
fn starts_like(shape: &Shape, declared: &Shape) -> bool {
    let agrees = |axis| declared.at(axis) == Shape::ANY || declared.at(axis) == shape.at(axis);
    shape.rank() >= declared.rank() && (0..declared.rank()).all(agrees)
}

/// `shape` with another first dimension. A scalar becomes a vector.
pub(super) fn with_first(shape: &Shape, first: usize) -> Shape {
    let mut shape = *shape;
    shape.set(0, first);
    shape
}
