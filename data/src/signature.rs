//! What a stored model asks of data.

use tallygrad_core::{Result, Shape, TensorType, train::ModelFile};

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
        let target = if *labels == TensorType::i32([Shape::ANY]) {
            match &file.classes[..] {
                [] => Target::numbered(outputs),
                classes => Target::Classification { classes: classes.to_vec() },
            }
        } else if labels == output {
            Target::unscaled(outputs)
        } else {
            return unsuited(&takes, &gives);
        };
        let task = target.task();
        let is_fitted = file.schema.is_some()
            || !file.classes.is_empty()
            || task == Task::Regression && file.scaling.is_some();
        let schema = match &file.schema {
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
