//! `tallygrad train`.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use tallygrad::{
    Code, Trainer,
    train::{Dataset, ModelFile},
};

use crate::{
    args,
    model::Fitted,
    model_file::Destination,
    output::{count, note, print},
    progress::Display,
};

pub fn run(args: &args::Train) -> Result<()> {
    let settings = args.settings()?;
    let destination =
        args.out.as_deref().map(|out| Destination::check(out, args.data.as_deref())).transpose()?;
    let Fitted { model, weights, data, split_seed } =
        args.model.fit(args.data.as_deref(), args.seed)?;
    let (features, classes) = (data.train.width(), data.classes.len());

    let mut trainer =
        Trainer::new(model.executable(), model.parameters(), data.train.clone(), settings);
    if let Some(weights) = weights {
        trainer = trainer.weights(weights);
    }
    if let Some(threads) = args.threads {
        trainer = trainer.threads(threads as usize);
    }
    let (job, memory) = (trainer.job()?, trainer.memory()?.total());
    let rows = [&data.train, &data.test].map(|part| count(part.rows()));
    note(format!(
        "{}: {} rows to train and {} to test, {} features, {classes} classes",
        data.name,
        rows[0],
        rows[1],
        count(features)
    ));
    note(format!(
        "{}: {} parameters, {} on {} thread{} with {}",
        args.model,
        count(model.parameters().elements()),
        indicatif::HumanBytes(memory as u64),
        job.devices(),
        if job.devices() == 1 { "" } else { "s" },
        args.simd().name(),
    ));
    if args.threads.is_some_and(|threads| threads > job.devices()) {
        note("each thread needs a replica: raise --replicas to use more");
    }

    let display = Arc::new(Display::new(data.train.rows(), args.epochs));
    let fed = display.clone();
    let trained = trainer.on_progress(move |progress| fed.update(progress)).run();
    display.finish();
    let trained = trained.map_err(|error| match error.code() {
        Code::NotFinite => anyhow!("training diverged ({error}); try a lower --lr"),
        _ => error.into(),
    })?;

    // Saving comes first, so that a fault in the test rows does not cost the weights.
    if let Some(destination) = destination {
        let mut file = ModelFile::new(model.clone(), trained.weights.clone());
        file.scaling = Some(data.train.scaling().clone());
        (file.classes, file.split_seed) = (data.classes, Some(split_seed));
        destination.write(&file)?;
    }
    let accuracy =
        model.evaluate(&trained.weights, &data.test).context("in the test rows")?.accuracy();
    let (speed, hash) = (trained.samples_per_second().round(), trained.hash());
    print(&if args.json {
        let summary = json!({
            "steps": trained.steps,
            "loss": trained.loss,
            "test_accuracy": accuracy,
            "samples_per_second": speed,
            "weights_sha256": hash.to_string(),
            "seconds": trained.elapsed.as_secs_f64(),
            "threads": job.devices(),
            "simd": args.simd().name(),
            "memory_bytes": memory,
        });
        summary.to_string()
    } else {
        format!(
            "test accuracy {accuracy:.4}, loss {:.4}, after {} steps in {:.2?} ({} samples/s)\nweights sha256 {hash}",
            trained.loss,
            count(trained.steps as usize),
            trained.elapsed,
            count(speed as usize),
        )
    })
}
