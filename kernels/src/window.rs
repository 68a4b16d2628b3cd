//! The geometry that convolution and pooling share. Their unit of work is one row of a result.

use core::ops::Range;

/// How windows move along one axis of an image.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub window: usize,
    /// At least 1.
    pub stride: usize,
    /// The padding before the first element.
    pub pad: usize,
}

impl Axis {
    /// The part of the input that an output's window covers.
    #[inline(always)]
    pub(crate) fn covered(&self, output: usize) -> Range<usize> {
        let start = output.saturating_mul(self.stride);
        let clip = |position: usize| position.saturating_sub(self.pad).min(self.input);
        clip(start)..clip(start.saturating_add(self.window))
    }

    /// Which of an output's taps falls on a `position` that it covers.
    #[inline(always)]
    pub(crate) fn tap(&self, output: usize, position: usize) -> usize {
        position + self.pad - output * self.stride
    }

    /// Where an output's `tap` falls, if that is inside the input.
    #[inline(always)]
    pub(crate) fn position(&self, output: usize, tap: usize) -> Option<usize> {
        let padded = output.saturating_mul(self.stride).saturating_add(tap);
        padded.checked_sub(self.pad).filter(|&position| position < self.input)
    }

    /// Those outputs `among` some whose `tap` is inside the input, if any is, and where the first's is.
    pub(crate) fn reach(&self, among: &Range<usize>, tap: usize) -> Option<(Range<usize>, usize)> {
        let first_from = |padded: usize| padded.saturating_sub(tap).div_ceil(self.stride);
        let outputs =
            first_from(self.pad).max(among.start)..first_from(self.pad + self.input).min(among.end);
        let position = self.position(outputs.start, tap)?;
        (!outputs.is_empty()).then_some((outputs, position))
    }

    /// Cuts output `rows`, counted across the batch, into each image's number and its own rows.
    pub(crate) fn by_image(
        &self,
        mut rows: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> + use<> {
        let height = self.output;
        core::iter::from_fn(move || {
            let (image, y) = (rows.start.checked_div(height)?, rows.start % height);
            let count = rows.len().min(height - y);
            rows.start += count;
            (count > 0).then_some((image, y..y + count))
        })
    }
}

/// Piece number `index` of a slice whose pieces are each `len` long.
#[inline(always)]
pub(crate) fn piece(index: usize, len: usize) -> Range<usize> {
    index * len..(index + 1) * len
}

#[cfg(test)]
pub(crate) mod testing {
    use super::*;
    use std::vec::Vec;

    /// Pairs of axes with overhangs, strides that skip input, and more output than the input gives.
    pub(crate) fn geometries() -> impl Iterator<Item = [Axis; 2]> {
        const AXES: [[usize; 5]; 8] = [
            [4, 2, 2, 2, 0],
            [15, 15, 3, 1, 1],
            [5, 2, 2, 2, 0],
            [17, 9, 5, 2, 2],
            [9, 3, 1, 4, 0],
            [2, 2, 7, 1, 3],
            [3, 6, 2, 3, 4],
            [3, 0, 2, 1, 0],
        ];
        let axis = |at: usize| {
            let [input, output, window, stride, pad] = AXES[at % AXES.len()];
            Axis { input, output, window, stride, pad }
        };
        (0..AXES.len()).flat_map(move |at| [0, 2, 3].map(|later| [axis(at), axis(at + later)]))
    }

    /// For each pixel of two results in order, each tap's number and the pixel that it falls on.
    pub(crate) fn taps([down, across]: [Axis; 2]) -> Vec<Vec<(usize, usize)>> {
        let inside = |axis: Axis, output: usize, tap: usize| {
            (output * axis.stride + tap).checked_sub(axis.pad).filter(|&at| at < axis.input)
        };
        let of_pixel = |pixel: usize| {
            let (row, x) = (pixel / across.output, pixel % across.output);
            let of_tap = |tap: usize| {
                let y = inside(down, row % down.output, tap / across.window)?;
                let line = row / down.output * down.input + y;
                Some((tap, line * across.input + inside(across, x, tap % across.window)?))
            };
            (0..down.window * across.window).filter_map(of_tap).collect()
        };
        (0..2 * down.output * across.output).map(of_pixel).collect()
    }

    /// The rows of two results, in pieces that end inside an image.
    pub(crate) fn pieces(down: Axis) -> Vec<Range<usize>> {
        let rows = 2 * down.output;
        if rows == 0 { std::vec![0..0; 1] } else { std::vec![0..1, 1..rows - 1, rows - 1..rows] }
    }
}
