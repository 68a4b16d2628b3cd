//! A worker's change in fewer bytes. What that leaves out is added to its next change, as in Seide et
//! al., "1-Bit Stochastic Gradient Descent" (2014) and Stich et al., "Sparsified SGD with Memory" (2018).
//!
//! On the wire, the result is `old - new` of the trained weights, packed and padded to four bytes, and then
//! the state as `f32`s. They are packed like this:
//!
//! - `f16`: an `f16` for each.
//! - `int8`: for each 256, an `f32` scale and then an `i8` for each.
//! - Top-k: for each of the largest, in the order of their indices, a `u32` index and an `f16`.

use half::f16;

#[cfg(feature = "alloc")]
use crate::error::{Error, Result};

/// How the changes that workers send are made smaller.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Compression {
    /// Two bytes for each weight.
    F16,
    /// One byte for each, and a scale for each 256.
    Int8,
    /// Six bytes for each of the largest changes, which are this share of all: at most a half.
    TopK(f32),
}

const BLOCK: usize = 256;
/// A `u32` index and an `f16`.
const ENTRY: usize = 6;

fn kept(share: f32, len: usize) -> usize {
    (libm::ceil(f64::from(share) * len as f64) as usize).min(len)
}

/// Moves as much of `change` as it can into an `f16`.
fn take_half(change: &mut f32) -> [u8; 2] {
    let half = f16::from_f32(change.clamp(f16::MIN.to_f32(), f16::MAX.to_f32()));
    *change -= half.to_f32();
    half.to_le_bytes()
}

/// It has the order of the absolute values.
fn size(number: f32) -> u32 {
    number.abs().to_bits()
}

impl Compression {
    /// The `f32`s that hold so many changes.
    pub(crate) fn words(self, len: usize) -> usize {
        match self {
            Self::F16 => len.div_ceil(2),
            Self::Int8 => len.div_ceil(4) + len.div_ceil(BLOCK),
            Self::TopK(share) => (3 * kept(share, len)).div_ceil(2),
        }
    }

    /// Writes `changes` to `packed`, and leaves of each what was not written.
    pub(crate) fn pack(self, changes: &mut [f32], packed: &mut [f32]) {
        packed.fill(0.0);
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(packed);
        match self {
            Self::F16 => {
                bytes
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(changes)
                    .for_each(|(to, it)| *to = take_half(it));
            }
            Self::Int8 => {
                for (bytes, changes) in bytes.chunks_mut(4 + BLOCK).zip(changes.chunks_mut(BLOCK)) {
                    let scale =
                        f32::from_bits(changes.iter().map(|&it| size(it)).fold(0, u32::max))
                            / 127.0;
                    bytes[..4].copy_from_slice(&scale.to_le_bytes());
                    for (byte, change) in bytes[4..].iter_mut().zip(changes) {
                        // With a scale of zero it is NaN, which becomes 0.
                        let level = libm::roundf(*change / scale) as i8;
                        (*byte, *change) = (level as u8, *change - f32::from(level) * scale);
                    }
                }
            }
            Self::TopK(share) => {
                let count = kept(share, changes.len());
                let from = |least: u32| changes.iter().filter(|&&it| size(it) >= least).count();
                // The size of the last that is kept, a bit at a time, since sorting would need memory.
                let with = |least: u32, bit: u32| {
                    if from(least | 1 << bit) >= count { least | 1 << bit } else { least }
                };
                let least = (0..31).rev().fold(0, with);
                let (mut ties, mut entries) =
                    (count - from(least + 1), bytes.as_chunks_mut::<ENTRY>().0.iter_mut());
                for (index, change) in (0_u32..).zip(changes) {
                    let is_tie = size(*change) == least && ties > 0;
                    ties -= usize::from(is_tie);
                    if (is_tie || size(*change) > least)
                        && let Some(entry) = entries.next()
                    {
                        entry[..4].copy_from_slice(&index.to_le_bytes());
                        entry[4..].copy_from_slice(&take_half(change));
                    }
                }
            }
        }
    }

    /// Undoes [`Compression::pack`]. Fails if an index is out of range.
    #[cfg(feature = "alloc")]
    pub(crate) fn unpack(self, packed: &[f32], changes: &mut [f32]) -> Result<()> {
        let (bytes, half): (&[u8], _) =
            (bytemuck::cast_slice(packed), |it| f16::from_le_bytes(it).to_f32());
        match self {
            Self::F16 => {
                changes.iter_mut().zip(bytes.as_chunks().0).for_each(|(to, &it)| *to = half(it))
            }
            Self::Int8 => {
                for (bytes, changes) in bytes.chunks(4 + BLOCK).zip(changes.chunks_mut(BLOCK)) {
                    let scale = f32::from_le_bytes(bytes.as_chunks().0[0]);
                    changes
                        .iter_mut()
                        .zip(&bytes[4..])
                        .for_each(|(to, &it)| *to = f32::from(it as i8) * scale);
                }
            }
            Self::TopK(_) => {
                changes.fill(0.0);
                for &[index @ .., low, high] in bytes.as_chunks::<ENTRY>().0 {
                    let change = changes.get_mut(u32::from_le_bytes(index) as usize);
                    *change.ok_or(Error::invalid(
                        "its update is of a weight that the model lacks",
                    ))? = half([low, high]);
                }
            }
        }
        Ok(())
    }
}

#[cfg(all(test, feature = "alloc"))]
mod tests {
    use std::{vec, vec::Vec};

    use super::{Compression::*, *};

    /// What arrives, and what is left.
    fn send(compression: Compression, changes: &[f32]) -> [Vec<f32>; 2] {
        let (mut left, mut arrived) = (changes.to_vec(), vec![f32::NAN; changes.len()]);
        let mut packed = vec![f32::NAN; compression.words(changes.len())];
        compression.pack(&mut left, &mut packed);
        compression.unpack(&packed, &mut arrived).unwrap();
        [arrived, left]
    }

    #[test]
    fn what_arrives_and_what_is_left_make_the_change() {
        for len in [0, 1, 2, 3, 255, 256, 257, 1001] {
            let changes =
                Vec::from_iter((0..len).map(|at| libm::sinf(at as f32) * (at % 3) as f32));
            for (compression, most) in [(F16, 1e-3), (Int8, 8e-3), (TopK(0.1), 2.0)] {
                let [arrived, left] = send(compression, &changes);
                assert!(
                    (0..len)
                        .all(|at| left[at] == changes[at] - arrived[at] && left[at].abs() <= most)
                );
            }
        }
    }

    #[test]
    fn top_k_takes_the_largest_and_the_first_of_equals() {
        let [arrived, _] = send(TopK(0.375), &[1.0, 2.0, -2.0, 0.0, 2.0, 2.0, -1e6, 0.5]);
        assert_eq!(arrived, [0.0, 2.0, -2.0, 0.0, 0.0, 0.0, -65504.0, 0.0]);
        assert!(TopK(0.5).unpack(&[f32::from_bits(2), 0.0], &mut [0.0; 2]).is_err());
    }
}
