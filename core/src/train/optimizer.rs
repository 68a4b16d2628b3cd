//! Optimizers: their settings, and the constants of each step.

use crate::{
    error::{Error, Result},
    kernel::update::Rule,
};

/// How the mean gradient changes the weights.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Optimizer {
    rate: f32,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Sgd { momentum: f32 },
    Adam { beta1: f32, beta2: f32, epsilon: f32 },
}

impl Optimizer {
    /// `w -= rate * g`.
    pub const fn sgd(rate: f32) -> Self {
        Self::sgd_with_momentum(rate, 0.0)
    }

    /// `m = momentum * m + g; w -= rate * m`.
    pub const fn sgd_with_momentum(rate: f32, momentum: f32) -> Self {
        Self { rate, kind: Kind::Sgd { momentum } }
    }

    /// Adam with betas of 0.9 and 0.999, and an epsilon of 1e-8.
    pub const fn adam(rate: f32) -> Self {
        Self::adam_with(rate, 0.9, 0.999, 1e-8)
    }

    /// Adam as in Kingma and Ba's algorithm 1, where epsilon is added after the bias correction.
    pub const fn adam_with(rate: f32, beta1: f32, beta2: f32, epsilon: f32) -> Self {
        Self { rate, kind: Kind::Adam { beta1, beta2, epsilon } }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (positive, fraction) = (|x: f32| x.is_finite() && x > 0.0, |x| (0.0..1.0).contains(&x));
        Err(Error::invalid(match self.kind {
            _ if !positive(self.rate) => "the learning rate must be finite and above zero",
            Kind::Sgd { momentum } if !fraction(momentum) => {
                "the momentum must be at least 0 and below 1"
            }
            Kind::Adam { beta1, beta2, .. } if !(fraction(beta1) && fraction(beta2)) => {
                "Adam's betas must be at least 0 and below 1"
            }
            Kind::Adam { epsilon, .. } if !positive(epsilon) => {
                "Adam's epsilon must be finite and above zero"
            }
            _ => return Ok(()),
        }))
    }

    /// How many numbers it keeps for each weight.
    pub(super) fn moments(&self) -> usize {
        match self.kind {
            Kind::Sgd { momentum } => usize::from(momentum != 0.0),
            Kind::Adam { .. } => 2,
        }
    }

    /// The constants of the update that follows `steps` earlier ones.
    pub(super) fn rule(&self, steps: u32) -> Rule {
        let rate = self.rate;
        match self.kind {
            Kind::Sgd { momentum: 0.0 } => Rule::Plain { rate },
            Kind::Sgd { momentum } => Rule::Momentum { rate, momentum },
            Kind::Adam { beta1, beta2, epsilon } => {
                let [first, second] =
                    [beta1, beta2].map(|beta| 1.0 - power(beta.into(), steps + 1));
                let root = libm::sqrt(second);
                let rate = (f64::from(rate) * root / first) as f32;
                Rule::Adam { rate, beta1, beta2, epsilon: (f64::from(epsilon) * root) as f32 }
            }
        }
    }
}

/// By squaring, since `powi` is free to round differently on each target.
fn power(mut base: f64, mut exponent: u32) -> f64 {
    let mut result = 1.0;
    while exponent > 0 {
        result *= if exponent % 2 == 1 { base } else { 1.0 };
        (base, exponent) = (base * base, exponent / 2);
    }
    result
}
