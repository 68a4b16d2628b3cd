//! What an export records beside the graph, so that the model reads data as it did before.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tallygrad_core::{Result, train::Scaling};

use crate::{
    Onnx,
    graph::lookup,
    message::{ensure, invalid},
    proto::Entry,
};

/// The key in a model's metadata.
const KEY: &str = "tallygrad";

/// The parts of a [`ModelFile`](tallygrad_core::train::ModelFile) that ONNX has no place for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct About {
    /// The name of each class.
    pub classes: Vec<String>,
    /// How data becomes features and labels.
    pub schema: Option<String>,
    /// The seed that chose the rows held out of training.
    pub split_seed: Option<u64>,
    /// The scaling that the graph does not do itself: the normalisation of images, or what
    /// [`Onnx::unscaled`] took out.
    pub scaling: Option<Scaling<'static>>,
    /// Whether that was taken out, so that an export puts it back.
    pub(crate) is_inside: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Recorded {
    classes: Vec<String>,
    schema: Option<String>,
    split_seed: Option<u64>,
    channels: Option<Channels>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_inside: bool,
}

/// A scaling of `width` features, whose channel changes after each `run` of them.
#[derive(Serialize, Deserialize)]
struct Channels {
    width: usize,
    run: usize,
    shifts: Vec<f32>,
    divisors: Vec<f32>,
}

impl Channels {
    const MOST: usize = 4;

    fn of(scaling: &Scaling) -> Option<Self> {
        let (shifts, divisors) = match scaling {
            Scaling::PerFeature { shifts, divisors } => (shifts, divisors),
            &Scaling::Divide(divisor) => {
                return Some(Self { width: 0, run: 1, shifts: vec![], divisors: vec![divisor] });
            }
            _ => return None,
        };
        let width = shifts.len();
        let layouts =
            (1..=Self::MOST).flat_map(|count| [(count, 1), (count, (width / count).max(1))]);
        // Failing those, each feature is a channel.
        let mut guesses = layouts.chain([(width, 1)]).map(|(count, run)| {
            let firsts = |all: &[f32]| all.iter().step_by(run).take(count).copied().collect();
            Self { width, run, shifts: firsts(shifts), divisors: firsts(divisors) }
        });
        guesses
            .find(|it| it.spread(&it.shifts) == **shifts && it.spread(&it.divisors) == **divisors)
    }

    fn spread(&self, channels: &[f32]) -> Vec<f32> {
        let runs = channels.iter().flat_map(|&value| std::iter::repeat_n(value, self.run.max(1)));
        runs.cycle().take(self.width.min(1 << 24)).collect()
    }

    fn scaling(&self) -> Scaling<'static> {
        if let (0, &[divisor]) = (self.width, &self.divisors[..]) {
            return Scaling::Divide(divisor);
        }
        let (shifts, divisors) = (self.spread(&self.shifts), self.spread(&self.divisors));
        Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() }
    }
}

impl About {
    /// The task of the schema, unless that is the usual classification.
    pub(crate) fn task(&self) -> Option<crate::Task> {
        match self.parsed()?["target"]["task"].as_str()? {
            "regression" => Some(crate::Task::Regression),
            "multilabel" => Some(crate::Task::MultiLabel),
            _ => None,
        }
    }

    /// Whether the schema has images normalised, and not left as bytes for another scaling.
    pub(crate) fn normalises_images(&self) -> bool {
        let is_raw = |std: &Value| std.as_f64().is_some_and(|it| 255.0 * it as f32 == 1.0);
        let schema = self.parsed().unwrap_or_default();
        schema["pixels"]["std"].as_array().is_some_and(|all| !all.iter().all(is_raw))
    }

    fn parsed(&self) -> Option<Value> {
        serde_json::from_str(self.schema.as_deref()?).ok()
    }
}

impl Onnx {
    /// What [`Onnx::export`] recorded. It is empty for another's model.
    pub fn about(&self) -> About {
        let text = lookup(&self.header.metadata_props, KEY);
        let recorded = text.and_then(|text| serde_json::from_str(text).ok());
        let Recorded { classes, schema, split_seed, channels, is_inside } =
            recorded.unwrap_or_default();
        About { classes, schema, split_seed, scaling: channels.map(|it| it.scaling()), is_inside }
    }

    pub(crate) fn has_record(&self) -> bool {
        lookup(&self.header.metadata_props, KEY).is_some()
    }

    /// Refuses a record that [`Onnx::about`] would have to pass over.
    pub(crate) fn check_about(&self) -> Result<()> {
        let read = lookup(&self.header.metadata_props, KEY).map(serde_json::from_str::<Recorded>);
        let damaged = |error| invalid(format!("its metadata \"{KEY}\" is damaged ({error})"));
        read.transpose().map(drop).map_err(damaged)
    }

    pub(crate) fn record(&mut self, about: About) -> Result<()> {
        let About { classes, schema, split_seed, scaling, is_inside } = about;
        let channels = scaling.as_ref().and_then(Channels::of);
        ensure!(channels.is_some() == scaling.is_some(), "the scaling is too large to record");
        let recorded = Recorded { classes, schema, split_seed, channels, is_inside };
        let value = serde_json::to_string(&recorded).map_err(invalid)?;
        self.header.metadata_props.retain(|entry| entry.key != KEY);
        self.header.metadata_props.push(Entry { key: KEY.into(), value });
        Ok(())
    }
}
