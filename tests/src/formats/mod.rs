//! The files in `tests/formats`, which every later release must read, and how each was written.
//!
//! - `tests/formats/v1` has one of each format, among them a program with every operation of version 1,
//!   and the frames of a synchronous and of a federated run. Its `frozen` has the same with frozen tensors,
//!   and its `graphs` has models with their results.
//! - `cli/tests/formats/v1` has a table, and the command line's models, checkpoints and shard of it. One
//!   model is the npm package's.
//!
//! `cargo test --test formats` checks that the models predict the same numbers, that the checkpoints resume
//! to the same hashes, and that a worker and a coordinator each finish a run with the other's recorded frames.
//!
//! A file there is never replaced. For a new version of a format, add a name to `FILES` in `write.rs`, and
//! run `cargo run -p tallygrad-tests --bin formats`.

mod exchange;
mod flash;
pub mod graphs;
pub mod write;

use std::{fs, path::PathBuf};

use tallygrad::{
    Result,
    train::{Examples, Job, Model, ModelFile, Optimizer, Settings},
    wire::{Federation, Run},
};

pub use self::{
    exchange::{Exchange, RUN, Recorded},
    flash::Memory,
};

/// The settings of every stored run.
pub const SETTINGS: Settings = Settings::new(Optimizer::adamw(0.125, 0.25).clipped(2.0))
    .batch(3)
    .epochs(2)
    .replicas(2)
    .seed(0x0102_0304_0506_0708)
    .fingerprint(0x1112_1314_1516_1718);

/// Where a stored file is.
pub fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "formats", name].iter().collect()
}

/// A stored file.
pub fn read(name: &str) -> Vec<u8> {
    fs::read(path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// The stored model. Runs use it and not a new one, which a later release may compile in another way.
pub fn model() -> ModelFile {
    ModelFile::load(&read("v1/model.safetensors")).expect("the model file is valid")
}

/// [`model`] with two tensors frozen, so that trained and frozen weights alternate.
pub fn frozen() -> ModelFile {
    let mut file = model();
    let names = ["dense.weight", "extra.bias"];
    file.model = file.model.freeze(|it| names.contains(&&*it.name)).expect("some are left");
    file
}

/// Five rows of an id from 0 to 3 and a number, in two classes.
pub fn rows() -> Examples<'static> {
    let features = vec![0.0, -1.5, 1.0, 0.5, 2.0, -0.25, 3.0, 2.0, 1.0, -1.0];
    Examples::floats(2, features, vec![0, 1, 0, 1, 0]).expect("the sizes agree")
}

/// The job of `model` on [`rows`].
pub fn job(model: &Model) -> Result<Job> {
    Job::new(SETTINGS, model.parameters().elements(), &model.executable(), &rows(), 1)
}

/// Four steps on the coordinator's [`rows`].
pub fn synchronous(file: &ModelFile) -> Run {
    Run::synchronous(RUN, &file.model, SETTINGS, rows()).weights(file.weights.clone())
}

/// So many rounds on the workers' rows, with momentum at the coordinator.
pub fn federated(file: &ModelFile, rounds: u32) -> Run {
    federated_with(file, rounds, Optimizer::sgd_with_momentum(1.0, 0.5))
}

/// The same with AdamW, which has two moments, and would decay a weight that it took for trained.
pub fn adaptive(file: &ModelFile, rounds: u32) -> Run {
    federated_with(file, rounds, Optimizer::adamw(0.125, 0.25))
}

fn federated_with(file: &ModelFile, rounds: u32, optimizer: Optimizer) -> Run {
    let federation = Federation::new(rounds).local_steps(2).optimizer(optimizer);
    let run = Run::federated(RUN, &file.model, SETTINGS, federation);
    run.weights(file.weights.clone()).schema("cats and dogs")
}
