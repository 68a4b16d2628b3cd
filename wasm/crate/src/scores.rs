//! Scores and epochs, as `src/scores.ts` and `src/epochs.ts` declare them.

use tallygrad_core::train::{ClassScore, Epoch, Score, Scores, Watch};
use wasm_bindgen::prelude::*;

use crate::js::{Record, array};

#[wasm_bindgen(typescript_custom_section)]
const TYPES: &str = r#"
import type { Epoch, History } from "../src/epochs.js";
import type { ClassScore, Evaluation } from "../src/scores.js";
export type Score = import("../src/scores.js").Score;
export type Scores = Omit<Evaluation, "classes"> & { classes: Omit<ClassScore, "name">[] };
export interface Ending extends Omit<History, "stopped"> {
  weightsSha256: string; steps: number; loss: number; hasStopped: boolean;
}
"#;

pub fn score(score: Score) -> Record {
    Record::new().with("loss", score.loss).with_some("accuracy", score.accuracy)
}

/// JavaScript counts epochs from 0.
pub fn epoch(epoch: &Epoch) -> Record {
    Record::new()
        .with("epoch", epoch.number - 1)
        .with("steps", epoch.steps)
        .with("loss", epoch.loss)
        .with_some("validation", epoch.validation.map(score))
        .with("isBest", epoch.is_best)
}

pub fn history(watch: &Watch) -> Record {
    Record::new()
        .with("history", array(watch.epochs().iter().map(epoch)))
        .with("best", watch.best().as_ref().map(epoch))
        .with("hasStopped", watch.has_stopped())
}

/// A regression's errors are multiplied by `unit`.
pub fn evaluation(scores: &Scores, unit: f64) -> Record {
    let share = |share: Option<f64>| share.unwrap_or(f64::NAN);
    let class = |class: &ClassScore| {
        Record::new()
            .with("rows", class.rows)
            .with("predicted", class.predicted)
            .with("correct", class.correct)
            .with("precision", share(class.precision()))
            .with("recall", share(class.recall()))
            .with("f1", share(class.f1()))
    };
    let confusion = array(scores.confusion().map(|row| array(row.iter().copied())));
    Record::new()
        .with("correct", scores.correct())
        .with("rows", scores.rows())
        .with("accuracy", share(scores.accuracy()))
        .with("loss", scores.loss())
        .with("classes", array(scores.classes().iter().map(class)))
        .with_some("confusion", (confusion.length() > 0).then_some(confusion))
        .with_some("rmse", scores.rmse().map(|error| error * unit))
        .with_some("mae", scores.mae().map(|error| error * unit))
}
