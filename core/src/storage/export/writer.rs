//! Writing an export, on a host with an allocator.

use alloc::vec::Vec;

use super::{ENVELOPE, Export, HEADER};
use crate::{
    envelope::{Outline, Words, halves},
    error::{Error, Result},
    program::Program,
    train::{Job, Scaling, Settings},
};

/// Collects the parts of an [`Export`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ExportWriter<'a> {
    training: &'a Program<'a>,
    settings: Settings,
    prediction: Option<&'a Program<'a>>,
    scaling: Option<&'a Scaling<'a>>,
    weights: &'a [f32],
    /// The lengths of the block, of the tables and of the largest outfeed item.
    sizes: [usize; 4],
}

impl<'a> ExportWriter<'a> {
    /// An export of only the training program and the settings that fix the weights.
    pub fn new(training: &'a Program<'a>, settings: Settings) -> Self {
        Self { training, settings, prediction: None, scaling: None, weights: &[], sizes: [0; 4] }
    }

    /// Adds the program that predicts.
    pub fn prediction(self, prediction: &'a Program<'a>) -> Self {
        Self { prediction: Some(prediction), ..self }
    }

    /// Adds the input scaling.
    pub fn scaling(self, scaling: &'a Scaling<'a>) -> Self {
        Self { scaling: Some(scaling), ..self }
    }

    /// Adds the first weights.
    pub fn weights(self, weights: &'a [f32]) -> Self {
        Self { weights, ..self }
    }

    /// Records the memory of `job`, for [`Export::needs`].
    pub fn planned(self, job: &Job) -> Self {
        let replicas = job.batches.replicas as usize;
        let operands = replicas * (job.columns.types(0).len() + 3);
        // A progress item has two arrays. Each machine has at most two waiters: the device and one more.
        let short = replicas.max(2 + job.consumers());
        Self { sizes: [job.block_len(), operands, short, job.item_len()], ..self }
    }

    /// The export's bytes. Fails with `InvalidArgument` where [`Export::load`] would.
    pub fn encode(&self) -> Result<Vec<u8>> {
        if let Some(Scaling::PerFeature { shifts, divisors }) = self.scaling
            && shifts.len() != divisors.len()
        {
            return Err(Error::invalid("the scaling needs a divisor for each shift"));
        }
        let scaling = self.scaling.map(Scaling::numbers).unwrap_or_default();
        let programs = [Some(self.training), self.prediction]
            .map(|program| Words::of(program.map_or(&[], Program::as_bytes)));
        let lengths = [programs[0].len(), programs[1].len(), scaling.len(), self.weights.len()];
        // A batch of more rows than there can be is the whole data set either way.
        let word = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let Settings { epochs, batch, replicas, seed, fingerprint, optimizer, .. } = self.settings;
        let parts =
            self.training.parts() | self.prediction.map_or(0, Program::parts) | optimizer.parts();
        let body = self
            .sizes
            .map(word)
            .into_iter()
            .chain([parts, epochs, word(batch), replicas])
            .chain([seed, fingerprint].into_iter().flat_map(halves))
            .chain(optimizer.encode())
            .chain(lengths.map(word))
            .chain(programs.into_iter().flat_map(|program| program.iter(0)))
            .chain(scaling.iter().chain(self.weights).map(|number| number.to_bits()));
        let bytes = ENVELOPE.sealed(Outline::plain(HEADER + lengths.iter().sum::<usize>()), body);
        Export::load(&bytes)?;
        Ok(bytes)
    }
}
