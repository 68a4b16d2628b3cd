//! A model that predicts and trains on this device alone.

use core::ffi::c_void;

use tallygrad_core::{
    device::{Descent, Learner, Sizes},
    program::Kernel,
    train,
};

use crate::{
    flash::{Flash, checkpoints},
    memory::{self, Object, checked, many, many_mut, with},
    rows::{ReadRow, Reader},
    status::{Outcome, Status, explain},
};

/// An export, and the code that it needs. `tallygrad export --out NAME.h` writes one as `NAME_export`.
/// What it points to must stay as it is for as long as a model is used.
///
/// It holds the model's programs, its training settings, its input scaling and its first weights, which are
/// called the factory weights. Those that are not trained are read from it, and take no RAM. The same file
/// has the names of a classifier's classes, as `NAME_classes`.
#[repr(C)]
pub struct Export {
    /// They are read in place, and must start at a multiple of 4.
    pub bytes: *const c_void,
    /// It may run on past the export's end.
    pub len: usize,
    /// One for each of its operations, or just `&tallygrad_kernel_all`.
    pub kernels: *const *const Kernel,
    /// How many there are.
    pub kernel_count: usize,
    /// It is null if the model is only to predict.
    pub descent: *const Descent,
}

/// What an export takes, gives and needs.
#[repr(C)]
pub struct Needs {
    /// The arena that `tallygrad_open` must be given.
    pub arena_bytes: usize,
    /// The least in each half of a `tallygrad_flash`.
    pub slot_bytes: usize,
    /// The numbers in a row.
    pub features: usize,
    /// Those in a prediction.
    pub outputs: usize,
    /// Those in a label, or 0 if the export only predicts.
    pub label: usize,
}

/// How far a run has got. With no run, it is done and its numbers are 0.
#[repr(C)]
pub struct Progress {
    /// The rows that it trains on.
    pub rows: u32,
    /// The steps that are done.
    pub step: u32,
    /// Those of the whole run.
    pub steps: u32,
    /// The epochs that are done.
    pub epoch: u32,
    /// The mean over the latest epoch's steps so far.
    pub loss: f32,
    /// Whether no step is left.
    pub is_done: bool,
}

/// A model's state, besides its arena. It needs no closing.
#[repr(C)]
pub struct Model {
    numbers: [u64; 128],
    pointers: [usize; 72],
}

impl Object for Model {
    type Value = Learner<'static>;
    const OPEN: u32 = u32::from_le_bytes(*b"TGmd");
}

/// Verifies an export, and passes it on with its sizes.
#[inline(always)]
unsafe fn load(
    source: *const Export,
    then: impl FnOnce(&train::Export<'static>, Sizes) -> Outcome,
) -> Outcome {
    // SAFETY: the caller vouches for the pointers.
    let (bytes, kernels) = unsafe {
        let source = memory::one(source)?;
        checked(source.bytes.cast::<u32>())?;
        many(source.kernels, source.kernel_count)?
            .iter()
            .try_for_each(|&it| checked(it).map(drop))?;
        (many(source.bytes.cast(), source.len)?, many(source.kernels.cast(), source.kernel_count)?)
    };
    let mut loaded = train::Export::load_with(bytes, kernels);
    let export = loaded
        .as_mut()
        .map_err(|it| explain(Status::BadExport, Status::MissingKernel)(it.clone()))?;
    export.in_place().map_err(|_| Status::BadExport)?;
    then(export, Sizes::of(export).map_err(explain(Status::Unsupported, Status::FloatMode))?)
}

/// Verifies an export, and says what it needs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_measure(source: *const Export, needs: *mut Needs) -> Status {
    let write = |_: &train::Export<'_>,
                 Sizes { block_len, slot_bytes, features, outputs, label, .. }| {
        let found = Needs {
            arena_bytes: block_len.saturating_mul(4),
            slot_bytes,
            features,
            outputs,
            label,
        };
        // SAFETY: the caller vouches for the pointer.
        checked(needs).map(|needs| unsafe { needs.write(found) })
    };
    // SAFETY: the caller vouches for the pointers.
    Status::of(|| unsafe { load(source, write) })
}

/// Verifies an export, and opens `model` with the factory weights. The arena must start at a multiple of
/// 4, and is the model's from now on. If this fails, the model is not open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_open(
    model: *mut Model,
    source: *const Export,
    arena: *mut c_void,
    arena_bytes: usize,
) -> Status {
    // SAFETY: the caller vouches for the pointers, and for how long they last.
    unsafe {
        memory::open(model, |place| {
            let block = many_mut(arena.cast(), arena_bytes / 4)?;
            load(source, |export, sizes| {
                let descent = (*source).descent;
                let descent = (!descent.is_null()).then(|| memory::one(descent)).transpose()?;
                fill(place, export, (sizes, descent), block);
                (*place).reset().map_err(explain(Status::BadExport, Status::FloatMode))
            })
        })
    }
}

