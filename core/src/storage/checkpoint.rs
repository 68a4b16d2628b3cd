//! The one encoding of a run's state, for every host to store, inside the envelope that `docs/formats.md`
//! specifies. It is of version 1, or 2 if it has a section.
//!
//! | Words | Content |
//! |---|---|
//! | 1 | The steps taken. With the settings, this is the position in the data. |
//! | 2 | The epoch's losses so far, each times its rows, as an f64 |
//! | 4 | Epochs, rows in the data set, batch and replicas |
//! | 2 | The seed |
//! | 2 | `Settings::fingerprint`: the data's, and then the model's |
//! | 7 | The optimizer |
//! | 1 | A hash of the trained tensors' places |
//! | 4 | The lengths of the four parts that follow |
//! | any | The weights |
//! | any | The first moments: the dense tensors', and then the sparse tables' |
//! | any | The second moments, in the same order |
//! | any | How many updates each optional tensor has had |
//!
//! - The command line's fingerprint is a CRC-32 of the features, labels and schema, and then one of the
//!   first weights and the program, or a built-in model's name, and any smoothing and class weights.
//! - The optimizer is 0 for SGD or 1 for Adam, the rate, and the clipping norm or infinity. Then come the
//!   momentum and three zeros, or both betas, epsilon and the weight decay.
//! - The hash starts from 0, and takes `h = (h ^ word) * 0x01000193` for each tensor's first weight, its
//!   end, and 0 if it is dense, 1 if sparse or 2 if state.
//!
//! A checkpoint knows the data and the trained tensors only by their sizes, unless the host sets a
//! fingerprint. A run has at most 2^31 - 1 each of steps, rows and weights, and 1,024 replicas.
//!
//! # Sections
//!
//! 1. Required, in a lean checkpoint: 8 words of the SHA-256 of the frozen weights' bytes, and then each
//!    frozen run's first weight and its end, in order. The header still has each part's whole length, but
//!    the weights lack those runs. A model with nothing frozen has no such section.
//! 2. Required, the schedule: 0 if constant, 1 for a cosine or 2 for steps; the warm-up's steps; the
//!    epochs; the factor.
//! 3. Validation: the rows' fingerprint; 0 for loss or 1 for accuracy; the count of epochs; each one's
//!    number, training loss, and validation loss and accuracy as f64s, with NaN for none; the best epoch's
//!    trained and state tensors.
//! 4. For a device that leaves frozen weights in flash: their fingerprint, and the program's table of
//!    trainable tensors, which says where the checkpoint's weights belong.
//! 5. The input scaling that a federated run found from its sites: the shifts, and then the divisors.
//! 6. Required, a private run's mechanism: the sampling rate, the noise multiplier and delta as f64s; the
//!    clipping norm; the most steps. The budget that is spent follows from the steps in the header.
//!
//! # Of a federated coordinator
//!
//! The layout is the same. A round counts as an epoch of one step, over one row on one replica.
//!
//! - The steps and the epochs are the rounds that are done, and those of the whole run.
//! - The losses are the last round's mean loss.
//! - The fingerprint is the local steps, and then a CRC-32C of these words: the workers' epochs, batch,
//!   fingerprint and optimizer, each trained tensor's start and end, and the scaling; then, of those that
//!   the run has, its rules without those of secure aggregation, the share that it trims, and 1 for Yogi.
//! - The optimizer and the moments are the coordinator's, with each run of trained weights as one dense
//!   tensor. Moments for every weight, frozen ones included, are read too, and are all that release 0.1
//!   reads.
//!
//! What workers keep between rounds, their personal weights and what compression left out, is not stored.

use core::ops::Range;

use sha2::{Digest, Sha256};

#[cfg(feature = "alloc")]
use crate::train::Schedule;
use crate::{
    envelope::{
        Envelope, Opened, Outline, REQUIRED, Sealer, Sections, Source, Words, halves, whole,
    },
    error::{Error, Message, Result},
    program::frozen::Placement,
    train::{Job, Optimizer, Position, Settings, layout::Region},
};

pub(super) const ENVELOPE: Envelope = Envelope {
    magic: *b"TGCK",
    newest: 2,
    tags: if cfg!(feature = "alloc") { &[FROZEN, SCHEDULE, PRIVACY] } else { &[FROZEN] },
    foreign: Message::new("it is not a tallygrad checkpoint"),
    unreadable: Message::new(
        "the checkpoint has format version {}, but this release reads 1 to {}",
    ),
};

