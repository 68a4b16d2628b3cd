//! Follows the outfeed's progress: a bar on stderr in a terminal and a line now and then elsewhere,
//! the metrics file, and the loss curve.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use tallygrad::train::{Job, Position, Progress};

use crate::{curve::Curve, metrics::Metrics, output::note};

pub struct Display {
    bar: ProgressBar,
    rows: u64,
    epochs: u32,
    steps_per_epoch: u32,
    start: Instant,
    state: Mutex<State>,
}

struct State {
    /// The rows and the total loss so far of each unfinished epoch. Devices report independently,
    /// so one can be epochs ahead of another.
    open: BTreeMap<u32, (u64, f64)>,
    curve: Curve,
    metrics: Option<Metrics>,
}

/// A log gets at most this many lines, and one for the last epoch.
const LINES: u32 = 20;

impl Display {
    /// For a job of so many `epochs`, which starts at `from`.
    pub fn new(job: &Job, epochs: u32, from: Position, metrics: Option<Metrics>) -> Self {
        let (all, done) = (job.samples(job.steps()), job.samples(from.step()));
        let (rows, steps_per_epoch) = (all / u64::from(epochs), job.steps() / epochs);
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {eta:>3} left");
        let bar = ProgressBar::new(all)
            .with_style(style.expect("the template is valid"))
            .with_position(done);
        bar.reset_eta();
        let begun = (from.step() / steps_per_epoch, (done % rows, from.loss_sum()));
        let open = BTreeMap::from_iter((done % rows > 0).then_some(begun));
        let state =
            Mutex::new(State { open, curve: Curve::new(from.step()..job.steps()), metrics });
        Self { bar, rows, epochs, steps_per_epoch, start: Instant::now(), state }
    }

    pub fn update(&self, progress: Progress) {
        let State { open, curve, metrics } = &mut *self.state();
        curve.add(progress.step, progress.rows, progress.loss);
        let (rows, loss) = open.entry(progress.epoch).or_default();
        *rows += u64::from(progress.rows);
        *loss += f64::from(progress.loss) * f64::from(progress.rows);
        let (epoch, finished, mean) =
            (progress.epoch + 1, *rows == self.rows, *loss / *rows as f64);
        let line = || format!("epoch {epoch}/{}, loss {mean:.4}", self.epochs);

        self.bar.inc(progress.rows.into());
        if !self.bar.is_hidden() && progress.replica == 0 {
            self.bar.set_message(line());
        }
        if !finished {
            return;
        }
        open.remove(&progress.epoch);
        if let Some(metrics) = metrics {
            let (step, seconds) =
                (epoch * self.steps_per_epoch, self.start.elapsed().as_secs_f64());
            metrics.write(
                &json!({ "epoch": epoch, "step": step, "loss": mean, "seconds": seconds })
                    .to_string(),
            );
        }
        if epoch == self.epochs || self.bar.is_hidden() && epoch % self.epochs.div_ceil(LINES) == 0
        {
            self.aside(|| note(line()));
        }
    }

    /// Runs code that may write to stderr, with the bar out of its way.
    pub fn aside<R>(&self, code: impl FnOnce() -> R) -> R {
        self.bar.suspend(code)
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }

    /// The loss curve's lines.
    pub fn curve(&self) -> String {
        self.state().curve.draw()
    }

    /// Adds a line to the metrics file, if there is one.
    pub fn record(&self, line: &str) {
        self.state().metrics.iter_mut().for_each(|metrics| metrics.write(line));
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
