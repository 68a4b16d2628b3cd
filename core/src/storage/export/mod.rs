//! A model and its settings in one flat file, for hosts with no allocator, inside the envelope that
//! `docs/formats.md` specifies. It is of version 1, or 2 if it has a section.
//!
//! | Words | Content |
//! |---|---|
//! | 4 | The first four fields of `Needs`, or zeros |
//! | 1 | The optional parts that it uses |
//! | 3 | Epochs, batch and replicas |
//! | 2 | The seed |
//! | 2 | `Settings::fingerprint` |
//! | 7 | The optimizer, as in a checkpoint |
//! | 4 | The lengths in words of the four parts that follow. All but the first may be empty. |
//! | any | The training program, in its own envelope |
//! | any | The prediction program |
//! | any | The input scaling: one divisor, or a shift for each feature and then a divisor for each |
//! | any | The first weights |
//!
//! The first four words are the `f32`s in the job's block, the entries in its long and its short tables,
//! and the `f32`s in its largest outfeed item.
//!
//! The optional parts are, from bit 0: convolution and pooling; gathering and sparse gradients;
//! transposing and slicing; unary operations; dropout; Adam; clipping; grouped or dilated convolution;
//! batched products; `erf`, `softplus`, `pow` and rounding; trigonometry; `iota`; integer layers;
//! convolution by a filter in ONNX's order.
//!
//! It has two sections, each of which a reader must know if it is there:
//!
//! 1. Empty. The export only predicts, and that program is where the training one would be.
//! 2. A federated run's rules, which `federation/rules.rs` specifies.
//!
//! Loading verifies both programs, and refuses a setting that is out of range, a number that is not
//! finite or a divisor of zero. The limits are those of a program and of a checkpoint.

#[cfg(feature = "alloc")]
mod writer;

#[cfg(feature = "alloc")]
pub use self::writer::ExportWriter;
use crate::{
    data::{Scaling, dataset::LINE},
    envelope::{Envelope, HEAD, Opened, REQUIRED, Words, whole},
    error::{Error, Message, Result},
    parts,
    program::{
        Kernel, Program,
        frozen::{Frozen, Placement},
    },
    shape::Shape,
    tensor::TensorType,
    train::{Optimizer, Settings},
};

const ENVELOPE: Envelope = Envelope {
    magic: *b"TGEX",
    newest: 2,
    tags: &[PREDICTS_ONLY, RULES],
    foreign: Message::new("it is not a tallygrad export"),
    unreadable: Message::new("the export has format version {}, but this release reads 1 to {}"),
};

/// An empty section. The export's one program, which is where the training one would be, predicts.
const PREDICTS_ONLY: u32 = REQUIRED | 1;
/// The section of a federated run's plan that has its `Rules`.
const RULES: u32 = REQUIRED | 2;

/// Where each field of the header is, in words.
mod field {
    use crate::train::Optimizer;

    pub const BLOCK_LEN: usize = 0;
    pub const TABLE_LEN: usize = 1;
    pub const SHORT_TABLE_LEN: usize = 2;
    pub const ITEM_LEN: usize = 3;
    pub const PARTS: usize = 4;
    pub const EPOCHS: usize = 5;
    pub const BATCH: usize = 6;
    pub const REPLICAS: usize = 7;
    pub const SEED: usize = 8;
    pub const FINGERPRINT: usize = 10;
    pub const OPTIMIZER: usize = 12;
    // The lengths of the four parts that follow the header, in order.
    pub const TRAINING_LEN: usize = OPTIMIZER + Optimizer::WORDS;
    pub const PREDICTION_LEN: usize = TRAINING_LEN + 1;
    pub const SCALING_LEN: usize = PREDICTION_LEN + 1;
    pub const WEIGHTS_LEN: usize = SCALING_LEN + 1;
}

const HEADER: usize = field::WEIGHTS_LEN + 1;

/// What an export's job needs, for the lengths of firmware's statics and the code to link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Needs {
    /// [`Job::block_len`](crate::train::Job::block_len).
    pub block_len: usize,
    /// The `N` of a session's `Fixed<N, SHORT>` tables, with one device.
    pub table_len: usize,
    /// Their `SHORT`.
    pub short_table_len: usize,
    /// [`Job::item_len`](crate::train::Job::item_len).
    pub item_len: usize,
    /// [`Export::scaling_len`].
    pub scaling_len: usize,
    /// A bit for each optional part of the core that it uses, such as convolution or Adam, for
    /// [`Export::load_only`] and [`Worker::only`](crate::train::Worker::only). Those of several exports can
    /// be joined with `|`.
    pub parts: u32,
}

