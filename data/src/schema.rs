//! What was understood of some data: how its columns become a model's features and labels.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tallygrad_core::{Result, train::Scaling};

use crate::{
    input::Input,
    message::{bail, ensure, invalid, listed, quote},
    pixels::Pixels,
};

/// This release reads every format from 1 to this one. A schema is written in the lowest that holds it.
const NEWEST: u32 = 3;
/// The most numbers in a row that a model takes or gives.
pub const MOST_FEATURES: usize = 1 << 20;
/// The most classes, where a label is its class's index.
pub const MOST_INDICES: usize = 1 << 16;

/// How columns, arrays or images become features and labels. `docs/formats.md` specifies its JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    format: u32,
    /// Every column of the training file, in order. One is the label, or one is each of several.
    pub columns: Vec<Column>,
    /// What the label is.
    pub target: Target,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) decimal: Option<Mark>,
    /// The columns of the table that filled the arrays, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) table: Option<Vec<Column>>,
    /// How an image becomes a row, if the training data was images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pixels: Option<Pixels>,
    /// Whether its one array held bytes, so that an image's pixels are to run from 0 to 255.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) bytes: bool,
    /// The columns or arrays whose groups stayed on one side of the split.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) group: Vec<String>,
    /// Those whose latest rows were held out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) time: Vec<String>,
    /// The index of each column that went far from its mean, and by how many deviations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tails: Vec<[u32; 2]>,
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
    /// The further cells that stand for no value, such as `-9999`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

impl Column {
    pub(crate) fn new(name: Option<&str>, kind: Kind) -> Self {
        Self { name: name.map(str::to_owned), kind, missing: Vec::new() }
    }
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
        /// What is subtracted from a cell before it becomes an `f32`, which would lose its last digits.
        #[serde(default, skip_serializing_if = "is_zero")]
        offset: f64,
    },
    /// A feature for each category, which is 1 in its rows and 0 in others.
    #[non_exhaustive]
    Category {
        /// Their names.
        categories: Vec<String>,
        /// What a missing or unknown cell becomes: each category's share of the training rows.
        fill: Vec<f32>,
    },
    /// A feature for each element, in C order.
    #[non_exhaustive]
    Array {
        /// The shape of one row.
        shape: Vec<usize>,
        /// Whether a fraction is refused.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        integer: bool,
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
        /// The numbers in a label.
        #[serde(default = "one", skip_serializing_if = "is_one")]
        outputs: usize,
    },
    /// A logit for each label, of which a row has any number.
    #[non_exhaustive]
    MultiLabel {
        /// Their names.
        labels: Vec<String>,
    },
}

fn one() -> usize {
    1
}

fn is_zero(number: &f64) -> bool {
    *number == 0.0
}

fn is_one(number: &usize) -> bool {
    *number == 1
}

/// The kind of a [`Target`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Task {
    /// The label is a class.
    Classification,
    /// The label is a quantity.
    Regression,
    /// Each of several labels is there or not.
    MultiLabel,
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
    /// So many numbers, which are trained on as they are.
    pub(crate) fn unscaled(outputs: usize) -> Self {
        Self::Regression { shift: 0.0, divisor: 1.0, outputs }
    }

    /// So many classes, named by their numbers from 0.
    pub(crate) fn numbered(classes: usize) -> Self {
        Self::Classification { classes: numbers(classes) }
    }

    /// So many `outputs`, with no names and no units.
    pub(crate) fn plain(task: Task, outputs: usize) -> Self {
        match task {
            Task::Classification => Self::numbered(outputs),
            Task::Regression => Self::unscaled(outputs),
            Task::MultiLabel => Self::MultiLabel { labels: numbers(outputs) },
        }
    }

    /// The classes of a model that was trained elsewhere, where a whole number is an output's
    /// index. `names` are the different labels in order, and the notice says how words are numbered.
    pub(crate) fn of_outputs(names: Vec<String>) -> Result<(Self, Option<String>)> {
        let numbers = names.iter().map(|name| name.parse::<i64>().ok());
        let Some(numbers) = numbers.collect::<Option<Vec<_>>>() else {
            let notice = sorted_notice(&names);
            return Ok((Self::Classification { classes: names }, Some(notice)));
        };
        let is_index = |number: &&i64| (0..MOST_INDICES as i64).contains(number);
        if let Some(number) = numbers.iter().find(|number| !is_index(number)) {
            bail!(
                "the label {number} is not the index of an output, from 0 to 65,535; renumber the classes, or see --head and --task"
            );
        }
        Ok((Self::numbered(numbers.into_iter().max().unwrap_or(0) as usize + 1), None))
    }

    /// The numbers that a model must give: one for each class or label, or those of a regression's label.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Classification { classes } => classes.len(),
            Self::Regression { outputs, .. } => *outputs,
            Self::MultiLabel { labels } => labels.len(),
        }
    }

    /// Its kind.
    pub fn task(&self) -> Task {
        match self {
            Self::Classification { .. } => Task::Classification,
            Self::Regression { .. } => Task::Regression,
            Self::MultiLabel { .. } => Task::MultiLabel,
        }
    }
}

