//! The flags that define a job, and the model, data and settings that they come to. Every subcommand
//! that trains, here or elsewhere, starts from these.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use flate2::Crc;
use tallygrad::train::{Dataset, Model, ModelFile, Scaling, Settings};
use tallygrad_data::{Kind, Signature, Split, Task};

use crate::{
    data::{DataFlags, is_of_digits},
    export::conversion,
    files::Destination,
    import::{self, ImportFlags},
    model::{Choice, Fitted},
    output::{count, counted, note},
    privacy::{
        public,
        record::{self, Spent},
    },
    report::Report,
    start::{Init, Layout, own_or_seeded},
    stored::{self, Stored},
    summary::baseline,
    training::TrainingFlags,
    units::Scale,
    validation::{Validating, ValidationFlags},
};

/// The epochs unless they are chosen, but a small table gets enough for [`FEWEST_STEPS`].
const EPOCHS: usize = 20;
const FEWEST_STEPS: usize = 200;

/// Everything that fixes the trained weights.
#[derive(Args, Clone)]
pub struct JobFlags {
    #[command(flatten)]
    pub data: DataFlags,
    /// How to scale the inputs: standard, none or a number to divide by [default: as the weights need]
    ///
    /// Weights from the seed, a checkpoint or an untrained model file get standardised inputs, but
    /// IDX pixels are divided by 255, and images follow --mean and --std. A model file, or ONNX
    /// that tallygrad wrote, gets the scaling that it records. A trained model file that records
    /// none, and another tool's ONNX, get their inputs and a regression's labels as they are, but
    /// for image files.
    ///
    /// With --init, a model file's scaling holds if the file gives the first layer, and for the
    /// columns that match. Tensors in PyTorch's layout get inputs that are not standardised, and
    /// another tool's in our layout get them scaled as for the seed. In those two cases, a file
    /// that has every parameter is tried both ways on up to 512 training rows, and the other way is
    /// taken if it is far better.
    ///
    /// This flag overrules all that, and is saved with the model. It applies to a table's
    /// regression labels too, unless the model fixes their units: standard standardises them, and
    /// the others leave them as they are. For images it replaces the division by 255, so none gives
    /// pixels from 0 to 255, and --mean and --std are refused.
    #[arg(long, value_name = "HOW", help_heading = "Data")]
    pub scale: Option<Scale>,
    /// mlp: with the width of each hidden layer, such as mlp:128,64; cnn; a model file; or an ONNX file
    ///
    /// An mlp has up to 256 hidden layers. The cnn is a classifier with 3x3 convolutions of 8 and
    /// 16 channels, each with ReLU and pooling by 2, and then a dense layer. For it, a table's row
    /// must be a square image.
    ///
    /// A trained model file, or ONNX that tallygrad wrote, keeps its columns, its scaling, its
    /// classes and, for the same data, its held-out rows. A model file that came from ONNX goes on
    /// training as it was imported, say only its adapters. With --head, --lora, --train-statistics
    /// or --dim, its adapters are merged, and it is imported again.
    #[arg(long, default_value = "mlp:128", help_heading = "Model")]
    pub model: Choice,
    /// Start from the weights in a safetensors file, matched by name, in a checkpoint, or in a copy of a device's flash
    ///
    /// Tensors may be F32, F64, F16 or BF16. A checkpoint gives its last weights, and not its best
    /// epoch's. Unlike --model, this leaves the columns and the classes to the data.
    ///
    /// A model file's columns, categories and classes are matched to the data's by name, and a
    /// notice names each difference. A new one starts from zeros, and a standardised column that is
    /// gone counts as its old mean. Those that are only renamed are taken by position. So are
    /// classes that count from 0, which get a fresh last layer if their number differs. Only a
    /// plain dense layer can be reordered: any other is taken by position.
    #[arg(long, value_name = "FILE", help_heading = "Model")]
    init: Option<PathBuf>,
    /// The layout of those tensors whose shapes do not tell [default: that of the others]
    ///
    /// A square matrix fits both layouts, as does a dense layer after a flatten. In a model file
    /// they are always tallygrad's. In another file this flag decides, or else the other tensors if
    /// they agree, or else `format: pt` in the metadata. Failing that, the file is refused. So is
    /// one whose other tensors are tallygrad's, if it fits the data far better when converted.
    ///
    /// An imported model has the layouts of its ONNX file, so a tensor that kept PyTorch's name and
    /// layout is taken as it is.
    #[arg(long, value_name = "LAYOUT", requires = "init", help_heading = "Model")]
    init_layout: Option<Layout>,
    /// Parameters or layers to train, with all others frozen, separated by commas
    ///
    /// A name is a parameter such as dense0.bias, or a layer such as dense0, with * for any text. A
    /// tensor that an ONNX exporter renamed goes by its layer too. State, such as a running mean,
    /// is still updated.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Model")]
    pub only: Vec<String>,
    /// Parameters or layers to leave as they are, such as dense0 or conv*, separated by commas
    ///
    /// They are frozen even if --only names them.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "Model")]
    pub freeze: Vec<String>,
    #[command(flatten)]
    pub import: ImportFlags,
    #[command(flatten)]
    pub training: TrainingFlags,
    #[command(flatten)]
    pub validation: ValidationFlags,
}

