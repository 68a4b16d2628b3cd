//! `--outputs`: a model's first output as a NumPy file.

use anyhow::{Context, Result, bail, ensure};
use tallygrad::Error;
use tallygrad_data::{
    Arrays,
    npy::{Dtype, Writer},
};
use tallygrad_onnx::{Array, Element, Onnx};

use super::Predict;
use crate::{files::Destination, output::note, stored};

/// NumPy's type for an element. It has no bf16, which `f32` holds exactly.
fn dtype(element: Element) -> Dtype {
    match element {
        Element::F16 => Dtype::F16,
        Element::F64 => Dtype::F64,
        Element::I8 => Dtype::I8,
        Element::I16 => Dtype::I16,
        Element::I32 => Dtype::I32,
        Element::I64 => Dtype::I64,
        Element::U8 => Dtype::U8,
        Element::U16 => Dtype::U16,
        Element::U32 => Dtype::U32,
        Element::U64 => Dtype::U64,
        Element::Bool => Dtype::Bool,
        _ => Dtype::F32,
    }
}

/// The bytes of an array's file.
pub fn encode(Array { element, shape, values, .. }: &Array) -> Result<Vec<u8>> {
    let mut file = Writer::new(Vec::new(), dtype(*element), shape)?;
    file.write(values)?;
    Ok(file.finish()?)
}

/// Runs a model on whole arrays, since it cannot be run by rows for this `reason`.
pub fn at_once(
    args: &Predict,
    onnx: &Onnx,
    reason: &Error,
    out: Option<Destination>,
) -> Result<()> {
    let flag = || stored::flag(&args.model);
    let Some(out) = out.filter(|_| args.keep.is_empty() && !args.probabilities) else {
        bail!(
            "{}: {reason}; --outputs alone runs it on a NumPy file's arrays as one batch",
            flag()
        );
    };
    let ports = onnx.inputs();
    let names = Vec::from_iter(ports.iter().map(|port| port.name.as_str()));
    let arrays = Arrays::open(&args.data).and_then(|arrays| arrays.whole(&names));
    let arrays =
        arrays.with_context(|| format!("{}: {reason}, so it needs whole arrays", flag()))?;
    let mut inputs = Vec::new();
    for (port, mut array) in ports.iter().zip(arrays) {
        array.values.iter_mut().for_each(|value| *value /= args.scale.unwrap_or(1.0));
        let fits = port.element.is_float() || array.values.iter().all(|value| value.fract() == 0.0);
        ensure!(fits, "{}: the input {port} takes whole numbers", args.data.display());
        inputs.push(Array::new(port.element, array.shape, array.values));
    }
    let outputs = onnx.run(&inputs).with_context(flag)?;
    note(format!("{}: {reason}, so the arrays were run as one batch", args.model.display()));
    out.write(&encode(&outputs[0])?)
}