/// The section of a lean checkpoint: the hash of the frozen weights, and each run's start and end.
const FROZEN: u32 = REQUIRED | 1;
const HASH_WORDS: usize = 8;
/// The section of a run whose rate changes.
const SCHEDULE: u32 = REQUIRED | 2;
/// The section of a run with validation, which [`Watch`](crate::train::Watch) fills.
#[cfg(feature = "alloc")]
pub(crate) const VALIDATION: u32 = 3;
/// The section of a job that has only the trained weights: a [`Placement`].
const PLACEMENT: u32 = 4;
/// The section of a run that found its input scaling: the shifts, and then the divisors.
#[cfg(feature = "alloc")]
pub(crate) const SCALING: u32 = 5;
/// The section of a private run: its mechanism.
pub(crate) const PRIVACY: u32 = REQUIRED | 6;

/// The header's words for the position and the epochs, which may differ between a checkpoint and a job.
const FREE: usize = 4;
/// The settings and sizes that may not. Each has its number of words, and the error if they differ.
const FIXED: &[(u8, Message)] = &[
    (1, Message::new("the checkpoint is of a run on {} rows, not {}")),
    (1, Message::new("the checkpoint is of a run with batches of {}, not {}")),
    (1, Message::new("the checkpoint is of a run with {} replicas, not {}")),
    (2, Message::new("the checkpoint is of a run with another seed")),
    (1, Message::new("the checkpoint is of a run on other data")),
    (
        1,
        Message::new(
            "the checkpoint is of a run with another model, another loss or other first weights",
        ),
    ),
    (1, Message::new("the checkpoint is of a run with another optimizer")),
    (1, Message::new("the checkpoint is of a run with another learning rate")),
    (1, Message::new("the checkpoint is of a run with another clipping norm")),
    (1, Message::new("the checkpoint is of a run with another momentum")),
    (2, Message::new("the checkpoint is of a run with another beta or epsilon")),
    (1, Message::new("the checkpoint is of a run with another weight decay")),
    (1, Message::new("the checkpoint is of a model with other tensors, or with others frozen")),
    (1, Message::new("the checkpoint is of a model with {} weights, not {}")),
    (1, Message::new("the checkpoint has optimizer state for {} weights, not {}")),
    (1, Message::new("the checkpoint has optimizer state for {} weights, not {}")),
    (1, Message::new("the checkpoint is of a model with {} optional tensors, not {}")),
];

/// The weights, the optimizer's state, the position and the settings of a run, read in place.
///
/// A *lean* one has a hash in place of the frozen weights: see [`Settings::lean_checkpoints`]. Whoever
/// resumes supplies those, as the run's first weights or in the block, and other values than the run's are
/// refused. That is why it is a choice: a whole checkpoint can be read with nothing beside it.
///
/// For an `mlp:256,256` on the digits with `--freeze dense0,dense1`, which trains 2,570 of 85,002 weights
/// with Adam, a lean checkpoint has 31,032 bytes and a whole one 360,708.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint<'a> {
    words: Words<'a>,
    contents: Contents,
    #[cfg(feature = "alloc")]
    validation: Option<Words<'a>>,
    #[cfg(feature = "alloc")]
    pub(crate) scaling: Option<Words<'a>>,
    #[cfg(feature = "alloc")]
    pub(crate) privacy: Option<[u32; 8]>,
    placement: Option<Placement<'a>>,
}

impl<'a> Checkpoint<'a> {
    /// The bytes in each checkpoint of `job`.
    pub fn encoded_len(job: &Job) -> usize {
        outline(job).sealed_len()
    }

    /// Passes the checkpoint of a job's `block` at `position` to `write`, at most 256 bytes at a time.
    /// It allocates nothing. Fails if `write` does, or if the block is too small for the job.
    #[inline(never)]
    pub fn encode<E: From<Error>>(
        job: &Job,
        position: Position,
        block: &[f32],
        write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        Self::seal(job, position, block, outline(job), write, |_| Ok(()))
    }

    /// [`Checkpoint::encoded_len`], for a job whose weights may have a `placement`.
    #[inline(always)]
    pub(crate) fn placed_len(job: &Job, placement: Option<Placement>) -> usize {
        placed_outline(job, placement).sealed_len()
    }