fn numbers(count: usize) -> Vec<String> {
    (0..count).map(|number| number.to_string()).collect()
}

/// Says which output each of some named classes is.
pub(crate) fn sorted_notice(classes: &[String]) -> String {
    format!(
        "the classes are the model's outputs in sorted order: {}",
        listed(classes.iter().map(|it| quote(it)))
    )
}

impl Kind {
    pub(crate) fn number(fill: Option<f32>) -> Self {
        Self::Number { fill, offset: 0.0 }
    }

    /// What is subtracted from its cells before the model's scaling.
    pub fn offset(&self) -> f64 {
        if let Self::Number { offset, .. } = *self { offset } else { 0.0 }
    }

    /// How many features it gives.
    pub fn width(&self) -> usize {
        match self {
            Self::Number { .. } => 1,
            Self::Category { categories, .. } => categories.len(),
            Self::Array { shape, .. } => shape.iter().fold(1, |len, &dim| len.saturating_mul(dim)),
            Self::Label | Self::Ignored => 0,
        }
    }
}

impl Schema {
    pub(crate) fn new(columns: Vec<Column>, target: Target, decimal: Option<Mark>) -> Self {
        let (table, pixels, bytes, group, time, tails) = Default::default();
        Self { format: 1, columns, target, decimal, table, pixels, bytes, group, time, tails }
    }

    /// The schema of a model that has met no data: an array for each of its `inputs`, and then so
    /// many `outputs`, which are numbered classes or unscaled numbers.
    ///
    /// Fails if an input has an unknown size, which [`Source::inputs`](crate::Source::inputs) can
    /// take from the data, or if a row would have none or more than 2^20 features or outputs.
    pub fn for_model(inputs: &[Input], task: Task, outputs: usize) -> Result<Self> {
        ensure!(
            (1..=MOST_FEATURES).contains(&outputs),
            "the model gives {outputs} numbers for a row, but must give from 1 to 2^20"
        );
        Self::of_inputs(inputs, Target::plain(task, outputs))
    }

    pub(crate) fn of_inputs(inputs: &[Input], target: Target) -> Result<Self> {
        let array = |input: &Input| {
            let kind = Kind::Array { shape: input.known_shape()?, integer: input.is_integer };
            Ok(Column::new(Some(&input.name), kind))
        };
        let label = Ok(Column::new(None, Kind::Label));
        let columns = inputs.iter().map(array).chain([label]).collect::<Result<_>>()?;
        let schema = Self::new(columns, target, None);
        let width = schema.width();
        ensure!(
            (1..=MOST_FEATURES).contains(&width),
            "a row has {width} features, but must have from 1 to 2^20"
        );
        Ok(schema)
    }

    /// This schema for a model whose `inputs` have other sizes now, such as longer sequences. It is
    /// `None` if a size is unknown, or if they are the same.
    pub fn resized(&self, inputs: &[Input]) -> Option<Self> {
        let resized = Self::of_inputs(inputs, self.target.clone()).ok()?;
        (resized.arrays() != self.arrays()).then(|| Self {
            bytes: self.bytes,
            group: self.group.clone(),
            time: self.time.clone(),
            ..resized
        })
    }

