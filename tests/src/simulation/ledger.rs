//! A federated model whose every update is known beforehand, so that a round can be audited.

use tallygrad::{
    Result, Shape, TensorType,
    program::{Builder, Init, Optionals},
    train::{Examples, Model, Optimizer, Settings},
    wire::Step,
};

/// One step over all of a worker's rows, which moves the weights by minus its row.
pub const SETTINGS: Settings = Settings::new(Optimizer::sgd(1.0)).batch(64);

/// The loss is the mean of `row · weights`, so its gradient is the mean row.
pub fn model(width: usize) -> Result<Model> {
    let mut graph = Builder::new(Optionals::On);
    let rows = graph.input(TensorType::f32([Shape::ANY, width]))?;
    let labels = graph.input(TensorType::i32([Shape::ANY]))?;
    let weights = graph.parameter("weights", [width, 1], Init::Uniform(1.0))?;
    let products = graph.matmul(rows, weights)?;
    let loss = graph.reduce_mean(products, &[0, 1], false)?;
    Model::new(&graph, &[rows], &[labels], products, loss)
}

/// An element of the row that all of a worker's data repeats.
pub fn element(worker: usize, at: usize) -> f32 {
    (1 + (at * (worker + 2) + 5 * worker) % 13) as f32 / 8.0
}

/// How many rows a worker has.
pub fn rows(worker: usize) -> usize {
    1 + worker % 5
}

/// A worker's data.
pub fn data(worker: usize, width: usize) -> Examples<'static> {
    let features: Vec<f32> =
        (0..rows(worker) * width).map(|at| element(worker, at % width)).collect();
    Examples::floats(width, features, vec![0; rows(worker)]).expect("the sizes agree")
}

/// The workers that a round names, in order of their numbers.
pub fn contributors(step: &Step) -> Vec<usize> {
    let number = |name: &str| name[1..].parse().expect("workers are w0, w1 and so on");
    let mut workers: Vec<usize> = step.contributors.iter().map(|it| number(&it.name)).collect();
    workers.sort_unstable();
    workers
}

/// Panics unless the round moved each weight by the mean of its contributors' updates, each counted
/// whole and once.
pub fn audit((step, [before, after]): &(Step, [Vec<f32>; 2])) {
    let workers = contributors(step);
    assert!(workers.is_sorted_by(|a, b| a < b), "one counted twice: {step:?}");
    let total: usize = workers.iter().map(|&worker| rows(worker)).sum();
    for (at, (before, after)) in before.iter().zip(after).enumerate() {
        let sum: f32 = workers.iter().map(|&it| rows(it) as f32 * element(it, at)).sum();
        let (found, expected) = (before - after, sum / total as f32);
        assert!(
            (found - expected).abs() < 1e-3,
            "weight {at} moved {found}, not {expected}: {step:?}"
        );
    }
}
