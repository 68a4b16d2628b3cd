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
    indices: Indices<'a>,
    pub(super) values: Values<'a, T>,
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
        let indices = Indices::Wide(indices);
        Self { indices, values: values.into(), shape: None, dense_shape: None }
    }

    /// Like [`SparseGradient::new`], for the indices that programs use.
    pub fn from_i32(indices: &'a [i32], values: impl Into<Values<'a, T>>) -> Self {
        Self { indices: Indices::Narrow(indices), ..Self::new(&[], values) }
    }

    /// States the shape of the values, whose first dimension is the number of indices.
    #[must_use]
    pub fn shaped(self, shape: impl Into<Shape>) -> Self {
        Self { shape: Some(shape.into()), ..self }
    }

    /// States the shape of the whole tensor, to have it checked against the declared one.
    #[must_use]
    pub fn within(self, dense_shape: impl Into<Shape>) -> Self {
        Self { dense_shape: Some(dense_shape.into()), ..self }
    }

    pub(super) fn indices(&self) -> impl ExactSizeIterator<Item = i64> + use<'a, T> {
        let indices = self.indices;
        let len = match indices {
            Indices::Wide(indices) => indices.len(),
            Indices::Narrow(indices) => indices.len(),
        };
        (0..len).map(move |at| match indices {
            Indices::Wide(indices) => indices[at],
            Indices::Narrow(indices) => indices[at].into(),
        })
    }

    /// The shape of the values.
    pub(super) fn shape(&self, declared: Shape) -> Shape {
        let rows = self.indices().len();
        let known = Some(with_first(declared, rows)).filter(Shape::is_known);
        self.shape.or(known).unwrap_or(Shape::new([rows]))
    }

    /// Checks everything but the values, against a round whose first values had the shape `round`.
    pub(super) fn check(&self, declared: Shape, round: Option<Shape>) -> Result<Shape> {
        let (shape, rows) = (self.shape(declared), self.indices().len());
        if shape.dim(0) != Some(rows) {
            return Err(Error::invalid("indices of shape {} do not go with values of shape {}")
                .shapes(&[rows].into(), &shape));
        }
        shape.check_len(self.values.len())?;
        with_first(shape, 1).len()?;
        if let Some(dense) = self.dense_shape.filter(|&dense| !starts_like(dense, declared)) {
            return Err(
                Error::invalid("expected the dense shape {}, found {}").shapes(&declared, &dense)
            );
        }
        let expected = with_first(round.unwrap_or(declared), Shape::ANY);
        if !if round.is_some() { expected.admits(&shape) } else { starts_like(shape, expected) } {
            return Err(
                Error::invalid("expected values of shape {}, found {}").shapes(&expected, &shape)
            );
        }
        let limits = [Some(declared), self.dense_shape].map(|shape| shape?.dim(0));
        let limit = limits.into_iter().flatten().filter(|&dim| dim != Shape::ANY).min();
        for index in self.indices() {
            if index < 0 {
                return Err(Error::invalid("the index {} is negative").numbers([index]));
            }
            if let Some(limit) = limit.map(|limit| limit as i64).filter(|&limit| index >= limit) {
                return Err(Error::invalid("the index {} is not below {}").numbers([index, limit]));
            }
        }
        Ok(shape)
    }
}

/// Whether `shape` has at least the rank of `declared`, and each of its known dimensions.
fn starts_like(shape: Shape, declared: Shape) -> bool {
    shape.rank() >= declared.rank()
        && declared.dims().zip(shape.dims()).all(|(want, has)| want == Shape::ANY || want == has)
}

/// `shape` with another first dimension. A scalar becomes a vector.
pub(super) fn with_first(shape: Shape, first: usize) -> Shape {
    let mut dims = [first; Shape::MAX_RANK];
    dims.iter_mut().zip(shape.dims()).skip(1).for_each(|(dim, old)| *dim = old);
    Shape::from_slice(&dims[..shape.rank().max(1)]).unwrap_or(shape)
}
