//! The image's gradient under the usual filter, passing over the zeros of the result's gradient.
//! Pooling leaves at least three in four of those zero.
//!
//! A window of sums stays in registers as it slides along a row. No bit changes, for the reason in
//! `matmul::sparse`, and because sliding backwards gives each pixel its taps in ascending order.

use super::{Rows, ToImage};
use crate::{lanes::Lanes, sum::surely_finite, window::piece};

/// The filter's width and height.
const SIDE: usize = 3;

impl ToImage<'_> {
    /// Whether [`ToImage::sparse`] can do the work, and is the quicker way.
    #[inline(always)]
    pub(super) fn is_sparse<L: Lanes>(&self, lanes: L) -> bool {
        let Rows { down, across, outputs, ys, .. } = self.rows;
        let suits = L::LEN > 1
            && [down.window, across.window, across.stride, across.pad] == [SIDE, SIDE, 1, 1]
            && across.input == across.output
            && outputs.is_multiple_of(L::LEN)
            && *outputs <= u64::BITS as usize;
        if !suits {
            return false;
        }
        // The middle row stands for them all.
        let row = &self.gradient[piece(ys.start.midpoint(ys.end), across.output * outputs)];
        let mut count = 0;
        for vector in row.chunks_exact(L::LEN) {
            count += lanes.nonzero(lanes.load(vector)).count_ones() as usize;
        }
        3 * count < row.len() && surely_finite(lanes, self.filter)
    }

    #[inline(always)]
    #[expect(unsafe_code, reason = "bounds checks would be half of the loop's instructions")]
    pub(super) fn sparse<L: Lanes>(&mut self, lanes: L, channel: usize) {
        let Rows { down, across, inputs, outputs, ys } = self.rows.clone();
        let (width, tap_len) = (across.input, outputs.saturating_mul(inputs));
        let (filter, out) = (self.filter, &mut *self.out);
        assert!(channel + L::LEN <= inputs && tap_len <= filter.len() / (SIDE * SIDE));
        for y in ys {
            let gradient = &self.gradient[piece(y, width * outputs)];
            let mut column = Column { lanes, places: [out.len(); SIDE], out };
            for (tap, place) in column.places.iter_mut().enumerate() {
                if let Some(line) = down.position(y, tap) {
                    *place = line * width * inputs + channel;
                }
            }
            let mut sums = [column.load((width - 1) * inputs); SIDE];
            let mut next = nonzeros(lanes, &gradient[piece(width - 1, outputs)]);
            for x in (0..width).rev() {
                let (pixel, mut mask) = (&gradient[piece(x, outputs)], next);
                if x > 0 {
                    sums[0] = column.load((x - 1) * inputs);
                    // The loop below ends unpredictably, and has its next mask ready when it does.
                    next = nonzeros(lanes, &gradient[piece(x - 1, outputs)]);
                }
                while mask != 0 {
                    let output = mask.trailing_zeros() as usize;
                    let value = lanes.splat(pixel[output]);
                    for tap in 0..SIDE * SIDE {
                        let at = tap * tap_len + output * inputs + channel;
                        // SAFETY: `output < outputs`, as `pixel` has just shown, so the vector is within
                        // its tap, and the tap within the filter, by the assertion above.
                        let weights = lanes.load(unsafe { filter.get_unchecked(at..at + L::LEN) });
                        let sum = &mut sums[tap % SIDE][tap / SIDE];
                        *sum = *sum + value * weights;
                    }
                    mask &= mask - 1;
                }
                if x + 1 < width {
                    column.store(sums[2], (x + 1) * inputs);
                }
                sums = [sums[0], sums[0], sums[1]];
            }
            column.store(sums[2], 0);
        }
    }
}

/// The lines of the image's gradient that are under a window.
struct Column<'a, L> {
    lanes: L,
    out: &'a mut [f32],
    /// Where each starts. A line of padding starts at the end.
    places: [usize; SIDE],
}

impl<L: Lanes> Column<'_, L> {
    #[inline(always)]
    fn load(&self, offset: usize) -> [L::V; SIDE] {
        let mut vectors = [self.lanes.splat(0.0); SIDE];
        for (vector, place) in vectors.iter_mut().zip(self.places) {
            if let Some(from) = self.out.get(place + offset..place + offset + L::LEN) {
                *vector = self.lanes.load(from);
            }
        }
        vectors
    }

    #[inline(always)]
    fn store(&mut self, vectors: [L::V; SIDE], offset: usize) {
        for (&vector, place) in vectors.iter().zip(self.places) {
            if let Some(to) = self.out.get_mut(place + offset..place + offset + L::LEN) {
                self.lanes.store(vector, to);
            }
        }
    }
}

/// Bit `i` is set unless channel `i` of `pixel` is a zero.
#[inline(always)]
fn nonzeros<L: Lanes>(lanes: L, pixel: &[f32]) -> u64 {
    let mut mask = 0;
    for vector in pixel.chunks_exact(L::LEN).rev() {
        mask = mask << L::LEN | lanes.nonzero(lanes.load(vector));
    }
    mask
}
