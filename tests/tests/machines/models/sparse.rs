//! The model is a map from index to row. The whole-round mean is checked against a dense sum too.

use std::collections::BTreeMap;

use tallygrad::{
    Shape,
    accumulator::{Accumulator, Contribution, Dense, Row, Sparse, SparseGradient},
};

use super::for_each_seed;
use crate::common::{bits, take};

const ROWS: usize = 16;

/// Copies the first row for an index, and adds the later ones.
fn add(to: &mut BTreeMap<i64, Vec<f32>>, index: i64, row: impl Iterator<Item = f32> + Clone) {
    to.entry(index)
        .and_modify(|sum| sum.iter_mut().zip(row.clone()).for_each(|(sum, term)| *sum += term))
        .or_insert_with(|| row.collect());
}

#[test]
fn the_sparse_sum_agrees_with_its_model() {
    for_each_seed(150, |random| {
        let (width, room, whole) =
            ([1, 3, 70][random.usize(..3)], random.usize(4..20), random.bool());
        let (mut values, mut table) =
            (vec![0.0; width * (room + random.usize(..3))], vec![Row::EMPTY; room]);
        let shape = Shape::new([ROWS, width]);
        let sum = Sparse::new(shape, &mut values[..], &mut table[..]);
        let mut real = Accumulator::new(if whole { sum.whole_round_mean() } else { sum });
        for step in 0..4 {
            let mut dense = Accumulator::new(Dense::new(shape, Vec::new()));
            let (mut sums, mut weights) = (BTreeMap::new(), [0.0; ROWS]);
            for attempt in 0..6 {
                let count = random.usize(..if attempt == 0 { 4 } else { 12 });
                let indices: Vec<_> = (0..count).map(|_| random.i64(0..ROWS as i64)).collect();
                let values: Vec<_> = (0..count * width).map(|_| random.f32() - 0.5).collect();
                let (mut own, weight) = (BTreeMap::new(), random.f64() + 0.1);
                for (&index, row) in indices.iter().zip(values.chunks(width)) {
                    add(&mut own, index, row.iter().copied());
                }
                let fits =
                    sums.len() + own.keys().filter(|at| !sums.contains_key(*at)).count() <= room;
                let gradient = SparseGradient::new(&indices, &values);
                assert_eq!(
                    real.apply(gradient, Contribution::at(step).weight(weight)).is_ok(),
                    fits
                );
                if fits {
                    let mut full = vec![0.0; ROWS * width];
                    for (index, row) in own {
                        full[index as usize * width..][..width].copy_from_slice(&row);
                        add(&mut sums, index, row.iter().map(|term| weight as f32 * term));
                        weights[index as usize] += weight;
                    }
                    dense.apply(&full, Contribution::at(0).weight(weight)).unwrap();
                }
            }
            let (round, dense) = (take(&mut real).unwrap(), take(&mut dense).unwrap());
            assert!(round.indices().eq(sums.keys().copied()));
            for ((&index, sum), row) in sums.iter().zip(round.values().chunks(width)) {
                let divisor = if whole { dense.weight() } else { weights[index as usize] } as f32;
                let mean: Vec<_> = sum.iter().map(|sum| sum / divisor).collect();
                assert_eq!(bits(row), bits(&mean));
                assert!(!whole || row == &dense.values()[index as usize * width..][..width]);
            }
            real.give_back(round);
        }
    });
}
