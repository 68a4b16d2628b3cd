//! `--validate`: which rows are scored after each epoch, and what follows from their score.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, builder::BoolishValueParser, value_parser};
use tallygrad::train::{Examples, Metric, Model, Score, Validation, checksum};
use tallygrad_data::Split;

use crate::{
    data::{DataFlags, Reader},
    output::note,
};

#[derive(Args, Clone)]
#[command(next_help_heading = "Validation")]
pub struct ValidationFlags {
    /// Score the model after each epoch: on this data, or on a share of the training rows, such as 0.2
    ///
    /// The loss there has no dropout, class weights or smoothing. A share is cut after the scaling
    /// has been fitted, as Keras's validation_split is, and with the seed of the test rows. A
    /// federated run is scored after each round. A validated run holds one more copy of the weights
    /// that it trains, and a coordinator makes a second as it ends.
    ///
    /// The summary gains `epochs`, which counts those that were run, `stopped_early`, `best_epoch`
    /// and `kept_epoch`, whose weights were tested and saved. It has that epoch's
    /// `validation_loss`, and its `validation_accuracy` or `validation_rmse`.
    #[arg(long, alias = "validation", value_name = "PATH|SHARE")]
    validate: Option<Rows>,
    /// End the run after so many epochs with no gain there, and keep the best epoch's weights
    #[arg(long, value_name = "N", requires = "validate")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    stop_after: Option<u32>,
    /// Keep the best epoch's weights, and not the last [default: yes with --stop-after]
    ///
    /// This and --stop-after may change on resuming. If a run that keeps its best epoch fails
    /// later, as when it diverges, `train` still writes that epoch to --out, and exits with 1.
    /// `serve` has only its checkpoint then.
    #[arg(long, value_name = "yes|no", requires = "validate", num_args = 0..=1)]
    #[arg(default_missing_value = "yes", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    keep_best: Option<bool>,
    /// What counts as a gain [default: loss]
    #[arg(long, value_name = "METRIC", requires = "validate", ignore_case = true)]
    best_by: Option<MetricName>,
}

#[derive(Clone)]
enum Rows {
    Share(f64),
    File(PathBuf),
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum MetricName {
    Loss,
    Accuracy,
}

impl FromStr for Rows {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (digits, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
        match digits.trim().replace(',', ".").parse::<f64>().map(|number| number / whole) {
            Ok(share) if share > 0.0 && share < 1.0 => Ok(Self::Share(share)),
            Ok(_) if !Path::new(text).exists() => {
                Err("expected a file, or a share above 0 and below 1, such as 0.2 or 20%")
            }
            _ => Ok(Self::File(text.into())),
        }
    }
}

/// The rows to validate on, and the rules.
#[derive(Clone)]
pub struct Validating {
    pub rules: Validation,
    pub rows: Examples<'static>,
}

impl ValidationFlags {
    pub fn is_given(&self) -> bool {
        self.validate.is_some()
    }

    pub fn file(&self) -> Option<&Path> {
        if let Some(Rows::File(path)) = &self.validate { Some(path) } else { None }
    }

    /// Reads the validation rows, or takes them out of the training rows of `data`.
    pub fn take(
        &self,
        flags: &DataFlags,
        data: &mut Split,
        reader: &Reader,
    ) -> Result<Option<Validating>> {
        let rows = match &self.validate {
            None => return Ok(None),
            Some(Rows::Share(share)) => {
                let parts = data.train.hold_out_share(*share, reader.options.split_seed);
                let rows;
                (data.train, rows) = parts.context("--validate")?;
                rows
            }
            Some(Rows::File(path)) => {
                let file = |path: &PathBuf| path.canonicalize().ok();
                let is_also = |other: &Option<PathBuf>| {
                    other.as_ref().and_then(file).is_some_and(|it| Some(it) == file(path))
                };
                let rows = flags.other(path, data, reader).context("--validate")?;
                if is_also(&flags.data) || is_also(&flags.test) {
                    note(
                        "warning: --validate has rows of --data or --test, so one score will be too good; give a share such as 0.2",
                    );
                }
                rows
            }
        };
        tell_missing_classes(data, &rows);
        let by_accuracy = self.best_by == Some(MetricName::Accuracy);
        let has_classes = data.schema.target.task() != tallygrad_data::Task::Regression;
        ensure!(has_classes || !by_accuracy, "--best-by accuracy: a regression has only a loss");
        let rules = Validation::new()
            .by(if by_accuracy { Metric::Accuracy } else { Metric::Loss })
            .fingerprint(checksum(&rows)?);
        let rules = self.stop_after.into_iter().fold(rules, Validation::stop_after);
        let rules = self.keep_best.into_iter().fold(rules, Validation::keep_best);
        Ok(Some(Validating { rules, rows }))
    }
}

fn tell_missing_classes(Split { train, schema, .. }: &Split, rows: &Examples<'_>) {
    let counts = train
        .class_counts()
        .into_iter()
        .zip(rows.class_counts().into_iter().chain(std::iter::repeat(0)));
    let names = schema.classes().iter().chain(schema.labels());
    let mut missing = names.zip(counts).filter(|&(_, (trained, held))| trained > 0 && held == 0);
    if let Some((name, _)) = missing.next() {
        let more = match missing.count() {
            0 => String::new(),
            more => format!(" or {more} more"),
        };
        note(format!("no validation row has \"{name}\"{more}, so its score says nothing of that"));
    }
}

impl Validating {
    /// What scores a `model`'s weights on the rows.
    pub fn scorer(&self, model: &Model) -> impl FnMut(&[f32]) -> tallygrad::Result<Score> + use<> {
        let (model, rows) = (model.clone(), self.rows.clone());
        move |weights| Ok(model.score(weights, &rows)?.score())
    }
}