    /// Whether it was last trained on one array of bytes.
    pub fn has_bytes(&self) -> bool {
        self.bytes
    }

    /// Records whether the rows that it is trained on now are bytes.
    pub(crate) fn trained_on(mut self, bytes: bool) -> Self {
        self.bytes = bytes && self.pixels.is_none() && self.inputs().len() == 1;
        self
    }

    /// The name and the shape of a row of each array, in order. A table's schema has none.
    pub fn arrays(&self) -> Vec<(String, Vec<usize>)> {
        let named = |input: Input| (input.name, input.shape.into_iter().flatten().collect());
        self.inputs().into_iter().map(named).collect()
    }

    pub(crate) fn inputs(&self) -> Vec<Input> {
        let input = |Column { name, kind, .. }: &Column| {
            let Kind::Array { shape, integer } = kind else { return None };
            let shape = shape.iter().copied().map(Some).collect();
            Some(Input::new(name.clone().unwrap_or_default(), shape, *integer))
        };
        self.columns.iter().filter_map(input).collect()
    }

    /// The schema by which a table is read: this one, or else that of the table which filled the
    /// arrays, or else a column with no name for each of their elements.
    pub(crate) fn for_table(&self) -> Self {
        match &self.table {
            Some(columns) => Self::new(columns.clone(), self.target.clone(), self.decimal),
            None if self.inputs().is_empty() => self.clone(),
            None => Self::plain(self.width(), self.target.clone()),
        }
    }

    /// This schema, with the columns of what [`Schema::for_table`] gave.
    pub(crate) fn with_table(&self, table: &Self) -> Self {
        let mut schema = self.clone();
        match &mut schema.table {
            Some(columns) => columns.clone_from(&table.columns),
            None if self.inputs().is_empty() => schema.columns.clone_from(&table.columns),
            None => {}
        }
        schema
    }

    /// This schema with each class and category that is a number named by its value, so that `1.0`
    /// and `001` are `1`. Two schemas can be compared so, however their files spelled them.
    pub fn by_value(&self) -> Self {
        let (mut schema, mark) = (self.clone(), self.decimal.unwrap_or(Mark::Point));
        let respell = |names: &mut Vec<String>| {
            let values =
                Vec::from_iter(names.iter().map(|it| crate::csv::by_value(it, mark).into()));
            if BTreeSet::from_iter(&values).len() == names.len() {
                *names = values;
            }
        };
        for column in &mut schema.columns {
            if let Kind::Category { categories, .. } = &mut column.kind {
                respell(categories);
            }
        }
        // Folders and arrays have always kept their spelling.
        if let Target::Classification { classes } = &mut schema.target
            && (self.table.is_some() || self.inputs().is_empty())
        {
            respell(classes);
        }
        schema
    }

