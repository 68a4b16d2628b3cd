//! Tensors and their types as they cross. A type is the words: dtype, rank, dimensions.

use alloc::vec::Vec;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tallygrad_core::{DType, Shape, TensorType, View, ViewMut};
use wasm_bindgen::prelude::*;

use crate::{
    failure::{Result, invalid, out_of_memory},
    host,
};

pub const DTYPES: [DType; 3] = [DType::F32, DType::I32, DType::Bool];

#[inline(never)]
pub fn shape(dims: &[usize]) -> Result<Shape> {
    Shape::from_slice(dims).ok_or_else(|| invalid("a shape has at most 8 dimensions"))
}

#[inline(never)]
pub fn types(mut words: &[usize]) -> Result<Vec<TensorType>> {
    let mut types = Vec::new();
    while let [dtype, rank, rest @ ..] = words {
        types.push(TensorType { dtype: DTYPES[*dtype], shape: shape(&rest[..*rank])? });
        words = &rest[*rank..];
    }
    Ok(types)
}

#[inline(never)]
pub fn type_to_js(ty: TensorType) -> JsValue {
    let mut dims = [0; Shape::MAX_RANK];
    dims.iter_mut().zip(ty.shape.dims()).for_each(|(dim, value)| *dim = value);
    let dtype = DTYPES.iter().position(|&dtype| dtype == ty.dtype).unwrap_or(0);
    host::tensor_type(dtype as u32, &dims[..ty.shape.rank()])
}

#[inline(never)]
pub fn view_to_js(view: &View) -> JsValue {
    let bytes = view.as_f32().map(cast_slice).or_else(|_| view.as_i32().map(cast_slice));
    host::tensor(type_to_js(view.ty()), bytes.unwrap_or_default())
}

/// Fails where `vec!` would trap, since the length is the user's.
pub fn zeros<T: Pod>(len: usize) -> Result<Vec<T>> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(len).map_err(|_| out_of_memory())?;
    zeros.resize(len, T::zeroed());
    Ok(zeros)
}

/// A copy of a typed array that has `len` elements.
pub fn copy_in<T: Pod>(array: &JsValue, len: usize) -> Result<Vec<T>> {
    let mut copy = zeros(len)?;
    host::read(array, cast_slice_mut(&mut copy));
    Ok(copy)
}

/// A tensor in wasm memory. Integers are kept as the same bits.
pub struct Tensor {
    pub ty: TensorType,
    pub words: Vec<f32>,
}

impl Tensor {
    pub fn zeros(ty: TensorType) -> Result<Self> {
        Ok(Self { ty, words: zeros(ty.shape.elements().ok_or_else(out_of_memory)?)? })
    }

    #[inline(never)]
    pub fn view(&self) -> Result<View<'_>> {
        let (shape, words) = (self.ty.shape, &self.words[..]);
        Ok(match self.ty.dtype {
            DType::F32 => View::f32(shape, words),
            DType::I32 => View::i32(shape, cast_slice(words)),
            _ => View::bool(shape, cast_slice(words)),
        }?)
    }

    pub fn view_mut(&mut self) -> Result<ViewMut<'_>> {
        let (shape, words) = (self.ty.shape, &mut self.words[..]);
        Ok(match self.ty.dtype {
            DType::F32 => ViewMut::f32(shape, words),
            DType::I32 => ViewMut::i32(shape, cast_slice_mut(words)),
            _ => ViewMut::bool(shape, cast_slice_mut(words)),
        }?)
    }
}

/// Copies of typed arrays, whose lengths JavaScript has checked against `ty`.
#[inline(never)]
pub fn tensors(ty: &[usize], arrays: &[JsValue]) -> Result<Vec<Tensor>> {
    let mut tensors = Vec::new();
    for (ty, array) in types(ty)?.into_iter().zip(arrays) {
        let mut tensor = Tensor::zeros(ty)?;
        host::read(array, cast_slice_mut(&mut tensor.words));
        tensors.push(tensor);
    }
    Ok(tensors)
}

#[inline(never)]
pub fn views(tensors: &[Tensor]) -> Result<Vec<View<'_>>> {
    let mut views = Vec::new();
    for tensor in tensors {
        views.push(tensor.view()?);
    }
    Ok(views)
}
