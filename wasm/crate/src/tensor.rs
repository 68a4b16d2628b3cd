//! The shapes, types and tensors of `src/tensor.ts`, which has checked those that come in.

use alloc::vec::Vec;

use bytemuck::cast_slice;
use js_sys::{Array, Float32Array, Int32Array};
use tallygrad_core::{DType, Result, Shape, TensorType, View, ViewMut};
use wasm_bindgen::prelude::*;

use crate::{
    error::out_of_memory,
    js::{Elements, Record, array, zeros},
};

#[wasm_bindgen(typescript_custom_section)]
const IMPORTS: &str = r#"import type { CheckedType, Shape, Tensor } from "../src/tensor.js";"#;

#[wasm_bindgen(js_name = DType)]
pub enum JsDType {
    F32 = "f32",
    I32 = "i32",
    Bool = "bool",
}

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(extends = Array, typescript_type = "Shape")]
    pub type JsShape;

    #[wasm_bindgen(typescript_type = "CheckedType")]
    pub type JsType;

    #[wasm_bindgen(method, getter)]
    fn dtype(this: &JsType) -> JsDType;
    #[wasm_bindgen(method, getter)]
    fn shape(this: &JsType) -> JsShape;

    #[wasm_bindgen(extends = JsType, typescript_type = "Tensor")]
    pub type JsTensor;

    #[wasm_bindgen(method, getter)]
    fn data(this: &JsTensor) -> Elements;
}

impl From<JsDType> for DType {
    fn from(dtype: JsDType) -> Self {
        match dtype {
            JsDType::I32 => Self::I32,
            JsDType::Bool => Self::Bool,
            _ => Self::F32,
        }
    }
}

impl JsShape {
    pub fn new(shape: &Shape) -> Self {
        let dim = |dim| if dim > Shape::MAX_ELEMENTS { JsValue::NULL } else { JsValue::from(dim) };
        array(shape.dims().map(dim)).unchecked_into()
    }

    pub fn read(&self) -> Shape {
        let dims = self.iter().map(|dim| dim.as_f64().map_or(Shape::ANY, |dim| dim as usize));
        Shape::from_slice(&Vec::from_iter(dims)).expect("JavaScript has checked the rank")
    }
}

impl JsType {
    pub fn new(ty: TensorType) -> Self {
        let dtype = match ty.dtype {
            DType::F32 => "f32",
            DType::I32 => "i32",
            _ => "bool",
        };
        Record::new().with("dtype", dtype).with("shape", JsShape::new(&ty.shape)).unchecked_into()
    }

    pub fn read(&self) -> TensorType {
        TensorType { dtype: self.dtype().into(), shape: self.shape().read() }
    }

    pub fn read_all(types: &[Self]) -> Vec<TensorType> {
        types.iter().map(Self::read).collect()
    }
}

impl JsTensor {
    /// A copy in JavaScript's heap.
    pub fn new(view: View<'_>) -> Self {
        let data: JsValue = match view.ty().dtype {
            DType::F32 => Float32Array::from(view.words()).into(),
            _ => Int32Array::from(cast_slice(view.words())).into(),
        };
        JsType::new(view.ty()).unchecked_into::<Record>().with("data", data).unchecked_into()
    }
}

/// A tensor in wasm memory.
pub struct Tensor {
    pub ty: TensorType,
    /// The elements' bits, whatever their dtype.
    pub words: Vec<f32>,
}

impl Tensor {
    pub fn copy_of(tensor: &JsTensor) -> Result<Self> {
        Ok(Self { ty: tensor.read(), words: tensor.data().copy()? })
    }

    pub fn copies_of(tensors: &[JsTensor]) -> Result<Vec<Self>> {
        tensors.iter().map(Self::copy_of).collect()
    }

    pub fn views(tensors: &[Self]) -> Result<Vec<View<'_>>> {
        tensors.iter().map(|tensor| View::from_words(tensor.ty, &tensor.words)).collect()
    }

    /// Zeros of each type, with `rows` for the unknown dimension.
    pub fn blanks(types: impl Iterator<Item = TensorType>, rows: usize) -> Result<Vec<Self>> {
        let blank = |ty: TensorType| {
            Ok(Self { ty, words: zeros(ty.shape.elements().ok_or_else(out_of_memory)?)? })
        };
        types.map(|ty| blank(ty.with_rows(rows))).collect()
    }

    pub fn views_mut(tensors: &mut [Self]) -> Result<Vec<ViewMut<'_>>> {
        tensors.iter_mut().map(|it| ViewMut::from_words(it.ty, &mut it.words)).collect()
    }

    pub fn all_to_js(tensors: &[Self]) -> Result<Array> {
        Ok(array(Self::views(tensors)?.into_iter().map(JsTensor::new)))
    }
}
