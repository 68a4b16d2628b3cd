//! A report as JSON.

use serde_json::{Value, json};
use tallygrad::train::ClassScore;

use super::Report;

impl Report {
    pub fn json(&self) -> Value {
        let (rows, loss) = (self.scores.rows(), self.scores.loss());
        let Some(accuracy) = self.accuracy() else {
            return json!({
                "rows": rows, "loss": loss, "rmse": self.rmse(), "mae": self.mae(), "r2": self.r2(),
            });
        };
        let class = |(name, it): (&str, &ClassScore)| {
            json!({
                "name": name, "rows": it.rows, "predicted": it.predicted, "correct": it.correct,
                "precision": it.precision(), "recall": it.recall(), "f1": it.f1(),
            })
        };
        json!({
            "rows": rows,
            "loss": loss,
            "accuracy": accuracy,
            "macro_precision": self.mean(ClassScore::precision),
            "macro_recall": self.mean(ClassScore::recall),
            "macro_f1": self.mean(ClassScore::f1),
            "classes": Vec::from_iter(self.classes().map(class)),
            "confusion": Some(self.confusion()).filter(|it| !it.is_empty()),
        })
    }
}
