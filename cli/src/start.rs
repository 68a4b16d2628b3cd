//! `--init`: where a model's weights start, and what they then need of the data.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;
use tallygrad::{
    program::{Parameter, Parameters},
    train::{Checkpoint, Dataset, Model, ModelFile, Places, Scaling, TakenWeights, WeightLayout},
};
use tallygrad_data::{Alignment, Split};
use tallygrad_onnx::Onnx;

use crate::{
    binary, checkpoints, import,
    model::Fitted,
    output::note,
    report::Report,
    units::{Scale, Units},
};

#[derive(Clone, Copy, ValueEnum)]
pub enum Layout {
    /// Outputs by inputs, OIHW filters, and images flattened as CHW
    #[value(alias = "torch", alias = "pt")]
    Pytorch,
    /// Inputs by outputs, HWIO filters, and images flattened as HWC, as in Keras
    #[value(alias = "keras")]
    Tallygrad,
}

/// What `--init` and the flags that bear on it ask for.
pub struct Init<'a> {
    pub path: &'a Path,
    pub layout: Option<Layout>,
    pub scale: Option<Scale>,
    pub seed: u64,
}

/// A model's `own` weights, or else those from the seed.
pub fn own_or_seeded(
    parameters: &Parameters,
    own: Option<Vec<f32>>,
    seed: u64,
) -> Result<Vec<f32>> {
    if let Some(weights) = own {
        return Ok(weights);
    }
    let mut weights = vec![0.0; parameters.elements()];
    parameters.initialise(seed, &mut weights)?;
    Ok(weights)
}

impl Init<'_> {
    /// What an error about the file starts with.
    pub fn flag(&self) -> String {
        format!("--init {}", self.path.display())
    }

    /// Gives `file` the weights in these `bytes`, and says what was done unless they are a checkpoint.
    pub fn take(&self, bytes: &[u8], file: &mut ModelFile) -> Result<Option<TakenWeights>> {
        if let Some(bytes) = checkpoint_in(bytes)? {
            ensure!(self.layout.is_none(), "it is a checkpoint, so --init-layout does not apply");
            let checkpoint = Checkpoint::load(bytes)?;
            checkpoint.restore_weights(&mut file.weights)?;
            if checkpoint.is_validated() {
                note(format!(
                    "{}: these are the run's last weights; for its best epoch's, use its model file, or --resume it with --keep-best",
                    self.path.display()
                ));
            }
            return Ok(None);
        }
        let Ok(source) = ModelFile::load(bytes) else {
            return Ok(Some(file.take_weights(bytes, self.layout())?));
        };
        let (source, notice) = merged_for(source, file)?;
        let mut taken = file.take_model(&source, &Places::default(), self.layout())?;
        taken.notices.extend(notice);
        taken.source = Some(source);
        Ok(Some(taken))
    }

    fn layout(&self) -> Option<WeightLayout> {
        self.layout.map(|layout| match layout {
            Layout::Pytorch => WeightLayout::PyTorch,
            Layout::Tallygrad => WeightLayout::Tallygrad,
        })
    }

    /// Gives a model the file's weights, and the units that they have learned from.
    pub fn apply(&self, fitted: &mut Fitted) -> Result<()> {
        let weights = own_or_seeded(fitted.model.parameters(), fitted.weights.take(), self.seed)?;
        let mut file = ModelFile::new(fitted.model.clone(), weights);
        file.origin = fitted.origin.clone();
        if let Ok(source) = binary::read_model(self.path) {
            let (source, notice) = merged_for(source, &file)?;
            let alignment = Alignment::new(&source, &fitted.data.schema);
            let mut taken = alignment.take(&mut file, self.layout())?;
            taken.notices.extend(notice);
            let scaling = alignment.scaling(&taken, fitted.data.train.scaling());
            let units = has_say(&taken, fitted).then(|| {
                fitted.units.for_source(&source, scaling, taken.is_complete, &fitted.data)
            });
            let again = |file: &mut _, layout| alignment.take(file, layout);
            self.adopt(taken, units.flatten(), &file, again, fitted)?;
        } else {
            let bytes = binary::read(self.path)?;
            if let Some(taken) = self.take(&bytes, &mut file)? {
                let units = guessed_units(&taken, &file, fitted)?;
                let again = |file: &mut ModelFile, layout| file.take_weights(&bytes, layout);
                self.adopt(taken, units, &file, again, fitted)?;
            }
        }
        fitted.weights = Some(file.weights);
        Ok(())
    }

    /// Records the `units` and the notices of what `file` has `taken`, and could take `again`.
    fn adopt(
        &self,
        taken: TakenWeights,
        units: Option<(Units, &str)>,
        file: &ModelFile,
        again: impl Fn(&mut ModelFile, Option<WeightLayout>) -> tallygrad::Result<TakenWeights>,
        fitted: &mut Fitted,
    ) -> Result<()> {
        let named = |notice: &str| format!("{}: {notice}", self.path.display());
        if let Some((units, notice)) = units {
            (fitted.units, fitted.why) = (units, Some(named(notice)));
        }
        if taken.is_complete && !taken.assumed.is_empty() {
            let mut other = file.clone();
            if again(&mut other, Some(WeightLayout::PyTorch)).is_ok() {
                self.check_assumed(&taken, file, &other, fitted)?;
            }
        }
        fitted.notices.extend(taken.notices.iter().map(|notice| named(notice)));
        Ok(())
    }

    /// Refuses a file that was converted by its shapes alone, if the data shows that it was. The
    /// `other` has those tensors in PyTorch's layout.
    fn check_assumed(
        &self,
        taken: &TakenWeights,
        file: &ModelFile,
        other: &ModelFile,
        fitted: &Fitted,
    ) -> Result<()> {
        let mut all = vec![fitted.units_with(self.scale)];
        all.extend(self.scale.is_none().then(|| Units::raw(&fitted.data)));
        let all = all.iter().map(|units| units.of(&fitted.reader, &fitted.data));
        let all = all.collect::<Result<Vec<_>>>()?;
        let best = |weights| {
            let trials = all.iter().filter_map(|data| Trial::of(&file.model, weights, data));
            trials.min_by(|a, b| a.error.total_cmp(&b.error))
        };
        if Trial::is_better(best(&other.weights), best(&file.weights)) {
            bail!(
                "its shapes are tallygrad's, but it fits the data far better with {} in PyTorch's layout; pass --init-layout pytorch, or --init-layout tallygrad to take it as it is",
                taken.assumed.join(", ")
            );
        }
        Ok(())
    }
}

