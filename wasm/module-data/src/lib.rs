//! The reader of tables and arrays, for `wasm/src/data.ts`. Unlike the other modules, it needs `std`.

use js_sys::{Array, Float32Array, Int32Array};
use tallygrad_core::{
    ViewMut,
    train::{Dataset, Rows},
};
use tallygrad_data::{Arrays, Csv, Encoded, Input, Options, Purpose, Schema, Source, Task};
use wasm_bindgen::prelude::*;

/// The features that are copied out at once, if a row has no more. A module's memory never shrinks again.
const PIECE: usize = 1 << 14;

#[wasm_bindgen(typescript_custom_section)]
const READ: &str = r#"
export type Read = [
    width: number,
    features: Float32Array,
    labels: Int32Array | Float32Array,
    notices: string[],
    outputs: number,
    schema: string,
];
"#;

#[wasm_bindgen(unchecked_return_type = "Read")]
pub fn read_table(name: &str, bytes: &[u8], schema: &str) -> Result<Array, JsError> {
    let schema = Schema::from_json(schema)?;
    let table = Csv::from_reader(name, bytes)?;
    copy_out(table.read(&schema, Purpose::Training, &Options::default())?, &schema)
}

/// What a reading of arrays is told, when it has no schema.
#[wasm_bindgen]
pub struct ArrayOptions(Options);

#[wasm_bindgen]
impl ArrayOptions {
    #[wasm_bindgen(constructor)]
    pub fn new(label: Option<String>, is_regression: Option<bool>) -> Self {
        let mut options = Options::default();
        options.task =
            is_regression.map(|is| if is { Task::Regression } else { Task::Classification });
        options.label = label;
        Self(options)
    }

    /// A size of 0 is one that the data decides.
    pub fn add_input(&mut self, name: String, shape: &[usize], is_integer: bool) {
        let shape = shape.iter().map(|&dim| (dim > 0).then_some(dim)).collect();
        self.0.inputs.push(Input::new(name, shape, is_integer));
    }
}

#[wasm_bindgen(unchecked_return_type = "Read")]
pub fn read_arrays(
    name: &str,
    bytes: &[u8],
    schema: Option<String>,
    purpose: &str,
    ArrayOptions(options): ArrayOptions,
) -> Result<Array, JsError> {
    let arrays = Arrays::from_reader(name, bytes)?;
    let purpose = match purpose {
        "training" => Purpose::Training,
        "testing" => Purpose::Testing,
        _ => Purpose::Prediction,
    };
    let (schema, guesses) = match (schema, purpose) {
        (Some(json), _) => (Schema::from_json(&json)?, Vec::new()),
        (None, Purpose::Prediction) => {
            (Schema::for_model(&arrays.inputs(&options)?, Task::Classification, 1)?, Vec::new())
        }
        (None, _) => arrays.infer(&options)?,
    };
    let mut rows = arrays.read(&schema, purpose, &options)?;
    rows.notices.retain(|notice| !guesses.contains(notice));
    rows.notices.extend(guesses);
    copy_out(rows, &schema)
}

fn copy_out(Encoded { examples, notices, .. }: Encoded, schema: &Schema) -> Result<Array, JsError> {
    let (rows, width, outputs) = (examples.rows(), examples.width(), examples.outputs());
    let is_regression = schema.target.task() == Task::Regression;
    let features = Float32Array::new_with_length((rows * width) as u32);
    let (mut piece, mut classes, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
    let step = PIECE.div_ceil(width);
    for start in (0..rows).step_by(step) {
        let end = rows.min(start + step);
        let labels = if is_regression {
            numbers.resize(end * outputs, 0.0);
            ViewMut::f32([end - start, outputs], &mut numbers[start * outputs..])?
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
    let read = Array::of5(&width.into(), &features, &labels, &notices, &outputs.into());
    read.push(&schema.to_json().into());
    Ok(read)
}
