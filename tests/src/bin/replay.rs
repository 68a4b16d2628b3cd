//! Replays files of cases recorded from TensorFlow: `replay FILE...`.

use std::{path::PathBuf, process::ExitCode};

use tallygrad_tests::replay::Tally;

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    if paths.is_empty() {
        eprintln!("usage: replay FILE...");
        return ExitCode::from(2);
    }
    let (mut passed, mut failed) = (0, 0);
    for path in paths {
        let mut tally = Tally::default();
        match std::fs::read_to_string(&path) {
            Ok(text) => tally.replay(&text),
            Err(error) => tally.failures.push(error.to_string()),
        }
        if tally.passed == 0 && tally.failures.is_empty() {
            tally.failures.push("it has no cases".into());
        }
        for failure in &tally.failures {
            println!("FAILED {}: {failure}", path.display());
        }
        (passed, failed) = (passed + tally.passed, failed + tally.failures.len());
    }
    println!("{passed} passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0))
}