    /// [`Checkpoint::encode`], for such a job.
    #[cfg(feature = "embedded-storage")]
    #[inline(always)]
    pub(super) fn encode_placed(
        job: &Job,
        position: Position,
        block: &[f32],
        placement: Option<Placement>,
        write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        Self::seal(job, position, block, placed_outline(job, placement), write, |sealer| {
            let Some(Placement { hash, records }) = placement else { return Ok(()) };
            sealer.words(&[PLACEMENT, 1 + records.len() as u32, hash])?;
            records.iter(0).try_for_each(|word| sealer.words(&[word]))
        })
    }

    /// [`Checkpoint::encoded_len`], with further sections of these lengths.
    #[cfg(feature = "alloc")]
    pub(crate) fn extended_len(job: &Job, lengths: impl Iterator<Item = usize>) -> usize {
        lengths.fold(outline(job), Outline::with_section).sealed_len()
    }

    /// [`Checkpoint::encode`], with further `sections`, each a tag and its words in two parts.
    #[cfg(feature = "alloc")]
    pub(crate) fn encode_extended<E: From<Error>>(
        job: &Job,
        position: Position,
        block: &[f32],
        sections: &[(u32, [&[u32]; 2])],
        write: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let len = |[first, second]: [&[u32]; 2]| first.len() + second.len();
        let outline =
            sections.iter().fold(outline(job), |outline, it| outline.with_section(len(it.1)));
        Self::seal(job, position, block, outline, write, |sealer| {
            sections.iter().try_for_each(|&(tag, parts)| {
                sealer.words(&[tag, len(parts) as u32])?;
                parts.into_iter().try_for_each(|part| sealer.words(part))
            })
        })
    }

    /// Whether its run was validated. It then holds the best epoch's weights too, which only a
    /// resumed run gives.
    #[cfg(feature = "alloc")]
    pub fn is_validated(&self) -> bool {
        self.validation.is_some()
    }

