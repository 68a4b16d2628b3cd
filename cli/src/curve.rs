//! A run's loss from step to step, as a small chart.

use std::ops::Range;

use crate::output::significant;

const WIDTH: usize = 60;
const HEIGHT: usize = 6;

pub struct Curve {
    steps: Range<u32>,
    /// The rows and the total loss of the steps in each column.
    columns: Vec<(f64, f64)>,
}

impl Curve {
    pub fn new(steps: Range<u32>) -> Self {
        Self { columns: vec![(0.0, 0.0); steps.len().min(WIDTH)], steps }
    }

    pub fn add(&mut self, step: u32, rows: u32, loss: f32) {
        let done = u64::from(step.saturating_sub(self.steps.start));
        let at = done * self.columns.len() as u64 / self.steps.len().max(1) as u64;
        if let Some((all, total)) = self.columns.get_mut(at as usize) {
            *all += f64::from(rows);
            *total += f64::from(loss) * f64::from(rows);
        }
    }

    /// Its lines, each with its end. A loss that spans over a factor of ten gets a logarithmic scale.
    pub fn draw(&self) -> String {
        let columns = self.columns.iter().filter(|(rows, _)| *rows > 0.0);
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
