//! Seeded randomness with no state: every value is a pure function of a seed and a position.
//!
//! Any device can therefore compute any part of a shuffle or an initialisation on its own, and a
//! checkpoint needs no generator state. The constants here fix the bits of every trained model.

/// What a seed is being used for, so that no two uses share numbers.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Launch = 1,
    Initialise = 2,
    Shuffle = 3,
    Split = 4,
    Dropout = 5,
    Round = 6,
    Redial = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(u64);

const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

impl Key {
    pub(crate) fn new(seed: u64, stream: Stream) -> Self {
        Self(seed).fold(0).fold(stream as u64)
    }

    /// Output number `position` of the SplitMix64 generator that this key seeds.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(crate) fn bits(self, position: u64) -> u64 {
        let z = self.0.wrapping_add(position.wrapping_add(1).wrapping_mul(GOLDEN));
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// An independent key for each `value`.
    pub(crate) fn fold(self, value: u64) -> Self {
        Self(self.bits(value))
    }

    /// Uniform in [-1, 1), in exact steps of 2^-23.
    #[inline]
    pub(crate) fn signed_unit(self, position: u64) -> f32 {
        (self.bits(position) >> 40) as u32 as f32 / (1 << 23) as f32 - 1.0
    }

    /// Where `index` goes in this key's permutation of `0..len`. Needs `index < len`.
    ///
    /// A Feistel network permutes the next power of four, and is applied again until the value is
    /// back in range, which takes fewer than four tries on average (more for `len` below 4).
    pub(crate) fn permute(self, index: u32, len: u32) -> u32 {
        const ROUNDS: u64 = 8;
        if index >= len {
            return index;
        }
        let half = (u32::BITS - (len - 1).leading_zeros()).div_ceil(2).max(2);
        let mask = (1 << half) - 1;
        let mut value = index;
        loop {
            let (mut left, mut right) = (value >> half, value & mask);
            for round in 0..ROUNDS {
                let noise = self.bits(round << 32 | u64::from(right)) as u32;
                (left, right) = (right, (left ^ noise) & mask);
            }
            value = left << half | right;
            if value < len {
                return value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::vec::Vec;

    #[test]
    fn matches_the_published_splitmix64_sequence() {
        let outputs = [0, 1, 2].map(|position| Key(1234567).bits(position));
        assert_eq!(outputs, [6457827717110365317, 3203168211198807973, 9817491932198370423]);
    }

    #[test]
    fn a_permutation_visits_every_index_once() {
        for len in (1..70).chain([255, 256, 257, 1438, 60_000]) {
            let key = Key::new(len.into(), Stream::Shuffle);
            let mut seen: Vec<u32> = (0..len).map(|index| key.permute(index, len)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len), "{len}");
        }
        assert!(Key(1).permute(u32::MAX - 1, u32::MAX) < u32::MAX);
    }

    #[test]
    fn every_index_lands_everywhere_about_equally_often() {
        let mut counts = [[0; 10]; 10];
        for seed in 0..10_000 {
            for index in 0..10 {
                let place = Key::new(seed, Stream::Shuffle).permute(index, 10);
                counts[index as usize][place as usize] += 1;
            }
        }
        // 1,000 are expected, with a standard deviation of 30.
        assert!(counts.as_flattened().iter().all(|count| (870..1130).contains(count)));
    }
}
