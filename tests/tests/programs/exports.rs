//! The flat file that firmware embeds.

use std::mem::MaybeUninit;

use sha2::{Digest, Sha256};
use tallygrad::{
    Code, Fixed, Result, Trainer,
    outfeed::WhenFull,
    program::Interpreter,
    sync::{NoopRawMutex, Session},
    train::{
        Examples, Export, ExportWriter, Job, Model, Optimizer, Scaling, Settings, StoredExamples,
        Worker,
    },
};
use tallygrad_tests::fixtures::{CLASSES, WIDTH, blobs};

const SETTINGS: Settings = Settings::new(Optimizer::adamw(0.01, 0.1).clipped(0.5))
    .batch(7)
    .epochs(2)
    .replicas(3)
    .seed(u64::MAX - 1)
    .fingerprint(9 << 40);

fn model() -> Model {
    Model::mlp(WIDTH, &[5], CLASSES).unwrap()
}

fn first_weights(model: &Model) -> Vec<f32> {
    let mut weights = vec![0.0; model.parameters().elements()];
    model.parameters().initialise(u64::MAX - 1, &mut weights).unwrap();
    weights
}

/// `bytes` with one word changed, and the checksum made right again.
fn resealed(bytes: &[u8], word: usize, value: u32) -> Vec<u8> {
    let mut bytes = bytes[..bytes.len() - 32].to_vec();
    bytes[4 * word..][..4].copy_from_slice(&value.to_le_bytes());
    [&bytes[..], &Sha256::digest(&bytes)].concat()
}

#[test]
fn an_export_at_any_alignment_trains_as_its_model_does() -> Result<()> {
    let (model, scaling) = (model(), blobs(30).standard_scaling());
    let data = blobs(30).scaled(scaling.clone())?;
    let trainer = Trainer::new(model.executable(), model.parameters(), data, SETTINGS).threads(1);
    let (job, expected, weights) = (trainer.job()?, trainer.run()?, first_weights(&model));
    let writer = ExportWriter::new(model.training(), SETTINGS).prediction(model.prediction());
    let bytes = writer.scaling(&scaling).weights(&weights).planned(&job).encode()?;
    let needs = Export::needs(&bytes);
    let lengths = [
        needs.block_len,
        needs.table_len,
        needs.short_table_len,
        needs.item_len,
        needs.scaling_len,
    ];
    assert_eq!(lengths, [job.block_len(), 15, 3, job.item_len(), 2 * WIDTH]);

    for shift in 0..4 {
        let flash = [&vec![0; shift][..], &bytes, &[0xff; 9]].concat().leak();
        let export = Export::load(&flash[shift..])?;
        let mut weights = vec![0.0; export.parameters()];
        export.initialise(&mut weights)?;
        let scaling = export.scaling(vec![0.0; export.scaling_len()].leak())?.unwrap();
        let (executable, data) =
            (Interpreter::new(export.training().clone()), blobs(30).scaled(scaling)?);
        let trainer = Trainer::new(executable, model.parameters(), data, export.settings());
        assert_eq!(trainer.weights(weights).run()?.hash(), expected.hash());
        assert_eq!(format!("{:?}", export.settings()), format!("{SETTINGS:?}"));
        assert_eq!(export.prediction().unwrap().as_bytes(), model.prediction().as_bytes());
        let error = export.scaling(&mut [0.0; 3]).unwrap_err();
        assert_eq!(error.to_string(), "the input scaling needs 296 bytes, but has 12");
    }
    Ok(())
}

#[test]
fn an_export_may_have_only_a_program_and_settings() -> Result<()> {
    let model = model();
    let writer = ExportWriter::new(model.training(), SETTINGS);
    let bytes = writer.encode()?;
    let export = Export::load(&bytes)?;
    assert!(export.prediction().is_none() && export.scaling(&mut [])?.is_none());
    assert!(!export.has_weights() && export.initialise(&mut first_weights(&model)).is_err());
    for bytes in [&bytes[..], b"TGEX", model.training().as_bytes()] {
        assert_eq!(Export::needs(bytes).block_len, 0);
    }

    let bytes = writer.scaling(&Scaling::Divide(255.0)).encode()?;
    assert!(matches!(Export::load(&bytes)?.scaling(&mut [])?, Some(Scaling::Divide(255.0))));
    Ok(())
}