    /// The normalisation of the images that the model was trained on, which is its scaling.
    /// Every [`Source`](crate::Source) gives such a schema rows that still need it, once.
    pub fn image_scaling(&self) -> Option<Scaling<'static>> {
        self.pixels.as_ref().map(Pixels::scaling)
    }

    /// So many numbers with no names, and then the label.
    pub(crate) fn plain(features: usize, target: Target) -> Self {
        let kinds = std::iter::repeat_n(Kind::number(None), features).chain([Kind::Label]);
        Self::new(kinds.map(|kind| Column::new(None, kind)).collect(), target, None)
    }

    /// What a model file and a federated plan hold.
    pub fn to_json(&self) -> String {
        let mut columns = self.columns.iter().chain(self.table.iter().flatten());
        let format = match self.target {
            _ if columns.any(|it| !it.missing.is_empty() || it.kind.offset() != 0.0) => 3,
            _ if !self.group.is_empty() || !self.time.is_empty() => 3,
            Target::MultiLabel { .. } => 3,
            Target::Regression { outputs: 2.., .. } => 2,
            _ if !self.inputs().is_empty() => 2,
            _ => 1,
        };
        serde_json::to_string(&Self { format, ..self.clone() })
            .expect("a schema has only lists, strings and numbers")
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
            (1..=NEWEST).contains(&format),
            "the model's schema has version {format}, but this release reads 1 to {NEWEST}"
        );
        let schema: Self = serde_json::from_str(text).map_err(damaged)?;
        ensure!(schema.is_sound(), "{DAMAGED}");
        Ok(schema)
    }

    fn is_sound(&self) -> bool {
        let (arrays, width) = (self.inputs().len(), self.width());
        let is_sound = |column: &Column| match &column.kind {
            Kind::Category { categories, fill } => {
                !fill.is_empty() && categories.len() == fill.len()
            }
            Kind::Array { .. } => column.name.is_some() && column.kind.width() > 0,
            _ => true,
        };
        let has_target = match self.target {
            Target::Classification { .. } | Target::MultiLabel { .. } => self.target.outputs() > 0,
            Target::Regression { divisor, outputs, .. } => {
                divisor > 0.0 && (1..=MOST_FEATURES).contains(&outputs)
            }
        };
        let fills_arrays = |table: Self| {
            arrays > 0 && table.inputs().is_empty() && table.width() == width && table.is_sound()
        };
        let labels = self.columns.iter().filter(|column| column.kind == Kind::Label).count();
        (labels == 1 || labels > 1 && labels == self.labels().len())
            && has_target
            && width > 0
            && self.columns.iter().all(is_sound)
            && (arrays == 0 || arrays == self.features().count() && width <= MOST_FEATURES)
            && (self.table.is_none() || fills_arrays(self.for_table()))
            && self.pixels.as_ref().is_none_or(|pixels| arrays == 1 && pixels.is_sound(width))
    }

    /// It with no number that was found from the rows: a missing cell becomes 0, and nothing is subtracted from
    /// a column or from a regression's labels.
    #[must_use]
    pub fn without_statistics(&self) -> Self {
        let mut schema = Self { tails: Vec::new(), ..self.clone() };
        for column in schema.columns.iter_mut().chain(schema.table.iter_mut().flatten()) {
            match &mut column.kind {
                Kind::Number { fill, offset } => (*fill, *offset) = (fill.map(|_| 0.0), 0.0),
                Kind::Category { fill, .. } => fill.fill(0.0),
                _ => {}
            }
        }
        if let Target::Regression { shift, divisor, .. } = &mut schema.target {
            (*shift, *divisor) = (0.0, 1.0);
        }
        schema
    }

    /// The columns that give features.
    pub fn features(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.kind.width() > 0)
    }

    /// The features in a row.
    pub fn width(&self) -> usize {
        self.columns.iter().map(|column| column.kind.width()).fold(0, usize::saturating_add)
    }

    /// The name of the label's column, or of the first of several.
    pub fn label(&self) -> Option<&str> {
        let columns = self.table.as_ref().unwrap_or(&self.columns);
        columns.iter().find(|column| column.kind == Kind::Label)?.name.as_deref()
    }

    /// The classes' names, of which only a classification has any.
    pub fn classes(&self) -> &[String] {
        match &self.target {
            Target::Classification { classes } => classes,
            _ => &[],
        }
    }

    /// The labels' names, of which only a multi-label target has any.
    pub fn labels(&self) -> &[String] {
        match &self.target {
            Target::MultiLabel { labels } => labels,
            _ => &[],
        }
    }

    /// `standard`, but with categories that vary only centred: dividing would make a rare one huge.
    pub(crate) fn scaling(&self, standard: Scaling<'static>) -> Scaling<'static> {
        let Scaling::PerFeature { shifts, divisors } = standard else { return standard };
        let kinds =
            self.features().flat_map(|Column { kind, .. }| std::iter::repeat_n(kind, kind.width()));
        let divisors = kinds.zip(divisors.iter()).map(|(kind, &divisor)| {
            if matches!(kind, Kind::Category { .. }) && divisor != Scaling::CONSTANT {
                1.0
            } else {
                divisor
            }
        });
        Scaling::PerFeature { shifts, divisors: Vec::from_iter(divisors).into() }
    }
}