/// A job that is ready to run.
pub struct Prepared {
    /// The model to train, with `--only`, `--freeze` and the changes to its loss applied.
    pub model: Model,
    /// With the fingerprint of the data and the model. The deadline and the SIMD level are the defaults.
    pub settings: Settings,
    pub fingerprint: u64,
    /// The first weights, unless they come from the seed.
    pub weights: Option<Vec<f32>>,
    pub data: Split,
    pub validation: Option<Validating>,
    pub epochs: u32,
    pub rate: f32,
    /// The model as it is saved: those flags are for one run.
    unfrozen: Model,
    origin: Option<Vec<u8>>,
    metadata: BTreeMap<String, String>,
    seed: u64,
    split_seed: u64,
    /// The error of predicting the mean, if the labels are not centred.
    pub baseline: Option<f64>,
    notices: Vec<String>,
    /// The account of a private run.
    pub spent: Option<Spent>,
}

impl JobFlags {
    /// The data files and folders, which no output may replace.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let DataFlags { data, test, .. } = &self.data;
        [data.as_deref(), test.as_deref(), self.validation.file()].into_iter().flatten()
    }

    /// The files that weights are read from.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let model = if let Choice::File(path) = &self.model { Some(path.as_path()) } else { None };
        model.into_iter().chain(self.init.as_deref())
    }

    /// Finds out before any work that an output could not be saved, or would replace the data or a
    /// part of the model.
    pub fn destination(&self, out: &Path) -> Result<Destination> {
        let file = Destination::check(out, self.inputs())?;
        self.sources().try_for_each(|model| stored::protect(model, &file))?;
        Ok(file)
    }

    pub fn init(&self) -> Option<Init<'_>> {
        let (layout, scale, seed) = (self.init_layout, self.scale, self.training.seed);
        self.init.as_deref().map(|path| Init { path, layout, scale, seed })
    }

    /// Reads the data and builds the model. What the data's reader notices goes to stderr.
    pub fn prepare(&self) -> Result<Prepared> {
        self.prepare_with(|_, data| Ok(data))
    }

    /// The same for rows that are private. They are clipped one by one, in one replica.
    pub fn prepare_private(&self) -> Result<Prepared> {
        let mut job = self.clone();
        (job.training.clip, job.training.replicas) = (None, 1);
        job.prepare_with(|fitted, data| public::encoded(self, fitted, data))
    }

    fn prepare_with(&self, encode: impl Fn(&Fitted, Split) -> Result<Split>) -> Result<Prepared> {
        let flags = &self.training;
        flags.check()?;
        let mut fitted = self.model.fit(self)?;
        let model = self.frozen(&fitted.model, fitted.frozen.as_deref())?;
        if let Some(init) = self.init() {
            init.apply(&mut fitted).with_context(|| init.flag())?;
        }
        let mut data =
            encode(&fitted, fitted.units_with(self.scale).of(&fitted.reader, &fitted.data)?)?;
        self.data.read_test(&mut data, &fitted.reader)?;
        fitted.notices.extend(fitted.why.take().filter(|_| self.scale.is_none()));
        let classes = data.schema.classes().len();
        ensure!(
            !self.data.is_binary() || classes == 2,
            "--task binary needs 2 classes, but there are {classes}"
        );
        let validation = self.validation.take(&self.data, &mut data, &fitted.reader)?;
        let (loss, of_loss) = flags.loss(&data.schema, Some(&data.train))?;
        let model = model.with_loss(&loss).context("--class-weights or --label-smoothing")?;
        let fingerprint = fingerprint(&data, &self.model, &fitted, &of_loss);
        let Fitted { model: unfrozen, weights, origin, metadata, reader, notices, .. } = fitted;
        let (split_seed, baseline) = (reader.options.split_seed, baseline(&data)?);

        let steps = data.train.rows().div_ceil(flags.batch as usize).max(1);
        let epochs = flags.epochs.unwrap_or(EPOCHS.max(FEWEST_STEPS.div_ceil(steps)) as u32);
        let rate = flags.rate(&data.schema.target);
        let settings = flags.settings(rate, epochs).fingerprint(fingerprint);
        Ok(Prepared {
            model,
            settings,
            fingerprint,
            weights,
            data,
            validation,
            epochs,
            rate,
            unfrozen,
            origin,
            metadata,
            seed: flags.seed,
            split_seed,
            baseline,
            notices,
            spent: None,
        })
    }

    /// The job with no rows to train on, if the flags name none and the model says enough.
    pub fn prepare_alone(&self) -> Result<Option<Prepared>> {
        let (flags, path) = (&self.training, conversion::unfitted(self));
        let stored = path.map(Stored::read).transpose()?.filter(says_enough);
        let Some((path, stored)) = path.zip(stored) else { return Ok(None) };
        flags.check()?;
        ensure!(!self.validation.is_given(), "--validate needs --data");
        let (file, frozen) = conversion::alone(self, path, stored)?;
        let schema = match is_outline(&file) {
            // Its workers read their own rows, so any will do.
            true => Signature::new(None, 1, 1, Task::Regression, &[]),
            false => Signature::of(&file),
        };
        let schema = schema.with_context(|| stored::flag(path))?.schema;
        let frozen = frozen.or_else(|| import::frozen(self, &file, &schema));
        let (loss, of_loss) = flags.loss(&schema, None)?;
        let model = self.frozen(&file.model, frozen.as_deref())?;
        let (rate, epochs) = (flags.rate(&schema.target), flags.epochs.unwrap_or(EPOCHS as u32));
        let fingerprint =
            model_fingerprint(file.model.training().as_bytes(), &file.weights, &of_loss);
        let scaling = file.scaling.unwrap_or(Scaling::Divide(1.0));
        let mut data = Split::without_rows(schema, scaling.clone())?;
        if let Some(test) = &self.data.test {
            data.test = self
                .data
                .read
                .labelled(Some(test), &data.schema, Some(scaling.clone()))?
                .scaled(scaling)?;
        }
        Ok(Some(Prepared {
            model: model.with_loss(&loss).context("--class-weights or --label-smoothing")?,
            settings: flags.settings(rate, epochs).fingerprint(fingerprint),
            fingerprint,
            weights: Some(file.weights),
            data,
            validation: None,
            epochs,
            rate,
            unfrozen: file.model,
            origin: file.origin,
            metadata: file.metadata,
            seed: flags.seed,
            split_seed: file.split_seed.unwrap_or(flags.seed),
            baseline: None,
            notices: Vec::new(),
            spent: None,
        }))
    }

    /// The model with `--only` and `--freeze` applied, which an imported graph may have made into `frozen`.
    pub fn frozen(&self, model: &Model, frozen: Option<&[String]>) -> Result<Model> {
        match frozen {
            Some([]) => return Ok(model.clone()),
            Some(names) => return Ok(model.freeze(|parameter| names.contains(&parameter.name))?),
            None => {}
        }
        let model = match &self.only[..] {
            [] => model.clone(),
            names => model.train_only(names).context("--only")?,
        };
        match &self.freeze[..] {
            [] => Ok(model),
            names => model.freeze_named(names).context("--freeze"),
        }
    }
}

