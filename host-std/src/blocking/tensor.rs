//! A tensor that owns its elements.

use tallygrad_core::{Code, DType, Error, Result, Shape, TensorType, View, ViewMut};

/// A tensor on the heap. It always has as many elements as its shape says.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    shape: Shape,
    elements: Elements,
}

#[derive(Clone, Debug, PartialEq)]
enum Elements {
    F32(Vec<f32>),
    I32(Vec<i32>),
}

const FITS: &str = "the length was checked when the tensor was made";

impl Tensor {
    /// An `f32` tensor. Fails if the shape does not match the number of elements.
    pub fn f32(shape: impl Into<Shape>, elements: impl Into<Vec<f32>>) -> Result<Self> {
        let (shape, elements) = (shape.into(), elements.into());
        View::f32(shape, &elements)?;
        Ok(Self { shape, elements: Elements::F32(elements) })
    }

    /// An `i32` tensor. Fails if the shape does not match the number of elements.
    pub fn i32(shape: impl Into<Shape>, elements: impl Into<Vec<i32>>) -> Result<Self> {
        let (shape, elements) = (shape.into(), elements.into());
        View::i32(shape, &elements)?;
        Ok(Self { shape, elements: Elements::I32(elements) })
    }

    /// A tensor of zeros. Fails if a dimension is unknown, or there is not enough memory.
    pub fn zeros(ty: TensorType) -> Result<Self> {
        let len = ty.shape.elements().unwrap_or(0);
        if ty.dtype == DType::I32 {
            Self::i32(ty.shape, zeroed(len)?)
        } else {
            Self::f32(ty.shape, zeroed(len)?)
        }
    }

    /// The element type and shape.
    pub fn ty(&self) -> TensorType {
        self.view().ty()
    }

    /// The elements. Fails if they are not `f32`.
    pub fn as_f32(&self) -> Result<&[f32]> {
        self.view().as_f32()
    }

    /// The elements. Fails if they are not `i32`.
    pub fn as_i32(&self) -> Result<&[i32]> {
        self.view().as_i32()
    }

    /// The tensor, to read.
    pub fn view(&self) -> View<'_> {
        match &self.elements {
            Elements::F32(elements) => View::f32(self.shape, elements).expect(FITS),
            Elements::I32(elements) => View::i32(self.shape, elements).expect(FITS),
        }
    }

    /// The tensor, to write.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        match &mut self.elements {
            Elements::F32(elements) => ViewMut::f32(self.shape, elements).expect(FITS),
            Elements::I32(elements) => ViewMut::i32(self.shape, elements).expect(FITS),
        }
    }
}

/// `len` zeros, or an error where `vec!` would abort.
pub(super) fn zeroed<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut zeros = Vec::new();
    zeros
        .try_reserve_exact(len)
        .map_err(|error| Error::with_cause(Code::ResourceExhausted, error))?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

impl From<View<'_>> for Tensor {
    fn from(view: View<'_>) -> Self {
        let elements = match view.as_i32() {
            Ok(elements) => Elements::I32(elements.to_vec()),
            Err(_) => Elements::F32(view.as_f32().unwrap_or_default().to_vec()),
        };
        Self { shape: view.ty().shape, elements }
    }
}
