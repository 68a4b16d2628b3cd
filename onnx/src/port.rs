//! A model's inputs and outputs, as its file declares them.

use std::fmt;

use crate::{Element, proto};

/// An input or an output. It displays as `x f32[batch, 1, 32, 20]`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// The type of its elements.
    pub element: Element,
    /// Its dimensions, the batch among them, if the file gives its rank.
    pub dims: Option<Vec<Dim>>,
    /// Whether a recurrent layer takes its first axis for time, or for its directions.
    pub(crate) is_time_major: bool,
}

/// A dimension of a [`Port`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Dim {
    /// Always this.
    Fixed(usize),
    /// Any size, but the same wherever it has this name.
    Named(String),
    /// Any size.
    Unknown,
}

impl Port {
    pub(crate) fn new(name: &str, element: Element, dims: Option<Vec<Dim>>) -> Self {
        Self { name: name.into(), element, dims, is_time_major: false }
    }

    pub(crate) fn of(info: &proto::ValueInfo) -> Self {
        let ty = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
        let dim = |dim: &proto::Dimension| match (dim.value.map(usize::try_from), &dim.param) {
            (Some(Ok(size)), _) => Dim::Fixed(size),
            (_, Some(name)) if !name.is_empty() => Dim::Named(name.clone()),
            _ => Dim::Unknown,
        };
        let dims = ty.and_then(|ty| Some(ty.shape.as_ref()?.dim.iter().map(dim).collect()));
        Self::new(&info.name, Element::of(ty.map_or(0, |ty| ty.elem_type)), dims)
    }

    pub(crate) fn declaration(&self) -> proto::ValueInfo {
        let dim = |dim: &Dim| proto::Dimension {
            value: if let Dim::Fixed(size) = dim { Some(*size as i64) } else { None },
            param: if let Dim::Named(name) = dim { Some(name.clone()) } else { None },
            ..Default::default()
        };
        let shape =
            self.dims.as_ref().map(|dims| proto::Shape { dim: dims.iter().map(dim).collect() });
        let tensor = Some(proto::TensorType { elem_type: self.element.code(), shape });
        let ty = Some(proto::Type { tensor, ..Default::default() });
        proto::ValueInfo { name: self.name.clone(), ty, ..Default::default() }
    }

    pub(crate) fn admits(&self, shape: &[usize]) -> bool {
        let fits = |(dim, size): (&Dim, &usize)| !matches!(dim, Dim::Fixed(own) if own != size);
        self.dims
            .as_ref()
            .is_none_or(|it| it.len() == shape.len() && it.iter().zip(shape).all(fits))
    }

    /// What a dimension with no name is known by: its input and its axis, as `x.1`.
    pub(crate) fn dim_name(&self, axis: usize) -> String {
        format!("{}.{axis}", self.name)
    }

    /// The shape of one row of an input, with the sizes in `dims`, which are those of
    /// [`Options::dims`](crate::Options::dims). Data must give a size that is `None`.
    pub fn row(&self, dims: &[(String, usize)]) -> Vec<Option<usize>> {
        let Some(own) = &self.dims else { return vec![None] };
        let given = |name: &str| dims.iter().find(|it| it.0 == name).map(|it| it.1);
        let size = |(axis, dim): (usize, &Dim)| match dim {
            Dim::Fixed(size) => Some(*size),
            Dim::Named(name) => given(name),
            Dim::Unknown => given(&self.dim_name(axis)),
        };
        own.iter().enumerate().filter(|it| it.0 != self.batch_axis()).map(size).collect()
    }

    /// The axis of an input that holds the rows: one with `batch` in its name, or else the first,
    /// unless a recurrent layer takes that for time.
    pub(crate) fn batch_axis(&self) -> usize {
        let is_batch =
            |dim: &Dim| matches!(dim, Dim::Named(it) if it.to_lowercase().contains("batch"));
        let has_second = self.dims.as_ref().is_some_and(|dims| dims.len() > 1);
        self.dims
            .iter()
            .flatten()
            .position(is_batch)
            .unwrap_or(usize::from(self.is_time_major && has_second))
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.element)?;
        let Some(dims) = &self.dims else { return Ok(()) };
        write!(f, "[{}]", Vec::from_iter(dims.iter().map(Dim::to_string)).join(", "))
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Named(name) => name.fmt(f),
            Self::Unknown => f.write_str("?"),
        }
    }
}
