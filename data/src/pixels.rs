//! How an image becomes a row: its size, its layout and its normalisation.

use serde::{Deserialize, Serialize};
use tallygrad_core::train::Scaling;

/// A row is an image's bytes, and the normalisation is the model's scaling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pixels {
    pub height: usize,
    pub width: usize,
    pub layout: Layout,
    /// For each channel, of values from 0 to 1. There are one or three.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
}

/// The order of a row's axes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Chw,
    Hwc,
}

impl Pixels {
    pub fn channels(&self) -> usize {
        self.mean.len()
    }

    /// The features in a row.
    pub fn len(&self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.channels())
    }

    /// Whether it can be applied, and gives rows of so many `features`.
    pub fn is_sound(&self, features: usize) -> bool {
        matches!((self.mean.len(), self.std.len()), (1, 1) | (3, 3))
            && self.len() == features
            && self.mean.iter().all(|mean| (255.0 * mean).is_finite())
            && self.std.iter().all(|&std| std > 0.0 && (255.0 * std).is_normal())
    }

    /// The shift and the divisor of each byte in a row.
    pub fn steps(&self) -> impl Iterator<Item = (f32, f32)> + Clone + '_ {
        let run = if self.layout == Layout::Chw { self.height * self.width } else { 1 };
        let channels = (0..self.len()).map(move |at| at / run % self.channels());
        channels.map(|channel| (255.0 * self.mean[channel], 255.0 * self.std[channel]))
    }

    pub fn scaling(&self) -> Scaling<'static> {
        let divisor = 255.0 * self.std[0];
        if self.steps().all(|step| step == (0.0, divisor)) {
            return Scaling::Divide(divisor);
        }
        let (shifts, divisors): (Vec<_>, Vec<_>) = self.steps().unzip();
        Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() }
    }
}
