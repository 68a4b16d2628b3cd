//! Foretells the most memory that a run will have, just before it starts.
//!
//! What the trainer will allocate is known exactly. What the process has taken so far, for its code,
//! the programs and the reading of files, is asked of the system.
//!
//! Some stages hold something twice for a moment, which is counted. `--resume` has the checkpoint
//! beside the run that it restores, `--init` its file beside the model, and ONNX its tensors beside
//! the weights. So does `--only` or `--freeze` on a model file that came from ONNX.
//! `bench/memory.py` compares the forecast with the peak for each of these.

use anyhow::Result;
use tallygrad::train::Examples;

use crate::{args, call, job::Prepared, stored};

/// The process's peak is the sum of `run` and `data`.
pub struct Forecast {
    /// All but the rows.
    pub run: usize,
    /// The rows to train, validate and test on, and the frozen layers' cache.
    pub data: usize,
    /// The part of `run` that is the trainer's, which depends on the job alone.
    pub trainer: usize,
}

/// The bytes that a trainer holds only until it starts.
pub struct Starting {
    pub first_weights: usize,
    pub checkpoint: usize,
}

impl Forecast {
    /// `trainer` is [`tallygrad::Trainer::memory`], and `cache` the bytes that `--cache` holds.
    pub fn of(
        args: &args::Train,
        prepared: &Prepared,
        (trainer, cache): (usize, usize),
        starting: Starting,
    ) -> Result<Self> {
        let Starting { first_weights, checkpoint } = starting;
        let Prepared { model, data: split, validation, .. } = prepared;
        let validation = validation.as_ref().map(|it| &it.rows);
        let parts = Vec::from_iter([&split.train, &split.test].into_iter().chain(validation));
        let data = Examples::bytes_held(&parts) + cache;
        let given = first_weights + checkpoint;
        let programs = model.training().as_bytes().len() + model.prediction().as_bytes().len();
        // What a caller's process holds is not the run's.
        let (now, so_far) =
            resident().filter(|_| call::caller().is_none()).unwrap_or((programs + data + given, 0));

        // What stays for the whole run, and then what each stage adds to that.
        let base = now.saturating_sub(given);
        let weights = 4 * model.parameters().elements();
        let resuming = 2 * checkpoint + if args.checkpoints.lean_checkpoints { weights } else { 0 };
        let training = trainer + validation.map_or(Ok(0), |rows| model.scoring_bytes(rows))?;
        let saving = if args.out.as_deref().is_some_and(stored::is_onnx) { 2 * weights } else { 0 };
        let testing = weights + model.scoring_bytes(&split.test)?;
        let peak = so_far.max(base + resuming.max(training).max(saving).max(testing));
        Ok(Self { run: peak.saturating_sub(data).max(trainer), data, trainer })
    }
}

/// The bytes that the process has in memory, and the most that it has had, if the system tells as
/// Linux does.
fn resident() -> Option<(usize, usize)> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let bytes = |field: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(field))?;
        Some(line.strip_suffix("kB")?.trim().parse::<usize>().ok()? * 1024)
    };
    bytes("VmRSS:").zip(bytes("VmHWM:"))
}
