//! A model of either kind that predicts row by row, and what its outputs mean.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use tallygrad::{
    Code, Error,
    train::{Examples, ModelFile, Scaling},
};
use tallygrad_data::{Input, Schema, Signature, Target, Task};
use tallygrad_onnx::{Array, Element, Onnx, Predictor, Scores};

use crate::{data::Reader, shapes};

pub struct Runner {
    model: Model,
    pub schema: Schema,
    pub scaling: Scaling<'static>,
    /// It was taken for a regression only because the labels have a number for each output.
    pub may_have_classes: bool,
    /// The shape of one row of the output.
    shape: Vec<usize>,
}

enum Model {
    Own(Box<ModelFile>),
    /// It is run as it is, since an import makes a quantized model's last layer floats.
    Onnx(Box<Predictor>, Scores),
}

/// The schema of an ONNX model's rows, and whether it was recorded. If not, its target means nothing.
pub fn schema(onnx: &Onnx, reader: &Reader) -> Result<(Schema, bool)> {
    if let Some(schema) = shapes::recorded(onnx, reader)? {
        return Ok((schema, true));
    }
    let inputs = reader.source.inputs(&reader.options)?;
    let mut schema = Schema::for_model(&inputs, Task::Classification, 2)?;
    let named = onnx.about().classes;
    let is_recorded = !named.is_empty();
    if let (Target::Classification { classes, .. }, true) = (&mut schema.target, is_recorded) {
        *classes = named;
    }
    Ok((schema, is_recorded))
}

/// Keeps an error of ours, which the library's type cannot carry, and gives one that stops it.
pub fn keep_error(kept: &mut Result<()>, result: Result<()>) -> tallygrad::Result<()> {
    *kept = result;
    if kept.is_ok() { Ok(()) } else { Err(Error::new(Code::Cancelled, "stopped")) }
}

impl Runner {
    pub fn own(file: ModelFile, Signature { schema, outputs, .. }: Signature) -> Self {
        let scaling = file.scaling.clone().unwrap_or(Scaling::Divide(1.0));
        Self {
            may_have_classes: false,
            model: Model::Own(file.into()),
            schema,
            scaling,
            shape: vec![outputs],
        }
    }

    pub fn onnx(onnx: &Onnx, predictor: Predictor, schema: Schema) -> Self {
        let scaling = onnx.about().scaling.unwrap_or(Scaling::Divide(1.0));
        let shape = predictor.outputs.clone();
        Self {
            may_have_classes: false,
            model: Model::Onnx(predictor.into(), onnx.scores()),
            schema,
            scaling,
            shape,
        }
    }

    /// Says what the outputs are, for a model that does not. Unless `task` is given, the data's labels
    /// decide, or else the output's shape and the operation that makes it.
    pub fn choose_task(&mut self, task: Option<Task>, reader: &Reader) -> Result<()> {
        let Model::Onnx(predictor, scores) = &self.model else { return Ok(()) };
        let (len, is_vector) = (self.len(), self.shape.iter().filter(|&&dim| dim > 1).count() < 2);
        ensure!(
            is_vector || task != Some(Task::Classification),
            "the model gives {:?} for a row, and not a score for each class",
            self.shape
        );
        let with = |task| {
            let outputs = if task == Task::Classification { len.max(2) } else { len };
            let mut schema = self.schema.clone();
            let any = [Input::new("x", vec![], false)];
            schema.target = Schema::for_model(&any, task, outputs)?.target;
            anyhow::Ok(schema)
        };
        // One integer is a class already, as `ArgMax` gives it.
        let may_be_scores =
            is_vector && (len > 1 || predictor.element.is_float() || scores.are_probabilities());
        let has_labels = |task: &Task| {
            with(*task).is_ok_and(|it| reader.source.has_labels(&it, &reader.options))
        };
        let chosen = task.unwrap_or_else(|| match (may_be_scores, len) {
            (false, _) => Task::Regression,
            (true, 1) if scores.are_probabilities() => Task::Classification,
            (true, 1) => Some(Task::Classification).filter(has_labels).unwrap_or(Task::Regression),
            (true, _) => Some(Task::Regression).filter(has_labels).unwrap_or(Task::Classification),
        });
        self.may_have_classes =
            task.is_none() && chosen == Task::Regression && may_be_scores && len > 1;
        self.schema = with(chosen)?;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Passes each row's output to `each`, whose first error ends it.
    pub fn each_row(
        &self,
        rows: &Examples<'_>,
        mut each: impl FnMut(&[f32]) -> Result<()>,
    ) -> Result<()> {
        let (target, len) = (&self.schema.target, self.len());
        let fits = match target.task() {
            Task::Classification => target.outputs() <= len.max(2),
            _ => target.outputs() == len,
        };
        ensure!(fits, "the model gives {len} numbers for a row, but records {}", target.outputs());
        let mut passed = Ok(());
        let mut pass =
            |outputs: &[f32]| keep_error(&mut passed, outputs.chunks(len).try_for_each(&mut each));
        let predicted = match &self.model {
            Model::Own(file) => file.model.predict(&file.weights, rows, |outputs, _| pass(outputs)),
            Model::Onnx(predictor, _) => predictor.predict(rows, pass),
        };
        passed.and_then(|()| Ok(predicted?))
    }

    /// A classifier's logits, or a regression's numbers as it was trained on them.
    pub fn scores<'a>(&self, output: &'a [f32]) -> Cow<'a, [f32]> {
        match (&self.model, self.schema.target.task()) {
            (Model::Onnx(_, scores), Task::Classification) => scores.logits(output).into(),
            // A lone output is given a logit of 0 before it.
            (Model::Onnx(_, scores), Task::MultiLabel) => {
                scores.logits(output).split_off(usize::from(output.len() == 1)).into()
            }
            _ => output.into(),
        }
    }

    /// The output as the model's ONNX graph gives it, which has a regression in the labels' units.
    pub fn as_it_is<'a>(&self, output: &'a [f32]) -> Cow<'a, [f32]> {
        match self.schema.target {
            Target::Regression { shift, divisor, .. } if (shift, divisor) != (0.0, 1.0) => {
                output.iter().map(|&it| it * divisor as f32 + shift as f32).collect()
            }
            _ => output.into(),
        }
    }

    /// Whether each class has a probability of its own, so that they need not add up to one.
    pub fn is_one_each(&self) -> bool {
        matches!(&self.model, Model::Onnx(_, scores) if scores.are_sigmoids() && self.len() > 1)
    }

    /// Every row's output, as one array.
    pub fn whole(&self, values: Vec<f32>) -> Array {
        match &self.model {
            Model::Onnx(predictor, _) => predictor.whole(values),
            Model::Own(_) => {
                Array::new(Element::F32, vec![values.len() / self.len(), self.len()], values)
            }
        }
    }
}
