//! Workers that freeze, restart, reconnect or die, and the handles of their results.

use tallygrad::{
    Code,
    train::WeightsHash,
    wire::{ClientState, Event, Federation, MemberState},
};
use tallygrad_tests::{
    formats::{self, Exchange},
    simulation::{FAULT_FREE, Faults, Packet, World, ledger, synchronous},
};

use crate::{HOUR, SECOND, failure, finish, run, run_rounds, world};

fn endless() -> World {
    let federation = Federation::new(1_000_000).grace(SECOND / 2);
    let mut world = world(4, move || run(20, federation).quorum(3));
    run_rounds(&mut world, 2);
    world
}

fn is_in_latest_round(world: &World, worker: usize) -> bool {
    ledger::contributors(&world.steps.last().unwrap().0).contains(&worker)
}

fn losses(world: &World) -> usize {
    world.events.iter().filter(|event| matches!(event, Event::Lost { .. })).count()
}

#[test]
fn a_worker_that_was_frozen_for_a_minute_catches_up() {
    let mut world = endless();
    world.machines[2].is_frozen = true;
    world.run_for(60 * SECOND);
    assert!(!is_in_latest_round(&world, 2) && losses(&world) == 1);
    world.machines[2].is_frozen = false;
    assert!(world.run_until(2 * SECOND, |world| is_in_latest_round(world, 2)), "{world:?}");
    ledger::audit(world.steps.last().unwrap());
}

#[test]
fn a_restarted_worker_catches_up_and_its_old_will_does_not_remove_it() {
    let mut world = endless();
    let old_will = world.machines[2].will.clone();
    world.machines[2].client = None;
    world.send_will(2);
    run_rounds(&mut world, 4);
    assert!(!is_in_latest_round(&world, 2) && losses(&world) == 1);
    world.start(2);
    assert!(world.run_until(SECOND, |world| is_in_latest_round(world, 2)), "{world:?}");

    let earlier_connection = world.machines[2].will.clone();
    world.reconnect(2);
    run_rounds(&mut world, 1);
    for bytes in [old_will, earlier_connection] {
        world.send(Packet { worker: 2, is_up: true, bytes });
        run_rounds(&mut world, 2);
        assert!(is_in_latest_round(&world, 2) && losses(&world) == 1);
    }
    world.steps.iter().for_each(ledger::audit);
}

#[test]
fn a_name_stays_with_the_worker_that_has_it() {
    let mut world = endless();
    let twin = world.add(Some(ledger::data(7, 20)), |machine| machine.name = "w1".into());
    assert!(world.run_until(60 * SECOND, |world| world.machines[twin].outcome().is_some()));
    let error = world.machines[twin].outcome().unwrap().unwrap_err();
    assert_eq!(error.to_string(), "another worker of the run has this name");
    assert!(is_in_latest_round(&world, 1) && losses(&world) == 0);
}

#[test]
fn a_sender_that_dies_half_way_contributes_nothing_and_frees_the_staging_buffer() {
    let faults = Faults { limit: 2048, ..Faults::NONE };
    let federation = Federation::new(2).grace(20 * SECOND);
    let mut world =
        World::new(1, faults, move || run(10_000, federation).quorum(2).staging(1)).unwrap();
    for worker in 0..3 {
        world.add(Some(ledger::data(worker, 10_000)), |it| {
            it.limit = [512, 1 << 16, 1 << 16][worker]
        });
    }
    world.transcript = Some(Vec::new());
    let sent = |world: &World| -> usize {
        let packets = world.transcript.iter().flatten();
        packets.filter(|it| it.worker == 0 && it.is_up).map(|it| it.bytes.len()).sum()
    };
    assert!(world.run_until(HOUR, |world| sent(world) > 5_000) && sent(&world) < 40_000);
    world.machines[0].client = None;
    finish(&mut world);
    assert!(world.steps.iter().all(|(step, _)| ledger::contributors(step) == [1, 2]));
    assert_eq!(world.steps.len(), 2);
    world.steps.iter().for_each(ledger::audit);
}

