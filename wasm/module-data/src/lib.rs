//! The reader of tables and arrays, and what a schema makes of a model's outputs, for `wasm/src/reader.ts`
//! and `wasm/src/raw.ts`. It needs `std`.

#[path = "../../crate/src/record.rs"]
mod record;

use js_sys::{Array, Float32Array, Float64Array, Int32Array, Uint32Array};
use serde::Deserialize;
use tallygrad_core::{
    ViewMut,
    train::{Dataset, Rows, Scaling},
};
use tallygrad_data::{
    Answer, Arrays, Csv, Encoded, Input, Mark, Options, Purpose, Schema, Signature, Source, Target,
    Task,
};
use wasm_bindgen::prelude::*;

use self::record::{Record, array};

/// The features that are copied out at once, if a row has no more. A module's memory never shrinks again.
const PIECE: usize = 1 << 14;

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
export interface Read {
  rows: {
    width: number; features: Float32Array; labels: Int32Array | Float32Array; notices: string[];
    groups?: Uint32Array; times?: Float64Array;
  };
  outputs: number; classes: string[]; unit: number | undefined; schema: string;
}
export interface Answers {
  task: "classification" | "multilabel" | "regression"; names: string[];
  answers: [values: number[], chosen: number[]][];
}
"#;

/// An input's name, its shape, and whether it takes only integers.
type JsInput = (String, Vec<Option<usize>>, bool);

/// The options, as `read` of `reader.ts` writes them.
#[derive(Deserialize)]
struct Reading {
    name: String,
    kind: Option<String>,
    purpose: String,
    schema: Option<String>,
    scaling: Option<JsScaling>,
    task: Option<String>,
    #[serde(default)]
    inputs: Vec<JsInput>,
    label: Option<String>,
    missing: Vec<String>,
    not_missing: Vec<String>,
    group: Vec<String>,
    time: Vec<String>,
    delimiter: Option<u8>,
    decimal: Option<Mark>,
    header: Option<bool>,
    skip: Option<usize>,
}

#[derive(Deserialize)]
struct JsScaling {
    divisor: Option<f32>,
    #[serde(default)]
    shifts: Vec<f32>,
    #[serde(default)]
    divisors: Vec<f32>,
}

const TASKS: [(&str, Task); 3] = [
    ("classification", Task::Classification),
    ("multilabel", Task::MultiLabel),
    ("regression", Task::Regression),
];

fn task(name: &str) -> Option<Task> {
    TASKS.iter().find(|(known, _)| *known == name).map(|&(_, task)| task)
}

fn inputs(inputs: Vec<JsInput>) -> Vec<Input> {
    inputs
        .into_iter()
        .map(|(name, shape, is_integer)| Input::new(name, shape, is_integer))
        .collect()
}

/// The names of a schema's classes or of its labels.
fn names(schema: &Schema) -> Array {
    array(schema.classes().iter().chain(schema.labels()))
}

#[wasm_bindgen(unchecked_return_type = "Read")]
pub fn read(bytes: &[u8], json: &str) -> Result<Record, JsError> {
    let given: Reading = serde_json::from_str(json)?;
    let mut options = Options::default();
    options.scaling = given.scaling.map(|JsScaling { divisor, shifts, divisors }| match divisor {
        Some(divisor) => Scaling::Divide(divisor),
        None => Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() },
    });
    (options.task, options.label) = (given.task.as_deref().and_then(task), given.label);
    (options.inputs, options.skip) = (inputs(given.inputs), given.skip);
    (options.missing, options.not_missing) = (given.missing, given.not_missing);
    (options.group, options.time) = (given.group, given.time);
    (options.delimiter, options.decimal) = (given.delimiter, given.decimal);
    options.header = given.header;
    let purpose = match &*given.purpose {
        "training" => Purpose::Training,
        "testing" => Purpose::Testing,
        _ => Purpose::Prediction,
    };
    let schema = given.schema.as_deref().map(Schema::from_json).transpose()?;
    let is_table = given.kind.map_or_else(|| !Arrays::recognises(bytes), |kind| kind == "table");
    if let (Some(schema), true) = (&schema, is_table) {
        let table = Csv::from_reader(&given.name, bytes)?;
        return copy_out(table.read(schema, purpose, &options)?, schema);
    }

    let arrays = Arrays::from_reader(&given.name, bytes)?;
    let (schema, guesses) = match (schema, purpose) {
        (Some(schema), _) => (schema, Vec::new()),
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

fn copy_out(
    Encoded { examples, notices, .. }: Encoded,
    schema: &Schema,
) -> Result<Record, JsError> {
    let (rows, width, outputs) = (examples.rows(), examples.width(), examples.outputs());
    if rows.saturating_mul(width) > i32::MAX as usize / 4 {
        return Err(JsError::new("the features would take 2 GiB or more"));
    }
    let has_numbers = schema.target.task() != Task::Classification;
    let features = Float32Array::new_with_length((rows * width) as u32);
    let (mut piece, mut classes, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
    let step = PIECE.div_ceil(width);
    for start in (0..rows).step_by(step) {
        let end = rows.min(start + step);
        let labels = if has_numbers {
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
    let labels: JsValue = if has_numbers {
        Float32Array::from(&numbers[..]).into()
    } else {
        Int32Array::from(&classes[..]).into()
    };
    let rows = Record::new()
        .with("width", width)
        .with("features", features)
        .with("labels", labels)
        .with("notices", array(notices))
        .with_some("groups", examples.groups().map(Uint32Array::from))
        .with_some("times", examples.times().map(Float64Array::from));
    let unit = match schema.target {
        Target::Regression { divisor, .. } => Some(divisor),
        _ => None,
    };
    Ok(Record::new()
        .with("rows", rows)
        .with("outputs", outputs)
        .with("classes", names(schema))
        .with("unit", unit)
        .with("schema", schema.to_json()))
}

/// The schema of a model file that has none, from its features, the inputs that have names, its
/// task, its outputs and their names.
#[wasm_bindgen]
pub fn plain_schema(json: &str) -> Result<String, JsError> {
    let (features, named, name, outputs, names): (_, Vec<_>, String, _, Vec<_>) =
        serde_json::from_str(json)?;
    let task = task(&name).unwrap_or(Task::Classification);
    let mut schema = Signature::new(None, features, outputs, task, &names)?.schema;
    if !named.is_empty() {
        let target = schema.target;
        schema = Schema::for_model(&inputs(named), task, outputs)?;
        schema.target = target;
    }
    Ok(schema.to_json())
}

/// For each row of so many `outputs`: its probabilities or its quantities, and which names it has.
#[wasm_bindgen(unchecked_return_type = "Answers")]
pub fn answers(schema: &str, all: &[f32], outputs: usize) -> Result<Record, JsError> {
    let (schema, answers) = (Schema::from_json(schema)?, Array::new());
    for row in all.chunks(outputs) {
        let (values, chosen) = match schema.answer(row)? {
            Answer::Class { index, probabilities, .. } => (probabilities, vec![index]),
            Answer::Labels { names, probabilities, .. } => {
                let has = |&at: &usize| names.contains(&&*schema.labels()[at]);
                (probabilities, (0..schema.labels().len()).filter(has).collect())
            }
            Answer::Numbers(numbers) => (numbers, Vec::new()),
            _ => return Err(JsError::new("the model's answers are of an unknown kind")),
        };
        answers.push(&Array::of2(&array(values), &array(chosen)));
    }
    let task = TASKS.iter().find(|&&(_, task)| task == schema.target.task()).map(|&(name, _)| name);
    Ok(Record::new().with("task", task).with("names", names(&schema)).with("answers", answers))
}
