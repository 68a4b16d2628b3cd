//! What an export records beside the graph, so that the model reads data as it did before.

use std::{collections::BTreeMap, fmt::Display};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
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
///
/// They are recorded under the metadata key `tallygrad`, with a `sha256` of the record's own text.
/// A tool that edits the record should remove that field.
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
    /// The user's own text by key.
    pub metadata: BTreeMap<String, String>,
    /// Whether the scaling was taken out, so that an export puts it back.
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
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
    /// The [`checksum`] of the whole text. It is last. The graph has none, since it is there for
    /// other tools to optimise and convert.
    sha256: Option<String>,
}

/// Of the text before and after the checksum's own digits.
fn checksum((before, after): (&str, &str)) -> String {
    let hash = Sha256::new().chain_update(before).chain_update(after).finalize();
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether a record's `text` matches its checksum, if it has one.
fn is_intact(text: &str) -> serde_json::Result<Option<bool>> {
    let Recorded { sha256, .. } = serde_json::from_str(text)?;
    Ok(sha256.map(|digits| text.rsplit_once(&digits).map(checksum) == Some(digits)))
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
        let Recorded { classes, schema, split_seed, channels, is_inside, metadata, .. } =
            recorded.unwrap_or_default();
        let scaling = channels.map(|it| it.scaling());
        About { classes, schema, split_seed, scaling, metadata, is_inside }
    }

    pub(crate) fn has_record(&self) -> bool {
        lookup(&self.header.metadata_props, KEY).is_some()
    }

    /// Refuses a record that is damaged, or that [`Onnx::about`] would have to pass over.
    pub(crate) fn check_about(&self) -> Result<()> {
        let damaged = |why: &dyn Display| format!("its metadata \"{KEY}\" is damaged ({why})");
        let entries = &self.header.metadata_props;
        let Some(text) = lookup(entries, KEY) else {
            let is_record = |it: &Entry| matches!(is_intact(&it.value), Ok(Some(true)));
            ensure!(!entries.iter().any(is_record), "{}", damaged(&"it has another key"));
            return Ok(());
        };
        let is_intact = is_intact(text).map_err(|error| invalid(damaged(&error)))?;
        let why = "the classes, schema or scaling do not match their checksum; a tool that edits them must remove \"sha256\"";
        ensure!(is_intact != Some(false), "{}", damaged(&why));
        Ok(())
    }

    pub(crate) fn record(&mut self, about: About) -> Result<()> {
        let About { classes, schema, split_seed, scaling, metadata, is_inside } = about;
        let channels = scaling.as_ref().and_then(Channels::of);
        ensure!(channels.is_some() == scaling.is_some(), "the scaling is too large to record");
        let sha256 = Some(String::new());
        let recorded =
            Recorded { classes, schema, split_seed, channels, is_inside, metadata, sha256 };
        let mut value = serde_json::to_string(&recorded).map_err(invalid)?;
        let digits = value.len() - "\"}".len();
        value.insert_str(digits, &checksum(value.split_at(digits)));
        self.header.metadata_props.retain(|entry| entry.key != KEY);
        self.header.metadata_props.push(Entry { key: KEY.into(), value });
        Ok(())
    }
}
