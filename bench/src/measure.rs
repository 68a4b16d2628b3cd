//! Timing and output, as in the peers' `common.py`.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};
use tallygrad::{Shape, TensorType};

/// For waits that are not expected to end by it.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub const WINDOW: Duration = Duration::from_millis(250);
pub const REPEATS: usize = 3;

/// The cores that this process is pinned to.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Prints a measurement. `about` is an object of further fields.
pub fn emit(peer: &str, workload: &str, metric: &str, value: f64, mut about: Value) {
    about["peer"] = json!(peer);
    about["workload"] = json!(workload);
    about["metric"] = json!(metric);
    about["value"] = json!(value);
    about["cores"] = json!(cores());
    println!("{about}");
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median of a few samples, after one more as a warm-up.
pub fn repeated(mut sample: impl FnMut() -> Result<f64>) -> Result<f64> {
    sample()?;
    (0..REPEATS).map(|_| sample()).collect::<Result<_>>().map(median)
}

/// Calls per second. The clock is read after every `group` calls.
pub fn rate(group: usize, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    repeated(|| {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < WINDOW {
            (0..group).try_for_each(|_| call())?;
            calls += group;
        }
        Ok(calls as f64 / start.elapsed().as_secs_f64())
    })
}

/// The type of the values that are handed over.
pub fn scalar() -> TensorType {
    TensorType::f32(Shape::SCALAR)
}
