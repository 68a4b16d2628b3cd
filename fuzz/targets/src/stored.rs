//! Exports, examples, checkpoints, flash and outfeed frames.

use std::sync::LazyLock;

use tallygrad::{
    DType, TensorType,
    outfeed::{Framed, Outfeed, Sent, WhenFull, write_frame},
    train::{Checkpoint, Dataset, Export, Job, StoredExamples},
};
use tallygrad_tests::formats::{self, Memory, rows};

use crate::{
    accepted, kept,
    runs::{self, KINDS, MODEL},
    seal,
    training::{MOST_BLOCK, go_on, train},
};

static JOB: LazyLock<Job> = LazyLock::new(|| formats::job(&MODEL.model).expect("it is valid"));

/// The file at an address that lets it be read in place.
fn with_aligned<R>(bytes: &[u8], read: impl FnOnce(&[u8]) -> R) -> R {
    let words: Vec<u32> = bytemuck::pod_collect_to_vec(bytes);
    read(&bytemuck::cast_slice(&words)[..bytes.len()])
}

pub fn exports() -> Vec<Vec<u8>> {
    let plans = runs::files().map(|[export, _]| export);
    kept(&["export", "frozen/export"]).into_iter().chain(plans).collect()
}

pub fn export(bytes: &[u8]) -> bool {
    with_aligned(&seal::file(bytes), |bytes| {
        let needs = Export::needs(bytes);
        accepted(Export::load_only::<0>(bytes));
        let Some(export) = accepted(Export::load(bytes)) else { return false };
        assert_eq!(needs.scaling_len, export.scaling_len());
        let buffer = &mut vec![0.0; export.scaling_len()];
        let [copied, in_place] = [export.scaling(buffer), export.scaling_in_place()];
        assert_eq!(format!("{copied:?}"), format!("{in_place:?}"));
        if export.has_weights() {
            export.initialise(&mut vec![0.0; export.parameters()]).expect("they fit");
        }
        train(export.training(), export.settings());
        true
    })
}

pub fn examples(bytes: &[u8]) -> bool {
    with_aligned(&seal::file(bytes), |bytes| {
        let Some(stored) = accepted(StoredExamples::load(bytes)) else { return false };
        let is_regression = stored.train.column(1).is_some_and(|ty| ty.dtype == DType::F32);
        assert_eq!(StoredExamples::is_regression(bytes), is_regression);
        let written = stored.encode().expect("what was read can be written");
        let again = with_aligned(&written, |bytes| StoredExamples::load(bytes)?.encode());
        assert_eq!(again.ok(), Some(written));
        true
    })
}

/// An input is a word that chooses the kind of run to resume, and then the file.
pub fn checkpoints() -> Vec<Vec<u8>> {
    let stored = kept(&["checkpoint", "federated-checkpoint", "frozen/checkpoint"]);
    let served = runs::files().map(|[_, checkpoint]| checkpoint);
    let all = (0..KINDS).zip(stored).chain((0..KINDS).zip(served));
    all.map(|(kind, file)| [&[kind, 0, 0, 0], &file[..]].concat()).collect()
}

pub fn checkpoint(bytes: &[u8]) -> bool {
    let Some((&[kind, ..], bytes)) = bytes.split_first_chunk::<4>() else { return false };
    let bytes = seal::file(bytes);
    let Some(checkpoint) = accepted(Checkpoint::load(&bytes)) else { return false };
    let (model, parameters) = (&MODEL.model, checkpoint.weights().count());
    let own =
        accepted(Job::new(checkpoint.settings(), parameters, &model.executable(), &rows(), 1));
    for job in own.iter().chain([&*JOB]).filter(|job| job.block_len() <= MOST_BLOCK) {
        let mut block = vec![0.0; job.block_len()];
        match accepted(checkpoint.restore(job, &mut block)) {
            Some(from) => drop(go_on(model.training(), rows(), job, &mut block, from)),
            None => assert!(block.iter().all(|&x| x == 0.0), "a refusal changed the block"),
        }
    }
    accepted(checkpoint.restore_weights(&mut MODEL.weights.clone()));
    runs::play(runs::of_kind(kind, 2, 2).resume(bytes.clone()));
    true
}

/// Whatever the flash holds, the next checkpoint that is saved is the one that is restored.
pub fn flash(bytes: &[u8]) -> bool {
    let mut image = seal::envelopes(bytes);
    image.resize(image.len().next_multiple_of(512), 0xff);
    let Some(mut store) = accepted(Memory(image).checkpoints()) else { return false };
    let [mut block, mut again] = [(); 2].map(|()| vec![0.0; JOB.block_len()]);
    let found = accepted(store.restore(&JOB, &mut block)).flatten();
    block[0] = -block[0];
    if accepted(store.save(&JOB, found.unwrap_or_default(), &block)).is_some() {
        store.restore(&JOB, &mut again).expect("it is of this job").expect("it was saved");
        assert_eq!(bytemuck::cast_slice::<_, u32>(&again), bytemuck::cast_slice::<_, u32>(&block));
    }
    found.is_some()
}

/// Each item that is queued comes out once, in order, as the frame that it came in.
pub fn outfeed(mut bytes: &[u8]) -> bool {
    let consumers: [(u32, &[TensorType], WhenFull); 3] = [
        (1, &[], WhenFull::Stall),
        (6, &[TensorType::f32([70])], WhenFull::Drop),
        (7, &[TensorType::f32([2]), TensorType::i32([1])], WhenFull::Stall),
    ];
    let (mut outfeed, mut queued) = (Outfeed::with_capacity(vec![0; 300], 1, 8), Vec::new());
    for (consumer, arrays, when_full) in consumers {
        outfeed.register(consumer, arrays, when_full).expect("there is room");
    }
    loop {
        let framed = accepted(outfeed.send_frame(0, bytes));
        if let Some(Framed::Item { sent: sent @ (Sent::Queued | Sent::Dropped), len }) = framed {
            queued.extend(bytes.split_off(..len).filter(|_| sent == Sent::Queued));
            continue;
        }
        let (buffer, frame) = (&mut [0.0; 70], &mut [0; 300]);
        for expected in queued.drain(..) {
            let item = outfeed.receive(0, buffer).expect("it fits").expect("it was queued");
            let types = outfeed.arrays(item.consumer).expect("it is registered");
            let views = Vec::from_iter(item.views(types).flatten());
            let len = write_frame(item.consumer, &views, frame).expect("it fits");
            assert_eq!(&frame[..len], expected);
        }
        assert!(matches!(outfeed.receive(0, buffer), Ok(None)));
        match framed {
            Some(Framed::Item { .. }) => {}
            Some(Framed::Incomplete { needed }) => {
                assert!(needed > bytes.len());
                return true;
            }
            _ => return framed.is_some(),
        }
    }
}
