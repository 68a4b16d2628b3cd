//! Data sets: the core's examples, or any columns.

use alloc::{rc::Rc, vec::Vec};

use bytemuck::{cast_slice, cast_slice_mut};
use tallygrad_core::{
    DType, Shape, TensorType, ViewMut,
    train::{Dataset, Examples, Rows, Scaling},
};
use wasm_bindgen::prelude::*;

use crate::{
    failure::{Result, invalid},
    host::{self, tuple},
    settings,
    tensor::{Tensor, copy_in, shape, tensors, view_to_js, views},
};

#[derive(Clone)]
enum Source {
    Examples(Examples<'static>),
    /// Each column's type in a batch, and its rows. JavaScript has checked that they are as many.
    Columns(Rc<Vec<(TensorType, Tensor)>>),
}

#[wasm_bindgen]
#[derive(Clone)]
pub struct Data(Source);

#[wasm_bindgen]
impl Data {
    pub fn examples(
        width: usize,
        features: &JsValue,
        len: usize,
        bytes: bool,
        labels: &JsValue,
        rows: usize,
    ) -> Result<Self> {
        let labels = copy_in::<i32>(labels, rows)?;
        Ok(Self(Source::Examples(if bytes {
            Examples::bytes(width, copy_in::<u8>(features, len)?, labels)
        } else {
            Examples::floats(width, copy_in::<f32>(features, len)?, labels)
        }?)))
    }

    pub fn columns(ty: &[usize], arrays: Vec<JsValue>) -> Result<Self> {
        let mut columns = Vec::new();
        for tensor in tensors(ty, &arrays)? {
            let mut dims = Vec::from_iter(tensor.ty.shape.dims());
            dims[0] = Shape::ANY;
            columns.push((TensorType { shape: shape(&dims)?, ..tensor.ty }, tensor));
        }
        Ok(Self(Source::Columns(columns.into())))
    }

    pub fn row_count(&self) -> usize {
        self.rows()
    }

    pub fn split(&self, held_out: usize, seed: u64, second: bool) -> Result<Self> {
        let (rest, held) = self.as_examples()?.split(held_out, seed)?;
        Ok(Self(Source::Examples(if second { held } else { rest })))
    }

    pub fn scaled(&self, shifts: Option<Vec<f32>>, divisors: Vec<f32>) -> Result<Self> {
        let scaling = settings::scaling(shifts, divisors);
        Ok(Self(Source::Examples(self.as_examples()?.clone().scaled(scaling)?)))
    }

    /// `[shifts, divisors]`.
    pub fn standard_scaling(&self) -> Result<JsValue> {
        Ok(match self.as_examples()?.standard_scaling() {
            Scaling::PerFeature { shifts, divisors } => {
                tuple![host::copy(cast_slice(&shifts)), host::copy(cast_slice(&divisors))]
            }
            _ => JsValue::UNDEFINED,
        })
    }

    /// Every column of some rows, as a model is given them.
    pub fn batch(&self, start: u32, end: u32) -> Result<JsValue> {
        let (rows, mut columns, mut writes) = (Rows::in_order(start..end), Vec::new(), Vec::new());
        while let Some(ty) = self.column(columns.len()) {
            columns.push(Tensor::zeros(ty.with_rows(rows.len()))?);
        }
        for column in &mut columns {
            writes.push(column.view_mut()?);
        }
        self.gather(rows, &mut writes)?;
        Ok(host::array(&mut views(&columns)?.iter().map(view_to_js)))
    }

    fn as_examples(&self) -> Result<&Examples<'static>> {
        match &self.0 {
            Source::Examples(examples) => Ok(examples),
            Source::Columns(_) => Err(invalid("the data are not examples")),
        }
    }
}

impl Dataset for Data {
    fn rows(&self) -> usize {
        match &self.0 {
            Source::Examples(examples) => examples.rows(),
            Source::Columns(columns) => columns[0].1.ty.shape.dim(0).unwrap_or(0),
        }
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        match &self.0 {
            Source::Examples(examples) => examples.column(index),
            Source::Columns(columns) => Some(columns.get(index)?.0),
        }
    }

    fn gather(&self, rows: Rows, outs: &mut [ViewMut<'_>]) -> tallygrad_core::Result<()> {
        let columns = match &self.0 {
            Source::Examples(examples) => return examples.gather(rows, outs),
            Source::Columns(columns) => columns,
        };
        for ((ty, column), out) in columns.iter().zip(outs) {
            let width = column.words.len() / self.rows();
            let out = match ty.dtype {
                DType::F32 => out.as_f32()?,
                _ => cast_slice_mut(out.as_i32()?),
            };
            for (at, row) in rows.clone().enumerate() {
                out[at * width..][..width].copy_from_slice(&column.words[row * width..][..width]);
            }
        }
        Ok(())
    }
}
