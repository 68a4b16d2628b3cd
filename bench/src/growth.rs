//! What ten times as much of something costs.

use std::{
    future::pending,
    hint::black_box,
    task::{Context, Poll, Waker},
};

use anyhow::{Result, bail, ensure};
use serde_json::json;
use tallygrad::{
    Heap, Shape, StdRawMutex, Trainer,
    accumulator::{Accumulator, Contribution, Dense, Take},
    handle::{Declaration, Handle, Handles},
    sync::Shared,
    train::{Examples, Model},
};

use crate::{
    measure::{emit, rate, repeated, scalar},
    work::{BATCH, SETTINGS},
};

pub fn run() -> Result<()> {
    compare("parameters", 100_000, parameters)?;
    compare("contributors", 5_000, contributors)?;
    compare("waiters", 1_000, waiters)?;
    compare("handles", 10_000, handles)
}

fn compare(what: &str, count: usize, per_second: fn(usize) -> Result<f64>) -> Result<()> {
    let times = per_second(count)? / per_second(10 * count)?;
    emit("tallygrad", "growth", "times", times, json!({ "variant": what, "n": count }));
    Ok(())
}

/// Training an mlp that has about so many.
fn parameters(count: usize) -> Result<f64> {
    const FEATURES: usize = 390;
    const ROWS: usize = 50 * BATCH;
    let features = Vec::from_iter((0..ROWS * FEATURES).map(|at| (1 + at % 97) as f32 / 97.0));
    let labels = Vec::from_iter((0..ROWS as i32).map(|row| row % 10));
    let examples = Examples::floats(FEATURES, features, labels)?;
    let model = Model::mlp(FEATURES, &[count / (FEATURES + 10)], 10)?;
    repeated(|| {
        let trainer =
            Trainer::new(model.executable(), model.parameters(), examples.clone(), SETTINGS);
        Ok(trainer.run()?.samples_per_second())
    })
}

/// A round with so many named senders.
fn contributors(count: usize) -> Result<f64> {
    let sum = Dense::new(Shape::new([16]), [0.0_f32; 16]);
    let mut accumulator = Accumulator::with_capacity(sum, 1, count);
    rate(1, || {
        let ticket = accumulator.take(Take::in_place(count as u32))?;
        let now = Contribution::at(accumulator.step());
        for sender in 0..count as u32 {
            accumulator.apply(black_box(&[1.0; 16]), now.sender(sender))?;
        }
        let Poll::Ready(round) = accumulator.poll_take(ticket) else { bail!("the round is short") };
        accumulator.give_back(round?);
        Ok(())
    })
}

/// So many futures that wait at once, each for a handle of its own.
fn waiters(count: usize) -> Result<f64> {
    let shared = Shared::<StdRawMutex, _>::with_waiters(Handles::with_capacity(count), count);
    let context = &mut Context::from_waker(Waker::noop());
    rate(1, || {
        let all = shared.lock(|handles| create(handles, count))?;
        let mut waits =
            Vec::from_iter(all.iter().map(|&handle| Box::pin(shared.value(handle, pending()))));
        ensure!(waits.iter_mut().all(|wait| wait.as_mut().poll(context).is_pending()));
        for (&handle, wait) in all.iter().zip(&mut waits) {
            shared.lock(|handles| handles.set(handle, scalar(), ()))?;
            ensure!(matches!(wait.as_mut().poll(context), Poll::Ready(Ok(()))));
            shared.lock(|handles| handles.release(handle))?;
        }
        Ok(())
    })
}

/// So many that are alive at once, from creation to release.
fn handles(count: usize) -> Result<f64> {
    let mut handles = Handles::with_capacity(count);
    rate(1, || {
        for handle in create(&mut handles, count)? {
            handles.set(handle, scalar(), ())?;
            handles.release(handle)?;
        }
        Ok(())
    })
}

fn create(handles: &mut Handles<(), Heap>, count: usize) -> Result<Vec<Handle>> {
    (0..count).map(|_| Ok(handles.create(Declaration::new())?)).collect()
}
