//! Places buffers in an arena so that those alive at the same time do not overlap.

use alloc::vec::Vec;

#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub(super) len: usize,
    /// The instruction that writes it, and the last that reads it.
    pub(super) first: usize,
    pub(super) last: usize,
    /// The branch in which it is written.
    pub(super) scope: usize,
    pub(super) offset: usize,
}

impl Buffer {
    fn meets(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    fn end(&self) -> usize {
        self.offset.saturating_add(self.len)
    }
}

/// Buffers that are yet to be placed, the largest first.
#[derive(Default)]
pub(super) struct Arena(Vec<Buffer>);

impl Arena {
    pub(super) fn add(&mut self, buffer: Buffer) {
        let after = self.0.iter().rposition(|other| other.len >= buffer.len);
        self.0.insert(after.map_or(0, |at| at + 1), buffer);
    }

    /// Puts each buffer into the first gap. Gives them all, and the arena's length. Two scopes that
    /// are `exclusive` never both run.
    pub(super) fn plan(&mut self, exclusive: impl Fn(usize, usize) -> bool) -> (&[Buffer], usize) {
        let (buffers, mut total) = (&mut self.0[..], 0);
        // Those that have been placed come first, in the order of their offsets.
        for mut at in 0..buffers.len() {
            let mut buffer = Buffer { offset: 0, ..buffers[at] };
            for other in &buffers[..at] {
                if other.meets(&buffer) && !exclusive(buffer.scope, other.scope) {
                    if buffer.end() <= other.offset {
                        break;
                    }
                    buffer.offset = buffer.offset.max(other.end());
                }
            }
            while at > 0 && buffers[at - 1].offset > buffer.offset {
                (buffers[at], at) = (buffers[at - 1], at - 1);
            }
            (buffers[at], total) = (buffer, total.max(buffer.end()));
        }
        (buffers, total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::{Key, Stream};

    fn arena(buffers: impl Iterator<Item = [usize; 3]>) -> Arena {
        let mut arena = Arena::default();
        buffers.for_each(|[len, first, last]| {
            arena.add(Buffer { len, first, last, scope: 0, offset: 0 })
        });
        arena
    }

    #[test]
    fn a_chain_needs_only_two_buffers() {
        assert_eq!(arena((0..9).map(|at| [10, at, at + 1])).plan(|_, _| false).1, 20);
    }

    #[test]
    fn buffers_that_are_alive_together_never_overlap() {
        for seed in 0..200 {
            let roll =
                |at: u64, limit: u64| (Key::new(seed, Stream::Launch).bits(at) % limit) as usize;
            let mut arena = arena((0..25).map(|at| {
                let first = roll(3 * at, 20);
                [1 + roll(3 * at + 1, 50), first, first + roll(3 * at + 2, 6)]
            }));
            let (buffers, total) = arena.plan(|_, _| false);
            assert_eq!(buffers.len(), 25);
            for (a, b) in (0..25).flat_map(|i| (0..i).map(move |j| (buffers[i], buffers[j]))) {
                assert!(!a.meets(&b) || a.end() <= b.offset || b.end() <= a.offset);
                assert!(a.end() <= total && b.end() <= total);
            }
        }
    }
}