/// The bytes of a checkpoint, or of the latest in a copy of a device's flash.
fn checkpoint_in(bytes: &[u8]) -> Result<Option<&[u8]>> {
    if bytes.starts_with(checkpoints::MAGIC) {
        return Ok(Some(bytes));
    }
    if let Some(found) = Checkpoint::find_in_flash(bytes) {
        return Ok(Some(found));
    }
    ensure!(!Onnx::recognises(bytes), "it is an ONNX model, which --model takes");
    ensure!(
        !(bytes.is_ascii() && (bytes.starts_with(b":") || bytes.starts_with(b"S0"))),
        "it is Intel HEX or S-records; read the flash as binary, or convert it with objcopy -O binary"
    );
    // A safetensors file starts with a length, and then a brace.
    let is_erased = bytes.get(8) != Some(&b'{') && bytes.ends_with(&[0xff; 16]);
    ensure!(!is_erased, "it looks like a copy of flash, but has no whole checkpoint");
    Ok(None)
}

/// Adapters that the model of `file` has no place for are merged into their matrices, with a notice.
fn merged_for(source: ModelFile, file: &ModelFile) -> Result<(ModelFile, Option<String>)> {
    let has_place = |it: &Parameter| {
        file.model.parameters().get(&it.name).is_some_and(|own| own.shape == it.shape)
    };
    if import::adapters(&source).all(has_place) {
        return Ok((source, None));
    }
    Ok((import::merged(&source)?, Some("its adapters are merged into their matrices".into())))
}

/// Whether the `taken` weights bear on the units.
fn has_say(taken: &TakenWeights, Fitted { reader, data, .. }: &Fitted) -> bool {
    let is_asked = !reader.options.mean.is_empty() || !reader.options.std.is_empty();
    taken.reads_inputs && !(is_asked && data.schema.image_scaling().is_some())
}

/// The units that `file` needs now, and why, if it has taken tensors that record none.
fn guessed_units(
    taken: &TakenWeights,
    file: &ModelFile,
    fitted: &Fitted,
) -> Result<Option<(Units, &'static str)>> {
    let Fitted { reader, data, units: own, .. } = fitted;
    if !has_say(taken, fitted) || own.features.is_some() || data.schema.image_scaling().is_some() {
        return Ok(None);
    }
    // Another tool's file cannot say what it needs. One in our layout has always been scaled as for a
    // new model, and bytes are usually divided. The data can overrule either choice.
    let is_standard = matches!(data.train.scaling(), Scaling::PerFeature { .. });
    let mut is_raw = taken.is_converted && is_standard;
    let mut raw = Units::raw(data);
    if taken.is_complete {
        let trial = |data| Trial::of(&file.model, &file.weights, data);
        let (as_it_is, scaled) = (trial(&raw.of(reader, data)?), trial(data));
        is_raw =
            Trial::is_better(as_it_is, scaled) || is_raw && !Trial::is_better(scaled, as_it_is);
    } else {
        raw.labels = own.labels.clone();
    }
    Ok(Some(match (is_raw, taken.is_converted && is_standard) {
        (true, _) => (raw, "it records no scaling, so the inputs are not rescaled; see --scale"),
        (false, true) => (
            own.clone(),
            "it records no scaling, but fits the data far better with the inputs standardised, so they are; see --scale",
        ),
        (false, false) => (
            own.clone(),
            "it records no scaling, so the inputs are scaled as for a new model; if it was trained on them as they are, pass --scale none",
        ),
    }))
}

/// How some weights do on some of the training rows.
#[derive(Clone, Copy)]
struct Trial {
    /// The share of wrong classes, or the RMSE.
    error: f64,
    /// The rows that it is a share of, unless it is the RMSE.
    rows: Option<usize>,
}

impl Trial {
    /// It is `None` if the model fails on these rows.
    fn of(model: &Model, weights: &[f32], data: &Split) -> Option<Self> {
        const ROWS: usize = 512;
        let (_, rows) = data.train.split(data.train.rows().min(ROWS), 0).ok()?;
        let report = Report::of(model, weights, &rows, &data.schema).ok()?;
        Some(match report.accuracy() {
            Some(accuracy) => Self { error: 1.0 - accuracy, rows: Some(rows.rows()) },
            None => Self { error: report.rmse()?, rows: None },
        })
    }

    /// Whether `one` is better by far: by three standard errors, or by half of the RMSE.
    fn is_better(one: Option<Self>, other: Option<Self>) -> bool {
        let (Some(one), Some(other)) = (one, other) else { return one.is_some() };
        let chance = |rows| 3.0 * ((one.error + other.error) / rows as f64).sqrt();
        one.error + one.rows.map_or(one.error, chance) < other.error
    }
}