/// Whether a model has its scaling and its task. One of the digits is given those, as in `train`.
fn says_enough(stored: &Stored) -> bool {
    match stored {
        Stored::Onnx(_) => true,
        Stored::Own(file) => {
            let is_fitted = |it: Signature| it.is_fitted && !is_of_digits(&it.schema);
            file.origin.is_some()
                || is_outline(file)
                || file.schema.is_some() && Signature::of(file).is_ok_and(is_fitted)
        }
    }
}

/// Whether a model is only its tensors.
fn is_outline(file: &ModelFile) -> bool {
    file.model.training().operations().next().is_none()
}

/// It covers what was understood of the data, and not how the file was saved or what it is called.
/// A built-in model counts by its name, since a later release may compile it in another way.
fn fingerprint(data: &Split, choice: &Choice, fitted: &Fitted, loss: &[f32]) -> u64 {
    let (model, weights) = (&fitted.model, fitted.weights.as_deref());
    let schema = data.schema.by_value();
    let meaning = serde_json::json!([schema.target, Vec::from_iter(schema.features())]);
    // The usual scaling follows from the rest, and earlier releases' checkpoints have no other.
    let usual = fitted.recorded.as_ref().unwrap_or(fitted.data.train.scaling()).numbers();
    let scaling =
        Some(data.train.scaling().numbers()).filter(|it| *it != usual).unwrap_or_default();
    let of_data = crc(&[
        &data.checksum.to_le_bytes(),
        meaning.to_string().as_bytes(),
        bytemuck::cast_slice(&scaling),
    ]);
    let name = choice.to_string();
    let program =
        if let Choice::File(_) = choice { model.training().as_bytes() } else { name.as_bytes() };
    model_fingerprint(program, weights.unwrap_or_default(), loss) | of_data
}

