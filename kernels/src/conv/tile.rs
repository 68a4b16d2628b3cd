//! A few vectors of sums that stay in registers while a line of an image goes by.
//!
//! Positions in a line wrap round, so the padding on either side is whatever is out of its bounds.

#![expect(unsafe_code, reason = "a bounds check for each product would double its instructions")]

use crate::lanes::Lanes;

/// Channels that come in groups of so many are quicker.
pub(super) const GROUP: usize = 4;

pub(super) struct Tile<L: Lanes, const N: usize> {
    lanes: L,
    sums: [L::V; N],
}

impl<L: Lanes, const N: usize> Tile<L, N> {
    #[inline(always)]
    pub(super) fn zeros(lanes: L) -> Self {
        Self { lanes, sums: [lanes.splat(0.0); N] }
    }

    /// Goes on from the first `used` vectors that are `stride` apart.
    #[inline(always)]
    pub(super) fn load(lanes: L, from: &[f32], stride: usize, used: usize) -> Self {
        let mut tile = Self::zeros(lanes);
        for (i, sum) in tile.sums.iter_mut().enumerate() {
            if i < used {
                *sum = lanes.load(&from[i * stride..]);
            }
        }
        tile
    }

    #[inline(always)]
    pub(super) fn store(self, to: &mut [f32], stride: usize, used: usize) {
        for (i, &sum) in self.sums.iter().enumerate() {
            if i < used {
                self.lanes.store(sum, &mut to[i * stride..]);
            }
        }
    }

    /// For each `k`, adds `line[start + i * step + k] * terms[k]` to sum `i`.
    #[inline(always)]
    pub(super) fn add_pixels(&mut self, line: &[f32], start: usize, step: usize, terms: Terms) {
        let (lanes, second) = (self.lanes, start.wrapping_add(step));
        let span = step.saturating_mul(N - 3).saturating_add(terms.count);
        let inner = line.get(second..).and_then(|rest| rest.get(..span));
        // With a filter three wide, only the outermost pixels ever overhang.
        let Some(inner) = inner.filter(|_| const { L::LEN > 1 && L::PARTS < 4 }) else {
            for (k, vector) in terms.vectors(lanes) {
                self.add_checked(line, start.wrapping_add(k), step, vector);
            }
            return;
        };
        let last = second.wrapping_add(step.wrapping_mul(N - 2));
        for (k, vector) in terms.vectors(lanes) {
            if let Some(&x) = line.get(start.wrapping_add(k)) {
                self.add(0, x, vector);
            }
            for i in 0..N - 2 {
                // SAFETY: `i <= N - 3` and `k < terms.count`, so this is below `span`.
                self.add(1 + i, unsafe { *inner.as_ptr().add(i * step).add(k) }, vector);
            }
            if let Some(&x) = line.get(last.wrapping_add(k)) {
                self.add(N - 1, x, vector);
            }
        }
    }

    /// [`Tile::add_pixels`], where everything is in whole groups. One check then serves a group.
    #[inline(always)]
    pub(super) fn add_groups(&mut self, line: &[f32], start: usize, step: usize, terms: Terms) {
        let (lanes, clear_of_the_end) = (self.lanes, line.len().saturating_sub(GROUP - 1));
        terms.check::<L>();
        for first in (0..terms.count / GROUP).map(|group| group * GROUP) {
            let (mut vectors, mut at) = ([lanes.splat(0.0); GROUP], start.wrapping_add(first));
            for (k, vector) in vectors.iter_mut().enumerate() {
                // SAFETY: the terms have been checked, and `first + GROUP <= terms.count`.
                *vector = unsafe { terms.vector(lanes, first + k) };
            }
            for i in 0..N {
                if at < clear_of_the_end {
                    for (k, &vector) in vectors.iter().enumerate() {
                        // SAFETY: `k <= GROUP - 1`, and `at + GROUP - 1` is below the line's length.
                        self.add(i, unsafe { *line.get_unchecked(at + k) }, vector);
                    }
                }
                at = at.wrapping_add(step);
            }
        }
    }

    /// For each `k`, adds `line[start + i + k * step] * terms[k]` to sum `i`.
    #[inline(always)]
    pub(super) fn add_taps(&mut self, line: &[f32], mut start: usize, step: usize, terms: Terms) {
        let clear_of_the_end = line.len().saturating_sub(N - 1);
        for (_, vector) in terms.vectors(self.lanes) {
            if L::LEN > 1 && start < clear_of_the_end {
                for i in 0..N {
                    // SAFETY: `i <= N - 1`, and `start + N - 1` is below the line's length.
                    self.add(i, unsafe { *line.get_unchecked(start + i) }, vector);
                }
            } else {
                self.add_checked(line, start, 1, vector);
            }
            start = start.wrapping_add(step);
        }
    }

    /// Adds `factor` times the vector at `line[start + i * step]` to sum `i`.
    #[inline(always)]
    pub(super) fn add_vectors(
        &mut self,
        line: &[f32],
        mut start: usize,
        step: usize,
        factor: L::V,
    ) {
        let clear_of_the_end = line.len().saturating_sub(L::LEN - 1);
        for sum in &mut self.sums {
            if start < clear_of_the_end {
                // SAFETY: `start + LEN - 1` is below the line's length.
                let vector = unsafe { line.get_unchecked(start..start + L::LEN) };
                *sum = *sum + self.lanes.load(vector) * factor;
            }
            start = start.wrapping_add(step);
        }
    }

    #[inline(always)]
    fn add_checked(&mut self, line: &[f32], mut at: usize, step: usize, vector: L::V) {
        for i in 0..N {
            if let Some(&x) = line.get(at) {
                self.add(i, x, vector);
            }
            at = at.wrapping_add(step);
        }
    }

    #[inline(always)]
    fn add(&mut self, i: usize, x: f32, vector: L::V) {
        self.sums[i] = self.sums[i] + self.lanes.splat(x) * vector;
    }
}

/// So many vectors that are `stride` apart, from the start of `data`.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    pub(super) data: &'a [f32],
    pub(super) stride: usize,
    pub(super) count: usize,
}

impl Terms<'_> {
    #[inline(always)]
    fn vectors<L: Lanes>(self, lanes: L) -> impl Iterator<Item = (usize, L::V)> {
        self.check::<L>();
        (0..self.count).map(
            #[inline(always)]
            move |k| {
                // SAFETY: they have been checked, and `k < count`.
                (k, unsafe { self.vector(lanes, k) })
            },
        )
    }

    #[inline(always)]
    fn check<L: Lanes>(self) {
        let last = self.count.saturating_sub(1).saturating_mul(self.stride);
        assert!(last.saturating_add(L::LEN) <= self.data.len());
    }

    /// # Safety
    ///
    /// [`Terms::check`] must have passed, and `k` must be below `count`.
    #[inline(always)]
    unsafe fn vector<L: Lanes>(self, lanes: L, k: usize) -> L::V {
        // SAFETY: the check found room for the last vector, and this one starts no later.
        lanes.load(unsafe { self.data.get_unchecked(k * self.stride..k * self.stride + L::LEN) })
    }
}
