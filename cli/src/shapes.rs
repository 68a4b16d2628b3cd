//! The shapes of an ONNX model's inputs: from the file, from `--dim` and from the data.

use anyhow::Result;
use clap::Args;
use tallygrad_data::{Input, Schema};
use tallygrad_onnx::{Onnx, Options};

use crate::data::Reader;

#[derive(Args, Clone)]
pub struct DimFlags {
    /// The size of a dimension that an ONNX model leaves open, such as sequence=64 [default: the data's]
    ///
    /// A dimension with no name is called by its input and its axis, as in x.1. A size is fixed for
    /// one run, so test rows must be padded as the training rows are. A model file can take another
    /// size in the next run, unless it has adapters.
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
    Ok(match resized(onnx, &schema, reader)? {
        // A regression may have another number of outputs now.
        Some(resized) => {
            Some(resized).filter(|it| reader.options.new_classes || !it.classes().is_empty())
        }
        None => Some(schema),
    })
}

/// Whether data can have other sizes than those in a model's `schema`.
pub fn can_resize(onnx: &Onnx, schema: &Schema) -> bool {
    schema.image_scaling().is_none()
        && onnx.inputs().iter().any(|port| port.row(&[]).contains(&None))
}

/// A model's `schema` with the sizes that the data has, if those differ. A table does not show any.
pub fn resized(onnx: &Onnx, schema: &Schema, reader: &Reader) -> Result<Option<Schema>> {
    if !can_resize(onnx, schema) {
        return Ok(None);
    }
    Ok(schema.resized(&reader.source.inputs(&reader.options)?))
}