/// All that a device needs to train, but for the data: the training program and the settings, and
/// perhaps the prediction program, the input scaling and the first weights.
///
/// It is read in place, at any alignment, so its bytes can be in flash or in a receive buffer.
///
/// ```
/// use tallygrad_core::{program::Interpreter, train::*};
///
/// let (model, settings) = (Model::mlp(2, &[4], 2)?, Settings::new(Optimizer::sgd(0.1)).seed(7));
/// let bytes = ExportWriter::new(model.training(), settings).encode()?;
///
/// let export = Export::load(&bytes)?;
/// let executable = Interpreter::new(export.training().clone());
/// let data = Examples::floats(2, vec![0.0, 1.0], vec![1])?;
/// let job = Job::new(export.settings(), export.parameters(), &executable, &data, 1)?;
/// assert_eq!((job.seed(), job.weights().len()), (7, 22));
/// # Ok::<(), tallygrad_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Export<'a> {
    header: Words<'a>,
    training: Program<'a>,
    prediction: Option<Program<'a>>,
    scaling: Words<'a>,
    weights: Words<'a>,
    parameters: usize,
    /// The hash of the weights that are read in place, or else 0.
    frozen: u32,
    can_train: bool,
}

impl<'a> Export<'a> {
    /// The bytes that an export starts with.
    pub const MAGIC: &'static [u8; 4] = &ENVELOPE.magic;

