//! The dimensions of a tensor.

use core::fmt;

/// The dimensions of a row-major tensor, outermost first. A dimension may be [`Shape::ANY`].
///
/// ```
/// use tallygrad_core::Shape;
///
/// let batch = Shape::new([Shape::ANY, 64]);
/// assert!(batch.admits(&Shape::new([32, 64])));
/// assert_eq!(batch.with_rows(32).elements(), Some(2048));
/// ```
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    // 32 bits a dimension keeps errors and tables small, and limits equal on every target.
    dims: [u32; Self::MAX_RANK],
    rank: u32,
}

// Sizes count up from 0, and multiples of the row count down from the largest number.
const ANY: u32 = u32::MAX;
const TOO_LARGE: u32 = 1 << 31;
const MAX_MULTIPLE: usize = 1 << 24;

impl Shape {
    /// The most dimensions that a tensor can have.
    pub const MAX_RANK: usize = 8;
    /// The most elements that a tensor can have.
    pub const MAX_ELEMENTS: usize = i32::MAX as usize;
    /// A dimension that is not known yet. In a program it stands for the batch's row count.
    pub const ANY: usize = usize::MAX;
    /// The shape of a single number.
    pub const SCALAR: Self = Self::new([]);

    /// The dimension that is so many `times` the row count, which may be up to 2^24. A program's
    /// `[Shape::ANY, 4, 8]` can be reshaped to `[Shape::rows(4), 8]`, and back.
    pub const fn rows(times: usize) -> usize {
        match times {
            0 => 0,
            1..=MAX_MULTIPLE => Self::ANY - (times - 1),
            _ => TOO_LARGE as usize,
        }
    }

    /// Undoes [`Shape::rows`].
    pub(crate) const fn multiple(dim: usize) -> Option<usize> {
        if Self::is_fixed(dim) { None } else { Some(Self::ANY - dim + 1) }
    }

    /// Whether a dimension is the same at every row count.
    pub(crate) const fn is_fixed(dim: usize) -> bool {
        dim <= Self::ANY - MAX_MULTIPLE
    }

    /// A shape whose rank is known when compiling.
    pub const fn new<const RANK: usize>(dims: [usize; RANK]) -> Self {
        const { assert!(RANK <= Self::MAX_RANK, "a shape has at most 8 dimensions") };
        Self::truncated(&dims)
    }

    /// A shape of any rank, or `None` above [`Shape::MAX_RANK`].
    pub const fn from_slice(dims: &[usize]) -> Option<Self> {
        if dims.len() <= Self::MAX_RANK { Some(Self::truncated(dims)) } else { None }
    }

    const fn truncated(dims: &[usize]) -> Self {
        let mut shape = Self { dims: [0; Self::MAX_RANK], rank: 0 };
        while shape.rank() < dims.len() && shape.rank() < Self::MAX_RANK {
            shape.dims[shape.rank()] = pack(dims[shape.rank()]);
            shape.rank += 1;
        }
        shape
    }

    /// The number of dimensions.
    pub const fn rank(&self) -> usize {
        self.rank as usize
    }

    /// The dimensions, outermost first.
    pub fn dims(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + '_ {
        self.packed().iter().map(|&dim| unpack(dim))
    }

    /// One dimension, or `None` past the last.
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn dim(&self, axis: usize) -> Option<usize> {
        (axis < self.rank()).then(|| self.at(axis))
    }

    /// One dimension, or 1 past the last.
    pub(crate) fn at(&self, axis: usize) -> usize {
        if axis < self.rank() { unpack(self.dims[axis % Self::MAX_RANK]) } else { 1 }
    }

    /// The dimension so many before the last, or 1 before the first, as in broadcasting.
    pub(crate) fn before_last(&self, count: usize) -> usize {
        self.at(self.rank().wrapping_sub(count + 1))
    }

    /// Changes a dimension, or adds one after the last. Says whether the rank allowed that.
    pub(crate) fn set(&mut self, axis: usize, dim: usize) -> bool {
        let Some(place) = self.dims.get_mut(axis) else { return false };
        (*place, self.rank) = (pack(dim), self.rank.max(axis as u32 + 1));
        true
    }

    /// Adds a dimension after the last. Says whether the rank allowed that.
    pub(crate) fn push(&mut self, dim: usize) -> bool {
        self.set(self.rank(), dim)
    }

    /// The shape that has only the `chosen` axes.
    pub(crate) fn only(&self, chosen: impl Fn(usize) -> bool) -> Self {
        let mut shape = Self::SCALAR;
        (0..self.rank())
            .filter(|&axis| chosen(axis))
            .for_each(|axis| _ = shape.push(self.at(axis)));
        shape
    }

    /// The length of one axis that has all its elements.
    #[cfg(feature = "alloc")]
    pub(crate) fn as_one_axis(&self) -> usize {
        self.elements().unwrap_or(Self::rows(self.per_row()))
    }

    /// The elements for each row, or [`usize::MAX`] if they are too many.
    pub(crate) fn per_row(&self) -> usize {
        self.with_rows(1).elements().unwrap_or(usize::MAX)
    }

