//! Optimizer steps, with the division that turns the sum into a mean done in the same pass.

use crate::{
    Isa, dispatch,
    lanes::{Divisor, Lanes, Scalar},
};

/// One step's constants.
#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// `w -= rate * g`
    Plain { rate: f32 },
    /// `m = momentum * m + g; w -= rate * m`
    Momentum { rate: f32, momentum: f32 },
    /// `m += (1 - beta1) * (g - m); v += (1 - beta2) * (g*g - v); w -= rate * m / (sqrt(v) + epsilon)`,
    /// with the bias corrections already folded into `rate` and `epsilon`. Before that, `w *= keep`.
    Adam { rate: f32, beta1: f32, beta2: f32, epsilon: f32, keep: f32 },
}

/// The moments of a weight whose gradient stays zero decay into subnormal numbers and stick there,
/// where many CPUs compute a hundred times slower. Not every target has a flush-to-zero mode, so
/// moments below this are set to zero by hand.
const NEGLIGIBLE: f32 = 1e-30;

/// The tensors of an update, all of one length. Moments that the rule does not use may be empty.
pub struct Update<'a> {
    pub weights: &'a mut [f32],
    pub moments: [&'a mut [f32]; 2],
    pub sum: &'a [f32],
    pub divisor: f32,
}

/// Takes one step. Says whether the new weights and moments are finite.
pub fn update(isa: Isa, rule: Rule, mut tensors: Update) -> bool {
    dispatch!(isa, lanes => {
        let (done, finite) = tensors.whole_vectors(lanes, rule);
        finite & (done == tensors.weights.len() || tensors.rest(rule, done))
    })
}

/// The sum of the squares, in eight interleaved partial sums at every level.
pub fn sum_of_squares(isa: Isa, values: &[f32]) -> f64 {
    let (mut sums, (whole, rest)) = ([0.0; 8], values.as_chunks::<8>());
    let square = |&x: &f32| f64::from(x) * f64::from(x);
    dispatch!(isa, _ => for chunk in whole {
        sums.iter_mut().zip(chunk).for_each(|(sum, x)| *sum += square(x));
    });
    rest.iter().fold(sums.iter().sum(), |sum: f64, x| sum + square(x))
}

impl Update<'_> {
    /// Updates the weights from one on, singly.
    #[inline(never)]
    fn rest(&mut self, rule: Rule, from: usize) -> bool {
        let ([first, second], mut probe) = (&mut self.moments, 0.0);
        for at in from..self.weights.len() {
            let moments =
                [first.get_mut(at..).unwrap_or_default(), second.get_mut(at..).unwrap_or_default()];
            let gradient = self.sum[at] / self.divisor;
            probe += rule.apply(Scalar, gradient, &mut self.weights[at..], moments) * 0.0;
        }
        probe == 0.0
    }

    /// Updates as many whole vectors as there are, and says where it stopped.
    #[inline(always)]
    fn whole_vectors<L: Lanes>(&mut self, l: L, rule: Rule) -> (usize, bool) {
        let end = self.weights.len() / L::LEN * L::LEN;
        let (zero, divisor) = (l.splat(0.0), Divisor::new(self.divisor));
        let [first, second] = &mut self.moments;
        let weights = self.weights[..end].chunks_exact_mut(L::LEN);
        let pairs = weights.zip(self.sum[..end].chunks_exact(L::LEN));
        // Zero times a finite number is zero, and times anything else is NaN.
        let mut probe = zero;
        // Each rule gets a loop with no decisions in it.
        match rule {
            Rule::Plain { .. } => {
                for (weight, sum) in pairs {
                    let gradient = divisor.divide(l, l.load(sum));
                    probe = probe + rule.apply(l, gradient, weight, [&mut [], &mut []]) * zero;
                }
            }
            Rule::Momentum { .. } => {
                for ((weight, sum), first) in pairs.zip(first[..end].chunks_exact_mut(L::LEN)) {
                    let gradient = divisor.divide(l, l.load(sum));
                    probe = probe + rule.apply(l, gradient, weight, [first, &mut []]) * zero;
                }
            }
            Rule::Adam { .. } => {
                let first = first[..end].chunks_exact_mut(L::LEN);
                let moments = first.zip(second[..end].chunks_exact_mut(L::LEN));
                for ((weight, sum), (first, second)) in pairs.zip(moments) {
                    let gradient = divisor.divide(l, l.load(sum));
                    probe = probe + rule.apply(l, gradient, weight, [first, second]) * zero;
                }
            }
        }
        let mut probes = [0.0; 16];
        l.store(probe, &mut probes);
        (end, probes[..L::LEN].iter().all(|&probe| probe == 0.0))
    }
}

