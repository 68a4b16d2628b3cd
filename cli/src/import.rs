//! Fits an ONNX model to the data, with the flags that change it for fine-tuning.

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, value_parser};
use serde_json::json;
use tallygrad::train::ModelFile;
use tallygrad_data::{Schema, Signature, Target, Task};
use tallygrad_onnx::{Imported, Onnx, Options};

use crate::{
    data::Reader,
    job::JobFlags,
    model::Fitted,
    output::{count, note},
    shapes::{self, DimFlags},
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Imported models")]
pub struct ImportFlags {
    /// Put a fresh last layer on, for the data's classes or numbers
    #[arg(long)]
    pub head: bool,
    /// Train adapters of this rank for the matrices that --only chooses, and freeze the rest
    #[arg(long, value_name = "RANK", value_parser = value_parser!(u32).range(1..=4096))]
    pub lora: Option<u32>,
    /// Make batch norms use each batch's statistics, and update their own
    #[arg(long)]
    train_statistics: bool,
    #[command(flatten)]
    pub dims: DimFlags,
}

impl ImportFlags {
    /// One of these flags, if any is given.
    pub fn given(&self) -> Option<&'static str> {
        let flags = [
            (self.head, "--head"),
            (self.lora.is_some(), "--lora"),
            (self.train_statistics, "--train-statistics"),
            (!self.dims.dim.is_empty(), "--dim"),
        ];
        flags.into_iter().find(|(is_given, _)| *is_given).map(|(_, flag)| flag)
    }

    /// Refuses these flags, for a model that has no ONNX graph.
    pub fn refuse(&self) -> Result<()> {
        match self.given() {
            None => Ok(()),
            Some("--head") => bail!(
                "--head is for ONNX models; a built-in one gets a fresh last layer from --init FILE, if the classes differ"
            ),
            Some(flag) => bail!(
                "{flag} is for ONNX models; `tallygrad export --model FILE --out FILE.onnx` makes one of a model file"
            ),
        }
    }
}

/// The options of `job`, for data with this `schema` if that has been read.
fn options(job: &JobFlags, onnx: &Onnx, schema: Option<&Schema>) -> Options {
    let flags = &job.import;
    let mut options = flags.dims.options(onnx, schema);
    options.task =
        schema.map(|schema| schema.target.task()).or(job.data.task).map(|task| match task {
            Task::Regression => tallygrad_onnx::Task::Regression,
            _ => tallygrad_onnx::Task::Classification,
        });
    options.head = flags.head.then(|| schema.map_or(2, |schema| schema.target.outputs()));
    options.lora = flags.lora.map(|rank| rank as usize);
    options.train_statistics = flags.train_statistics;
    (options.only, options.freeze) = (job.only.clone(), job.freeze.clone());
    options.seed = job.training.seed;
    options
}

pub fn fit(job: &JobFlags, onnx: &Onnx) -> Result<Fitted> {
    let (flags, flag) = (&job.import, || format!("--model {}", job.model));
    // Reading the data can take minutes, so what does not depend on it is refused first.
    match flags.dims.leave_open(onnx) {
        true => onnx.check().with_context(flag)?,
        false => drop(onnx.import(&options(job, onnx, None)).with_context(flag)?),
    }
    let mut reader = job.data.open(onnx.about().split_seed.unwrap_or(job.training.seed))?;
    (reader.options.inputs, reader.options.new_classes) = (flags.dims.inputs(onnx), flags.head);
    let mut known = shapes::recorded(onnx, &reader).with_context(flag)?;
    let has_pixels = known.as_ref().is_some_and(|schema| schema.image_scaling().is_some());
    let normalises_itself = has_pixels && onnx.about().scaling.is_none();
    if let Some(old) = known.take_if(|_| flags.head) {
        ensure!(
            !normalises_itself || reader.options.mean.is_empty() && reader.options.std.is_empty(),
            "{}: its graph normalises images itself, so --mean and --std cannot change that",
            flag()
        );
        keep_pixels(&old, &mut reader)?;
    }
    let is_same = |schema: &Schema| job.data.task.is_none_or(|it| it == schema.target.task());
    ensure!(known.as_ref().is_none_or(is_same), "{}: it is for another --task; see --head", flag());
    let mut data = reader.split(known.as_ref())?;
    data.notices.iter().for_each(note);

    let Imported { mut file, frozen, mut notices, .. } =
        onnx.import(&options(job, onnx, Some(&data.schema))).with_context(flag)?;
    (file.schema, file.classes) = Default::default();
    let outputs = Signature::of(&file).with_context(flag)?.outputs;
    notices.extend(cover(&mut data.schema.target, outputs).with_context(flag)?);
    file.schema = Some(data.schema.to_json());
    if known.is_none() && !normalises_itself {
        // That is none, unless these are images.
        file.scaling = Some(data.train.scaling().clone());
    }
    let mut fitted = Fitted::stored(&job.model, file, reader, data)?;
    fitted.frozen = Some(frozen);
    fitted.notices.extend(notices.iter().map(|notice| format!("{}: {notice}", job.model)));
    Ok(fitted)
}

