//! What a finished run reports: its score on the test rows, and the summary line.

use std::{fmt::Write, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tallygrad::{
    DType, ViewMut,
    train::{Dataset, Evaluation, Examples, Model, Residuals, Rows, WeightsHash},
};
use tallygrad_data::{Schema, Split, Target};

use crate::output::{bar, count, escape, significant};

pub enum Score {
    Classes(Vec<Class>),
    /// In the label's units, beside the error of always predicting the training rows' mean.
    Error {
        rmse: f64,
        baseline: f64,
    },
}

pub struct Class {
    name: String,
    result: Evaluation,
}

impl Score {
    pub fn of(
        model: &Model,
        weights: &[f32],
        test: &Examples<'_>,
        schema: &Schema,
    ) -> Result<Self> {
        if let Target::Regression { divisor, .. } = schema.target {
            let mut residuals = Residuals::default();
            model.predict(weights, test, |predicted, labels| residuals.add(predicted, labels))?;
            let rmse = residuals.rmse() * divisor;
            ensure!(
                rmse.is_finite(),
                "a prediction is not finite; if training diverged, try a lower --lr"
            );
            return Ok(Self::Error { rmse, baseline: residuals.baseline_rmse() * divisor });
        }
        let new = |name: &String| Class { name: name.clone(), result: Evaluation::default() };
        let mut classes = Vec::from_iter(schema.classes().iter().map(new));
        model.predict(weights, test, |scores, labels| {
            let labels = labels.as_i32()?;
            for (scores, &label) in scores.chunks(scores.len() / labels.len()).zip(labels) {
                classes[label as usize].result.add(&scores[..schema.classes().len()], label);
            }
            Ok(())
        })?;
        Ok(Self::Classes(classes))
    }

    /// The summary line's field for it, and its value.
    pub fn headline(&self) -> (&'static str, f64) {
        match self {
            Self::Classes(classes) => {
                let all: Evaluation = classes.iter().map(|class| class.result).sum();
                ("test_accuracy", all.accuracy())
            }
            Self::Error { rmse, .. } => ("test_rmse", *rmse),
        }
    }
}

/// Every row's label, with a class as its number.
pub fn labels(rows: &Examples<'_>) -> Result<Vec<f32>> {
    let (mut features, mut labels) = (vec![0.0; rows.width()], Vec::new());
    let (mut class, mut numbers) = ([0], vec![0.0; rows.outputs()]);
    let has_classes = rows.column(1).is_some_and(|ty| ty.dtype == DType::I32);
    for row in 0..rows.rows() as u32 {
        let label = match has_classes {
            true => ViewMut::i32([1], &mut class)?,
            false => ViewMut::f32([1, rows.outputs()], &mut numbers)?,
        };
        let features = ViewMut::f32([1, rows.width()], &mut features)?;
        rows.gather(Rows::in_order(row..row + 1), &mut [features, label])?;
        match has_classes {
            true => labels.push(class[0] as f32),
            false => labels.extend(&numbers),
        }
    }
    Ok(labels)
}

/// The error of predicting the training rows' mean, if the labels have not been centred on it.
pub fn baseline(Split { train, test, schema, .. }: &Split) -> Result<Option<f64>> {
    let Target::Regression { shift: 0.0, divisor: 1.0, outputs, .. } = schema.target else {
        return Ok(None);
    };
    let mut means = vec![0.0; outputs];
    for (at, label) in labels(train)?.into_iter().enumerate() {
        means[at % outputs] += f64::from(label) / train.rows() as f64;
    }
    let errors = labels(test)?.into_iter().zip(means.iter().cycle());
    let squares: f64 = errors.map(|(label, mean)| (f64::from(label) - mean).powi(2)).sum();
    Ok(Some((squares / (test.rows() * outputs) as f64).sqrt()))
}

impl Class {
    fn accuracy(&self) -> Option<f64> {
        (self.result.rows > 0).then(|| self.result.accuracy())
    }
}

pub struct Summary {
    pub steps: u32,
    pub loss: f32,
    pub score: Score,
    /// The rows trained on in `elapsed`.
    pub samples: u64,
    pub elapsed: Duration,
    pub hash: WeightsHash,
}

impl Summary {
    fn speed(&self) -> f64 {
        (self.samples as f64 / self.elapsed.as_secs_f64().max(1e-9)).round()
    }

    /// The summary line, with the fields of the object `more` after those that every host has.
    pub fn json(&self, more: Value) -> String {
        let (name, score) = self.score.headline();
        let mut line = json!({
            "steps": self.steps,
            "loss": self.loss,
            name: score,
            "samples_per_second": self.speed(),
            "weights_sha256": self.hash.to_string(),
            "seconds": self.elapsed.as_secs_f64(),
        });
        for (name, value) in more.as_object().into_iter().flatten() {
            line[name] = value.clone();
        }
        match &self.score {
            Score::Classes(classes) => {
                let each =
                    classes.iter().map(|class| (class.name.clone(), json!(class.accuracy())));
                line["class_accuracy"] = Map::from_iter(each).into();
            }
            Score::Error { baseline, .. } => line["baseline_rmse"] = json!(baseline),
        }
        line.to_string()
    }

    /// The report for a reader.
    pub fn text(&self) -> String {
        let (table, score) = match &self.score {
            Score::Classes(classes) => {
                (per_class(classes), format!("accuracy {:.4}", self.score.headline().1))
            }
            Score::Error { rmse, baseline } => {
                let (rmse, baseline) = (significant(*rmse), significant(*baseline));
                (String::new(), format!("RMSE {rmse} (predicting the mean gives {baseline})"))
            }
        };
        format!(
            "{table}test {score}, loss {:.4}, after {} steps in {:.2?} ({} samples/s)\nweights sha256 {}",
            self.loss,
            count(self.steps as usize),
            self.elapsed,
            count(self.speed() as usize),
            self.hash
        )
    }
}

/// Of many classes, it shows the worst.
fn per_class(classes: &[Class]) -> String {
    const SHOWN: usize = 30;
    const NAME_WIDTH: usize = 24;
    let (mut shown, mut text) = (Vec::from_iter(classes), "accuracy per class\n".to_owned());
    if shown.len() > SHOWN {
        let accuracy = |class: &Class| class.accuracy().unwrap_or(f64::INFINITY);
        shown.sort_by(|a, b| accuracy(a).total_cmp(&accuracy(b)));
        shown.truncate(SHOWN);
        text = format!("accuracy per class, for the worst {SHOWN} of {}\n", count(classes.len()));
    }
    let name = |class: &Class| String::from_iter(escape(&class.name).chars().take(NAME_WIDTH));
    let width = shown.iter().map(|class| name(class).chars().count()).max().unwrap_or(0);
    for class in shown {
        let result = class.accuracy().map_or("no test rows".into(), |accuracy| {
            let (correct, rows) = (count(class.result.correct), count(class.result.rows));
            format!("{} {accuracy:.3}  {correct} of {rows}", bar(accuracy, 20))
        });
        // Writing to a string cannot fail.
        let _ = writeln!(text, "  {:width$}  {result}", name(class));
    }
    text
}