/// The half of a fingerprint that is not of the data.
fn model_fingerprint(program: &[u8], weights: &[f32], loss: &[f32]) -> u64 {
    crc(&[program, bytemuck::cast_slice(weights), bytemuck::cast_slice(loss)]) << 32
}

fn crc(parts: &[&[u8]]) -> u64 {
    let mut crc = Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    u64::from(crc.sum())
}

impl Prepared {
    /// Says on stderr what was understood of the model and the data.
    pub fn describe(&self) {
        self.data.notices_by_kind().1.iter().chain(&self.notices).for_each(note);
        let Split { name, train, test, schema, .. } = &self.data;
        let is_categorical = |kind: &Kind| matches!(kind, Kind::Category { .. });
        let from = match schema.features().filter(|column| is_categorical(&column.kind)).count() {
            0 => String::new(),
            some => format!(
                " from {} ({some} categorical)",
                counted(schema.features().count(), "column")
            ),
        };
        let label = schema.label().map_or("the label".into(), |name| format!("\"{name}\""));
        let target = match schema.classes() {
            [] if !schema.labels().is_empty() => {
                format!("any of {}", counted(schema.labels().len(), "label"))
            }
            [] if train.outputs() > 1 => {
                format!("a regression on {} numbers", count(train.outputs()))
            }
            [] => format!("a regression on {label}"),
            classes => format!("{} classes in {label}", count(classes.len())),
        };
        let validation = self.validation.as_ref().map(|it| count(it.rows.rows()));
        let validation = validation.map(|rows| format!(", {rows} to validate")).unwrap_or_default();
        note(format!(
            "{name}: {} to train{validation} and {} to test, {}{from}, {target}",
            counted(train.rows(), "row"),
            count(test.rows()),
            counted(train.width(), "feature")
        ));
    }

    /// The model file of these weights, with all that `predict` needs.
    pub fn model_file(&self, weights: Vec<f32>) -> ModelFile {
        let mut file = ModelFile::new(self.unfrozen.clone(), weights);
        file.scaling = Some(self.data.train.scaling().clone());
        (file.origin, file.metadata) = (self.origin.clone(), self.metadata.clone());
        file.classes = self.data.schema.classes().to_vec();
        (file.split_seed, file.schema) = (Some(self.split_seed), Some(self.data.schema.to_json()));
        record::write(&mut file, self.spent.as_ref());
        file
    }

    /// The first weights.
    pub fn first_weights(&self) -> Result<Vec<f32>> {
        own_or_seeded(self.model.parameters(), self.weights.clone(), self.seed)
    }

    /// The bytes that the model will take as `out`. It finds out before training, not after it, that
    /// the model cannot take that form.
    pub fn saved_len(&mut self, out: &Path) -> Result<u64> {
        if !stored::is_onnx(out) {
            let len = self.model_file(Vec::new()).encoded_len();
            return len.with_context(|| format!("cannot write {}", out.display()));
        }
        let (own, parameters) = (self.weights.take(), self.model.parameters());
        let is_own = own.is_some();
        let file = self.model_file(own_or_seeded(parameters, own, self.seed)?);
        let len = stored::Form::of(&file, out)?.len();
        self.weights = is_own.then_some(file.weights);
        len
    }

    /// Gives the rows the `scaling` that a run has found, if it has.
    pub fn rescale(&mut self, scaling: Option<&Scaling<'static>>) -> Result<()> {
        for (rows, scaling) in [&mut self.data.train, &mut self.data.test]
            .into_iter()
            .flat_map(|it| Some((it, scaling?)))
        {
            *rows = rows.clone().scaled(scaling.clone())?;
        }
        Ok(())
    }

    /// How well these weights do on the test rows, if there are some.
    pub fn test(&self, weights: &[f32]) -> Result<Option<Report>> {
        let Split { test, schema, .. } = &self.data;
        let report = (test.rows() > 0).then(|| Report::of(&self.model, weights, test, schema));
        report.transpose().context("in the test rows")
    }

    pub fn check_plot(&self, plot: Option<&Destination>) -> Result<()> {
        ensure!(
            plot.is_none() || self.data.test.rows() > 0,
            "--plot needs rows to test on; give --test"
        );
        Ok(())
    }
}
