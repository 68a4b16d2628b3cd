//! The one encoding of a run's state, for every host to store. `docs/formats.md` specifies it.

use core::ops::Range;

use crate::{
    envelope::{Envelope, Outline, Words, halves, whole},
    error::{Error, Message, Result},
    train::{Job, Optimizer, Position, Settings, layout::Region},
};

pub(crate) const ENVELOPE: Envelope = Envelope {
    magic: *b"TGCK",
    newest: 2,
    tags: &[],
    foreign: Message::new("it is not a tallygrad checkpoint"),
    unreadable: Message::new(
        "the checkpoint has format version {}, but this release reads 1 to {}",
    ),
};

/// The step, the loss and the epochs, which may differ between a checkpoint and a job.
const FREE: usize = 4;
/// The settings and sizes that may not. Each has its number of words, and the error if they differ.
const FIXED: &[(u8, Message)] = &[
    (1, Message::new("the checkpoint is of a run on {} rows, not {}")),
    (1, Message::new("the checkpoint is of a run with batches of {}, not {}")),
    (1, Message::new("the checkpoint is of a run with {} replicas, not {}")),
    (2, Message::new("the checkpoint is of a run with another seed")),
    (1, Message::new("the checkpoint is of a run on other data")),
    (1, Message::new("the checkpoint is of a run with another model or other first weights")),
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
pub(crate) const HEADER: usize = FREE + 12 + Optimizer::WORDS;

/// The weights, the optimizer's state, the position and the settings of a run, read in place.
#[derive(Clone, Copy, Debug)]
pub struct Checkpoint<'a> {
    body: Words<'a>,
}

fn state(job: &Job) -> [Range<usize>; 4] {
    [(Region::Weights, 0), (Region::Moments, 0), (Region::Moments, 1), (Region::Counts, 0)]
        .map(|(region, index)| job.layout.piece(region, index))
}

fn body_words(job: &Job) -> usize {
    HEADER + state(job).iter().map(Range::len).sum::<usize>()
}

fn header(job: &Job, Position { step, loss }: Position) -> impl Iterator<Item = u32> + use<> {
    let (settings, batches, mut words) = (&job.settings, job.batches, [0; HEADER]);
    let parts: [&[u32]; _] = [
        &[step],
        &halves(loss.to_bits()),
        &[settings.epochs, batches.rows, batches.batch, batches.replicas],
        &halves(settings.seed),
        &halves(settings.fingerprint),
        &settings.optimizer.encode(),
        &[job.totals.hash],
        &state(job).map(|range| range.len() as u32),
    ];
    let mut len = 0;
    for part in parts {
        words[len..][..part.len()].copy_from_slice(part);
        len += part.len();
    }
    words.into_iter()
}

impl<'a> Checkpoint<'a> {
    /// The bytes in each checkpoint of `job`.
    pub fn encoded_len(job: &Job) -> usize {
        Outline::plain(body_words(job)).sealed_len()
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
        job.check_block(block)?;
        let state =
            state(job).into_iter().flat_map(|range| &block[range]).map(|word| word.to_bits());
        ENVELOPE.seal(Outline::plain(body_words(job)), header(job, position).chain(state), write)
    }

    /// Checks that `bytes` start with a whole, unaltered checkpoint of this format version. Fails
    /// with `InvalidArgument`, and says what is wrong, if they do not.
    pub fn load(bytes: &'a [u8]) -> Result<Self> {
        let body = ENVELOPE.open(bytes)?.body;
        check_parts(body, body.len()).map(|()| Self { body })
    }

    /// Where its run was.
    pub fn position(&self) -> Position {
        let [step, loss @ ..] = self.body.record::<3>(0);
        Position { step, loss: f64::from_bits(whole(loss)) }
    }

    /// The settings that fixed its run's weights. The others have their defaults.
    pub fn settings(&self) -> Settings {
        let [epochs, _, batch, replicas] = self.body.record(FREE - 1);
        let [seed, fingerprint] = [3, 5].map(|at| whole(self.body.record(FREE + at)));
        let settings = Settings::new(Optimizer::decode(self.body.record(FREE + 7)));
        settings
            .epochs(epochs)
            .batch(batch as usize)
            .replicas(replicas)
            .seed(seed)
            .fingerprint(fingerprint)
    }

    /// The weights, in name order.
    pub fn weights(&self) -> impl Iterator<Item = f32> + use<'a> {
        let [len] = self.body.record(HEADER - 4);
        self.body.iter(HEADER).take(len as usize).map(f32::from_bits)
    }

    /// Copies the weights and the optimizer's state into a job's `block`, and gives the position to
    /// pass to [`Coordinator::resume`](crate::train::Coordinator::resume). The job may have other devices
    /// and more epochs. Any other difference fails with its name, and leaves the block as it was.
    pub fn restore(&self, job: &Job, block: &mut [f32]) -> Result<Position> {
        let mut words = self.body.iter(HEADER);
        restore(self.body, job, block, || Ok(words.next().unwrap_or(0)))
    }

    /// Fails as [`Checkpoint::restore`] would if the checkpoint is not of this job.
    pub fn check(&self, job: &Job) -> Result<()> {
        check(self.body, job).map(drop)
    }
}

/// Checks a checkpoint's `header` against the `words` in its body.
pub(crate) fn check_parts(header: Words<'_>, words: usize) -> Result<()> {
    let parts: u64 = header.record::<4>(HEADER - 4).into_iter().map(u64::from).sum();
    if HEADER as u64 + parts != words as u64 {
        return Err(Error::invalid("the checkpoint's parts do not add up to its length"));
    }
    Ok(())
}

/// [`Checkpoint::restore`], where `next` gives the words after the `stored` header.
pub(crate) fn restore(
    stored: Words<'_>,
    job: &Job,
    block: &mut [f32],
    mut next: impl FnMut() -> Result<u32>,
) -> Result<Position> {
    job.check_block(block)?;
    let position = check(stored, job)?;
    for at in state(job).into_iter().flatten() {
        block[at] = f32::from_bits(next()?);
    }
    Ok(position)
}

fn check(stored: Words<'_>, job: &Job) -> Result<Position> {
    let mut pairs = stored.iter(0).zip(header(job, Position::default())).skip(FREE);
    for (words, message) in FIXED {
        if let Some((stored, wanted)) =
            pairs.by_ref().take((*words).into()).find(|(stored, wanted)| stored != wanted)
        {
            return Err(message.invalid().numbers([stored, wanted]));
        }
    }
    let position = Checkpoint { body: stored }.position();
    job.check_step(position.step).map(|()| position)
}
