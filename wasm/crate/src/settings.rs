//! The settings that fix a run's weights, as `src/settings.ts` passes them.

use alloc::vec::Vec;

use tallygrad_core::train::{Optimizer, Scaling, Settings};

use crate::failure::{Result, invalid};

/// `words` are the norm to clip to or NaN, the rate, and then the momentum of SGD, or both betas,
/// epsilon and the decay of Adam.
pub fn optimizer(words: &[f32]) -> Result<Optimizer> {
    let optimizer = match *words {
        [_, rate, momentum] => Optimizer::sgd_with_momentum(rate, momentum),
        [_, rate, b1, b2, epsilon, decay] => Optimizer::adamw_with(rate, b1, b2, epsilon, decay),
        _ => return Err(invalid("there is no such optimizer")),
    };
    Ok(if words[0].is_nan() { optimizer } else { optimizer.clipped(words[0]) })
}

/// `counts` are the batch, the epochs and the replicas.
pub fn settings(words: &[f32], counts: &[u32], seed: u64) -> Result<Settings> {
    let settings = Settings::new(optimizer(words)?).batch(counts[0] as usize);
    Ok(settings.epochs(counts[1]).replicas(counts[2]).seed(seed))
}

/// With no shifts, there is one divisor.
pub fn scaling(shifts: Option<Vec<f32>>, divisors: Vec<f32>) -> Scaling<'static> {
    match shifts {
        Some(shifts) => Scaling::PerFeature { shifts: shifts.into(), divisors: divisors.into() },
        None => Scaling::Divide(divisors[0]),
    }
}
