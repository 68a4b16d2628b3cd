//! Runs the target that `TALLYGRAD_FUZZ` names under libFuzzer. `scripts/fuzz` builds and starts it.

#![no_main]

use std::{env, fs, path::Path, sync::LazyLock};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use tallygrad_fuzz_targets::{TARGETS, Target, mutate};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("TALLYGRAD_FUZZ").unwrap_or_default();
    let Some(target) = TARGETS.iter().find(|target| target.name == name) else {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(if name.is_empty() { 0 } else { 2 });
    };
    target
});

fuzz_target!(init: sow(), |bytes: &[u8]| {
    (TARGET.run)(bytes);
});

// Half of the changes are the seeded tests' own, which keep words whole and shapes in agreement.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(2) {
        return fuzzer_mutate(data, size, max_size);
    }
    let mut bytes = mutate(&data[..size], seed.into());
    bytes.truncate(max_size);
    data[..bytes.len()].copy_from_slice(&bytes);
    bytes.len()
});

/// Puts the target's valid inputs in its corpus, if that exists.
fn sow() {
    let corpus = Path::new(TARGET.name);
    for (number, seed) in (TARGET.seeds)().into_iter().enumerate().filter(|_| corpus.is_dir()) {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus can be written");
    }
}
