//! Moves the rows of a model's first layer and the columns of its last, for data in another order.

use alloc::{borrow::Cow, vec::Vec};

use super::ModelFile;
use crate::{
    buffer::zeros,
    compiler::ends::{Axis, ends},
    error::Result,
    ops::ensure,
    shape::Shape,
};

/// Where a model's features and outputs were in the model that it starts from. By default they are
/// in the same places. See [`ModelFile::take_model`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Places {
    /// For each feature, its index in the other model, or `None` for a new one, whose weights are zero.
    pub features: Option<Vec<Option<usize>>>,
    /// The same for each output.
    pub outputs: Option<Vec<Option<usize>>>,
}

/// A model's tensors in their new shapes.
pub(super) struct Arranged<'a> {
    pub(super) tensors: Vec<Tensor<'a>>,
    /// Whether the features, and whether the outputs, are in their new places.
    pub(super) has_moved: [bool; 2],
}

pub(super) struct Tensor<'a> {
    pub(super) name: &'a str,
    pub(super) dims: Vec<usize>,
    pub(super) values: Cow<'a, [f32]>,
}

impl Places {
    pub(super) fn arrange<'a>(&self, source: &'a ModelFile) -> Result<Arranged<'a>> {
        let parameters = source.model.parameters();
        Shape::new([parameters.elements()]).check_len(source.weights.len())?;
        let mut tensors = Vec::from_iter(parameters.iter().map(|it| Tensor {
            name: &it.name,
            dims: it.shape.dims().collect(),
            values: source.weights[it.range.clone()].into(),
        }));
        let mut follow = |places: &Option<Vec<_>>, axes: Option<Vec<Axis<'_>>>| -> Result<bool> {
            let (Some(places), Some(axes)) = (places, axes) else { return Ok(false) };
            for (parameter, axis) in axes {
                let mut named = tensors.iter_mut().filter(|it| it.name == parameter.name);
                named.try_for_each(|tensor| tensor.select(axis, places))?;
            }
            Ok(true)
        };
        let ends = ends(source.model.prediction(), parameters);
        let has_moved =
            [follow(&self.features, ends.features)?, follow(&self.outputs, ends.outputs)?];
        Ok(Arranged { tensors, has_moved })
    }
}

impl Tensor<'_> {
    /// Makes each index of `axis` what its place was.
    fn select(&mut self, axis: usize, places: &[Option<usize>]) -> Result<()> {
        let len = self.dims[axis];
        let is_within = places.iter().flatten().all(|&place| place < len);
        ensure!(is_within, "{} has no place past {len}", self.name);
        let [before, after] =
            [&self.dims[..axis], &self.dims[axis + 1..]].map(|it| it.iter().product::<usize>());
        let mut values = zeros(places.len().saturating_mul(before * after))?;
        for (at, new) in values.chunks_mut(after.max(1)).enumerate() {
            if let Some(place) = places[at % places.len()] {
                let start = (at / places.len() * len + place) * after;
                new.copy_from_slice(&self.values[start..start + after]);
            }
        }
        (self.dims[axis], self.values) = (places.len(), values.into());
        Ok(())
    }
}
