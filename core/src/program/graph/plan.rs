//! Places buffers in an arena so that those alive at the same time do not overlap.

use alloc::{vec, vec::Vec};
use core::{cmp::Reverse, ops::RangeInclusive};

/// A buffer's length, and the instructions from the one that writes it to the last that reads it.
#[derive(Clone, Debug)]
pub(super) struct Lifetime {
    pub(super) len: u64,
    pub(super) alive: RangeInclusive<usize>,
}

impl Lifetime {
    fn meets(&self, other: &Self) -> bool {
        self.alive.start() <= other.alive.end() && other.alive.start() <= self.alive.end()
    }
}

/// Each buffer's offset, and the arena's length. The largest go first, each into the first gap.
/// Two buffers that are `exclusive` are never both used in one run.
pub(super) fn plan(
    buffers: &[Lifetime],
    exclusive: impl Fn(usize, usize) -> bool,
) -> (Vec<u64>, u64) {
    let mut order: Vec<usize> = (0..buffers.len()).collect();
    order.sort_unstable_by_key(|&index| (Reverse(buffers[index].len), index));
    let (mut offsets, mut total) = (vec![0; buffers.len()], 0);
    let mut by_offset: Vec<usize> = Vec::new();
    for index in order {
        let (buffer, mut offset) = (&buffers[index], 0);
        for &other in by_offset
            .iter()
            .filter(|&&other| buffers[other].meets(buffer) && !exclusive(index, other))
        {
            if offset + buffer.len <= offsets[other] {
                break;
            }
            offset = offset.max(offsets[other] + buffers[other].len);
        }
        by_offset.insert(by_offset.partition_point(|&other| offsets[other] <= offset), index);
        (offsets[index], total) = (offset, total.max(offset + buffer.len));
    }
    (offsets, total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Key, Stream};

    #[test]
    fn a_chain_needs_only_two_buffers() {
        let chain: Vec<_> = (0..9).map(|at| Lifetime { len: 10, alive: at..=at + 1 }).collect();
        assert_eq!(plan(&chain, |_, _| false).1, 20);
    }

    #[test]
    fn buffers_that_are_alive_together_never_overlap() {
        for seed in 0..200 {
            let roll = |at: u64, limit: u64| Key::new(seed, Stream::Launch).bits(at) % limit;
            let lifetime = |at: u64| {
                let start = roll(3 * at, 20) as usize;
                Lifetime {
                    len: 1 + roll(3 * at + 1, 50),
                    alive: start..=start + roll(3 * at + 2, 6) as usize,
                }
            };
            let buffers: Vec<_> = (0..25).map(lifetime).collect();
            let (offsets, total) = plan(&buffers, |_, _| false);
            for (i, j) in (0..25).flat_map(|i| (0..i).map(move |j| (i, j))) {
                let [a, b] = [i, j].map(|at| offsets[at]..offsets[at] + buffers[at].len);
                assert!(!buffers[i].meets(&buffers[j]) || a.end <= b.start || b.end <= a.start);
                assert!(a.end <= total && b.end <= total);
            }
        }
    }
}
