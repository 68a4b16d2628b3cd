//! Writes the file of an untrained model for the digits, whose `cond` picks one of two heads for each
//! batch. `tallygrad train`, `tallygrad export` and `scripts/firmware` take it as `--model`.
//!
//! `cargo run --example gated -- gated.safetensors`

use anyhow::{Context, Result};
use tallygrad::{
    Shape, TensorType,
    train::{Model, ModelFile},
};

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: gated FILE")?;
    Ok(std::fs::write(path, model_file()?)?)
}

/// The file's bytes.
pub fn model_file() -> tallygrad::Result<Vec<u8>> {
    let mut graph = tallygrad::builder();
    let pixels = graph.input(TensorType::f32([Shape::ANY, 64]))?;
    let trunk = graph.dense("trunk", pixels, 24)?;
    let trunk = graph.relu(trunk)?;

    // The pixels are standardised, so about half of the batches are brighter than the mean.
    let brightness = graph.reduce_sum(pixels, &[0, 1], false)?;
    let zero = graph.fill(Shape::SCALAR, 0.0)?;
    let is_bright = graph.greater(brightness, zero)?;
    let logits = graph.cond(
        is_bright,
        |graph| graph.dense("bright", trunk, 10),
        |graph| graph.dense("dim", trunk, 10),
    )?;

    ModelFile::untrained(Model::classifier(graph, pixels, logits)?, 1)?.encode()
}
