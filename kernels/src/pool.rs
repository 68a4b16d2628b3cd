//! Max pooling over NHWC images, and its gradient. Vectors run across channels.

use core::{iter::Zip, ops::Range, slice::ChunksExact};

use crate::{
    Isa, dispatch,
    lanes::{Lanes, Strips, in_strips},
    window::{Axis, piece},
};

/// Pools some `rows` of `images` into `out` or, given the pooled images' `gradient`, adds each of
/// its elements to `out` at the first largest element of its window. Row 0 comes first.
pub fn max_pool(
    isa: Isa,
    ([down, across], channels): ([Axis; 2], usize),
    images: &[f32],
    gradient: Option<&[f32]>,
    out: &mut [f32],
    rows: Range<usize>,
) {
    if rows.end == 0 {
        bytemuck::fill_zeroes(out);
    }
    for (index, ys) in down.by_image(rows) {
        let image = piece(index, down.input * across.input * channels);
        let pooled = piece(index, down.output * across.output * channels);
        let out = &mut out[if gradient.is_some() { image.clone() } else { pooled.clone() }];
        if gradient.is_some() && ys.start == 0 {
            bytemuck::fill_zeroes(out);
        }
        let (image, gradient) = (&images[image], gradient.map(|gradient| &gradient[pooled]));
        let work = &mut Rows { down, across, channels, ys, image, gradient, out };
        dispatch!(isa, lanes => in_strips(lanes, channels, work));
    }
}

/// Some rows of one pooled image.
struct Rows<'a> {
    down: Axis,
    across: Axis,
    channels: usize,
    ys: Range<usize>,
    image: &'a [f32],
    gradient: Option<&'a [f32]>,
    out: &'a mut [f32],
}

impl Strips for Rows<'_> {
    #[inline(always)]
    fn strip<L: Lanes>(&mut self, lanes: L, channel: usize) {
        let Self { down, across, channels, image, gradient, .. } = *self;
        let (out, width) = (&mut *self.out, across.input * channels);
        let is_usual = L::LEN > 1 && (across.window, across.stride, across.pad) == (2, 2, 0);
        for y in self.ys.clone() {
            let (lines, row) = (down.covered(y), piece(y, across.output * channels));
            let mut done = 0;
            if is_usual && lines.len() == 2 {
                let both = lines.start * width..lines.end * width;
                let (pixels, strip) = (&image[both.clone()], Strip { lanes, channels, channel });
                match gradient {
                    None => strip.pool(pixels, &mut out[row.clone()]),
                    Some(gradient) => strip.spread(pixels, &gradient[row.clone()], &mut out[both]),
                }
                done = across.input / 2;
            }
            for x in done..across.output {
                let (xs, pooled) = (across.covered(x), row.start + x * channels + channel);
                let at = |line: usize, x: usize| line * width + x * channels + channel;
                let mut largest = lanes.splat(f32::NEG_INFINITY);
                for line in lines.clone() {
                    for x in xs.clone() {
                        largest = lanes.maximum(largest, lanes.load(&image[at(line, x)..]));
                    }
                }
                let Some(gradient) = gradient else {
                    lanes.store(largest, &mut out[pooled..]);
                    continue;
                };
                let left = &mut lanes.load(&gradient[pooled..]);
                for line in lines.clone() {
                    for x in xs.clone() {
                        let at = at(line, x);
                        give(lanes, lanes.load(&image[at..]), largest, left, &mut out[at..]);
                    }
                }
            }
        }
    }
}

/// Adds what is `left` of a window's gradient to `out`, in the lanes where `pixel` is the largest.
#[inline(always)]
fn give<L: Lanes>(lanes: L, pixel: L::V, largest: L::V, left: &mut L::V, out: &mut [f32]) {
    let zero = lanes.splat(0.0);
    lanes.store(lanes.load(out) + lanes.if_equal(pixel, largest, *left, zero), out);
    *left = lanes.if_equal(pixel, largest, zero, *left);
}

