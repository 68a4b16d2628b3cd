//! Shapes, types and tensors as they cross. Coming in, a type is `[dtype, dimensions]`, and a
//! tensor has its elements as a third. Going out, they are the objects of `src/tensor.ts`.

use tallygrad_core::{DType, Shape, TensorType, View, ViewMut};

use crate::{
    call::{Argument, Call, Elements, List, Reply, Result, bytes, out_of_memory},
    host,
};

const DTYPES: [DType; 3] = [DType::F32, DType::I32, DType::Bool];

impl Argument<'_> for DType {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        Ok(DTYPES[usize::pull(call)?])
    }
}

#[inline(never)]
fn shape(call: &Call) -> Shape {
    let dims = List::<usize>::pull(call).unwrap_or_default();
    Shape::from_slice(dims).expect("JavaScript has checked the rank")
}

impl Argument<'_> for Shape {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        Ok(shape(call))
    }
}

#[inline(never)]
fn tensor_type(call: &Call) -> TensorType {
    host::spread();
    TensorType { dtype: DType::pull(call).unwrap_or(DType::F32), shape: shape(call) }
}

impl Argument<'_> for TensorType {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        Ok(tensor_type(call))
    }
}

/// A type, with whatever stands for the elements.
pub struct Typed<T>(pub TensorType, pub T);

impl<'a, T: Argument<'a>> Argument<'a> for Typed<T> {
    #[inline(always)]
    fn pull(call: &'a Call) -> Result<Self> {
        Ok(Self(tensor_type(call), T::pull(call)?))
    }
}

impl<'a> Argument<'a> for View<'a> {
    const FAILS: bool = true;

    #[inline(never)]
    fn pull(call: &'a Call) -> Result<Self> {
        let Typed(ty, words) = Typed::<Elements<f32>>::pull(call)?;
        View::from_words(ty, words.get())
    }
}

#[inline(never)]
pub fn send(dtype: DType, shape: &Shape, words: Option<&[f32]>) {
    host::open();
    (dtype as u32).send();
    words.map(bytes).send();
    shape.dims().for_each(Reply::send);
    host::close_tensor();
}

impl Reply for &Shape {
    fn send(self) {
        send(DType::F32, self, None);
    }
}

impl Reply for &TensorType {
    fn send(self) {
        send(self.dtype, &self.shape, None);
    }
}

impl Reply for TensorType {
    #[inline(always)]
    fn send(self) {
        (&self).send();
    }
}

impl Reply for View<'_> {
    fn send(self) {
        send(self.ty().dtype, &self.ty().shape, Some(self.words()));
    }
}

impl Reply for &mut ViewMut<'_> {
    fn send(self) {
        send(self.ty().dtype, &self.ty().shape, Some(self.words()));
    }
}

/// Zeros that last for the call, with `rows` for the unknown dimension.
#[inline(never)]
pub fn blank<'a>(call: &'a Call, ty: &TensorType, rows: usize) -> Result<ViewMut<'a>> {
    let ty = ty.with_rows(rows);
    ViewMut::from_words(ty, call.zeros(ty.shape.elements().ok_or_else(out_of_memory)?)?)
}