/// Not inlined, so that its frame and the verifier's are never both on the stack.
#[inline(never)]
unsafe fn fill(
    place: *mut Learner<'static>,
    export: &train::Export<'static>,
    (sizes, descent): (Sizes, Option<&'static Descent>),
    block: &'static mut [f32],
) {
    // SAFETY: the caller has the place to itself.
    unsafe { place.write(Learner::new(export.clone(), sizes, descent, block)) }
}

/// Writes the prediction for one row of unscaled features. A classifier gives a logit for each class, and
/// the largest is its choice. If a run is half way through some rows, this first finishes those.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_predict(
    model: *mut Model,
    features: *const f32,
    feature_count: usize,
    outputs: *mut f32,
    output_room: usize,
) -> Status {
    // SAFETY: the caller vouches for the pointers. The features have been read when the outputs are written.
    unsafe {
        with(model, |learner| {
            let (features, sizes) = (many(features, feature_count)?, learner.sizes());
            checked(outputs)?;
            if features.len() != sizes.features {
                return Err(Status::WrongLength);
            } else if output_room < sizes.outputs {
                return Err(Status::ShortBuffer);
            }
            let found =
                learner.predict(features).map_err(explain(Status::BadRow, Status::Unsupported))?;
            many_mut(outputs, found.len()).map(|outputs| outputs.copy_from_slice(found))
        })
    }
}

/// Begins a run on so many rows, from the weights as they are and with a fresh optimizer. With 0 for
/// `epochs`, it has the export's. Any earlier run is forgotten.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_start(model: *mut Model, rows: u32, epochs: u32) -> Status {
    let start = |learner: &mut Learner<'_>| {
        let started = learner.start(rows as usize, (epochs > 0).then_some(epochs));
        started.map_err(explain(Status::BadArgument, Status::CannotTrain))
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { with(model, start) }
}

/// Goes on with the run for about `budget` multiplications, or fewer. Call it until the run is done.
///
/// After `TALLYGRAD_READ_FAILED`, or a row with a NaN or a fraction for a class, the next call reads the
/// same rows again. Any other failure ends the run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_train(
    model: *mut Model,
    read: ReadRow,
    context: *mut c_void,
    budget: u32,
) -> Status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        with(model, |learner| {
            let trained = learner.train(Reader::new(read, context)?, budget as usize);
            trained.map_err(explain(Status::BadRow, Status::NoRun))
        })
    }
}

/// Says how far the run has got, which may be one that was restored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_get_progress(
    model: *mut Model,
    progress: *mut Progress,
) -> Status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        with(model, |learner| {
            let tallygrad_core::device::Standing { rows, step, steps, epoch, loss, .. } =
                learner.standing();
            let found = Progress { rows, step, steps, epoch, loss, is_done: step == steps };
            checked(progress).map(|progress| progress.write(found))
        })
    }
}

/// Stores the weights and the run, as of its last whole step. It blocks for as long as the flash does. A
/// power cut at any moment leaves this checkpoint or the one before it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_save(model: *mut Model, flash: *const Flash) -> Status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        with(model, |learner| {
            learner
                .save(&mut checkpoints(flash)?)
                .map_err(explain(Status::FlashFailed, Status::CannotTrain))
        })
    }
}

/// Takes the latest weights and run that were stored. After `TALLYGRAD_NO_CHECKPOINT` or
/// `TALLYGRAD_OTHER_MODEL` the model is as it was, and after `TALLYGRAD_FLASH_FAILED` it may have been reset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_restore(model: *mut Model, flash: *const Flash) -> Status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        with(model, |learner| {
            let restored = learner.restore(&mut checkpoints(flash)?);
            let is_found = restored.map_err(explain(Status::OtherModel, Status::CannotTrain))?;
            is_found.then_some(()).ok_or(Status::NoCheckpoint)
        })
    }
}

/// Goes back to the factory weights, and forgets any run. Save after it, for that to outlast a restart.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_reset(model: *mut Model) -> Status {
    // SAFETY: the caller vouches for the pointer.
    unsafe { with(model, |learner| learner.reset().map_err(|_| Status::FloatMode)) }
}

/// Writes the 32 bytes of the SHA-256 of all the weights, which other hosts give as `weights_sha256`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tallygrad_hash(
    model: *mut Model,
    hash: *mut u8,
    hash_room: usize,
) -> Status {
    // SAFETY: the caller vouches for the pointers.
    unsafe {
        with(model, |learner| {
            let room = many_mut(hash, hash_room)?.first_chunk_mut().ok_or(Status::ShortBuffer)?;
            learner.hash().map(|found| *room = found.0).map_err(|_| Status::BadExport)
        })
    }
}
