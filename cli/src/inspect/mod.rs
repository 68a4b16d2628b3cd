//! `tallygrad inspect`.

mod onnx;

use std::{collections::BTreeMap, fmt::Write};

use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use tallygrad::{
    Shape, TensorType,
    launch::{Executable, Form},
    program::Program,
    train::{ModelFile, Scaling},
};
use tallygrad_data::{Kind, Schema};

use crate::{
    args, binary,
    output::{count, escape, print},
    privacy::record,
    stored,
};

pub fn run(args: &args::Inspect) -> Result<()> {
    let name = || args.file.display().to_string();
    if let Some(model) = stored::onnx(&args.file).with_context(name)? {
        // What was found is of most use when the model is refused.
        let mut text = String::new();
        let described = onnx::describe(&mut text, &model, args);
        return print(text.trim()).and(described.with_context(name));
    }
    let describe = || {
        ensure!(args.dims.dim.is_empty(), "--dim is for ONNX models");
        let mut text = String::new();
        if stored::start(&args.file)?.starts_with(Program::MAGIC) {
            program(&mut text, "program", &Program::load(binary::read(&args.file)?)?, args.rows)?;
        } else {
            model(&mut text, &binary::read_model(&args.file)?, args.rows)?;
        }
        anyhow::Ok(text)
    };
    print(describe().with_context(name)?.trim())
}

fn model(text: &mut String, file: &ModelFile, rows: u32) -> Result<()> {
    let (parameters, executable) = (file.model.parameters(), file.model.executable());
    let trainables = Vec::from_iter((0..).map_while(|index| executable.trainable(index)));
    writeln!(
        text,
        "parameters: {} in {}",
        count(parameters.elements()),
        HumanBytes(4 * parameters.elements() as u64)
    )?;
    for parameter in parameters.iter() {
        let note = match trainables
            .iter()
            .find(|tensor| tensor.weights == parameter.range)
            .map(|tensor| tensor.form)
        {
            None => ", frozen",
            Some(Form::Optional) => ", used by some branches",
            Some(Form::Rows { .. }) => ", with a sparse gradient",
            Some(Form::State) => ", state",
            Some(_) => "",
        };
        writeln!(
            text,
            "  {} {} at {}{note}",
            escape(&parameter.name),
            TensorType::f32(parameter.shape),
            parameter.range.start
        )?;
    }
    match &file.scaling {
        None if file.is_untrained() => writeln!(text, "scaling: none yet"),
        None => writeln!(text, "scaling: none"),
        Some(Scaling::Divide(divisor)) => {
            writeln!(text, "scaling: features are divided by {divisor}")
        }
        Some(_) => writeln!(text, "scaling: a shift and a divisor for each feature"),
    }?;
    if file.origin.is_some() {
        writeln!(text, "origin: an ONNX graph, which `export --out FILE.onnx` gives back")?;
    }
    if !file.classes.is_empty() {
        writeln!(text, "classes: {}", escape(&file.classes.join(", ")))?;
    }
    if let Some(json) = &file.schema {
        columns(text, &Schema::from_json(json)?)?;
    }
    metadata(text, &file.metadata)?;
    program(text, "training program", file.model.training(), rows)?;
    program(text, "prediction program", file.model.prediction(), rows)
}

/// A long text, such as a vocabulary, is cut short.
fn metadata(text: &mut String, metadata: &BTreeMap<String, String>) -> Result<()> {
    const SHOWN: usize = 80;
    if !metadata.is_empty() {
        writeln!(text, "metadata:")?;
    }
    for (key, value) in metadata {
        let value = match value.char_indices().nth(SHOWN) {
            Some((end, _)) if key != record::KEY => {
                format!("{}... ({} bytes)", &value[..end], count(value.len()))
            }
            _ => value.clone(),
        };
        writeln!(text, "  {}", escape(&format!("{key}: {value}")))?;
    }
    Ok(())
}

fn columns(text: &mut String, schema: &Schema) -> Result<()> {
    if schema.columns.iter().all(|column| column.name.is_none() && column.kind.width() < 2) {
        return Ok(writeln!(text, "columns: {}, with no names", count(schema.columns.len()))?);
    }
    writeln!(text, "columns:")?;
    for (number, column) in (1..).zip(&schema.columns) {
        let kind = match &column.kind {
            Kind::Number { offset, .. } if *offset != 0.0 => format!("a number, less {offset}"),
            Kind::Number { .. } => "a number".into(),
            Kind::Category { categories, .. } => format!("one of {}", categories.join(", ")),
            Kind::Array { shape, .. } => format!("an array of {shape:?}"),
            Kind::Label => "the label".into(),
            _ => "ignored".into(),
        };
        let name = column.name.clone().unwrap_or_else(|| format!("{number}"));
        writeln!(text, "  {}", escape(&format!("{name}: {kind}")))?;
    }
    Ok(())
}

fn program(text: &mut String, title: &str, program: &Program<'_>, rows: u32) -> Result<()> {
    writeln!(text, "\n{title}: {} bytes\n{program}", count(program.as_bytes().len()))?;
    let arena = program.arena_len((rows as usize).min(Shape::MAX_ELEMENTS))?;
    Ok(writeln!(text, "memory for {rows} rows: an arena of {} bytes", count(4 * arena))?)
}
