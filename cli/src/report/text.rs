//! A report as tables for a terminal.

use tallygrad::train::ClassScore;

use super::Report;
use crate::output::{count, counted, shortened, significant};

/// The most classes in the list, and across the matrix.
const LISTED: usize = 100;
const ACROSS: usize = 16;

impl Report {
    pub fn text(&self) -> String {
        let (rows, loss) = (counted(self.scores.rows(), "row"), self.scores.loss());
        let Some(accuracy) = self.accuracy() else {
            let [rmse, mae] =
                [self.rmse(), self.mae()].map(|it| significant(it.unwrap_or(f64::NAN)));
            let r2 = self.r2().map(|it| format!(", R² {it:.4}")).unwrap_or_default();
            return format!("{rows}: RMSE {rmse}, mean absolute error {mae}{r2}, loss {loss:.4}");
        };
        let (correct, whole) = (count(self.scores.correct()), self.is_multi_label());
        let right = if whole { "with every label right" } else { "right" };
        let headline =
            format!("{rows}: accuracy {accuracy:.4} ({correct} {right}), loss {loss:.4}");
        [Some(self.each_class()), self.matrix(), Some(headline)]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    /// Each class's precision and recall.
    pub fn each_class(&self) -> String {
        let figures = [ClassScore::precision, ClassScore::recall, ClassScore::f1];
        let cell = |figure: Option<f64>| figure.map_or("-".into(), |it| format!("{it:.3}"));
        let row = |name: &str, [a, b, c]: [Option<f64>; 3], rows| {
            vec![shortened(name, 24), cell(a), cell(b), cell(c), count(rows).to_string()]
        };
        let noun = if self.is_multi_label() { "label" } else { "class" };
        let mut rows = vec![[noun, "precision", "recall", "F1", "rows"].map(String::from).to_vec()];
        for at in self.shown(LISTED) {
            let class = &self.scores.classes()[at];
            rows.push(row(&self.names[at], figures.map(|it| it(class)), class.rows));
        }
        rows.push(row("(mean)", figures.map(|it| self.mean(it)), self.scores.rows()));
        table(&rows) + &self.cut(LISTED)
    }

    fn matrix(&self) -> Option<String> {
        let (matrix, names) = (Some(self.confusion()).filter(|it| !it.is_empty())?, self.columns());
        let (most, corner) = match self.is_multi_label() {
            true => (LISTED, "label"),
            false => (ACROSS, "actual \\ predicted"),
        };
        let down = self.shown(most);
        let across = if self.is_multi_label() { (0..names.len()).collect() } else { down.clone() };
        let headings = across.iter().map(|&at| shortened(names[at], 10));
        let mut rows = vec![Vec::from_iter([corner.into()].into_iter().chain(headings))];
        for actual in down {
            let cells = across.iter().map(|&at| count(matrix[actual][at]).to_string());
            rows.push([shortened(&self.names[actual], 24)].into_iter().chain(cells).collect());
        }
        Some(table(&rows) + &self.cut(most))
    }

    /// Says so if only the `most` classes are shown.
    fn cut(&self, most: usize) -> String {
        match self.names.len() {
            all if all <= most => String::new(),
            all => {
                format!("\n(the {most} of {} with the most mistakes; --json has all)", count(all))
            }
        }
    }
}

/// The first column is to the left, and the others to the right.
fn table(rows: &[Vec<String>]) -> String {
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..rows[0].len()).map(width));
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).skip(1).map(|(cell, width)| format!("  {cell:>width$}"));
        format!("{:1$}", row[0], widths[0]) + &String::from_iter(cells)
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
