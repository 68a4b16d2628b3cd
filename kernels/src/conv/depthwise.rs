//! Convolution in which each channel is a group of its own. Vectors run across channels, and the
//! sums of a few pixels or taps stay in registers. Their order is that of [`grouped`](super::grouped).
//!
//! Positions in a line wrap round, so the padding on either side is whatever is out of its bounds.

use core::ops::Range;

use super::{
    Pass,
    grouped::{Geometry, STRETCH},
    tile::Tile,
};
use crate::{
    Isa, dispatch,
    lanes::{Lanes, Strips, in_wide_strips},
    window::piece,
};

/// The pixels in a tile, and for the filter's gradient the taps.
const PIXELS: usize = 5;
const TAPS: usize = 3;

/// Whether the groups are single channels that fill whole vectors, and no position is so far out that
/// it wraps back in.
pub(super) fn suits(
    &Geometry { axes: [_, across], dilations, channels, groups }: &Geometry,
) -> bool {
    let moves = (across.output.max(across.input) + PIXELS) as f32 * across.stride as f32;
    let reach = (across.window + TAPS) as f32 * dilations[1] as f32 + across.pad as f32;
    channels == [groups; 2]
        && groups.is_multiple_of(8)
        && (moves + reach) * (groups as f32) < (1 << 30) as f32
}

pub(super) fn convolve(
    isa: Isa,
    pass: Pass,
    geometry: &Geometry,
    [a, b]: [&[f32]; 2],
    out: &mut [f32],
    rows: Range<usize>,
) {
    for (index, ys) in geometry.axes[0].by_image(rows) {
        let (a, b, out) = pass.of_image(index, (geometry.axes, geometry.channels), [a, b], out);
        // Without strides, the gradient of a whole image is a convolution that goes the other way.
        let [down, across] = geometry.axes;
        let is_whole = ys.len() == down.output && across.output <= STRETCH;
        let gathers = pass == Pass::Forward || is_whole && [down.stride, across.stride] == [1; 2];
        if pass == Pass::ToImage && ys.start == 0 && !gathers {
            bytemuck::fill_zeroes(out);
        }
        let work = &mut Rows { pass, gathers, geometry, ys, a, b, out };
        dispatch!(isa, lanes => in_wide_strips(lanes, geometry.groups, work));
    }
}

/// Some rows of one convolved image.
struct Rows<'a> {
    pass: Pass,
    gathers: bool,
    geometry: &'a Geometry,
    ys: Range<usize>,
    a: &'a [f32],
    b: &'a [f32],
    out: &'a mut [f32],
}

impl Strips for Rows<'_> {
    #[inline(always)]
    fn strip<L: Lanes>(&mut self, lanes: L, channel: usize) {
        match self.pass {
            Pass::ToFilter => self.filter_gradient(lanes, channel),
            _ if self.gathers => self.gather(lanes, channel),
            _ => self.image_gradient(lanes, channel),
        }
    }

    fn single(&mut self, _: usize) {
        unreachable!("the channels fill whole vectors");
    }
}

