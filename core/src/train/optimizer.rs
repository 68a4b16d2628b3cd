//! Optimizers: their settings, and the constants of each step.

use crate::{
    error::{Error, Result},
    kernel::update::Rule,
    parts,
};

/// How the mean gradient changes the weights.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Optimizer {
    rate: f32,
    kind: Method,
    /// Infinite if there is no clipping.
    clip: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
enum Method {
    Sgd { momentum: f32 },
    Adam { beta1: f32, beta2: f32, epsilon: f32, decay: f32 },
}

impl Optimizer {
    /// `w -= rate * g`.
    pub const fn sgd(rate: f32) -> Self {
        Self::sgd_with_momentum(rate, 0.0)
    }

    /// `m = momentum * m + g; w -= rate * m`.
    pub const fn sgd_with_momentum(rate: f32, momentum: f32) -> Self {
        Self { rate, kind: Method::Sgd { momentum }, clip: f32::INFINITY }
    }

    /// Adam with betas of 0.9 and 0.999, and an epsilon of 1e-8.
    pub const fn adam(rate: f32) -> Self {
        Self::adam_with(rate, 0.9, 0.999, 1e-8)
    }

    /// Adam as in Kingma and Ba's algorithm 1, where epsilon is added after the bias correction.
    pub const fn adam_with(rate: f32, beta1: f32, beta2: f32, epsilon: f32) -> Self {
        Self::adamw_with(rate, beta1, beta2, epsilon, 0.0)
    }

    /// [`Optimizer::adam`] with decoupled weight decay: each update begins with `w *= 1 - rate * decay`.
    pub const fn adamw(rate: f32, decay: f32) -> Self {
        Self::adamw_with(rate, 0.9, 0.999, 1e-8, decay)
    }

    /// [`Optimizer::adam_with`] with decoupled weight decay.
    pub const fn adamw_with(rate: f32, beta1: f32, beta2: f32, epsilon: f32, decay: f32) -> Self {
        Self { rate, kind: Method::Adam { beta1, beta2, epsilon, decay }, clip: f32::INFINITY }
    }

    /// Scales each step's mean gradient down, if need be, so that its norm over all trained tensors
    /// is at most `norm`.
    #[must_use]
    pub const fn clipped(self, norm: f32) -> Self {
        Self { clip: norm, ..self }
    }

    /// The same with its rate times `factor`.
    #[cfg(feature = "alloc")]
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { rate: (f64::from(self.rate) * factor) as f32, ..self }
    }

    pub(crate) fn clips(&self) -> bool {
        self.clip.is_finite()
    }

    /// What a sum of gradients is divided by: their `weight`, or more if the mean is then too long.
    /// `squares` is the square of the sum's norm.
    pub(crate) fn divisor(&self, weight: f32, squares: f64) -> f32 {
        weight.max((libm::sqrt(squares) / f64::from(self.clip)) as f32)
    }

    pub(crate) const WORDS: usize = 7;

    pub(crate) fn encode(&self) -> [u32; Self::WORDS] {
        let (kind, numbers) = match self.kind {
            Method::Sgd { momentum } => (0, [momentum, 0.0, 0.0, 0.0]),
            Method::Adam { beta1, beta2, epsilon, decay } => (1, [beta1, beta2, epsilon, decay]),
        };
        let [momentum, beta2, epsilon, decay] = numbers.map(f32::to_bits);
        [kind, self.rate.to_bits(), self.clip.to_bits(), momentum, beta2, epsilon, decay]
    }

    pub(crate) fn decode([kind, numbers @ ..]: [u32; Self::WORDS]) -> Self {
        let [rate, clip, momentum, beta2, epsilon, decay] = numbers.map(f32::from_bits);
        let kind = match kind {
            0 => Method::Sgd { momentum },
            _ => Method::Adam { beta1: momentum, beta2, epsilon, decay },
        };
        Self { rate, kind, clip }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (positive, fraction) = (|x: f32| x > 0.0 && x <= f32::MAX, |x| (0.0..1.0).contains(&x));
        Err(Error::invalid(match self.kind {
            _ if !positive(self.rate) => "the learning rate must be finite and above zero",
            Method::Sgd { momentum } if !fraction(momentum) => {
                "the momentum must be at least 0 and below 1"
            }
            Method::Adam { beta1, beta2, .. } if !(fraction(beta1) && fraction(beta2)) => {
                "Adam's betas must be at least 0 and below 1"
            }
            Method::Adam { epsilon, .. } if !positive(epsilon) => {
                "Adam's epsilon must be finite and above zero"
            }
            Method::Adam { decay, .. } if !fraction(self.rate * decay) => {
                "the weight decay must be at least 0 and below 1 / rate"
            }
            _ if self.clip <= 0.0 || self.clip.is_nan() => "the clipping norm must be above zero",
            _ => return Ok(()),
        }))
    }

    /// How many numbers it keeps for each weight.
    pub(crate) fn moments(&self) -> usize {
        match self.kind {
            Method::Sgd { momentum } => usize::from(momentum != 0.0),
            Method::Adam { .. } => 2,
        }
    }

    /// The parts of the core that it needs.
    pub(crate) fn parts(&self) -> u32 {
        let clipping = if self.clips() { parts::CLIPPING } else { 0 };
        clipping | if matches!(self.kind, Method::Adam { .. }) { parts::ADAM } else { 0 }
    }

    /// The constants of the update that follows `steps` earlier ones. It must need only `PARTS`.
    pub(crate) fn rule<const PARTS: u32>(&self, steps: u32) -> Rule {
        let rate = self.rate;
        match self.kind {
            Method::Adam { .. } if !parts::has(PARTS, parts::ADAM) => Rule::Plain { rate },
            Method::Sgd { momentum: 0.0 } => Rule::Plain { rate },
            Method::Sgd { momentum } => Rule::Momentum { rate, momentum },
            Method::Adam { beta1, beta2, epsilon, decay } => {
                let [first, second] =
                    [beta1, beta2].map(|beta| 1.0 - power(beta.into(), steps.saturating_add(1)));
                let (root, keep) = (libm::sqrt(second), 1.0 - rate * decay);
                let rate = (f64::from(rate) * root / first) as f32;
                Rule::Adam { rate, beta1, beta2, epsilon: (f64::from(epsilon) * root) as f32, keep }
            }
        }
    }
}

/// By squaring, since `powi` is free to round differently on each target.
pub(super) fn power(mut base: f64, mut exponent: u32) -> f64 {
    let mut result = 1.0;
    while exponent > 0 {
        result *= if exponent % 2 == 1 { base } else { 1.0 };
        (base, exponent) = (base * base, exponent / 2);
    }
    result
}