#[test]
fn a_damaged_or_inconsistent_export_is_refused_with_the_cause() -> Result<()> {
    let (model, other) = (model(), Model::mlp(2, &[], 2)?);
    let (writer, weights) = (ExportWriter::new(model.training(), SETTINGS), first_weights(&model));
    let bytes = writer.weights(&weights).encode()?;
    for len in 0..bytes.len() {
        assert_eq!(Export::load(&bytes[..len]).unwrap_err().code(), Code::InvalidArgument);
    }
    let load = |bytes: Vec<u8>| Export::load(&bytes).map(|_| vec![]);
    let mut altered = bytes.clone();
    altered[bytes.len() - 40] ^= 1;
    for (result, cause) in [
        (load(altered), "checksum"),
        (load(model.training().as_bytes().into()), "not a tallygrad export"),
        (load(resealed(&bytes, 1, 3)), "format version 3"),
        (load(resealed(&bytes, 10, 0)), "at least one row"),
        (load(resealed(&bytes, 16, 2)), "an optimizer that this release does not know"),
        (load(resealed(&bytes, 23, u32::MAX)), "do not add up"),
        (load(resealed(&bytes, 26, 1)), "do not add up"),
        (writer.weights(&[1.0]).encode(), "the model has 208 weights, not 1"),
        (writer.weights(&[f32::NAN; 208]).encode(), "must be finite"),
        (writer.scaling(&Scaling::Divide(-0.0)).encode(), "a divisor of zero"),
        (writer.prediction(other.prediction()).encode(), "trains 208 weights, but predicts with 6"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn stored_examples_train_as_the_originals_do_and_take_a_byte_where_they_can() -> Result<()> {
    let (model, labels) = (model(), Vec::from_iter((0..30).map(|row| row % 3)));
    let pixels = Vec::from_iter((0..30 * WIDTH).map(|at| (at * at % 256) as f32));
    let signed = [&[-0.0], &pixels[1..]].concat();
    for (features, len) in [(pixels, 1300), (signed, 4628)] {
        let (train, test) = Examples::floats(WIDTH, features, labels.clone())?.split(7, 1)?;
        let scaling = train.standard_scaling();
        let bytes =
            StoredExamples::new(train.clone().scaled(scaling.clone())?, test.clone()).encode()?;
        assert_eq!(bytes.len(), len);
        let words: &[u32] = bytemuck::pod_collect_to_vec(&bytes).leak();
        let stored = StoredExamples::load(bytemuck::cast_slice(words))?;
        let hash = |data: Examples<'static>| {
            let data = data.scaled(scaling.clone())?;
            Trainer::new(model.executable(), model.parameters(), data, SETTINGS).run()
        };
        assert_eq!(hash(stored.train)?.hash(), hash(train)?.hash());
        assert_eq!(hash(stored.test)?.hash(), hash(test)?.hash());

        let shifted: Vec<u32> = bytemuck::pod_collect_to_vec(&[&[0], &bytes[..]].concat());
        let error = StoredExamples::load(&bytemuck::cast_slice(&shifted)[1..]).unwrap_err();
        assert!(error.to_string().contains("4-byte aligned"), "{error}");
        for (word, value) in (4..8).flat_map(|word| [0, 2, u32::MAX].map(|value| (word, value))) {
            assert!(StoredExamples::load(&resealed(&bytes, word, value)).is_err(), "{word}");
        }
    }
    Ok(())
}

#[test]
fn a_regressions_examples_keep_their_labels_and_their_divisor() -> Result<()> {
    let rows = Examples::regression(1, vec![1.0, 2.0], vec![-0.5, 7.0])?;
    let mut stored = StoredExamples::new(rows.clone(), rows.clone());
    stored.label_divisor = 2.5;
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(&stored.encode()?);
    let bytes = bytemuck::cast_slice(&words);
    let loaded = StoredExamples::load(bytes)?;
    assert!(StoredExamples::is_regression(bytes) && loaded.label_divisor == 2.5);
    assert_eq!(words[9..13], [-0.5, 7.0, 1.0, 2.0].map(f32::to_bits));
    assert_eq!(loaded.encode()?, bytes);
    for divisor in [f32::NAN, f32::INFINITY, -1.0, -0.0] {
        let error = StoredExamples::load(&resealed(bytes, 8, divisor.to_bits())).unwrap_err();
        assert_eq!(error.to_string(), "the labels' divisor must be finite and above zero");
    }
    let classes = Examples::floats(1, vec![1.0], vec![0])?;
    assert!(StoredExamples::new(rows, classes).encode().is_err());
    Ok(())
}

#[test]
fn a_part_that_was_left_out_is_refused_before_anything_runs() -> Result<()> {
    let (cnn, mlp) = (Model::cnn([4, 4, 1], 2)?, model());
    let export = |model: &Model, optimizer| {
        ExportWriter::new(model.training(), Settings::new(optimizer)).encode()
    };
    let plain = export(&mlp, Optimizer::sgd(0.1))?;
    assert_eq!(Export::needs(&plain).parts, 0);
    Export::load_only::<0>(&plain)?;
    let windows = export(&cnn, Optimizer::sgd(0.1))?;
    assert_eq!(Export::needs(&windows).parts, 5);
    Export::load_only::<5>(&windows)?;
    assert!(Export::load_only::<4>(&windows).unwrap_err().to_string().ends_with("left out"));

    for optimizer in [Optimizer::adam(0.1), Optimizer::sgd(0.1).clipped(1.0)] {
        assert_ne!(Export::needs(&export(&mlp, optimizer)?).parts, 0);
        let job = Job::new(Settings::new(optimizer), 208, &mlp.executable(), &blobs(9), 1)?;
        assert!(Worker::<_, _, 0>::only(job, mlp.executable(), blobs(9)).is_err());
    }
    Ok(())
}

#[test]
fn a_session_in_memory_of_the_exports_needs_fits_and_a_smaller_one_is_told_the_size() -> Result<()>
{
    type Exact<'a, const N: usize, const SHORT: usize> =
        Session<'a, NoopRawMutex, [u8; 28], Fixed<N, SHORT>>;
    let job = Job::new(SETTINGS, 208, &model().executable(), &blobs(30), 1)?;
    let (block, when) = (&mut vec![0.0; job.block_len()], WhenFull::Drop);
    Exact::<15, 3>::new_in(&mut MaybeUninit::uninit(), &job, block, [0; 28], when)?;
    let errors = [
        Exact::<15, 3>::new(job.clone(), &mut block[1..], [0; 28], when).unwrap_err(),
        Exact::<14, 3>::new(job.clone(), block, [0; 28], when).unwrap_err(),
        Exact::<15, 2>::new(job.clone(), block, [0; 28], when).unwrap_err(),
    ];
    let bytes = 4 * job.block_len();
    assert_eq!(
        errors.map(|error| error.to_string()),
        [
            &format!("the job needs a block of {bytes} bytes, but has {}", bytes - 4),
            "the job needs tables of 15 entries, not 14",
            "the job needs short tables of 3 entries, not 2",
        ]
    );
    Ok(())
}

#[test]
fn examples_with_no_rows_still_need_a_width_that_a_tensor_can_have() {
    let most = tallygrad::Shape::MAX_ELEMENTS;
    for (width, is_valid) in [(0, false), (most, true), (most + 1, false), (usize::MAX, false)] {
        let stored = Examples::bytes(width, Vec::new(), Vec::new())
            .map(|none| StoredExamples::new(none.clone(), none).encode().unwrap());
        assert_eq!(stored.is_ok(), is_valid, "{width}");
    }
}
