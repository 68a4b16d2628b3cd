//! The units of a run's features and labels: those that suit the data, unless the weights have
//! learned from others or `--scale` says otherwise.

use std::str::FromStr;

use anyhow::Result;
use tallygrad::train::{ModelFile, Scaling};
use tallygrad_data::{Column, Schema, Signature, Split, Target};

use crate::{data::Reader, values::positive};

/// What `--scale` asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Standard,
    Divide(f32),
}

impl FromStr for Scale {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "standard" => Ok(Self::Standard),
            other => divisor(other)
                .map(Self::Divide)
                .map_err(|_| "expected standard, none or a number to divide by"),
        }
    }
}

/// A `--scale` that needs no training rows.
pub fn divisor(text: &str) -> Result<f32, &'static str> {
    if text == "none" {
        Ok(1.0)
    } else {
        positive(text).map_err(|_| "expected none or a number to divide by")
    }
}

/// What is `None` is as the data's reader chose.
#[derive(Clone, Default)]
pub struct Units {
    pub features: Option<Scaling<'static>>,
    pub labels: Option<Target>,
}

impl Units {
    /// Features and labels as they are in the file.
    pub fn raw(data: &Split) -> Self {
        let mut labels = data.schema.target.clone();
        if let Target::Regression { shift, divisor, .. } = &mut labels {
            (*shift, *divisor) = (0.0, 1.0);
        }
        // What the reader has subtracted from a column is added again.
        let each = |it: &Column| std::iter::repeat_n(-it.kind.offset() as f32, it.kind.width());
        let shifts = Vec::from_iter(data.schema.features().flat_map(each));
        let features = match shifts.iter().all(|&it| it == 0.0) {
            true => Scaling::Divide(1.0),
            false => Scaling::PerFeature {
                divisors: vec![1.0; shifts.len()].into(),
                shifts: shifts.into(),
            },
        };
        Self { features: Some(features), labels: Some(labels) }
    }

    /// Those that the weights of `--model` need, and what to say if the file does not record them.
    pub fn of_model(
        file: &ModelFile,
        signature: &Signature,
        data: &Split,
    ) -> (Self, Option<&'static str>) {
        let (is_untrained, own) = (file.is_untrained(), &signature.schema);
        // Without names, output 3 is for the label 3, whichever labels this data has.
        let is_numbered =
            data.schema.by_value().classes().iter().all(|it| own.classes().contains(it));
        let labels = (!is_untrained && is_numbered).then(|| own.target.clone());
        let (features, notice) = match &file.scaling {
            Some(scaling) => (Some(scaling.clone()), None),
            None if is_untrained => {
                (None, Some("it is untrained and records no scaling, so it gets this data's"))
            }
            None => (Some(Scaling::Divide(1.0)), Some(UNRECORDED)),
        };
        (Self { features, labels }, notice)
    }

    /// These units, as the weights of `source` need them if they have learned from any, and why.
    /// Its `scaling` is in the order of this data's features, unless it is of other columns.
    pub fn for_source(
        &self,
        source: &ModelFile,
        scaling: Option<Scaling<'static>>,
        is_complete: bool,
        data: &Split,
    ) -> Option<(Self, &'static str)> {
        if source.is_untrained() && source.scaling.is_none() {
            return None;
        }
        let schema = Signature::of(source).ok()?.schema;
        if scaling.is_none() {
            let notice = "it was trained on other columns, so its scaling is not used";
            return Some((self.clone(), notice));
        }
        let is_regression = |schema: &Schema| schema.classes().is_empty();
        let has_same_label = is_complete
            && is_regression(&schema)
            && is_regression(&data.schema)
            && schema.target.outputs() == data.schema.target.outputs()
            && agree(schema.label(), data.schema.label());
        let (pixels, has_bytes) = (schema.image_scaling(), schema.has_bytes());
        let labels = has_same_label.then_some(schema.target).or(self.labels.clone());
        // One of the two may have its images' normalisation where the other has numbers that are ready.
        let [theirs, ours] = [&pixels, &data.schema.image_scaling()].map(Option::is_some);
        let is_ready = !has_bytes && source.scaling.as_ref().is_some_and(is_neutral);
        if ours && !theirs && is_ready {
            let units = Self { labels, ..self.clone() };
            return Some((units, "it was not trained on images, so see --mean and --std"));
        }
        let are_floats = !data.schema.has_bytes() && !data.schema.arrays().is_empty();
        if !ours && are_floats && pixels.is_some_and(|it| !is_neutral(&it)) {
            let units = Self { features: Some(Scaling::Divide(1.0)), labels };
            return Some((
                units,
                "it was trained on images, so these are read as normalised already",
            ));
        }
        let notice = "the inputs are scaled as it records";
        let notice = if source.scaling.is_some() { notice } else { UNRECORDED };
        Some((Self { features: scaling, labels }, notice))
    }

    /// These units, as `--scale` changes them. Labels stay in units that a model has recorded.
    pub fn asked(self, scale: Scale, keeps_labels: bool, data: &Split) -> Self {
        let keeps_labels = keeps_labels || !data.schema.classes().is_empty();
        let features = match (scale, data.train.scaling()) {
            (Scale::Divide(divisor), _) => Scaling::Divide(divisor),
            // A table's reader knows to leave categories undivided.
            (Scale::Standard, own @ Scaling::PerFeature { .. })
                if data.schema.arrays().is_empty() =>
            {
                own.clone()
            }
            (Scale::Standard, _) => data.train.standard_scaling(),
        };
        let labels = match scale {
            _ if keeps_labels => self.labels,
            Scale::Standard => None,
            Scale::Divide(_) => Self::raw(data).labels,
        };
        Self { features: Some(features), labels }
    }

    /// `data` in these units. Other labels take reading it again.
    pub fn of(&self, reader: &Reader, data: &Split) -> Result<Split> {
        let scaling = self.features.as_ref().unwrap_or(data.train.scaling());
        let mut data = match &self.labels {
            Some(labels) if *labels != data.schema.target => {
                let mut schema = data.schema.clone();
                schema.target = labels.clone();
                reader.split(Some(&schema))?
            }
            _ => data.clone(),
        };
        data.train = data.train.scaled(scaling.clone())?;
        data.test = data.test.scaled(scaling.clone())?;
        Ok(data)
    }
}

/// Whether a scaling leaves the features as they are.
pub fn is_neutral(scaling: &Scaling<'_>) -> bool {
    matches!(scaling, Scaling::Divide(1.0))
}

const UNRECORDED: &str =
    "it has been trained but records no scaling, so the inputs are not rescaled; see --scale";

/// Whether two columns can be the same one.
fn agree(a: Option<&str>, b: Option<&str>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a.trim().eq_ignore_ascii_case(b.trim()))
}
