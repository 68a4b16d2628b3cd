//! What a finished run reports: its score on the test rows, and the summary line.

use std::{fmt::Write, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Map, Value, json};
use tallygrad::train::{Examples, Model, WeightsHash};

use crate::{
    data::Target,
    output::{bar, count, escape, significant},
};

pub enum Score {
    Classes(Vec<Class>),
    /// In the label's units, beside the error of always predicting the training rows' mean.
    Error {
        rmse: f64,
        baseline: f64,
    },
}

pub struct Class {
    pub name: String,
    pub correct: usize,
    pub rows: usize,
}

/// The position of the first highest score.
pub fn best(scores: &[f32]) -> Option<usize> {
    let best =
        (0..scores.len()).reduce(|best, at| if scores[at] > scores[best] { at } else { best });
    best.filter(|_| !scores.iter().any(|score| score.is_nan()))
}

impl Score {
    pub fn of(
        model: &Model,
        weights: &[f32],
        test: &Examples<'_>,
        target: &Target,
    ) -> Result<Self> {
        match target {
            Target::Classification { classes } => {
                let new = |name: &String| Class { name: name.clone(), correct: 0, rows: 0 };
                let mut classes = Vec::from_iter(classes.iter().map(new));
                let known = classes.len();
                model.predict(weights, test, |scores, labels| {
                    let labels = labels.as_i32()?;
                    for (scores, &label) in scores.chunks(scores.len() / labels.len()).zip(labels) {
                        let class = &mut classes[label as usize];
                        class.rows += 1;
                        class.correct +=
                            usize::from(best(&scores[..known]) == Some(label as usize));
                    }
                    Ok(())
                })?;
                Ok(Self::Classes(classes))
            }
            Target::Regression { divisor, .. } => {
                let (mut errors, mut spread, mut rows) = (0.0, 0.0, 0.0);
                model.predict(weights, test, |predictions, labels| {
                    for (&predicted, &label) in predictions.iter().zip(labels.as_f32()?) {
                        let (label, error) =
                            (f64::from(label), f64::from(predicted) - f64::from(label));
                        (errors, spread, rows) =
                            (errors + error * error, spread + label * label, rows + 1.0);
                    }
                    Ok(())
                })?;
                let [rmse, baseline] =
                    [errors, spread].map(|sum: f64| (sum / rows).sqrt() * divisor);
                ensure!(
                    rmse.is_finite(),
                    "a prediction is not finite; if training diverged, try a lower --lr"
                );
                Ok(Self::Error { rmse, baseline })
            }
        }
    }

    /// The summary line's field for it, and its value.
    pub fn headline(&self) -> (&'static str, f64) {
        match self {
            Self::Classes(classes) => {
                let total = |of: fn(&Class) -> usize| classes.iter().map(of).sum::<usize>() as f64;
                ("test_accuracy", total(|class| class.correct) / total(|class| class.rows))
            }
            Self::Error { rmse, .. } => ("test_rmse", *rmse),
        }
    }
}

impl Class {
    fn accuracy(&self) -> Option<f64> {
        (self.rows > 0).then(|| self.correct as f64 / self.rows as f64)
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
            Score::Error { rmse, baseline } => (
                String::new(),
                format!(
                    "RMSE {} (predicting the mean gives {})",
                    significant(*rmse),
                    significant(*baseline)
                ),
            ),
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
            format!(
                "{} {accuracy:.3}  {} of {}",
                bar(accuracy, 20),
                count(class.correct),
                count(class.rows)
            )
        });
        // Writing to a string cannot fail.
        let _ = writeln!(text, "  {:width$}  {result}", name(class));
    }
    text
}
