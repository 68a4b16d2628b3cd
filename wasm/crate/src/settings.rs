//! The settings that fix a run's weights, as `src/settings.ts` passes them.

use alloc::vec::Vec;

use tallygrad_core::train::{Optimizer, Scaling, Settings};

use crate::{
    call::{Argument, Call, List, Result},
    host,
};

impl Argument<'_> for Optimizer {
    /// The norm to clip to, the rate, and then the momentum of SGD, or both betas, epsilon and the
    /// decay of Adam.
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        Ok(match *List::pull(call)? {
            [clip, rate, momentum] => Self::sgd_with_momentum(rate, momentum).clipped(clip),
            [clip, rate, beta1, beta2, epsilon, decay] => {
                Self::adamw_with(rate, beta1, beta2, epsilon, decay).clipped(clip)
            }
            _ => unreachable!("there is no other optimizer"),
        })
    }
}

impl Argument<'_> for Settings {
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        host::spread();
        let settings = Self::new(Argument::pull(call)?).batch(Argument::pull(call)?);
        let settings = settings.epochs(Argument::pull(call)?).replicas(Argument::pull(call)?);
        Ok(settings.seed(Argument::pull(call)?))
    }
}

impl Argument<'_> for Scaling<'static> {
    /// The shifts and the divisors, or nothing and one divisor.
    #[inline(always)]
    fn pull(call: &Call) -> Result<Self> {
        host::spread();
        Ok(match Option::<Vec<f32>>::pull(call)? {
            Some(shifts) => {
                Self::PerFeature { shifts: shifts.into(), divisors: Vec::pull(call)?.into() }
            }
            None => Self::Divide(f32::pull(call)?),
        })
    }
}