    /// Its words about validation, if its run had any.
    #[cfg(feature = "alloc")]
    pub(crate) fn validation(&self) -> Option<Words<'a>> {
        self.validation
    }

    /// `more` writes the sections that the `outline` has beyond the job's own.
    #[inline(always)]
    fn seal<E: From<Error>, W: FnMut(&[u8]) -> Result<(), E>>(
        job: &Job,
        position: Position,
        block: &[f32],
        outline: Outline,
        write: W,
        more: impl FnOnce(&mut Sealer<W>) -> Result<(), E>,
    ) -> Result<(), E> {
        job.check_block(block)?;
        ENVELOPE.seal(outline, write, |sealer| {
            let header = Header::of(job, position);
            sealer.words(&header.to_words())?;
            for part in parts(job) {
                let (part, mut next): (&[u32], _) = (bytemuck::cast_slice(&block[part]), 0);
                if header.omits_from(part.len()) {
                    for run in omitted(job) {
                        sealer.words(&part[next..run.start])?;
                        next = run.end;
                    }
                }
                sealer.words(&part[next..])?;
            }
            #[cfg(feature = "alloc")]
            if let Some(words) = job.settings.schedule.encode() {
                sealer.words(&[SCHEDULE, words.len() as u32])?;
                sealer.words(&words)?;
            }
            more(sealer)?;
            if job.omitted().is_empty() {
                return Ok(());
            }
            let mut hash = FrozenHash::default();
            omitted(job).for_each(|run| hash.add(&block[job.weights()][run]));
            sealer.words(&[FROZEN, (HASH_WORDS + job.omitted().len()) as u32])?;
            sealer.words(&hash.finish())?;
            sealer.words(job.omitted())
        })
    }

    /// Checks that `bytes` start with a whole, unaltered checkpoint of a version that this release
    /// reads. Fails with `InvalidArgument`, and says what is wrong, if they do not.
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        let Opened { content: mut words, sections, .. } = ENVELOPE.open(bytes)?;
        Ok(Self {
            #[cfg(feature = "alloc")]
            validation: sections.clone().find(VALIDATION, &mut words)?.map(|at| words.part(at)),
            #[cfg(feature = "alloc")]
            scaling: sections.clone().find(SCALING, &mut words)?.map(|at| words.part(at)),
            #[cfg(feature = "alloc")]
            privacy: match sections.clone().find(PRIVACY, &mut words)? {
                Some(at) if at.len() != 8 => {
                    return Err(Error::invalid("the checkpoint's privacy mechanism is malformed"));
                }
                at => at.map(|at| words.record(at.start)),
            },
            placement: sections.clone().find(PLACEMENT, &mut words)?.map(|at| Placement {
                hash: words.get(at.start),
                records: words.part(at.start + 1..at.end),
            }),
            contents: Contents::read(sections, &mut words)?,
            words,
        })
    }

    /// Where its run was.
    pub fn position(&self) -> Position {
        self.contents.header.position
    }

    /// The settings that fixed its run's weights, and whether it is lean. The others have their defaults.
    pub fn settings(&self) -> Settings {
        let Header { epochs, batch, replicas, seed, fingerprint, optimizer, .. } =
            self.contents.header;
        let settings = Settings::new(Optimizer::decode(optimizer));
        #[cfg(feature = "alloc")]
        let settings = settings.schedule(self.contents.schedule);
        settings
            .epochs(epochs)
            .batch(batch as usize)
            .replicas(replicas)
            .seed(seed)
            .fingerprint(fingerprint)
            .lean_checkpoints(self.is_lean())
    }

    /// Whether it leaves out frozen weights, which whoever restores it must then supply.
    pub fn is_lean(&self) -> bool {
        self.contents.frozen.runs > 0
    }

    /// The weights that it holds, in name order: all of them, unless it is lean.
    pub fn weights(&self) -> impl Iterator<Item = f32> + use<'a> {
        let Contents { header, frozen, .. } = self.contents;
        self.words.iter(Header::WORDS).take(header.parameters() - frozen.len).map(f32::from_bits)
    }

    /// Writes its weights to their places among all of a model's. Fails with `InvalidArgument`, and
    /// writes nothing, if the model has another number, or if it leaves out frozen ones that differ.
    pub fn restore_weights(&self, weights: &mut [f32]) -> Result<()> {
        let (parameters, mut words) = (self.contents.header.parameters(), self.words);
        if let Some(placement) = self.placement.filter(|_| parameters != weights.len())
            && placement.among(weights)?.packed_len() == parameters
        {
            let places = placement.tensors().flatten();
            places.zip(self.weights()).for_each(|(at, weight)| weights[at] = weight);
            return Ok(());
        }
        if parameters != weights.len() {
            return Err(Error::invalid("the checkpoint has {} weights, but the model has {}")
                .numbers([parameters, weights.len()]));
        }
        self.contents.frozen.check(weights, &mut words)?;
        self.contents.fill(weights, Header::WORDS, &mut words).map(drop)
    }

    /// Copies the weights and the optimizer's state into a job's `block`, and gives the position to
    /// pass to [`Coordinator::resume`](crate::train::Coordinator::resume). The job may have other devices
    /// and more epochs. Any other difference fails with its name, and leaves the block as it was.
    ///
    /// For a lean checkpoint, the block must have its run's frozen weights already.
    pub fn restore(&self, job: &Job, block: &mut [f32]) -> Result<Position> {
        self.contents.restore(job, block, &mut self.words.clone())
    }

    /// Fails as [`Checkpoint::restore`] would if the checkpoint is not of this job. It cannot tell
    /// whether the frozen weights are the same.
    pub fn check(&self, job: &Job) -> Result<()> {
        self.contents.check(job)
    }
}

/// Where the weights, both moments and the counts of updates are in a job's block.
fn parts(job: &Job) -> [Range<usize>; 4] {
    [(Region::Weights, 0), (Region::Moments, 0), (Region::Moments, 1), (Region::Counts, 0)]
        .map(|(region, index)| job.layout.piece(region, index))
}

/// The runs of frozen weights that a job's checkpoints leave out.
fn omitted(job: &Job) -> impl Iterator<Item = Range<usize>> {
    job.omitted().as_chunks().0.iter().map(|&[start, end]| start as usize..end as usize)
}

/// With nothing left out and no schedule, a checkpoint needs no section, and every release reads it.
fn outline(job: &Job) -> Outline {
    let frozen = omitted(job).map(|run| run.len()).sum();
    let plain = Outline::plain(Header::of(job, Position::default()).body_len(frozen) as usize);
    #[cfg(feature = "alloc")]
    let plain = job.settings.schedule.encode().map_or(plain, |it| plain.with_section(it.len()));
    if frozen == 0 { plain } else { plain.with_section(HASH_WORDS + job.omitted().len()) }
}