/// The model with no data: its sizes are those that it recorded, or those of `--dim`.
pub fn alone(job: &JobFlags, onnx: &Onnx) -> Result<ModelFile> {
    let schema = onnx.about().schema.as_deref().map(Schema::from_json).transpose()?;
    Ok(onnx.import(&options(job, onnx, schema.as_ref()))?.file)
}

/// Under a new head, images are still prepared as the rest of the model has learned them.
fn keep_pixels(old: &Schema, reader: &mut Reader) -> Result<()> {
    let (arrays, old, options) = (old.arrays(), serde_json::to_value(old)?, &mut reader.options);
    let Some(pixels) = old.get("pixels") else { return Ok(()) };
    // A built-in model's graph takes them flat.
    if let ([input], [(_, shape)]) = (&mut options.inputs[..], &arrays[..])
        && input.shape.len() == 1
    {
        input.shape = shape.iter().copied().map(Some).collect();
    }
    let size = serde_json::from_value(json!([pixels["height"], pixels["width"]]))?;
    options.resize = options.resize.or(Some(size));
    if options.mean.is_empty() && options.std.is_empty() {
        (options.mean, options.std) =
            serde_json::from_value(json!([pixels["mean"], pixels["std"]]))?;
    }
    Ok(())
}

/// Gives each of a model's `outputs` a class, since any can be predicted. Fails if they do not suit
/// the labels.
fn cover(target: &mut Target, outputs: usize) -> Result<Option<String>> {
    let (wanted, has) = (count(target.outputs()), count(outputs));
    let Target::Classification { classes, .. } = target else {
        ensure!(
            target.outputs() == outputs,
            "a label has {wanted} numbers, but the model gives {has}; pass --head for a fresh last layer, or --task classification if the labels are classes"
        );
        return Ok(None);
    };
    ensure!(
        classes.len() <= outputs,
        "the data has {wanted} classes, but the model has {has} outputs; pass --head for a fresh last layer"
    );
    let notice = (classes.len() < outputs).then(|| {
        format!(
            "the data has {wanted} classes for its {has} outputs; if they are new ones, pass --head"
        )
    });
    classes.extend((classes.len()..outputs).map(|class| class.to_string()));
    Ok(notice)
}

/// The parameters of an imported model's `file` that `--only` and `--freeze` leave alone, by the
/// layers of its graph. It is `None` if the names are not the graph's, as an adapter's are not.
pub fn frozen(job: &JobFlags, file: &ModelFile, schema: &Schema) -> Option<Vec<String>> {
    if file.origin.is_none() || job.only.is_empty() && job.freeze.is_empty() {
        return None;
    }
    let mut unscaled = file.clone();
    unscaled.scaling = None;
    let onnx = Onnx::export(&unscaled).ok()?;
    let imported = onnx.import(&options(job, &onnx, Some(schema))).ok()?;
    (imported.file.model.parameters() == file.model.parameters()).then_some(imported.frozen)
}
