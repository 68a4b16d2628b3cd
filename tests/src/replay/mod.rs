//! Replays cases recorded from TensorFlow. `conformance/README.md` has their formats.

mod accumulator;
mod dense;
mod json;
mod program;

use serde_json::Value;

/// Why a case failed.
type Failure = Box<dyn std::error::Error>;

/// Only programs have inputs.
fn replay(case: &Value) -> Result<(), Failure> {
    if case.get("inputs").is_some() { program::replay(case) } else { accumulator::replay(case) }
}

/// The results of replaying some cases.
#[derive(Debug, Default)]
pub struct Tally {
    /// How many cases passed.
    pub passed: usize,
    /// Each failed case's name and reason.
    pub failures: Vec<String>,
}

impl Tally {
    /// Replays each line of `text`.
    pub fn replay(&mut self, text: &str) {
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        for (line, number) in lines.filter(|(line, _)| !line.trim().is_empty()) {
            let case = serde_json::from_str::<Value>(line);
            let name = case.as_ref().ok().and_then(|case| case["name"].as_str());
            let name = name.map_or(format!("line {number}"), str::to_owned);
            match case.map_err(Failure::from).and_then(|case| replay(&case)) {
                Ok(()) => self.passed += 1,
                Err(failure) => self.failures.push(format!("{name}: {failure}")),
            }
        }
    }
}
