//! Training on Fashion-MNIST with the built-in models.

use std::{fs::File, io::Read, path::Path, thread, time::Instant};

use anyhow::{Context, Error, Result, bail};
use flate2::read::GzDecoder;
use serde_json::json;
use tallygrad::{
    Trainer,
    train::{Examples, Model, Optimizer, Scaling, Settings},
};

use crate::measure::{cores, emit, repeated};

pub const BATCH: usize = 128;
pub const PIXELS: usize = 28 * 28;
/// 468 full batches.
pub const ROWS: usize = 60_000 / BATCH * BATCH;
pub const SETTINGS: Settings = Settings::new(Optimizer::adam(1e-3)).batch(BATCH);

/// The first `rows` images and labels. No more of the files is read than they need.
pub fn load(folder: &Path, rows: usize) -> Result<(Vec<u8>, Vec<u8>)> {
    let read = |name: &str, header: usize, len: usize| {
        let (path, mut bytes) = (folder.join(name), vec![0; header + len]);
        File::open(&path)
            .and_then(|file| GzDecoder::new(file).read_exact(&mut bytes))
            .with_context(|| format!("could not read {}", path.display()))?;
        bytes.drain(..header);
        Ok::<_, Error>(bytes)
    };
    Ok((
        read("train-images-idx3-ubyte.gz", 16, rows * PIXELS)?,
        read("train-labels-idx1-ubyte.gz", 8, rows)?,
    ))
}

fn examples((images, labels): (Vec<u8>, Vec<u8>)) -> Result<Examples<'static>> {
    let labels = Vec::from_iter(labels.into_iter().map(i32::from));
    Ok(Examples::bytes(PIXELS, images, labels)?.scaled(Scaling::Divide(255.0))?)
}

/// Each sample is a whole run, with its set-up.
pub fn speed(name: &str, folder: &Path, variant: &str) -> Result<()> {
    let (model, rows, epochs) = match name {
        "mlp" => (Model::mlp(PIXELS, &[128], 10)?, ROWS, 2),
        "cnn" => (Model::cnn([28, 28, 1], 10)?, ROWS / 3, 1),
        _ => bail!("there is no model named {name}"),
    };
    let mut examples = examples(load(folder, rows)?)?;
    let (mut replicas, mut threads, mut runs) = (cores(), cores(), 1);
    match variant {
        "replica-per-core" => {}
        "2-replicas" => replicas = 2,
        "8-replicas" => replicas = 8,
        "8-threads" => (replicas, threads) = (8, 8),
        // What the cores give when nothing passes between them.
        "2-runs" => (replicas, threads, runs) = (1, 1, 2),
        "no-zeros" => {
            let [shifts, divisors] = [127.5, 255.0].map(|value| vec![value; PIXELS].into());
            examples = examples.scaled(Scaling::PerFeature { shifts, divisors })?;
        }
        _ => bail!("there is no variant named {variant}"),
    }
    let settings = SETTINGS.epochs(epochs).replicas(replicas as u32);
    let run = || {
        let trainer =
            Trainer::new(model.executable(), model.parameters(), examples.clone(), settings);
        trainer.threads(threads).run()
    };
    let value = repeated(|| {
        let (start, mut samples) = (Instant::now(), 0);
        thread::scope(|scope| {
            for run in Vec::from_iter((0..runs).map(|_| scope.spawn(run))) {
                samples += run.join().ok().context("a run panicked")??.samples;
            }
            Ok(samples as f64 / start.elapsed().as_secs_f64())
        })
    })?;
    emit("tallygrad", name, "samples_per_s", value, json!({ "variant": variant }));
    Ok(())
}

/// Takes one step on one batch, and then stays until its memory has been looked at.
pub fn first_step(folder: &Path) -> Result<()> {
    let (model, examples) = (Model::mlp(PIXELS, &[128], 10)?, examples(load(folder, BATCH)?)?);
    Trainer::new(model.executable(), model.parameters(), examples, SETTINGS).run()?;
    println!("first step done");
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
