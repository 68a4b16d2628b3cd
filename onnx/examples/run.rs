//! Runs whole models. Each line of standard input is a JSON object with the path of a `model` and its
//! `inputs`, and each line of standard output has its `outputs`, or why it was `refused`. An array is
//! its `shape`, and the `bits` of its elements as `f32`.

use std::{error::Error, io, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tallygrad_onnx::{Array, Element, Onnx};

#[derive(Deserialize)]
struct Request {
    model: PathBuf,
    inputs: Vec<Words>,
}

#[derive(Serialize, Deserialize)]
struct Words {
    shape: Vec<usize>,
    bits: Vec<u32>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let array = |Words { shape, bits }| {
        Array::new(Element::F32, shape, bits.into_iter().map(f32::from_bits).collect())
    };
    let words = |Array { shape, values, .. }| Words {
        shape,
        bits: values.into_iter().map(f32::to_bits).collect(),
    };
    for line in io::stdin().lines() {
        let Request { model, inputs } = serde_json::from_str(&line?)?;
        let inputs = Vec::from_iter(inputs.into_iter().map(array));
        let answer = match Onnx::open(&model).and_then(|onnx| onnx.run(&inputs)) {
            Ok(outputs) => json!({ "outputs": Vec::from_iter(outputs.into_iter().map(words)) }),
            Err(error) => json!({ "refused": error.to_string() }),
        };
        println!("{answer}");
    }
    Ok(())
}
