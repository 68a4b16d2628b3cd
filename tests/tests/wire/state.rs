//! State tensors across machines.

use tallygrad::{
    Result, Shape, TensorType, Trainer,
    program::{Builder, Init, Optionals},
    train::{Examples, Model, Optimizer, Settings},
    wire::{Federation, Run},
};
use tallygrad_tests::simulation::{Faults, RUN, World, ledger};

use crate::{finish, world};

const WIDTH: usize = 20;

/// The ledger's model, after a state that is the mean row of the latest batch.
fn model() -> Result<Model> {
    let mut graph = Builder::new(Optionals::On);
    let rows = graph.input(TensorType::f32([Shape::ANY, WIDTH]))?;
    let labels = graph.input(TensorType::i32([Shape::ANY]))?;
    let state = graph.state("mean", [WIDTH], Init::Constant(9.0))?;
    let mean = graph.reduce_mean(rows, &[0], false)?;
    graph.update_state(state, mean)?;
    let weights = graph.parameter("weights", [WIDTH, 1], Init::Uniform(1.0))?;
    let products = graph.matmul(rows, weights)?;
    let loss = graph.reduce_mean(products, &[0, 1], false)?;
    Model::new(&graph, &[rows], &[labels], products, loss)
}

#[test]
fn a_round_averages_state_by_rows_whatever_its_optimizer_and_clipping() -> Result<()> {
    let (model, federation) =
        (model()?, Federation::new(3).clip(0.1).optimizer(Optimizer::adam(0.1)));
    let mut world =
        world(3, move || Run::federated(RUN, &model, ledger::SETTINGS, federation).quorum(3));
    finish(&mut world);
    let rows = [0, 1, 2].map(|worker| ledger::rows(worker) as f32);
    for (at, found) in world.server.unwrap().weights()[..WIDTH].iter().enumerate() {
        let sum: f32 = (0..3).map(|worker| rows[worker] * ledger::element(worker, at)).sum();
        assert!((found - sum / rows.iter().sum::<f32>()).abs() < 1e-6, "{at}: {found}");
    }
    Ok(())
}

#[test]
fn a_synchronous_run_ends_on_the_state_that_threads_do() -> Result<()> {
    let features = Vec::from_iter((0..7 * WIDTH).map(|at| (at as f32).sin()));
    let (model, data) = (model()?, Examples::floats(WIDTH, features, vec![0; 7])?);
    let settings = Settings::new(Optimizer::adam(0.1)).batch(4).replicas(3).epochs(2);
    let trainer = Trainer::new(model.executable(), model.parameters(), data.clone(), settings);
    let expected = trainer.run()?.weights;
    assert!(expected[..WIDTH].iter().all(|mean| mean.abs() <= 1.0));

    let run = move || Run::synchronous(RUN, &model, settings, data.clone());
    let mut world = World::new(1, Faults::NONE, run)?;
    for _ in 0..2 {
        world.add(None, |_| {});
    }
    finish(&mut world);
    assert_eq!(world.server.unwrap().weights(), expected);
    Ok(())
}
