//! Each machine under seeded random operations, against a model too simple to be wrong.

mod accumulator;
mod handles;
mod launch;
mod outfeed;
mod sparse;

use fastrand::Rng;

fn for_each_seed(seeds: u64, trial: fn(&mut Rng)) {
    for seed in 0..seeds {
        let passed = std::panic::catch_unwind(|| trial(&mut Rng::with_seed(seed)));
        assert!(passed.is_ok(), "seed {seed} failed");
    }
}

/// One of the last few positions, so that operations meet on the same entries.
fn recent(random: &mut Rng, len: usize) -> Option<usize> {
    len.checked_sub(random.usize(1..=6))
}
