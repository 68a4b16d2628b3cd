//! A run's loss from step to step, as a small chart.

use std::ops::Range;

use crate::output::significant;

const WIDTH: usize = 60;
const HEIGHT: usize = 6;

/// The most spans that are kept. Past that, neighbours are merged.
const SPANS: usize = 4096;

/// It does not know the run's length, which may end early.
pub struct Curve {
    steps: Range<u32>,
    /// The rows and the total loss of the steps in each span, which has `1 << merges` of them.
    spans: Vec<(f64, f64)>,
    merges: u32,
}

fn sum(spans: &[(f64, f64)]) -> (f64, f64) {
    spans.iter().fold((0.0, 0.0), |all, span| (all.0 + span.0, all.1 + span.1))
}

impl Curve {
    /// For a run that starts at step `first`.
    pub fn new(first: u32) -> Self {
        Self { steps: first..first, spans: Vec::new(), merges: 0 }
    }

    pub fn add(&mut self, step: u32, rows: u32, loss: f32) {
        let done = step.saturating_sub(self.steps.start) as usize;
        while done >> self.merges >= SPANS {
            (self.spans, self.merges) = (self.spans.chunks(2).map(sum).collect(), self.merges + 1);
        }
        let (at, rows) = (done >> self.merges, f64::from(rows));
        self.steps.end = self.steps.end.max(step + 1);
        self.spans.resize(self.spans.len().max(at + 1), (0.0, 0.0));
        self.spans[at] = sum(&[self.spans[at], (rows, rows * f64::from(loss))]);
    }

    /// Its lines, each with its end. A loss that spans over a factor of ten gets a logarithmic scale.
    pub fn draw(&self) -> String {
        let (len, width) = (self.spans.len(), self.spans.len().min(WIDTH));
        let columns =
            (0..width).map(|at| sum(&self.spans[at * len / width..(at + 1) * len / width]));
        let columns = columns.filter(|(rows, _)| *rows > 0.0);
        let losses = Vec::from_iter(columns.map(|(rows, total)| total / rows));
        let [first, _, ..] = losses[..] else { return String::new() };
        let [low, high] = [f64::min, f64::max].map(|pick| losses.iter().copied().fold(first, pick));
        let is_log = low > 0.0 && high > 10.0 * low;
        let scale = |loss: f64| if is_log { (loss / low).ln() } else { loss - low };
        // A flat curve divides zero by zero, which the cast makes the lowest level.
        let eighths = |&loss: &f64| {
            1 + (scale(loss) / scale(high) * (8 * HEIGHT - 1) as f64).round() as usize
        };

        let mut text = format!("loss{}\n", if is_log { " (log scale)" } else { "" });
        for line in (0..HEIGHT).rev() {
            let label = [(HEIGHT - 1, high), (0, low)].into_iter().find(|&(at, _)| at == line);
            let label = label.map(|(_, loss)| significant(loss)).unwrap_or_default();
            let cells = losses.iter().map(|loss| {
                [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']
                    [eighths(loss).saturating_sub(8 * line).min(8)]
            });
            text += format!("{label:>10} │{}", String::from_iter(cells)).trim_end();
            text.push('\n');
        }
        let (from, to) = (format!("step {}", self.steps.start + 1), self.steps.end);
        text + &format!(
            "{:12}{from} {to:>width$}\n",
            "",
            width = losses.len().saturating_sub(from.len() + 1)
        )
    }
}