    /// The number of elements, or `None` if a dimension is unknown or the product is above
    /// [`Shape::MAX_ELEMENTS`].
    pub fn elements(&self) -> Option<usize> {
        let product = self.packed().iter().try_fold(1_u32, |product, &dim| {
            if dim < TOO_LARGE { product.checked_mul(dim) } else { None }
        })?;
        Some(product as usize).filter(|&product| product <= Self::MAX_ELEMENTS)
    }

    /// Whether `other` has this rank and agrees on every dimension that is known here.
    pub fn admits(&self, other: &Self) -> bool {
        self.rank == other.rank
            && self.packed().iter().zip(other.packed()).all(|(&a, &b)| a == ANY || a == b)
    }

    /// Whether some tensor could have both shapes.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let agree = |(&a, &b)| a == ANY || b == ANY || a == b;
        self.rank == other.rank && self.packed().iter().zip(other.packed()).all(agree)
    }

    /// Whether no dimension is unknown.
    pub fn is_known(&self) -> bool {
        self.packed().iter().all(|&dim| dim <= TOO_LARGE)
    }

    /// Whether a program can have a tensor of this shape: the row count at most once, and no stride
    /// too large even where another dimension is zero.
    pub(crate) fn is_valid(&self) -> bool {
        let sizes = self.dims().map(|dim| Self::multiple(dim).unwrap_or(dim).max(1));
        sizes.fold(1, usize::saturating_mul) <= Self::MAX_ELEMENTS
            && self.dims().filter(|&dim| !Self::is_fixed(dim)).count() <= 1
    }

    /// This shape at a row count of `rows`, which every unknown dimension then is.
    #[must_use]
    #[cfg_attr(target_os = "none", inline(never))]
    pub fn with_rows(mut self, rows: usize) -> Self {
        for dim in self.dims.iter_mut().filter(|dim| **dim > TOO_LARGE) {
            let times = dim.wrapping_neg() as usize;
            *dim = match Self::multiple(rows) {
                Some(rows) => pack(Self::rows(rows.saturating_mul(times))),
                None => pack(rows.saturating_mul(times).min(TOO_LARGE as usize)),
            };
        }
        self
    }

    /// The dimensions as files have them.
    pub(crate) fn packed(&self) -> &[u32] {
        &self.dims[..self.rank()]
    }

    /// Undoes [`Shape::packed`], for at most [`Shape::MAX_RANK`] dimensions.
    pub(crate) fn from_packed(dims: &[u32]) -> Self {
        let mut shape = Self::SCALAR;
        dims.iter().for_each(|&dim| _ = shape.push(unpack(dim)));
        shape
    }
}

const fn unpack(dim: u32) -> usize {
    if dim > TOO_LARGE { Shape::ANY - (ANY - dim) as usize } else { dim as usize }
}

const fn pack(dim: usize) -> u32 {
    match dim {
        0..=Shape::MAX_ELEMENTS => dim as u32,
        _ if Shape::is_fixed(dim) => TOO_LARGE,
        _ => ANY - (Shape::ANY - dim) as u32,
    }
}

impl<const RANK: usize> From<[usize; RANK]> for Shape {
    fn from(dims: [usize; RANK]) -> Self {
        Self::new(dims)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (axis, &dim) in self.packed().iter().enumerate() {
            f.write_str(if axis == 0 { "" } else { ", " })?;
            match dim {
                ANY => f.write_str("?"),
                TOO_LARGE => f.write_str("too large"),
                ..TOO_LARGE => write!(f, "{dim}"),
                _ => write!(f, "{}*?", dim.wrapping_neg()),
            }?;
        }
        f.write_str("]")
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::string::ToString;

    #[test]
    fn counts_elements_only_when_they_are_known_and_within_the_limit() {
        assert_eq!(Shape::SCALAR.elements(), Some(1));
        assert_eq!(Shape::new([3, 0]).elements(), Some(0));
        assert_eq!(Shape::new([Shape::ANY, 0]).elements(), None);
        assert_eq!(Shape::new([1 << 16, 1 << 15]).elements(), None);
        assert_eq!(Shape::new([usize::MAX - 1]).elements(), None);
        assert_eq!(Shape::from_slice(&[1; 9]), None);
    }

    #[test]
    fn an_unknown_dimension_admits_any_size_but_no_other_rank() {
        let shape = Shape::new([Shape::ANY, 2]);
        assert!(shape.admits(&[7, 2].into()));
        assert!(!shape.admits(&[7, 3].into()));
        assert!(!shape.admits(&[7, 2, 1].into()));
        assert_eq!(shape.to_string(), "[?, 2]");
    }

    #[test]
    fn a_dimension_can_be_a_multiple_of_the_row_count() {
        let shape = Shape::new([Shape::rows(4), 2]);
        assert_eq!((shape.to_string().as_str(), shape.is_known()), ("[4*?, 2]", false));
        assert_eq!((shape.with_rows(3), shape.with_rows(Shape::ANY)), ([12, 2].into(), shape));
        assert_eq!(shape.with_rows(Shape::MAX_ELEMENTS).to_string(), "[too large, 2]");
        assert_eq!(Shape::new([Shape::rows(MAX_MULTIPLE + 1)]).to_string(), "[too large]");
        assert_eq!(Shape::from_packed(shape.packed()), shape);
    }
}
