//! The speed and the memory of training, and the speed of prediction.

use std::{
    fs, hint::black_box, io::Read, ops::ControlFlow, path::Path, sync::mpsc, thread, time::Instant,
};

use anyhow::{Context, Result, bail};
use serde_json::json;
use tallygrad::{
    Simd, Trainer, fill_cache,
    program::Interpreter,
    train::{Dataset, Examples, FrozenCache, Scaling},
};
use tallygrad_onnx::{Onnx, Options};

use crate::{
    measure::{REPEATS, WINDOW, cores, emit, median, rate},
    work::{BATCH, Work, rows_beside},
};

fn trainer(work: Work) -> Trainer<Interpreter<'static>, Examples<'static>> {
    let Work { model, weights, examples, settings } = work;
    let trainer = Trainer::new(model.executable(), model.parameters(), examples, settings);
    match weights {
        Some(weights) => trainer.weights(weights),
        None => trainer,
    }
}

/// `level` is the name of a [`Simd`] level, or `widest`.
pub fn speed(name: &str, batch: usize, level: &str, variant: &str) -> Result<()> {
    let mut work = Work::named(name)?;
    let simd = if level == "widest" { Simd::best() } else { level.parse()? };
    work.settings = work.settings.batch(batch).simd(simd);
    let value = match variant {
        "default" => steady(work, cores())?,
        "1-replica" => {
            work.settings = work.settings.replicas(1);
            steady(work, cores())?
        }
        // What the cores give when each has one replica's rows, and nothing passes between them.
        "2-runs" => {
            work.settings = work.settings.replicas(1).batch(batch / 2);
            let other = work.clone();
            let other = thread::spawn(|| steady(other, 1));
            steady(work, 1)? + other.join().ok().context("a run panicked")??
        }
        _ => bail!("there is no variant named {variant}"),
    };
    let about = json!({ "variant": variant, "simd": simd.name() });
    emit("tallygrad", name, "samples_per_s", value, about);
    Ok(())
}

/// The median samples per second of a few windows of whole epochs. The first epoch is a warm-up.
fn steady(mut work: Work, threads: usize) -> Result<f64> {
    work.settings = work.settings.epochs(10_000);
    let (rows, (report, rates)) = (work.examples.rows(), mpsc::channel());
    let (mut start, mut samples, mut windows) = (None, 0, 0);
    let timed = trainer(work).threads(threads).on_epoch(move |_, _| {
        if let Some(elapsed) = start.as_ref().map(Instant::elapsed) {
            samples += rows;
            if elapsed < WINDOW {
                return ControlFlow::Continue(());
            }
            report.send(samples as f64 / elapsed.as_secs_f64()).expect("`rates` outlives the run");
            windows += 1;
        }
        (start, samples) = (Some(Instant::now()), 0);
        if windows < REPEATS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    timed.run()?;
    Ok(median(rates.try_iter().collect()))
}

/// Whole runs that train only the last layer, with the layers before it cached and not.
pub fn head(name: &str, batch: usize, epochs: u32) -> Result<()> {
    let mut work = Work::imported(name.as_ref(), &["head".into()])?;
    work.settings = work.settings.batch(batch).epochs(epochs);
    let Work { model, weights, examples, settings } = &work;
    let weights = weights.as_ref().context("an imported model has weights")?;
    let cached = rate(1, || {
        let mut cache = FrozenCache::new(model, examples.rows()).context("nothing is frozen")?;
        fill_cache(&mut cache, weights, examples, cores())?;
        let trainer = Trainer::new(cache.executable(), model.parameters(), cache, *settings);
        Ok(trainer.weights(weights.clone()).run().map(drop)?)
    })?;
    let uncached = rate(1, || Ok(trainer(work.clone()).run().map(drop)?))?;
    for (variant, runs) in [("cached", cached), ("uncached", uncached)] {
        let value = runs * f64::from(epochs) * examples.rows() as f64;
        emit("tallygrad", name, "samples_per_s", value, json!({ "variant": variant }));
    }
    Ok(())
}

/// The most that is resident in a process that imports a model and trains it for two epochs.
pub fn memory(name: &str, batch: usize) -> Result<()> {
    let mut work = Work::named(name)?;
    work.settings = work.settings.batch(batch).epochs(2);
    trainer(work).run()?;
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
    let kibibytes: f64 = peak.context("the system states no peak")?.parse()?;
    emit("tallygrad", name, "peak_mib", kibibytes / 1024.0, json!({}));
    Ok(())
}

/// One row in each call.
pub fn predict(name: &str) -> Result<()> {
    let path = Path::new(name);
    let (predictor, row) =
        (Onnx::open(path)?.predictor(&Options::default())?, rows_beside(path, 1)?);
    let each = |outputs: &[f32]| {
        black_box(outputs);
        Ok(())
    };
    let value = rate(1, || Ok(predictor.predict(&row, each)?))?;
    emit("tallygrad", name, "rows_per_s", value, json!({}));
    Ok(())
}

/// Takes one step on one batch, and then stays until its memory has been looked at.
pub fn first_step() -> Result<()> {
    trainer(Work::mlp(BATCH, Scaling::Divide(255.0))?).run()?;
    println!("first step done");
    std::io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}
