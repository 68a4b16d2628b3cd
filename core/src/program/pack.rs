//! Places buffers in an arena so that those which are alive together do not overlap.

use alloc::{collections::BinaryHeap, vec, vec::Vec};
use core::cmp::Reverse;

/// The number of a branch.
type Scope = usize;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffer {
    pub(crate) len: usize,
    /// The node that writes it, and the last that reads it.
    pub(crate) first: usize,
    pub(crate) last: usize,
    /// The branch in which it is written.
    pub(crate) scope: Scope,
}

/// The offset of each buffer, which is that of the first gap when the largest go first. Two scopes
/// that are `exclusive` never both run.
///
/// Two lives meet if one starts during the other. So each place is noted twice in a binary tree over
/// time: in the few nodes that make up its life, and in those above its start. All that a buffer meets
/// is then in the same nodes of the other tree. Neighbouring places are merged, which keeps that
/// short even when most of a large graph is alive at once.
pub(crate) fn pack(buffers: &[Buffer], exclusive: impl Fn(Scope, Scope) -> bool) -> Vec<usize> {
    let leaves = buffers.iter().map(|it| it.last + 1).max().unwrap_or(0);
    let (mut alive, mut started) = (vec![Vec::new(); 2 * leaves], vec![Vec::new(); 2 * leaves]);
    let (mut offsets, mut order) = (vec![0; buffers.len()], BinaryHeap::new());
    buffers.iter().enumerate().for_each(|(index, it)| order.push((it.len, Reverse(index))));
    while let Some((1.., Reverse(index))) = order.pop() {
        let Buffer { len, first, last, scope } = buffers[index];
        let (life, start) = (spanning(leaves + first, leaves + last + 1), above(leaves + first));
        let met = life.iter().map(|&node| &started[node][..]);
        let mut met = Vec::from_iter(met.chain(start.clone().map(|node| &alive[node][..])));
        offsets[index] = first_gap(&mut met, len, |other| !exclusive(scope, other));

        let place = Taken { start: offsets[index], end: offsets[index].saturating_add(len), scope };
        life.iter().for_each(|&node| note(&mut alive[node], place));
        start.for_each(|node| note(&mut started[node], place));
    }
    offsets
}

/// A leaf and the nodes above it. The children of node `n` are `2 * n` and the next.
fn above(leaf: usize) -> impl Iterator<Item = usize> + Clone {
    (0..=leaf.ilog2()).map(move |level| leaf >> level)
}

/// The fewest nodes that have just the leaves from `start` to before `end` under them.
fn spanning(mut start: usize, mut end: usize) -> Vec<usize> {
    let mut nodes = Vec::new();
    while start < end {
        nodes.extend((start % 2 == 1).then_some(start));
        nodes.extend((end % 2 == 1).then_some(end - 1));
        (start, end) = (start.div_ceil(2), end / 2);
    }
    nodes
}

/// A part of the arena that buffers of one scope fill. Lists of them are in order of their starts.
#[derive(Clone, Copy)]
struct Taken {
    start: usize,
    end: usize,
    scope: Scope,
}

fn note(list: &mut Vec<Taken>, place: Taken) {
    let touch = |a: Taken, b: Taken| a.scope == b.scope && b.start <= a.end;
    let mut at = list.partition_point(|other| other.start <= place.start);
    if at > 0 && touch(list[at - 1], place) {
        at -= 1;
        list[at].end = list[at].end.max(place.end);
    } else {
        list.insert(at, place);
    }
    while list.get(at + 1).is_some_and(|&next| touch(list[at], next)) {
        list[at].end = list.remove(at + 1).end.max(list[at].end);
    }
}

/// The lowest offset from which `len` elements are clear of all that `counts` in the `lists`.
fn first_gap(lists: &mut [&[Taken]], len: usize, counts: impl Fn(Scope) -> bool) -> usize {
    let mut offset = 0_usize;
    loop {
        let tried = offset;
        for list in lists.iter_mut() {
            while let [taken, rest @ ..] = *list
                && taken.start < offset.saturating_add(len)
            {
                if taken.end > offset && counts(taken.scope) {
                    offset = taken.end;
                }
                *list = rest;
            }
        }
        if offset == tried {
            return offset;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Key, Stream};

    #[test]
    fn a_chain_needs_only_two_buffers() {
        let link = |first| Buffer { len: 10, first, last: first + 1, scope: 0 };
        assert_eq!(pack(&[0, 1, 2, 3, 4].map(link), |_, _| false), [0, 10, 0, 10, 0]);
    }

    #[test]
    fn each_buffer_has_the_first_gap_among_the_larger_ones() {
        let exclusive = |a: Scope, b: Scope| a + b == 3;
        for seed in 0..300 {
            let buffers = Vec::from_iter((0..40).map(|at| {
                let key = Key::new(seed, Stream::Launch).fold(at);
                let roll = |at, limit: u64| (key.bits(at) % limit) as usize;
                let (first, scope) = (roll(0, 30), roll(1, 1 + seed % 3));
                Buffer { len: roll(2, 8), first, last: first + roll(3, 1 + seed % 20), scope }
            }));
            let offsets = pack(&buffers, exclusive);
            for (index, a) in buffers.iter().enumerate() {
                let is_clear = |&offset: &usize| {
                    buffers.iter().zip(&offsets).enumerate().all(|(other, (b, &start))| {
                        (b.len, index) <= (a.len, other)
                            || a.last < b.first
                            || b.last < a.first
                            || exclusive(a.scope, b.scope)
                            || offset + a.len <= start
                            || start + b.len <= offset
                    })
                };
                assert_eq!((0..).find(is_clear), Some(offsets[index]), "seed {seed}");
            }
        }
    }
}
