//! Shows the outfeed's progress on stderr: a bar in a terminal, and a line now and then elsewhere.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
};

use indicatif::{ProgressBar, ProgressStyle};
use tallygrad::train::Progress;

use crate::output::note;

pub struct Display {
    bar: ProgressBar,
    rows: u64,
    epochs: u32,
    /// The rows and the total loss so far of each unfinished epoch. Devices report independently,
    /// so one can be epochs ahead of another.
    open: Mutex<BTreeMap<u32, (u64, f64)>>,
}

/// A log gets at most this many lines, and one for the last epoch.
const LINES: u32 = 20;

impl Display {
    pub fn new(rows: usize, epochs: u32) -> Self {
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}% {eta:>3} left");
        let bar = ProgressBar::new(rows as u64 * u64::from(epochs))
            .with_style(style.expect("the template is valid"));
        Self { bar, rows: rows as u64, epochs, open: Mutex::default() }
    }

    pub fn update(&self, progress: Progress) {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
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
        if finished {
            open.remove(&progress.epoch);
            if epoch == self.epochs
                || self.bar.is_hidden() && epoch % self.epochs.div_ceil(LINES) == 0
            {
                self.bar.suspend(|| note(line()));
            }
        }
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}