#[inline(always)]
fn placed_outline(job: &Job, placement: Option<Placement>) -> Outline {
    placement.iter().fold(outline(job), |plain, it| plain.with_section(1 + it.records.len()))
}

/// The start of the body.
#[derive(Clone, Copy, Debug)]
struct Header {
    position: Position,
    epochs: u32,
    rows: u32,
    batch: u32,
    replicas: u32,
    seed: u64,
    fingerprint: u64,
    optimizer: [u32; Optimizer::WORDS],
    /// The hash of where the trained tensors are.
    tensors: u32,
    /// The lengths of the [`parts`], with whatever is left out of them.
    lengths: [u32; 4],
}

impl Header {
    const WORDS: usize = 16 + Optimizer::WORDS;

    fn of(job: &Job, position: Position) -> Self {
        Self {
            position,
            epochs: job.settings.epochs,
            rows: job.batches.rows,
            batch: job.batches.batch,
            replicas: job.batches.replicas,
            seed: job.settings.seed,
            fingerprint: job.settings.fingerprint,
            optimizer: job.settings.optimizer.encode(),
            tensors: job.totals.hash,
            lengths: parts(job).map(|part| part.len() as u32),
        }
    }

    fn to_words(self) -> [u32; Self::WORDS] {
        let fields: [&[u32]; _] = [
            &[self.position.step],
            &halves(self.position.loss.to_bits()),
            &[self.epochs, self.rows, self.batch, self.replicas],
            &halves(self.seed),
            &halves(self.fingerprint),
            &self.optimizer,
            &[self.tensors],
            &self.lengths,
        ];
        let (mut words, mut len) = ([0; Self::WORDS], 0);
        for field in fields {
            words[len..][..field.len()].copy_from_slice(field);
            len += field.len();
        }
        words
    }

    fn from_words(words: [u32; Self::WORDS]) -> Self {
        let [step, loss_low, loss_high, epochs, rows, batch, replicas, rest @ ..] = words;
        let [seed_low, seed_high, of_data, of_model, rest @ ..] = rest;
        let [optimizer @ .., tensors, weights, first_moments, second_moments, counts] = rest;
        Self {
            position: Position { step, loss: f64::from_bits(whole([loss_low, loss_high])) },
            seed: whole([seed_low, seed_high]),
            fingerprint: whole([of_data, of_model]),
            lengths: [weights, first_moments, second_moments, counts],
            epochs,
            rows,
            batch,
            replicas,
            optimizer,
            tensors,
        }
    }

    fn parameters(&self) -> usize {
        self.lengths[0] as usize
    }

    /// Whether a part of `len` words lacks the frozen runs. If there are any, only the weights are that long.
    fn omits_from(&self, len: usize) -> bool {
        len == self.parameters()
    }

    /// The words in a body that leaves out so many `frozen` weights.
    fn body_len(&self, frozen: usize) -> u64 {
        let stored =
            |&len: &u32| len - if self.omits_from(len as usize) { frozen as u32 } else { 0 };
        Self::WORDS as u64 + self.lengths.iter().map(stored).map(u64::from).sum::<u64>()
    }

    fn check(&self, job: &Job) -> Result<()> {
        let (stored, wanted) = (self.to_words(), Self::of(job, self.position).to_words());
        let mut pairs = stored.iter().zip(&wanted).skip(FREE);
        for (words, message) in FIXED {
            let mut field = pairs.by_ref().take((*words).into());
            if let Some((&stored, &wanted)) = field.find(|(stored, wanted)| stored != wanted) {
                return Err(message.invalid().numbers([stored, wanted]));
            }
        }
        job.check_step(self.position.step)
    }
}

/// The [`FROZEN`] section of a stored checkpoint. One that is not lean has no runs.
#[derive(Clone, Copy, Debug, Default)]
struct FrozenSection {
    /// Its first word.
    start: usize,
    runs: usize,
    /// The weights in all its runs.
    len: usize,
}

