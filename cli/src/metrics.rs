//! `--metrics`: a line of JSON for each epoch, and then the summary line.
//!
//! An epoch's line has `epoch`, `step`, `loss`, `seconds` and any `validation_` fields.

use std::{
    fs::{self, File},
    io::Write,
    path::Path,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{files::Destination, output::note};

pub struct Metrics(Option<File>);

impl Metrics {
    /// Keeps the lines of the first `epochs`, which a run that resumes does not do again.
    pub fn open(destination: &Destination, epochs: u32) -> Result<Self> {
        let (path, mut kept) = (destination.path(), String::new());
        let old =
            if epochs > 0 { fs::read_to_string(path).unwrap_or_default() } else { String::new() };
        for line in old.lines() {
            let epoch =
                serde_json::from_str::<Value>(line).ok().and_then(|line| line["epoch"].as_u64());
            if epoch.is_some_and(|epoch| epoch <= epochs.into()) {
                kept.extend([line, "\n"]);
            }
        }
        destination.write(kept.as_bytes())?;
        Self::append(path)
    }

    /// For a pipe or a device, such as `/dev/stdout`.
    pub fn append(path: &Path) -> Result<Self> {
        let file = File::options().append(true).open(path);
        Ok(Self(Some(file.with_context(|| format!("cannot write {}", path.display()))?)))
    }

    /// A failure is no reason to lose the run, so it is told once and ends the metrics.
    pub fn write(&mut self, line: &str) {
        if let Some(Err(error)) =
            self.0.as_mut().map(|file| file.write_all(format!("{line}\n").as_bytes()))
        {
            note(format!("warning: cannot write any more metrics: {error}"));
            self.0 = None;
        }
    }
}
