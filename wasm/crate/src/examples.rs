//! Data sets: the core's examples, or any columns.

use alloc::{rc::Rc, vec::Vec};

use js_sys::Array;
use tallygrad_core::{
    Shape, TensorType, ViewMut,
    train::{self, Dataset, Rows},
};
use wasm_bindgen::prelude::*;

use crate::{
    error::Result,
    js::array,
    settings::{JsRows, JsScaling, far_features},
    tensor::{JsTensor, Tensor},
};

#[wasm_bindgen]
pub struct Examples(pub(crate) train::Examples<'static>);

#[wasm_bindgen]
impl Examples {
    #[wasm_bindgen(constructor)]
    pub fn new(rows: &JsRows) -> Result<Self> {
        Ok(Self(rows.read()?))
    }

    pub fn rows(&self) -> usize {
        self.0.rows()
    }

    #[wasm_bindgen(unchecked_return_type = "[rest: Examples, heldOut: Examples]")]
    pub fn split(&self, held_out: usize, seed: u64) -> Result<Array> {
        let (rest, held_out) = self.0.hold_out(held_out, seed)?;
        Ok(array([Self(rest), Self(held_out)]))
    }

    #[wasm_bindgen(unchecked_return_type = "[rest: Examples, heldOut: Examples]")]
    pub fn split_share(&self, share: f64, seed: u64) -> Result<Array> {
        let (rest, held_out) = self.0.hold_out_share(share, seed)?;
        Ok(array([Self(rest), Self(held_out)]))
    }

    /// Each row's number among those that the examples were made of.
    pub fn stored_rows(&self) -> Vec<usize> {
        self.0.stored_rows().collect()
    }

    #[wasm_bindgen(unchecked_return_type = "Far[]")]
    pub fn far(&self) -> Array {
        far_features(&self.0)
    }

    pub fn scaled(&self, scaling: &JsScaling) -> Result<Self> {
        Ok(Self(self.0.clone().scaled(scaling.read())?))
    }

    pub fn standard_scaling(&self) -> JsScaling {
        JsScaling::new(&self.0.standard_scaling())
    }

    /// Some rows, as a model is given them.
    #[wasm_bindgen(unchecked_return_type = "[features: Tensor, labels: Tensor]")]
    pub fn batch(&self, start: u32, end: u32) -> Result<Array> {
        let rows = Rows::in_order(start..end);
        let types = (0..).map_while(|index| self.0.column(index));
        let mut columns = Tensor::blanks(types, rows.len())?;
        self.0.gather(rows, &mut Tensor::views_mut(&mut columns)?)?;
        Ok(Tensor::all_to_js(&columns)?)
    }
}

/// Either kind of data set, to train on.
#[wasm_bindgen]
#[derive(Clone)]
pub struct Data(Rc<dyn Dataset>);

#[wasm_bindgen]
impl Data {
    pub fn of_examples(examples: &Examples) -> Self {
        Self(Rc::new(examples.0.clone()))
    }

    #[wasm_bindgen(js_name = rows)]
    pub fn count(&self) -> usize {
        self.0.rows()
    }

    pub fn checksum(&self) -> Result<u32> {
        Ok(train::checksum(self)?)
    }

    /// JavaScript has checked that `rows` is the first dimension of each column.
    pub fn of_columns(rows: usize, columns: Vec<JsTensor>) -> Result<Self> {
        Ok(Self(Rc::new(Columns { rows, columns: Tensor::copies_of(&columns)? })))
    }
}

impl Dataset for Data {
    fn rows(&self) -> usize {
        self.0.rows()
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        self.0.column(index)
    }

    fn gather(&self, rows: Rows, outs: &mut [ViewMut<'_>]) -> tallygrad_core::Result<()> {
        self.0.gather(rows, outs)
    }
}

struct Columns {
    rows: usize,
    columns: Vec<Tensor>,
}

impl Dataset for Columns {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        let TensorType { dtype, shape } = self.columns.get(index)?.ty;
        let dims = Vec::from_iter([Shape::ANY].into_iter().chain(shape.dims().skip(1)));
        Some(TensorType { dtype, shape: Shape::from_slice(&dims)? })
    }

    fn gather(&self, rows: Rows, outs: &mut [ViewMut<'_>]) -> tallygrad_core::Result<()> {
        for (at, row) in rows.enumerate() {
            for (Tensor { words, .. }, out) in self.columns.iter().zip(&mut *outs) {
                let width = words.len() / self.rows;
                out.words()[at * width..][..width].copy_from_slice(&words[row * width..][..width]);
            }
        }
        Ok(())
    }
}