impl FrozenSection {
    /// Checks that the section in `words` has runs that are in order among so many `parameters`.
    fn read(words: Range<usize>, parameters: usize, source: &mut impl Source) -> Result<Self> {
        let misplaced =
            || Error::invalid("the checkpoint's frozen weights are not among its weights");
        let bounds = words.len().checked_sub(HASH_WORDS).filter(|bounds| bounds.is_multiple_of(2));
        let runs = bounds.ok_or_else(misplaced)? / 2;
        let (mut section, mut end) = (Self { start: words.start, runs, len: 0 }, 0);
        for index in 0..runs {
            let run = section.run(index, source)?;
            if run.start < end || run.is_empty() || run.end > parameters {
                return Err(misplaced());
            }
            section.len += run.len();
            end = run.end;
        }
        Ok(section)
    }

    fn run(&self, index: usize, source: &mut impl Source) -> Result<Range<usize>> {
        let [start, end] = source.words(self.start + HASH_WORDS + 2 * index)?;
        Ok(start as usize..end as usize)
    }

    /// Fails unless `weights` have the values that were left out.
    fn check(&self, weights: &[f32], source: &mut impl Source) -> Result<()> {
        let mut hash = FrozenHash::default();
        for index in 0..self.runs {
            hash.add(weights.get(self.run(index, source)?).unwrap_or_default());
        }
        if self.runs > 0 && hash.finish() != source.words(self.start)? {
            return Err(Error::invalid(
                "the checkpoint leaves out its frozen weights, and is of a run with other ones",
            ));
        }
        Ok(())
    }
}

/// The SHA-256 of frozen weights, as words.
#[derive(Default)]
struct FrozenHash(Sha256);

impl FrozenHash {
    fn add(&mut self, weights: &[f32]) {
        self.0.update(bytemuck::cast_slice::<f32, u8>(weights));
    }

    fn finish(&mut self) -> [u32; HASH_WORDS] {
        Words::of(&self.0.finalize_reset()).record(0)
    }
}

/// What a stored checkpoint says that it holds, whether it is in memory or in flash.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contents {
    header: Header,
    frozen: FrozenSection,
    #[cfg(feature = "alloc")]
    schedule: Schedule,
}

impl Contents {
    pub(super) fn read(sections: Sections, source: &mut impl Source) -> Result<Self> {
        let (header, body_len) = (Header::from_words(source.words(0)?), sections.body_len());
        #[cfg(feature = "alloc")]
        let schedule = match sections.clone().find(SCHEDULE, source)? {
            Some(words) => Schedule::decode(source.words(words.start)?)?,
            None => Schedule::constant(),
        };
        let frozen = match sections.find(FROZEN, source)? {
            Some(words) => FrozenSection::read(words, header.parameters(), source)?,
            None => FrozenSection::default(),
        };
        if header.body_len(frozen.len) != body_len as u64 {
            return Err(Error::invalid("the checkpoint's parts do not add up to its length"));
        }
        Ok(Self {
            header,
            frozen,
            #[cfg(feature = "alloc")]
            schedule,
        })
    }

    /// The rows of its run, and the epochs.
    #[cfg(feature = "embedded-storage")]
    pub(super) fn extent(&self) -> [u32; 2] {
        [self.header.rows, self.header.epochs]
    }

    #[inline(always)]
    fn check(&self, job: &Job) -> Result<()> {
        self.header.check(job)?;
        #[cfg(feature = "alloc")]
        self.schedule.check_same(&job.settings.schedule)?;
        Ok(())
    }

    /// [`Checkpoint::restore`].
    pub(super) fn restore(
        &self,
        job: &Job,
        block: &mut [f32],
        source: &mut impl Source,
    ) -> Result<Position> {
        job.check_block(block)?;
        self.check(job)?;
        self.frozen.check(&block[job.weights()], source)?;
        let mut next = Header::WORDS;
        for part in parts(job) {
            next = self.fill(&mut block[part], next, source)?;
        }
        Ok(self.header.position)
    }

    /// Reads a part from the word `next` on, and gives the word after it.
    fn fill(&self, part: &mut [f32], mut next: usize, source: &mut impl Source) -> Result<usize> {
        let runs = if self.header.omits_from(part.len()) { self.frozen.runs } else { 0 };
        let (mut start, len) = (0, part.len());
        for index in 0..=runs {
            let omitted = if index < runs { self.frozen.run(index, source)? } else { len..len };
            let stored = part.get_mut(start..omitted.start).unwrap_or_default();
            source.read(next, bytemuck::cast_slice_mut(stored))?;
            next += stored.len();
            start = omitted.end;
        }
        Ok(next)
    }
}
