//! Stopping a run, and going on from its checkpoint.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
        mpsc,
    },
    time::Duration,
};

use tallygrad::{
    Result,
    program::Optionals,
    train::{Checkpoint, Optimizer, Settings},
};

use crate::training::{DECAYING, Scripted, mixed, trainer};

const DATA: Scripted = Scripted(|step, row| [step as usize % 3, row]);
const SETTINGS: Settings =
    Settings::new(DECAYING.clipped(1.0)).batch(3).epochs(3).seed(u64::MAX - 1).fingerprint(9 << 40);

#[test]
fn a_run_resumed_at_any_step_ends_as_an_unbroken_one() -> Result<()> {
    let model = mixed(Optionals::On, true)?;
    let unbroken = trainer(&model, DATA, SETTINGS).run()?;
    for stop in [0, 1, 3, 7, 9, 99] {
        let (first, bytes) = trainer(&model, DATA, SETTINGS).threads(1).run_until(stop)?;
        let checkpoint = Checkpoint::load(&bytes)?;
        assert_eq!(checkpoint.position().step(), stop.min(9));
        let resumed = trainer(&model, DATA, checkpoint.settings()).threads(2);
        assert_eq!(Checkpoint::encoded_len(&resumed.job()?), bytes.len());
        let rest = resumed.resume(bytes).run()?;
        assert_eq!((rest.hash(), rest.loss, rest.steps), (unbroken.hash(), unbroken.loss, 9));
        assert_eq!(first.samples + rest.samples, 21);
    }
    let (_, shorter) = trainer(&model, DATA, SETTINGS.epochs(1)).run_until(u32::MAX)?;
    assert_eq!(trainer(&model, DATA, SETTINGS).resume(shorter).run()?.hash(), unbroken.hash());
    Ok(())
}

#[test]
fn another_jobs_checkpoint_or_a_damaged_one_is_refused_with_the_cause() -> Result<()> {
    let model = mixed(Optionals::On, true)?;
    let (_, bytes) = trainer(&model, DATA, SETTINGS).run_until(4)?;
    let mut altered = bytes.clone();
    altered[500] ^= 1;
    for (settings, bytes, cause) in [
        (SETTINGS.batch(4), &bytes[..], "with batches of 3, not 4"),
        (SETTINGS.replicas(3), &bytes, "with 2 replicas, not 3"),
        (SETTINGS.seed(1), &bytes, "another seed"),
        (SETTINGS.fingerprint(0), &bytes, "another model"),
        (SETTINGS.fingerprint(9 << 40 | 1), &bytes, "other data"),
        (
            Settings::new(Optimizer::adamw(0.01, 0.1))
                .batch(3)
                .seed(u64::MAX - 1)
                .fingerprint(9 << 40),
            &bytes,
            "another clipping norm",
        ),
        (SETTINGS.epochs(1), &bytes, "step 4 is past the end of a run of 3 steps"),
        (SETTINGS, &bytes[..bytes.len() - 1], "truncated"),
        (SETTINGS, &altered, "checksum"),
        (SETTINGS, model.training().as_bytes(), "not a tallygrad checkpoint"),
    ] {
        let error = trainer(&model, DATA, settings).resume(bytes.to_vec()).run().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn a_model_of_the_same_size_with_another_layer_frozen_is_refused() -> Result<()> {
    let [first, second] = ["a", "b"].map(|frozen| {
        let mut g = crate::builder();
        let [x] = crate::inputs(&mut g, [&[crate::ANY, 2]]);
        let logits = g.dense("a", x, 2).and_then(|x| g.dense("b", x, 2))?;
        g.freeze(frozen)?;
        tallygrad::train::Model::classifier(g, x, logits)
    });
    let (_, bytes) = trainer(&first?, DATA, SETTINGS).run_until(1)?;
    let error = trainer(&second?, DATA, SETTINGS).resume(bytes).run().unwrap_err();
    assert!(error.to_string().ends_with("or with others frozen"));
    Ok(())
}

#[test]
fn a_run_that_saves_and_stops_between_steps_resumes_to_the_same_weights() -> Result<()> {
    let model = mixed(Optionals::On, true)?;
    let (saved, kept) = mpsc::channel();
    let count = Arc::new(AtomicU32::new(0));
    let seen = count.clone();
    let (stopped, last) = trainer(&model, DATA, SETTINGS.epochs(1 << 28))
        .on_checkpoint(Duration::ZERO, move |bytes| {
            count.fetch_add(1, Ordering::SeqCst);
            Ok(saved.send(bytes.to_vec())?)
        })
        .stop_when(move || seen.load(Ordering::SeqCst) == 2)
        .run_until(u32::MAX)?;
    let settings = SETTINGS.epochs(stopped.steps / 3 + 1);
    let expected = trainer(&model, DATA, settings).run()?.hash();
    for bytes in kept.try_iter().chain([last]) {
        assert_eq!(trainer(&model, DATA, settings).resume(bytes).run()?.hash(), expected);
    }

    let failing = trainer(&model, DATA, SETTINGS.epochs(1 << 28))
        .on_checkpoint(Duration::ZERO, |_| Err("no room".into()));
    assert_eq!(failing.run().unwrap_err().to_string(), "no room");
    Ok(())
}
