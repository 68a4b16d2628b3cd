//! Who is in whose circle. The parties stand in a ring, and each has as many neighbours on either side: the
//! Harary graph of Bell et al. In a small round, each has all the others.
//!
//! A small round has up to 69 parties. In a larger one the ring is drawn anew each time, and the circles are
//! large enough that if a twentieth of the parties are in league with the coordinator, the chance of a leak
//! is below 2^-40.
//!
//! | Parties | 4 | 69 | 100 | 1,000 | 4,096 |
//! |---|--:|--:|--:|--:|--:|
//! | A circle, with the party itself | 4 | 69 | 69 | 83 | 95 |
//! | The shares that give a secret back | 3 | 46 | 35 | 25 | 29 |

use libm::{exp, lgamma, pow};

use super::{LEAST_SHARES, MOST_CIRCLE};

/// Their gamma: the share of the parties that may be in league with the coordinator.
const CORRUPT: f64 = 0.05;
/// Their 2^-sigma and 2^-eta: the chances that a graph fails to hide an update, or to give the sum.
const LEAK: f64 = 1.0 / (1_u64 << 40) as f64;
const FAILURE: f64 = 1.0 / (1_u64 << 30) as f64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Graph {
    parties: usize,
    /// The fewest that must stay. Up to a third may drop out.
    pub(super) needed: usize,
    pub(super) circle: usize,
    /// The shares that give a secret back.
    pub(super) threshold: usize,
}

impl Graph {
    /// The sparsest that is good for so many `parties`, of which at `least` so many must stay.
    pub(super) fn new(parties: usize, least: usize) -> Self {
        let needed = least.max(parties - parties / 3);
        let mut degrees = (2..parties.min(MOST_CIRCLE + 1) - 1).step_by(2);
        let sparse = degrees.find_map(|degree| Some((degree + 1, threshold(parties, degree)?)));
        let (circle, threshold) = sparse.unwrap_or((parties, needed));
        Self { parties, needed, circle, threshold }
    }

    /// Each party in the circle of `party`, in the order of their places, with the place that `party` has in theirs.
    pub(super) fn around(self, party: usize) -> impl Iterator<Item = (usize, usize)> {
        let Self { parties, circle, .. } = self;
        (0..circle).map(move |place| {
            let other = (party + parties + place - circle / 2) % parties;
            (other, (party + parties + circle / 2 - other) % parties)
        })
    }
}

/// The highest threshold that makes a graph of this `degree` good, as their lemmas 3.7 and 3.8 define that.
fn threshold(parties: usize, degree: usize) -> Option<usize> {
    let (all, others) = (parties as f64, parties - 1);
    let (corrupt, staying) = ((CORRUPT * all) as usize, others - parties / 3);
    let mut too_few = 0.0;
    let threshold = (0..=degree).find(|&count| {
        too_few += hypergeometric(others, staying, degree, count);
        too_few >= FAILURE / all
    })?;
    let too_many: f64 =
        (threshold..=degree).map(|count| hypergeometric(others, corrupt, degree, count)).sum();
    let cut = pow(CORRUPT + 1.0 / 3.0, degree as f64 / 2.0);
    (threshold >= LEAST_SHARES && too_many + cut < LEAK / all).then_some(threshold)
}

/// The chance of so many `hits` in so many `draws` from `all`, of which some are `marked`.
fn hypergeometric(all: usize, marked: usize, draws: usize, hits: usize) -> f64 {
    exp(ln_choose(marked, hits) + ln_choose(all - marked, draws - hits) - ln_choose(all, draws))
}

pub(crate) fn ln_choose(all: usize, some: usize) -> f64 {
    let ln_factorial = |number: usize| lgamma(number as f64 + 1.0);
    all.checked_sub(some).map_or(f64::NEG_INFINITY, |rest| {
        ln_factorial(all) - ln_factorial(some) - ln_factorial(rest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_size_has_a_circle_that_fits_and_neighbours_agree_on_their_places() {
        for parties in (2..300).chain([1000, 4096, 1 << 20]) {
            let graph = Graph::new(parties, 2);
            assert!(graph.circle <= MOST_CIRCLE.min(parties), "{graph:?}");
            assert!(graph.threshold >= LEAST_SHARES.min(graph.circle / 2 + 1), "{graph:?}");
            for party in [0, parties / 2, parties - 1] {
                assert_eq!(graph.around(party).nth(graph.circle / 2).unwrap().0, party);
                for (place, (other, theirs)) in graph.around(party).enumerate() {
                    assert_eq!(graph.around(other).nth(theirs), Some((party, place)));
                }
            }
        }
    }

    #[test]
    fn the_sizes_are_those_in_the_table() {
        let sizes = [4, 69, 100, 1000, 4096].map(|it| Graph::new(it, 2));
        let expected = [(4, 3), (69, 46), (69, 35), (83, 25), (95, 29)];
        assert_eq!(sizes.map(|it| (it.circle, it.threshold)), expected);
    }
}
