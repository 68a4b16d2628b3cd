//! Writing an export, on a host with an allocator.

use alloc::vec::Vec;

use super::{ENVELOPE, Export, HEADER};
use crate::{
    envelope::{Words, halves},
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
    block_len: usize,
}

impl<'a> ExportWriter<'a> {
    /// An export of only the training program and the settings that fix the weights.
    pub fn new(training: &'a Program<'a>, settings: Settings) -> Self {
        Self { training, settings, prediction: None, scaling: None, weights: &[], block_len: 0 }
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

    /// Records the memory of `job`, for [`Export::block_len`].
    pub fn planned(self, job: &Job) -> Self {
        Self { block_len: job.block_len(), ..self }
    }

    /// The export's bytes. Fails with `InvalidArgument` where [`Export::load`] would.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let scaling = match self.scaling {
            None => Vec::new(),
            Some(Scaling::Divide(divisor)) => [*divisor].into(),
            Some(Scaling::PerFeature { shifts, divisors }) if shifts.len() == divisors.len() => {
                [&shifts[..], divisors].concat()
            }
            Some(_) => return Err(Error::invalid("the scaling needs a divisor for each shift")),
        };
        let programs = [Some(self.training), self.prediction]
            .map(|program| Words::of(program.map_or(&[], Program::as_bytes)));
        let parts = [programs[0].len(), programs[1].len(), scaling.len(), self.weights.len()];
        // A batch of more rows than there can be is the whole data set either way.
        let word = |number: usize| u32::try_from(number).unwrap_or(u32::MAX);
        let Settings { epochs, batch, replicas, seed, fingerprint, optimizer, .. } = self.settings;
        let body = [word(self.block_len), epochs, word(batch), replicas]
            .into_iter()
            .chain([seed, fingerprint].into_iter().flat_map(halves))
            .chain(optimizer.encode())
            .chain(parts.map(word))
            .chain(programs.into_iter().flat_map(|program| program.iter(0)))
            .chain(scaling.iter().chain(self.weights).map(|number| number.to_bits()));
        let bytes = ENVELOPE.sealed(HEADER + parts.iter().sum::<usize>(), body);
        Export::load(&bytes)?;
        Ok(bytes)
    }
}
