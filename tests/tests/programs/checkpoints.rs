//! Stopping a run, and going on from its checkpoint.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
        mpsc,
    },
    time::Duration,
};

use sha2::{Digest, Sha256};
use tallygrad::{
    Result, Trainer,
    program::{Interpreter, Optionals},
    train::{Checkpoint, Examples, Job, Optimizer, Settings},
};

use tallygrad_tests::formats::{self, Memory};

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

/// A run of the stored model, whose trained and frozen tensors alternate.
fn frozen_run(is_lean: bool) -> Trainer<Interpreter<'static>, Examples<'static>> {
    let (file, settings) = (formats::frozen(), formats::SETTINGS.lean_checkpoints(is_lean));
    let model = file.model;
    Trainer::new(model.executable(), model.parameters(), formats::rows(), settings)
        .weights(file.weights)
}

/// The block of `job` before its first step.
fn first_block(job: &Job) -> Vec<f32> {
    let mut block = vec![0.0; job.block_len()];
    block[job.weights()].copy_from_slice(&formats::frozen().weights);
    block
}

#[test]
fn a_lean_checkpoint_resumes_onto_its_own_frozen_weights_and_no_others() -> Result<()> {
    let (unbroken, job) = (frozen_run(false).run()?, frozen_run(true).job()?);
    let ((halfway, lean), (_, whole)) =
        (frozen_run(true).run_until(2)?, frozen_run(false).run_until(2)?);
    assert_eq!((lean[4], whole[4], lean.len()), (2, 1, Checkpoint::encoded_len(&job)));
    for (bytes, is_lean) in [(&lean, true), (&lean, false), (&whole, true)] {
        assert_eq!(frozen_run(is_lean).resume(bytes.clone()).run()?.hash(), unbroken.hash());
    }

    let (checkpoint, mut weights) = (Checkpoint::load(&lean)?, formats::frozen().weights);
    checkpoint.restore_weights(&mut weights)?;
    assert_eq!(weights, halfway.weights);
    assert_eq!(Vec::from_iter(checkpoint.weights()), [&weights[..2], &weights[6..]].concat());

    let mut restored = first_block(&job);
    let position = Checkpoint::load(&whole)?.restore(&job, &mut restored)?;
    let mut flash = Memory(vec![0xff; 2048]).checkpoints()?;
    flash.save(&job, position, &restored)?;
    let mut block = first_block(&job);
    assert_eq!((flash.restore(&job, &mut block)?, &block), (Some(position), &restored));

    let mut other = first_block(&job);
    other[5] += 1.0;
    let mut block = other.clone();
    for error in [
        checkpoint.restore(&job, &mut block).unwrap_err(),
        flash.restore(&job, &mut block).unwrap_err(),
    ] {
        assert!(error.to_string().ends_with("frozen weights, and is of a run with other ones"));
    }
    assert_eq!(block, other);
    Ok(())
}

#[test]
fn with_nothing_frozen_a_checkpoint_stays_as_the_first_release_wrote_it() -> Result<()> {
    let model = mixed(Optionals::On, true)?;
    let bytes =
        |settings| Ok::<_, tallygrad::Error>(trainer(&model, DATA, settings).run_until(4)?.1);
    assert_eq!(bytes(SETTINGS.lean_checkpoints(true))?, bytes(SETTINGS)?);
    Ok(())
}

/// A version 1 checkpoint with these words as its sections.
fn with_sections(checkpoint: &[u8], words: &[u32]) -> Vec<u8> {
    let mut bytes = checkpoint[..checkpoint.len() - 32].to_vec();
    bytes.extend(words.iter().chain(&[words.len() as u32]).flat_map(|word| word.to_le_bytes()));
    let len = bytes.len() as u32 + 32;
    bytes[4..12].copy_from_slice([2, len].map(u32::to_le_bytes).as_flattened());
    [&bytes[..], &Sha256::digest(&bytes)].concat()
}

#[test]
fn memory_and_flash_skip_an_unknown_section_and_refuse_a_required_or_a_wrong_one() -> Result<()> {
    const REQUIRED: u32 = 1 << 31;
    let (job, (_, plain)) = (frozen_run(false).job()?, frozen_run(false).run_until(2)?);
    let mut expected = first_block(&job);
    Checkpoint::load(&plain)?.restore(&job, &mut expected)?;
    let frozen =
        |bounds: &[u32]| [&[REQUIRED | 1, 8 + bounds.len() as u32], &[0; 8][..], bounds].concat();
    let misplaced = Err("the checkpoint's frozen weights are not among its weights");
    for (words, outcome) in [
        (vec![77, 2, 5, 5], Ok(())),
        (vec![REQUIRED | 77, 0], Err("the file needs a later release, which reads its section 77")),
        (vec![77, 3, 5, 5], Err("the file's sections do not add up to its length")),
        (frozen(&[2, 6]), Err("the checkpoint's parts do not add up to its length")),
        (frozen(&[2, 19]), misplaced),
        (frozen(&[2, 6, 5, 7]), misplaced),
        (frozen(&[2]), misplaced),
    ] {
        let (bytes, mut image) = (with_sections(&plain, &words), vec![0xff; 2048]);
        image[..4].fill(0);
        image[256..][..bytes.len()].copy_from_slice(&bytes);
        let [mut from_memory, mut from_flash] = [(); 2].map(|()| first_block(&job));
        let results = [
            Checkpoint::load(&bytes).and_then(|it| it.restore(&job, &mut from_memory)).map(drop),
            Memory(image).checkpoints()?.restore(&job, &mut from_flash).map(drop),
        ];
        for (result, block) in results.into_iter().zip([from_memory, from_flash]) {
            assert_eq!(result.map_err(|error| error.to_string()), outcome.map_err(String::from));
            assert_eq!(block, if outcome.is_ok() { expected.clone() } else { first_block(&job) });
        }
    }
    Ok(())
}