impl Rows<'_> {
    #[inline(always)]
    fn gather<L: Lanes>(&mut self, lanes: L, channel: usize) {
        let Geometry { axes: [down, across], dilations, groups: channels, .. } = *self.geometry;
        let is_forward = self.pass == Pass::Forward;
        let (pad, apart, step) =
            (across.pad * channels, dilations[1] * channels, across.stride * channels);
        let (ys, [from, to], [first, apart]) = match is_forward {
            true => (self.ys.clone(), [across.input, across.output], [pad.wrapping_neg(), apart]),
            false => (0..down.input, [across.output, across.input], [pad, apart.wrapping_neg()]),
        };
        for y in ys {
            for x in (0..to).step_by(PIXELS) {
                let mut tile = Tile::<L, PIXELS>::zeros(lanes);
                for turn in 0..down.window {
                    let tap_y = if is_forward { turn } else { down.window - 1 - turn };
                    let offset = tap_y.saturating_mul(dilations[0]);
                    let line = match is_forward {
                        true => down.position(y, offset),
                        false => {
                            (y + down.pad).checked_sub(offset).filter(|&line| line < down.output)
                        }
                    };
                    let Some(line) = line else { continue };
                    let line = &self.a[piece(line, from * channels)];
                    let mut start = first.wrapping_add(x * step + channel);
                    for tap in piece(tap_y, across.window) {
                        let weights = lanes.load(&self.b[tap * channels + channel..]);
                        tile.add_vectors(line, start, step, weights);
                        start = start.wrapping_add(apart);
                    }
                }
                tile.store(&mut self.out[(y * to + x) * channels + channel..], channels, to - x);
            }
        }
    }

    #[inline(always)]
    fn image_gradient<L: Lanes>(&mut self, lanes: L, channel: usize) {
        let Geometry { axes: [down, across], dilations, groups: channels, .. } = *self.geometry;
        let (stride, reach) = (across.stride, (across.window - 1) * dilations[1]);
        for y in self.ys.clone() {
            for first in (0..across.output).step_by(STRETCH) {
                let end = across.output.min(first + STRETCH);
                let gradient =
                    &self.a[y * across.output * channels..][first * channels..end * channels];
                let clip = |padded: usize| padded.saturating_sub(across.pad).min(across.input);
                let xs = clip(first * stride)..clip((end - 1) * stride + reach + 1);
                for tap_y in 0..down.window {
                    let Some(line) = down.position(y, tap_y.saturating_mul(dilations[0])) else {
                        continue;
                    };
                    // Pixels that are a stride apart are under the same taps, of neighbouring windows.
                    for mut x in xs.clone().take(stride) {
                        let mut left =
                            if stride == 1 { xs.end - x } else { (xs.end - x).div_ceil(stride) };
                        while left > 0 {
                            let out =
                                &mut self.out[(line * across.input + x) * channels + channel..];
                            let mut tile =
                                Tile::<L, PIXELS>::load(lanes, out, stride * channels, left);
                            let mut moved = (x + across.pad - first * stride).cast_signed();
                            for tap in piece(tap_y, across.window) {
                                let step = stride.cast_signed();
                                let window = if step > 1 { moved / step } else { moved };
                                if window * step == moved {
                                    let start = (window * channels.cast_signed()).cast_unsigned();
                                    let weights = lanes.load(&self.b[tap * channels + channel..]);
                                    tile.add_vectors(
                                        gradient,
                                        start.wrapping_add(channel),
                                        channels,
                                        weights,
                                    );
                                }
                                moved -= dilations[1].cast_signed();
                            }
                            tile.store(out, stride * channels, left);
                            (x, left) = (x + PIXELS * stride, left.saturating_sub(PIXELS));
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn filter_gradient<L: Lanes>(&mut self, lanes: L, channel: usize) {
        let Geometry { axes: [down, across], dilations, groups: channels, .. } = *self.geometry;
        for tap_y in 0..down.window {
            for tap_x in (0..across.window).step_by(TAPS) {
                let out = &mut self.out[(tap_y * across.window + tap_x) * channels + channel..];
                let mut tile = Tile::<L, TAPS>::load(lanes, out, channels, across.window - tap_x);
                for y in self.ys.clone() {
                    let Some(line) = down.position(y, tap_y.saturating_mul(dilations[0])) else {
                        continue;
                    };
                    let line = &self.a[piece(line, across.input * channels)];
                    let mut start = (tap_x * dilations[1] * channels + channel)
                        .wrapping_sub(across.pad * channels);
                    for pixel in piece(y, across.output) {
                        let gradient = lanes.load(&self.b[pixel * channels + channel..]);
                        tile.add_vectors(line, start, dilations[1] * channels, gradient);
                        start = start.wrapping_add(across.stride * channels);
                    }
                }
                tile.store(out, channels, across.window - tap_x);
            }
        }
    }
}
