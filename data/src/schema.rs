//! What was understood of a table: how its columns become a model's features and labels.

use serde::{Deserialize, Serialize};
use tallygrad_core::{Result, train::Scaling};

use crate::message::{ensure, invalid};

const FORMAT: u32 = 1;
/// The most numbers in a row that a model takes or gives.
pub const MOST_FEATURES: usize = 1 << 20;

/// How a table's columns become features and labels. `docs/formats.md` specifies its JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    format: u32,
    /// Every column of the training file, in order. One is the label.
    pub columns: Vec<Column>,
    /// What the label is.
    pub target: Target,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decimal: Option<Mark>,
}

/// A column of the training file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Its cell in the header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// What it becomes.
    #[serde(flatten)]
    pub kind: Kind,
}

/// What a column becomes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// One feature.
    #[non_exhaustive]
    Number {
        /// What a missing cell becomes. With none, it is refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        fill: Option<f32>,
    },
    /// A feature for each category, which is 1 in its rows and 0 in others.
    #[non_exhaustive]
    Category {
        /// Their names.
        categories: Vec<String>,
        /// What a missing or unknown cell becomes: each category's share of the training rows.
        fill: Vec<f32>,
    },
    /// What is predicted.
    Label,
    /// Nothing.
    Ignored,
}

/// What a model's outputs mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "task", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Target {
    /// A score for each class.
    #[non_exhaustive]
    Classification {
        /// Their names.
        classes: Vec<String>,
    },
    /// The model is trained on `(label - shift) / divisor`.
    #[non_exhaustive]
    Regression {
        /// The mean of the training rows' labels.
        shift: f64,
        /// Their standard deviation.
        divisor: f64,
    },
}

/// The kind of a [`Target`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Task {
    /// The label is a class.
    Classification,
    /// The label is a quantity.
    Regression,
}

/// A decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mark {
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
}

impl Target {
    pub(crate) const UNSCALED: Self = Self::Regression { shift: 0.0, divisor: 1.0 };

    /// So many classes, named by their numbers from 0.
    pub(crate) fn numbered(classes: usize) -> Self {
        Self::Classification { classes: (0..classes).map(|class| class.to_string()).collect() }
    }

    /// Its kind.
    pub fn task(&self) -> Task {
        match self {
            Self::Classification { .. } => Task::Classification,
            Self::Regression { .. } => Task::Regression,
        }
    }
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
    pub(crate) fn new(columns: Vec<Column>, target: Target, decimal: Option<Mark>) -> Self {
        Self { format: FORMAT, columns, target, decimal }
    }

    /// So many numbers with no names, and then the label.
    pub(crate) fn plain(features: usize, target: Target) -> Self {
        let kinds = std::iter::repeat_n(Kind::Number { fill: None }, features).chain([Kind::Label]);
        Self::new(kinds.map(|kind| Column { name: None, kind }).collect(), target, None)
    }

    /// What a model file and a federated plan hold.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a schema has only lists, strings and numbers")
    }

    /// Fails if it is damaged, or of another version.
    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        const DAMAGED: &str = "the model's schema is damaged";
        let damaged = |error| invalid(format!("{DAMAGED}: {error}"));
        let Version { format } = serde_json::from_str(text).map_err(damaged)?;
        ensure!(
            format == FORMAT,
            "the model's schema has version {format}, but this release reads {FORMAT}"
        );
        let schema: Self = serde_json::from_str(text).map_err(damaged)?;
        let is_sound = |column: &Column| match &column.kind {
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
            "{DAMAGED}"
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

    /// The classes' names, of which a regression has none.
    pub fn classes(&self) -> &[String] {
        match &self.target {
            Target::Classification { classes } => classes,
            Target::Regression { .. } => &[],
        }
    }

    /// `standard`, but with categories only centred: dividing would make a rare one huge.
    pub(crate) fn scaling(&self, standard: Scaling<'static>) -> Scaling<'static> {
        let Scaling::PerFeature { shifts, divisors } = standard else { return standard };
        let kinds =
            self.features().flat_map(|Column { kind, .. }| std::iter::repeat_n(kind, kind.width()));
        let divisors = kinds.zip(divisors.iter()).map(|(kind, &divisor)| {
            if matches!(kind, Kind::Category { .. }) { 1.0 } else { divisor }
        });
        Scaling::PerFeature { shifts, divisors: Vec::from_iter(divisors).into() }
    }
}
