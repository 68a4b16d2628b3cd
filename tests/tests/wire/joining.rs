//! What a joiner is given, and how it is told that it does not fit.

use tallygrad::{
    Instant, Result,
    train::{Examples, Scaling},
    wire::{Client, ClientState, Federation, MAX_FRAME, Membership, Server},
};
use tallygrad_tests::simulation::{RUN, ledger};

use crate::{SECOND, refusals, run, run_rounds, world};

#[test]
fn a_joiner_and_the_coordinator_are_both_told_what_does_not_fit() {
    let mut world = world(1, || run(20, Federation::new(1_000_000)));
    world.add(Some(ledger::data(1, 19)), |_| {});
    world.add(None, |_| {});
    world.add(Some(ledger::data(3, 20)), |machine| {
        machine.membership = Membership::new().max_memory(100)
    });
    world.run_for(SECOND);
    for (worker, cause) in [
        (1, "the run's data has the shape [?, 20], but this has [?, 19]"),
        (2, "the run is federated, so a worker needs its own data"),
        (3, "bytes, but this worker has room for 100"),
    ] {
        let error = world.machines[worker].outcome().unwrap().unwrap_err().to_string();
        assert!(error.ends_with(cause), "{error}");
        assert!(
            refusals(&world).contains(&format!("w{worker}: {error}")),
            "{:?}",
            refusals(&world)
        );
    }
    assert!(world.outcome().is_none());
}

#[test]
fn a_full_run_and_a_changed_run_are_refused() -> Result<()> {
    let mut world = world(2, || run(20, Federation::new(1_000_000)).max_members(1));
    run_rounds(&mut world, 2);
    let error = world.machines[1].outcome().unwrap().unwrap_err();
    assert_eq!(error.to_string(), "the coordinator refused: the run has room for only 1 members");

    world.checkpoints.clear();
    world.set_run(|| run(21, Federation::new(5)));
    world.start_server()?;
    world.run_for(4 * SECOND);
    let error = world.machines[0].outcome().unwrap().unwrap_err();
    assert!(error.to_string().contains("come back with another model"), "{error}");
    Ok(())
}

/// Passes frames both ways until there are none.
fn exchange(server: &mut Server, client: &mut Client<'_, Examples<'_>>) -> Result<()> {
    let (mut buffer, now) = (vec![0; MAX_FRAME], Instant::ZERO);
    loop {
        if let Some(len) = client.poll_transmit(now, &mut buffer) {
            server.handle_frame("board", &buffer[..len], now);
        } else if let Some(sent) = server.poll_transmit(now, &mut buffer) {
            client.handle_frame(&buffer[..sent.len], now)?;
        } else if client.state() == ClientState::Computing {
            client.poll_work(1_000);
        } else {
            return Ok(());
        }
    }
}

#[test]
fn a_client_works_in_lent_memory_and_gives_the_size_that_it_lacks() -> Result<()> {
    let schema = "x".repeat(10_000);
    for (plan_len, block_len) in [(20_000, 4_000), (8_000, 4_000), (8_000, 10)] {
        let offer = run(20, Federation::new(3)).scaling(Scaling::Divide(4.0)).schema(&*schema);
        let mut server = Server::new(offer, 1)?;
        let (mut plan, mut block) = (vec![0; plan_len], vec![f32::NAN; block_len]);
        let mut client = Client::new(RUN, Membership::new(), 2, &mut plan, &mut block);
        exchange(&mut server, &mut client)?;

        let plan = client.plan().unwrap();
        assert_eq!(plan.schema().len(), if plan_len > 10_000 { 10_000 } else { 0 });
        let (data, first) = (plan.scale(ledger::data(0, 20))?, server.weights()[0]);
        client.accept(Some(data));
        exchange(&mut server, &mut client)?;
        let std::task::Poll::Ready(outcome) = client.poll_outcome() else { panic!("{client:?}") };
        if block_len == 10 {
            let error = outcome.unwrap_err().to_string();
            assert!(error.ends_with("bytes of working memory, but this worker has 40"), "{error}");
        } else {
            assert_eq!(outcome?.contributions, 3);
            let moved = first - client.weights().unwrap()[0];
            assert!((moved - 3.0 * ledger::element(0, 0) / 4.0).abs() < 1e-6);
        }
    }
    Ok(())
}