    /// Verifies an export and its programs. Bytes after its end are ignored.
    ///
    /// Fails with `InvalidArgument` if it is truncated, altered or of another version, if a setting
    /// is out of range, or if its parts do not fit one another.
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        Self::load_only::<{ parts::ALL }>(bytes)
    }

    /// Like [`Export::load`], but links only the operations of the [`Needs::parts`] in `PARTS`, and
    /// refuses a program that has another.
    #[inline(never)]
    pub fn load_only<const PARTS: u32>(bytes: &'a [u8]) -> Result<Self> {
        Self::load_by(bytes, |bytes| Program::load_only::<PARTS>(bytes.into()))
    }

    /// Like [`Export::load`], but links only those `kernels`. Fails with `FailedPrecondition` if a program
    /// needs another.
    #[doc(hidden)] // For the C library, and not stable.
    #[inline(never)]
    pub fn load_with(bytes: &'a [u8], kernels: &'a [&'a Kernel]) -> Result<Self> {
        Self::load_by(bytes, |bytes| Program::load_with(bytes, kernels))
    }

    #[inline(always)]
    fn load_by(bytes: &'a [u8], load: impl Fn(&'a [u8]) -> Result<Program<'a>>) -> Result<Self> {
        let uneven = || Error::invalid("the export's parts do not add up to its length");
        let Opened { body: mut rest, mut content, sections } = ENVELOPE.open(bytes)?;
        let can_train = sections.find(PREDICTS_ONLY, &mut content)?.is_none();
        let mut take = |words: u32| rest.split_off(words as usize).ok_or_else(uneven);
        let header = take(HEADER as u32)?;
        let mut part = |len: usize| take(header.get(len));
        let training = load(part(field::TRAINING_LEN)?.as_bytes())?;
        let prediction = match part(field::PREDICTION_LEN)?.as_bytes() {
            [] => None,
            bytes => Some(load(bytes)?),
        };
        let (scaling, weights) = (part(field::SCALING_LEN)?, part(field::WEIGHTS_LEN)?);
        if rest.len() != 0 {
            return Err(uneven());
        }
        let parameters = flat_argument(&training)?;
        let export = Self {
            header,
            training,
            prediction,
            scaling,
            weights,
            parameters,
            frozen: 0,
            can_train,
        };
        export.check().map(|()| export)
    }

    /// The words of the rules in an export, if it has any.
    pub(crate) fn rules(bytes: &'a [u8]) -> Result<Option<Words<'a>>> {
        let Opened { mut content, sections, .. } = ENVELOPE.open(bytes)?;
        Ok(sections.find(RULES, &mut content)?.map(|at| content.part(at)))
    }

    fn check(&self) -> Result<()> {
        let (settings, scaling, weights) =
            (self.settings(), self.scaling.len(), self.weights.len());
        settings.check()?;
        let predicts = self.prediction.as_ref().map_or(Ok(self.parameters), flat_argument)?;
        let finite = |words: Words| words.iter(0).all(|word| f32::from_bits(word).is_finite());
        Err(if settings.optimizer.encode() != self.header.record(field::OPTIMIZER) {
            Error::invalid("the export has an optimizer that this release does not know")
        } else if predicts != self.parameters {
            Error::invalid("the export trains {} weights, but predicts with {}")
                .numbers([self.parameters, predicts])
        } else if weights != 0 && weights != self.parameters {
            Error::invalid("the model has {} weights, not {}").numbers([self.parameters, weights])
        } else if scaling > 1 && scaling % 2 == 1 {
            Error::invalid("the export's scaling needs a divisor for each shift")
        } else if !(finite(self.weights) && finite(self.scaling)) {
            Error::invalid("the export's weights and scaling must be finite")
        } else if self.scaling.iter(scaling / 2).any(|word| f32::from_bits(word) == 0.0) {
            Error::invalid("the export's scaling has a divisor of zero")
        } else {
            return Ok(());
        })
    }

    /// Reads the needs at compile time. The job's lengths are zeros unless the export was planned.
    /// It verifies nothing, since a session refuses memory that is too small.
    pub const fn needs(bytes: &[u8]) -> Needs {
        Needs {
            block_len: ENVELOPE.peek(bytes, field::BLOCK_LEN) as usize,
            table_len: ENVELOPE.peek(bytes, field::TABLE_LEN) as usize,
            short_table_len: ENVELOPE.peek(bytes, field::SHORT_TABLE_LEN) as usize,
            item_len: ENVELOPE.peek(bytes, field::ITEM_LEN) as usize,
            parts: ENVELOPE.peek(bytes, field::PARTS),
            scaling_len: ENVELOPE.peek(bytes, field::SCALING_LEN) as usize & !1,
        }
    }

    /// [`Export::needs`] for an export that is then read [`Export::in_place`].
    pub const fn needs_in_place(bytes: &[u8]) -> Needs {
        let mut needs = Self::needs(bytes);
        let Some((_, training)) = bytes.split_at_checked(HEAD + 4 * HEADER) else { return needs };
        let all = ENVELOPE.peek(bytes, field::WEIGHTS_LEN) as usize;
        let packed = Frozen::peek_packed_len(training);
        if 0 < packed && packed < all {
            let frozen_lines = all.div_ceil(LINE) - packed.div_ceil(LINE);
            needs.block_len = needs.block_len.saturating_sub(frozen_lines.saturating_mul(LINE));
        }
        needs
    }

    /// Leaves the frozen weights in the export's bytes, where both programs then read them.
    ///
    /// From here on, "the weights" are only the trained and state tensors, one after another: in
    /// [`Export::parameters`], in [`Export::initialise`] and in the programs' first argument, and so
    /// in a job's block. They train to the same bits. [`Export::all_weights`] gives the whole model.
    /// The fingerprint of [`Export::settings`] then covers the frozen weights, so that a checkpoint
    /// resumes only onto the same ones.
    ///
    /// Fails with `InvalidArgument` if some weights are frozen and the export has no first weights,
    /// its bytes do not start at a multiple of 4, or the target is big-endian.
    pub fn in_place(&mut self) -> Result<()> {
        let packed = Frozen::peek_packed_len(self.training.as_bytes());
        if packed == 0 && self.can_train || packed == self.parameters {
            return Ok(());
        }
        if !self.has_weights() {
            return Err(Error::invalid("the export has no first weights to read in place"));
        }
        let frozen = Frozen::new(&self.training, read_in_place(self.weights.as_bytes())?)?;
        if let Some(prediction) = &mut self.prediction {
            prediction.read_in_place(frozen.clone());
        }
        self.frozen = frozen.hash();
        self.training.read_in_place(frozen);
        self.parameters = packed;
        Ok(())
    }

    /// All of the model's weights in name order, a piece at a time, given a job's `weights`. Fails
    /// with `InvalidArgument` if those are not [`Export::parameters`] long.
    pub fn all_weights<'w>(
        &'w self,
        weights: &'w [f32],
    ) -> Result<impl Iterator<Item = &'w [f32]>> {
        Shape::new([self.parameters]).check_len(weights.len())?;
        let mut start = 0;
        Ok(core::iter::from_fn(move || {
            let piece = match self.training.frozen() {
                Some(frozen) => frozen.piece(start, weights),
                None => &weights[start..],
            };
            start += piece.len();
            (!piece.is_empty()).then_some(piece)
        }))
    }

    /// The settings that fix the trained weights. The others have their defaults.
    pub fn settings(&self) -> Settings {
        Settings::new(Optimizer::decode(self.header.record(field::OPTIMIZER)))
            .epochs(self.header.get(field::EPOCHS))
            .batch(self.header.get(field::BATCH) as usize)
            .replicas(self.header.get(field::REPLICAS))
            .seed(whole(self.header.record(field::SEED)))
            .fingerprint(whole(self.header.record(field::FINGERPRINT)) ^ whole([0, self.frozen]))
    }

    /// The seed of the settings.
    pub fn seed(&self) -> u64 {
        self.settings().seed
    }

    /// How many weights the model has.
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// Whether it has a training program. One that only predicts has every weight frozen.
    pub fn can_train(&self) -> bool {
        self.can_train
    }

    /// The program that gives the gradient and the loss, if it [`can_train`](Export::can_train).
    pub fn training(&self) -> &Program<'a> {
        &self.training
    }

    /// The program that gives the prediction, if there is one.
    pub fn prediction(&self) -> Option<&Program<'a>> {
        if self.can_train { self.prediction.as_ref() } else { Some(&self.training) }
    }

    /// The `f32`s that [`Export::scaling`] needs: two for each feature, or none.
    pub fn scaling_len(&self) -> usize {
        self.scaling.len() & !1
    }

    /// The input scaling, if there is one. Shifts and divisors are copied to `buffer`, so they
    /// outlive the export's bytes. Fails with `ResourceExhausted` if they do not fit.
    pub fn scaling<'b>(&self, buffer: &'b mut [f32]) -> Result<Option<Scaling<'b>>> {
        let (len, room) = (self.scaling_len(), buffer.len());
        if len == 0 {
            return Ok(self.scaling.iter(0).next().map(f32::from_bits).map(Scaling::Divide));
        }
        let Some(buffer) = buffer.get_mut(..len) else {
            return Err(Error::exhausted("the input scaling needs {} bytes, but has {}")
                .numbers([4 * len, 4 * room]));
        };
        self.scaling.copy_to(buffer);
        Ok(scaling(buffer))
    }

    /// Like [`Export::scaling`], with no copy. Fails with `InvalidArgument` unless the export's bytes
    /// start at a multiple of 4, on a little-endian target.
    pub fn scaling_in_place(&self) -> Result<Option<Scaling<'a>>> {
        read_in_place(self.scaling.as_bytes()).map(scaling)
    }

    /// Which weights a job has, if they are not all.
    pub(crate) fn placement(&self) -> Option<Placement<'_>> {
        self.training.frozen().map(|it| Placement { hash: self.frozen, records: it.records() })
    }

    /// Whether it has the first weights.
    pub fn has_weights(&self) -> bool {
        self.weights.len() != 0
    }

    /// Writes the first weights. Fails with `InvalidArgument` if it has none, or if `weights` is not
    /// [`Export::parameters`] long.
    pub fn initialise(&self, weights: &mut [f32]) -> Result<()> {
        let len = if self.has_weights() { self.parameters } else { 0 };
        if len != weights.len() || !self.has_weights() {
            return Err(Error::invalid("the export has {} first weights, not {}")
                .numbers([len, weights.len()]));
        }
        match self.training.frozen() {
            Some(frozen) => frozen.pack(weights),
            None => self.weights.copy_to(weights),
        }
        Ok(())
    }
}

/// The length of the flat vector of weights that a program takes first.
fn flat_argument(program: &Program<'_>) -> Result<usize> {
    let first = program.arguments().next();
    let len = first.and_then(|ty| ty.shape.elements());
    len.filter(|&len| first == Some(TensorType::f32([len]))).ok_or_else(|| {
        Error::invalid("an export's programs must take a flat vector of weights first")
    })
}

fn scaling(numbers: &[f32]) -> Option<Scaling<'_>> {
    match numbers.split_at(numbers.len() / 2) {
        ([], divisor) => divisor.first().copied().map(Scaling::Divide),
        (shifts, divisors) => {
            Some(Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() })
        }
    }
}

pub(super) fn read_in_place<T: bytemuck::Pod>(bytes: &[u8]) -> Result<&[T]> {
    let words = bytemuck::try_cast_slice(bytes).ok().filter(|_| cfg!(target_endian = "little"));
    words.ok_or_else(|| {
        Error::invalid(
            "to be read in place, a file must be 4-byte aligned and the target little-endian",
        )
    })
}
