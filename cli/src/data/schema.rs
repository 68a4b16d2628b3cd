//! What was understood of a table: how its columns become a model's features and labels.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tallygrad::train::Scaling;

use super::{Task, number::Mark};

const FORMAT: u32 = 1;

/// `docs/formats.md` specifies its JSON.
#[derive(Clone, Serialize, Deserialize)]
pub struct Schema {
    format: u32,
    /// Every column of the training file, in order. One is the label.
    pub columns: Vec<Column>,
    pub target: Target,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) decimal: Option<Mark>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Column {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(flatten)]
    pub kind: Kind,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Kind {
    /// One feature. A missing cell becomes `fill`, and with none it is refused.
    Number {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fill: Option<f32>,
    },
    /// A feature for each category, which is 1 in its rows and 0 in others. A missing or unknown
    /// cell becomes `fill`, which is each category's share of the training rows.
    Category {
        categories: Vec<String>,
        fill: Vec<f32>,
    },
    Label,
    Ignored,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "lowercase")]
pub enum Target {
    /// The name of each of the model's outputs.
    Classification { classes: Vec<String> },
    /// The model is trained on `(label - shift) / divisor`.
    Regression { shift: f64, divisor: f64 },
}

impl Kind {
    /// How many features it gives.
    pub fn width(&self) -> usize {
        match self {
            Self::Number { .. } => 1,
            Self::Category { categories, .. } => categories.len(),
            Self::Label | Self::Ignored => 0,
        }
    }
}

impl Schema {
    pub(super) fn new(columns: Vec<Column>, target: Target, decimal: Option<Mark>) -> Self {
        Self { format: FORMAT, columns, target, decimal }
    }

    /// So many numbers with no names, and then the label.
    pub fn plain(features: usize, target: Target) -> Self {
        let kinds = std::iter::repeat_n(Kind::Number { fill: None }, features).chain([Kind::Label]);
        Self::new(kinds.map(|kind| Column { name: None, kind }).collect(), target, None)
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a schema has only lists, strings and numbers")
    }

    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        const DAMAGED: &str = "the model's schema is damaged";
        let Version { format } = serde_json::from_str(text).context(DAMAGED)?;
        ensure!(
            format == FORMAT,
            "the model's schema has version {format}, but this release reads {FORMAT}"
        );
        let schema: Self = serde_json::from_str(text).context(DAMAGED)?;
        let is_sound = |Column { kind, .. }: &Column| match kind {
            Kind::Category { categories, fill } => {
                !fill.is_empty() && categories.len() == fill.len()
            }
            _ => true,
        };
        let labels = schema.columns.iter().filter(|column| column.kind == Kind::Label).count();
        let has_target = match schema.target {
            Target::Classification { ref classes } => !classes.is_empty(),
            Target::Regression { divisor, .. } => divisor > 0.0,
        };
        ensure!(
            labels == 1 && has_target && schema.width() > 0 && schema.columns.iter().all(is_sound),
            DAMAGED
        );
        Ok(schema)
    }

    /// The columns that give features.
    pub fn features(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.kind.width() > 0)
    }

    /// The features in a row.
    pub fn width(&self) -> usize {
        self.columns.iter().map(|column| column.kind.width()).sum()
    }

    /// The name of the label's column.
    pub fn label(&self) -> Option<&str> {
        self.columns.iter().find(|column| column.kind == Kind::Label)?.name.as_deref()
    }

    pub fn task(&self) -> Task {
        match self.target {
            Target::Classification { .. } => Task::Classification,
            Target::Regression { .. } => Task::Regression,
        }
    }

    /// The classes' names, of which a regression has none.
    pub fn classes(&self) -> &[String] {
        match &self.target {
            Target::Classification { classes } => classes,
            Target::Regression { .. } => &[],
        }
    }

    /// `standard`, but with categories only centred: dividing would make a rare one huge.
    pub(super) fn scaling(&self, standard: Scaling<'static>) -> Scaling<'static> {
        let Scaling::PerFeature { shifts, divisors } = standard else { return standard };
        let kinds =
            self.features().flat_map(|Column { kind, .. }| std::iter::repeat_n(kind, kind.width()));
        let divisors = kinds.zip(divisors.iter()).map(|(kind, &divisor)| {
            if matches!(kind, Kind::Category { .. }) { 1.0 } else { divisor }
        });
        Scaling::PerFeature { shifts, divisors: Vec::from_iter(divisors).into() }
    }
}
