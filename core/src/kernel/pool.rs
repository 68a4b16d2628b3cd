//! Max pooling over NHWC images, and its gradient. The unit of work is one pooled row.

use core::ops::Range;

use super::{
    broadcast::maximum,
    conv::Axis,
    simd::{Simd, dispatch},
};

/// Channels are done so many at a time, which the compiler turns into vectors.
const CHANNELS: usize = 8;

/// Pools some `rows` of `images` into `out` or, given the pooled images' `gradient`, adds each of
/// its elements to `out` at the first largest element of its window. Row 0 comes first.
pub(crate) fn max_pool(
    simd: Simd,
    ([down, across], channels): ([Axis; 2], usize),
    images: &[f32],
    gradient: Option<&[f32]>,
    out: &mut [f32],
    rows: Range<usize>,
) {
    if rows.start == 0 && gradient.is_some() {
        out.fill(0.0);
    }
    dispatch!(simd, _ => for row in rows {
        let (first_line, ys) = (row / down.output * down.input, covered(&down, row % down.output));
        for x in 0..across.output {
            let window = Window { lines: first_line + ys.start..first_line + ys.end, xs: covered(&across, x), width: across.input, channels };
            let (pooled, mut channel) = ((row * across.output + x) * channels, 0);
            while channel < channels {
                channel += if channels - channel >= CHANNELS {
                    window.pool::<CHANNELS>(channel, pooled + channel, images, gradient, out)
                } else {
                    window.pool::<1>(channel, pooled + channel, images, gradient, out)
                };
            }
        }
    });
}

/// The part of the input that an output's window covers.
#[inline(always)]
fn covered(axis: &Axis, output: usize) -> Range<usize> {
    let start = output.saturating_mul(axis.stride);
    let clip = |position: usize| position.saturating_sub(axis.pad).min(axis.input);
    clip(start)..clip(start.saturating_add(axis.window))
}

struct Window {
    lines: Range<usize>,
    xs: Range<usize>,
    width: usize,
    channels: usize,
}

impl Window {
    #[inline(always)]
    fn pool<const N: usize>(
        &self,
        channel: usize,
        pooled: usize,
        images: &[f32],
        gradient: Option<&[f32]>,
        out: &mut [f32],
    ) -> usize {
        let start = |line: usize, x: usize| (line * self.width + x) * self.channels + channel;
        let mut largest = [f32::NEG_INFINITY; N];
        for line in self.lines.clone() {
            for x in self.xs.clone() {
                let pixel = &images[start(line, x)..][..N];
                largest = core::array::from_fn(
                    #[inline(always)]
                    |i| maximum(largest[i], pixel[i]),
                );
            }
        }
        let Some(gradient) = gradient else {
            out[pooled..][..N].copy_from_slice(&largest);
            return N;
        };
        let mut left = [0.0; N];
        left.copy_from_slice(&gradient[pooled..][..N]);
        for line in self.lines.clone() {
            for x in self.xs.clone() {
                let (pixel, out) =
                    (&images[start(line, x)..][..N], &mut out[start(line, x)..][..N]);
                let given: [f32; N] = core::array::from_fn(
                    #[inline(always)]
                    |i| if pixel[i] == largest[i] { left[i] } else { 0.0 },
                );
                left = core::array::from_fn(
                    #[inline(always)]
                    |i| if pixel[i] == largest[i] { 0.0 } else { left[i] },
                );
                out.iter_mut().zip(given).for_each(|(out, given)| *out += given);
            }
        }
        N
    }
}
