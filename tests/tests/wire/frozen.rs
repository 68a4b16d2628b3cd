//! Frozen weights cross the wire once, and need no place in a coordinator's checkpoint.

use tallygrad::{
    Result,
    train::{Checkpoint, Model, Optimizer, Settings, WeightsHash},
    wire::{Federation, MIN_FRAME, Run, Server},
};
use tallygrad_tests::{
    fixtures::{CLASSES, WIDTH, blobs},
    formats::{self, Exchange, Recorded},
    simulation::{self, Faults, World},
};

use crate::{DATA, HOUR, finish, is_greeting, run_rounds};

const STEPS: usize = 4;
const SETTINGS: Settings = Settings::new(Optimizer::adam(0.01)).batch(8).epochs(STEPS as u32);
const HIDDEN: usize = 16;
const ALL: usize = (WIDTH + 1) * HIDDEN + (HIDDEN + 1) * (HIDDEN + CLASSES);
/// The first layer's bias and the last layer, between which the rest is frozen.
const TRAINED: usize = HIDDEN + HIDDEN * CLASSES;

/// A run in which a third of the tensors are trained. A federated one clips by the norm of them all.
fn run(name: &str, is_federated: bool, settings: Settings) -> Run {
    let model = Model::mlp(WIDTH, &[HIDDEN, HIDDEN], CLASSES).unwrap();
    let model = model.freeze(|it| !["dense0.bias", "dense2.weight"].contains(&&*it.name)).unwrap();
    let federation = Federation::new(STEPS as u32).clip(0.01).optimizer(Optimizer::adamw(0.1, 0.1));
    let run = match is_federated {
        true => Run::federated(name, &model, settings, federation.local_steps(2)),
        false => Run::synchronous(name, &model, settings, blobs(8)),
    };
    run.quorum(2)
}

/// The floats that each of two workers is sent and sends, and the final hash. A worker that is not
/// `greeted` is to the coordinator, and the coordinator to it, as a peer of the first release.
fn traffic(is_federated: bool, greeted: [bool; 2]) -> Result<([[usize; 2]; 2], WeightsHash)> {
    let mut exchange = Exchange::new(run(formats::RUN, is_federated, SETTINGS), 2, blobs(8))?;
    let mut bytes = [[0; 2]; 2];
    for _ in 0..1000 {
        exchange.turn(|Recorded { packet, .. }| {
            let frame = &packet.bytes;
            if frame[3] == DATA && frame[24..32] != [0; 8] {
                bytes[packet.worker][usize::from(packet.is_up)] += frame.len() - 40;
            }
            Vec::from_iter((greeted[packet.worker] || !is_greeting(frame)).then_some(packet))
        });
    }
    let weights = exchange.server.weights();
    assert!(exchange.clients.iter().all(|client| client.weights() == Some(weights)));
    Ok((bytes.map(|both| both.map(|bytes| bytes / 4)), WeightsHash::of(weights)))
}

#[test]
fn only_trained_weights_travel_after_the_first_fetch_and_every_mix_of_peers_agrees() -> Result<()> {
    for is_federated in [false, true] {
        let (whole, hash) = traffic(is_federated, [false; 2])?;
        let [down, up] = whole[0];
        assert_eq!(up, STEPS * if is_federated { ALL } else { TRAINED });
        // It fetches weights in each step and at the end, and only the first of those stays whole.
        let lean = [down - STEPS * (ALL - TRAINED), STEPS * TRAINED];
        assert_eq!(traffic(is_federated, [true; 2])?, ([lean, lean], hash));
        assert_eq!(traffic(is_federated, [true, false])?, ([lean, whole[1]], hash));
    }
    Ok(())
}

fn world(seed: u64, faults: Faults, run: impl Fn() -> Run + 'static) -> Result<World> {
    let mut world = World::new(seed, faults, run)?;
    world.add(Some(blobs(8)), |it| it.limit = MIN_FRAME);
    world.add(Some(blobs(8)), |_| {});
    Ok(world)
}

fn final_hash(mut world: World) -> WeightsHash {
    assert!(world.run_until(HOUR, |world| world.outcome().is_some()), "{world:?}");
    WeightsHash::of(world.server.unwrap().weights())
}

#[test]
fn lost_frames_and_a_restart_from_a_lean_checkpoint_change_no_bit() -> Result<()> {
    let faults = Faults { drop: 0.15, repeat: 0.1, damage: 0.02, ..Faults::NONE };
    for is_federated in [false, true] {
        let offer = |settings| move || run(simulation::RUN, is_federated, settings).deadline(HOUR);
        let expected = final_hash(world(0, Faults::NONE, offer(SETTINGS))?);
        for seed in 0..10 {
            let mut world = world(seed, faults, offer(SETTINGS.lean_checkpoints(true)))?;
            run_rounds(&mut world, 2);
            assert!(Checkpoint::load(world.checkpoints.last().unwrap())?.is_lean());
            world.start_server()?;
            assert_eq!(final_hash(world), expected, "{seed}");
        }
    }
    Ok(())
}

#[test]
fn a_coordinator_that_comes_back_with_other_frozen_weights_sends_them_again() -> Result<()> {
    for is_federated in [false, true] {
        let first = move || run(simulation::RUN, is_federated, SETTINGS);
        let second = move || first().weights((0..ALL).map(|at| (at % 7) as f32 / 20.0).collect());
        let mut restarted = world(0, Faults::NONE, first)?;
        run_rounds(&mut restarted, 2);
        restarted.checkpoints.clear();
        restarted.set_run(second);
        restarted.start_server()?;
        finish(&mut restarted);
        assert_eq!(final_hash(restarted), final_hash(world(0, Faults::NONE, second)?));
    }
    Ok(())
}

#[test]
fn a_lean_checkpoint_has_nothing_for_frozen_weights_and_refuses_other_ones() -> Result<()> {
    for is_federated in [false, true] {
        let lean = || run("lean", is_federated, SETTINGS.lean_checkpoints(true));
        let bytes = Server::new(lean(), 1)?.checkpoint()?;
        // The envelope, the header, the weights and two moments, and a section with one run.
        assert_eq!(bytes.len(), 48 + 4 * (23 + 3 * TRAINED + 13));
        let error = Server::new(lean().weights(vec![0.5; ALL]).resume(bytes), 2).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the checkpoint leaves out its frozen weights, and is of a run with other ones"
        );
    }
    Ok(())
}
