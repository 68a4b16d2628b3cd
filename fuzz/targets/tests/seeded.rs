//! Each fuzz target, on its valid inputs and on seeded changes to them.

use tallygrad_fuzz_targets::{TARGETS, mutate};

#[test]
fn each_target_accepts_its_seeds_and_survives_changes_to_them() {
    for target in &TARGETS {
        let (name, seeds, mut accepted) = (target.name, (target.seeds)(), 0);
        for (number, seed) in seeds.iter().enumerate() {
            assert!((target.run)(seed), "{name} refuses its seed {number}");
        }
        // The others train, or write files, in each round.
        let rounds = if ["program", "instruction"].contains(&name) { 4000 } else { 400 };
        for (round, seed) in (0..rounds).zip(seeds.iter().cycle()) {
            let outcome = std::panic::catch_unwind(|| (target.run)(&mutate(seed, round)));
            accepted += u64::from(outcome.unwrap_or_else(|_| panic!("{name} in round {round}")));
        }
        // Otherwise the changes would not be reaching past the checksums, or not be changes.
        assert!((rounds / 50..rounds).contains(&accepted), "{name} accepted {accepted}");
    }
}
