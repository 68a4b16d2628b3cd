//! The shapes of an ONNX model's inputs: from the file, from `--dim` and from the data.

use anyhow::Result;
use clap::Args;
use tallygrad_data::{Input, Schema, Task};
use tallygrad_onnx::{Onnx, Options};

use crate::data::Reader;

#[derive(Args, Clone)]
pub struct DimFlags {
    /// The size of a dimension that an ONNX model leaves open, such as sequence=64 [default: the data's]
    #[arg(long, value_name = "NAME=N", value_delimiter = ',', value_parser = dim)]
    pub dim: Vec<(String, usize)>,
}

fn dim(text: &str) -> Result<(String, usize), &'static str> {
    let parse = |(name, size): (&str, &str)| {
        let size = size.trim().parse().ok().filter(|&size: &u32| size > 0)?;
        Some((name.trim().to_owned(), size as usize))
    };
    text.rsplit_once('=').and_then(parse).ok_or("expected a name and a size, such as sequence=64")
}

impl DimFlags {
    /// Options with these sizes, and with the shapes of a `schema`'s arrays.
    pub fn options(&self, onnx: &Onnx, schema: Option<&Schema>) -> Options {
        let mut options = Options::default();
        options.dims = self.dim.clone();
        if self.leave_open(onnx) {
            options.shapes = schema.map(Schema::arrays).unwrap_or_default();
        }
        options
    }

    /// What the model asks of data.
    pub fn inputs(&self, onnx: &Onnx) -> Vec<Input> {
        let ports = onnx.inputs();
        let inputs =
            ports.iter().map(|it| Input::new(&it.name, it.row(&self.dim), !it.element.is_float()));
        inputs.collect()
    }

    /// Whether the data has a size to give.
    pub fn leave_open(&self, onnx: &Onnx) -> bool {
        self.inputs(onnx).iter().any(|input| input.shape.contains(&None))
    }
}

/// The schema that an export of ours recorded. If the data of `reader` has other sizes where the
/// model leaves them open, such as longer sequences, it has those.
pub fn recorded(onnx: &Onnx, reader: &Reader) -> Result<Option<Schema>> {
    let Some(schema) = onnx.about().schema.as_deref().map(Schema::from_json).transpose()? else {
        return Ok(None);
    };
    let is_open = onnx.inputs().iter().any(|port| port.row(&[]).contains(&None));
    if !is_open || schema.image_scaling().is_some() {
        return Ok(Some(schema));
    }
    let inputs = reader.source.inputs(&reader.options)?;
    Ok(match Schema::for_model(&inputs, Task::Regression, 1) {
        Ok(mut resized) if resized.arrays() != schema.arrays() => {
            resized.target = schema.target;
            // A regression may have another number of outputs now.
            Some(resized).filter(|it| !it.classes().is_empty())
        }
        // A table does not show sizes.
        _ => Some(schema),
    })
}