impl Rule {
    /// Updates one vector of weights by their gradient `g`. What it gives is finite if they still are.
    #[inline(always)]
    fn apply<L: Lanes>(
        self,
        l: L,
        g: L::V,
        weight: &mut [f32],
        [first, second]: [&mut [f32]; 2],
    ) -> L::V {
        let (new, probe) = match self {
            Self::Plain { rate } => {
                let new = l.load(weight) - l.splat(rate) * g;
                (new, new)
            }
            Self::Momentum { rate, momentum } => {
                let m = l.zero_below(l.splat(momentum) * l.load(first) + g, NEGLIGIBLE);
                let new = l.load(weight) - l.splat(rate) * m;
                l.store(m, first);
                (new, new)
            }
            Self::Adam { rate, beta1, beta2, epsilon, keep } => {
                let (m, v) = (l.load(first), l.load(second));
                let m = l.zero_below(m + l.splat(1.0 - beta1) * (g - m), NEGLIGIBLE);
                let v = l.zero_below(v + l.splat(1.0 - beta2) * (g * g - v), NEGLIGIBLE);
                let new = l.splat(keep) * l.load(weight)
                    - l.splat(rate) * m / (l.sqrt(v) + l.splat(epsilon));
                l.store(m, first);
                l.store(v, second);
                (new, new + v)
            }
        };
        l.store(new, weight);
        probe
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{bits, noise};
    use std::{vec, vec::Vec};

    const RULES: [Rule; 3] = [
        Rule::Plain { rate: 0.1 },
        Rule::Momentum { rate: 0.1, momentum: 0.9 },
        Rule::Adam { rate: 0.01, beta1: 0.9, beta2: 0.9, epsilon: 1e-8, keep: 0.99 },
    ];

    fn step(isa: Isa, rule: Rule, [weights, m, v]: &mut [Vec<f32>; 3], sum: &[f32]) -> bool {
        update(isa, rule, Update { weights, moments: [m, v], sum, divisor: 3.0 })
    }

    #[test]
    fn every_level_gives_the_same_bits() {
        for rule in RULES {
            let mut results = Isa::available().map(|isa| {
                let mut state = [noise(1, 77), vec![0.0; 77], vec![0.0; 77]];
                (2..9).for_each(|seed| assert!(step(isa, rule, &mut state, &noise(seed, 77))));
                bits(&state.concat())
            });
            let first = results.next().unwrap();
            assert!(results.all(|other| other == first), "{rule:?}");
        }
    }

    #[test]
    fn idle_moments_decay_to_zero_and_not_to_subnormals() {
        let mut state = [vec![1.0; 19], vec![1.0; 19], vec![1.0; 19]];
        (0..1000).for_each(|_| assert!(step(Isa::best(), RULES[2], &mut state, &[0.0; 19])));
        assert_eq!(state[1..], [[0.0; 19]; 2]);
    }

    #[test]
    fn an_overflow_is_reported_from_a_vector_and_from_the_tail() {
        for (isa, rule) in Isa::available().flat_map(|isa| RULES.map(|rule| (isa, rule))) {
            for at in [3, 18] {
                let mut state = [vec![f32::MAX; 19], vec![0.0; 19], vec![0.0; 19]];
                let mut sum = [0.0; 19];
                sum[at] = f32::MIN;
                assert!(!step(isa, rule, &mut state, &sum), "{isa:?} {rule:?}");
            }
        }
    }
}
