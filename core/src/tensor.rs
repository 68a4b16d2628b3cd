//! Element types, and borrowed views of tensors.

use core::fmt;

use crate::{
    error::{Error, Result},
    shape::Shape,
};

/// The element type of a tensor that an executable reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[repr(u32)]
pub enum DType {
    /// `f32`.
    F32,
    /// `i32`.
    I32,
    /// An `i32` that is true unless it is 0. Programs write 0 and 1.
    Bool,
}

/// The element type and shape of a tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct TensorType {
    /// The element type.
    pub dtype: DType,
    /// The dimensions.
    pub shape: Shape,
}

impl TensorType {
    /// An `f32` tensor's type.
    pub fn f32(shape: impl Into<Shape>) -> Self {
        Self { dtype: DType::F32, shape: shape.into() }
    }

    /// An `i32` tensor's type.
    pub fn i32(shape: impl Into<Shape>) -> Self {
        Self { dtype: DType::I32, shape: shape.into() }
    }

    /// A boolean tensor's type.
    pub fn bool(shape: impl Into<Shape>) -> Self {
        Self { dtype: DType::Bool, shape: shape.into() }
    }

    /// This type with `rows` for every unknown dimension.
    #[must_use]
    pub fn with_rows(self, rows: usize) -> Self {
        Self { shape: self.shape.with_rows(rows), ..self }
    }

    /// Whether a tensor of type `other` may stand where this type is expected.
    pub fn admits(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.shape.admits(&other.shape)
    }

    /// Fails unless some tensor could have both this type and `found`.
    pub(crate) fn check(&self, found: &Self) -> Result<()> {
        found.expect(self.dtype)?;
        if self.shape.overlaps(&found.shape) {
            return Ok(());
        }
        Err(Error::invalid("expected the shape {}, found {}").shapes(&self.shape, &found.shape))
    }

    fn expect(&self, dtype: DType) -> Result<()> {
        Err(Error::invalid(match (self.dtype, dtype) {
            (found, expected) if found == expected => return Ok(()),
            (DType::F32, DType::I32) => "the tensor holds f32, not i32",
            (DType::I32, DType::F32) => "the tensor holds i32, not f32",
            (DType::Bool, _) => "the tensor holds booleans, not numbers",
            _ => "the tensor holds numbers, not booleans",
        }))
    }

    fn expect_integers(&self) -> Result<()> {
        if self.dtype == DType::Bool { Ok(()) } else { self.expect(DType::I32) }
    }
}

impl Shape {
    /// [`Shape::elements`], with the reason if there is no such number.
    pub(crate) fn len(&self) -> Result<usize> {
        self.elements().ok_or_else(|| {
            Error::invalid("the shape {} has an unknown dimension or more than 2^31 - 1 elements")
                .shapes(self, self)
        })
    }

    pub(crate) fn check_len(&self, len: usize) -> Result<()> {
        match self.len()? {
            expected if expected == len => Ok(()),
            expected => Err(Error::invalid("the shape has {} elements, but the data has {}")
                .numbers([expected, len])),
        }
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.dtype {
            DType::F32 => "f32",
            DType::I32 => "i32",
            DType::Bool => "bool",
        })?;
        self.shape.fmt(f)
    }
}

impl fmt::Debug for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A tensor to read. Its data always has as many elements as its shape says.
#[derive(Clone, Copy, Debug)]
pub struct View<'a> {
    ty: TensorType,
    // Arenas are slices of f32, and an i32 tensor is the same words read differently.
    words: &'a [f32],
}

impl<'a> View<'a> {
    /// Views `f32` data. Fails if the shape does not match its length.
    pub fn f32(shape: impl Into<Shape>, data: &'a [f32]) -> Result<Self> {
        Self::from_words(TensorType::f32(shape), data)
    }

    /// Views `i32` data. Fails if the shape does not match its length.
    pub fn i32(shape: impl Into<Shape>, data: &'a [i32]) -> Result<Self> {
        Self::from_words(TensorType::i32(shape), bytemuck::cast_slice(data))
    }

    /// Views booleans. Fails if the shape does not match their length.
    pub fn bool(shape: impl Into<Shape>, data: &'a [i32]) -> Result<Self> {
        Self::from_words(TensorType::bool(shape), bytemuck::cast_slice(data))
    }

    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn from_words(ty: TensorType, words: &'a [f32]) -> Result<Self> {
        ty.shape.check_len(words.len()).map(|()| Self { ty, words })
    }

    /// The element type and shape.
    pub fn ty(&self) -> TensorType {
        self.ty
    }

    /// The elements. Fails if they are not `f32`.
    pub fn as_f32(&self) -> Result<&'a [f32]> {
        self.ty.expect(DType::F32).map(|()| self.words)
    }

    /// The elements. Fails if they are neither `i32` nor booleans.
    pub fn as_i32(&self) -> Result<&'a [i32]> {
        self.ty.expect_integers().map(|()| bytemuck::cast_slice(self.words))
    }

    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn words(&self) -> &'a [f32] {
        self.words
    }
}

/// A tensor to write. Its data always has as many elements as its shape says.
#[derive(Debug)]
pub struct ViewMut<'a> {
    ty: TensorType,
    words: &'a mut [f32],
}

impl<'a> ViewMut<'a> {
    /// Views `f32` data. Fails if the shape does not match its length.
    pub fn f32(shape: impl Into<Shape>, data: &'a mut [f32]) -> Result<Self> {
        Self::from_words(TensorType::f32(shape), data)
    }

    /// Views `i32` data. Fails if the shape does not match its length.
    pub fn i32(shape: impl Into<Shape>, data: &'a mut [i32]) -> Result<Self> {
        Self::from_words(TensorType::i32(shape), bytemuck::cast_slice_mut(data))
    }

    /// Views booleans. Fails if the shape does not match their length.
    pub fn bool(shape: impl Into<Shape>, data: &'a mut [i32]) -> Result<Self> {
        Self::from_words(TensorType::bool(shape), bytemuck::cast_slice_mut(data))
    }

    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn from_words(ty: TensorType, words: &'a mut [f32]) -> Result<Self> {
        ty.shape.check_len(words.len()).map(|()| Self { ty, words })
    }

    /// The element type and shape.
    pub fn ty(&self) -> TensorType {
        self.ty
    }

    /// The elements. Fails if they are not `f32`.
    pub fn as_f32(&mut self) -> Result<&mut [f32]> {
        self.ty.expect(DType::F32).map(|()| &mut *self.words)
    }

    /// The elements. Fails if they are neither `i32` nor booleans.
    pub fn as_i32(&mut self) -> Result<&mut [i32]> {
        self.ty.expect_integers().map(|()| bytemuck::cast_slice_mut(self.words))
    }

    #[doc(hidden)] // For the wasm bindings, and not stable.
    pub fn words(&mut self) -> &mut [f32] {
        self.words
    }
}
