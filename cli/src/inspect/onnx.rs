//! What `tallygrad inspect` says of an ONNX model.

use std::fmt::Write;

use anyhow::Result;
use indicatif::HumanBytes;
use tallygrad::{
    Shape, TensorType, Trainer, ViewMut,
    train::{Dataset, Model, Optimizer, Rows, Settings},
};
use tallygrad_data::Schema;
use tallygrad_onnx::{Onnx, Port, Role, Stored};

use super::{columns, metadata};
use crate::{
    args::Inspect,
    output::{count, counted, escape},
};

/// Fails if the model is not supported, with `text` as far as it could be written.
pub fn describe(text: &mut String, onnx: &Onnx, args: &Inspect) -> Result<()> {
    writeln!(text, "ONNX, opset {}", onnx.opset())?;
    ports(text, "inputs", &onnx.inputs())?;
    ports(text, "outputs", &onnx.outputs())?;
    let about = onnx.about();
    if !about.classes.is_empty() {
        writeln!(text, "classes: {}", escape(&about.classes.join(", ")))?;
    }
    let schema = about.schema.as_deref().map(Schema::from_json).transpose()?;
    schema.iter().try_for_each(|schema| columns(text, schema))?;
    metadata(text, &about.metadata)?;
    tensors(text, &onnx.tensors())?;
    let mut operations = Vec::from_iter(onnx.operations());
    operations.sort_by_key(|&(_, nodes)| std::cmp::Reverse(nodes));
    let operations = operations.iter().map(|(name, nodes)| format!("{name} {}", count(*nodes)));
    writeln!(text, "operations: {}", escape(&Vec::from_iter(operations).join(", ")))?;
    onnx.check()?;
    memory(text, onnx, schema.as_ref(), args)
}

fn ports(text: &mut String, title: &str, ports: &[Port]) -> Result<()> {
    writeln!(text, "{title}:")?;
    ports.iter().try_for_each(|port| Ok(writeln!(text, "  {}", escape(&port.to_string()))?))
}

fn role(tensor: &Stored) -> &'static str {
    match tensor.role {
        Role::Weight => "weight",
        Role::Statistic => "statistic",
        Role::Quantized => "quantized weight",
        _ => "constant",
    }
}

/// Exporters store hundreds of shapes and scales, which are only counted.
fn tensors(text: &mut String, all: &[Stored]) -> Result<()> {
    let len =
        |tensor: &Stored| tensor.shape.iter().fold(1_usize, |len, &dim| len.saturating_mul(dim));
    let weights = all.iter().filter(|it| it.role == Role::Weight && it.tied_to.is_none());
    let weights = counted(weights.map(len).fold(0, usize::saturating_add), "weight");
    writeln!(text, "tensors: {}, with {weights} to train", count(all.len()))?;
    let is_minor = |it: &&Stored| {
        it.role == Role::Constant && !it.element.is_float() && len(it) <= Shape::MAX_RANK
    };
    let (minor, shown) = all.iter().partition::<Vec<_>, _>(is_minor);
    let typed = |it: &Stored| escape(&format!("{} {}{:?}", it.name, it.element, it.shape));
    let width = shown.iter().map(|it| typed(it).chars().count()).filter(|&it| it <= 64).max();
    for tensor in shown {
        let layer = tensor.layer.as_ref().map(|layer| format!(" of {layer}"));
        let tie = tensor.tied_to.as_ref().map(|first| format!(", tied to {first}"));
        let more = escape(&String::from_iter(layer.into_iter().chain(tie)));
        let width = width.unwrap_or(0);
        writeln!(text, "  {:width$}  {}{more}", typed(tensor), role(tensor))?;
    }
    if !minor.is_empty() {
        writeln!(text, "  and {}, such as shapes", counted(minor.len(), "small integer constant"))?;
    }
    Ok(())
}

fn memory(text: &mut String, onnx: &Onnx, schema: Option<&Schema>, args: &Inspect) -> Result<()> {
    let (options, rows) = (args.dims.options(onnx, schema), args.rows as usize);
    let predictor = match onnx.predictor(&options) {
        Ok(predictor) => predictor,
        Err(error) if options.shapes.is_empty() && args.dims.leave_open(onnx) => {
            return Ok(writeln!(text, "memory: {}", escape(&error.to_string()))?);
        }
        Err(error) if error.code() == tallygrad::Code::FailedPrecondition => {
            let reason = escape(&error.to_string());
            return Ok(writeln!(text, "only `predict --outputs` runs it, as one batch: {reason}")?);
        }
        Err(error) => return Err(error.into()),
    };
    let program = predictor.program();
    let len = |ty: TensorType| ty.shape.with_rows(rows).elements().unwrap_or(usize::MAX);
    let tensors = program.arguments().chain(program.outputs()).map(len);
    let floats = tensors.fold(program.arena_len(rows)?, usize::saturating_add);
    writeln!(text, "memory for {}:", counted(rows, "row"))?;
    writeln!(text, "  to predict: {}", HumanBytes(floats.saturating_mul(4) as u64))?;
    let to_train = onnx.import(&options).and_then(|it| bytes_to_train(&it.file.model, rows));
    Ok(match to_train {
        Ok(bytes) => {
            writeln!(text, "  to train every weight with Adam: {}", HumanBytes(bytes as u64))
        }
        Err(error) => {
            writeln!(text, "  it cannot be trained as it is: {}", escape(&error.to_string()))
        }
    }?)
}

fn bytes_to_train(model: &Model, rows: usize) -> tallygrad::Result<usize> {
    let data = Blank { rows, columns: model.training().arguments().skip(1).collect() };
    let settings = Settings::new(Optimizer::adam(0.001)).batch(rows).replicas(1);
    Ok(Trainer::new(model.executable(), model.parameters(), data, settings).memory()?.total())
}

/// Rows that are only counted.
struct Blank {
    rows: usize,
    columns: Vec<TensorType>,
}

impl Dataset for Blank {
    fn rows(&self) -> usize {
        self.rows
    }

    fn column(&self, index: usize) -> Option<TensorType> {
        self.columns.get(index).copied()
    }

    fn gather(&self, _: Rows, _: &mut [ViewMut<'_>]) -> tallygrad::Result<()> {
        Ok(())
    }
}
