//! How the learning rate changes in the course of a run.

use core::f32::consts::FRAC_PI_2;

use super::optimizer::power;
use crate::error::{Error, Result};

/// What the optimizer's rate is multiplied by in each step. AdamW's decay follows the rate.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Schedule {
    warm_up: u32,
    decay: Decay,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Decay {
    None,
    Cosine { epochs: Option<u32> },
    Step { epochs: u32, factor: f32 },
}

impl Schedule {
    /// The rate stays as it is.
    pub const fn constant() -> Self {
        Self { warm_up: 0, decay: Decay::None }
    }

    /// After any warm-up, the rate falls along half a cosine, to reach zero after so many `epochs`,
    /// or with `None` after the run's. Give the number if a shorter run is to be resumed.
    pub fn cosine(epochs: impl Into<Option<u32>>) -> Self {
        Self { warm_up: 0, decay: Decay::Cosine { epochs: epochs.into() } }
    }

    /// The rate is multiplied by `factor` each time that so many `epochs` have passed.
    pub const fn step(epochs: u32, factor: f32) -> Self {
        Self { warm_up: 0, decay: Decay::Step { epochs, factor } }
    }

    /// The rate first rises in a line: the first step has `1 / steps` of it, and step `steps` all.
    pub const fn warm_up(self, steps: u32) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// This schedule with its length, if it suits the run.
    pub(crate) fn fitted(mut self, all: u32, steps_per_epoch: u32) -> Result<Self> {
        match &mut self.decay {
            Decay::Cosine { epochs } => {
                let epochs = *epochs.get_or_insert(all);
                let steps = u64::from(epochs) * u64::from(steps_per_epoch);
                if epochs < all {
                    let message =
                        "the cosine reaches a rate of zero after {} epochs, but the run has {}";
                    return Err(Error::invalid(message).numbers([epochs, all]));
                }
                if u64::from(self.warm_up) >= steps {
                    let message = "a warm-up of {} steps leaves none of the {} for the cosine";
                    return Err(Error::invalid(message).numbers([self.warm_up.into(), steps]));
                }
            }
            &mut Decay::Step { epochs, factor }
                if !(epochs > 0 && factor > 0.0 && factor <= 1.0) =>
            {
                let message =
                    "a step schedule needs at least one epoch, and a factor above 0 and at most 1";
                return Err(Error::invalid(message));
            }
            _ => {}
        }
        Ok(self)
    }

    /// The factor of a fitted schedule at a `step` from 0.
    pub(crate) fn factor(&self, step: u32, steps_per_epoch: u32) -> f64 {
        let rise = ((f64::from(step) + 1.0) / f64::from(self.warm_up.max(1))).min(1.0);
        rise * match self.decay {
            Decay::Cosine { epochs: Some(epochs) } => {
                let span = f64::from(epochs) * f64::from(steps_per_epoch) - f64::from(self.warm_up);
                let left = 1.0 - f64::from(step.saturating_sub(self.warm_up)) / span;
                // It is `(1 + cos(pi * done)) / 2`, in a form that keeps its digits near the end.
                power(libm::sinf(FRAC_PI_2 * left as f32).into(), 2)
            }
            Decay::Step { epochs, factor } => power(factor.into(), step / steps_per_epoch / epochs),
            _ => 1.0,
        }
    }

    /// A fitted schedule's words in a checkpoint. A constant one has none.
    pub(crate) fn encode(&self) -> Option<[u32; 4]> {
        let (kind, epochs, factor) = match self.decay {
            Decay::None if self.warm_up == 0 => return None,
            Decay::None => (0, 0, 0.0),
            Decay::Cosine { epochs } => (1, epochs.unwrap_or(0), 0.0),
            Decay::Step { epochs, factor } => (2, epochs, factor),
        };
        Some([kind, self.warm_up, epochs, factor.to_bits()])
    }

    pub(crate) fn decode([kind, warm_up, epochs, factor]: [u32; 4]) -> Result<Self> {
        let schedule = match kind {
            0 => Self::constant(),
            1 => Self::cosine(epochs),
            2 => Self::step(epochs, f32::from_bits(factor)),
            _ => return Err(Error::invalid("the checkpoint's schedule needs a later release")),
        };
        Ok(schedule.warm_up(warm_up))
    }

    /// Fails unless this schedule, a checkpoint's, is the one that is `wanted`.
    pub(crate) fn check_same(&self, wanted: &Self) -> Result<()> {
        Err(match (self.decay, wanted.decay) {
            _ if self == wanted => return Ok(()),
            (Decay::Cosine { epochs: Some(had) }, Decay::Cosine { epochs: Some(has) })
                if had != has =>
            {
                Error::invalid("the checkpoint is of a run with a cosine over {} epochs, not {}")
                    .numbers([had, has])
            }
            _ => Error::invalid("the checkpoint is of a run with another schedule or warm-up"),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    fn factors(schedule: Schedule) -> Vec<f64> {
        let schedule = schedule.fitted(3, 2).unwrap();
        assert_eq!(
            schedule.encode().map_or(schedule, |it| Schedule::decode(it).unwrap()),
            schedule
        );
        (0..6).map(|step| (schedule.factor(step, 2) * 1e4).round() / 1e4).collect()
    }

    #[test]
    fn each_schedule_has_its_textbook_factors() {
        assert_eq!(factors(Schedule::constant()), [1.0; 6]);
        assert_eq!(factors(Schedule::constant().warm_up(4)), [0.25, 0.5, 0.75, 1.0, 1.0, 1.0]);
        assert_eq!(factors(Schedule::cosine(None)), [1.0, 0.933, 0.75, 0.5, 0.25, 0.067]);
        assert_eq!(factors(Schedule::cosine(3).warm_up(2)), [0.5, 1.0, 1.0, 0.8536, 0.5, 0.1464]);
        assert_eq!(factors(Schedule::step(1, 0.5)), [1.0, 1.0, 0.5, 0.5, 0.25, 0.25]);
    }

    #[test]
    fn one_that_does_not_suit_the_run_is_refused() {
        let (cosine, step) = (Schedule::cosine, Schedule::step);
        for bad in [cosine(2), cosine(3).warm_up(6), step(0, 0.5), step(1, 0.0), step(1, f32::NAN)]
        {
            assert!(bad.fitted(3, 2).is_err(), "{bad:?}");
        }
    }
}
