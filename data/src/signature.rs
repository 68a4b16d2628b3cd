//! What a stored model asks of data.

use tallygrad_core::{
    Result, Shape, TensorType,
    train::{ModelFile, Objective},
};

use crate::{
    message::{bail, counted, ensure},
    schema::{MOST_FEATURES, Schema, Target, Task},
};

/// How a model file takes rows of numbers, and gives a class or some numbers for each.
#[derive(Debug)]
#[non_exhaustive]
pub struct Signature {
    /// The file's schema. A model with none takes numbers by position.
    pub schema: Schema,
    /// Whether the model has met data. If not, training infers a schema in place of this one.
    pub is_fitted: bool,
    /// The numbers that it gives for each row.
    pub outputs: usize,
    features: usize,
    task: Task,
}

impl Signature {
    /// Fails if the model is of another form, or if its schema is damaged or does not fit it.
    pub fn of(file: &ModelFile) -> Result<Self> {
        let takes = Vec::from_iter(file.model.training().arguments().skip(1));
        let gives = Vec::from_iter(file.model.prediction().outputs());
        let width = |ty: &TensorType| {
            let width = ty.shape.dim(1).filter(|width| (1..=MOST_FEATURES).contains(width));
            width.filter(|&width| *ty == TensorType::f32([Shape::ANY, width]))
        };
        let ([input, labels], [output]) = (&takes[..], &gives[..]) else {
            return unsuited(&takes, &gives);
        };
        let arguments = file.model.prediction().arguments().count();
        let (Some(features), Some(outputs), 2) = (width(input), width(output), arguments) else {
            return unsuited(&takes, &gives);
        };
        let task = if *labels == TensorType::i32([Shape::ANY]) {
            Task::Classification
        } else if labels != output {
            return unsuited(&takes, &gives);
        } else if file.model.objective() == Some(Objective::MultiLabel) {
            Task::MultiLabel
        } else {
            Task::Regression
        };
        let mut signature =
            Self::new(file.schema.as_deref(), features, outputs, task, &file.classes)?;
        signature.is_fitted |= task == Task::Regression && file.scaling.is_some();
        Ok(signature)
    }

    /// The same from what is known of a model: the JSON of its `schema`, the numbers that it takes and
    /// gives for a row, and any `names` of its classes or labels.
    pub fn new(
        schema: Option<&str>,
        features: usize,
        outputs: usize,
        task: Task,
        names: &[String],
    ) -> Result<Self> {
        ensure!(
            [features, outputs].iter().all(|len| (1..=MOST_FEATURES).contains(len)),
            "a model must take and give from 1 to 2^20 numbers for a row"
        );
        let target = match (task, names) {
            (Task::Classification, [_, ..]) => Target::Classification { classes: names.to_vec() },
            (Task::MultiLabel, [_, ..]) => Target::MultiLabel { labels: names.to_vec() },
            _ => Target::plain(task, outputs),
        };
        let is_fitted = schema.is_some() || !names.is_empty();
        let schema = match schema {
            Some(json) => Schema::from_json(json)?,
            None => Schema::plain(features, target),
        };
        let signature = Self { schema, is_fitted, outputs, features, task };
        signature.check(&signature.schema)?;
        Ok(signature)
    }

    /// Fails unless the model can be trained on data with this schema.
    pub fn check(&self, schema: &Schema) -> Result<()> {
        let Self { features, outputs, task, .. } = *self;
        let (width, classes) = (schema.width(), schema.classes().len());
        ensure!(schema.target.task() == task, "the model is for another task than the data");
        ensure!(width == features, "the model takes {features} features, but the data has {width}");
        ensure!(
            classes <= outputs,
            "the model gives {outputs} scores, not a score for each of {classes} classes"
        );
        ensure!(
            task == Task::Classification || schema.target.outputs() == outputs,
            "the model gives {} for a row, but a label has {}",
            counted(outputs, "number"),
            schema.target.outputs()
        );
        Ok(())
    }
}

fn unsuited(takes: &[TensorType], gives: &[TensorType]) -> Result<Signature> {
    bail!(
        "the model takes {takes:?} and gives {gives:?}, but needs to take rows of features and a label, and give a score for each class or numbers like the label"
    )
}