/// Some channels of the usual windows, which are two by two and side by side along two lines.
#[derive(Clone, Copy)]
struct Strip<L> {
    lanes: L,
    channels: usize,
    channel: usize,
}

impl<L: Lanes> Strip<L> {
    #[inline(always)]
    fn pool(self, lines: &[f32], out: &mut [f32]) {
        for (window, out) in self.windows(lines).zip(out.chunks_exact_mut(self.channels)) {
            self.lanes.store(self.read(window).1, &mut out[self.channel..]);
        }
    }

    #[inline(always)]
    fn spread(self, lines: &[f32], gradient: &[f32], out: &mut [f32]) {
        let Self { lanes, channels, channel } = self;
        let (upper, lower) = out.split_at_mut(out.len() / 2);
        let outs = upper.chunks_exact_mut(2 * channels).zip(lower.chunks_exact_mut(2 * channels));
        for ((window, gradient), (upper, lower)) in
            self.windows(lines).zip(gradient.chunks_exact(channels)).zip(outs)
        {
            let ([a, b, c, d], largest) = self.read(window);
            let left = &mut lanes.load(&gradient[channel..]);
            give(lanes, a, largest, left, &mut upper[channel..]);
            give(lanes, b, largest, left, &mut upper[channels + channel..]);
            give(lanes, c, largest, left, &mut lower[channel..]);
            give(lanes, d, largest, left, &mut lower[channels + channel..]);
        }
    }

    #[inline(always)]
    fn windows(self, lines: &[f32]) -> Zip<ChunksExact<'_, f32>, ChunksExact<'_, f32>> {
        let (upper, lower) = lines.split_at(lines.len() / 2);
        upper.chunks_exact(2 * self.channels).zip(lower.chunks_exact(2 * self.channels))
    }

    /// A window's pixels, and the largest of them.
    #[inline(always)]
    fn read(self, (upper, lower): (&[f32], &[f32])) -> ([L::V; 4], L::V) {
        let (lanes, left, right) = (self.lanes, self.channel, self.channels + self.channel);
        let [a, b] = [lanes.load(&upper[left..]), lanes.load(&upper[right..])];
        let [c, d] = [lanes.load(&lower[left..]), lanes.load(&lower[right..])];
        ([a, b, c, d], lanes.maximum(lanes.maximum(a, b), lanes.maximum(c, d)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        testing::{bits, noise},
        window::testing::{geometries, pieces, taps},
    };
    use std::vec;

    #[test]
    fn every_level_gives_the_gradient_to_the_first_largest_in_any_pieces() {
        const CHANNELS: usize = 27;
        for axes @ [down, across] in geometries() {
            let mut images = noise(1, 2 * down.input * across.input * CHANNELS);
            images.iter_mut().step_by(53).for_each(|x| *x = f32::NAN);
            let gradient = noise(2, 2 * down.output * across.output * CHANNELS);
            let mut pooled = vec![f32::NEG_INFINITY; gradient.len()];
            let (mut spread, windows) = (vec![0.0; images.len()], taps(axes));
            for (to, largest) in pooled.iter_mut().enumerate() {
                let window = windows[to / CHANNELS].iter();
                let mut window = window.map(|(_, pixel)| pixel * CHANNELS + to % CHANNELS);
                for x in window.clone().map(|at| images[at]) {
                    *largest = if x > *largest || x.is_nan() { x } else { *largest };
                }
                if let Some(first) = window.find(|&at| images[at] == *largest) {
                    spread[first] += gradient[to];
                }
            }
            for isa in Isa::available() {
                for (gradient, expected) in [(None, &pooled), (Some(&gradient[..]), &spread)] {
                    let mut out = vec![7.0; expected.len()];
                    for rows in pieces(down) {
                        max_pool(isa, (axes, CHANNELS), &images, gradient, &mut out, rows);
                    }
                    assert_eq!(bits(&out), bits(expected), "{isa:?} {axes:?}");
                }
            }
        }
    }
}
