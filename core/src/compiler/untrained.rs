//! Tells first weights from trained ones, by their values alone.
//!
//! [`Parameters::initialise`] makes each tensor constant, or `limit * u` with `u` a multiple of
//! 2^-23 that the seed and the name fix. A step of training leaves neither pattern.

use alloc::{collections::BTreeSet, vec::Vec};

use super::parameters::{Parameter, Parameters, glorot, key};

/// The seeds that are tried one by one, for tensors whose limit is not known.
const SEEDS: u64 = 10_000;
/// About one trained weight in three is a multiple of the step by chance, so it takes many.
const FEWEST_MULTIPLES: usize = 32;
/// The limit of [`Builder::embedding`](super::Builder::embedding).
const EMBEDDING: f32 = 0.05;

type Tensor<'a> = (&'a Parameter, &'a [f32]);

impl Parameters {
    /// Whether `weights` are what [`Parameters::initialise`] gives for some seed. In doubt, they
    /// are not.
    pub(crate) fn are_initial(&self, weights: &[f32]) -> bool {
        if weights.len() != self.elements() {
            return false;
        }
        let tensors = || self.iter().map(|it| (it, &weights[it.range.clone()]));
        let varies = |(_, values): &Tensor| values.iter().any(|value| *value != values[0]);
        let drawn = Vec::from_iter(tensors().filter(varies));
        if drawn.is_empty() {
            // Constants other than zero may have been set by hand.
            let is_first = |seed, (it, values): Tensor| {
                let first = glorot(&it.shape) * key(seed, &it.name).signed_unit(0);
                values.iter().all(|&value| value == 0.0) || values == [first]
            };
            return (0..SEEDS).any(|seed| tensors().all(|tensor| is_first(seed, tensor)));
        }
        are_multiples(&drawn) || (0..SEEDS).any(|seed| drawn.iter().all(|it| is_from(seed, it)))
    }
}

/// Whether each tensor is made of the steps of a limit that the layers use, whatever the seed.
fn are_multiples(tensors: &[Tensor]) -> bool {
    const STEPS: f32 = (1 << 23) as f32;
    let fits = |(parameter, values): &Tensor| {
        [glorot(&parameter.shape), EMBEDDING].into_iter().any(|limit| {
            values.iter().all(|&value| {
                let steps = libm::round(f64::from(value) / f64::from(limit) * f64::from(STEPS));
                value.abs() <= limit && value == limit * (steps as f32 / STEPS)
            })
        })
    };
    let some = tensors.iter().flat_map(|(_, values)| values.iter().take(2 * FEWEST_MULTIPLES));
    let distinct = BTreeSet::from_iter(some.map(|value| value.abs().to_bits()));
    distinct.len() >= FEWEST_MULTIPLES && tensors.iter().all(fits)
}

/// Whether a tensor is this seed's numbers, times any limit.
fn is_from(seed: u64, (parameter, values): &Tensor) -> bool {
    let key = key(seed, &parameter.name);
    let limit = f64::from(values[0]) / f64::from(key.signed_unit(0));
    values.iter().zip(0..).all(|(&value, at)| {
        let error = f64::from(value) - limit * f64::from(key.signed_unit(at));
        error.abs() <= f64::from(value.abs() * 2.0 * f32::EPSILON)
    })
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;
    use crate::compiler::Init;

    fn first(tensors: &[([usize; 2], Init)], seed: u64) -> (Parameters, Vec<f32>) {
        let mut parameters = Parameters::new();
        for (name, &(shape, init)) in ["a", "b", "c"].into_iter().zip(tensors) {
            parameters.add(name, shape, init).unwrap();
        }
        let mut weights = vec![0.0; parameters.elements()];
        parameters.initialise(seed, &mut weights).unwrap();
        (parameters, weights)
    }

    #[test]
    fn first_weights_are_known_and_the_smallest_training_shows() {
        let ones = ([1, 3], Init::Constant(1.0));
        for (tensors, seed) in [
            (&[([9, 7], Init::Glorot), ([5, 2], Init::Uniform(EMBEDDING)), ones][..], u64::MAX),
            (&[([2, 1], Init::Glorot), ones], 1234),
            (&[([4, 4], Init::Uniform(0.123)), ([1, 1], Init::Uniform(3.0))], 42),
            (&[([1, 1], Init::Glorot), ([1, 1], Init::Constant(0.0))], 7),
            (&[([3, 2], Init::Constant(0.0))], 0),
        ] {
            let (parameters, mut weights) = first(tensors, seed);
            assert!(parameters.are_initial(&weights), "{tensors:?}");
            // Only one tensor is trained, so the constant ones stay so.
            let trained = parameters.get("a").unwrap().range.clone();
            weights[trained].iter_mut().for_each(|weight| *weight += 1e-5);
            assert!(!parameters.are_initial(&weights), "{tensors:?}");
        }
    }

    #[test]
    fn weights_that_were_set_by_hand_are_not_first_ones() {
        let (parameters, _) = first(&[([2, 2], Init::Glorot), ([1, 1], Init::Glorot)], 0);
        for weights in [[1.0, 0.0, 0.0, 1.0, 0.0], [1.0; 5], [0.0, 0.0, 0.0, 0.0, 2.0]] {
            assert!(!parameters.are_initial(&weights), "{weights:?}");
        }
    }
}