#[test]
fn a_dropped_result_is_released_on_its_owner_even_if_the_first_word_is_lost() {
    let mut world = world(2, || run(20, Federation::new(1).grace(HOUR)).quorum(2));
    let state = |world: &World, at: usize| world.machines[at].client.as_ref().unwrap().state();
    let member = |world: &World| {
        world.server.as_ref().unwrap().members().find(|it| it.name == "w0").map(|it| it.state)
    };
    assert!(world.run_until(HOUR, |world| state(world, 1) == ClientState::Receiving));
    world.machines[1].is_frozen = true;
    assert!(world.run_until(HOUR, |world| member(world) == Some(MemberState::Delivering)));
    assert!(world.run_until(HOUR, |world| member(world) == Some(MemberState::Waiting)));
    world.machines[0].is_cut_off = true;
    world.run_for(2 * SECOND);
    let handles = |world: &World| world.server.as_ref().unwrap().live_handles();
    assert_eq!((state(&world, 0), handles(&world)), (ClientState::Delivering, 2));

    world.machines[0].is_cut_off = false;
    world.run_for(2 * SECOND);
    assert_eq!((state(&world, 0), handles(&world)), (ClientState::Waiting, 1));
    // The other is lost, and its handle with it.
    world.run_for(10 * SECOND);
    assert_eq!(handles(&world), 0);
}

#[test]
fn a_worker_that_is_heard_but_hears_nothing_takes_no_more_than_its_two_handles() {
    let run = formats::synchronous(&formats::model()).max_members(1).deadline(5 * SECOND);
    let mut exchange = Exchange::new(run, 1, formats::rows()).unwrap();
    while exchange.server.live_handles() == 0 {
        exchange.turn(|frame| vec![frame.packet]);
    }
    let mended = exchange.now + 30 * SECOND;
    while exchange.now < mended {
        exchange.turn(|frame| Vec::from_iter(Some(frame.packet).filter(|it| it.is_up)));
        assert!(
            exchange.server.poll_outcome().is_pending(),
            "{:?}",
            exchange.server.poll_outcome()
        );
    }
    assert_eq!(exchange.server.live_handles(), 2);
    exchange.record(3000);
    assert!(matches!(exchange.server.poll_outcome(), std::task::Poll::Ready(Ok(_))));
}

#[test]
fn a_synchronous_run_goes_on_through_the_loss_of_every_worker_and_the_coordinator() {
    let mut world = world(2, synchronous);
    run_rounds(&mut world, 2);
    world.machines.iter_mut().for_each(|machine| machine.client = None);
    world.run_for(100 * SECOND);
    world.start(0);
    run_rounds(&mut world, 2);
    world.start_server().unwrap();
    finish(&mut world);
    assert_eq!(WeightsHash::of(world.server.unwrap().weights()), *FAULT_FREE);
}

#[test]
fn nobody_waits_for_ever_for_a_peer_that_never_comes() {
    let mut alone = world(1, || run(20, Federation::new(1)).quorum(2).patience(30 * SECOND));
    finish(&mut alone);
    assert_eq!(failure(&alone), "only 1 of 2 workers joined in 30 seconds");

    let mut deserted = world(1, synchronous);
    run_rounds(&mut deserted, 1);
    deserted.machines[0].client = None;
    finish(&mut deserted);
    assert!(failure(&deserted).contains("had no worker"), "{}", failure(&deserted));

    let mut orphan = world(1, synchronous);
    orphan.server = None;
    orphan.run_for(602 * SECOND);
    assert_eq!(orphan.machines[0].outcome().unwrap().unwrap_err().code(), Code::DeadlineExceeded);
}

#[test]
fn a_run_that_hears_nobody_ends_with_its_patience() {
    let offers: [fn() -> tallygrad::wire::Run; 2] = [synchronous, || run(20, Federation::new(100))];
    for offer in offers {
        let mut world = world(1, move || offer().patience(8 * SECOND));
        run_rounds(&mut world, 1);
        world.machines[0].is_cut_off = true;
        assert!(world.run_until(9 * SECOND, |world| world.outcome().is_some()), "{world:?}");
        assert_eq!(failure(&world), "no worker has been heard for 8 seconds");
    }
}
