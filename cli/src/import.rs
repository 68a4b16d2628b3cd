//! Fits an ONNX model to the data, with the flags that change it for fine-tuning.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, value_parser};
use tallygrad::{program::Parameter, train::ModelFile};
use tallygrad_data::{Schema, Signature, Split, Target, Task};
use tallygrad_onnx::{Imported, Onnx, Options, Plan};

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
    ///
    /// It replaces a last dense layer or pointwise convolution, or else follows the output. A
    /// sequence or an image is averaged first. An input with `mask` in its name, and an element for
    /// each place, says which places count. One with `pad` in its name says which do not. The
    /// columns and the image preparation that a model has recorded are kept.
    ///
    /// Without this flag, the data may have fewer classes than the model has outputs, and is still
    /// scored over all of them. A model that ends in Softmax needs it for --task multi-label, and
    /// then ends in Sigmoid.
    #[arg(long)]
    pub head: bool,
    /// Train adapters of this rank for the matrices that --only chooses, and freeze the rest
    ///
    /// Each dense layer's matrix w is used as w + a b, with a scale of 1. A head is trained whole
    /// if it is fresh, or if --only names `head`. Adapters save optimizer state and traffic, but no
    /// time, since the sum is formed in each step. An ONNX file gets them merged.
    #[arg(long, value_name = "RANK", value_parser = value_parser!(u32).range(1..=4096))]
    pub lora: Option<u32>,
    /// Make batch norms use each batch's statistics, and update their own
    ///
    /// A batch norm sees one replica's rows, so pass --replicas 1 for the whole batch's statistics.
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
    options.task = schema.map(|schema| schema.target.task()).or(job.data.task()).map(task);
    let outputs = schema.map_or(2, |schema| schema.target.outputs());
    options.head = flags.head.then_some(if job.data.is_binary() { 1 } else { outputs });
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
        false => drop(onnx.plan(&options(job, onnx, None)).with_context(flag)?),
    }
    let reader = job.data.open(onnx.about().split_seed.unwrap_or(job.training.seed))?;
    fit_to(job, onnx, reader)
}

/// The same, with data that has been opened.
pub fn fit_to(job: &JobFlags, onnx: &Onnx, mut reader: Reader) -> Result<Fitted> {
    let (flags, flag) = (&job.import, || format!("--model {}", job.model));
    let onnx = &onnx.unscaled().with_context(flag)?;
    (reader.options.inputs, reader.options.new_classes) = (flags.dims.inputs(onnx), flags.head);
    let mut known = shapes::recorded(onnx, &reader).with_context(flag)?;
    reader.expect(job.scale, onnx.about().scaling.as_ref(), known.as_ref());
    // Under a new head, images can be prepared in another way than the model has stored.
    let is_folder = job.data.data.as_ref().is_some_and(|path| path.is_dir());
    let can_change = flags.head && is_folder && job.data.read.is_for_images();
    if let Some(old) = known.take_if(|it| can_change && it.image_scaling().is_some()) {
        reader.options.follow_images(&old);
    }
    let is_same = |schema: &Schema| job.data.task().is_none_or(|it| it == schema.target.task());
    let is_same = flags.head || known.as_ref().is_none_or(is_same);
    ensure!(is_same, "{}: it is for another --task; see --head", flag());
    let mut data = split(&reader, known.as_ref())?;
    reader.options.new_classes = false;
    data.notices_by_kind().0.iter().for_each(note);

    let Imported { mut file, frozen, mut notices, .. } =
        onnx.import(&options(job, onnx, Some(&data.schema))).with_context(flag)?;
    (file.schema, file.classes) = Default::default();
    let outputs = Signature::of(&file).with_context(flag)?.outputs;
    notices.extend(cover(&mut data.schema.target, outputs).with_context(flag)?);
    file.schema = Some(data.schema.to_json());
    let mut fitted = Fitted::stored(&job.model, file, known.as_ref(), reader, data)?;
    fitted.frozen = Some(frozen);
    fitted.notices.extend(notices.iter().map(|notice| format!("{}: {notice}", job.model)));
    Ok(fitted)
}

/// The rows for an imported model. Its `known` task can only be changed with its last layer.
pub fn split(reader: &Reader, known: Option<&Schema>) -> Result<Split> {
    let is_fixed = known.is_some() && !reader.options.new_classes;
    reader.split(known).map_err(|error| match error.to_string() {
        message if is_fixed && message.ends_with("--task regression") => {
            anyhow!("{message} with --head, since the model is a classifier")
        }
        _ => error,
    })
}

/// The model with no data. Its sizes are those of `--dim`, or those that it recorded, or else those
/// of the `other` file that its weights will come from.
pub fn alone(job: &JobFlags, onnx: &Onnx, other: Option<&ModelFile>) -> Result<Imported> {
    let schema = onnx.about().schema.or_else(|| other?.schema.clone());
    let schema = schema.as_deref().map(Schema::from_json).transpose()?;
    Ok(onnx.import(&options(job, onnx, schema.as_ref()))?)
}

/// The matrix that a parameter adapts, if it is a part of an adapter.
fn adapted(name: &str) -> Option<&str> {
    name.strip_suffix(".lora_a").or(name.strip_suffix(".lora_b"))
}

/// The adapters of an imported model.
pub fn adapters(file: &ModelFile) -> impl Iterator<Item = &Parameter> {
    file.model.parameters().iter().filter(|it| file.origin.is_some() && adapted(&it.name).is_some())
}

/// An imported model with its adapters merged into their matrices.
pub fn merged(file: &ModelFile) -> Result<ModelFile> {
    let (onnx, schema) = (Onnx::export(file)?, Signature::of(file)?.schema);
    let mut options = DimFlags { dim: Vec::new() }.options(&onnx, Some(&schema));
    options.task = Some(task(schema.target.task()));
    Ok(onnx.import(&options)?.file)
}

fn task(task: Task) -> tallygrad_onnx::Task {
    match task {
        Task::Regression => tallygrad_onnx::Task::Regression,
        Task::MultiLabel => tallygrad_onnx::Task::MultiLabel,
        _ => tallygrad_onnx::Task::Classification,
    }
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
/// layers of its graph. An adapter goes with its matrix. It is `None` if the names are not the
/// graph's, as an adapter's own are not.
pub fn frozen(job: &JobFlags, file: &ModelFile, schema: &Schema) -> Option<Vec<String>> {
    if file.origin.is_none() || job.only.is_empty() && job.freeze.is_empty() {
        return None;
    }
    // Which tensors are tied, and so what names mean, depends on their values.
    let onnx = Onnx::export(file).ok()?;
    let Plan { parameters, mut frozen, .. } = onnx.plan(&options(job, &onnx, Some(schema))).ok()?;
    let own = file.model.parameters().iter().filter(|it| adapted(&it.name).is_none());
    let is_same = own.map(|it| &it.name).eq(parameters.iter().map(|it| &it.name));
    let is_frozen = |it: &&Parameter| frozen.iter().any(|name| adapted(&it.name) == Some(name));
    frozen.extend(Vec::from_iter(adapters(file).filter(is_frozen).map(|it| it.name.clone())));
    is_same.then_some(frozen)
}
