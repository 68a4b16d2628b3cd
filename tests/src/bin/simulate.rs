//! Plays seeded runs through faults: `simulate FIRST_SEED [COUNT]`.

use std::process::ExitCode;

use tallygrad_tests::simulation::play;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (first, count) = match numbers.as_deref() {
        Ok(&[first]) => (first, 1),
        Ok(&[first, count]) => (first, count),
        _ => {
            eprintln!("usage: simulate FIRST_SEED [COUNT]");
            return ExitCode::from(2);
        }
    };
    let (mut incidents, mut failures) = (0, 0);
    for seed in first..first.saturating_add(count) {
        match std::panic::catch_unwind(|| play(seed)) {
            Ok(had) => incidents += had,
            Err(_) => {
                println!("seed {seed} failed: `simulate {seed}` plays it again");
                failures += 1;
            }
        }
    }
    println!("{count} seeds, {incidents} crashes, freezes and partitions, {failures} failed");
    ExitCode::from(u8::from(failures > 0))
}
