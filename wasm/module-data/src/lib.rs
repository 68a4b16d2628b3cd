//! The reader of tables, for `wasm/src/data.ts`. Unlike the other modules, it needs `std`.

use js_sys::{Array, Float32Array, Int32Array};
use tallygrad_core::{
    ViewMut,
    train::{Dataset, Rows},
};
use tallygrad_data::{Csv, Encoded, Options, Purpose, Schema, Source, Task};
use wasm_bindgen::prelude::*;

/// The rows that are copied out at once. A module's memory never shrinks again.
const PIECE: usize = 256;

/// The features in a row, all the features, the labels and the notices.
#[wasm_bindgen(
    unchecked_return_type = "[number, Float32Array, Int32Array | Float32Array, string[]]"
)]
pub fn read_table(name: &str, bytes: &[u8], schema: &str) -> Result<Array, JsError> {
    let schema = Schema::from_json(schema)?;
    let Encoded { examples, notices, .. } =
        Csv::from_reader(name, bytes)?.read(&schema, Purpose::Training, &Options::default())?;

    let (rows, width) = (examples.rows(), examples.width());
    let is_regression = schema.target.task() == Task::Regression;
    let features = Float32Array::new_with_length((rows * width) as u32);
    let (mut piece, mut classes, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
    for start in (0..rows).step_by(PIECE) {
        let end = rows.min(start + PIECE);
        let labels = if is_regression {
            numbers.resize(end, 0.0);
            ViewMut::f32([end - start, 1], &mut numbers[start..])?
        } else {
            classes.resize(end, 0);
            ViewMut::i32([end - start], &mut classes[start..])?
        };
        piece.resize((end - start) * width, 0.0);
        let mut columns = [ViewMut::f32([end - start, width], &mut piece)?, labels];
        examples.gather(Rows::in_order(start as u32..end as u32), &mut columns)?;
        features.subarray((start * width) as u32, (end * width) as u32).copy_from(&piece);
    }
    let labels: JsValue = if is_regression {
        Float32Array::from(&numbers[..]).into()
    } else {
        Int32Array::from(&classes[..]).into()
    };
    let notices = Array::from_iter(notices.into_iter().map(JsValue::from));
    Ok(Array::of4(&width.into(), &features, &labels, &notices))
}
